"""The training spec."""

import posixpath
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, Tag

from ..catalog.choices import expand
from ..errors import Finding, KeyPath, SpecError, shown
from .base import (
    Also,
    Limit,
    Lower,
    Model,
    OneOrMore,
    OrOne,
    Span,
    Tabs,
    Text,
    Verbatim,
    WorkdirPath,
    inside_workdir,
    lasting,
    matching,
    tagged,
)
from .common import Autoscale, Labels, Name, ScaleRules, Teardown, Triggers, When, minimums_above
from .compat import compat_findings
from .container import ContainerOrImage
from .databricks import DatabricksResources, Notebook, parse_run
from .gcp import LONGEST_FLEX_START, GcpResources
from .gke import GkeResources
from .job import S3, JobVariable, Location, Secrets, SecretSource, Workdir, text_or_mapping
from .kubernetes import KubernetesResources
from .mounts import MachinePath, Mount, MountOrUrl, OutsidePath, overlap_findings
from .oci import OciResources
from .pods import training_findings
from .scripts import script_findings
from .units import Duration, Size

MAX_NODES = 64
MOST_PORTS = 32
_CHECKPOINT_EVERY = Duration("1m")


def _link_target(path: str) -> str:
    return "." if posixpath.normpath(path) == "." else inside_workdir(path)


TrainResources = (
    GcpResources | OciResources | DatabricksResources | GkeResources | KubernetesResources
)
_Entry = Annotated[TrainResources, Discriminator("cloud"), Tabs(), tagged("cloud")]
_Run = Annotated[
    Annotated[Text, Tag("text")] | Annotated[Notebook, Tag("mapping")],
    Discriminator(text_or_mapping),
    Tabs(),
]
_Entries = Annotated[list[_Entry], Field(min_length=1), BeforeValidator(expand), OneOrMore, OrOne]
_Python = Annotated[
    Verbatim, matching(r"3\.\d{1,2}(\.\d{1,2})?", "a version of Python", 'Write it like "3.12".')
]
_LinkTarget = Annotated[Text, AfterValidator(_link_target)]
_Port = Annotated[int, Field(ge=1, le=65535)]


def _ports(value: Any) -> Any:
    ports = value if isinstance(value, list) else [value]
    for port in ports:
        if isinstance(port, bool) or (isinstance(port, str) and not port.strip().isdecimal()):
            raise ValueError(f"{shown(str(port))} is not a port. List numbers, as in [6006, 8888].")
    return ports


class TrainSpec(Model):
    """A job that runs to its end on machines made for it."""

    name: Name = Field(description="Names the runs, the deployment and the cloud's resources.")
    kind: Literal["train"] = Field(default="train", description="The kind.")
    resources: _Entries = Field(
        description="Where to run: one entry, or several in order of preference."
    )
    order: Annotated[Literal["written", "cheapest"], Lower] = Field(
        default="written", description="The order in which entries and their regions are tried."
    )
    container: ContainerOrImage | None = Field(
        default=None, description="The container, or just the image, for setup and run."
    )
    python: _Python | None = Field(
        default=None, description="The job's Python, such as 3.12. The default is the machine's."
    )
    run: _Run | None = Field(
        default=None,
        description="The job's shell command; on Databricks, Python or a notebook. Only a machine "
        "that is kept to work on needs none.",
    )
    setup: Verbatim | None = Field(
        default=None, description="Shell commands that prepare each machine for run."
    )
    envs: dict[JobVariable, Verbatim] = Field(
        default={}, description="Variables for setup and run, passed exactly as typed."
    )
    env_file: Text | None = Field(
        default=None, description="A .env file with more variables, or the values of secrets."
    )
    required_envs: Annotated[list[JobVariable], OneOrMore, OrOne] = Field(
        default=[],
        description="Variables that a run must be given: in envs, env_file or the worker's own.",
    )
    compat: Annotated[Literal["skypilot", "dstack"], Lower] | None = Field(
        default=None, description="Also set that tool's node variables and working folder."
    )
    secrets: Secrets = Field(
        default={}, description="Variables whose values are read at the last moment, and masked."
    )
    workdir: Workdir = Field(
        default=".", description="The code: a folder, a git repository, or a .tar.gz file or URL."
    )
    inputs: dict[WorkdirPath, Location] = Field(
        default={}, description="Paths in the workdir, each filled from a bucket URL or local path."
    )
    mounts: dict[MachinePath, MountOrUrl] = Field(
        default={}, description="Paths on the machine, each showing a bucket or a claim, uncopied."
    )
    links: dict[OutsidePath, _LinkTarget] = Field(
        default={}, description="Paths outside the workdir, such as /data, that lead into it."
    )
    outputs: Annotated[list[WorkdirPath], OneOrMore, OrOne] = Field(
        default=[],
        description="Paths or patterns in the workdir, such as models/*.pt, fetched when the job "
        "ends or fails.",
    )
    metrics: WorkdirPath | None = Field(
        default=None, description="A JSON object that the job writes. Its numbers are reported."
    )
    checkpoints: WorkdirPath | None = Field(
        default=None, description="A folder saved while the job runs and restored after a recovery."
    )
    checkpoint_every: Annotated[Duration, lasting("100ms")] = Field(
        default=_CHECKPOINT_EVERY, description="How often checkpoints are saved."
    )
    storage: Location | None = Field(
        default=None,
        description="A folder or bucket URL for results. The default is a folder in EBBTIDE_HOME.",
    )
    s3: S3 | None = Field(default=None, description="Where s3:// URLs lead.")
    num_nodes: int = Field(
        default=1, ge=1, le=MAX_NODES, description="Machines that run the job together."
    )
    finish_when: Annotated[Literal["all", "rank0"], Lower] = Field(
        default="all", description="Whose exit ends the job: every node's, or rank 0's."
    )
    ports: Annotated[list[_Port], BeforeValidator(_ports), Also({"type": "integer"})] = Field(
        default=[],
        max_length=MOST_PORTS,
        description="Ports of node 0, forwarded to this computer while run or wait watches.",
    )
    max_duration: Limit = Field(
        default=Duration("24h"),
        description="The time allowed from the first machine, over all attempts; or forever.",
    )
    max_cost: float | None = Field(
        default=None, gt=0, description="USD for machines over all attempts, kept time included."
    )
    idle_timeout: Annotated[Duration, lasting("1s")] | None = Field(
        default=None,
        description="Stops a job whose GPUs stay under 5% this long, and a kept machine that has "
        "had no job and no login for as long.",
    )
    stop_timeout: Span = Field(
        default=Duration("30s"), description="The time between SIGTERM and SIGKILL."
    )
    max_recoveries: int = Field(
        default=5, ge=0, description="How often the job may go on after losing a machine."
    )
    wait_for_capacity: Annotated[Duration, lasting("0s", "forever")] | None = Field(
        default=None, description="How long to keep trying. The default is one pass."
    )
    grace: Span = Field(
        default=Duration("10m"), description="How long machines wait for a resume after a crash."
    )
    teardown: Teardown = Field(default="always", description="When the machines are deleted.")
    keep_for: Limit | None = Field(
        default=None,
        description="How long machines are kept, or forever. Required unless teardown is always.",
    )
    labels: Labels = Field(default={}, description="Labels for the cloud's resources and for cost.")
    max_upload: Annotated[Size, Also({"type": "number"})] = Field(
        default=Size("1GB"), description="The largest workdir, such as 5GB."
    )
    max_upload_files: int = Field(
        default=100_000, ge=1, description="The most files in the workdir."
    )
    schedule: When | None = Field(default=None, description="When runs start by themselves.")
    triggers: Triggers = Field(default=[], description="Prefect events that start a run.")
    scale_on: ScaleRules = Field(
        default=[], description="Prefect events that raise the autoscaler's minimum size."
    )

    @property
    def bucket_mounts(self) -> dict[str, Mount]:
        return {path: mount for path, mount in self.mounts.items() if not mount.is_claim}

    @property
    def has_writable_mounts(self) -> bool:
        return any(mount.writable for mount in self.bucket_mounts.values())

    @property
    def _autoscalers(self) -> list[Autoscale]:
        """The ranges within which the job's own size moves. GKE's is for serving."""
        entries = (e for e in self.resources if isinstance(e, OciResources | DatabricksResources))
        return [entry.autoscale for entry in entries if entry.autoscale]

    @property
    def secret_sources(self) -> dict[str, SecretSource]:
        """`secrets`, and the registry's password, which the job gets only if it is listed there."""
        login = self.container and self.container.login
        return ({login.password: SecretSource(env=login.password)} if login else {}) | self.secrets

    def findings(self) -> Iterator[Finding]:
        if self.teardown != "always" and self.keep_for is None:
            yield Finding(
                ("teardown",),
                f"{self.teardown} leaves machines billing, so it needs an end. "
                "Add keep_for, such as 1h or forever.",
            )
        if self.teardown == "always" and self.keep_for is not None:
            message = "nothing is kept while teardown is always. Set teardown, or remove keep_for."
            yield Finding(("keep_for",), message, warning=True)
        if self.checkpoint_every != _CHECKPOINT_EVERY and not self.checkpoints:
            message = "nothing is saved without checkpoints. Name the folder there."
            yield Finding(("checkpoint_every",), message, warning=True)
        for name in self.envs:
            if name in self.secret_sources:
                yield Finding(("envs", name), "this is in secrets too. Keep one of the two.")
        for index, name in enumerate(self.required_envs):
            if name in self.secret_sources:
                message = f"{name} is in secrets too. Keep one of the two."
                yield Finding(("required_envs", index), message)
        for entry in self.resources:
            yield from entry.label_findings(self.labels)
        flexible = any(getattr(entry, "flex_start", False) for entry in self.resources)
        if flexible and self.max_duration.seconds > LONGEST_FLEX_START:
            message = "a flex_start machine lasts 7 days at most. Use 7d or less."
            yield Finding(("max_duration",), message)
        yield from self._run_findings()
        yield from self._scaling_findings()
        yield from self._machine_findings()
        yield from self._software_findings()
        yield from training_findings(self)

    def _run_findings(self) -> Iterator[Finding]:
        on_databricks = [isinstance(entry, DatabricksResources) for entry in self.resources]
        if self.run is None:
            if any(on_databricks):
                yield Finding(("run",), "this is required. Add the job's Python or notebook.")
            elif self.teardown != "never":
                yield Finding(
                    ("run",),
                    "this is required. Add the job's command, or for a machine to work on, "
                    "teardown: never and keep_for.",
                )
            return
        if isinstance(self.run, Notebook) and not all(on_databricks):
            yield Finding(("run",), "only Databricks runs a notebook. Write a shell command.")
        if not any(on_databricks):
            if isinstance(self.run, str):
                scripts = {"setup": self.setup or "", "run": self.run}
                given = {*self.envs, *self.secrets, *self.required_envs}
                yield from script_findings(scripts["setup"], self.run, given)
                yield from compat_findings(self.compat, scripts, given)
            return
        try:
            parse_run(self.run)
        except SpecError as error:
            yield Finding(("run",), str(error))
        if self.checkpoints:
            message = "Databricks jobs get no snapshots. Remove this, and save to EBBTIDE_VOLUME."
            yield Finding(("checkpoints",), message)

    def _machine_findings(self) -> Iterator[Finding]:
        on_databricks = any(isinstance(entry, DatabricksResources) for entry in self.resources)
        if self.ports and on_databricks:
            yield Finding(("ports",), "ports go over SSH, which Databricks lacks. Remove this.")
        if self.idle_timeout is None:
            return
        if on_databricks:
            message = "a Databricks cluster is not measured. Use max_duration."
            yield Finding(("idle_timeout",), message)
        elif self._autoscalers:
            message = "one idle member would stop the whole pool. Let its autoscaler shrink it."
            yield Finding(("idle_timeout",), message)

    def _software_findings(self) -> Iterator[Finding]:
        if any(isinstance(entry, DatabricksResources) for entry in self.resources):
            for key in ("container", "python", "mounts", "links", "compat"):
                if getattr(self, key):
                    yield Finding((key,), "Databricks does not take this. Remove it.")
        if self.python and self.container:
            message = "a container brings its own Python. Remove this, or choose another image."
            yield Finding(("python",), message)
        used: dict[KeyPath, str] = {("inputs", path): path for path in self.inputs}
        used |= {("outputs", index): path for index, path in enumerate(self.outputs)}
        used |= {(key,): path for key in ("checkpoints", "metrics") if (path := getattr(self, key))}
        yield from overlap_findings(self.mounts, self.links, used)

    def _scaling_findings(self) -> Iterator[Finding]:
        ranges = self._autoscalers
        if ranges and self.num_nodes > 1:
            message = "an autoscaler sets the number of nodes here. Use autoscale.min instead."
            yield Finding(("num_nodes",), message)
        if self.scale_on and any(getattr(e, "compute", None) == "job" for e in self.resources):
            message = "a job cluster cannot be resized. Remove this, or use compute: all_purpose."
            yield Finding(("scale_on",), message)
        elif ranges:
            yield from minimums_above(self.scale_on, max(scale.max for scale in ranges))
        elif self.scale_on:
            message = "nothing here can scale. Use an OCI pool or Databricks, with autoscale."
            yield Finding(("scale_on",), message)
