"""The flow that ends what dead runs and expired environments have left."""

from dataclasses import asdict
from typing import Any

from prefect import flow, get_run_logger
from prefect.events import emit_event

from ..infra.world import open_world
from ..runs.ledger import Ledger
from ..runs.reaper import Reaping
from ..tasks.steps import as_tasks


class StillBillingError(Exception):
    pass


@flow(name="reap", persist_result=False)
def reap(real: bool = True, simulated: bool = True, dry_run: bool = False) -> list[dict[str, Any]]:
    """End dead runs and expired environments, then sweep the clouds by label.

    Args:
        real: Cover the real clouds.
        simulated: Cover the simulator.
        dry_run: Only say what would be done.
    """
    found: list[dict[str, Any]] = []
    for simulate in [flag for flag, wanted in ((False, real), (True, simulated)) if wanted]:
        world = open_world(simulate)
        title = "reap simulated" if simulate else "reap"
        reaping = as_tasks(world)(title, Reaping(Ledger(world), dry_run).reap)
        found += [asdict(entry) | {"simulated": simulate} for entry in reaping.entries]
    for entry in found:
        get_run_logger().info("%s: %s (%s)", entry["subject"], entry["action"], entry["why"])
    if pending := [f"{e['subject']}: {e['why']}" for e in found if e["action"] == "pending"]:
        resource = {"prefect.resource.id": "ebbtide.reaper"}
        emit_event("ebbtide.cleanup-pending", resource, payload={"standing": pending})
        raise StillBillingError("\n".join(pending))
    return found
