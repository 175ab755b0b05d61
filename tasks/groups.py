"""`group`: runs that share one budget and one cancel. Sweeps and pipelines are built on it."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

from prefect.futures import PrefectFuture

from ..jobs.runner import JobError
from ..runs.groups import members, trials
from ..runs.groups.scheduler import Member, Scheduler
from ..runs.ledger.lease import LeaseLostError
from ..runs.ledger.records import member_key
from ..runs.lifecycle.attempt import MisuseError
from ..runs.lifecycle.run import Run
from ..runs.reporting.listeners import watch_beside_others
from ..runs.reporting.summary_types import Summary
from ..runs.start import Options
from ..spec.errors import SpecError
from ..spec.loading.loader import group_spec
from ..spec.models.pipeline import Spec
from ..spec.models.schema import from_dict
from ..spec.models.sweep import Parameters, title_of
from ..spec.models.train import TrainSpec
from ._support.errors import RunFailedError
from ._support.opening import resume_when_free
from ._support.overrides import overridden
from ._support.run_keys import spec_digest
from ._support.subflows import Subflows
from .context import ManagedRun, manage
from .preflight import check

# Without `max_parallel`, a budget is shared out as if this many ran at once.
_USUAL_WIDTH = 16


class Group:
    """The members of a run that `group`, or the flow of a sweep or a pipeline, has opened."""

    def __init__(self, run: ManagedRun, max_parallel: int | None) -> None:
        self.id = run.id
        self._run, self._held = run, run.active
        self._subflows = Subflows(run)
        self._scheduler = self._held and Scheduler(
            self._held, max_parallel, partial(resume_when_free, run.ledger.world)
        )
        self._row = run.ledger.run(run.id)
        self._width = max_parallel or _USUAL_WIDTH
        self._submitted = Counter[str]()
        self._checked: dict[str, list[str]] = {}
        self._count = 0

    def submit(self, spec: Spec, overrides: Sequence[str] | None = None) -> PrefectFuture[Summary]:
        """Check the spec, and start its run as soon as `max_parallel` and the budget allow.

        The future's `result()` is the run's summary. It raises `RunFailedError` if the run has
        failed, or could not be paid for.

        Args:
            spec: What to run, and where.
            overrides: Changes to the spec, each as KEY=VALUE, such as envs.LR=1e-4.
        """
        spec = overridden(spec, overrides)
        pairs = (text.partition("=") for text in overrides or ())
        parameters = {key.strip(): value for key, _, value in pairs}
        digest = spec_digest(spec)
        self._submitted[digest] += 1
        name = f"{spec.name}-{digest}-{self._submitted[digest]}"
        warnings = self.check(name, spec)
        if held := self._held:
            record = {"spec": spec.model_dump(mode="json"), "parameters": parameters}
            held.lease.write(held.ledger.db.fact_update(f"members {self.id}", name, record))
        return self.add(name, spec, parameters=parameters, warnings=warnings)

    def submit_recorded(self) -> None:
        """Submit again all that the group's own flow had submitted, for `ebbtide resume`."""
        for name, record in self._run.ledger.facts(f"members {self.id}").items():
            self.add(name, from_dict(record["spec"]), parameters=record["parameters"])

    def check(self, name: str, spec: Spec) -> list[str]:
        """Check a member that has no run yet. Specs that differ in `envs` are checked once."""
        if not self._scheduler or self._run.ledger.run_with_key(member_key(self.id, name)):
            return []
        spec = members.under_groups(spec, self._scheduler.groups)
        names = sorted(spec.envs) if isinstance(spec, TrainSpec) else []
        alike = f"{names} {spec.model_dump_json(exclude={'envs'})}"
        if alike not in self._checked:
            self._checked[alike] = check(spec, self._run.simulated)
        return self._checked[alike]

    def add(
        self,
        name: str,
        spec: Spec,
        *,
        parameters: Parameters | None = None,
        width: int | None = None,
        warnings: Sequence[str] = (),
        after: Sequence[PrefectFuture[Summary]] = (),
        prepare: Callable[[Run], None] = lambda _: None,
    ) -> PrefectFuture[Summary]:
        """Queue a member that has been checked: a trial with its `parameters`, or else a step.

        `name` is unique in the group. `width` is how many may run at once, with it among them.
        `after` are the members that Prefect's graph shows before it.
        """
        is_trial = parameters is not None
        options = Options(
            title=(title_of(parameters or {}) or spec.name) if is_trial else name,
            parameters=parameters,
            width=(width or self._width) * (self._row.options.get("width") or 1),
            hands_over=is_trial,
        )
        key = member_key(self.id, name)
        self._count += 1
        run_to_end = partial(self._subflows.run_to_end, key, after, prepare)
        member = Member(key, spec, options, run_to_end, warnings)
        if is_trial or width != 1:
            member.context.run(watch_beside_others, options.title or "", quiet=is_trial)
        if self._scheduler:
            self._scheduler.add(member)
        elif self._run.ledger.run_with_key(key):
            member.future.set_result(member.run_to_end(None))
        else:
            raise MisuseError(f"{self.id} has ended, and takes no new run. Open another group.")
        return self._subflows.future_of(member.future)

    def wait(self) -> None:
        """Wait until every run that has been submitted has ended."""
        if self._scheduler:
            self._scheduler.wait()

    def require_success(self) -> None:
        """Wait, and fail the group if a limit has cut it short, or none of its runs succeeded."""
        if self._held and self._scheduler:
            self.wait()
            with self._held.activity.task():
                trials.require_success(self._held, self._count, self._scheduler.limit_reached)

    def result(self) -> Summary:
        """Return the group's summary. Call it after the block."""
        return self._run.result()

    def stop(self, error: BaseException | None) -> None:
        """Start no more runs, and cancel those under way if `error` has cut the block short."""
        if not self._scheduler:
            return
        self._scheduler.stop(MisuseError(f"{self.id} has ended. Submit runs inside its block."))
        if isinstance(error, Exception):
            self._scheduler.cancel_members()
        elif error and not isinstance(error, LeaseLostError | asyncio.CancelledError):
            return self._run.ledger.ask_cancel(self.id)
        self._subflows.table.renew(at_once=True)


@contextlib.contextmanager
def members_of(run: ManagedRun, max_parallel: int | None = None) -> Iterator[Group]:
    """Give the run its members. Leaving the block waits for them."""
    opened, error = Group(run, max_parallel), None
    try:
        try:
            yield opened
        except (RunFailedError, JobError, SpecError):
            opened.wait()  # one run's fault stops no other
            raise
        opened.wait()
    except BaseException as raised:
        error = raised
        raise
    finally:
        opened.stop(error)


@contextlib.contextmanager
def group(
    name: str,
    max_cost: float | None = None,
    max_parallel: int | None = None,
    *,
    simulate: bool = False,
    labels: Mapping[str, str] | None = None,
) -> Iterator[Group]:
    """Open a group, whose `submit` starts runs as subflows. Leaving the block waits for them.

    A failed run stops no other, and only its future raises. An error of your own, or a cancel,
    cancels them all. A retry of the flow repeats no run that succeeded.

    Args:
        name: What `status`, `cancel` and the other commands call it.
        max_cost: USD for all of its runs together.
        max_parallel: How many run at once. The default is no limit.
        simulate: Rehearse against the simulator, for free.
        labels: Labels for every run, under its own.
    """
    spec = group_spec(name=name, max_cost=max_cost, max_parallel=max_parallel, labels=labels)
    verdict = None
    try:
        with (
            manage(spec, simulate, Options(), None, None) as run,
            members_of(run, max_parallel) as opened,
        ):
            yield opened
            try:
                opened.require_success()
            except JobError as error:
                verdict = error
                raise
    except RunFailedError as failed:
        # The futures have reported the runs' failures, but not a cleanup that is pending.
        if not verdict or failed.summary["cleanup"] == "pending":
            raise
