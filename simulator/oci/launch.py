"""A launch request, in the one form that instances and pools' members share."""

import base64
import binascii
import json

from ..machines import Machine
from ..store import Json, Resource, Store
from . import base, errors, network, offerings
from .base import dig


def read(details: Json, image_key: str) -> Json:
    """Reads launch details. `image_key` is `sourceId`, or `imageId` in a configuration."""
    return {
        "domain": details.get("availabilityDomain"),
        "shape": details.get("shape"),
        "ocpus": dig(details, "shapeConfig.ocpus"),
        "memory": dig(details, "shapeConfig.memoryInGbs"),
        "source_type": dig(details, "sourceDetails.sourceType"),
        "image": dig(details, f"sourceDetails.{image_key}"),
        "disk": int(dig(details, "sourceDetails.bootVolumeSizeInGbs") or 50),
        "subnet": dig(details, "createVnicDetails.subnetId"),
        "groups": dig(details, "createVnicDetails.nsgIds") or [],
        "public": dig(details, "createVnicDetails.assignPublicIp"),
        "metadata": details.get("metadata") or {},
        "preemptible": bool(details.get("preemptibleInstanceConfig")),
        "reservation": details.get("capacityReservationId"),
        "monitored": not dig(details, "agentConfig.isMonitoringDisabled"),
    }


def inspect(store: Store, region: str, launch: Json) -> None:
    if launch["domain"] not in offerings.domains(region):
        raise errors.invalid(f"Invalid availabilityDomain: {launch['domain']}")
    _inspect_shape(launch)
    elsewhere = launch["domain"] != offerings.reserved_domain(region)
    if launch["reservation"] and (elsewhere or launch["preemptible"]):
        raise errors.invalid("The capacity reservation does not match this launch.")
    if launch["source_type"] != "image":
        raise errors.refusal(501, "MethodNotImplemented", "The simulator boots only from images.")
    if offerings.image_name(region, launch["image"] or "") is None:
        raise errors.not_found()
    if not 50 <= launch["disk"] <= 32768:
        raise errors.invalid(
            f"Requested volume size {launch['disk']}GB is not in the allowed range. Boot volume "
            "should be greater than or equal to 50GB and less than or equal to 32,768GB."
        )
    subnet = network.subnet(store, region, launch["subnet"])
    if subnet.get("availabilityDomain") not in (None, launch["domain"]):
        raise errors.invalid("The subnet is in another availability domain.")
    if subnet.get("prohibitPublicIpOnVnic") and launch["public"] in (True, "true"):
        raise errors.invalid("Public IP addresses are prohibited in this subnet.")
    for id in launch["groups"]:
        group = store.get(base.GROUP, id)
        if group is None or group.inputs["vcnId"] != subnet["vcnId"]:
            raise errors.not_found()
    _inspect_metadata(launch["metadata"])


def machine(store: Store, instance: Resource) -> Machine:
    launch = instance.data["launch"]
    image = offerings.image_name(instance.region, launch["image"]) or ""
    keys = launch["metadata"].get("ssh_authorized_keys", "").splitlines()
    logins = (
        ["ubuntu"] if "Ubuntu" in image else ["opc", "ubuntu"] if image == "custom" else ["opc"]
    )
    private = network.subnet(store, instance.region, launch["subnet"]).get("prohibitPublicIpOnVnic")
    made = Machine(
        id=instance.id,
        name=instance.name,
        places=instance.places,
        keys={login: list(keys) for login in logins},
        disk=instance.id,
        public=not private and launch["public"] not in (False, "false"),
        has_startup_script="user_data" in launch["metadata"],
    )
    fit_gpus(made, launch)
    return made


def has_driver(instance: Resource) -> bool:
    image = offerings.image_name(instance.region, instance.data["launch"]["image"]) or ""
    return image == "custom" or "GPU" in image


def fit_gpus(machine: Machine, launch: Json) -> None:
    shape = offerings.SHAPES[launch["shape"]]
    machine.gpu_count, machine.gpu_model = shape.gpus, shape.gpu_model
    machine.gpu_memory = shape.gpu_memory


def _inspect_shape(launch: Json) -> None:
    name, ocpus, memory = launch["shape"], launch["ocpus"], launch["memory"]
    shape = offerings.shapes_in(launch["domain"]).get(name)
    if shape is None:
        raise errors.not_found(f"shape {name} not found")
    if launch["preemptible"] and not shape.preemptible:
        raise errors.invalid(f"Shape {name} does not support preemptible instances.")
    if not name.endswith(".Flex"):
        if ocpus not in (None, shape.ocpus) or memory not in (None, shape.memory):
            raise errors.invalid(f"Invalid ShapeConfig: {name} is not a flexible shape.")
    elif not ocpus:
        raise errors.invalid("Invalid ShapeConfig: null (Cannot launch flexible instance)")
    elif ocpus > shape.ocpus or not ocpus <= (memory or ocpus) <= min(64 * ocpus, shape.memory):
        raise errors.invalid(f"Invalid ratio of memory in GB to OCPUs, or too many, for {name}.")


def _inspect_metadata(metadata: Json) -> None:
    if len(json.dumps(metadata).encode()) > 32_000:
        raise errors.invalid("Metadata size is larger than 32000 bytes.")
    try:
        base64.b64decode(metadata.get("user_data", ""), validate=True)
    except (binascii.Error, ValueError):
        raise errors.invalid("user_data must be base64 encoded.") from None
    for key in metadata.get("ssh_authorized_keys", "").splitlines():
        if not key.startswith(("ssh-", "ecdsa-")):
            raise errors.invalid("Invalid ssh public key type.")
