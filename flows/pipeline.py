"""The pipeline flow."""

from typing import Any

from prefect import flow

from ..runs.pipelines import is_done, next_spec, step_key, stop_unless_succeeded
from ..spec.pipeline import PipelineSpec
from ..spec.train import TrainSpec
from ..tasks.lifecycle import conduct, handing_over, open_run, outcome


@flow(name="pipeline", flow_run_name="{spec.name}", persist_result=False)
def pipeline(
    spec: PipelineSpec, simulate: bool = False, resume: str | None = None
) -> dict[str, Any]:
    """Run specs in order as subflows, each fed by the outputs of earlier ones.

    Args:
        spec: The steps.
        simulate: Rehearse against the simulator, for free.
        resume: Go on with this earlier run, after its finished steps.
    """
    with conduct(spec, simulate, resume=resume) as run:
        assert isinstance(run.spec, PipelineSpec)
        for step in run.spec.steps:
            if not run.goes_on or is_done(run, step):
                continue
            child = open_run(
                run.world, next_spec(run, step), key=step_key(run, step), parent=run.id
            )
            with handing_over(child):
                _flow_of(child.spec)(child.spec, run.world.simulated, return_state=True)
            stop_unless_succeeded(run, step)
    return outcome(run)


def _flow_of(spec: object) -> Any:
    from .serve import serve
    from .train import train

    return train if isinstance(spec, TrainSpec) else serve
