"""Shows an instance as Compute Engine's REST API does."""

from ..machines import Machine
from ..store import Json, Resource
from . import base, rules
from .base import LINK
from .hardware import hardware_of
from .quotas import is_public


def details(resource: Resource, machine: Machine | None, status: str) -> Json:
    inputs, data, kind = resource.inputs, resource.data, hardware_of(resource)
    zone = LINK + base.scope_of(resource)
    items = [{"key": key, "value": value} for key, value in rules.metadata_of(inputs).items()]
    gpus = {"acceleratorType": f"{zone}/acceleratorTypes/{kind.gpu}"}
    boot = {"boot": True, "autoDelete": inputs["bootDisk"].get("autoDelete", True)}
    return {
        "status": status,
        "machineType": f"{zone}/machineTypes/{data['machineType'].rpartition('/')[2]}",
        "guestAccelerators": [gpus | {"acceleratorCount": kind.gpu_count}] if kind.gpu else [],
        "networkInterfaces": [_interface(resource, machine)],
        "disks": [boot | {"source": LINK + data["disk"], "type": "PERSISTENT"}],
        "metadata": {"kind": "compute#metadata", "items": items},
        "tags": {"items": inputs["tags"]} if inputs.get("tags") else {},
        "scheduling": _scheduling(inputs),
        "serviceAccounts": [inputs["serviceAccount"]] if "serviceAccount" in inputs else [],
        "lastStartTimestamp": data.get("started") and base.timestamp(data["started"]),
        "lastStopTimestamp": data.get("stopped") and base.timestamp(data["stopped"]),
    }


def _interface(resource: Resource, machine: Machine | None) -> Json:
    data = resource.data
    nic: Json = {"name": "nic0", "network": LINK + data["network"]}
    if data["subnetwork"]:
        nic["subnetwork"] = LINK + data["subnetwork"]
    if machine:
        nic["networkIP"] = machine.private_ip
    if is_public(resource.inputs):
        address = {"natIP": machine.public_ip} if machine and machine.public_ip else {}
        nic["accessConfigs"] = [{"type": "ONE_TO_ONE_NAT", "name": "external-nat"} | address]
    return nic


def _scheduling(inputs: Json) -> Json:
    shown: Json = {"automaticRestart": True, "preemptible": False, "provisioningModel": "STANDARD"}
    shown |= inputs.get("scheduling", {})
    # Google's JSON gives a 64-bit number as a string.
    for duration in shown.keys() & {"maxRunDuration", "preemptionNoticeDuration"}:
        shown[duration] = {"seconds": str(shown[duration]["seconds"])}
    return shown
