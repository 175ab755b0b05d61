"""One machine's make-up, and which changes to it OCI can make while its boot volume stays."""

import re

from pydantic import BaseModel, ConfigDict

from ..step import Change

# OCI changes a VM's shape only within one of these groups ("Changing the Shape of an Instance").
_RESIZABLE = (
    r"VM\.GPU(3|\.A10)\.\d+",
    r"VM\.Standard\.A\d\..*Flex",
    r"VM\.(Standard|Optimized)(?!.*Micro).+",
)


class MachineConfig(BaseModel):
    model_config = ConfigDict(frozen=True)

    shape: str
    ocpus: int | None = None
    memory: float | None = None
    """In GB. Only a flexible shape has this and `ocpus`."""
    disk_size: int
    image: str
    asked_image: str | None = None
    """The spec's `vm_image`, by which `image` was found."""
    preemptible: bool = False
    public_ip: bool = True
    public_key: str
    peers: str | None = None
    """The range to which the machine's own firewall is opened."""
    startup_script: str | None = None
    reservation: str | None = None
    deadline: int | None = None
    """Epoch seconds at which the machine terminates itself, or its pool."""

    @property
    def size(self) -> tuple[str, int | None, float | None]:
        return self.shape, self.ocpus, self.memory

    def change_from(self, old: "MachineConfig") -> Change:
        resizable = {"shape", "ocpus", "memory", "disk_size", "asked_image"}
        if self.model_dump(exclude=resizable) != old.model_dump(exclude=resizable):
            return Change.REPLACE
        if self.disk_size < old.disk_size:
            return Change.REPLACE
        if self.size == old.size and self.disk_size == old.disk_size:
            return Change.UPDATE
        # A preemptible machine cannot even be rebooted.
        if self.preemptible:
            return Change.REPLACE
        in_place = self.size == old.size or can_resize(old.shape, self.shape)
        return Change.RESTART if in_place else Change.REPLACE


def can_resize(old_shape: str, new_shape: str) -> bool:
    group = _group(old_shape)
    return group is not None and group == _group(new_shape)


def ocpus_for(shape: str, cpus: int) -> int:
    """The OCPUs for that many vCPUs. An OCPU is two, except on Ampere A1."""
    return cpus if ".A1." in shape else (cpus + 1) // 2


def _group(shape: str) -> str | None:
    return next((group for group in _RESIZABLE if re.fullmatch(group, shape)), None)
