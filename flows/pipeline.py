"""The pipeline flow."""

from graphlib import TopologicalSorter
from queue import SimpleQueue

from prefect import flow
from prefect.futures import PrefectFuture

from ..runs.groups.pipelines import Steps
from ..runs.lifecycle.run import Run
from ..spec.models.pipeline import PipelineSpec
from ..tasks import Group, Summary, managed_run
from ..tasks._support.cancellation import ends_cancelled
from ..tasks.groups import members_of


@flow(name="pipeline", persist_result=False)
@ends_cancelled
def pipeline(
    spec: PipelineSpec,
    simulate: bool = False,
    resume: str | None = None,
    overrides: list[str] | None = None,
) -> Summary:
    """Run specs as subflows, each once those that it needs have ended, and fed by their outputs.

    Args:
        spec: The steps.
        simulate: Rehearse against the simulator, for free.
        resume: Go on with this earlier run, after its finished steps.
        overrides: Changes to the spec, each as KEY=VALUE, such as max_cost=20.
    """
    with (
        managed_run(spec, simulate, resume=resume, overrides=overrides, key="") as run,
        members_of(run) as group,
    ):
        if held := run.active:
            with held.activity.task():
                _run_steps(held, group)
    return run.result()


def _run_steps(run: Run, group: Group) -> None:
    """Start each step when its needs have ended. After a failure, only those running finish."""
    assert isinstance(run.spec, PipelineSpec)
    steps, named = Steps(run), {step.name: step for step in run.spec.steps}
    graph, widths = run.spec.graph(), run.spec.widths()
    order, ended = TopologicalSorter(graph), SimpleQueue[str]()
    futures: dict[str, PrefectFuture[Summary]] = {}
    order.prepare()
    while order.is_active():
        for name in sorted(order.get_ready(), key=list(named).index):
            run.pause(0)
            if steps.skips(named[name]):
                ended.put(name)
                continue
            spec, after = steps.spec_of(named[name]), [futures[need] for need in graph[name]]
            warnings = group.check(name, spec)
            futures[name] = group.add(
                name, spec, width=widths[name], warnings=warnings, after=after
            )
            futures[name].add_done_callback(lambda _, name=name: ended.put(name))
        if (name := ended.get()) in futures:
            steps.require_success(name, futures[name].state.message)
        order.done(name)
