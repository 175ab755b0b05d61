"""The training flow."""

from typing import Any

from prefect import flow

from ..runs.opening import Options
from ..runs.recovery import release_machines, should_recover
from ..spec.train import TrainSpec
from ..tasks.job import collect, connect, execute, provision, upload
from ..tasks.lifecycle import conduct, outcome
from ..tasks.overrides import overridden


@flow(name="train", flow_run_name="{spec.name}", persist_result=False)
def train(
    spec: TrainSpec,
    simulate: bool = False,
    from_run: str | None = None,
    allow_replace: bool = False,
    resume: str | None = None,
    overrides: list[str] | None = None,
) -> dict[str, Any]:
    """Provision machines, run a job on them, save its results and tear them down.

    Args:
        spec: What to run, and where.
        simulate: Rehearse against the simulator, for free.
        from_run: Start from the last checkpoint of this earlier run.
        allow_replace: Let a changed spec replace kept infrastructure, and lose its data.
        resume: Go on with this earlier run, under its own spec, instead of starting a new one.
        overrides: Changes to the spec, each as KEY=VALUE, such as envs.EPOCHS=3.
    """
    options = Options(allow_replace=allow_replace, from_run=from_run)
    with conduct(overridden(spec, overrides), simulate, options, resume) as run:
        while run.goes_on:
            job = provision(run)
            if not job.ending:
                with job.noticing_preemption():
                    connect(job)
                    upload(job)
                    execute(job)
            collect(job)
            if not should_recover(job):
                break
            release_machines(job)
    return outcome(run)
