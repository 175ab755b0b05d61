"""The flow that serves the previous version again."""

from typing import Any

from prefect import flow

from ..runs.opening import Options
from ..tasks.lifecycle import choose_world, conduct, outcome
from ..tasks.serving import provision_and_roll_out, spec_to_roll_back


@flow(name="rollback", flow_run_name="{name}", persist_result=False)
def rollback(name: str, simulate: bool = False) -> dict[str, Any]:
    """Replace what a service serves with the version that it served before.

    Args:
        name: The service's name, or the id of one of its runs.
        simulate: Act on a simulated service.
    """
    spec = spec_to_roll_back(choose_world(simulate), name)
    with conduct(spec, simulate, Options(rollback=True)) as run:
        if run.goes_on:
            provision_and_roll_out(run)
    return outcome(run)
