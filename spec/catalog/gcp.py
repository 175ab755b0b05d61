"""Compute Engine's machine types, from Google's "GPU machine types" and "Machine families"."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from ..models.resources import MachineResources
from .machines import Machine, Mismatch, choose, confirm, either, instead, unknown

PRICES_DATE = "2026-07-30"

# For each series: GB for a vCPU, and the sizes.
_SERIES = {
    "e2-standard": (4, (2, 4, 8, 16, 32)),
    "e2-highmem": (8, (2, 4, 8, 16)),
    "e2-highcpu": (1, (2, 4, 8, 16, 32)),
    "n2-standard": (4, (2, 4, 8, 16, 32, 48, 64, 80, 96, 128)),
    "n2-highmem": (8, (2, 4, 8, 16, 32, 48, 64, 80, 96)),
    "n2-highcpu": (1, (2, 4, 8, 16, 32, 48, 64, 80, 96)),
    "n1-standard": (3.75, (1, 2, 4, 8, 16, 32, 64, 96)),
    "n1-highmem": (6.5, (2, 4, 8, 16, 32, 64, 96)),
    "n1-highcpu": (0.9, (2, 4, 8, 16, 32, 64, 96)),
}
# The share of a vCPU that is billed, and GB.
_SHARED_CORE = {"e2-micro": (0.25, 1), "e2-small": (0.5, 2), "e2-medium": (1, 4)}
# GPUs that attach to N1. For each count: the most vCPUs and GB.
_N1_LIMITS = {
    "T4": {1: (48, 312), 2: (48, 312), 4: (96, 624)},
    "P4": {1: (24, 156), 2: (48, 312), 4: (96, 624)},
    "V100": {1: (12, 78), 2: (24, 156), 4: (48, 312), 8: (96, 624)},
}
_G2_GPUS = {4: 1, 8: 1, 12: 1, 16: 1, 24: 2, 32: 1, 48: 4, 96: 8}
# Series that grow with their GPUs: the model, vCPUs and GB for each GPU, and the counts.
_PER_GPU = {
    "a2-highgpu": ("A100", 12, 85, (1, 2, 4, 8)),
    "a2-megagpu": ("A100", 6, 85, (16,)),
    "a2-ultragpu": ("A100-80GB", 12, 170, (1, 2, 4, 8)),
    "a3-highgpu": ("H100", 26, 234, (1, 2, 4, 8)),
    "a3-megagpu": ("H100-MEGA", 26, 234, (8,)),
    "a3-ultragpu": ("H200", 28, 369, (8,)),
    "a4-highgpu": ("B200", 28, 496, (8,)),
    "g4-standard": ("RTX-PRO-6000", 48, 180, (1, 2, 4, 8)),
}
_SPOT_ONLY = re.compile(r"a3-highgpu-[124]g|a3-ultragpu-.*|a4-.*")
_WITHOUT_GPUS = re.compile(r"(e2|n2d?|n4d?|c[234][ad]?|t2[ad]|m[1-4]|f1|g1)-.*")
_PREFERRED_REGIONS = ("us-central1", "us-east4", "us-east1", "us-west1", "europe-west4")
ENDING = {"T4": "2027-08-01", "P4": "2027-08-01"}


def select(request: MachineResources, added: Sequence[Machine]) -> Machine:
    if request.gpu in ("K80", "P100"):
        raise Mismatch("accelerators", f"GCP has shut the {request.gpu} down. Use an L4.")
    with_gpus = [machine for machine in (*machines(), *added) if machine.gpu]
    if request.instance_type:
        return _named(request.instance_type.strip().lower(), request, added, with_gpus)
    # N1 is dearer than E2 and older than N2: it is chosen only for the GPUs that need it.
    usual = [m for m in machines() if m.gpu or re.fullmatch(r"[en]2-\w+-\d+", m.name)]
    return choose([*usual, *added], request, "GCP")


def rate(part: str, region: str, spot: bool) -> float | None:
    return _rates().get(part, {}).get(region, (None, None))[spot]


def regions(machine: Machine) -> list[str]:
    """Where the table has seen the machine, the likeliest first. Empty if it cannot tell."""
    offered = [set(_rates().get(part, ())) for part in machine.parts]
    found = set.intersection(*offered) if offered else set()
    first = [region for region in _PREFERRED_REGIONS if region in found]
    return first + sorted(found.difference(first))


def _named(
    name: str, request: MachineResources, added: Sequence[Machine], with_gpus: Sequence[Machine]
) -> Machine:
    plain = (machine for machine in (*added, *machines()) if not machine.gpu_attached)
    machine = next((machine for machine in plain if machine.name == name), None) or _custom(name)
    if request.gpu and name.startswith("n1-"):
        machine = _attached(machine or Machine(name), request, with_gpus)
    if machine is None and request.gpu and _WITHOUT_GPUS.fullmatch(name):
        machine = Machine(name)
    elif machine is None or not machine.known:
        return machine or unknown(name, request)
    return confirm(machine, with_gpus, request)


def _attached(base: Machine, request: MachineResources, with_gpus: Sequence[Machine]) -> Machine:
    gpu, count = request.gpu or "", request.gpu_count
    others = [other for other in with_gpus if (other.gpu, other.gpu_count) == (gpu, count)]
    limits = _N1_LIMITS.get(gpu)
    if limits is None:
        fix = instead(base, others, request)
        raise Mismatch("accelerators", f"{base.name} takes only a {either(_N1_LIMITS)}. {fix}")
    if count not in limits:
        message = f"{base.name} cannot take {count} of the {gpu}. Use {either(limits)}."
        raise Mismatch("accelerators", message)
    if not _within(base, limits[count]):
        cpus, memory = limits[count]
        raise Mismatch(
            "accelerators",
            f"{base.name} is too large for {gpu}:{count}, which allows {cpus} vCPUs and "
            f"{memory} GB. {instead(base, others, request)}",
        )
    return _attach(base, gpu, count)


def _within(machine: Machine, limit: tuple[int, int]) -> bool:
    return (machine.cpus or 0) <= limit[0] and (machine.memory or 0) <= limit[1]


def _attach(base: Machine, gpu: str, count: int) -> Machine:
    parts = {**base.parts, gpu: count} if base.parts else {}
    return replace(base, gpu=gpu, gpu_count=count, gpu_attached=True, parts=parts)


def _custom(name: str) -> Machine | None:
    # Custom types cost more for each vCPU than the table's rates, so they get no price.
    match = re.fullmatch(r"(?:e2|n1|n2d?)-custom-(\d{1,3})-(\d{1,7})(?:-ext)?", name)
    return Machine(name, int(match[1]), int(match[2]) / 1024) if match else None


@cache
def machines() -> tuple[Machine, ...]:
    return (*_general_purpose(), *_accelerator_optimised())


def _general_purpose() -> Iterator[Machine]:
    for name, (share, memory) in _SHARED_CORE.items():
        yield Machine(name, 2, memory, parts={"e2-vcpu": share, "e2-gb": memory})
    for series, (ratio, sizes) in _SERIES.items():
        family = series[:2]
        for cpus in sizes:
            memory = round(cpus * ratio, 2)
            parts = {f"{family}-vcpu": cpus, f"{family}-gb": memory}
            yield (machine := Machine(f"{series}-{cpus}", cpus, memory, parts=parts))
            for gpu, limits in _N1_LIMITS.items() if family == "n1" else ():
                counts = (count for count, limit in limits.items() if _within(machine, limit))
                yield from (_attach(machine, gpu, count) for count in counts)


def _accelerator_optimised() -> Iterator[Machine]:
    for cpus, count in _G2_GPUS.items():
        parts: dict[str, float] = {"g2-vcpu": cpus, "L4": count}
        yield Machine(f"g2-standard-{cpus}", cpus, cpus * 4, "L4", count, parts=parts)
    for series, (gpu, cpus, memory, counts) in _PER_GPU.items():
        for count in counts:
            name = f"{series}-{cpus * count}" if series == "g4-standard" else f"{series}-{count}g"
            on_demand = not _SPOT_ONLY.fullmatch(name)
            machine = Machine(name, cpus * count, memory * count, gpu, count, on_demand=on_demand)
            yield replace(machine, parts={series: count})


@cache
def _rates() -> dict[str, dict[str, tuple[float | None, float | None]]]:
    rates: dict[str, dict[str, tuple[float | None, float | None]]] = {}
    lines = Path(__file__).with_name("gcp_rates.csv").read_text("utf-8").splitlines()
    _, *rows = csv.reader(line for line in lines if not line.startswith("#"))
    for part, region, on_demand, spot in rows:
        prices = (float(on_demand) if on_demand else None, float(spot) if spot else None)
        rates.setdefault(part, {})[region] = prices
    return rates
