"""`doctor` for GKE: GCP's checks, for the node pool at its largest."""

from collections.abc import Iterator

from ...spec.catalog import offers
from ...spec.models.gke import GkeResources
from ..cloud import CheckResult
from ..gcp import roles
from ..gcp.api import GcpApi
from ..gcp.doctor import Project, check_login
from ..gcp.quotas import QuotaDemand
from ..request import Workload
from ..world import World
from .inventory import GkeInventory


def most_nodes(resources: GkeResources, spec: Workload | None) -> int:
    return spec.num_nodes if spec and spec.kind == "train" else resources.autoscale.max


def diagnose(
    world: World, resources: GkeResources | None, spec: Workload | None
) -> Iterator[CheckResult]:
    api = GcpApi(world)
    if resources is None:
        yield check_login(api)
        return
    project, subnet = Project(api, resources.project), resources.network.subnet
    yield (reachable := project.check_access())
    if not reachable.ok:
        return
    if spec and spec.kind == "train":
        yield from project.check_session(spec.max_duration.seconds)
    yield project.check_api("container", GkeInventory(world, project.id).resources)
    yield from project.check_roles(
        [role for role in roles.FOR_CLUSTERS if not (subnet and role is roles.NETWORKS)]
    )
    for offer in offers(resources):
        yield from project.check_place(offer, resources.reservation, subnet)
        most, disk = most_nodes(resources, spec), resources.disk_size
        demand = QuotaDemand(offer, most, disk, public=False, own_network=not subnet)
        yield from project.check_quotas(demand, reserved=bool(resources.reservation))
