"""OCI's shapes and list prices, which are the same in every region.

Sizes and prices are those of skypilot-org/skypilot-catalog, which gives no date. Preemptible
capacity is half price, on the shapes that Oracle's "Preemptible Instances" lists.
"""

import math
from collections.abc import Sequence

from ..models.resources import MachineResources
from .machines import Machine, Mismatch, choose, confirm, unknown

PRICES_DATE = "2026-12"
DEFAULT_REGION = "us-ashburn-1"

# GPU, count, vCPUs, GB, USD an hour for each GPU, and whether it can be preemptible.
_GPU_SHAPES = {
    "VM.GPU.A10.1": ("A10", 1, 30, 240, 2.0, False),
    "VM.GPU.A10.2": ("A10", 2, 60, 480, 2.0, False),
    "BM.GPU.A10.4": ("A10", 4, 128, 1024, 2.0, False),
    "VM.GPU2.1": ("P100", 1, 24, 72, 1.275, True),
    "BM.GPU2.2": ("P100", 2, 56, 192, 1.275, False),
    "VM.GPU3.1": ("V100", 1, 12, 90, 2.95, True),
    "VM.GPU3.2": ("V100", 2, 24, 180, 2.95, True),
    "VM.GPU3.4": ("V100", 4, 48, 360, 2.95, True),
    "BM.GPU3.8": ("V100", 8, 104, 768, 2.95, False),
    "BM.GPU.L40S.4": ("L40S", 4, 224, 1024, 3.5, False),
    "BM.GPU4.8": ("A100", 8, 128, 2048, 3.05, False),
    "BM.GPU.A100-v2.8": ("A100-80GB", 8, 256, 2048, 4.0, False),
    "BM.GPU.H100.8": ("H100", 8, 224, 2048, 10.0, False),
    "BM.GPU.H200.8": ("H200", 8, 224, 3072, 10.0, False),
}
_DEFAULT_FLEX = "VM.Standard.E4.Flex"
# The most OCPUs and GB. An OCPU is two vCPUs, and takes 1 to 64 GB.
_FLEX_SHAPES = {
    _DEFAULT_FLEX: (64, 1024),
    "VM.Standard.E5.Flex": (94, 1049),
    "VM.Standard3.Flex": (32, 512),
}
_RATES = {name: shape[4] for name, shape in _GPU_SHAPES.items()} | {
    f"{_DEFAULT_FLEX} ocpu": 0.025,
    f"{_DEFAULT_FLEX} gb": 0.0015,
}
_MACHINES = tuple(
    Machine(name, cpus, memory, gpu, count, spot=spot, parts={name: count})
    for name, (gpu, count, cpus, memory, _, spot) in _GPU_SHAPES.items()
)


def gpu_machines() -> tuple[Machine, ...]:
    return _MACHINES


def select(request: MachineResources, added: Sequence[Machine]) -> Machine:
    machines = [*added, *_MACHINES]
    if not request.instance_type:
        return choose(machines, request, "OCI") if request.gpu else _flex(_DEFAULT_FLEX, request)
    name = request.instance_type.strip()
    for flexible in _FLEX_SHAPES:
        if flexible.lower() == name.lower():
            return confirm(_flex(flexible, request), machines, request)
    for machine in machines:
        if machine.name.lower() == name.lower():
            return confirm(machine, machines, request)
    return unknown(name, request)


def rate(part: str, region: str, spot: bool) -> float | None:
    return _RATES[part] * (0.5 if spot else 1) if part in _RATES else None


def _flex(name: str, request: MachineResources) -> Machine:
    most_ocpus, most_memory = _FLEX_SHAPES[name]
    ocpus = max(math.ceil((request.cpus or 2) / 2), math.ceil((request.memory or 0) / 64))
    memory = max(math.ceil(request.memory or min(ocpus * 8, most_memory)), ocpus)
    if ocpus > most_ocpus or memory > most_memory:
        raise Mismatch(
            "memory" if memory > most_memory else "cpus",
            f"{name} has {most_ocpus * 2} vCPUs and {most_memory} GB at most. "
            "Ask for less, or name another instance_type.",
        )
    return Machine(name, ocpus * 2, memory, parts={f"{name} ocpu": ocpus, f"{name} gb": memory})
