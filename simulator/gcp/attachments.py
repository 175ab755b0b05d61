"""Checks the boot disk and the network that an instance asks for."""

from ..errors import CloudError
from ..store import Json, Resource
from . import base, errors
from .base import ComputeHandler
from .disk import checked_disk
from .network import network_of


def admit_disk(handler: ComputeHandler, resource: Resource, boot: Json) -> tuple[str, str]:
    """Checks the boot disk, and returns its id and its type."""
    if parameters := boot.get("initializeParams"):
        id = resource.id.replace("/instances/", "/disks/")
        if handler.store.get(base.DISK, id):
            raise errors.already_exists(id)
        base.require(parameters, "image")
        base.check_labels(parameters.get("labels", {}))
        return id, checked_disk(parameters)["type"]
    base.require(boot, "source")
    id = handler.refer(resource, boot["source"], "disks")
    if not (disk := handler.store.get(base.DISK, id)):
        raise errors.not_found(id)
    if disk.location != resource.location:
        why = "The disk must be in the same zone as the instance."
        raise errors.invalid("resource.disks[0].source", id, why)
    if users := handler.users(disk):
        raise errors.in_use("disk", id, users[0].id)
    return id, disk.outputs["type"]


def admit_network(handler: ComputeHandler, resource: Resource, inputs: Json) -> None:
    """Checks the network interface, and records what the instance uses."""
    nic = inputs["networkInterfaces"][0]
    field = "resource.networkInterfaces[0].subnetwork"
    network = nic.get("network") and handler.refer(resource, nic["network"], "networks")
    subnet = nic.get("subnetwork") and handler.refer(resource, nic["subnetwork"], "subnetworks")
    if subnet:
        if f"/regions/{resource.region}/" not in subnet:
            why = "The subnetwork must be in the same region as the instance."
            raise errors.invalid(field, subnet, why)
        home = network_of(handler.store, subnet)
        if network and network != home and handler.store.get(base.SUBNETWORK, subnet):
            raise errors.invalid(field, subnet, "The subnetwork is not in the given network.")
        network = network or home
    elif not network:
        raise CloudError("exactly one of network or subnetwork must be provided")
    else:
        made = handler.store.get(base.NETWORK, network)
        if made and not made.inputs.get("autoCreateSubnetworks", True):
            raise errors.invalid(field, "", "Subnetwork should be specified for custom subnetmode")
    uses = [id for id in (resource.data["disk"], subnet, network) if id]
    resource.data |= {"network": network, "subnetwork": subnet, "uses": uses}
