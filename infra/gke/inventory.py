"""Our clusters and buckets in one project, and what a cluster has made in our networks."""

from ..errors import NoAnswerError, TransientError, classify
from ..gcp.api import GcpApi
from ..gcp.errors import RULES
from ..gcp.inventory import ComputeInventory, labels_of
from ..inventory import NAME_PREFIX, Resource, is_ours
from ..local.polling import poll_until
from ..world import World
from .storage import Storage
from .strays import strays

_CLUSTER = "gcp:container/cluster:Cluster"
_POOL = "gcp:container/nodePool:NodePool"
_BUCKET = "gcp:storage/bucket:Bucket"
_OPERATION_TIMEOUT = 3600


class GkeInventory:
    def __init__(self, world: World, project: str) -> None:
        self._world = world
        self._api = GcpApi(world)
        self._project = project
        self._compute = ComputeInventory(self._api, project)

    def resources(self) -> list[Resource]:
        first = [*self._clusters(), *self._buckets(), *self.strays()]
        listed = {resource.id for resource in first}
        return first + [found for found in self._compute.resources() if found.id not in listed]

    def delete(self, resource: Resource) -> None:
        if resource.type in (_CLUSTER, _POOL):
            self._delete_from_gke(resource)
        elif resource.type == _BUCKET:
            storage = Storage(self._world)
            for stored in storage.files(f"gs://{resource.name}").values():
                storage.delete(stored.url)
            self._api.call("DELETE", f"storage/v1/b/{resource.name}")
        else:
            self._compute.delete(resource)

    def strays(self, network: str | None = None) -> list[Resource]:
        return strays(self._compute, network)

    def _clusters(self) -> list[Resource]:
        folder = f"projects/{self._project}/locations"
        listing = next(self._api.pages(f"container/v1/{folder}/-/clusters"))
        if missing := listing.get("missingZones"):
            raise TransientError(f"The listing of clusters lacks {', '.join(missing)}.")
        found: list[Resource] = []
        for cluster in listing.get("clusters", []):
            name, where, labels = (cluster.get(k) for k in ("name", "location", "resourceLabels"))
            if is_ours(name, labels or {}):
                path = f"{folder}/{where}/clusters/{name}"
                found.append(Resource(_CLUSTER, name, path, where, labels or {}))
                found += [
                    Resource(_POOL, pool["name"], f"{path}/nodePools/{pool['name']}", where, labels)
                    for pool in cluster.get("nodePools", [])
                    if labels
                ]
        return found

    def _buckets(self) -> list[Resource]:
        pages = self._api.pages("storage/v1/b", project=self._project, prefix=NAME_PREFIX)
        return [
            Resource(_BUCKET, item["name"], item["name"], item["location"].lower(), labels_of(item))
            for page in pages
            for item in page.get("items", [])
        ]

    def _delete_from_gke(self, resource: Resource) -> None:
        """Delete a cluster or a node pool, and wait for the operation."""
        operation = self._api.call("DELETE", f"container/v1/{resource.id}")
        folder = f"container/v1/projects/{self._project}/locations/{resource.location}/operations"

        def done() -> bool:
            nonlocal operation
            if operation and operation["status"] != "DONE":
                operation = self._api.get(f"{folder}/{operation['name']}")
            return not operation or operation["status"] == "DONE"

        if not poll_until(done, every=self._world.poll, timeout=_OPERATION_TIMEOUT):
            raise NoAnswerError(f"{resource} is still being deleted.")
        if operation and operation.get("error"):
            raise classify(operation["error"].get("message", ""), RULES)
