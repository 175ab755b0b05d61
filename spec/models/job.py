"""The parts of a training spec that describe the job's code, data and variables."""

import re
from collections.abc import Iterator
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    Tag,
    TypeAdapter,
    ValidationError,
)

from ..errors import Finding, shown
from .base import Also, Model, Tabs, Text, matching

BUCKET_SCHEMES = ("gs", "s3", "oci")
_JOB_VARIABLES = re.compile(
    r"EBBTIDE_(RUN_ID|ATTEMPT|VOLUME)|NODE_RANK|NUM_NODES|NODE_IPS|GPUS_PER_NODE|MASTER_(ADDR|PORT)"
)


def is_url(location: str) -> bool:
    """Whether a location has a scheme, and so is no local path."""
    return re.match(r"[A-Za-z][A-Za-z0-9+]*://", location) is not None


def is_archive(workdir: str) -> bool:
    """Whether a workdir is a .tar.gz, local or in a bucket, rather than a folder."""
    scheme = workdir.partition("://")[0]
    return workdir.endswith(".tar.gz") and (scheme in BUCKET_SCHEMES or not is_url(workdir))


def path_or_url(*schemes: str) -> AfterValidator:
    def check(value: str) -> str:
        if not is_url(value):
            if value.lower().startswith(tuple(f"{scheme}:" for scheme in schemes)):
                raise ValueError(f"{shown(value)} lacks a slash. Write it like gs://bucket/path.")
            return value
        scheme, _, rest = value.partition("://")
        if scheme.lower() not in schemes:
            known = ", ".join(f"{scheme}://" for scheme in schemes)
            raise ValueError(f"{scheme}:// is not supported here. Use a local path or {known}.")
        if not re.fullmatch(r"[A-Za-z0-9][\w.@-]*", rest.partition("/")[0]):
            raise ValueError(f"this names no bucket or claim. Write it like {scheme}://name/path.")
        if scheme.lower() == "oci" and not re.fullmatch(r"[^@]+@[^@]+", rest.partition("/")[0]):
            raise ValueError("this names no namespace. Write it like oci://BUCKET@NAMESPACE/path.")
        return f"{scheme.lower()}://{rest}"

    return AfterValidator(check)


def _not_ours(name: str) -> str:
    if _JOB_VARIABLES.fullmatch(name):
        raise ValueError(f"ebbtide sets {name} for the job itself. Remove it or rename it.")
    return name


def _no_password(url: str) -> str:
    parts = urlsplit(url)
    if parts.password:
        raise ValueError(
            "this URL holds a password, which would be stored with the run. "
            "Use a git credential helper or an SSH URL."
        )
    return url


Location = Annotated[Text, path_or_url(*BUCKET_SCHEMES)]
Variable = Annotated[
    str,
    matching(r"[A-Za-z_]\w*", "a variable's name", "Use letters, digits and _, no digit first."),
]
JobVariable = Annotated[Variable, AfterValidator(_not_ours)]


def name_fault(name: str) -> str | None:
    """Says why a job cannot be given a variable of this name."""
    try:
        TypeAdapter(JobVariable).validate_python(name)
    except ValidationError as error:
        return error.errors()[0]["msg"].removeprefix("Value error, ")
    return None


class GitWorkdir(Model):
    """A git repository to use as the workdir."""

    url: Annotated[
        Text,
        matching(r"[^-].*", "a git URL", "Write it as git clone takes it."),
        AfterValidator(_no_password),
    ] = Field(description="The repository, as git clone takes it.")
    ref: Annotated[str, matching(r"[^-\s]\S*", "a git ref", "Write it like main.")] | None = Field(
        default=None, description="A branch, tag or commit. The default is the default branch."
    )


class S3(Model):
    """Where s3:// URLs lead. Credentials come from the spec's secrets."""

    endpoint: (
        Annotated[
            str,
            matching(r"https?://[^\s@]+", "an endpoint", "Write it like https://s3.example.com."),
        ]
        | None
    ) = Field(default=None, description="The URL of an S3-compatible server. The default is AWS.")
    region: Text | None = Field(default=None, description="The buckets' region.")


class SecretSource(Model):
    """Where a secret's value is found when the job starts: in env or in block."""

    env: Variable | None = Field(default=None, description="A variable of the worker.")
    block: Text | None = Field(default=None, description="The name of a Prefect Secret block.")
    optional: bool = Field(default=False, description="Run without it where it is not set.")

    def findings(self) -> Iterator[Finding]:
        if self.env and self.block:
            yield Finding((), "a secret has one source. Give env or block, not both.")


def _secrets(value: Any) -> Any:
    # No message here repeats a value: it may be the secret itself, pasted by mistake.
    named: dict[Any, Any] = {}
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, str) and re.fullmatch(r"[A-Za-z_]\w*", item):
            named[item] = None
        elif isinstance(item, dict):
            named |= item
        else:
            raise ValueError("list the names of variables alone, such as [HF_TOKEN].")
    for name, source in named.items():
        if isinstance(source, SecretSource):
            source = source.model_dump()
        if not isinstance(source, dict | None):
            raise ValueError(
                "a secret's value never goes in a spec. Write [NAME] to read it from the worker's "
                "environment, or NAME: {block: BLOCK} to read a Prefect Secret block."
            )
        given = source and (source.get("env") or source.get("block"))
        named[name] = source if given else {**(source or {}), "env": name}
    return named


Secrets = Annotated[
    dict[JobVariable, SecretSource],
    BeforeValidator(_secrets),
    Also({"type": ["array", "string"], "items": {"type": ["string", "object"]}}),
]


def text_or_mapping(value: Any) -> str:
    """Tells the two sides of a union apart, so that only the side meant reports faults."""
    return "mapping" if isinstance(value, dict | Model) else "text"


Workdir = Annotated[
    Annotated[Text, Tag("text")] | Annotated[GitWorkdir, Tag("mapping")],
    Discriminator(text_or_mapping),
    Tabs(),
]
