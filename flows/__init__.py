"""The Prefect flows. As an entrypoint, name one by its module: `ebbtide.flows.train.train`."""

from ..tasks.lifecycle import RunFailedError
from .pipeline import pipeline
from .reap import reap
from .scale import scale
from .teardown import teardown
from .train import train

__all__ = ["RunFailedError", "pipeline", "reap", "scale", "teardown", "train"]
