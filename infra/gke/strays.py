"""The parts of load balancers that Kubernetes made in our networks.

They carry no label of ours, and deleting a cluster only tries to take them along. Some of them
keep their network from being deleted.
"""

from collections.abc import Callable

from ..gcp.api import Json, relative
from ..gcp.inventory import ComputeInventory, labels_of
from ..inventory import Resource, is_ours

Labels = dict[str, str]
Owner = Callable[[Json], Labels | None]
"""Gives the labels of the network of ours that a listed item belongs to, or None."""

_TYPES = {
    "global/firewalls": "firewall:Firewall",
    "aggregated/forwardingRules": "forwardingRule:ForwardingRule",
    "aggregated/targetPools": "targetPool:TargetPool",
    "aggregated/backendServices": "regionBackendService:RegionBackendService",
    "aggregated/networkEndpointGroups": "networkEndpointGroup:NetworkEndpointGroup",
    "aggregated/instanceGroups": "instanceGroup:InstanceGroup",
    "aggregated/healthChecks": "healthCheck:HealthCheck",
}


def strays(compute: ComputeInventory, network: str | None) -> list[Resource]:
    """List the parts in that network, or else in any of ours, in an order for deleting them."""
    networks = {
        relative(item["selfLink"]): labels_of(item)
        for item in compute.items("global/networks")
        if is_ours(item["name"], labels_of(item)) and network in (None, item["name"])
    }
    return _Search(compute, networks).parts() if networks else []


class _Search:
    def __init__(self, compute: ComputeInventory, networks: dict[str, Labels]) -> None:
        self._compute, self._networks = compute, networks
        # A health check names no network, so it is found through the parts that use it.
        self._checks_used: dict[str, Labels] = {}

    def parts(self) -> list[Resource]:
        firewalls = self._find("global/firewalls", self._by_network("k8s", "gke"))
        groups = [
            *self._find("aggregated/networkEndpointGroups", self._by_network("k8s")),
            *self._find("aggregated/instanceGroups", self._by_network("k8s-ig--")),
        ]
        balancers = self._balancers(firewalls, groups)
        checks = self._find(
            "aggregated/healthChecks",
            lambda item: self._checks_used.get(relative(item["selfLink"])),
        )
        # The firewall rules go last, because they are how the rest is found again.
        return [*balancers, *checks, *groups, *firewalls]

    def _balancers(self, firewalls: list[Resource], groups: list[Resource]) -> list[Resource]:
        # An external balancer names no network, but the firewall rule that admits its traffic does.
        admitted = {found.name.removeprefix("k8s-fw-"): found.labels for found in firewalls}
        grouped = {found.id: found.labels for found in groups}

        def owner(item: Json) -> Labels | None:
            backends = (grouped.get(relative(each["group"])) for each in item.get("backends", []))
            owners = (self._by_network("")(item), admitted.get(item["name"]), *backends)
            return next((dict(labels) for labels in owners if labels is not None), None)

        return [
            found
            for kind in ("forwardingRules", "backendServices", "targetPools")
            for found in self._find(f"aggregated/{kind}", owner)
        ]

    def _by_network(self, *prefixes: str) -> Owner:
        def owner(item: Json) -> Labels | None:
            theirs = "network" in item and item["name"].startswith(prefixes)
            return self._networks.get(relative(item["network"])) if theirs else None

        return owner

    def _find(self, collection: str, owner: Owner) -> list[Resource]:
        found: list[Resource] = []
        for item in self._compute.items(collection):
            if (labels := owner(item)) is not None:
                kind, path = f"gcp:compute/{_TYPES[collection]}", relative(item["selfLink"])
                found.append(Resource(kind, item["name"], path, labels=labels))
                checks = map(relative, item.get("healthChecks", []))
                self._checks_used |= dict.fromkeys(checks, labels)
        return found
