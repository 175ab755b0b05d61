"""The sweep flow, and the flow that resumes a `group`."""

from functools import partial

from prefect import flow

from ..runs.groups.trials import give_code, pack_code
from ..runs.start import Options
from ..spec.loading.trials import trials
from ..spec.models.group import GroupSpec
from ..spec.models.sweep import SweepSpec
from ..tasks import Summary, managed_run
from ..tasks._support.cancellation import ends_cancelled
from ..tasks.context import manage
from ..tasks.groups import members_of


@flow(name="sweep", persist_result=False)
@ends_cancelled
def sweep(
    spec: SweepSpec,
    simulate: bool = False,
    resume: str | None = None,
    overrides: list[str] | None = None,
) -> Summary:
    """Run a training spec once for each combination of some values, as subflows.

    Args:
        spec: The training spec, the values and the budget.
        simulate: Rehearse against the simulator, for free.
        resume: Go on with this earlier run, without the trials that have succeeded.
        overrides: Changes to the spec, each as KEY=VALUE, such as max_cost=20.
    """
    with managed_run(spec, simulate, resume=resume, overrides=overrides, key="") as run:
        assert isinstance(run.spec, SweepSpec)
        if held := run.active:
            with held.activity.task():
                code = pack_code(held.world, run.id, run.spec, held.read_block)
                every = trials(run.spec)
            width = min(run.spec.max_parallel, len(every))
            with members_of(run, width) as group:
                for number, (parameters, trial) in enumerate(every, 1):
                    prepare = partial(give_code, code)
                    group.add(f"trial-{number}", trial, parameters=parameters, prepare=prepare)
                group.require_success()
    return run.result()


@flow(name="group", persist_result=False)
@ends_cancelled
def resume_group(spec: GroupSpec, simulate: bool, resume: str) -> Summary:
    """Finish the runs that a flow had submitted to its group. That flow's own code does not run."""
    with (
        manage(spec, simulate, Options(), resume, "") as run,
        members_of(run, spec.max_parallel) as group,
    ):
        if run.active:
            group.submit_recorded()
            group.require_success()
    return run.result()
