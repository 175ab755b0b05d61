"""The key by which a retried flow finds the run that it opened before."""

import hashlib
import itertools
import threading
from typing import NamedTuple
from uuid import UUID

from prefect.context import FlowRunContext, TaskRunContext

from ...runs.lifecycle.attempt import MisuseError
from ...spec.models.pipeline import RunSpec


class _Opener(NamedTuple):
    """Which try of the flow, and of the task if any, has opened a run."""

    flow_try: int
    task_run: UUID | None
    task_try: int

    def is_retried_by(self, other: "_Opener") -> bool:
        same_task = self.task_run == other.task_run
        return self.flow_try != other.flow_try or (same_task and self.task_try != other.task_try)


_lock = threading.Lock()
_openers: dict[str, _Opener] = {}


def claim_key(spec: RunSpec, given: str | None) -> str | None:
    """Return the ledger's key for a run that is being opened. None outside a flow.

    Without a `given` key, runs are told apart by their specs, and equal specs by their order.
    """
    flow, task = FlowRunContext.get(), TaskRunContext.get()
    if flow is None or flow.flow_run is None:
        return None
    flow_run = flow.flow_run
    if given == "":
        return str(flow_run.id)
    task_run = task.task_run if task and task.task_run.flow_run_id == flow_run.id else None
    opener = _Opener(
        flow_run.run_count, task_run and task_run.id, task_run.run_count if task_run else 0
    )
    digest = spec_digest(spec)
    names = [given] if given else (f"{spec.name}-{digest}-{n}" for n in itertools.count(1))
    with _lock:
        for key in (f"{flow_run.id}/{name}" for name in names):
            if key not in _openers or _openers[key].is_retried_by(opener):
                _openers[key] = opener
                return key
    raise MisuseError(f"This flow has opened a run with the key {given!r} already. Use another.")


def spec_digest(spec: RunSpec) -> str:
    """Return a short hash of the spec. It is part of keys that the ledger stores."""
    return hashlib.sha256(spec.model_dump_json().encode()).hexdigest()[:8]
