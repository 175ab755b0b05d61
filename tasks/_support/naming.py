"""Makes a run easy to find among Prefect's flow runs."""

import contextlib

import coolname.data
from prefect.client.orchestration import get_client
from prefect.context import FlowRunContext


def name_flow_run(run_id: str) -> None:
    """Tag the flow run with the run's id, and name it so too unless someone has chosen a name."""
    context = FlowRunContext.get()
    if not (context and context.flow and (flow_run := context.flow_run)):
        return
    is_unnamed = context.flow.flow_run_name is None and is_generated(flow_run.name)
    name, tags = run_id if is_unnamed else flow_run.name, sorted({*flow_run.tags, run_id})
    with contextlib.suppress(Exception):  # a server that is down changes nothing about the run
        get_client(sync_client=True).update_flow_run(flow_run.id, name=name, tags=tags)
        flow_run.name = name


def rename_flow_run(name: str) -> None:
    context = FlowRunContext.get()
    if context and context.flow_run:
        get_client(sync_client=True).set_flow_run_name(context.flow_run.id, name)


def is_generated(name: str) -> bool:
    """Whether Prefect may have made the name up. It keeps no record of that."""
    first, _, second = name.partition("-")
    return first in _words("adj_any") and second in _words("subj")


def _words(title: str) -> set[str]:
    listed = coolname.data.config.get(title, {})
    return {
        *listed.get("words", ()),
        *(w for part in listed.get("lists", ()) for w in _words(part)),
    }
