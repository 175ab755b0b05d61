"""Clusters. One that cannot get its machines is created, and then terminates."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING
from urllib.parse import parse_qs, urlsplit

from ..errors import CloudError
from ..plugin import Call, Handler
from ..store import Json, Resource
from ..web import Request, Route
from . import cluster_rules, hardware
from .pools import POOL, get_pool
from .wire import (
    AT_CREATE,
    AT_START,
    LAUNCH_FAILS,
    USER,
    camel,
    invalid,
    new_id,
    page,
    refuse_listing,
    snake,
    workspace_of,
)

if TYPE_CHECKING:
    from ..world import World
    from .runs import Runs

CLUSTER = "databricks:index/cluster:Cluster"

_REASONS = {
    ("stockout", "aws"): (
        "AWS_INSUFFICIENT_INSTANCE_CAPACITY_FAILURE",
        {"aws_api_error_code": "InsufficientInstanceCapacity"},
    ),
    ("stockout", "azure"): (
        "CLOUD_PROVIDER_RESOURCE_STOCKOUT",
        {"azure_error_code": "SkuNotAvailable"},
    ),
    ("stockout", "gcp"): (
        "GCP_INSUFFICIENT_CAPACITY",
        {"gcp_error_code": "ZONE_RESOURCE_POOL_EXHAUSTED"},
    ),
    ("quota", "aws"): ("AWS_RESOURCE_QUOTA_EXCEEDED", {"aws_api_error_code": "VcpuLimitExceeded"}),
    ("quota", "azure"): ("AZURE_QUOTA_EXCEEDED_EXCEPTION", {"azure_error_code": "QuotaExceeded"}),
    ("quota", "gcp"): ("GCP_QUOTA_EXCEEDED", {"gcp_error_code": "QUOTA_EXCEEDED"}),
}
_SETTLES_IN = 0.5


class Clusters(Handler):
    type = CLUSTER
    faults = AT_CREATE
    replace_on = ("idempotencyToken",)
    write_only = ("idempotencyToken", "noWait")

    def __init__(self, world: "World", runs: "Runs") -> None:
        super().__init__(world)
        self._runs = runs
        # A job cluster that has ended bills nothing, and cannot be deleted, but can still be read.
        self._ended = self.store.section("databricks-job-clusters")

    def check(self, call: Call) -> None:
        cluster_rules.check_schema(call.inputs)

    def identify(self, call: Call) -> Resource:
        given = call.inputs
        pool = self.store.get(POOL, given.get("instancePoolId", ""))
        return Resource(
            CLUSTER,
            new_id(),
            given.get("clusterName", ""),
            workspace_of(call),
            pool.region if pool else given.get("nodeTypeId", ""),
            {**(pool.labels if pool else {}), **(given.get("customTags") or {})},
        )

    def validate(self, resource: Resource, call: Call) -> None:
        given = call.inputs
        for pool in self._pools(given):
            for tag in sorted(pool.labels.keys() & (given.get("customTags") or {}).keys()):
                raise invalid(f"Cluster tag {tag} conflicts with a tag of instance pool {pool.id}.")
        hardware.check_runtime(given["sparkVersion"], self.identify(call).region)
        cluster_rules.check_settings(given)

    def create(self, resource: Resource, call: Call) -> None:
        resource.outputs = {"clusterId": resource.id}
        self._adopt_size(resource, call.inputs)
        self.start(resource)
        if not call.inputs.get("noWait"):
            self._await_running(resource)

    def read(self, resource: Resource) -> Json:
        size = resource.data.get("autoscale")
        live = size and {"minWorkers": size["min_workers"], "maxWorkers": size["max_workers"]}
        return {**resource.inputs, "autoscale": live} if live else resource.inputs

    def update(self, resource: Resource, call: Call) -> None:
        self.validate(resource, call)
        changed = self.diff(resource.inputs, call.inputs).changed
        fresh = self.identify(call)
        resource.region, resource.labels, resource.inputs = fresh.region, fresh.labels, call.inputs
        self._adopt_size(resource, call.inputs)
        resized_only = all(path.startswith(("autoscale", "numWorkers")) for path in changed)
        if not resized_only and self.state(resource) != "TERMINATED":
            self._runs.lose_cluster(resource.id, "was restarted")
            self.start(resource)
            self._await_running(resource)

    def delete(self, resource: Resource) -> None:
        self._runs.lose_cluster(resource.id, "was terminated")

    def create_for_job(self, run_id: int, settings: Json) -> Resource:
        """Makes the `new_cluster` of a run's task."""
        for refused in ("cluster_name", "autotermination_minutes"):
            if settings.get(refused):
                raise invalid(f"{refused} is not supported for a job cluster.")
        own = {"clusterName": f"job-{run_id}-run-{run_id + 1}", "autoterminationMinutes": 0}
        call = Call(camel(settings) | own | {"noWait": True}, {}, CLUSTER)
        self.check(call)
        cluster = self.identify(call)
        cluster.inputs, cluster.data["source"] = call.inputs, "JOB"
        with self.store.call("create", cluster):
            self.validate(cluster, call)
            self.create(self.store.add(cluster), call)
        return cluster

    def end_with_job(self, cluster: Resource) -> None:
        if self.state(cluster) != "TERMINATED":
            cluster.data["reason"] = {"code": "JOB_FINISHED", "type": "SUCCESS"}
        cluster.data.pop("next", None)
        cluster.data["state"] = "TERMINATED"
        self._ended[cluster.id] = self._show(cluster)
        self.store.remove(cluster)

    def get(self, cluster_id: str) -> Resource:
        if not (cluster := self.store.get(CLUSTER, cluster_id)):
            raise invalid(f"Cluster {cluster_id} does not exist")
        return cluster

    def state(self, cluster: Resource) -> str:
        data = cluster.data
        if "next" in data and time.time() >= data["settles"]:
            data["state"] = data.pop("next")
        return data.get("state", "PENDING")

    def start(self, cluster: Resource) -> None:
        reason = self._start_failure(cluster)
        cluster.data.update(reason=reason, used=time.time())
        _transition(cluster, "PENDING", "TERMINATED" if reason else "RUNNING")

    def terminate(self, cluster: Resource, code: str) -> None:
        self._runs.lose_cluster(cluster.id, "was terminated")
        cluster.data["reason"] = {"code": code, "type": "SUCCESS"}
        _transition(cluster, "TERMINATING", "TERMINATED")

    def end_idle(self) -> None:
        for cluster in self.store.all(CLUSTER):
            allowed = cluster.inputs.get("autoterminationMinutes", 60) * 60
            idle = self.state(cluster) == "RUNNING" and not self._runs.active_on(cluster.id)
            if allowed and idle and time.time() > cluster.data["used"] + allowed:
                self.terminate(cluster, "INACTIVITY")

    def routes(self) -> Sequence[Route]:
        base = "/api/2.1/clusters"
        return [
            Route("GET", f"{base}/get", lambda r: self._describe(r.query["cluster_id"])),
            Route("GET", f"{base}/spark-versions", hardware.list_runtimes),
            Route("GET", f"{base}/list", self._list),
            Route("GET", f"{base}/list-node-types", hardware.list_node_types),
            Route("POST", f"{base}/start", self._start),
            Route("POST", f"{base}/resize", self._resize),
            Route("POST", f"{base}/delete", lambda r: self.terminate(self._of(r), "USER_REQUEST")),
            Route("POST", f"{base}/permanent-delete", lambda r: self.world.delete(self._of(r))),
        ]

    def _describe(self, cluster_id: str) -> Json:
        return self._ended.get(cluster_id) or self._show(self.get(cluster_id))

    def _of(self, request: Request) -> Resource:
        return self.get(request.json().get("cluster_id", ""))

    def _pools(self, given: Json) -> list[Resource]:
        ids = (given.get("instancePoolId"), given.get("driverInstancePoolId"))
        return [get_pool(self.world, pool_id) for pool_id in ids if pool_id]

    def _adopt_size(self, cluster: Resource, given: Json) -> None:
        size = given.get("autoscale")
        cluster.data["autoscale"] = size and {"min_workers": 0, **snake(size)}

    def _start_failure(self, cluster: Resource) -> Json | None:
        for kind in AT_START:
            if self.world.faults.take(kind, cluster.places):
                code, parameters = _REASONS[kind, hardware.node(cluster.region).cloud]
                return {"code": code, "type": "CLIENT_ERROR", "parameters": parameters}
        if self.world.faults.take(LAUNCH_FAILS, cluster.places):
            return {"code": "INSTANCE_POOL_CLUSTER_FAILURE", "type": "CLOUD_FAILURE"}
        if pool_id := cluster.inputs.get("instancePoolId"):
            if not (pool := self.store.get(POOL, pool_id)):
                return {"code": "INSTANCE_POOL_NOT_FOUND", "type": "CLIENT_ERROR"}
            driver = cluster.inputs.get("driverInstancePoolId", pool_id) == pool_id
            if workers(cluster) + driver > pool.inputs.get("maxCapacity", float("inf")):
                return {"code": "INSTANCE_POOL_MAX_CAPACITY_REACHED", "type": "CLIENT_ERROR"}
        return None

    def _await_running(self, cluster: Resource) -> None:
        self.world.wait(_SETTLES_IN + 0.05)
        if self.state(cluster) == "TERMINATED":
            code = cluster.data["reason"]["code"]
            raise CloudError(f"failed to reach RUNNING, got TERMINATED: {code}")

    def _show(self, cluster: Resource) -> Json:
        state = self.state(cluster)
        given = {k: v for k, v in cluster.inputs.items() if k not in self.write_only}
        shown = {**snake(given), "cluster_id": cluster.id, "state": state}
        shown |= {"cluster_source": source_of(cluster), "creator_user_name": USER}
        if size := cluster.data.get("autoscale"):
            shown["autoscale"] = {key: count for key, count in size.items() if count}
        if state in ("RUNNING", "RESIZING"):
            shown["executors"] = [{"node_id": str(index)} for index in range(workers(cluster))]
        if state == "TERMINATED":
            shown["termination_reason"] = cluster.data["reason"]
        return shown

    def _list(self, request: Request) -> Json:
        refuse_listing(self.world)
        every = [*map(self._show, self.store.all(CLUSTER)), *self._ended.values()]
        sources = parse_qs(urlsplit(request.target).query).get("filter_by.cluster_sources")
        shown = [found for found in every if not sources or found["cluster_source"] in sources]
        return page(request, "clusters", shown)

    def _start(self, request: Request) -> None:
        self.start(self._in_state(self._of(request), "TERMINATED"))

    def _resize(self, request: Request) -> None:
        cluster = self._of(request)
        size = {"min_workers": 0, **request.json().get("autoscale", {})}
        with self.store.call("update", cluster):
            cluster_rules.check_size(size)
            if source_of(cluster) == "JOB" or not cluster.data["autoscale"]:
                raise invalid("A job cluster, or a single node, cannot be resized.")
            self._in_state(cluster, "RUNNING").data["autoscale"] = size
            cluster.inputs = self.read(cluster)
            _transition(cluster, "RESIZING", "RUNNING")

    def _in_state(self, cluster: Resource, wanted: str) -> Resource:
        if (state := self.state(cluster)) != wanted:
            message = f"Cluster {cluster.id} is in unexpected state {state.title()}."
            raise CloudError(message, 400, "INVALID_STATE")
        return cluster


def source_of(cluster: Resource) -> str:
    return cluster.data.get("source", "API")


def workers(cluster: Resource) -> int:
    """Returns the number of workers. No load is simulated, so that is the minimum."""
    size = cluster.data.get("autoscale")
    return size["min_workers"] if size else cluster.inputs.get("numWorkers", 0)


def _transition(cluster: Resource, through: str, to: str) -> None:
    cluster.data.update(state=through, next=to, settles=time.time() + _SETTLES_IN)
