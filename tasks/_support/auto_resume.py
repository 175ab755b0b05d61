"""Tells a flow run that an automation started again from one that a person retried."""

from itertools import takewhile

from prefect.client.orchestration import get_client
from prefect.context import FlowRunContext

REVIVED = "AwaitingResume"
"""The name of the state in which the automation reschedules a dead run."""


def is_auto_resumed() -> bool:
    context = FlowRunContext.get()
    if context is None or context.flow_run is None:
        return False
    states = get_client(sync_client=True).read_flow_run_states(context.flow_run.id)
    newest_first = sorted(states, key=lambda state: state.timestamp, reverse=True)
    this_try = takewhile(lambda state: not (state.is_final() or state.is_paused()), newest_first)
    return any(state.name == REVIVED for state in this_try)
