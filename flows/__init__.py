"""The Prefect flows. As an entrypoint, name one by its module: `ebbtide.flows.train.train`."""

from ..tasks import RunFailedError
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
