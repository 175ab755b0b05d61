"""`managed_run`: the block within which a flow provisions, runs jobs and is cleaned up after."""

import asyncio
import contextlib
from collections.abc import Generator, Iterator, Sequence
from typing import NoReturn

from prefect.exceptions import Pause, TerminationSignal
from prefect.runtime import flow_run

from ..runs import interrupts
from ..runs.checkpoints import unfinished_with_checkpoint
from ..runs.ledger import Ledger, pauses
from ..runs.ledger.database import LedgerError
from ..runs.ledger.lease import LeaseLostError
from ..runs.ledger.records import GROUP_KINDS
from ..runs.lifecycle.attempt import NOT_PICKLABLE, Attempt, MisuseError
from ..runs.lifecycle.monitor import RunMonitor
from ..runs.lifecycle.provisioner import Provisioner
from ..runs.lifecycle.run import Cancelled, Run
from ..runs.reporting.journal import JournalWriter
from ..runs.reporting.links import LinkRecorder
from ..runs.reporting.summary import summarize
from ..runs.reporting.summary_types import Summary
from ..runs.start import FinishedError, Options
from ..spec.errors import SpecError
from ..spec.models.pipeline import RunSpec, Spec
from ..spec.models.schema import stored_spec
from ._support import graph
from ._support.artifacts import publish_plan
from ._support.cancellation import cancelled_run, mark_cancelled, raise_if_paused
from ._support.console import shielded_console
from ._support.errors import RunFailedError
from ._support.follower import Follower
from ._support.log_filter import REPORTED, managed_flow_runs
from ._support.log_forwarder import LogForwarder
from ._support.naming import name_flow_run
from ._support.notifications import pass_on_waiting
from ._support.opening import cancelled_here, choose_world, open_run
from ._support.overrides import overridden, with_command
from ._support.run_keys import claim_key
from ._support.summary_artifact import expect_summary, publish_summary
from ._support.task import as_tasks
from .preflight import read_block


class ManagedRun:
    """A run that `managed_run` has opened."""

    def __init__(self, ledger: Ledger, run_id: str, held: Run | None) -> None:
        """`held` is None for a run that an earlier try of the flow has finished."""
        self.id = run_id
        self.spec: RunSpec = stored_spec(ledger.run(run_id).spec)
        """The spec that the run started with, also after a resume."""
        self.simulated = ledger.world.simulated
        self.ledger, self.held = ledger, held
        self.monitor = held and RunMonitor(held)
        self._attempted = False
        graph.add_handle(self)

    def attempts(self) -> Iterator[Attempt]:
        """Yield an attempt, and another after each stockout or preemption.

        Yields none if the run's job has ended before, as on a retry of the flow.
        """
        if self._attempted or self.spec.kind in GROUP_KINDS:
            raise MisuseError("A train or serve run has one loop over `run.attempts()`.")
        self._attempted = True
        if not (run := self.active):
            return
        attempts = Provisioner(run).attempts()
        while not run.activity.is_closed:
            with run.activity.task():
                attempt = next(attempts, None)
            if attempt is None:
                return
            graph.add_handle(attempt, beside=self)
            yield attempt

    def result(self) -> Summary:
        """Return the run's summary. Call it after the block, or after `teardown`."""
        if self.monitor and not self.monitor.is_done:
            raise MisuseError("A run has no result until its block has been left.")
        return summarize(self.ledger, self.id)

    @property
    def active(self) -> Run | None:
        """The held run, unless it is finished or has only its cleanup left."""
        return self.held if self.held and self.held.is_active else None

    def wait_to_retry(self, retry: int) -> None:
        if self.held:
            self.held.wait_to_retry(retry)

    def __repr__(self) -> str:
        return f"<ManagedRun {self.id}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError(NOT_PICKLABLE)


def managed_run(
    spec: Spec,
    simulate: bool = False,
    from_run: str | None = None,
    allow_replace: bool = False,
    resume: str | None = None,
    overrides: Sequence[str] | None = None,
    key: str | None = None,
    *,
    setup: bool = False,
    command: str | None = None,
) -> contextlib.AbstractContextManager[ManagedRun]:
    """Open a run: check the spec, record the run and start its watchdog.

    However the block is left, the job is stopped, its results are saved and what the run made is
    torn down, or kept if the spec says so. Then your own exception goes on unchanged. Otherwise a
    run that has not succeeded raises `RunFailedError`, or Prefect's `CancelledRun` after a cancel.

    Args:
        spec: What to run, and where.
        simulate: Rehearse against the simulator, for free.
        from_run: Start from the last checkpoint of this earlier run.
        allow_replace: Let a changed spec replace kept infrastructure, and lose its data.
        resume: Go on with this earlier run, under its own spec, instead of starting a new one.
        overrides: Changes to the spec, each as KEY=VALUE, such as envs.EPOCHS=3.
        key: Names the run within its flow run, so that a retry of the flow goes on with it. By
            default, equal specs are the same run. An empty key is for a flow's only run.
        setup: Run `setup` again on a kept machine, also if it has not changed.
        command: Run this in place of the spec's `run`, as `ebbtide exec` does. It need not write
            outputs, finds a kept machine's checkpoints as they are, and leaves that machine kept.
    """
    options = Options(allow_replace, from_run, setup=setup, ad_hoc=command is not None)
    spec = overridden(spec, overrides)
    spec = spec if command is None else with_command(spec, command)
    return manage(spec, simulate, options, resume, key)


@contextlib.contextmanager
def manage(
    spec: RunSpec, simulate: bool, options: Options, resume: str | None, key: str | None
) -> Iterator[ManagedRun]:
    world, key = choose_world(simulate), claim_key(spec, key)
    with interrupts.watching() as watch, shielded_console():
        try:
            run = open_run(world, spec, options, resume=resume, key=key)
        except FinishedError as finished:
            managed = ManagedRun(Ledger(world), finished.run_id, None)
        else:
            with contextlib.ExitStack() as stack:
                stack.callback(run.release)
                watch.on_interrupt(lambda: run.ledger.ask_cancel(run.id))
                managed = ManagedRun(run.ledger, run.id, run)
                error = yield from _hold(managed, run, key)
            return _conclude(managed, error)
    yield managed


def _hold(
    managed: ManagedRun, run: Run, key: str | None
) -> Generator[ManagedRun, None, BaseException | None]:
    """Yield to the user's block, then finalize. Returns the error that ended the block."""
    assert managed.monitor
    follower = Follower(run)
    try:
        _attach(managed, run, key)
        yield managed
        managed.monitor.finalize(None)
    except (LeaseLostError, asyncio.CancelledError):
        # Prefect throws the second when it cannot renew a concurrency slot. A server that is down
        # cancels no job: this is a crash, and the run waits to be resumed.
        raise
    except BaseException as error:
        if isinstance(error, Pause) and run.is_active:
            pauses.ask(run.ledger, run.id)
        # Also after a first Ctrl-C in mid-teardown. A second leaves it to the watchdog.
        managed.monitor.finalize(error)
        return error
    finally:
        managed.monitor.stop_monitoring()
        follower.stop()
    return None


def _conclude(managed: ManagedRun, error: BaseException | None) -> None:
    """Publish the summary, and raise what the flow is to see."""
    assert managed.held
    publish_summary(managed.ledger, managed.id)
    with contextlib.suppress(LedgerError):
        pass_on_waiting(managed.ledger)
    summary = managed.result()
    if isinstance(error, TerminationSignal) and summary["outcome"] == "cancelled":
        mark_cancelled(flow_run.get_id(), f"{managed.id} was cancelled.")
    if error and not isinstance(error, Exception | Cancelled):
        raise error
    raise_if_paused()
    own = managed.held.activity.raised(error) and isinstance(error, REPORTED)
    if isinstance(error, Exception) and (not own or summary["exit_code"] == 0):
        raise error
    if summary["exit_code"] == 130 or (isinstance(error, Cancelled) and summary["exit_code"] == 0):
        cancelled_here.add(managed.id)
        raise cancelled_run(f"{managed.id} was cancelled.") from None
    if summary["exit_code"] != 0:
        raise RunFailedError(summary) from None


def _attach(managed: ManagedRun, run: Run, key: str | None) -> None:
    """Connect the run to the flow: its tasks, its log, its Secret blocks and its artifacts."""
    run.executor = as_tasks(run.world, after=managed)
    run.read_block = read_block
    run.listeners.add(LogForwarder(run))
    run.listeners.add(JournalWriter(run.world, run.id))
    run.listeners.add(LinkRecorder(run.ledger))
    run.notifier.has_flow = True
    run.update(flow_run=flow_run.get_id(), key=run.row.key or key)
    if flow_run_id := flow_run.get_id():
        managed_flow_runs.add(flow_run_id)
        expect_summary(run.ledger, run.id)
        if key == flow_run_id:  # it is the flow's only run
            name_flow_run(run.id)
    run.listeners.began(run.id, flow_run.get_flow_run_ui_url())
    if run.is_active:
        publish_plan(run)
        # Secret blocks are read now, so that a machine never waits for the Prefect server.
        with contextlib.suppress(SpecError):  # the task that needs a missing one reports it
            run.secrets()
            _mention_checkpoint(run)


def _mention_checkpoint(run: Run) -> None:
    """Warn a run that starts from nothing if an unfinished one of its name has a checkpoint."""
    row = run.row
    fresh = not (run.seed or row.parent or row.options.get("ad_hoc") or row.first_machine_at)
    if not (fresh and row.spec.get("checkpoints")):
        return
    if earlier := unfinished_with_checkpoint(run.ledger, row, run.secrets()):
        run.listeners.warn(
            f"This run starts from nothing, though {earlier.id} ({earlier.outcome}) has a "
            f"checkpoint. To go on from that, use --from {earlier.id}."
        )
