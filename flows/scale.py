"""The flow that raises an autoscaler's floor."""

from dataclasses import asdict
from functools import partial
from typing import Any

from prefect import flow, get_run_logger
from prefect.runtime import flow_run
from prefect.states import Completed, Failed

from ..runs.environment import scaling
from ..runs.ledger import Ledger
from ..spec.errors import SpecError
from ..spec.models.units import Duration
from ..tasks._support.naming import rename_flow_run
from ..tasks._support.opening import choose_world, spec_name
from ..tasks._support.scale_coalescing import ScaleDemand, end_runs, waiting_behind
from ..tasks._support.task import as_tasks

# A server turns the events of a burst into runs one by one, so the rest may still be coming.
_LINGER_SECONDS = 8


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
    ledger = Ledger(choose_world(simulate))
    name = spec_name(ledger, name)
    own, waiting = ScaleDemand(min, Duration(duration).seconds), waiting_behind()
    try:
        found = _apply(ledger, name, {own, *waiting.values()})
    except SpecError as error:
        if own in waiting.values():  # nothing of that name can scale, whatever the floor
            end_runs(waiting, Failed(message=str(error)))
        raise
    merged = Completed(name="Merged", message=f"The run {flow_run.get_id()} took its demand.")
    end_runs(waiting, merged)
    while waiting := waiting_behind(_LINGER_SECONDS):
        found = _apply(ledger, name, set(waiting.values()))
        end_runs(waiting, merged)
    if capped := [each.floor for each in found if each.floor is not None and each.floor < min]:
        get_run_logger().warning("The spec's max is %d, so the floor is not %d.", capped[0], min)
        rename_flow_run(f"{name} to its max, {capped[0]}")
    return [asdict(scaled) for scaled in found]


def _apply(ledger: Ledger, name: str, demands: set[ScaleDemand]) -> list[scaling.Scaled]:
    """Apply the demands, highest first, so that the others change nothing in the cloud."""
    perform = as_tasks(ledger.world)
    found = [
        perform(f"demand {floor}", partial(scaling.scale, ledger, name, floor, seconds))
        for floor, seconds in sorted(demands, reverse=True)
    ]
    for scaled in found[0]:
        get_run_logger().info("%s", scaled)
    return found[0]
