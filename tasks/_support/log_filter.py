"""Keeps Prefect's log of a run to the point: no traceback for an error that explains itself."""

import logging

from prefect.exceptions import CancelledRun, ParameterTypeError

from ...infra.errors import CloudError
from ...jobs.runner import CollectError, JobError, PreemptedError
from ...runs.lifecycle.cleanup import CleanupPendingError
from ...spec.errors import SpecError
from .errors import RunFailedError

REPORTED = (CloudError, JobError, CollectError, PreemptedError, SpecError, CleanupPendingError)
"""Errors of ebbtide's own tasks that the summary reports. Flows get `RunFailedError` instead."""
_EXPLAINED = (*REPORTED, RunFailedError, ParameterTypeError, CancelledRun)
# How Prefect words the three ways in which a cancel reaches a task.
_CANCELS = ("an interrupt signal", "a termination signal", "exception: Cancelled:")

managed_flow_runs: set[str] = set()


def install() -> None:
    for name in ("prefect.flow_runs", "prefect.task_runs", "prefect.engine"):
        logging.getLogger(name).addFilter(_shorten)


def _shorten(record: logging.LogRecord) -> bool:
    error, text = record.exc_info and record.exc_info[1], str(record.msg)
    if isinstance(error, _EXPLAINED):
        record.exc_info = None
        record.msg, record.args = str(error), ()
        # The flow's final state gives the same words once more.
        return record.name == "prefect.task_runs"
    is_ours = getattr(record, "flow_run_id", None) in managed_flow_runs
    is_crash = text.startswith(("Crash detected!", "Finished in state Crashed"))
    if is_ours and is_crash and any(why in text for why in _CANCELS):
        record.msg, record.args = "It was told to stop.", ()
        record.levelno, record.levelname = logging.INFO, "INFO"
        return text.startswith("Crash")
    return True
