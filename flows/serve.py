"""The serving flow."""

from prefect import flow

from ..spec.models.serve import ServeSpec
from ..tasks import (
    ManagedRun,
    Summary,
    collect,
    deliver_model,
    managed_run,
    roll_out,
    teardown,
    wait_until_ready,
)
from ..tasks._support.cancellation import ends_cancelled
from .provision import provision


@flow(name="serve", persist_result=False)
@ends_cancelled
def serve(
    spec: ServeSpec,
    simulate: bool = False,
    allow_replace: bool = False,
    resume: str | None = None,
    overrides: list[str] | None = None,
) -> Summary:
    """Build or update a service, and give it the model if that passes as a canary.

    Args:
        spec: The model, and where to serve it.
        simulate: Rehearse against the simulator, for free.
        allow_replace: Let a changed spec replace the cluster or move the service, with an outage.
        resume: Go on with this earlier run, under its own spec, instead of starting a new one.
        overrides: Changes to the spec, each as KEY=VALUE, such as model.version=3.
    """
    with managed_run(spec, simulate, None, allow_replace, resume, overrides, key="") as run:
        provision_and_roll_out(run)
    return run.result()


def provision_and_roll_out(run: ManagedRun) -> None:
    for attempt in run.attempts():
        with attempt:
            provision(attempt)
            wait_until_ready(attempt)
            deliver_model(attempt)
            roll_out(attempt)
            collect(attempt)
    teardown(run)  # a service is kept, unless its spec says otherwise
