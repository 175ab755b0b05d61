"""Ending a run: stop the job, save its results, record the outcome, and only then clean up."""

import math
from collections.abc import Callable

from ..infra.cloud import Request
from ..infra.errors import CloudError, TransientError
from ..jobs.runner import CollectError, Ending
from ..spec.pipeline import PipelineSpec
from . import limits, verdicts
from .job import Job
from .locks import locked
from .run import Run
from .scaling import apply_floor, floor_lock
from .schema import demands, runs
from .teardown import tear_down
from .verdicts import Verdict


def conclude(run: Run, error: BaseException | None) -> None:
    """End the run whose flow is at its end or met `error`. Safe to repeat."""
    run.winding_up = True
    if run.row.phase == "working":
        if error and not isinstance(error, Exception):
            run.ledger.ask_cancel(run.id)  # so that the watchdog finishes at once if we cannot
        job = _open_job(run)
        if job and _worth_waiting(run, error):
            return _park(run, job, error)
        verdict = error and verdicts.from_error(
            error, created=_created(run), provisioned=bool(job) or run.row.kind == "pipeline"
        )
        try:
            _judge(run, job, verdict, patient=not run.row.cancel_asked)
        except CollectError as failure:
            assert job
            return _park(run, job, failure)
    tidy(run)


def rescue(run: Run) -> None:
    """End a run whose flow is gone, saving what can be saved."""
    run.winding_up = True
    if run.row.phase == "working":
        job = _open_job(run)
        if job:
            _try(run, "open the firewall", lambda: job.cloud.admit(job.request, job.builder))
        if job and not job.ending and (ending := _try(run, "ask the job", job.runner.peek)):
            job.end(ending)
        asked = run.row.cancel_asked or run.environment.state == "ending"
        _judge(run, job, verdicts.CANCELLED if asked else verdicts.ABANDONED, patient=False)
    tidy(run)


def _record(run: Run, verdict: Verdict) -> None:
    """The outcome is final from here, whatever becomes of the cleanup."""
    run.update(phase="tidying", ended_at=run.ledger.db.clock, **vars(verdict))


def tidy(run: Run) -> None:
    """Keep the environment, undo this run's changes to it or destroy it, and record which."""
    row, spec = run.row, run.spec
    if attempt := run.open_attempt:
        if not attempt.ended_by:
            by = "cancel" if row.outcome == "cancelled" else "error"
            run.update_attempt(attempt.number, ended_by=by, detail=row.reason)
        run.update_attempt(attempt.number, ended_at=run.ledger.db.clock)
    if run.environment.state != "live" or isinstance(spec, PipelineSpec):
        return _destroy(run)
    if row.phase == "settled":
        return None
    disposal = verdicts.disposal(row, spec.teardown)
    budget = limits.seconds_of_budget(run.ledger, run.id, spec.max_cost)
    built = [attempt for attempt in run.ledger.attempts(run.id) if attempt.job]
    if disposal == "keep" and built and budget > 0 and spec.keep_for:
        return _keep(run, Request.model_validate(built[-1].request), spec.keep_for.seconds, budget)
    return _undo(run) if row.inherited and disposal != "destroy" else _destroy(run)


def _open_job(run: Run) -> Job | None:
    attempt = run.open_attempt
    if attempt is None or attempt.job is None:
        return None
    if run.job is None or run.job.number != attempt.number:
        run.job = Job(run, attempt)
    return run.job


def _created(run: Run) -> bool:
    return any(row.run_id == run.id for row in run.steps.all()) or bool(run.ledger.children(run.id))


def _worth_waiting(run: Run, error: BaseException | None) -> bool:
    """Hours of training are not thrown away because this worker cannot reach something now."""
    row = run.row
    waits = isinstance(error, CollectError | TransientError)
    return waits and row.kind == "train" and not row.cancel_asked


def _park(run: Run, job: Job, error: BaseException | None) -> None:
    """Leave the machines for `grace`, so that a resume can go on with them."""
    if isinstance(error, CollectError):
        did = "succeeded" if job.ending and job.ending.succeeded else "ended"
        what = f"The job {did}, but its results could not be saved"
    else:
        what = "Lost touch with the job"
    cure = f"The machines stay for {job.request.spec.grace}: run `ebbtide resume {run.id}`."
    job.close()
    names = [f"{run.steps.restore(row).title} {row.name}" for row in run.steps.present()]
    run.update(outcome="interrupted", reason=f"{what}: {error}\n{cure}", standing=names)
    run.audience.event("cleanup-pending", {"standing": names})


def _judge(run: Run, job: Job | None, verdict: Verdict | None, *, patient: bool) -> None:
    """The job's own ending outranks `verdict`, which says why we came to stop it."""
    if job and job.ending and (job.ending.by != "preempted" or not verdict):
        verdict = verdicts.from_ending(job.ending)
    verdict = verdict or Verdict("succeeded")
    if job and not job.collected:
        verdict = _save(run, job, verdict, patient=patient)
    if job:
        job.close()
    _record(run, verdict)


def _save(run: Run, job: Job, verdict: Verdict, *, patient: bool) -> Verdict:
    if not job.ending:
        _try(run, "stop the job", job.runner.stop)
    try:
        run.perform("collect", job.collect)
    except Exception as error:
        if patient and job.ending and isinstance(error, CollectError):
            raise
        if verdict.outcome == "succeeded":
            return Verdict("failed", f"The job succeeded, but its results are lost: {error}", "job")
        reason = f"{verdict.reason}\nIts results could not be saved: {error}"
        return Verdict(verdict.outcome, reason, verdict.fault)
    return verdict


def _try(run: Run, title: str, work: Callable[[], Ending | None]) -> Ending | None:
    """Nothing that goes wrong on the way may stand between a run and its teardown."""
    try:
        return run.perform(title, work)
    except Exception as error:
        run.audience.warn(f"Could not {title}: {error}")
        return None


def _keep(run: Run, request: Request, keep_for: float, budget: float) -> None:
    seconds = min(keep_for, budget)
    expires_at = run.ledger.db.now() + seconds if seconds < math.inf else None
    run.update_environment(expires_at=expires_at, request=request.model_dump(mode="json"))
    run.steps.hand_to_environment()
    _settle(run, "kept")
    if run.ledger.db.rows(demands.select().where(demands.c.environment == request.environment)):
        # This run may have applied an older floor over one that `scale` set meanwhile.
        _try(run, "apply the floor", lambda: _reapply_floor(run))


def _reapply_floor(run: Run) -> None:
    apply_floor(run.ledger, run.lease.environment_id, force=True)


def _undo(run: Run) -> None:
    own = [row for row in run.steps.all() if row.run_id == run.id]
    standing = run.perform("undo", lambda: tear_down(run.steps, own, whole=False)) if own else []
    if stored := run.environment.request:
        try:
            run.site(Request.model_validate(stored)).revert_unfinished()
        except CloudError as error:
            run.update(reason=f"{run.row.reason}\nIt could not be put back as it was: {error}")
    if standing:
        return _leave_pending(run, standing)
    return _settle(run, "kept") if run.steps.present() else _destroy(run)


def _destroy(run: Run) -> None:
    environment_id = run.lease.environment_id
    # Under the lock, so that a `scale` in flight ends first and a later one sees the intent.
    with locked(run.ledger.db, floor_lock(environment_id)):
        run.update_environment(state="ending", slot=None)
    run.update(phase="tidying", cleanup="pending")
    rows = run.steps.all()
    standing = (
        run.perform("teardown", lambda: tear_down(run.steps, rows, whole=True)) if rows else []
    )
    if standing:
        return _leave_pending(run, standing)
    with run.lease.write() as connection:
        ours = runs.c.environment == environment_id
        connection.execute(runs.update().where(ours).values(cleanup="clean", endpoint=None))
        connection.execute(demands.delete().where(demands.c.environment == environment_id))
    _settle(run, "clean")
    run.update_environment(state="ended", request=None)


def _settle(run: Run, cleanup: str) -> None:
    run.update(phase="settled", cleanup=cleanup, standing=[])


def _leave_pending(run: Run, standing: list[str]) -> None:
    run.update(cleanup="pending", standing=standing)
    run.audience.event("cleanup-pending", {"standing": standing})
