"""A cluster in an existing Databricks workspace, and what it can run."""

import datetime
import posixpath
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from ..errors import Finding, SpecError, shown
from . import runtimes
from .base import Lower, Model, OrText, Text, Verbatim, WholeGigabytes, lasting, matching, short_for
from .common import Autoscale, too_many_labels
from .resources import Resources
from .units import Duration

DEFAULT_VOLUME = "main.default.ebbtide"

_RESERVED_TAGS = {"Vendor", "Creator", "ClusterName", "ClusterId", "Name"}
_TAG = r"[\w +=.,:/@-]*"
_RUN_FORMS = "Write python FILE ..., python -m MODULE ... or {notebook: PATH}."


class Notebook(Model):
    """A Databricks notebook to run."""

    notebook: Text = Field(
        description="A file in the workdir, or an absolute path in the workspace."
    )
    parameters: dict[Text, Verbatim] = Field(default={}, description="The widgets' values.")


@dataclass(frozen=True)
class PythonFile:
    path: str
    arguments: tuple[str, ...] = ()


@dataclass(frozen=True)
class PythonModule:
    module: str
    arguments: tuple[str, ...] = ()


def parse_run(run: str | Notebook) -> PythonFile | PythonModule | Notebook:
    """Parse `run` for Databricks, where no shell reads it."""
    if isinstance(run, Notebook):
        return run
    program, *words = _words(run) or [""]
    if not re.fullmatch(r"python(3(\.\d+)?)?", program):
        raise SpecError(f"Databricks runs Python, not {shown(program)}. {_RUN_FORMS}")
    # The output is unbuffered in any case.
    match words[1:] if words[:1] == ["-u"] else words:
        case ["-m", module, *arguments] if all(map(str.isidentifier, module.split("."))):
            return PythonModule(module, tuple(arguments))
        case [file, *arguments] if not file.startswith("-"):
            path = posixpath.normpath(file)
            if path.split("/")[0] in ("", ".."):
                raise SpecError(f"{shown(file)} is outside the workdir. Name a file inside it.")
            return PythonFile(path, tuple(arguments))
    raise SpecError(f"this names no file or module for Databricks to run. {_RUN_FORMS}")


def _words(command: str) -> list[str]:
    pieces = re.findall(r"""(?s)\\.|'[^']*'|"(?:\\.|[^"\\])*"|.""", command.strip())
    for piece in pieces:
        active = "" if piece[0] in "\\'" else "$`" if piece[0] == '"' else "$`|&;<>()\n"
        for character in re.sub(r"(?s)\\.", "", piece):
            if character in active:
                raise SpecError(
                    f"{shown(character)} needs a shell, and Databricks runs one Python command. "
                    "Put it in single quotes, or move that work into setup or the script."
                )
    try:
        return shlex.split("".join(piece for piece in pieces if piece != "\\\n"))
    except ValueError:
        raise SpecError("a quote is never closed. Close it.") from None


class Workers(Autoscale):
    """The cluster's workers. The driver is one node more."""

    min: int = Field(default=1, ge=0, description="The fewest workers.")
    max: int = Field(ge=0, description="The most workers. 0 means a single node: the driver alone.")

    @model_validator(mode="before")
    @classmethod
    def _single_node(cls, given: Any) -> Any:
        is_single = isinstance(given, dict) and str(given.get("max")) == "0"
        return {"min": 0, **given} if is_single else given


class Pool(Model):
    """The instance pool that the cluster draws on."""

    min_idle: int = Field(default=0, ge=0, description="Idle instances kept ready, and billed.")
    max_capacity: int | None = Field(
        default=None, ge=1, description="The most instances, idle and busy, the driver included."
    )
    idle_timeout: Annotated[Duration, lasting("0s", "10000m")] = Field(
        default=Duration("10m"), description="How long an instance above min_idle may stay idle."
    )


VolumeName = Annotated[
    str,
    Lower,
    matching(r"[\w-]+\.[\w-]+\.[\w-]+", "a volume's name", "Write it as catalog.schema.volume."),
]
VolumeLocation = Annotated[
    str, matching(r"(s3|abfss|gs|r2)://\S+", "a storage URL", "Use s3://, abfss:// or gs://.")
]


class Volume(Model):
    """A Unity Catalog volume. It is created if missing, and never deleted."""

    name: VolumeName = Field(description="catalog.schema.volume; the first two must exist.")
    location: VolumeLocation | None = Field(
        default=None, description="The storage URL of an external volume. The default is managed."
    )


Runtime = Annotated[
    str,
    Lower,
    matching(r"\d+(\.\d+)?\.x-\S+", "a runtime's key", "Write it like 17.3.x-cpu-ml-scala2.13."),
]


class DatabricksResources(Resources):
    """An autoscaling cluster on a pool, in an existing Databricks workspace."""

    cloud: Literal["databricks"] = Field(default="databricks", description="The cloud.")
    profile: Text | None = Field(
        default=None, description="A profile in .databrickscfg. The default is DATABRICKS_HOST."
    )
    instance_type: Text = Field(description="The node type, such as i3.xlarge.")
    runtime: Runtime | None = Field(
        default=None, description="The runtime's key. The default is the newest LTS ML runtime."
    )
    compute: Literal["all_purpose", "job"] = Field(
        default="all_purpose",
        description="job bills at the lower jobs rate, but runs one command and is never resized.",
    )
    zone: Text | None = Field(
        default=None, description="The pool's zone on AWS or GCP, or auto. The default is one zone."
    )
    use_spot: bool = Field(
        default=False, description="Use spot workers. The driver stays on demand."
    )
    autoscale: Workers = Field(default=Workers(max=1), description="The range of workers.")
    pool: Pool = Field(default=Pool(), description="The instance pool.")
    volume: Annotated[Volume, short_for("name"), OrText] = Field(
        default=Volume(name=DEFAULT_VOLUME),
        description="The volume for the job's data and staged code; a name alone will do. Where "
        "there is no catalog main, the default is in the workspace's default catalog.",
    )
    spark_conf: dict[Text, Verbatim] = Field(default={}, description="Spark settings.")
    policy: Text | None = Field(default=None, description="The id of a cluster policy.")
    autotermination: Annotated[Duration, lasting("10m", "10000m")] = Field(
        default=Duration("30m"), description="Idle time after which Databricks ends the cluster."
    )
    elastic_disk: bool = Field(default=True, description="Add disk when a node runs short.")
    local_ssds: int | None = Field(
        default=None, ge=0, description="Local SSDs on each node, in a workspace on GCP."
    )
    disk_size: WholeGigabytes | None = Field(
        default=None, description="GB of disk to attach, for a node type with none of its own."
    )
    price_per_hour: float | None = Field(
        default=None, gt=0, description="USD an hour for one node, DBUs included."
    )

    @property
    def has_gpu(self) -> bool:
        return runtimes.has_gpu(self.instance_type)

    @property
    def spark_version(self) -> str:
        """`runtime`, or the default that suits the node type."""
        return self.runtime or runtimes.default_runtime(self.has_gpu)

    def findings(self) -> Iterator[Finding]:
        yield from self._pool_findings()
        if self.use_spot and not self.autoscale.max:
            message = "a single node is the driver, which is never spot. Remove this."
            yield Finding(("use_spot",), message)
        if self.has_gpu and "gpu" not in self.spark_version:
            yield Finding(
                ("runtime",),
                f"{self.instance_type} is a GPU node, which a CPU runtime cannot drive. "
                f"Use a GPU runtime, such as {runtimes.default_runtime(gpu=True)}.",
            )
        if runtimes.is_unsupported(self.spark_version, datetime.date.today()):
            yield Finding(
                ("runtime",),
                f"{self.spark_version} is past its end of support, so the workspace may refuse "
                f"it. Use {runtimes.default_runtime(self.has_gpu)}.",
                warning=True,
            )

    def _pool_findings(self) -> Iterator[Finding]:
        capacity, idle, workers = self.pool.max_capacity, self.pool.min_idle, self.autoscale.max
        if capacity is not None and capacity <= workers:
            yield Finding(
                ("pool", "max_capacity"),
                f"{capacity} is too small for {workers} workers and the driver. "
                f"Use {workers + 1} or more, or lower autoscale.max.",
            )
        if capacity is not None and idle > capacity:
            yield Finding(("pool", "min_idle"), f"{idle} is above max_capacity. Lower it.")
        elif idle:
            yield Finding(
                ("pool", "min_idle"),
                f"idle instances ({idle}) never time out, and keep billing while the pool exists. "
                "Use 0 unless a fast scale-up is worth that.",
                warning=True,
            )

    def label_findings(self, labels: dict[str, str]) -> Iterator[Finding]:
        yield from too_many_labels(labels, "Databricks", 43)
        for key, value in labels.items():
            if key in _RESERVED_TAGS:
                yield Finding(("labels", key), "Databricks sets this tag itself. Rename it.")
            elif len(key) > 127 or len(value) > 255 or not re.fullmatch(_TAG, key + value):
                yield Finding(
                    ("labels", key),
                    "Databricks refuses this tag. Use letters, digits, spaces and + - = . , _ : / "
                    "@, up to 127 in a key and 255 in a value.",
                )
