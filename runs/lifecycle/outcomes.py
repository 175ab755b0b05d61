"""Decides a run's outcome, and whether its environment is kept, reverted or destroyed."""

from dataclasses import dataclass
from typing import Literal

from ...infra.errors import CloudError
from ...jobs.runner import AttemptResult, JobError, UnusableError
from ...spec.errors import SpecError
from ..ledger.records import GROUP_KINDS, RunRow
from ..ledger.states import Outcome


@dataclass(frozen=True)
class RunOutcome:
    outcome: Outcome
    reason: str | None = None
    fault: Literal["input", "provision", "job"] | None = None


CANCELLED = RunOutcome(Outcome.CANCELLED, "It was cancelled.")
PAUSED = RunOutcome(Outcome.CANCELLED, "It was paused in Prefect.")
ABANDONED = RunOutcome(Outcome.INTERRUPTED, "Its flow died, and nothing resumed it within grace.")
NO_JOB = RunOutcome(
    Outcome.FAILED, "No job ran: the flow left the run's block before one had ended.", "job"
)


def decide(
    kind: str, ending: AttemptResult | None, complete: bool, stopped: RunOutcome | None
) -> RunOutcome:
    """Decide a run's outcome.

    `ending` is that of the job's last command, and `complete` says that no other was to follow.
    `stopped` is why the flow did not get to its end, if it did not.
    """
    if ending is None:
        return stopped or (RunOutcome(Outcome.SUCCEEDED) if kind in GROUP_KINDS else NO_JOB)
    unfinished = ending.by == "preempted" or (ending.succeeded and not complete)
    return stopped if stopped and unfinished else from_ending(ending)


def from_ending(ending: AttemptResult) -> RunOutcome:
    if ending.succeeded:
        return RunOutcome(Outcome.SUCCEEDED)
    if ending.by == "cancel":
        return CANCELLED
    if ending.by == "preempted":
        return RunOutcome(Outcome.FAILED, f"{ending.reason}, and max_recoveries is used up.", "job")
    return RunOutcome(Outcome.FAILED, ending.reason, "job")


def from_error(error: BaseException, *, created: bool, provisioned: bool) -> RunOutcome:
    if not isinstance(error, Exception):
        return CANCELLED
    if isinstance(error, SpecError) and not created:
        return RunOutcome(Outcome.FAILED, str(error), "input")
    expected = isinstance(error, CloudError | JobError | SpecError)
    reason = str(error) if expected else f"{type(error).__name__}: {error}"
    unprovisioned = not provisioned and not isinstance(error, JobError)
    provision = unprovisioned or isinstance(error, UnusableError)
    return RunOutcome(Outcome.FAILED, reason, "provision" if provision else "job")


def without_results(outcome: RunOutcome, error: Exception) -> RunOutcome:
    if outcome.outcome == Outcome.SUCCEEDED:
        return RunOutcome(
            Outcome.FAILED, f"The job succeeded, but its results are lost: {error}", "job"
        )
    reason = f"{outcome.reason}\nIts results could not be saved: {error}"
    return RunOutcome(outcome.outcome, reason, outcome.fault)


def disposal(row: RunRow, teardown: str) -> Literal["keep", "undo", "destroy"]:
    """Decide what becomes of the environment. `undo` reverts only this run's own changes."""
    if teardown == "always":
        return "destroy"
    if row.outcome == Outcome.SUCCEEDED:
        return "destroy" if teardown == "on_success" else "keep"
    # A failed job's machine is kept to be looked into. A service that never worked is not.
    if row.outcome == Outcome.FAILED and row.fault == "job" and row.kind == "train":
        return "keep"
    return "undo" if row.inherited else "destroy"
