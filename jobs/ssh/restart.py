"""Starts a kept machine that stopped itself for `idle_timeout` while the worker was away."""

import math
import time
from collections.abc import Callable
from typing import TypeVar

from ...infra.errors import CloudError
from ...infra.fleet import NodeState
from ..runner import RunnerContext
from . import parallel
from .host import GoneError, Host
from .job_config import idle_stop

T = TypeVar("T")


class Restarter:
    """Leaves off a machine that stopped while the worker was there: someone else stopped it."""

    def __init__(self, context: RunnerContext, host: Host) -> None:
        self._context, self._host = context, host
        # By the wall clock, which also runs while a laptop sleeps.
        self._contact_at: float | None = None
        self._longest_absence = 0.0

    def note_contact(self) -> None:
        # What a worker reads just after it wakes may have been sent before it slept.
        if self._contact_at is not None:
            self._longest_absence = self._absence()
        self._contact_at = time.time()

    def call(self, work: Callable[[], T]) -> T:
        """Does `work`. If the machine has stopped itself, starts it and does the work again."""
        try:
            return work()
        except GoneError as gone:
            if gone.fate is not NodeState.STOPPED or not self._restart():
                raise
        return work()

    def _absence(self) -> float:
        if self._contact_at is None:
            return math.inf
        return max(self._longest_absence, time.time() - self._contact_at)

    def _restart(self) -> bool:
        context, name = self._context, self._host.node.name
        if not (policy := idle_stop(context)) or self._absence() < policy["seconds"]:
            return False
        context.note(f"{name} has stopped itself while it was idle. Starting it again.")
        try:
            context.start_machines(parallel.sleep)
        except CloudError as error:
            context.warn(f"Could not start {name}, whose disk still has the job's files: {error}")
            return False
        self._host.timeout = max(self._host.timeout, context.world.boot_timeout)
        self._contact_at, self._longest_absence = time.time(), 0.0
        return True
