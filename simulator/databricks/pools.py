"""Instance pools."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..errors import CloudError
from ..plugin import Call, Handler
from ..store import Json, Resource
from ..web import Request, Route
from . import hardware
from .wire import AT_CREATE, invalid, missing, new_id, refuse_listing, snake, workspace_of

if TYPE_CHECKING:
    from ..world import World

POOL = "databricks:index/instancePool:InstancePool"

_AVAILABILITY = {
    "aws": ("availability", ("ON_DEMAND", "SPOT")),
    "azure": ("availability", ("ON_DEMAND_AZURE", "SPOT_AZURE")),
    "gcp": (
        "gcpAvailability",
        ("ON_DEMAND_GCP", "PREEMPTIBLE_GCP", "PREEMPTIBLE_WITH_FALLBACK_GCP"),
    ),
}


class Pools(Handler):
    type = POOL
    faults = AT_CREATE
    replace_on = (
        *("nodeTypeId", "enableElasticDisk", "diskSpec", "preloadedSparkVersions"),
        *("awsAttributes", "azureAttributes", "gcpAttributes"),
    )

    def check(self, call: Call) -> None:
        given = call.inputs
        for required in ("instancePoolName", "idleInstanceAutoterminationMinutes", "nodeTypeId"):
            if given.get(required) is None:
                raise CloudError(f"Missing required property '{required}'")
        blocks = [cloud for cloud in _AVAILABILITY if f"{cloud}Attributes" in given]
        if len(blocks) > 1:
            raise CloudError(f'"{blocks[0]}_attributes": conflicts with {blocks[1]}_attributes')
        for cloud in blocks:
            field, values = _AVAILABILITY[cloud]
            if (value := given[f"{cloud}Attributes"].get(field, values[0])) not in values:
                raise CloudError(f"expected {snake(field)} to be one of {values}, got {value}")

    def identify(self, call: Call) -> Resource:
        given = call.inputs
        return Resource(
            POOL,
            new_id("pool-"),
            given["instancePoolName"],
            workspace_of(call),
            given["nodeTypeId"],
            dict(given.get("customTags") or {}),
        )

    def validate(self, resource: Resource, call: Call) -> None:
        given = call.inputs
        node = hardware.node(given["nodeTypeId"])
        if any(p.name == resource.name and p is not resource for p in self.store.all(POOL)):
            raise invalid(f"Instance pool with name {resource.name} already exists.")
        if len(resource.name) >= 100 or len(given.get("customTags") or {}) > 43:
            raise invalid("A pool's name must be under 100 characters, with at most 43 tags.")
        if not 0 <= given["idleInstanceAutoterminationMinutes"] <= 10000:
            raise invalid("idle_instance_autotermination_minutes must be between 0 and 10000.")
        if given.get("minIdleInstances", 0) > given.get("maxCapacity", float("inf")):
            raise invalid("min_idle_instances must not be greater than max_capacity.")
        for cloud in _AVAILABILITY.keys() - {node.cloud}:
            if f"{cloud}Attributes" in given:
                raise invalid(f"{cloud}_attributes is not supported in this workspace.")
        disks = node.local_disks or (given.get("diskSpec") or {}).get("diskCount")
        if node.cloud == "aws" and not disks and not given.get("enableElasticDisk", True):
            raise invalid(
                f"At least one EBS volume must be attached for node type {given['nodeTypeId']}."
            )

    def create(self, resource: Resource, call: Call) -> None:
        resource.outputs = {"instancePoolId": resource.id}

    def update(self, resource: Resource, call: Call) -> None:
        self.validate(resource, call)
        resource.labels = dict(call.inputs.get("customTags") or {})

    def routes(self) -> Sequence[Route]:
        return [
            Route("GET", "/api/2.0/instance-pools/list", self._list),
            Route("POST", "/api/2.0/instance-pools/delete", self._delete),
        ]

    def _list(self, _: Request) -> Json:
        refuse_listing(self.world)
        pools = [
            {**snake(pool.inputs), "instance_pool_id": pool.id, "state": "ACTIVE"}
            for pool in self.store.all(POOL)
        ]
        return {"instance_pools": pools} if pools else {}

    def _delete(self, request: Request) -> Json:
        self.world.delete(get_pool(self.world, request.json().get("instance_pool_id", "")))
        return {}


def get_pool(world: "World", pool_id: str) -> Resource:
    if not (pool := world.store.get(POOL, pool_id)):
        raise missing(f"Can't find an instance pool with id: {pool_id}.")
    return pool
