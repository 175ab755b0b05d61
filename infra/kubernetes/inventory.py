"""What ebbtide made in one namespace."""

from ..inventory import INSTALLATION_LABEL, Resource
from ..step import Scope
from ..world import World
from .api import ACCOUNT, AUTOSCALER, BUDGET, CONFIG_MAP, DEPLOYMENT, JOB, POD, SERVICE
from .cluster import Cluster
from .steps import JOBS_ONLY, wait_until_gone

_OF_SERVICES = (SERVICE, AUTOSCALER, DEPLOYMENT, BUDGET, POD, CONFIG_MAP, ACCOUNT)
_OF_JOBS = (JOB, SERVICE, POD)


class NamespaceInventory:
    def __init__(self, scope: Scope, world: World) -> None:
        self._cluster = Cluster.restore(scope)
        self._namespace = scope["namespace"]
        self._world = world
        self._kinds = _OF_JOBS if JOBS_ONLY.items() <= scope.items() else _OF_SERVICES

    def resources(self) -> list[Resource]:
        if self._cluster.gone(self._world):
            return []
        api = self._cluster.connect(self._world, self._namespace)
        return [
            Resource(
                kind.pulumi_type,
                found["name"],
                f"{self._namespace}/{found['name']}",
                self._namespace,
                found["labels"],
            )
            for kind in self._kinds
            for found in api.metadata(kind, INSTALLATION_LABEL)
        ]

    def delete(self, resource: Resource) -> None:
        if self._cluster.gone(self._world):
            return
        api = self._cluster.connect(self._world, self._namespace)
        kind = next(kind for kind in self._kinds if kind.pulumi_type == resource.type)
        api.delete(kind, resource.name)
        # A Service stays until its load balancer is gone.
        wait_until_gone(lambda: [str(resource)] if api.get(kind, resource.name) else [], 600)
