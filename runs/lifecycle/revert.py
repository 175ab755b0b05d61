"""Reverts a kept environment to its configuration from before a run that did not succeed."""

from ...infra.errors import CloudError
from ...infra.request import LaunchRequest
from ...infra.step import Change, SharedStep
from ..environment.dry_run import PlannedChange, planned_changes
from ..environment.scaling import floor_lock, forget_floor, with_floor
from ..ledger.locks import locked
from ..ledger.states import EnvironmentState
from .run import Run


def revert_changes(run: Run) -> None:
    """Apply the owner's configuration again to each step that this run changed.

    It is safe to repeat, creates no missing step, and stops at a change that would lose data.
    """
    environment = run.environment
    if environment.state != EnvironmentState.LIVE or not (stored := environment.request):
        return
    with locked(run.ledger.db, floor_lock(run.lease.environment_id)):
        kept = LaunchRequest.model_validate(stored)
        kept = with_floor(run.ledger, kept) or kept
        reconciler = run.reconciler(kept)
        reconciler.revert_unfinished()
        began = run.row.created_at
        changed = {row.role for row in run.steps.present() if row.begun_at >= began}
        # Each step's fields follow from the outputs of those before it, so one at a time.
        while changed and (found := _next(run, kept, changed)):
            changed.remove(found.step.role)
            try:
                reconciler.apply(found.step)
            except CloudError:
                reconciler.revert_unfinished()
                raise
            forget_floor(run.ledger, kept.environment)


def _next(run: Run, kept: LaunchRequest, roles: set[str]) -> PlannedChange | None:
    """Nodes that the run added go last, and in reverse: a machine before its disk."""
    shrinking = None
    for found in planned_changes(run.steps, kept):
        if isinstance(found.step, SharedStep):
            continue
        if found.change in (None, Change.REPLACE):
            return None
        if found.change is Change.NONE or found.step.role not in roles:
            continue
        if found.change is not Change.SHRINK:
            return found
        shrinking = found
    return shrinking
