"""Saves one node's checkpoints and outputs through the worker, because `storage` is a folder."""

import threading
import time
import uuid
from collections.abc import Callable, Mapping
from typing import Any

from ..results import has_results
from ..runner import RunnerContext
from ..supervisor.archive import ArchiveError
from ..supervisor.locations import StorageError
from ..supervisor.snapshots import DamagedError
from . import checkpoints, parallel, transfers
from .channel import ConnectionLostError, RemoteError
from .host import Host
from .job_config import spec_of

TRANSFER_ERRORS = (StorageError, RemoteError, ArchiveError, DamagedError, OSError)
_PROCESS = uuid.uuid4().hex


class Downloads:
    def __init__(
        self, context: RunnerContext, host: Host, rank: int, order: Callable[[str, Any], None]
    ) -> None:
        """`order` passes a value to the node's supervisor."""
        self._context, self._host, self._rank, self._order = context, host, rank, order
        self._spec = spec_of(context)
        self._snapshot: str | None = None

    def repeat(self, state: Mapping[str, Any], ended: threading.Event, outputs: bool) -> None:
        """Saves each new snapshot until `ended` is set, and also the outputs if told to."""
        every, failing, warned = self._spec.checkpoint_every.seconds, False, False
        outputs_due = time.monotonic() + every
        while not ended.wait(min(max(every, 1), 10) if failing else 0.1):
            try:
                self.snapshot(state)
                if outputs and state.get("phase") == "run" and time.monotonic() > outputs_due:
                    self.outputs()
                    outputs_due = time.monotonic() + max(every, 1)
                failing = warned = False
            except parallel.AbortedError:
                return
            except ConnectionLostError:
                failing = True  # only this command may have been lost, and not the connection
            except TRANSFER_ERRORS as error:
                if not warned and not state.get("ending"):
                    self._context.warn(f"Could not save to storage, and will keep trying: {error}")
                failing = warned = True

    def snapshot(self, state: Mapping[str, Any]) -> None:
        if (state.get("snapshot") or "") > (self._snapshot or ""):
            self._snapshot = checkpoints.fetch_snapshot(self._context, self._host, self._rank)
            self._order("saved", self._snapshot)

    def outputs(self) -> None:
        """Saves what has changed since this process last did, in this command or an earlier one."""
        if not has_results(self._spec):
            return
        context, rank = self._context, self._rank
        # A resume may be on another worker, whose folder has none of the earlier files.
        last = context.store.get(f"outputs_transfer/{rank}") or {}
        transfer = transfers.fetch_outputs(context, self._host, rank, last.get(_PROCESS))
        context.store.set(f"outputs_transfer/{rank}", {_PROCESS: transfer})
