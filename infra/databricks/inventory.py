"""What ebbtide has in a workspace. A volume is the user's, and is never listed."""

from databricks.sdk import WorkspaceClient
from databricks.sdk.service.compute import ClusterSource, InstancePoolState, ListClustersFilterBy
from databricks.sdk.service.jobs import RunType

from ..inventory import NAME_PREFIX, Resource, confirm_deleted, is_ours
from .api import translated, unless_missing
from .steps import STEP_TAG

CLUSTER = "databricks:index/cluster:Cluster"
POOL = "databricks:index/instancePool:InstancePool"
SECRET_SCOPE = "databricks:index/secretScope:SecretScope"
JOB_RUN = "databricks:jobs/run:Run"
"""A run on a job cluster. Pulumi has no such type: only the sweep deals with it."""

_DELETE_TIMEOUT = 300


class DatabricksInventory:
    def __init__(self, client: WorkspaceClient, location: str, poll: float) -> None:
        self._client = client
        self._location = location
        self._poll = poll

    def resources(self) -> list[Resource]:
        with translated():
            pools = self._pools()
            found = [*self._job_runs(pools), *self._clusters(pools), *pools, *self._scopes()]
        return [r for r in found if is_ours(r.name, r.labels)]

    def delete(self, resource: Resource) -> None:
        with unless_missing():
            if resource.type == CLUSTER:
                # A plain delete only terminates it.
                self._client.clusters.permanent_delete(resource.id)
            elif resource.type == JOB_RUN:
                self._client.jobs.cancel_run(int(resource.id))
            elif resource.type == POOL:
                self._client.instance_pools.delete(resource.id)
            elif resource.type == SECRET_SCOPE:
                self._client.secrets.delete_scope(resource.id)
        confirm_deleted(
            resource,
            lambda: all((r.type, r.id) != (resource.type, resource.id) for r in self.resources()),
            every=self._poll,
            timeout=_DELETE_TIMEOUT,
        )

    def _pools(self) -> list[Resource]:
        return [
            Resource(
                POOL,
                pool.instance_pool_name or "",
                pool.instance_pool_id or "",
                self._location,
                pool.custom_tags or {},
            )
            for pool in self._client.instance_pools.list()
            if pool.state is not InstancePoolState.DELETED
        ]

    def _clusters(self, pools: list[Resource]) -> list[Resource]:
        pool_tags = {pool.id: pool.labels for pool in pools}
        # Without the filter, the listing pages through a month of other people's job clusters.
        only = ListClustersFilterBy(cluster_sources=[ClusterSource.API, ClusterSource.UI])
        return [
            Resource(
                CLUSTER,
                cluster.cluster_name or "",
                cluster.cluster_id or "",
                self._location,
                {
                    **pool_tags.get(cluster.instance_pool_id or "", {}),
                    **(cluster.custom_tags or {}),
                },
            )
            for cluster in self._client.clusters.list(filter_by=only, page_size=100)
            # Someone else's cluster on our pool takes our tags too, but is not ours to delete.
            if (cluster.cluster_name or "").startswith(NAME_PREFIX)
        ]

    def _job_runs(self, pools: list[Resource]) -> list[Resource]:
        """The active runs on our job clusters. Such a cluster outlives its pool."""
        pool_tags = {pool.id: pool.labels for pool in pools}
        runs = self._client.jobs.list_runs(
            active_only=True, expand_tasks=True, run_type=RunType.SUBMIT_RUN
        )
        return [
            Resource(
                JOB_RUN,
                step,
                str(run.run_id),
                self._location,
                pool_tags.get(cluster.instance_pool_id or "", {}),
            )
            for run in runs
            for task in run.tasks or []
            if (cluster := task.new_cluster) and (step := (cluster.custom_tags or {}).get(STEP_TAG))
        ]

    def _scopes(self) -> list[Resource]:
        names = [scope.name or "" for scope in self._client.secrets.list_scopes()]
        return [Resource(SECRET_SCOPE, name, name, self._location) for name in names]
