"""Finalizes a run that a flow holds: once, and by whichever thread comes first."""

import contextlib
import threading
import time

from ...jobs.runner import JobError, describe_limit
from ...spec.models.serve import ServeSpec
from ...spec.models.train import TrainSpec
from ..ledger.heartbeat import Heartbeat
from ..retries import retrying
from . import limits
from .attempt import MisuseError
from .finalize import finalize_run
from .run import Cancelled, Run

_IDLE_SECONDS = 3


class RunMonitor:
    """Ends the run when its flow asks, or when a cancel or a limit finds the flow busy elsewhere.

    ebbtide's tasks notice both by themselves. Between two of them, the user's own code may run for
    hours while the machines bill.
    """

    def __init__(self, run: Run) -> None:
        self._run = run
        self._lock = threading.Lock()
        self.is_done = False
        self._timer = Heartbeat(self._end_if_due)

    def finalize(self, error: BaseException | None, *, as_tasks: bool = True) -> None:
        """Stop the job, save its results and clean up. After an interrupt, call it again."""
        try:
            self._finalize(error, as_tasks)
        except BaseException as second:
            # Under `start`, a SIGTERM follows Ctrl-C so soon that the cancel may not be on record.
            if error and not any(isinstance(each, Exception) for each in (error, second)):
                self._run.ledger.ask_cancel(self._run.id)
            raise

    def _finalize(self, error: BaseException | None, as_tasks: bool) -> None:
        run = self._run
        run.activity.close(MisuseError(f"{run.id} has ended. Call its tasks inside its block."))
        run.activity.wait(abort=error is not None)
        with self._lock:
            if not self.is_done:
                if not as_tasks:
                    run.executor = lambda _, work: retrying(run.world, work)
                finalize_run(run, error)
                self.is_done = True

    def stop_monitoring(self) -> None:
        self._timer.stop()

    def _end_if_due(self) -> None:
        run = self._run
        if (reason := self._reason()) and run.activity.close(reason, if_idle_for=_IDLE_SECONDS):
            # If this fails, the flow tries again as it leaves its block.
            with contextlib.suppress(BaseException):
                self.finalize(reason, as_tasks=False)

    def _reason(self) -> BaseException | None:
        run = self._run
        if run.ledger.cancel_asked(run.id):
            return Cancelled()
        if run.open_attempt is None or not isinstance(run.spec, TrainSpec | ServeSpec):
            return None
        limit = limits.renewed_limit(run.ledger, run.id, run.spec)
        if limit and limit.at <= time.time():
            return JobError(describe_limit(limit.name, run.spec))
        return None
