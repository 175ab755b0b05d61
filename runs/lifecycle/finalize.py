"""Ends a run: stops the job, saves its results, records the outcome, and only then cleans up."""

import contextlib
from collections.abc import Callable

from pydantic import ValidationError

from ...infra.errors import CloudError, InvalidError, TransientError
from ...jobs.runner import AttemptResult, CollectError, JobError, PreemptedError
from ..ledger import pauses
from ..ledger.queries import run_owner
from ..ledger.records import GROUP_KINDS
from ..ledger.states import EnvironmentState, Outcome, Phase
from . import outcomes
from .attempt import MisuseError
from .cleanup import clean_up
from .job import Job
from .outcomes import RunOutcome
from .run import Run


def finalize_run(run: Run, error: BaseException | None) -> None:
    """End the run whose flow has left its block, perhaps with `error`. Safe to repeat."""
    run.finalizing = True
    if not run.is_active:
        return clean_up(run)
    if error and not isinstance(error, Exception):
        run.ledger.ask_cancel(run.id)  # so that the watchdog finishes at once if we cannot
    row, job = run.row, _open_job(run)
    resumable = row.kind == "train" and not row.cancel_asked
    # Hours of training are not thrown away for a fault of this worker, or of its network.
    final = isinstance(error, JobError | PreemptedError | MisuseError)
    worker_fault = run.activity.raised(error) and not final
    if job and resumable and error and worker_fault and job.started and not job.collected:
        return _hold_for_resume(run, job, error)
    provisioned = bool(job) or row.kind in GROUP_KINDS
    outcome = None
    if error and not isinstance(error, PreemptedError):  # the attempt's ending says that better
        outcome = outcomes.from_error(error, created=_created(run), provisioned=provisioned)
    if job and not error:
        job.mark_complete()
    succeeded = job and job.is_complete and job.ending and job.ending.succeeded
    if succeeded and outcome and outcome.outcome == Outcome.FAILED:
        run.listeners.warn(f"The job had succeeded when its flow raised. {outcome.reason}")
    _finish(run, job, outcome, may_wait=lambda: resumable and bool(job and job.ending))


def finalize_orphaned(run: Run) -> None:
    """End a run whose flow is gone, saving what can be saved."""
    run.finalizing = True
    if not run.is_active:
        return clean_up(run)
    asked = run.row.cancel_asked or run.environment.state == EnvironmentState.ENDING
    outcome = outcomes.CANCELLED if asked else outcomes.ABANDONED
    try:
        job = _open_job(run)
    except (ValidationError, InvalidError):
        _note_lost_results(run)
        cause = JobError("a newer ebbtide started the job, and this one cannot reach it")
        return _finish(run, None, outcomes.without_results(outcome, cause), may_wait=lambda: False)
    if job:
        _try(
            run,
            "open the firewall",
            lambda: job.cloud.allow_ssh_from_worker(job.request, job.builder),
        )
    if job and not job.ending and (ending := _try(run, "ask the job", job.runner.poll)):
        job.end(ending)
    _finish(run, job, outcome, may_wait=lambda: not asked and _is_offline(run))


def _finish(
    run: Run, job: Job | None, outcome: RunOutcome | None, may_wait: Callable[[], bool]
) -> None:
    """Stop the job, collect from it, record the run's outcome and clean up.

    `outcome` is why the flow stopped early, if it did. If the results cannot be saved, `may_wait`
    says whether the machines should stay for a resume.
    """
    lost = None
    if job and not job.collected:
        if not job.ending:
            _try(run, "stop the job", job.runner.stop)
        try:
            run.perform("collect", job.collect)
        except Exception as error:
            if may_wait():
                return _hold_for_resume(run, job, error)
            lost = error
    complete = bool(job and job.is_complete)
    outcome = outcomes.decide(run.row.kind, job and job.ending, complete, outcome)
    if outcome == outcomes.CANCELLED and pauses.is_paused(run.ledger, run.row):
        outcome = outcomes.PAUSED
    if lost:
        outcome = outcomes.without_results(outcome, lost)
        _note_lost_results(run)
    if job:
        job.close()
    # The outcome is final from here, whatever becomes of the cleanup.
    run.update(phase=Phase.CLEANING_UP, ended_at=run.ledger.db.clock, **vars(outcome))
    clean_up(run)


def save_results(run: Run) -> Exception | None:
    """Stop the job and collect from it, and return the error that prevented that, if any."""
    run.finalizing = True
    try:
        if job := _open_job(run):
            with contextlib.closing(job):
                job.runner.stop()
                job.collect()
    except Exception as error:
        return error
    return None


def is_job_running(run: Run) -> bool:
    """Whether the job has started and its machines report no end. Needs no lease."""
    try:
        job = _open_job(run)
        return bool(job and job.started and not job.ending and job.runner.poll() is None)
    except Exception:
        return False
    finally:
        if run.job:
            run.job.close()


def _note_lost_results(run: Run) -> None:
    run.lease.write(run.ledger.db.fact_update(run_owner(run.id), "results_lost", True))


def _open_job(run: Run) -> Job | None:
    attempt = run.open_attempt
    if attempt is None or attempt.job is None:
        return None
    if run.job is None or run.job.number != attempt.number:
        run.job = Job(run, attempt)
    return run.job


def _created(run: Run) -> bool:
    return any(row.run_id == run.id for row in run.steps.all()) or bool(run.ledger.children(run.id))


def _is_offline(run: Run) -> bool:
    """Whether the cloud is unreachable. Nothing could be deleted then, so waiting is free."""
    try:
        for row in run.steps.provisioned()[-1:]:
            run.steps.listing(run.steps.restore(row))
    except CloudError as error:
        return isinstance(error, TransientError)
    return False


def _hold_for_resume(run: Run, job: Job, error: BaseException) -> None:
    """Leave the machines for `grace`, so that a resume can go on with them."""
    if job.ending or isinstance(error, CollectError):
        did = "succeeded" if job.ending and job.ending.succeeded else "ended"
        what = f"The job {did}, but its results could not be saved"
    else:
        what = "Lost touch with the job"
    flag = " --simulate" * run.world.simulated
    fix = f"The machines stay for {job.request.spec.grace}: run `ebbtide resume {run.id}{flag}`."
    job.close()
    names = [f"{run.steps.restore(row).title} {row.name}" for row in run.steps.present()]
    run.update(outcome=Outcome.INTERRUPTED, reason=f"{what}: {error}\n{fix}", standing=names)
    run.listeners.event("cleanup-pending", {"standing": names})


def _try(run: Run, title: str, work: Callable[[], AttemptResult | None]) -> AttemptResult | None:
    """Do the work, and turn any error into a warning, so that the teardown still follows."""
    try:
        return run.perform(title, work)
    except Exception as error:
        run.listeners.warn(f"Could not {title}: {error}")
        return None
