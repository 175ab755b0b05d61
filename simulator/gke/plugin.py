"""GKE as a whole: its resource types, its faults and its REST calls."""

import secrets
import shutil
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..errors import CloudError
from ..gcp import base, errors
from ..plugin import Handler, Plugin
from ..store import Json, Resource
from ..web import Request, Response, Route
from . import buckets
from .clusters import Cluster, NodePool, not_found
from .groups import Groups, links_of
from .names import BUCKET, CLUSTER, POOL
from .proxy import Endpoints

if TYPE_CHECKING:
    from ..world import World

_API = "/gcp/container/v1/"
_PLACE = _API + "projects/{project}/locations/{location}"


class Gke(Plugin):
    provider = "gcp"

    def __init__(self, world: "World") -> None:
        super().__init__(world)
        self._endpoints = Endpoints(world.home, world.token)
        self._clusters = Cluster(world, self._endpoints)
        self._operations: dict[str, Json] = {}
        for cluster in self.store.all(CLUSTER):
            self._clusters.listen(cluster)

    def handlers(self) -> Sequence[Handler]:
        return [self._clusters, NodePool(self.world), buckets.Bucket(self.world)]

    def routes(self) -> Sequence[Route]:
        return [
            Route("GET", _PLACE + "/clusters", self._list),
            Route("GET", _PLACE + "/clusters/{name}", self._get),
            Route("GET", _PLACE + "/clusters/{cluster}/nodePools/{name}", self._get_pool),
            Route("DELETE", _PLACE + "/clusters/{name*}", self._delete),
            Route("GET", _PLACE + "/operations/{name}", self._operation),
            *Groups(self.store, self.world.faults).routes(),
            *buckets.StorageApi(self.world).routes(),
        ]

    def refusal(self, kind: str, resource: Resource) -> CloudError:
        project = base.project_of(resource)
        if kind == "stockout":
            # The provider drops the operation's own error once the pool exists.
            return CloudError(f'NodePool {resource.name} was created in the error state "ERROR"')
        if kind == "quota":
            text = 'Insufficient regional quota to satisfy request: resource "CPUS".'
            return errors.GoogleError(text, 403, "forbidden")
        if kind == "denied":
            text = f"Kubernetes Engine API has not been used in project {project}: SERVICE_DISABLED"
            return errors.GoogleError(text, 403, "accessNotConfigured")
        if kind == "lost-reply":
            url = f"https://container.googleapis.com/v1/{resource.id.rpartition('/')[0]}"
            return CloudError(f'Post "{url}": read tcp: read: connection reset by peer')
        return errors.unavailable()

    def error_response(self, error: CloudError) -> Response:
        return errors.response(error)

    def reset(self) -> None:
        self.close()
        for bucket in self.store.all(BUCKET):
            shutil.rmtree(buckets.root(self.world) / bucket.name, ignore_errors=True)

    def close(self) -> None:
        for cluster in self.store.all(CLUSTER):
            self._endpoints.close(cluster.name)

    def _list(self, _: Request, project: str, location: str) -> Json:
        if self.world.faults.take("list-fails", ["gcp", "gke"]):
            raise errors.unavailable()
        ours = [
            cluster
            for cluster in self.store.all(CLUSTER)
            if base.project_of(cluster) == project and location in ("-", cluster.location)
        ]
        down = [c.location for c in ours if self.world.faults.take("list-fails", c.places)]
        shown = [self._clusters.view(cluster) for cluster in ours if cluster.location not in down]
        return {k: v for k, v in {"clusters": shown, "missingZones": down}.items() if v}

    def _get(self, request: Request, **_: str) -> Json:
        return self._clusters.view(self._find(request))

    def _get_pool(self, request: Request, **_: str) -> Json:
        pool = self._find(request)
        return {"name": pool.name, "instanceGroupUrls": list(links_of(pool))}

    def _delete(self, request: Request, **_: str) -> Json:
        resource = self._find(request)
        name = f"operation-{secrets.token_hex(8)}"
        operation = self._operations[name] = {"name": name, "status": "RUNNING"}

        def run() -> None:
            try:
                self.world.delete(resource)
            except CloudError as error:
                operation["error"] = {"message": error.message}
            operation["status"] = "DONE"

        self.world.spawn(run)
        return operation

    def _operation(self, _: Request, name: str, **__: str) -> Json:
        if name not in self._operations:
            raise not_found(f"operation {name}")
        return self._operations[name]

    def _find(self, request: Request) -> Resource:
        id = request.path.removeprefix(_API)
        if found := self.store.get(CLUSTER, id) or self.store.get(POOL, id):
            return found
        raise not_found(id)
