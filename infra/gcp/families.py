"""What each family of machine types demands."""

from ...spec.catalog import Offer

DEEP_LEARNING_IMAGE = (
    "projects/deeplearning-platform-release/global/images/family/"
    "common-cu129-ubuntu-2204-nvidia-580"
)

_HYPERDISK_ONLY = ("a3-ultragpu", "a4", "g4-", "c4", "n4", "m4", "x4", "h4")
_GVNIC = ("a3-", "a4", "g4-", "c3", "c4", "n4", "m3", "m4", "h3", "h4", "t2a")
_LOCAL_SSD = ("a2-ultragpu", "a3-", "a4")
_BUILT_IN_GPUS = ("a2-", "a3-", "a4", "g2-", "g4-")
_NO_MIGRATION = ("h3-", "h4d-")


def disk_type(machine: str) -> str:
    return "hyperdisk-balanced" if machine.startswith(_HYPERDISK_ONLY) else "pd-balanced"


def nic_type(machine: str) -> str | None:
    return "GVNIC" if machine.startswith(_GVNIC) else None


def has_local_ssd(machine: str) -> bool:
    return machine.startswith(_LOCAL_SSD) or machine.endswith("-lssd")


def has_gpus(offer: Offer) -> bool:
    """Whether the machine has GPUs, also if the catalog does not know its type."""
    return offer.gpu_count > 0 or offer.machine.startswith(_BUILT_IN_GPUS)


def can_migrate(machine: str) -> bool:
    """Whether a type without GPUs can move to another host, and so run through maintenance."""
    return not (machine.startswith(_NO_MIGRATION) or "-metal" in machine)


def changes_in_place(old: str, new: str) -> bool:
    """Whether the provider can stop a machine and give it the new type, which may be the old.

    Otherwise it is made anew on its disk. The provider cannot stop one with a local SSD at all.
    """
    if has_local_ssd(old) or has_local_ssd(new) or nic_type(old) != nic_type(new):
        return False
    built_in = old.startswith(_BUILT_IN_GPUS) or new.startswith(_BUILT_IN_GPUS)
    return not built_in or old[:3] == new[:3]
