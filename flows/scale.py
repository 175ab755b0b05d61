"""The flow that raises an autoscaler's floor."""

from dataclasses import asdict
from typing import Any

from prefect import flow, get_run_logger

from ..runs import scaling
from ..runs.ledger import Ledger
from ..spec.units import Duration
from ..tasks.lifecycle import choose_world
from ..tasks.steps import as_tasks


@flow(name="scale", flow_run_name="{name} to {min}", persist_result=False)
def scale(
    name: str, min: int, duration: str = "30m", simulate: bool = False
) -> list[dict[str, Any]]:
    """Raise an autoscaler's floor for a time. Safe to repeat: the highest live demand holds.

    Args:
        name: The spec's name, or a run's id.
        min: The floor, as an absolute number. The spec's max caps it.
        duration: How long it holds, such as 30m.
        simulate: Act on simulated runs.
    """
    world = choose_world(simulate)
    seconds = Duration(duration).seconds
    found = as_tasks(world)("scale", lambda: scaling.scale(Ledger(world), name, min, seconds))
    for scaled in found:
        get_run_logger().info("%s", scaled)
    return [asdict(scaled) for scaled in found]
