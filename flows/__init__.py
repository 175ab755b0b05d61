"""The Prefect flows. As an entrypoint, name one by its module: `ebbtide.flows.train.train`."""

import importlib
import sys
from types import ModuleType
from typing import TYPE_CHECKING, Any

from ..tasks import RunFailedError

if TYPE_CHECKING:
    from .pipeline import pipeline
    from .provision import provision
    from .reap import reap
    from .rollback import rollback
    from .scale import scale
    from .serve import serve
    from .sweep import sweep
    from .teardown import teardown
    from .train import train

__all__ = [
    "RunFailedError",
    "pipeline",
    "provision",
    "reap",
    "rollback",
    "scale",
    "serve",
    "sweep",
    "teardown",
    "train",
]


class _LazyFlows(ModuleType):
    """Imports a flow when it is first used, since Prefect takes 50 ms to define each."""

    def __getattr__(self, name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{name}"), name)

    def __setattr__(self, name: str, value: Any) -> None:
        # Importing a flow's module would otherwise put that module in the flow's place.
        if not (name in __all__ and isinstance(value, ModuleType)):
            super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *__all__})


sys.modules[__name__].__class__ = _LazyFlows
