"""The steps of a Databricks environment: pool, cluster, volume and secret scope."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import BaseModel, ConfigDict

from ..step import Change, Outputs, OutputsT, Scope, Step
from ..world import World

if TYPE_CHECKING:
    from databricks.sdk import WorkspaceClient

Platform = Literal["aws", "azure", "gcp"]

STEP_TAG = "ebbtide-step"
"""On a job cluster, the name of its step."""

_SINGLE_NODE = {"spark.databricks.cluster.profile": "singleNode", "spark.master": "local[*]"}


class Workspace(BaseModel):
    model_config = ConfigDict(frozen=True)

    profile: str | None = None
    host: str | None = None
    """Where the credentials led at the time. None if the world supplies the endpoint."""

    def client(self, world: World) -> "WorkspaceClient":
        from .api import connect

        return connect(world, self.profile, self.host)


class _InWorkspace(Step[OutputsT]):
    sdk = ("pulumi_databricks",)
    timeout = 300

    workspace: Workspace

    @property
    def scope(self) -> Scope:
        return self.workspace.model_dump(exclude_none=True)

    def before_destroy(self, name: str, world: World) -> None:
        # In another workspace the provider would find nothing, and call that deleted.
        if self.workspace.host:
            self.workspace.client(world)

    def _same(self, old: Self, *fields: str) -> bool:
        return all(getattr(self, field) == getattr(old, field) for field in fields)


class PoolOutputs(Outputs):
    pool_id: str
    driver_pool_id: str


class PoolStep(_InWorkspace[PoolOutputs]):
    """An instance pool. With spot workers there is a second, on demand, for the driver."""

    kind = "databricks.pool"
    outputs = PoolOutputs

    platform: Platform
    node_type: str
    spot: bool
    min_idle: int
    max_capacity: int | None
    idle_minutes: int
    elastic_disk: bool
    disk_size: int | None
    local_ssds: int | None
    labels: dict[str, str]
    zone: str | None = None

    @property
    def machines(self) -> int:
        return self.min_idle

    def declare(self, name: str, world: World) -> Mapping[str, Any]:
        from .components import PoolComponent

        return PoolComponent(name, self).outputs

    def preview_outputs(self, name: str) -> PoolOutputs:
        return PoolOutputs(pool_id=name, driver_pool_id=f"{name}-driver" if self.spot else name)

    def change_from(self, old: Self) -> Change:
        if not self._same(old, "workspace"):
            return Change.REPLACE
        fixed = ("node_type", "spot", "elastic_disk", "disk_size", "local_ssds", "zone")
        # The provider leaves a zero or no limit out of its edit, so the old value could stay.
        lifted = any(getattr(old, f) and not getattr(self, f) for f in ("max_capacity", "min_idle"))
        return Change.UPDATE if self._same(old, *fixed) and not lifted else Change.GENERATION


class ClusterOutputs(Outputs):
    cluster_id: str


class ClusterDefinition(_InWorkspace[OutputsT]):
    """What an all-purpose cluster and a job cluster share.

    It has no labels: it takes the pool's, and Databricks refuses a tag that is on both.
    """

    pool_id: str
    driver_pool_id: str
    runtime: str
    user: str
    min_workers: int
    """The spec's minimum. `scale` raises it by a resize, outside Pulumi."""
    max_workers: int
    spark_conf: dict[str, str]
    policy: str | None

    @property
    def machines(self) -> int:
        return self.min_workers + 1

    def settings(self) -> dict[str, Any]:
        """Return the cluster as the REST API spells it, which Pulumi's SDK takes too."""
        size: dict[str, Any] = {
            "autoscale": {"min_workers": self.min_workers, "max_workers": self.max_workers},
            "spark_conf": self.spark_conf or None,
        }
        if not self.max_workers:
            # `is_single_node` sets the same three, but needs a preview and reads back as a change.
            size = {
                "num_workers": 0,
                "spark_conf": _SINGLE_NODE | self.spark_conf,
                "custom_tags": {"ResourceClass": "SingleNode"},
            }
        return size | {
            "spark_version": self.runtime,
            "instance_pool_id": self.pool_id,
            "driver_instance_pool_id": self.driver_pool_id,
            # The shared mode takes neither GPUs nor the ML runtime.
            "data_security_mode": "SINGLE_USER",
            "single_user_name": self.user,
            "policy_id": self.policy,
            "apply_policy_default_values": True if self.policy else None,
        }


class ClusterStep(ClusterDefinition[ClusterOutputs]):
    """An all-purpose cluster."""

    kind = "databricks.cluster"
    outputs = ClusterOutputs

    autotermination_minutes: int

    def declare(self, name: str, world: World) -> Mapping[str, Any]:
        from .components import ClusterComponent

        return ClusterComponent(name, self).outputs

    def preview_outputs(self, name: str) -> ClusterOutputs:
        return ClusterOutputs(cluster_id=name)

    def change_from(self, old: Self) -> Change:
        if not self._same(old, "workspace"):
            return Change.REPLACE
        others = set(type(self).model_fields) - {"min_workers", "max_workers"}
        is_resize = self._same(old, *others) and self.max_workers and old.max_workers
        return Change.UPDATE if is_resize else Change.RESTART


class JobClusterStep(ClusterDefinition[Outputs]):
    """A cluster that Databricks makes for each run, and ends with it. Its stack is empty.

    The run carries this step's name, so the sweep that follows a destroy cancels it.
    """

    kind = "databricks.job_cluster"
    outputs = Outputs

    def declare(self, name: str, world: World) -> Mapping[str, Any]:
        return {}

    def preview_outputs(self, name: str) -> Outputs:
        return Outputs()

    def change_from(self, old: Self) -> Change:
        return Change.UPDATE if self._same(old, "workspace") else Change.REPLACE

    def new_cluster(self, name: str) -> dict[str, Any]:
        """Return the `new_cluster` of a run's task."""
        settings = self.settings()
        return settings | {"custom_tags": settings.get("custom_tags", {}) | {STEP_TAG: name}}


class VolumeOutputs(Outputs):
    path: str
    staging: str
    """The folder in the volume that is ours, and goes with this step."""
    notebooks: str
    """The same in the workspace, which is the only place that a notebook can run from."""


class VolumeStep(_InWorkspace[VolumeOutputs]):
    """The user's volume. A destroy removes our staging folders and leaves the volume."""

    kind = "databricks.volume"
    outputs = VolumeOutputs
    permanent = True

    volume: str
    location: str | None
    user: str

    def declare(self, name: str, world: World) -> Mapping[str, Any]:
        from .components import VolumeComponent
        from .storage import find_volume

        missing = find_volume(self.workspace.client(world), self.volume) is None
        VolumeComponent(name, self, create=missing)
        return self.preview_outputs(name).model_dump()

    def preview_outputs(self, name: str) -> VolumeOutputs:
        path = "/Volumes/" + self.volume.replace(".", "/")
        # Spark skips a folder that starts with an underscore when it reads the whole volume.
        return VolumeOutputs(
            path=path, staging=f"{path}/_{name}", notebooks=f"/Users/{self.user}/{name}"
        )

    def change_from(self, old: Self) -> Change:
        return Change.GENERATION

    def before_destroy(self, name: str, world: World) -> None:
        from .storage import remove_staging

        places = self.preview_outputs(name)
        remove_staging(self.workspace.client(world), places.staging, places.notebooks)


class SecretScopeOutputs(Outputs):
    scope: str


class SecretScopeStep(_InWorkspace[SecretScopeOutputs]):
    """An empty secret scope. The runner fills it, so that Pulumi's state holds no secret."""

    kind = "databricks.secret_scope"
    outputs = SecretScopeOutputs

    def declare(self, name: str, world: World) -> Mapping[str, Any]:
        from .components import SecretScopeComponent

        return SecretScopeComponent(name, self).outputs

    def preview_outputs(self, name: str) -> SecretScopeOutputs:
        return SecretScopeOutputs(scope=name)

    def change_from(self, old: Self) -> Change:
        return Change.GENERATION
