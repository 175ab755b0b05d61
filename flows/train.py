"""The training flow."""

from prefect import flow

from ..spec.models.train import TrainSpec
from ..tasks import Summary, collect, managed_run, run_job, teardown, upload, wait_until_ready
from ..tasks._support.cancellation import ends_cancelled
from .provision import provision


@flow(name="train", persist_result=False)
@ends_cancelled
def train(
    spec: TrainSpec,
    simulate: bool = False,
    from_run: str | None = None,
    allow_replace: bool = False,
    resume: str | None = None,
    overrides: list[str] | None = None,
    setup: bool = False,
    command: str | None = None,
) -> Summary:
    """Provision machines, run a job on them, save its results and tear them down.

    Args:
        spec: What to run, and where.
        simulate: Rehearse against the simulator, for free.
        from_run: Start from the last checkpoint of this earlier run.
        allow_replace: Let a changed spec replace kept infrastructure, and lose its data.
        resume: Go on with this earlier run, under its own spec, instead of starting a new one.
        overrides: Changes to the spec, each as KEY=VALUE, such as envs.EPOCHS=3.
        setup: Run setup again on a kept machine, also if it has not changed.
        command: Run this in place of the spec's run, as ebbtide exec does. Outputs are optional.
    """
    given = (spec, simulate, from_run, allow_replace, resume, overrides)
    with managed_run(*given, key="", setup=setup, command=command) as run:
        for attempt in run.attempts():  # again after a stockout or a preemption
            with attempt:
                provision(attempt)
                wait_until_ready(attempt)
                upload(attempt)
                run_job(attempt)
                collect(attempt)
        teardown(run)
    return run.result()
