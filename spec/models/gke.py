"""A GKE cluster that ebbtide makes, to train or to serve a model."""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Field

from ..errors import Finding
from .base import Lower, Model, Text, WholeGigabytes, matching
from .common import Autoscale
from .gcp import (
    REGION,
    Project,
    Reservation,
    ServiceAccount,
    Zone,
    gcp_label_findings,
    region_of,
)
from .kubernetes import Namespace, PodResources, kubernetes_label_findings
from .resources import MachineResources, one_source

Location = Annotated[
    str,
    Lower,
    matching(rf"{REGION}(-[a-z0-9]+)?", "a GCP region or zone", "Write it like us-central1."),
]


class AutoProvisioning(Model):
    """Lets GKE add node pools of its own. The limits cover the whole cluster."""

    max_cpus: int = Field(ge=1, description="The most vCPUs in the cluster.")
    max_memory: WholeGigabytes = Field(description="The most memory in the cluster, in GB.")
    max_gpus: int | None = Field(
        default=None, ge=1, description="The most GPUs. The default is what autoscale.max needs."
    )


class GkeNetwork(Model):
    """Where the cluster's nodes are."""

    subnet: Text | None = Field(
        default=None, description="An existing subnet. By default the cluster has its own network."
    )
    pod_range: Text | None = Field(
        default=None,
        description="The subnet's secondary range for pods. By default GKE adds one, which it "
        "cannot do in a Shared VPC.",
    )

    def findings(self) -> Iterator[Finding]:
        if self.pod_range and not self.subnet:
            yield Finding(("pod_range",), "this names a range of your own subnet. Set subnet too.")


class GkeResources(PodResources, MachineResources):
    """A GKE cluster with autoscaled node pools."""

    cloud: Literal["gke"] = Field(default="gke", description="The cloud.")
    project: Project = Field(description="The id of the project that is billed.")
    location: Location = Field(default="us-central1", description="A region or a zone.")
    zones: list[Zone] = Field(
        default=[], description="The zones of the nodes, such as those that have the GPU."
    )
    disk_size: WholeGigabytes = Field(default=50, description="Each node's disk, in GB.")
    autoscale: Autoscale = Field(
        default=Autoscale(max=3),
        description="For serving: the range of nodes in all, not per zone.",
    )
    auto_provisioning: AutoProvisioning | None = Field(
        default=None, description="For serving: let GKE add node pools of its own."
    )
    namespace: Namespace = Field(default="default", description="The namespace of the pods.")
    network: GkeNetwork = Field(default=GkeNetwork(), description="The nodes' subnet.")
    service_account: ServiceAccount | None = Field(
        default=None, description="The nodes' identity. The default is Compute Engine's account."
    )
    reservation: Reservation | None = Field(
        default=None, description="A reservation from which the pool's nodes are taken."
    )

    @property
    def region(self) -> str:
        return region_of(self.location)

    def findings(self) -> Iterator[Finding]:
        yield from one_source(self, "use_spot", "reservation")
        for index, zone in enumerate(self.zones):
            if region_of(zone) != self.region:
                yield Finding(("zones", index), f"{zone} is not in {self.region}. Use one that is.")
        if self.disk_size < 12:
            yield Finding(("disk_size",), "a GKE node needs 12 GB of disk. Use that or more.")

    def label_findings(self, labels: dict[str, str]) -> Iterator[Finding]:
        refused = list(gcp_label_findings(labels))
        return iter(refused) if refused else kubernetes_label_findings(labels)
