"""What all clusters share, and the cluster that a user already has."""

from ...spec.models.kubernetes import KubernetesResources
from ...spec.models.serve import ServeSpec
from ..cloud import CheckResult, MachineCloud, utc_minute
from ..errors import InvalidError
from ..inventory import Inventory
from ..request import EntryT, LaunchRequest, Workload
from ..stage import Chain
from ..step import Builder, Scope
from . import doctor, job_config, stages
from .errors import RULES
from .existing_cluster import ExistingCluster
from .fleet import JobFleet
from .inventory import NamespaceInventory
from .steps import JOBS_ONLY, AutoscalerStep, JobStep


class ClusterCloud(MachineCloud[EntryT]):
    """A cloud whose workload runs as pods."""

    def fleet(self, request: LaunchRequest, builder: Builder) -> JobFleet:
        if not (applied := builder.find(JobStep)):
            raise InvalidError(f"{request.environment} has no Job.")
        return JobFleet(self.world, applied, self.shutdown_seconds(request))

    def shutdown_seconds(self, request: LaunchRequest) -> float | None:
        """How long a pod lasts at a preemption, where its own grace period does not count."""
        return None

    def count_machines(self, request: LaunchRequest, builder: Builder) -> int | None:
        return len(self.fleet(request, builder).nodes()) if builder.find(JobStep) else None

    def floor_range(self, request: LaunchRequest) -> tuple[int, int] | None:
        spec = request.spec
        return (spec.replicas.min, spec.replicas.max) if isinstance(spec, ServeSpec) else None

    def set_floor(self, request: LaunchRequest, builder: Builder) -> None:
        if applied := builder.find(AutoscalerStep):
            builder.apply(applied.step.model_copy(update={"floor": request.floor}))

    def node_selector(self, request: LaunchRequest, builder: Builder) -> dict[str, str]:
        """The labels of the nodes that ebbtide has made for new pods."""
        return {}

    def binds_pods(self, request: LaunchRequest) -> bool:
        """Whether all pods keep to those nodes. Otherwise only a canary that tries them does."""
        return True

    def plan_warnings(self, request: LaunchRequest) -> list[str]:
        if isinstance(spec := request.spec, ServeSpec):
            return [
                f"The model in {spec.model.path or spec.image} then starts as a canary, and "
                "replaces what is served only if it passes. An unchanged model is left running.",
            ]
        if (at := job_config.ends_at(self.world, request)) is None:
            return []
        when = utc_minute(at)
        queued = ", plus its time in the queue" if job_config.pod_resources(request).queue else ""
        return [f"The cluster ends the Job at {when} at the latest{queued}, and then removes it."]

    def missing_deadline(self, request: LaunchRequest, builder: Builder) -> str | None:
        if isinstance(request.spec, ServeSpec):
            return "A cluster runs a service until it is deleted."
        if job_config.ends_at(self.world, request) is None:
            return "The Job gets one only if max_duration and keep_for end."
        return None


class Kubernetes(ClusterCloud[KubernetesResources]):
    rules = RULES
    plugins = ("kubernetes",)

    def account(self, resources: KubernetesResources) -> str:
        return resources.context or "the current context"

    def chain(self) -> Chain:
        return stages.provision

    def inventory(self, scope: Scope) -> Inventory:
        return NamespaceInventory(scope, self.world)

    def scopes(self, resources: KubernetesResources, spec: Workload) -> list[tuple[str, Scope]]:
        cluster = ExistingCluster.named(resources.context, resources.kubeconfig, self.world)
        scope = {**cluster.scope, "namespace": resources.namespace}
        return [("kubernetes", scope | JOBS_ONLY if spec.kind == "train" else scope)]

    def diagnose(
        self, resources: KubernetesResources | None, spec: Workload | None = None
    ) -> list[CheckResult]:
        return doctor.diagnose(self.world, resources, spec)
