"""The stages of a job on Databricks: a pool, a cluster, a volume and a secret scope."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ...spec.models.databricks import DatabricksResources
from ...spec.models.train import TrainSpec
from ..errors import InvalidError
from ..request import LaunchRequest
from ..stage import StageContext
from ..step import Pause
from ..world import World
from .steps import (
    ClusterStep,
    JobClusterStep,
    Platform,
    PoolOutputs,
    PoolStep,
    SecretScopeStep,
    VolumeOutputs,
    VolumeStep,
    Workspace,
)

if TYPE_CHECKING:
    from .clusters import LiveCluster
    from .lookups import NodeType

Context = StageContext[DatabricksResources]

_DEFAULT_DISK_GB = 100


@dataclass(frozen=True)
class CheckedWorkspace:
    """A workspace that offers what the spec asks for."""

    workspace: Workspace
    user: str
    node: "NodeType"
    runtime: str
    volume: str


@dataclass(frozen=True)
class CreatedCluster:
    cluster_id: str
    """Empty for a job cluster, which gets its id with the run."""
    existed: bool
    """An earlier run kept it, so it may have ended itself since."""


def provision(context: Context) -> None:
    workspace = context.run(check_workspace)
    pool = context.run(create_pool, workspace)
    cluster = context.run(create_cluster, workspace, pool)
    context.run(create_volume, workspace)
    context.run(create_secret_scope, workspace)
    context.run(start_cluster, cluster)


def check_workspace(context: Context) -> CheckedWorkspace:
    from . import lookups

    entry = context.resources
    workspace, user = sign_in(context.world, entry.profile)
    client = workspace.client(context.world)
    node = lookups.find_node(client, entry)
    runtime = lookups.choose_runtime(entry, node)
    volume, _ = lookups.choose_volume(client, entry)
    return CheckedWorkspace(workspace, user, node, runtime, volume)


def create_pool(context: Context, checked: CheckedWorkspace) -> PoolOutputs:
    return context.builder.apply(_pool(context.request, checked.workspace, checked.node))


def create_cluster(
    context: Context, checked: CheckedWorkspace, pool: PoolOutputs
) -> CreatedCluster:
    entry, builder = context.resources, context.builder
    fields = _cluster_fields(entry, checked, pool)
    builder.remove((ClusterStep if entry.compute == "job" else JobClusterStep).kind)
    if entry.compute == "job":
        builder.apply(JobClusterStep(**fields))
        return CreatedCluster("", existed=False)
    before = builder.find(ClusterStep)
    minutes = math.ceil(entry.autotermination.seconds / 60)
    cluster_id = builder.apply(ClusterStep(**fields, autotermination_minutes=minutes)).cluster_id
    return CreatedCluster(cluster_id, bool(before and before.outputs.cluster_id == cluster_id))


def create_volume(context: Context, checked: CheckedWorkspace) -> VolumeOutputs:
    return context.builder.apply(
        VolumeStep(
            workspace=checked.workspace,
            volume=checked.volume,
            location=context.resources.volume.location,
            user=checked.user,
        )
    )


def create_secret_scope(context: Context, checked: CheckedWorkspace) -> str | None:
    spec = context.request.spec
    if isinstance(spec, TrainSpec) and spec.secrets:
        return context.builder.apply(SecretScopeStep(workspace=checked.workspace)).scope
    context.builder.remove(SecretScopeStep.kind)
    return None


def start_cluster(context: Context, created: CreatedCluster) -> None:
    if context.builder.find(JobClusterStep):
        return  # Databricks starts it when it is given the job
    if not (applied := context.builder.find(ClusterStep)):
        raise InvalidError("There is no cluster to start. Call create_cluster first.")
    step = applied.step
    cluster = live_cluster(context.world, step.workspace, created.cluster_id)

    def start(pause: Pause) -> None:
        # A new cluster that has ended failed to start, and a restart would wipe its reason.
        if created.existed or context.is_retry:
            cluster.start_if_ended(pause)
        cluster.wait_until_up(pause)
        cluster.resize(min_workers(context.request, step), step.max_workers, pause)

    context.builder.perform("start the cluster", start)


def sign_in(world: World, profile: str | None) -> tuple[Workspace, str]:
    """Return the workspace and the user's name, which for a service principal is its id."""
    from .api import connect, translated

    client = connect(world, profile)
    with translated():
        user = client.current_user.me().user_name or ""
    host = None if world.access("databricks").endpoint else client.config.host
    return Workspace(profile=profile, host=host), user


def live_cluster(world: World, workspace: Workspace, cluster_id: str) -> "LiveCluster":
    from .clusters import LiveCluster

    return LiveCluster(workspace.client(world), cluster_id, world.poll)


def platform_of(node_type: str) -> Platform:
    """Tell the workspace's cloud from a node type's spelling. Its host name may be custom."""
    if node_type.lower().startswith("standard_"):
        return "azure"
    return "aws" if "." in node_type else "gcp"


def _pool(request: LaunchRequest, workspace: Workspace, node: "NodeType") -> PoolStep:
    entry = request.resources_as(DatabricksResources)
    platform = platform_of(node.type)
    if entry.local_ssds is not None and platform != "gcp":
        raise InvalidError(
            f"resources.local_ssds: only a workspace on GCP attaches local SSDs, and "
            f"{node.type} is not one of its types. Use disk_size."
        )
    if entry.zone and platform == "azure":
        raise InvalidError("resources.zone: a pool on Azure has no zone. Remove this.")
    diskless = platform == "aws" and node.diskless
    return PoolStep(
        workspace=workspace,
        platform=platform,
        node_type=node.type,
        spot=entry.use_spot,
        min_idle=entry.pool.min_idle,
        max_capacity=entry.pool.max_capacity,
        idle_minutes=math.ceil(entry.pool.idle_timeout.seconds / 60),
        elastic_disk=entry.elastic_disk,
        disk_size=entry.disk_size or (_DEFAULT_DISK_GB if diskless else None),
        local_ssds=entry.local_ssds,
        labels=request.labels,
        zone=entry.zone,
    )


def _cluster_fields(
    entry: DatabricksResources, checked: CheckedWorkspace, pool: PoolOutputs
) -> dict[str, Any]:
    return {
        "workspace": checked.workspace,
        "pool_id": pool.pool_id,
        "driver_pool_id": pool.driver_pool_id,
        "runtime": checked.runtime,
        "user": checked.user,
        "min_workers": entry.autoscale.min,
        "max_workers": entry.autoscale.max,
        "spark_conf": entry.spark_conf,
        "policy": entry.policy,
    }


def min_workers(request: LaunchRequest, step: ClusterStep) -> int:
    return min(max(request.floor, step.min_workers), step.max_workers)
