"""Applies each object to the real cluster, and records it in the store for `sim resources`."""

import contextlib
import copy
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..errors import CloudError
from ..gke import controllers
from ..gke.load_balancers import add_balancer, release_balancer
from ..plugin import Call, Diff, Handler, Plugin, auto_name
from ..store import Json, Resource, Store
from .cluster import RealCluster, path_of, real_cluster

if TYPE_CHECKING:
    from ..world import World

_LOOK_EVERY = 5
_DELETE_TIMEOUT = 300
# Other kinds are echoed: they may need a controller or a chart that the real cluster lacks.
_TYPES = (
    "kubernetes:core/v1:Namespace",
    "kubernetes:core/v1:ServiceAccount",
    "kubernetes:core/v1:Service",
    "kubernetes:apps/v1:Deployment",
    "kubernetes:batch/v1:Job",
    "kubernetes:autoscaling/v2:HorizontalPodAutoscaler",
    "kubernetes:policy/v1:PodDisruptionBudget",
)


class Kubernetes(Plugin):
    provider = "kubernetes"

    def __init__(self, world: "World") -> None:
        super().__init__(world)
        self._looked = 0.0

    def handlers(self) -> Sequence[Handler]:
        return [Objects(self.world, type) for type in _TYPES]

    def tick(self) -> None:
        if objects(self.store) and time.monotonic() > self._looked + _LOOK_EVERY:
            self._looked = float("inf")
            self.world.spawn(self._forget_deleted)

    def reset(self) -> None:
        erase(self.world, objects(self.store))

    def _forget_deleted(self) -> None:
        """Drops the records of objects that the garbage collector or a user has deleted."""
        try:
            for resource in objects(self.store):
                if resource.phase == "ready" and not _live(self.world, resource.data["path"]):
                    _forget(self.store, resource)
        except CloudError:
            pass  # a cluster that does not answer proves nothing
        finally:
            self._looked = time.monotonic()


class Objects(Handler):
    replace_on = ("metadata.name", "metadata.namespace")

    def __init__(self, world: "World", type: str) -> None:
        super().__init__(world)
        self.type = type

    def fill(self, call: Call) -> None:
        metadata = call.inputs.setdefault("metadata", {})
        metadata.setdefault("name", auto_name(call.name, call.old_inputs.get("metadata", {})))
        if call.inputs["kind"] != "Namespace":
            metadata.setdefault("namespace", call.config.get("namespace") or "default")

    def diff(self, old: Json, new: Json) -> Diff:
        found = super().diff(old, new)
        if new["kind"] == "Deployment":
            found.replaces += [path for path in found.changed if path.startswith("spec.selector")]
        if new["kind"] == "Job":
            fixed = ("spec.template", "spec.completion", "spec.selector")
            found.replaces += [path for path in found.changed if path.startswith(fixed)]
        return found

    def identify(self, call: Call) -> Resource:
        metadata = call.inputs["metadata"]
        namespace = metadata.get("namespace", "")
        cluster = controllers.addressed_cluster(self.store, call.config)
        return Resource(
            call.type,
            f"{namespace}/{metadata['name']}".lstrip("/"),
            metadata["name"],
            namespace or "cluster",
            labels=metadata.get("labels", {}),
            data={"path": path_of(call.inputs), "cluster": cluster and cluster.id},
        )

    def validate(self, resource: Resource, call: Call) -> None:
        exists = bool(_live(self.world, resource.data["path"]))
        if exists and str(call.config.get("upsertExistingObjects")).lower() != "true":
            raise CloudError(f'{call.inputs["kind"]} "{resource.name}" already exists', 409)
        recorded = self.store.get(resource.type, resource.id)
        # A namespace that the real cluster had before is "lent": a rehearsal must not erase it.
        resource.data["lent"] = recorded.data["lent"] if recorded else exists
        if recorded:
            self.store.remove(recorded)

    def create(self, resource: Resource, call: Call) -> None:
        body = copy.deepcopy(call.inputs)
        cluster = controllers.addressed_cluster(self.store, call.config)
        extras = controllers.admit(self.world, cluster, body) if cluster else []
        real = real_cluster(self.world.home)
        with self.world.unlocked():
            for extra in extras:
                real.apply(extra)
            applied = real.apply(body)
        resource.outputs = {"metadata": {"uid": applied["metadata"]["uid"]}}
        resource.labels = call.inputs["metadata"].get("labels", {})
        if body["kind"] == "Service":
            self._assign_address(real, resource, applied, cluster)

    update = create

    def find(self, id: str, call: Call) -> Resource | None:
        controllers.addressed_cluster(self.store, call.config)  # raises if the cluster is gone
        resource = self.store.get(call.type, id)
        if resource is None and call.inputs:
            resource = self.identify(call)
            resource.inputs, resource.data["lent"] = call.inputs, True
        if resource is None:
            return None
        if not _live(self.world, resource.data["path"]):
            _forget(self.store, resource)
            return None
        return self.store.add(resource)

    def delete(self, resource: Resource) -> None:
        with self.world.unlocked():
            _delete(real_cluster(self.world.home), resource.data["path"])
        release_balancer(self.store, resource)

    def _assign_address(
        self, real: RealCluster, resource: Resource, service: Json, cluster: Resource | None
    ) -> None:
        """Gives a LoadBalancer Service an address, as the cloud's controller would."""
        release_balancer(self.store, resource)
        if service["spec"]["type"] != "LoadBalancer":
            return
        if cluster:
            add_balancer(self.store, cluster, resource, service)
        # Its address is the Service's own, so it answers within the cluster alone.
        status = {"loadBalancer": {"ingress": [{"ip": service["spec"]["clusterIP"]}]}}
        with self.world.unlocked():
            real.patch(f"{resource.data['path']}/status", {"status": status})


def objects(store: Store, cluster: str | None = None) -> list[Resource]:
    return [found for found in store.all(*_TYPES) if cluster in (None, found.data["cluster"])]


def erase(world: "World", resources: list[Resource]) -> None:
    """Deletes objects with their cluster. As can happen on GKE, their load balancers stay."""
    for resource in reversed(resources):
        world.store.remove(resource)
        namespace = resource.type.endswith(":Namespace")
        in_use = any(other.location == resource.name for other in objects(world.store))
        if not (namespace and (resource.data["lent"] or in_use)):
            # If the real cluster has gone first, so have they.
            with contextlib.suppress(CloudError), world.unlocked():
                _delete(real_cluster(world.home), resource.data["path"])


def _forget(store: Store, resource: Resource) -> None:
    release_balancer(store, resource)
    store.remove(resource)


def _live(world: "World", path: str) -> Json | None:
    with world.unlocked():
        return real_cluster(world.home).get(path)


def _delete(real: RealCluster, path: str) -> None:
    real.delete(path)
    give_up = time.monotonic() + _DELETE_TIMEOUT
    while real.get(path):
        if time.monotonic() > give_up:
            raise CloudError(f"timed out waiting for the condition: {path} still exists")
        time.sleep(0.3)
