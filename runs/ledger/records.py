"""The ledger's rows, as plain values."""

from dataclasses import dataclass
from typing import Any, Literal

from .states import Cleanup, EnvironmentState, Outcome, Phase, StepState

GROUP_KINDS = ("pipeline", "sweep", "group")
"""The kinds of run that have members, and no machines of their own."""


@dataclass(frozen=True)
class EnvironmentRow:
    id: str
    name: str
    slot: str | None
    """The spec's name while a kept environment is live. It is unique."""
    state: EnvironmentState
    run_id: str
    """Its latest run."""
    created_at: float
    expires_at: float | None
    public_key: str
    private_key: str
    """Encrypted with the passphrase."""
    request: dict[str, Any] | None
    """The request from which its steps were built, once a run has kept it."""
    holder: str | None
    """The process that has the lease, as `heartbeat.new_holder` writes it."""
    epoch: int
    """Rises whenever the lease changes hands. A write under an older epoch is refused."""
    heartbeat_at: float


@dataclass(frozen=True)
class StepRow:
    name: str
    environment: str
    number: int
    run_id: str
    """The run that created it, or empty once that run has kept it."""
    cloud: str
    kind: str
    role: str
    state: StepState
    fields: dict[str, Any]
    previous: dict[str, Any] | None
    """The fields to go back to, while a change is unfinished."""
    outputs: dict[str, Any] | None
    superseded: bool
    doubts: list[list[str]]
    """The type and name of each create that was cut off, and is not confirmed either way."""
    begun_at: float
    """When Pulumi was last asked to apply it."""


@dataclass(frozen=True)
class RunRow:
    id: str
    name: str
    kind: str
    environment: str
    inherited: bool
    """Its environment was there before it."""
    key: str | None
    """Starting a run with the same key resumes this one."""
    parent: str | None
    flow_run: str | None
    spec: dict[str, Any]
    labels: dict[str, str]
    options: dict[str, Any]
    grace: float
    phase: Phase
    cancel_asked: bool
    outcome: Outcome
    fault: Literal["input", "provision", "job"] | None
    reason: str | None
    cleanup: Cleanup
    standing: list[str]
    """What is left, or why that is not known, while cleanup is pending."""
    outputs: str | None
    endpoint: str | None
    timings: list[list[Any]]
    """The title and the seconds of each timed task."""
    created_at: float
    first_machine_at: float | None
    ended_at: float | None


@dataclass(frozen=True)
class AttemptRow:
    run_id: str
    number: int
    cloud: str
    location: str
    machine: str
    spot: bool
    request: dict[str, Any]
    job: int | None
    """Its number among the attempts that got their machines, or None if it got none."""
    ended_by: str | None
    detail: str | None
    exit_code: int | None
    started_at: float
    ended_at: float | None


@dataclass(frozen=True)
class ChargeRow:
    id: int
    run_id: str
    step: str
    cloud: str
    usd_hour: float | None
    """For one machine."""
    machines: int
    started_at: float
    ended_at: float | None


def member_key(group_id: str, name: str) -> str:
    """Return the `key` of the run that its group knows by that name, such as a pipeline step's."""
    return f"{group_id}/{name}"


def member_name(row: RunRow) -> str:
    """Return the name that `member_key` was given."""
    return (row.key or "").partition("/")[2]
