"""Specs: their models, the loader and its checks.

Names are imported on first use, so that `ebbtide.spec.settings` does not load pydantic.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .errors import Fault as Fault
    from .errors import SpecError as SpecError
    from .loading.checks import verify as verify
    from .loading.loader import Report as Report
    from .loading.loader import inspect as inspect
    from .loading.loader import load as load
    from .models.databricks import DatabricksResources as DatabricksResources
    from .models.gcp import GcpResources as GcpResources
    from .models.gke import GkeResources as GkeResources
    from .models.kubernetes import KubernetesResources as KubernetesResources
    from .models.oci import OciResources as OciResources
    from .models.pipeline import PipelineSpec as PipelineSpec
    from .models.pipeline import Spec as Spec
    from .models.schema import from_dict as from_dict
    from .models.schema import json_schema as json_schema
    from .models.serve import ServeSpec as ServeSpec
    from .models.sweep import SweepSpec as SweepSpec
    from .models.train import TrainSpec as TrainSpec
    from .models.units import Duration as Duration
else:
    # Hidden from type checkers, which would accept any name from a module with `__getattr__`.
    _EXPORTS = {
        "errors": ("Fault", "SpecError"),
        "loading.checks": ("verify",),
        "loading.loader": ("Report", "inspect", "load"),
        "models.databricks": ("DatabricksResources",),
        "models.gcp": ("GcpResources",),
        "models.gke": ("GkeResources",),
        "models.kubernetes": ("KubernetesResources",),
        "models.oci": ("OciResources",),
        "models.pipeline": ("PipelineSpec", "Spec"),
        "models.schema": ("from_dict", "json_schema"),
        "models.serve": ("ServeSpec",),
        "models.sweep": ("SweepSpec",),
        "models.train": ("TrainSpec",),
        "models.units": ("Duration",),
    }
    __all__ = sorted(name for names in _EXPORTS.values() for name in names)

    def __getattr__(name: str) -> object:
        for module, names in _EXPORTS.items():
            if name in names:
                return getattr(import_module(f".{module}", __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
