"""The Prefect flows. As an entrypoint, name one by its module: `ebbtide.flows.train.train`."""

from ..tasks.lifecycle import RunFailedError
from .pipeline import pipeline
from .reap import reap
from .rollback import rollback
from .scale import scale
from .serve import serve
from .teardown import teardown
from .train import train

__all__ = ["RunFailedError", "pipeline", "reap", "rollback", "scale", "serve", "teardown", "train"]
