"""The Compute Engine resources that GKE makes for a Service of type LoadBalancer."""

from ..gcp import balancers, base, hardware
from ..gcp.network import Firewall, ForwardingRule
from ..store import Json, Resource, Store

_BALANCER_TYPE = "networking.gke.io/load-balancer-type"


def add_balancer(store: Store, cluster: Resource, owner: Resource, service: Json) -> None:
    """Stores the balancer's parts, and lists them in `owner`, which is the Service's record."""
    name = f"a{service['metadata']['uid'].replace('-', '')}"[:32]
    project, network = base.project_of(cluster), cluster.data["uses"][0]
    region, zone = cluster.region, hardware.zones_of(cluster.region)[0]
    parts = owner.data["balancer"] = []

    def add(kind: type[base.ComputeHandler], called: str, *uses: str, **details: object) -> str:
        place = {"global": "global", "regions": region, "zones": zone}[kind.scope]
        id = kind.id_of(project, called, place)
        data = {"uses": list(uses), "details": details}
        store.add(Resource(kind.type, id, called, place, region, outputs=details, data=data))
        parts.append([kind.type, id])
        return id

    link = base.LINK + network
    if service["metadata"].get("annotations", {}).get(_BALANCER_TYPE) == "Internal":
        group = add(balancers.EndpointGroup, f"k8s2-{name}", network, network=link)
        check = add(balancers.HealthCheck, name)
        backend = {"backends": [{"group": base.LINK + group}], "healthChecks": [base.LINK + check]}
        target = add(balancers.BackendService, name, group, check, **backend)
    else:
        target = add(balancers.TargetPool, name)
    add(ForwardingRule, name, target)
    add(Firewall, f"k8s-fw-{name}", network, network=link)


def release_balancer(store: Store, owner: Resource) -> None:
    for type, id in owner.data.pop("balancer", []):
        if part := store.get(type, id):
            store.remove(part)
