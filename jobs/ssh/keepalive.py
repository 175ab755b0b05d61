"""Tells machines that the flow is alive, so that none powers itself off between two commands."""

import contextlib
import threading
import time

from ...infra.fleet import Fleet, Node
from ..runner import JobError, RunnerContext
from . import parallel
from .channel import RemoteError
from .host import GoneError, UnreachableError
from .hosts import host_of
from .job_config import spec_of

_LONGEST_INTERVAL = 60


class Keepalive:
    """Contacts each node several times within `grace`, over a connection of its own."""

    def __init__(self, context: RunnerContext, fleet: Fleet) -> None:
        self._context, self._fleet = context, fleet
        self._interval = min(max(spec_of(context).grace.seconds / 4, 0.25), _LONGEST_INTERVAL)
        self._stopped = threading.Event()
        self._nodes: set[str] = set()

    def add(self, node: Node) -> None:
        if node.id not in self._nodes:
            self._nodes.add(node.id)
            parallel.start_thread(lambda: self._contact(node))

    def stop(self) -> None:
        self._stopped.set()

    def _contact(self, node: Node) -> None:
        parallel.abort_on(self._stopped)
        host = host_of(self._context, self._fleet, node)
        # The next command, or `collect`, reports a machine that is gone.
        ends = parallel.AbortedError, GoneError, JobError
        with contextlib.closing(host), contextlib.suppress(*ends):
            while not ((limit := self._context.limit()) and time.time() > limit.at):
                parallel.check_abort()
                with contextlib.suppress(UnreachableError, RemoteError, OSError):
                    host.with_retries(lambda: host.ask("keepalive"))
                parallel.sleep(self._interval)
