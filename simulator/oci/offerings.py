"""The simulated tenancy's availability domains, shapes and images."""

import hashlib
from dataclasses import dataclass

from ..store import Json

_PREFIX = "Uocm"
_THREE_DOMAINS = {
    "us-ashburn-1": "US-ASHBURN",
    "us-phoenix-1": "PHX",
    "eu-frankfurt-1": "EU-FRANKFURT-1",
    "uk-london-1": "UK-LONDON-1",
}


@dataclass(frozen=True)
class Shape:
    # The most, for a flexible shape.
    ocpus: int
    memory: int
    # Shapes of one family can be changed into each other. None: the shape cannot be changed.
    family: str | None = None
    preemptible: bool = False
    gpus: int = 0
    gpu_model: str = ""
    gpu_memory: int = 0


_A10 = "NVIDIA A10", 23028
_P100 = "Tesla P100-SXM2-16GB", 16384
_V100 = "Tesla V100-SXM2-16GB", 16384

SHAPES = {
    "VM.Standard.E4.Flex": Shape(64, 1024, "x86", True),
    "VM.Standard.E5.Flex": Shape(94, 1049, "x86", True),
    "VM.Standard3.Flex": Shape(32, 512, "x86", True),
    "VM.Standard.A1.Flex": Shape(80, 512, "arm", True),
    "VM.Standard2.4": Shape(4, 60, "x86", True),
    "VM.GPU.A10.1": Shape(15, 240, "gpu", False, 1, *_A10),
    "VM.GPU.A10.2": Shape(30, 480, "gpu", False, 2, *_A10),
    "VM.GPU2.1": Shape(12, 72, None, True, 1, *_P100),
    "VM.GPU3.1": Shape(6, 90, "gpu", True, 1, *_V100),
    "VM.GPU3.2": Shape(12, 180, "gpu", True, 2, *_V100),
    "VM.GPU3.4": Shape(24, 360, "gpu", True, 4, *_V100),
    "BM.GPU2.2": Shape(28, 192, None, False, 2, *_P100),
    "BM.GPU3.8": Shape(52, 768, None, False, 8, *_V100),
    "BM.GPU.A10.4": Shape(64, 1024, None, False, 4, *_A10),
    "BM.GPU.L40S.4": Shape(112, 1024, None, False, 4, "NVIDIA L40S", 46068),
    "BM.GPU4.8": Shape(64, 2048, None, False, 8, "NVIDIA A100-SXM4-40GB", 40960),
    "BM.GPU.A100-v2.8": Shape(128, 2048, None, False, 8, "NVIDIA A100-SXM4-80GB", 81920),
    "BM.GPU.H100.8": Shape(112, 2048, None, False, 8, "NVIDIA H100 80GB HBM3", 81559),
    "BM.GPU.H200.8": Shape(112, 3072, None, False, 8, "NVIDIA H200", 143771),
}

# Name, system, version and date. The oldest come first, so a client must ask for its order.
_IMAGES = (
    ("Oracle-Linux-8.10-Gen2-GPU-2026.08.27-0", "Oracle Linux", "8", "2026-08-27"),
    ("Oracle-Linux-9.8-Gen2-GPU-2026.09.29-0", "Oracle Linux", "9", "2026-09-29"),
    ("Oracle-Linux-9.8-2026.09.29-0", "Oracle Linux", "9", "2026-09-29"),
    ("Oracle-Linux-9.8-Gen2-GPU-2026.10.30-0", "Oracle Linux", "9", "2026-10-30"),
    ("Oracle-Linux-9.8-2026.10.30-0", "Oracle Linux", "9", "2026-10-31"),
    ("Canonical-Ubuntu-24.04-2026.10.31-0", "Canonical Ubuntu", "24.04", "2026-10-31"),
)


def domains(region: str) -> list[str]:
    if region in _THREE_DOMAINS:
        return [f"{_PREFIX}:{_THREE_DOMAINS[region]}-AD-{number}" for number in (1, 2, 3)]
    return [f"{_PREFIX}:{region.upper()}-AD-1"]


def reserved_domain(region: str) -> str:
    """Returns the domain in which every reservation is: the region's second, if it has one."""
    return domains(region)[:2][-1]


def shapes_in(domain: str) -> dict[str, Shape]:
    """Returns a domain's shapes. The third has no bare metal, so that domains differ."""
    lacking = "BM." if domain.endswith("AD-3") else "-"
    return {name: shape for name, shape in SHAPES.items() if not name.startswith(lacking)}


def images(region: str) -> list[Json]:
    """Returns the platform images, whose OCIDs differ from region to region."""
    return [
        {
            "id": f"ocid1.image.oc1.{region}.platform{_digest(region + name)}",
            "displayName": name,
            "operatingSystem": system,
            "operatingSystemVersion": version,
            "lifecycleState": "AVAILABLE",
            "timeCreated": f"{date}T00:00:00.000Z",
        }
        for name, system, version, date in _IMAGES
    ]


def image_name(region: str, id: str) -> str | None:
    """Returns a platform image's name, "custom" for the user's own, or None if there is none."""
    for image in images(region):
        if image["id"] == id:
            return image["displayName"]
    return "custom" if id.startswith("ocid1.image.") and ".platform" not in id else None


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:24]
