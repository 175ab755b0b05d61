"""Databricks as a cloud: pool, then cluster, then volume."""

import os

from ...spec.models.databricks import DatabricksResources
from ..cloud import CheckResult, Cloud
from ..inventory import Inventory
from ..request import LaunchRequest, Workload
from ..stage import Chain
from ..step import AppliedStep, Builder, Scope
from . import doctor, stages
from .errors import RULES
from .steps import ClusterStep, JobClusterStep, Workspace


class Databricks(Cloud[DatabricksResources]):
    rules = RULES
    plugins = ("databricks",)

    def account(self, resources: DatabricksResources) -> str:
        return resources.profile or os.environ.get("DATABRICKS_HOST") or "default"

    def chain(self) -> Chain:
        return stages.provision

    def inventory(self, scope: Scope) -> Inventory:
        from .inventory import DatabricksInventory

        workspace = Workspace.model_validate(scope)
        location = workspace.host or workspace.profile or "default"
        return DatabricksInventory(workspace.client(self.world), location, self.world.poll)

    def scopes(self, resources: DatabricksResources, spec: Workload) -> list[tuple[str, Scope]]:
        return [("databricks", {"profile": resources.profile} if resources.profile else {})]

    def floor_range(self, request: LaunchRequest) -> tuple[int, int] | None:
        entry = request.resources_as(DatabricksResources)
        can_resize = entry.autoscale.max and entry.compute != "job"
        return (entry.autoscale.min, entry.autoscale.max) if can_resize else None

    def most_machines(self, request: LaunchRequest) -> int:
        entry = request.resources_as(DatabricksResources)
        return entry.autoscale.max + 1 + entry.pool.min_idle

    def count_machines(self, request: LaunchRequest, builder: Builder) -> int | None:
        if builder.find(JobClusterStep):  # asked only between runs, when there is no cluster
            return request.resources_as(DatabricksResources).pool.min_idle
        if not (applied := builder.find(ClusterStep)):
            return None
        workers = stages.live_cluster(
            self.world, applied.step.workspace, applied.outputs.cluster_id
        ).workers()
        return request.resources_as(DatabricksResources).pool.min_idle + (
            0 if workers is None else workers + 1
        )

    def set_floor(self, request: LaunchRequest, builder: Builder) -> None:
        applied: AppliedStep[ClusterStep] | None = builder.find(ClusterStep)
        if applied is None:
            return  # `provision` applies the floor once there is a cluster
        step = applied.step
        cluster = stages.live_cluster(self.world, step.workspace, applied.outputs.cluster_id)
        builder.perform(
            "resize the cluster",
            lambda pause: cluster.resize(
                stages.min_workers(request, step), step.max_workers, pause
            ),
        )

    def plan_warnings(self, request: LaunchRequest) -> list[str]:
        entry = request.resources_as(DatabricksResources)
        ends = f"itself after {entry.autotermination} without work"
        if entry.compute == "job":
            ends = "with it"
        warnings = [
            f"The job has a server-side timeout, and the cluster ends {ends}.",
            "The volume is created if missing, and never deleted.",
        ]
        if entry.compute != "job":
            warnings.append(
                "An all-purpose cluster bills two to four times the DBU rate of compute: job."
            )
        if entry.has_gpu and entry.autoscale.min:
            warnings.append(
                "A script that does not use Spark runs on the driver alone, while the workers' "
                "GPUs bill too. For such a script, set autoscale: {max: 0}."
            )
        return warnings

    def missing_deadline(self, request: LaunchRequest, builder: Builder) -> str | None:
        if idle := request.resources_as(DatabricksResources).pool.min_idle:
            return f"The pool keeps {idle} idle machines (pool.min_idle) until it is deleted."
        return None

    def diagnose(
        self, resources: DatabricksResources | None, spec: Workload | None = None
    ) -> list[CheckResult]:
        return doctor.diagnose(self.world, resources)
