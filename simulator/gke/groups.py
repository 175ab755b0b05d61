"""The managed instance groups that hold a node pool's nodes, one in each of its zones."""

from collections.abc import Iterator, Sequence

from ..faults import Faults
from ..gcp import base, errors, hardware
from ..store import Json, Resource, Store
from ..web import Request, Route
from .names import POOL

_GROUP = "/gcp/compute/compute/v1/projects/{project}/zones/{zone}/instanceGroupManagers/{name}"


class Groups:
    """The groups' REST calls. No load is simulated, so a pool keeps its size until resized."""

    def __init__(self, store: Store, faults: Faults) -> None:
        self._store = store
        self._faults = faults

    def routes(self) -> Sequence[Route]:
        return [
            Route("GET", _GROUP, self._get),
            Route("POST", _GROUP + "/resize", self._resize),
            Route("POST", _GROUP + "/listManagedInstances", self._nodes),
        ]

    def _get(self, _: Request, project: str, zone: str, name: str) -> Json:
        size = _size(self._pool(project, zone, name), zone)
        return {"kind": "compute#instanceGroupManager", "name": name, "targetSize": size}

    def _nodes(self, _: Request, project: str, zone: str, name: str) -> Json:
        size = _size(self._pool(project, zone, name), zone)
        node: Json = {"instanceStatus": "RUNNING", "currentAction": "NONE"}
        if self._faults.take("stockout", [zone]):
            refusal = errors.stockout(project, zone)
            failed = {"errors": {"errors": [{"code": refusal.code, "message": refusal.text}]}}
            node = {"currentAction": "CREATING", "lastAttempt": failed}
        return {"managedInstances": [node] * size} if size else {}

    def _resize(self, request: Request, project: str, zone: str, name: str) -> Json:
        pool = self._pool(project, zone, name)
        pool.data.setdefault("sizes", {})[zone] = int(request.query["size"])
        return {"kind": "compute#operation", "status": "DONE"}

    def _pool(self, project: str, zone: str, name: str) -> Resource:
        id = f"projects/{project}/zones/{zone}/instanceGroupManagers/{name}"
        for pool in self._store.all(POOL):
            if base.LINK + id in links_of(pool):
                return pool
        raise errors.not_found(id)


def _size(pool: Resource, zone: str) -> int:
    return pool.data.get("sizes", {}).get(zone, pool.inputs.get("initialNodeCount", 0))


def zones_of(pool: Resource, inputs: Json) -> list[str]:
    regional = pool.location == pool.region
    usual = hardware.zones_of(pool.region) if regional else [pool.location]
    return list(inputs.get("nodeLocations") or usual)


def links_of(pool: Resource) -> Iterator[str]:
    for zone in zones_of(pool, pool.inputs):
        folder = f"projects/{base.project_of(pool)}/zones/{zone}/instanceGroupManagers"
        yield f"{base.LINK}{folder}/gke-{pool.name}-grp"
