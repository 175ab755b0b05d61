"""Keeps, reverts or destroys a run's environment, once the run's outcome is final."""

import shutil
from collections.abc import Sequence

from pydantic import ValidationError

from ...infra.errors import CloudError
from ...infra.request import LaunchRequest
from ...jobs.workdir.packaging import PACKED_WORKDIR
from ..environment import networks
from ..environment.scaling import apply_floor, floor_lock, has_demands
from ..environment.teardown import tear_down, unconfirmed_creates
from ..ledger import budget, team_budget
from ..ledger.locks import locked
from ..ledger.queries import run_owner
from ..ledger.records import RunRow, StepRow
from ..ledger.schema import demands, runs
from ..ledger.states import Cleanup, EnvironmentState, Outcome, Phase, StepState
from . import limits, outcomes, power, retention
from .revert import revert_changes
from .run import Run
from .ssh_keys import key_folder


class CleanupPendingError(Exception):
    """A teardown could not confirm that everything is gone."""

    def __init__(self, left: list[str]) -> None:
        super().__init__(left)
        self.left = left

    def __str__(self) -> str:
        return "\n".join(["Something may still be billing:", *self.left])


def clean_up(run: Run) -> None:
    row = run.row
    _dispose(run, row)
    # After the teardown, so that the cost is whole.
    if row.phase == Phase.CLEANING_UP and row.outcome != Outcome.CANCELLED:
        _announce(run, row)


def _announce(run: Run, row: RunRow) -> None:
    """Report the outcome once, however often the teardown is tried. An event may start a run."""
    ledger, owner = run.ledger, run_owner(run.id)
    if ledger.fact(owner, "announced") != row.ended_at:
        # Without the lease, which may have gone to another run with the machines.
        ledger.db.write(ledger.db.fact_update(owner, "announced", row.ended_at))
        event = "succeeded" if row.outcome == Outcome.SUCCEEDED else "failed"
        run.listeners.event(event, {"reason": row.reason})


def _dispose(run: Run, row: RunRow) -> None:
    # Policy is read from the stored fields, since a newer ebbtide's spec may not open here.
    (run.world.root / "runs" / run.id / PACKED_WORKDIR).unlink(missing_ok=True)
    if attempt := run.open_attempt:
        if not attempt.ended_by:
            by = "cancel" if row.outcome == Outcome.CANCELLED else "error"
            run.update_attempt(attempt.number, ended_by=by, detail=row.reason)
        run.update_attempt(attempt.number, ended_at=run.ledger.db.clock)
    if row.parent:
        run.lease.write(budget.release(row.key))
    throwaway = row.spec.get("teardown", "always") == "always"
    if throwaway or run.environment.state != EnvironmentState.LIVE:
        return None if run.hand_over() else _destroy(run)
    if row.phase == Phase.SETTLED:
        return None
    disposal = outcomes.disposal(row, row.spec["teardown"])
    seconds = limits.seconds_of_budget(run.ledger, run.id, row.spec["max_cost"])
    built = [attempt for attempt in run.ledger.attempts(run.id) if attempt.job]
    if disposal == "keep" and built and seconds > 0:
        return _keep(run, LaunchRequest.model_validate(built[-1].request))
    return _revert(run) if row.inherited and disposal != "destroy" else _destroy(run)


def _keep(run: Run, request: LaunchRequest) -> None:
    retention.keep(run, request)
    # A create that a failed attempt gave up on may still turn into a machine.
    unconfirmed = [
        row for row in run.steps.all() if row.state == StepState.DESTROYED and row.doubts
    ]
    if not _tear_down(run, "confirm", unconfirmed, whole=False):
        return
    run.steps.hand_to_environment()
    _settle(run, Cleanup.KEPT)
    if has_demands(run.ledger, request.environment):
        try:
            # This run may have applied an older floor over one that `scale` set meanwhile.
            apply_floor(run.ledger, request.environment, force=True)
        except CloudError as error:
            run.listeners.warn(f"Could not move the autoscaler's floor: {error}")


def _revert(run: Run) -> None:
    own = [row for row in run.steps.all() if row.run_id == run.id]
    cleared = _tear_down(run, "undo", own, whole=False)
    try:
        revert_changes(run)
    except (CloudError, ValidationError) as error:
        run.update(reason=f"{run.row.reason}\nIt could not be put back as it was: {error}")
    retention.bill_owner(run)
    power.note_stops(run)
    # A revert leaves one generation unused: the old one, or a new one that failed.
    spare = [row for row in run.steps.present() if row.superseded or row.run_id == run.id]
    cleared = cleared and _tear_down(run, "retire", spare, whole=False)
    if cleared and run.steps.present():
        _settle(run, Cleanup.KEPT)
    elif cleared:
        _destroy(run)


def _destroy(run: Run) -> None:
    environment_id = run.lease.environment_id
    # Under the lock, so that a `scale` in flight ends first and a later one sees the intent.
    with locked(run.ledger.db, floor_lock(environment_id)):
        run.update_environment(state=EnvironmentState.ENDING, slot=None)
    run.update(phase=Phase.CLEANING_UP, cleanup=Cleanup.PENDING)
    shutil.rmtree(key_folder(run.world, environment_id), ignore_errors=True)
    if run.row.spec.get("idle_timeout"):
        power.note_stops(run)
    if not _tear_down(run, "teardown", run.steps.all(), whole=True):
        return
    ours = runs.update().where(runs.c.environment == environment_id)
    run.lease.write(
        ours.values(cleanup=Cleanup.CLEAN, endpoint=None),
        demands.delete().where(demands.c.environment == environment_id),
    )
    _settle(run, Cleanup.CLEAN)
    run.update_environment(state=EnvironmentState.ENDED, request=None)


def _tear_down(run: Run, title: str, rows: Sequence[StepRow], *, whole: bool) -> bool:
    """Tear these steps down. What is left is recorded, and cleanup is then pending."""

    def work() -> None:
        left = tear_down(run.steps, rows, whole=whole)
        for network in networks.unneeded(run.steps):
            left += networks.leave(run.steps, network)
        if left:
            raise CleanupPendingError(left)

    try:
        if rows or networks.unneeded(run.steps):
            run.perform(title, work)
    except CleanupPendingError as error:
        run.update(cleanup=Cleanup.PENDING, standing=error.left)
        run.listeners.event("cleanup-pending", {"standing": error.left})
        return False
    for resource in unconfirmed_creates(run.steps, rows):
        run.listeners.warn(
            f"Pulumi was killed while it created {resource}, a type that ebbtide cannot list. "
            "Check that it does not exist."
        )
    return True


def _settle(run: Run, cleanup: Cleanup) -> None:
    run.lease.write(team_budget.release(run.id))
    run.update(phase=Phase.SETTLED, cleanup=cleanup, standing=[])
