"""One try at getting machines in one place and running the job on them."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from types import TracebackType
from typing import Any, Concatenate, NoReturn, ParamSpec, Self, TypeVar

from ...infra.errors import CapacityError, CloudError, LateRefusalError, QuotaError, TransientError
from ...infra.power import idle_warnings
from ...infra.request import LaunchRequest, Resources
from ...infra.stage import StageContext, stage_name
from ...jobs.runner import PreemptedError
from ..environment.dry_run import DryRunBuilder
from ..environment.replay import ReplayingBuilder
from ..environment.scaling import note_floor
from ..ledger.records import AttemptRow
from ..ledger.states import StepState
from . import power
from .job import Job
from .preemption import release_machines, should_recover
from .run import Run

P = ParamSpec("P")
T = TypeVar("T")

# A zone that answers with nothing but errors is no better than a full one.
_REFUSALS = {CapacityError: "capacity", QuotaError: "quota", TransientError: "error"}


class MisuseError(RuntimeError):
    """A flow has called ebbtide's tasks in a way that cannot work."""


class Attempt:
    """Pass it to the provisioning and job tasks, inside `with attempt:`.

    Leaving that block after a stockout, a quota's refusal or a preemption destroys the attempt's
    machines and swallows the error, so that `run.attempts()` goes on with the next place.
    """

    def __init__(self, run: Run, row: AttemptRow) -> None:
        self._run, self._row = run, row
        self._request = LaunchRequest.model_validate(row.request)
        self._cloud = run.cloud(row.cloud)
        self._job = run.job = Job(run, row) if row.job else None
        self._stages_done: set[str] = set()
        self._failed_stages: dict[str, tuple[ReplayingBuilder, Exception]] = {}
        self._is_open = self._was_opened = False
        self.run_id = run.id
        self.cloud = row.cloud
        """`gcp`, `oci`, `databricks`, `gke` or `kubernetes`."""
        self.kind = self._request.spec.kind
        """`train` or `serve`."""
        self.location = row.location
        """The zone, or else the region."""
        self.machine = row.machine
        self.refusal: CloudError | None = None
        """Why the cloud would not give the machines, once the block has been left."""
        self.was_preempted = False
        """Its machines were taken, and another attempt follows."""

    @property
    def resources(self) -> Resources:
        """The spec's `resources` entry that this attempt tries."""
        return self._request.resources

    @property
    def is_provisioned(self) -> bool:
        """True from `wait_until_ready` on, and from the start when a resume finds the machines."""
        return self._job is not None

    def __repr__(self) -> str:
        return f"<Attempt {self._row.number} of {self.run_id}: {self._request.candidate}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError(NOT_PICKLABLE)

    def __enter__(self) -> Self:
        if self._was_opened:
            raise MisuseError("An attempt is entered once. Take the next from `run.attempts()`.")
        self._is_open = self._was_opened = True
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> bool:
        activity = self._run.activity
        activity.wait(abort=error is not None)
        self._is_open = False
        if activity.is_closed or (error and not activity.raised(error)):
            return False
        with activity.task():
            if self._job and isinstance(error, LateRefusalError):
                self._forget_job(self._job)
                return self._give_up(error.refusal)
            if job := self._job:
                return self._end_job(job, error)
            return self._fail_over(error)

    def run_stage(
        self,
        stage: Callable[Concatenate[StageContext[Any], P], T],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        """Call a provisioning stage, for the task of that name."""
        name = stage_name(stage)
        with self._task():
            self._require_stage(name)
            context = self._cloud.stage_context(self._request, DryRunBuilder(self._run.steps))
            if self._job:
                # The job may be running, so nothing changes: a dry run gives the stored outputs.
                return stage(context, *args, **kwargs)
            builder, earlier_error = self._failed_stages.pop(name, (None, None))
            builder = builder or ReplayingBuilder(
                self._run.reconciler(self._request, self._run.timed)
            )
            builder.rewind()
            context = replace(
                context,
                builder=builder,
                is_retry=earlier_error is not None,
                note=self._run.listeners.note,
                secrets=self._run.secrets,
            )
            try:
                result = stage(context, *args, **kwargs)
            except Exception as error:
                self._failed_stages[name] = builder, error
                raise
            self._stages_done.add(name)
            return result

    @contextlib.contextmanager
    def job(self, kind: str | None = None) -> Iterator[Job]:
        """Give a task the job on these machines. `kind` is that of the specs which it is for."""
        with self._task():
            if kind not in (None, self._request.spec.kind):
                raise MisuseError(f"This task is for {kind} specs, and {self.run_id} has another.")
            yield self._job or self._finish_provisioning()

    def wait_to_retry(self, retry: int) -> None:
        self._run.wait_to_retry(retry)

    @contextlib.contextmanager
    def _task(self) -> Iterator[None]:
        with self._run.activity.task():
            if not self._is_open:
                raise MisuseError("Call an attempt's tasks inside its `with attempt:` block.")
            yield

    def _required_stages(self) -> list[str]:
        return self._cloud.stage_names(self._request, DryRunBuilder(self._run.steps))

    def _require_stage(self, name: str) -> None:
        if name not in (required := self._required_stages()):
            raise MisuseError(
                f"{name} has no part in this attempt on {self.cloud}, whose resources call for: "
                f"{', '.join(required)}."
            )

    def _finish_provisioning(self) -> Job:
        run, row = self._run, self._row
        if missing := [name for name in self._required_stages() if name not in self._stages_done]:
            raise MisuseError(f"The attempt is not provisioned. Call {', '.join(missing)} first.")
        run.reconciler(self._request).retire_old_generations()
        note_floor(run.ledger, self._request)
        power.note_started(run, self._request)
        number = 1 + sum(earlier.job is not None for earlier in run.ledger.attempts(run.id))
        if run.row.first_machine_at is None:
            run.update(first_machine_at=run.ledger.db.clock)
        run.update_attempt(row.number, job=number)
        place = {"cloud": row.cloud, "location": row.location, "machine": row.machine}
        run.listeners.event("provisioned", place)
        warnings = self._cloud.deadline_warnings(self._request, DryRunBuilder(run.steps))
        for warning in [*warnings, *idle_warnings(self._cloud, self._request)]:
            run.listeners.warn(warning)
        self._job = run.job = Job(run, replace(row, job=number))
        return self._job

    def _end_job(self, job: Job, error: BaseException | None) -> bool:
        """Recover from a preemption, and say whether that has dealt with `error`."""
        if error is None:
            job.mark_complete()
        if not isinstance(error, PreemptedError | None) or not should_recover(job):
            return False
        if not job.collected:
            self._run.perform("collect", job.collect)
        release_machines(job)
        self.was_preempted = True
        return True

    def _fail_over(self, error: BaseException | None) -> bool:
        """Give up this place if its cloud refused a stage, and say whether it did."""
        in_stage = any(error is failed for _, failed in self._failed_stages.values())
        return in_stage and isinstance(error, CloudError) and self._give_up(error)

    def _forget_job(self, job: Job) -> None:
        """Make this an attempt that never got machines, so that no limit counts from it."""
        run = self._run
        job.close()
        self._job = run.job = None
        run.update_attempt(self._row.number, job=None)
        if all(earlier.job is None for earlier in run.ledger.attempts(run.id)):
            run.update(first_machine_at=None)

    def _give_up(self, error: CloudError) -> bool:
        """Abandon this place if another may do better, and say whether it did."""
        if not (by := next((by for kind, by in _REFUSALS.items() if isinstance(error, kind)), "")):
            return False
        self._run.listeners.warn(f"{self.location}: {error}")
        abandon(self._run, self._row, by, str(error))
        self.refusal = error
        return True


NOT_PICKLABLE = (
    "A run and its attempts stay in the process that holds the run's lease. "
    "Use Prefect's default task runner, not Dask, Ray or a process pool."
)


def abandon(run: Run, attempt: AttemptRow, by: str, detail: str) -> None:
    """Destroy what an attempt that got no machines has made, but for what the next can reuse."""
    run.update_attempt(attempt.number, ended_by=by, detail=detail)
    # What is reverted is billed at its old price again.
    reconciler = run.reconciler(
        LaunchRequest.model_validate(run.environment.request or attempt.request)
    )
    for row in reversed(run.steps.provisioned()):
        reusable = row.state == StepState.APPLIED and run.steps.restore(row).reusable
        if row.run_id == run.id and not reusable and not row.previous:
            reconciler.destroy(row)
    try:
        reconciler.revert_unfinished()
    except (CapacityError, QuotaError) as error:
        raise CloudError(f"{detail}\nIt could not be put back as it was: {error}") from error
    run.update_attempt(attempt.number, ended_at=run.ledger.db.clock)
