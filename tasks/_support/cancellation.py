"""Makes a flow whose run was cancelled end as Cancelled, where Prefect would call it Failed."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from prefect.client.orchestration import get_client
from prefect.client.schemas.objects import FlowRun, State
from prefect.context import FlowRunContext
from prefect.exceptions import CancelledRun
from prefect.states import Cancelled

P = ParamSpec("P")
T = TypeVar("T")


def cancelled_run(message: str) -> CancelledRun:
    """Return the error to raise in the user's flow. If it leaves the flow, that is Cancelled."""
    context = FlowRunContext.get()
    if context and context.flow and _mark_cancelled not in context.flow.on_failure_hooks:
        context.flow.on_failure_hooks = [_mark_cancelled, *context.flow.on_failure_hooks]
    return CancelledRun(message)


def mark_cancelled(flow_run_id: str | None, message: str) -> None:
    """Set the flow run to Cancelled after a signal, which Prefect would call a crash."""
    context, state = FlowRunContext.get(), Cancelled(message=message)
    if context and context.flow_run:
        context.flow_run.state = state
    with contextlib.suppress(Exception):  # a server that is down changes nothing about the run
        if flow_run_id:
            get_client(sync_client=True).set_flow_run_state(flow_run_id, state, force=True)


def raise_if_paused() -> None:
    """Leave a flow run that a person has paused in that state, for Resume."""
    if context := FlowRunContext.get():
        context.flow_run_suspension_request.raise_if_requested()


def _mark_cancelled(flow: Any, flow_run: FlowRun, state: State[Any]) -> None:
    if f"{CancelledRun.__name__}: " in (state.message or ""):
        flow_run.state = Cancelled(message=(state.message or "").rpartition(": ")[2])
        get_client(sync_client=True).set_flow_run_state(flow_run.id, flow_run.state, force=True)


def ends_cancelled(function: Callable[P, T]) -> Callable[P, T]:
    """For the built-in flows: go to Cancelled directly, so that no automation sees a failure."""

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> Any:
        try:
            return function(*args, **kwargs)
        except CancelledRun as error:
            return Cancelled(message=str(error))

    return wrapper
