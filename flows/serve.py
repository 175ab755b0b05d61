"""The serving flow."""

from typing import Any

from prefect import flow

from ..runs.opening import Options
from ..spec.serve import ServeSpec
from ..tasks.lifecycle import conduct, outcome
from ..tasks.overrides import overridden
from ..tasks.serving import provision_and_roll_out


@flow(name="serve", flow_run_name="{spec.name}", persist_result=False)
def serve(
    spec: ServeSpec,
    simulate: bool = False,
    allow_replace: bool = False,
    resume: str | None = None,
    overrides: list[str] | None = None,
) -> dict[str, Any]:
    """Build or update a service, and give it the model if that passes as a canary.

    Args:
        spec: The model, and where to serve it.
        simulate: Rehearse against the simulator, for free.
        allow_replace: Let a changed spec replace the cluster or move the service, with an outage.
        resume: Go on with this earlier run, under its own spec, instead of starting a new one.
        overrides: Changes to the spec, each as KEY=VALUE, such as model.version=3.
    """
    options = Options(allow_replace=allow_replace)
    with conduct(overridden(spec, overrides), simulate, options, resume) as run:
        if run.goes_on:
            provision_and_roll_out(run)
    return outcome(run)
