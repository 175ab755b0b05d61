"""Lets one `scale` run serve those that wait behind it, so that a burst needs one process."""

import math
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any, NamedTuple
from uuid import UUID

from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import FlowRun, State
from prefect.context import FlowRunContext

from ...infra.local.polling import poll_until
from ...spec.models.units import Duration


class ScaleDemand(NamedTuple):
    floor: int
    seconds: float


def waiting_behind(timeout: float = 0) -> dict[UUID, ScaleDemand]:
    """The due runs that wait for this run's slot, and differ from it only in their demand."""
    context = FlowRunContext.get()
    ours = context and context.flow_run
    if not (ours and ours.state):
        return {}
    if not ours.state.state_details.deployment_concurrency_lease_id:
        return {}  # nothing keeps the others from starting by themselves
    return poll_until(lambda: _due(ours), every=1, timeout=timeout)


def _due(ours: FlowRun) -> dict[UUID, ScaleDemand]:
    due = FlowRunFilter.model_validate(
        {
            "deployment_id": {"any_": [ours.deployment_id]},
            "state": {"name": {"any_": ["AwaitingConcurrencySlot", "Scheduled", "Late"]}},
            "expected_start_time": {"before_": datetime.now(UTC)},
        }
    )
    return {
        other.id: demand
        for other in get_client(sync_client=True).read_flow_runs(flow_run_filter=due)
        if _target(other.parameters) == _target(ours.parameters)
        and (demand := _demand(other.parameters))
    }


def end_runs(flow_runs: Iterable[UUID], state: State[Any]) -> None:
    for flow_run in flow_runs:
        get_client(sync_client=True).set_flow_run_state(flow_run, state.fresh_copy(), force=True)


def _target(parameters: dict[str, Any]) -> tuple[Any, Any]:
    return parameters.get("name"), parameters.get("simulate")


def _demand(parameters: dict[str, Any]) -> ScaleDemand | None:
    """Return the run's demand. None if it is invalid, so that the run starts and reports that."""
    try:
        demand = ScaleDemand(int(parameters["min"]), Duration(parameters["duration"]).seconds)
    except (KeyError, TypeError, ValueError):
        return None
    return demand if demand.floor >= 1 and 0 < demand.seconds < math.inf else None
