"""Deletes the reaper's old flow runs that had nothing to do, which would fill Prefect's lists."""

import contextlib
from datetime import UTC, datetime, timedelta

from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import FlowRunFilter
from prefect.context import FlowRunContext

_TAG = "nothing-to-do"
_SHOWN_FOR = timedelta(minutes=15)


def forget_quiet_passes() -> None:
    """Tag this pass as quiet, and delete the older quiet passes of its deployment."""
    context = FlowRunContext.get()
    if not (context and (ours := context.flow_run) and ours.deployment_id):
        return
    older = FlowRunFilter.model_validate(
        {
            "deployment_id": {"any_": [ours.deployment_id]},
            "tags": {"all_": [_TAG]},
            "state": {"type": {"any_": ["COMPLETED"]}},
            "start_time": {"before_": datetime.now(UTC) - _SHOWN_FOR},
        }
    )
    with contextlib.suppress(Exception):  # another pass may have been first
        client = get_client(sync_client=True)
        client.update_flow_run(ours.id, tags=[*ours.tags, _TAG])
        for each in client.read_flow_runs(flow_run_filter=older):
            client.delete_flow_run(each.id)
