"""Persistent disks and the images they start from."""

import re

from ..errors import CloudError
from ..plugin import Diff
from ..store import Json, Resource
from . import base, errors
from .base import LINK, ComputeHandler
from .quotas import Quotas, ssd_gigabytes

TYPES = ("pd-standard", "pd-balanced", "pd-ssd", "pd-extreme", "hyperdisk-balanced")
DEFAULT_TYPE = "pd-standard"

_DEEP_LEARNING = "deeplearning-platform-release/"
_LIVE_FAMILY = r"(common|pytorch-\d+-\d+)-cu\d+-ubuntu-\d\d04-nvidia-\d+(-v\d+)?"


class Disk(ComputeHandler):
    type, scope, collection, kind = base.DISK, "zones", "disks", "disk"
    replace_on = ("name", "project", "zone", "description", "type", "image", "snapshot")
    takes_labels = True

    def diff(self, old: Json, new: Json) -> Diff:
        diff = super().diff(old, new)
        sizes = old.get("size"), new.get("size")
        if isinstance(sizes[0], int) and isinstance(sizes[1], int) and sizes[1] < sizes[0]:
            return Diff(diff.changed, [*diff.replaces, "size"], old["name"] == new["name"])
        return diff

    def admit(self, resource: Resource, inputs: Json) -> None:
        wanted = checked_disk(inputs)
        more = ssd_gigabytes(wanted) - (ssd_gigabytes(resource.outputs) if resource.outputs else 0)
        quotas = Quotas(self.store, self.world.faults)
        quotas.require(base.project_of(resource), resource.region, "SSD_TOTAL_GB", more)
        resource.outputs |= wanted

    def read(self, resource: Resource) -> Json:
        resource.outputs["users"] = [LINK + user.id for user in self.users(resource)]
        return resource.inputs

    def delete(self, resource: Resource) -> None:
        super().delete(resource)
        self.world.machines.erase_disk(resource.id)

    def details(self, resource: Resource) -> Json:
        zone = base.scope_of(resource)
        return {
            "status": {"ready": "READY"}.get(resource.phase, resource.phase.upper()),
            "sizeGb": str(resource.outputs["size"]),
            "type": f"{LINK}{zone}/diskTypes/{resource.outputs['type']}",
            "users": [LINK + user.id for user in self.users(resource)],
        }


def checked_disk(inputs: Json) -> Json:
    """The size and type that a disk's, or a boot disk's, arguments come to."""
    least = image_size(inputs["image"]) if inputs.get("image") else 10
    size, type = inputs.get("size") or least, inputs.get("type") or DEFAULT_TYPE
    if type not in TYPES:
        raise errors.invalid("resource.type", type, "The referenced diskType cannot be found.")
    if size < least:
        why = f"Requested disk size cannot be smaller than the image size ({least} GB)"
        raise errors.invalid("resource.sizeGb", size, why)
    if size > 65536:
        raise errors.invalid("resource.sizeGb", size, "Disk size cannot be larger than 65536 GB.")
    return {"size": size, "type": type}


def image_size(image: str) -> int:
    """Returns the size in GB. An image outside the Deep Learning project is taken to exist."""
    if _DEEP_LEARNING not in image:
        return 10
    if not re.fullmatch(_LIVE_FAMILY, image.rpartition("/")[2]):
        if image.startswith("projects/"):  # the provider looks up only a short name itself
            raise errors.not_found(image)
        raise CloudError(f"Error resolving image name '{image}': Could not find image or family")
    return 100
