"""What Compute Engine offers, as of December 2026. Kept apart from the product's catalog."""

import re
from dataclasses import dataclass

from ..store import Resource
from . import errors


@dataclass(frozen=True)
class Gpu:
    # As nvidia-smi shows them.
    model: str
    memory_mib: int
    quota: str
    regions: str


_H100_REGIONS = """asia-east1 asia-northeast1 asia-northeast3 asia-south1 asia-south2
    asia-southeast1 australia-southeast1 australia-southeast2 europe-north1 europe-west1
    europe-west2 europe-west3 europe-west4 europe-west9 northamerica-northeast2 us-central1
    us-east4 us-east5 us-west1 us-west4"""

GPUS = {
    "nvidia-tesla-t4": Gpu(
        "Tesla T4",
        15360,
        "NVIDIA_T4_GPUS",
        """asia-east1 asia-east2 asia-northeast1 asia-northeast3 asia-south1 asia-southeast1
        asia-southeast2 australia-southeast1 europe-central2 europe-west1 europe-west2 europe-west3
        europe-west4 me-west1 northamerica-northeast1 southamerica-east1 us-central1 us-east1
        us-east4 us-west1 us-west2 us-west3 us-west4""",
    ),
    "nvidia-tesla-v100": Gpu(
        "Tesla V100-SXM2-16GB",
        16384,
        "NVIDIA_V100_GPUS",
        "asia-east1 europe-west4 us-central1 us-east1 us-west1",
    ),
    "nvidia-tesla-p4": Gpu(
        "Tesla P4",
        7680,
        "NVIDIA_P4_GPUS",
        """asia-southeast1 australia-southeast1 europe-west4 northamerica-northeast1 us-central1
        us-east4 us-west2""",
    ),
    "nvidia-l4": Gpu(
        "NVIDIA L4",
        23034,
        "NVIDIA_L4_GPUS",
        """asia-east1 asia-northeast1 asia-northeast3 asia-south1 asia-southeast1 europe-west1
        europe-west2 europe-west3 europe-west4 europe-west6 me-central2 northamerica-northeast1
        northamerica-northeast2 us-central1 us-east1 us-east4 us-west1 us-west4""",
    ),
    "nvidia-rtx-pro-6000": Gpu(
        "NVIDIA RTX PRO 6000 Blackwell Server Edition",
        97887,
        "GPUS_PER_GPU_FAMILY",
        """asia-east1 asia-northeast1 asia-south1 asia-south2 asia-southeast1 asia-southeast2
        europe-north1 europe-west1 europe-west10 europe-west2 europe-west4 europe-west8 me-central2
        southamerica-east1 us-central1 us-east1 us-east4 us-east5 us-south1 us-west1 us-west3
        us-west4""",
    ),
    "nvidia-tesla-a100": Gpu(
        "NVIDIA A100-SXM4-40GB",
        40960,
        "NVIDIA_A100_GPUS",
        """asia-northeast1 asia-northeast3 asia-southeast1 europe-west4 me-west1 us-central1
        us-east1 us-west1 us-west3 us-west4""",
    ),
    "nvidia-a100-80gb": Gpu(
        "NVIDIA A100-SXM4-80GB",
        81920,
        "NVIDIA_A100_80GB_GPUS",
        "asia-southeast1 europe-west4 us-central1 us-east4 us-east5",
    ),
    "nvidia-h100-80gb": Gpu("NVIDIA H100 80GB HBM3", 81559, "GPUS_PER_GPU_FAMILY", _H100_REGIONS),
    "nvidia-h100-mega-80gb": Gpu(
        "NVIDIA H100 80GB HBM3", 81559, "GPUS_PER_GPU_FAMILY", _H100_REGIONS
    ),
    "nvidia-h200-141gb": Gpu(
        "NVIDIA H200",
        143771,
        "GPUS_PER_GPU_FAMILY",
        """asia-south1 asia-south2 europe-west1 europe-west4 us-central1 us-east4 us-east5
        us-south1 us-west1""",
    ),
    "nvidia-b200": Gpu(
        "NVIDIA B200",
        183359,
        "GPUS_PER_GPU_FAMILY",
        """asia-northeast1 asia-southeast1 europe-north1 europe-west1 europe-west4 us-central1
        us-east1 us-east4 us-south1 us-west2 us-west3""",
    ),
}

# For each number of cards on an N1: the most vCPUs and GB of memory.
N1_LIMITS = {
    "nvidia-tesla-t4": {1: (48, 312), 2: (48, 312), 4: (96, 624)},
    "nvidia-tesla-v100": {1: (12, 78), 2: (24, 156), 4: (48, 312), 8: (96, 624)},
    "nvidia-tesla-p4": {1: (24, 156), 2: (48, 312), 4: (96, 624)},
}


@dataclass(frozen=True)
class MachineType:
    name: str
    cpus: int
    memory_gb: float
    gpu: str = ""
    gpu_count: int = 0

    def is_a(self, *prefixes: str) -> bool:
        return self.name.startswith(tuple(f"{prefix}-" for prefix in prefixes))

    @property
    def boot_disks(self) -> tuple[str, ...]:
        """The disk types that it can boot from. Empty where the simulator knows no rule."""
        if self.is_a("a3-ultragpu", "a4", "g4", "n4", "c4"):
            return ("hyperdisk-balanced",)
        if self.is_a("a3"):
            return ("pd-balanced", "pd-ssd", "hyperdisk-balanced")
        if self.is_a("g2"):
            return ("pd-balanced", "pd-ssd")
        return ("pd-balanced", "pd-ssd", "pd-standard") if self.is_a("n1", "n2", "e2", "a2") else ()

    @property
    def spot_only(self) -> bool:
        return self.is_a("a3-ultragpu", "a4") or (self.is_a("a3-highgpu") and self.gpu_count < 8)

    @property
    def has_local_ssd(self) -> bool:
        return self.is_a("a2-ultragpu", "a3", "a4")


def _known_types() -> dict[str, MachineType]:
    rows: list[tuple] = [("e2-micro", 2, 1), ("e2-small", 2, 2), ("e2-medium", 2, 4)]
    n2_sizes = (2, 4, 8, 16, 32, 48, 64, 80, 96)
    for series, gb_per_cpu, sizes in (
        ("n1-standard", 3.75, (1, 2, 4, 8, 16, 32, 64, 96)),
        ("n1-highmem", 6.5, (2, 4, 8, 16, 32, 64, 96)),
        ("n1-highcpu", 0.9, (2, 4, 8, 16, 32, 64, 96)),
        ("e2-standard", 4, (2, 4, 8, 16, 32)),
        ("e2-highmem", 8, (2, 4, 8, 16)),
        ("e2-highcpu", 1, (2, 4, 8, 16, 32)),
        ("n2-standard", 4, (*n2_sizes, 128)),
        ("n2-highmem", 8, (*n2_sizes, 128)),
        ("n2-highcpu", 1, n2_sizes),
    ):
        rows += [(f"{series}-{n}", n, n * gb_per_cpu) for n in sizes]
    for n, count in {4: 1, 8: 1, 12: 1, 16: 1, 24: 2, 32: 1, 48: 4, 96: 8}.items():
        rows.append((f"g2-standard-{n}", n, n * 4, "nvidia-l4", count))
    for n in (6, 12, 24, 48, 96, 192, 384):
        rows.append((f"g4-standard-{n}", n, n * 3.75, "nvidia-rtx-pro-6000", max(1, n // 48)))
    for n in (1, 2, 4, 8):
        rows.append((f"a2-highgpu-{n}g", 12 * n, 85 * n, "nvidia-tesla-a100", n))
        rows.append((f"a2-ultragpu-{n}g", 12 * n, 170 * n, "nvidia-a100-80gb", n))
        rows.append((f"a3-highgpu-{n}g", 26 * n, 234 * n, "nvidia-h100-80gb", n))
    rows += [
        ("a2-megagpu-16g", 96, 1360, "nvidia-tesla-a100", 16),
        ("a3-edgegpu-8g", 208, 1872, "nvidia-h100-80gb", 8),
        ("a3-megagpu-8g", 208, 1872, "nvidia-h100-mega-80gb", 8),
        ("a3-ultragpu-8g", 224, 2952, "nvidia-h200-141gb", 8),
        ("a4-highgpu-8g", 224, 3968, "nvidia-b200", 8),
    ]
    return {row[0]: MachineType(*row) for row in rows}


_TYPES = _known_types()
_FAMILIES = {name.split("-")[0] for name in _TYPES}
_REGIONS = {region for gpu in GPUS.values() for region in gpu.regions.split()}
# Not listed, but accepted, so that a spec which names one can be rehearsed.
_FURTHER_ZONES = ("us-central1-f", "us-east1-d", "europe-west1-d")


def machine_type(name: str, zone: str) -> MachineType | None:
    """Returns the type if the zone has it. Any type of an unknown family is taken to exist."""
    if known := _TYPES.get(name):
        return known if not known.gpu or offers(zone, known.gpu) else None
    if custom := re.fullmatch(r"(?:(\w+)-)?custom-(\d+)-(\d+)(?:-ext)?", name):
        full_name = name if custom[1] else f"n1-{name}"
        gpu = ("nvidia-l4", 1) if custom[1] == "g2" else ("", 0)
        return MachineType(full_name, int(custom[2]), int(custom[3]) / 1024, *gpu)
    other = re.fullmatch(r"([a-z]\d[a-z]?)-[a-z]+(?:-(\d+)[a-z-]*)?", name)
    if other and other[1] not in _FAMILIES:
        cpus = int(other[2] or 1)
        return MachineType(name, cpus, cpus * 4)
    return None


def hardware_of(instance: Resource) -> MachineType:
    return MachineType(**instance.data["hardware"])


def offers(zone: str, gpu: str) -> bool:
    region = region_of(zone)
    return gpu in GPUS and (region not in _REGIONS or region in GPUS[gpu].regions.split())


def region_of(zone: str) -> str:
    return zone.rpartition("-")[0]


def zones_of(region: str) -> list[str]:
    return [f"{region}-{letter}" for letter in "abc"]


def check_region(region: str) -> None:
    if not re.fullmatch(r"[a-z]+-[a-z]+\d+", region):
        raise errors.invalid("region", region, "Unknown region.")


def check_zone(zone: str) -> None:
    if not re.fullmatch(r"[a-z]+-[a-z]+\d+-[abc]", zone) and zone not in _FURTHER_ZONES:
        raise errors.invalid("zone", zone, "Unknown zone.")
