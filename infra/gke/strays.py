"""The parts of load balancers that Kubernetes made in our networks.

They carry no label of ours, and deleting a cluster only tries to take them along. Some of them
keep their network from being deleted.
"""

from collections.abc import Callable

from ..gcp.api import Json, relative
from ..gcp.inventory import ComputeInventory, labels_of
from ..inventory import Resource, is_ours

Labels = dict[str, str]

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
    """Those in that network, or else in any of ours, in an order in which they can be deleted."""
    networks = {
        relative(item["selfLink"]): labels_of(item)
        for item in compute.items("global/networks")
        if is_ours(item["name"], labels_of(item)) and network in (None, item["name"])
    }
    if not networks:
        return []
    checks_used: dict[str, Labels] = {}

    def find(collection: str, owner: Callable[[Json], Labels | None]) -> list[Resource]:
        found: list[Resource] = []
        for item in compute.items(collection):
            if (labels := owner(item)) is not None:
                kind, path = f"gcp:compute/{_TYPES[collection]}", relative(item["selfLink"])
                found.append(Resource(kind, item["name"], path, labels=labels))
                checks_used.update(
                    dict.fromkeys(map(relative, item.get("healthChecks", [])), labels)
                )
        return found

    def by_network(*prefixes: str) -> Callable[[Json], Labels | None]:
        def owner(item: Json) -> Labels | None:
            theirs = "network" in item and item["name"].startswith(prefixes)
            return networks.get(relative(item["network"])) if theirs else None

        return owner

    firewalls = find("global/firewalls", by_network("k8s", "gke"))
    groups = [
        *find("aggregated/networkEndpointGroups", by_network("k8s")),
        *find("aggregated/instanceGroups", by_network("k8s-ig--")),
    ]
    # An external balancer names no network, but the firewall rule that admits its traffic does.
    admitted = {found.name.removeprefix("k8s-fw-"): found.labels for found in firewalls}
    grouped = {found.id: found.labels for found in groups}

    def by_balancer(item: Json) -> Labels | None:
        backends = (grouped.get(relative(each["group"])) for each in item.get("backends", []))
        owners = (by_network("")(item), admitted.get(item["name"]), *backends)
        return next((dict(labels) for labels in owners if labels is not None), None)

    balancers = [
        found
        for kind in ("forwardingRules", "backendServices", "targetPools")
        for found in find(f"aggregated/{kind}", by_balancer)
    ]
    checks = find("aggregated/healthChecks", lambda i: checks_used.get(relative(i["selfLink"])))
    # The firewall rules go last, because they are how the rest is found again.
    return [*balancers, *checks, *groups, *firewalls]
