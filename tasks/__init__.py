"""The Prefect tasks that the built-in flows are made of, for use in your own flows.

Open a run with `managed_run`, and chain the tasks inside its attempts.
docs/guides/tasks.md shows how.
"""

from ..infra.errors import (
    AuthError,
    CapacityError,
    CloudError,
    InvalidError,
    QuotaError,
    TransientError,
)
from ..infra.program import ProgramContext
from ..runs import interrupts as _interrupts
from ..runs.lifecycle.attempt import Attempt
from ..runs.reporting.summary_types import Summary
from . import databricks, gcp, gke, kubernetes, oci
from ._support import log_filter as _log_filter
from ._support.console import spool_console_logging as _spool_console_logging
from ._support.errors import NotStartedError, RunFailedError
from .cleanup import teardown
from .context import ManagedRun, managed_run
from .groups import Group, group
from .job import JobFailedError, collect, run_job, upload, wait_until_ready
from .preflight import check
from .program import apply_program
from .results import fetch
from .serving import deliver_model, roll_out

__all__ = [
    "Attempt",
    "AuthError",
    "CapacityError",
    "CloudError",
    "Group",
    "InvalidError",
    "JobFailedError",
    "ManagedRun",
    "NotStartedError",
    "ProgramContext",
    "QuotaError",
    "RunFailedError",
    "Summary",
    "TransientError",
    "apply_program",
    "check",
    "collect",
    "databricks",
    "deliver_model",
    "fetch",
    "gcp",
    "gke",
    "group",
    "kubernetes",
    "managed_run",
    "oci",
    "roll_out",
    "run_job",
    "teardown",
    "upload",
    "wait_until_ready",
]

# Prefect logs a flow's start before any of the flow's code runs.
_spool_console_logging()
_log_filter.install()
# Only the main thread can listen for signals, and a run may first be opened in another.
_interrupts.install()
