"""The shape of a run's summary. It is a plain dict, which docs/reference/commands.md describes."""

from typing import Literal, NotRequired, TypedDict


class AttemptSummary(TypedDict):
    cloud: str
    location: str
    machine: str
    accelerators: str | None
    spot: bool
    ended_by: str | None
    detail: str | None
    exit_code: int | None


class Timing(TypedDict):
    step: str
    seconds: float


class Summary(TypedDict):
    id: str
    name: str
    kind: str
    simulated: bool
    labels: dict[str, str]
    user: str | None
    outcome: Literal["running", "succeeded", "failed", "cancelled", "interrupted", "skipped"]
    active: bool
    reason: str | None
    warnings: list[str]
    cleanup: Literal["pending", "clean", "kept"]
    standing: list[str]
    outputs: str | None
    missing_outputs: list[str]
    metrics: dict[str, float | None]
    endpoint: str | None
    cost_usd: float | None
    usd_per_hour: float | None
    stopped: bool
    gpu_utilization: float | None
    gpu_utilization_now: float | None
    idle_cost_usd: float | None
    attempts: list[AttemptSummary]
    timings: list[Timing]
    environment: str
    expires_at: str | None
    overdue: bool
    flow_run: str | None
    created_at: str
    ended_at: str | None
    exit_code: int | None
    steps: NotRequired[list["Summary"]]
    """A pipeline's. Each has its name as `step`."""
    step: NotRequired[str]
    trials: NotRequired[list["Summary"]]
    """A sweep's or a group's. Each has its `parameters`."""
    parameters: NotRequired[dict[str, str]]
    best: NotRequired[str | None]
