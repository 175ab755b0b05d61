"""Specs: their models, the loader and its checks.

Names are imported on first use, so that `ebbtide.spec.settings` does not load pydantic.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .checks import verify
    from .databricks import DatabricksResources
    from .faults import Fault, SpecError
    from .gcp import GcpResources
    from .gke import GkeResources
    from .kubernetes import KubernetesResources
    from .loader import Report, inspect, load
    from .oci import OciResources
    from .pipeline import PipelineSpec, Spec
    from .schema import from_dict, json_schema
    from .serve import ServeSpec
    from .train import TrainSpec
    from .units import Duration

__all__ = [
    "DatabricksResources",
    "Duration",
    "Fault",
    "GcpResources",
    "GkeResources",
    "KubernetesResources",
    "OciResources",
    "PipelineSpec",
    "Report",
    "ServeSpec",
    "Spec",
    "SpecError",
    "TrainSpec",
    "from_dict",
    "inspect",
    "json_schema",
    "load",
    "verify",
]

_MODULES = {
    "checks": ("verify",),
    "databricks": ("DatabricksResources",),
    "faults": ("Fault", "SpecError"),
    "gcp": ("GcpResources",),
    "gke": ("GkeResources",),
    "kubernetes": ("KubernetesResources",),
    "loader": ("Report", "inspect", "load"),
    "oci": ("OciResources",),
    "pipeline": ("PipelineSpec", "Spec"),
    "schema": ("from_dict", "json_schema"),
    "serve": ("ServeSpec",),
    "train": ("TrainSpec",),
    "units": ("Duration",),
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f".{module}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
