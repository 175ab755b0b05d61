"""The node labels by which clusters name a GPU's model. A namespace's role cannot list them."""

from typing import Any

from ...spec.models.gpus import GCP_TYPES

# As NVIDIA's GPU feature discovery writes them, where that is not just NVIDIA-MODEL or Tesla-MODEL.
_PRODUCTS = {
    "A10": ["NVIDIA-A10", "NVIDIA-A10G"],
    "A100": ["NVIDIA-A100-SXM4-40GB", "NVIDIA-A100-PCIE-40GB", "A100-SXM4-40GB"],
    "A100-80GB": ["NVIDIA-A100-SXM4-80GB", "NVIDIA-A100-80GB-PCIe"],
    "H100": ["NVIDIA-H100-80GB-HBM3", "NVIDIA-H100-PCIe", "NVIDIA-H100-NVL"],
    "H200": ["NVIDIA-H200", "NVIDIA-H200-NVL"],
    "P100": ["Tesla-P100-PCIE-16GB", "Tesla-P100-SXM2-16GB"],
    "RTX-PRO-6000": ["NVIDIA-RTX-PRO-6000-Blackwell-Server-Edition"],
    "V100": [f"Tesla-V100-{bus}-{size}GB" for bus in ("SXM2", "PCIE") for size in (16, 32)],
}
_LOWERCASE = ("karpenter.k8s.aws/instance-gpu-name", "eks.amazonaws.com/instance-gpu-name")


def affinity_for(model: str) -> dict[str, Any]:
    """A node affinity that any one of these labels satisfies."""
    products = _PRODUCTS.get(model) or [f"{make}-{model}" for make in ("NVIDIA", "Tesla")]
    names = {
        "nvidia.com/gpu.product": products,
        "cloud.google.com/gke-accelerator": [GCP_TYPES.get(model, f"nvidia-{model.lower()}")],
        **{key: ["a10g" if model == "A10" else model.lower()] for key in _LOWERCASE},
    }
    terms = [
        {"matchExpressions": [{"key": key, "operator": "In", "values": values}]}
        for key, values in names.items()
    ]
    return {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
