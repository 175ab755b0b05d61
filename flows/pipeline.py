"""The pipeline flow."""

from typing import Any

from prefect import flow, tags
from prefect.runtime import flow_run

from ..runs.pipelines import is_done, next_spec, step_key, stop_unless_succeeded
from ..spec.pipeline import PipelineSpec
from ..tasks.lifecycle import conduct, handing_over, open_run, outcome
from ..tasks.overrides import overridden
from .serve import serve
from .train import train

_FLOWS: dict[str, Any] = {"train": train, "serve": serve}


@flow(name="pipeline", flow_run_name="{spec.name}", persist_result=False)
def pipeline(
    spec: PipelineSpec,
    simulate: bool = False,
    resume: str | None = None,
    overrides: list[str] | None = None,
) -> dict[str, Any]:
    """Run specs in order as subflows, each fed by the outputs of earlier ones.

    Args:
        spec: The steps.
        simulate: Rehearse against the simulator, for free.
        resume: Go on with this earlier run, after its finished steps.
        overrides: Changes to the spec, each as KEY=VALUE, such as max_cost=20.
    """
    with conduct(overridden(spec, overrides), simulate, resume=resume) as run:
        assert isinstance(run.spec, PipelineSpec)
        for step in run.spec.steps:
            if not run.goes_on or is_done(run, step):
                continue
            child = open_run(
                run.world, next_spec(run, step), key=step_key(run, step), parent=run.id
            )
            # With this run's tags, a step is marked as crashed too if the process dies.
            with handing_over(child), tags(*flow_run.get_tags()):
                _FLOWS[child.spec.kind](child.spec, run.world.simulated, return_state=True)
            stop_unless_succeeded(run, step)
    return outcome(run)
