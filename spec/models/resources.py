"""What the clouds' `resources` entries share."""

import re
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from ..errors import Finding, shown
from .base import Also, Cidrs, Gigabytes, Model, OrText, Text, WholeGigabytes, without_plus
from .gpus import gpu_name


def one_accelerator(value: Any) -> str:
    """Normalises one GPU model and its count, as in `L4:1`."""
    if isinstance(value, dict) and len(value) == 1:
        value = "{}:{}".format(*next(iter(value.items())))
    match = re.fullmatch(r"([A-Za-z][\w -]{0,40}?)\s*(?::\s*(\d{1,4}))?", str(value).strip())
    if not match:
        raise ValueError(f"{shown(value)} is not one GPU model and a count. Write it like L4:1.")
    count = int(match[2] or 1)
    if count == 0:
        raise ValueError("a count of 0 asks for no GPU. Remove the key instead.")
    return f"{gpu_name(match[1])}:{count}"


Accelerators = Annotated[
    str, BeforeValidator(one_accelerator), Also({"type": "object", "maxProperties": 1})
]
Cpus = Annotated[int, Field(ge=1, le=10_000), BeforeValidator(without_plus), OrText]


class Resources(Model):
    """One place where a spec can run."""

    def label_findings(self, labels: dict[str, str]) -> Iterator[Finding]:
        """Report the labels that this cloud would refuse, by key paths from the spec's root."""
        return iter(())


class MachineResources(Resources):
    """A request that the catalog turns into a machine type."""

    accelerators: Accelerators | None = Field(
        default=None, description="The GPU model and its count on each machine, such as L4:1."
    )
    cpus: Cpus | None = Field(default=None, description="The fewest vCPUs. 8+ means the same as 8.")
    memory: Gigabytes | None = Field(default=None, description="The least memory, in GB.")
    instance_type: Text | None = Field(
        default=None, description="A machine type. By default the smallest that fits is chosen."
    )
    use_spot: bool = Field(
        default=False, description="Use cheaper machines that the cloud may take back."
    )
    price_per_hour: float | None = Field(
        default=None, gt=0, description="USD an hour for one machine. Overrides the catalog."
    )

    @property
    def gpu(self) -> str | None:
        """The model asked for. A named `instance_type` may bring GPUs too: see its `Offer`."""
        return self.accelerators.partition(":")[0] if self.accelerators else None

    @property
    def gpu_count(self) -> int:
        return int(self.accelerators.partition(":")[2]) if self.accelerators else 0


_JUMP_HOST = r"[A-Za-z_][\w.-]*@[A-Za-z0-9][A-Za-z0-9.-]*(?::(\d{1,5}))?"


def _via(value: str) -> str:
    if value.lower() == "iap":
        return "iap"
    match = re.fullmatch(_JUMP_HOST, value, re.ASCII)
    if not match or not 0 < int(match[1] or 22) < 65536:
        raise ValueError(
            f"{shown(value)} is neither iap nor a jump host. "
            "Write iap, user@host or user@host:port."
        )
    return value


class Network(Model):
    """How the machines are reached."""

    subnet: Text | None = Field(
        default=None,
        description="An existing subnet. By default, runs share a network that ebbtide makes.",
    )
    private: bool = Field(default=False, description="Give the machines no public address.")
    ssh_from: Cidrs = Field(
        default=[], description="IPv4 ranges that may use SSH. The default is the worker's address."
    )
    via: Annotated[str, AfterValidator(_via)] | None = Field(
        default=None,
        description="How SSH gets there: iap for GCP's Identity-Aware Proxy, which needs no "
        "public address, or a jump host as user@host.",
    )

    @property
    def uses_iap(self) -> bool:
        return self.via == "iap"

    @property
    def jump_host(self) -> str | None:
        """`user@host` or `user@host:port`."""
        return None if self.uses_iap else self.via

    @property
    def is_private(self) -> bool:
        """Whether the machines have no public address."""
        return self.private or self.uses_iap

    def findings(self) -> Iterator[Finding]:
        if self.jump_host and not self.ssh_from:
            yield Finding(
                ("via",),
                "the machines see the jump host's address, not the worker's. "
                "Set ssh_from to the jump host's range, such as 10.0.0.5/32.",
            )
        elif self.private and not self.via and not self.ssh_from:
            yield Finding(
                ("private",),
                "a private machine is not reached from the worker's public address. "
                "Set ssh_from to the worker's private range, such as 10.0.0.0/8.",
            )
        if "0.0.0.0/0" in self.ssh_from:
            message = "0.0.0.0/0 opens the SSH port to the whole internet."
            yield Finding(("ssh_from",), message, warning=True)


class VmResources(MachineResources):
    """Machines that run the job over SSH."""

    # A training spec turns each choice into entries of their own: see `catalog.choices`.
    accelerators: Annotated[Accelerators, Also({"type": "array"})] | None = Field(
        default=None,
        description="The GPU model and its count on each machine, such as L4:1; a list of those; "
        "or 80GB:8, for any GPU with that much memory.",
    )
    use_spot: Annotated[bool, Also({"const": "auto"})] = Field(
        default=False,
        description="Use cheaper machines that the cloud may take back. auto tries those first, "
        "and then machines on demand.",
    )
    disk_size: WholeGigabytes = Field(default=256, description="The boot disk's size, in GB.")
    vm_image: Text | None = Field(
        default=None, description="A boot image. The default has NVIDIA's driver."
    )
    startup_script: Text | None = Field(
        default=None, description="A shell script, or the name of a .sh file, run as root at boot."
    )
    network: Network = Field(default=Network(), description="The subnet, and who may use SSH.")


def one_source(entry: MachineResources, *keys: str) -> Iterator[Finding]:
    """Refuses an entry that sets several of these keys, each of which is a way to get machines."""
    given = [key for key in keys if getattr(entry, key)]
    for key in given[1:]:
        message = f"a machine cannot have both {given[0]} and {key}. Give each an entry of its own."
        yield Finding((key,), message)
