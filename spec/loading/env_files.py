"""Reads variables from a `.env` file, and gathers those that a job gets."""

import contextlib
import io
import os
from pathlib import Path

from ..errors import Fault, SpecError
from ..models.train import TrainSpec
from ..text import read_text

_SECRET_WORDS = ("TOKEN", "KEY", "APIKEY", "PASSWORD", "PASSWD", "PASS", "CREDENTIALS", "PAT")


def read_env_file(path: str | Path) -> dict[str, str]:
    """Return the file's variables, with no `$NAME` expanded. Raises SpecError with every fault."""
    from dotenv.parser import parse_stream

    variables, faults = dict[str, str](), list[Fault]()
    for entry in parse_stream(io.StringIO(read_text(path, limit_mb=1))):
        if entry.key is not None and entry.value is not None:
            variables[entry.key] = entry.value
        elif entry.error or entry.key is not None:
            # The line is not repeated, since it may hold a secret.
            text = entry.original.string
            line = entry.original.line + text[: len(text) - len(text.lstrip())].count("\n")
            faults.append(Fault("write NAME=VALUE, and close any quote.", str(path), line))
    if faults:
        raise SpecError(faults[:20])
    return variables


def file_variables(spec: TrainSpec) -> dict[str, str]:
    """The variables in the spec's `env_file`. They are read at each use, and never stored."""
    return read_env_file(spec.env_file) if spec.env_file else {}


def job_variables(spec: TrainSpec, *, strict: bool = True) -> dict[str, str]:
    """Return the job's variables, without its secrets.

    `envs` wins over `env_file`, which wins over the worker's values of `required_envs`.
    Unless `strict`, an unreadable file or a missing value is left out.
    """
    from_file = {}
    with contextlib.suppress(*[] if strict else [SpecError]):
        from_file = file_variables(spec)
    hidden = secret_names(spec)
    variables = {name: os.environ[name] for name in spec.required_envs if name in os.environ}
    variables |= {name: value for name, value in from_file.items() if name not in hidden}
    variables |= spec.envs
    if strict and (missing := [name for name in spec.required_envs if name not in variables]):
        fixes = (f"{name} has no value. Pass --env {name}=VALUE, or export it." for name in missing)
        raise SpecError(Fault(fix, field="required_envs") for fix in fixes)
    return variables


def secret_names(spec: TrainSpec) -> set[str]:
    """Return the names of the secrets, and of the variables from which they are read."""
    return {name for key, each in spec.secret_sources.items() for name in (key, each.env) if name}


def looks_secret(name: str) -> bool:
    """Whether a variable's name suggests a credential."""
    words = name.upper().split("_")
    return words[-1] in _SECRET_WORDS or words[-2:] == ["KEY", "ID"] or "SECRET" in words
