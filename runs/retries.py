"""How often, and how soon, a transient error is retried."""

import random
import time
from collections.abc import Callable
from typing import Protocol, TypeVar

from ..infra.errors import TransientError
from ..infra.world import World

T = TypeVar("T")

RETRIES = 4
JITTER = 0.5


class Performer(Protocol):
    """Does one named step of a run, with retries. A flow makes each a Prefect task."""

    def __call__(self, title: str, work: Callable[[], T], /) -> T: ...


def delays(world: World) -> list[float]:
    return [world.backoff * 2**retry for retry in range(RETRIES)]


def retrying(world: World, work: Callable[[], T]) -> T:
    """The flows' policy, for the guards, which run without Prefect."""
    for delay in delays(world):
        try:
            return work()
        except TransientError:
            time.sleep(delay * random.uniform(1 - JITTER, 1 + JITTER))
    return work()
