"""GPU models, by the names that specs use."""

import re

GCP_TYPES = {
    "T4": "nvidia-tesla-t4",
    "P4": "nvidia-tesla-p4",
    "V100": "nvidia-tesla-v100",
    "L4": "nvidia-l4",
    "RTX-PRO-6000": "nvidia-rtx-pro-6000",
    "A100": "nvidia-tesla-a100",
    "A100-80GB": "nvidia-a100-80gb",
    "H100": "nvidia-h100-80gb",
    "H100-MEGA": "nvidia-h100-mega-80gb",
    "H200": "nvidia-h200-141gb",
    "B200": "nvidia-b200",
}
# GB on one GPU, as its maker names it.
_MEMORY = {
    "P4": 8,
    "P100": 16,
    "T4": 16,
    "V100": 16,
    "A10": 24,
    "L4": 24,
    "A100": 40,
    "L40S": 48,
    "H100": 80,
    "H100-MEGA": 80,
    "RTX-PRO-6000": 96,
    "H200": 141,
    "B200": 180,
}
_ALIASES = {
    "A100-40GB": "A100",
    "H100-80GB": "H100",
    "H100-MEGA-80GB": "H100-MEGA",
    "H200-141GB": "H200",
    "RTXPRO6000": "RTX-PRO-6000",
}


def gpu_name(text: str) -> str:
    """Normalise a GPU's name, so that `l4` and `nvidia-l4` give `L4`."""
    name = re.sub(r"[\s_]+", "-", text.strip().upper())
    name = name.removeprefix("NVIDIA-").removeprefix("TESLA-")
    return _ALIASES.get(name, name)


def gpu_memory(name: str) -> int | None:
    """GB on one GPU of that model, which may end in its size. None where it is not known."""
    named = re.search(r"-(\d{1,4})GB$", name)
    return int(named[1]) if named else _MEMORY.get(name)


def by_memory(text: str) -> tuple[float, int | None] | None:
    """Reads `80GB:8` as the GB on each GPU and their count. None for any other text."""
    pattern = r"(\d{1,4}(?:\.\d+)?)\s*Gi?B?\+?\s*(?::\s*([1-9]\d{0,3}))?"
    match = re.fullmatch(pattern, text.strip(), re.IGNORECASE)
    return match and (float(match[1]), int(match[2]) if match[2] else None)
