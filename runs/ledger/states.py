"""The states that the ledger records, and the changes of state that are allowed.

The values are stored, and appear in JSON, so they never change.
docs/development/architecture.md has a diagram.
"""

from collections.abc import Mapping
from enum import StrEnum


class Phase(StrEnum):
    """How far a run has come."""

    WORKING = "working"
    CLEANING_UP = "tidying"
    """The outcome is final and the results are saved. Any guard may finish the cleanup."""
    SETTLED = "settled"


class Outcome(StrEnum):
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"
    INTERRUPTED = "interrupted"
    """The job waits for a resume, or a guard has ended it because none came."""


class Cleanup(StrEnum):
    PENDING = "pending"
    CLEAN = "clean"
    KEPT = "kept"


class EnvironmentState(StrEnum):
    LIVE = "live"
    ENDING = "ending"
    """It is to be torn down, which any guard does at once."""
    ENDED = "ended"


class StepState(StrEnum):
    APPLYING = "applying"
    APPLIED = "standing"
    DESTROYING = "destroying"
    DESTROYED = "gone"


State = Phase | Outcome | Cleanup | EnvironmentState | StepState

# From each state, where it may go. A move towards teardown is allowed from anywhere, so that no
# mistake here can keep a machine billing.
TRANSITIONS: dict[State, set[State]] = {
    Phase.WORKING: {Phase.CLEANING_UP},
    Phase.CLEANING_UP: {Phase.SETTLED},
    Phase.SETTLED: {Phase.WORKING, Phase.CLEANING_UP},  # a resume; `down` on what it kept
    Outcome.RUNNING: {Outcome.SUCCEEDED, Outcome.FAILED, Outcome.CANCELLED, Outcome.INTERRUPTED},
    Outcome.INTERRUPTED: {Outcome.RUNNING, Outcome.SUCCEEDED, Outcome.FAILED, Outcome.CANCELLED},
    Outcome.FAILED: {Outcome.RUNNING},
    Outcome.CANCELLED: {Outcome.RUNNING},
    Outcome.SUCCEEDED: set(),
    Cleanup.PENDING: {Cleanup.CLEAN, Cleanup.KEPT},
    Cleanup.KEPT: {Cleanup.PENDING, Cleanup.CLEAN},
    Cleanup.CLEAN: {Cleanup.PENDING},
    EnvironmentState.LIVE: {EnvironmentState.ENDING},
    EnvironmentState.ENDING: {EnvironmentState.ENDED},
    EnvironmentState.ENDED: {EnvironmentState.LIVE, EnvironmentState.ENDING},  # a resume; a recheck
    StepState.APPLYING: {StepState.APPLIED, StepState.DESTROYING},
    StepState.APPLIED: {StepState.APPLYING, StepState.DESTROYING},
    StepState.DESTROYING: {StepState.DESTROYED},
    StepState.DESTROYED: {StepState.DESTROYING},
}


class TransitionError(RuntimeError):
    """A change of state that `TRANSITIONS` does not allow, which is a bug in ebbtide."""


def check_transitions(row: object, changes: Mapping[str, object]) -> None:
    """Raise unless each state among the changes may follow the one that the row has."""
    for column, new in changes.items():
        old = getattr(row, column)
        if (
            isinstance(old, State)
            and isinstance(new, str)
            and new != old
            and new not in TRANSITIONS[old]
        ):
            raise TransitionError(f"{type(old).__name__} cannot go from {old} to {new}.")
