"""Makes Prefect's Pause, Cancel and Delete reach a run whose job is under way.

Prefect acts on a pause only between two tasks, on a cancel only if a worker started the flow, and
on a delete not at all.
"""

import contextlib
from typing import Any
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas.objects import FlowRun, State
from prefect.context import FlowRunContext
from prefect.exceptions import ObjectNotFound

from ...runs.ledger import Ledger, pauses
from ...runs.ledger.states import Phase
from ...runs.lifecycle.run import Run
from ...runs.reporting.summary import has_flow


def follow_buttons(run: Run, context: FlowRunContext, client: SyncPrefectClient) -> None:
    """Record in the ledger what a person has asked of the flow run."""
    if not context.flow_run or not run.is_active or run.row.cancel_asked:
        return
    if context.flow_run_suspension_request.is_requested():
        pauses.ask(run.ledger, run.id)
    elif _is_unwanted(client, context.flow_run):
        run.ledger.ask_cancel(run.id)


def cancel_abandoned(ledger: Ledger) -> None:
    """Cancel each run whose process is dead, and whose flow run has been cancelled since."""
    for environment in ledger.open_environments():
        row = ledger.run(environment.run_id)
        if (
            row.flow_run
            and row.phase == Phase.WORKING
            and not has_flow(environment, ledger.db.now())
        ):
            with contextlib.suppress(Exception):  # it still ends when its grace runs out
                flow_run = get_client(sync_client=True).read_flow_run(UUID(row.flow_run))
                if _is_cancelled(flow_run.state):
                    ledger.ask_cancel(row.id)


def _is_cancelled(state: State[Any] | None) -> bool:
    return bool(state and (state.is_cancelling() or state.is_cancelled()))


def _is_unwanted(client: SyncPrefectClient, flow_run: FlowRun) -> bool:
    try:
        state = client.read_flow_run(flow_run.id).state
    except ObjectNotFound:
        # This raises too for a proxy's 404, or a server that has lost its database. Neither
        # means that someone deleted the flow run, so neither stops a job.
        client.read_flow(flow_run.flow_id)
        return True
    return _is_cancelled(state)
