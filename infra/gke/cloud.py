"""GKE: network, cluster, node pools, the pods' account and its buckets, then a Job or a Service."""

from ...spec.models.gke import GkeResources
from ..cloud import CheckResult
from ..gcp.api import GcpApi
from ..gcp.errors import RULES
from ..inventory import Inventory
from ..kubernetes.cloud import ClusterCloud
from ..request import LaunchRequest, Workload
from ..stage import Chain
from ..step import Builder, Scope
from . import doctor, node_groups, stages
from .inventory import GkeInventory
from .steps import NodePoolsStep

_SPOT_SHUTDOWN_SECONDS = 15


class Gke(ClusterCloud[GkeResources]):
    rules = RULES
    plugins = ("gcp", "kubernetes")

    def account(self, resources: GkeResources) -> str:
        return resources.project

    def chain(self) -> Chain:
        return stages.provision

    def inventory(self, scope: Scope) -> Inventory:
        return GkeInventory(self.world, scope["project"])

    def scopes(self, resources: GkeResources, spec: Workload) -> list[tuple[str, Scope]]:
        return [("gke", {"project": resources.project})]

    def count_machines(self, request: LaunchRequest, builder: Builder) -> int | None:
        if applied := builder.find(NodePoolsStep):
            return node_groups.size(self.world, applied.step.cluster, applied.name)
        return super().count_machines(request, builder)

    def shutdown_seconds(self, request: LaunchRequest) -> float | None:
        return _SPOT_SHUTDOWN_SECONDS if request.candidate.offer.spot else None

    def node_selector(self, request: LaunchRequest, builder: Builder) -> dict[str, str]:
        applied = builder.find(NodePoolsStep)
        return {stages.POOL_LABEL: applied.name} if applied else {}

    def binds_pods(self, request: LaunchRequest) -> bool:
        # Pods that are bound to our pool would never get one that GKE provisions.
        return not request.resources_as(GkeResources).auto_provisioning

    def most_machines(self, request: LaunchRequest) -> int:
        return doctor.most_nodes(request.resources_as(GkeResources), request.spec)

    def plan_warnings(self, request: LaunchRequest) -> list[str]:
        lines = [
            *super().plan_warnings(request),
            "Cost counts the pool's nodes. It leaves out GKE's fee for the cluster, Cloud NAT, any "
            "load balancer, auto-provisioned nodes and the CPU node for the system's pods.",
        ]
        if request.num_nodes > 1 and len(request.candidate.offer.zones) != 1:
            lines.append("The nodes may be in different zones. To keep them close, name one zone.")
        if request.spec.kind == "train" and (
            warning := GcpApi(self.world).login_warning(request.spec.max_duration.seconds)
        ):
            lines.append(warning)
        return lines

    def missing_deadline(self, request: LaunchRequest, builder: Builder) -> str | None:
        return super().missing_deadline(request, builder) or (
            "The Job's deadline frees its nodes, but the cluster, its NAT and one small node bill "
            "until they are deleted."
        )

    def diagnose(
        self, resources: GkeResources | None, spec: Workload | None = None
    ) -> list[CheckResult]:
        return list(doctor.diagnose(self.world, resources, spec))
