"""The serving spec."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Discriminator, Field

from ..catalog import offers
from ..errors import Finding
from .base import (
    Also,
    Cidrs,
    Gigabytes,
    Limit,
    Lower,
    Model,
    Span,
    Tabs,
    Text,
    lasting,
    matching,
    tagged,
)
from .common import Autoscale, Labels, Name, ScaleRules, Teardown, Triggers, When, minimums_above
from .gke import GkeResources
from .job import path_or_url
from .kubernetes import Cores, KubernetesResources
from .pods import serving_findings
from .units import Duration

TF_SERVING_IMAGE = "tensorflow/serving:2.20.0"

ServeResources = GkeResources | KubernetesResources
ModelName = Annotated[
    str, matching(r"\w[\w.-]*", "a model's name", "Use letters, digits and _ . -, as in a URL.")
]
Image = Annotated[str, matching(r"\w\S*", "an image", f"Write it like {TF_SERVING_IMAGE}.")]


def _switched(value: Any) -> Any:
    return value if isinstance(value, dict | Model) else {"enabled": value}


class ServedModel(Model):
    """The SavedModel to serve."""

    name: ModelName = Field(description="The model's name in request URLs.")
    path: Annotated[Text, path_or_url("gs", "pvc")] | None = Field(
        default=None,
        description="What holds the numbered versions: a folder, gs://BUCKET/PATH or "
        "pvc://CLAIM/PATH. The default is /models/NAME in container.image.",
    )
    version: int | None = Field(
        default=None, ge=0, lt=2**63, description="The version. The default is the highest."
    )


class Container(Model):
    """The TF-Serving container of each replica."""

    image: Image | None = Field(
        default=None, description=f"The default is {TF_SERVING_IMAGE}, or its -gpu build."
    )
    cpus: Cores = Field(default=0.5, description="The vCPUs requested.")
    memory: Gigabytes = Field(default=1, description="The memory requested, in GB.")
    gpus: int | None = Field(
        default=None, ge=0, description="GPUs for each replica. The default is 1 on GPU nodes."
    )


class Replicas(Autoscale):
    """The Horizontal Pod Autoscaler."""

    min: int = Field(default=1, ge=1, description="The fewest replicas.")
    max: int = Field(ge=1, description="The most replicas.")
    target_cpu: int = Field(
        default=60, ge=1, description="The CPU use to hold, in percent of container.cpus."
    )


class Batching(Model):
    """TF-Serving's batching of requests."""

    enabled: bool = Field(default=True, description="Turn it off for a model with no batch axis.")
    max_batch_size: int = Field(default=32, ge=1, description="The most instances in a batch.")
    timeout: Span = Field(default=Duration("2ms"), description="The wait for a batch to fill.")
    max_enqueued_batches: int = Field(
        default=100, ge=1, description="Batches that may wait before requests are refused."
    )
    threads: int | None = Field(
        default=None, ge=1, description="Batches run at once. The default follows container.cpus."
    )


class Canary(Model):
    """What a new version must show before it replaces the old one."""

    samples: Text | None = Field(
        default=None, description='A file with one {"instance": ..., "expect": ...} on each line.'
    )
    tolerance: float = Field(
        default=0.001, ge=0, description="How far a number may be from the one expected."
    )
    min_agreement: float = Field(
        default=0.95, ge=0, le=1, description="The share of samples that must be answered right."
    )
    max_p95: Annotated[Duration, lasting("1ms")] | None = Field(
        default=None, description="The slowest 95th percentile of latency allowed, such as 200ms."
    )
    share: float = Field(
        default=0.25, gt=0, lt=1, description="The share of traffic aimed at during bake."
    )
    bake: Span = Field(default=Duration("2m"), description="How long it takes that share.")
    max_error_rate: float = Field(
        default=0.01, ge=0, le=1, description="The share of its requests that may fail in bake."
    )
    load_timeout: Annotated[Duration, lasting("1s")] = Field(
        default=Duration("10m"), description="How long it may take to become available."
    )


class ServeSpec(Model):
    """A SavedModel served by TF-Serving on Kubernetes."""

    name: Name = Field(description="Names the service. A later run of that name updates it.")
    kind: Literal["serve"] = Field(default="serve", description="The kind.")
    resources: Annotated[ServeResources, Discriminator("cloud"), Tabs(), tagged("cloud")] = Field(
        description="The cluster."
    )
    model: ServedModel = Field(description="The model.")
    container: Container = Field(default=Container(), description="Each replica's container.")
    replicas: Replicas = Field(default=Replicas(max=3), description="The range of replicas.")
    batching: Annotated[Batching, BeforeValidator(_switched), Also({"type": "boolean"})] = Field(
        default=Batching(), description="The batching of requests; false turns it off."
    )
    canary: Canary = Field(default=Canary(), description="The tests of a new version.")
    expose: Annotated[Literal["cluster", "internal", "public"], Lower] = Field(
        default="cluster", description="Who can reach it: the cluster, its network or the internet."
    )
    allow_from: Cidrs = Field(
        default=[], description="IPv4 ranges that the load balancer lets in. public requires it."
    )
    teardown: Teardown = Field(
        default="never", description="When the service is deleted; always makes a smoke test."
    )
    keep_for: Limit = Field(
        default=Duration("forever"), description="How long the service is kept."
    )
    max_duration: Limit = Field(
        default=Duration("24h"), description="The time allowed to build and roll out; or forever."
    )
    max_cost: float | None = Field(
        default=None, gt=0, description="USD for nodes, kept time included."
    )
    grace: Span = Field(
        default=Duration("10m"), description="How long a rollout waits for a resume after a crash."
    )
    labels: Labels = Field(default={}, description="Labels for the cloud's resources and for cost.")
    schedule: When | None = Field(default=None, description="When runs start by themselves.")
    triggers: Triggers = Field(default=[], description="Prefect events that start a run.")
    scale_on: ScaleRules = Field(
        default=[], description="Prefect events that raise the minimum number of replicas."
    )

    @property
    def gpus(self) -> int:
        """GPUs for each replica."""
        if self.container.gpus is not None:
            return self.container.gpus
        on_gke = isinstance(self.resources, GkeResources)
        return 1 if on_gke and offers(self.resources)[0].gpu_count else 0

    @property
    def image(self) -> str:
        return self.container.image or TF_SERVING_IMAGE + ("-gpu" if self.gpus else "")

    def findings(self) -> Iterator[Finding]:
        yield from self.resources.label_findings(self.labels)
        yield from serving_findings(self.resources)
        yield from minimums_above(self.scale_on, self.replicas.max)
        if self.expose == "public" and not self.allow_from:
            yield Finding(
                ("expose",),
                "TF-Serving has no authentication, so public needs allow_from. "
                "List the callers' ranges, or 0.0.0.0/0 for the whole internet.",
            )
        if self.expose == "cluster" and self.allow_from:
            message = "only a load balancer filters callers. Set expose to internal or public."
            yield Finding(("allow_from",), message)
        on_gpu_nodes = isinstance(self.resources, GkeResources) and self.resources.accelerators
        asks_for_gpus = on_gpu_nodes if self.container.gpus is None else self.container.gpus
        if self.container.memory < 2 and asks_for_gpus:
            message = "this is the limit too, and CUDA alone usually takes more. Use 4 or more."
            yield Finding(("container", "memory"), message, warning=True)
        if self.canary.samples is None:
            message = "with no samples, nothing shows that the answers are right. Add a file."
            yield Finding(("canary", "samples"), message, warning=True)
