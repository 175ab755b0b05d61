"""Lets one `scale` run serve those that wait behind it, so that a burst needs one process."""

import math
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any, NamedTuple
from uuid import UUID

from prefect.client.schemas.filters import FlowRunFilter
from prefect.context import FlowRunContext
from prefect.states import State

from ..spec.units import Duration


class Demand(NamedTuple):
    floor: int
    seconds: float


def waiting_behind() -> dict[UUID, Demand]:
    """The due runs of this deployment that differ from this one only in their demand."""
    context = FlowRunContext.get()
    if context is None or context.flow_run is None or context.flow_run.deployment_id is None:
        return {}
    ours = context.flow_run
    due = FlowRunFilter.model_validate(
        {
            "deployment_id": {"any_": [ours.deployment_id]},
            "state": {"name": {"any_": ["AwaitingConcurrencySlot", "Scheduled", "Late"]}},
            "expected_start_time": {"before_": datetime.now(UTC)},
        }
    )
    return {
        other.id: demand
        for other in context.client.read_flow_runs(flow_run_filter=due)
        if _target(other.parameters) == _target(ours.parameters)
        and (demand := _demand(other.parameters))
    }


def end_runs(flow_runs: Iterable[UUID], state: State[Any]) -> None:
    context = FlowRunContext.get()
    assert context
    for flow_run in flow_runs:
        context.client.set_flow_run_state(flow_run, state.fresh_copy(), force=True)


def _target(parameters: dict[str, Any]) -> tuple[Any, Any]:
    return parameters.get("name"), parameters.get("simulate")


def _demand(parameters: dict[str, Any]) -> Demand | None:
    """None for parameters that the run had better refuse by itself."""
    try:
        demand = Demand(int(parameters["min"]), Duration(parameters["duration"]).seconds)
    except (KeyError, TypeError, ValueError):
        return None
    return demand if demand.floor >= 1 and 0 < demand.seconds < math.inf else None
