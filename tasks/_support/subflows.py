"""Runs a group's members as subflows, and gives each a Prefect future."""

import contextlib
import copy
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import cached_property
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from prefect import tags
from prefect.client.orchestration import get_client
from prefect.client.schemas.objects import State
from prefect.context import FlowRunContext
from prefect.exceptions import CancelledRun, Pause
from prefect.futures import PrefectConcurrentFuture, PrefectFuture
from prefect.runtime import flow_run
from prefect.states import Cancelled, Completed, Failed

from ...runs.groups.scheduler import LimitReachedError
from ...runs.lifecycle.run import Run
from ...runs.reporting.summary import summarize
from ...runs.reporting.summary_types import Summary
from ...runs.reporting.trials import ending_line
from .artifacts import TrialsArtifact
from .errors import NotStartedError, RunFailedError
from .opening import handing_over

if TYPE_CHECKING:
    from ..context import ManagedRun

_KINDS = ("train", "serve", "sweep", "pipeline")


class Subflows:
    def __init__(self, group: "ManagedRun") -> None:
        self._group = group
        # By their entrypoints, since the flows are built on this package. They are loaded now, so
        # that no member's thread imports one while other threads are inside Prefect.
        self._flows = {kind: resolve_name(f"ebbtide.flows.{kind}:{kind}") for kind in _KINDS}
        self.table = TrialsArtifact(group.ledger, group.id)

    def run_to_end(
        self,
        key: str,
        after: Sequence[PrefectFuture[Summary]],
        prepare: Callable[[Run], None],
        run: Run | None,
    ) -> State[Any]:
        """Run a member as a subflow, and return the state for its future.

        `run` is None for a member that an earlier try of the group has finished.
        """
        ledger = self._group.ledger
        if run is None:
            finished = ledger.run_with_key(key)
            assert finished
            return _state_of(summarize(ledger, finished.id))
        prepare(run)
        title = run.row.options.get("title") or run.spec.name
        is_trial = run.row.options.get("parameters") is not None
        self._note(f"{title}: started as {run.id}" if is_trial else f"Step {title}")
        self.table.renew()
        try:
            subflow = _call(self._flows[run.spec.kind], run, title, [each.state for each in after])
        except Pause:
            _end_subflow(summarize(ledger, run.id))
            raise
        summary = summarize(ledger, run.id)
        if is_trial:
            self._note(f"{title}: {ending_line(summary, ledger.run(self._group.id).spec)}")
            self.table.renew()
        state = _state_of(summary)
        state.state_details = subflow.state_details  # for the edges of Prefect's graph
        return state

    def future_of(self, member: Future[State[Any]]) -> PrefectFuture[Summary]:
        """Return a future that has a final state also if the member never got to run."""
        states = Future[Any]()

        def settle(_: object) -> None:
            try:
                states.set_result(self._state_after(member.exception()) or member.result())
            except Exception as error:  # the ledger cannot be read
                states.set_result(Failed(data=error, message=str(error)))

        member.add_done_callback(settle)
        return PrefectConcurrentFuture(uuid.uuid4(), states)

    def _state_after(self, error: BaseException | None) -> State[Any] | None:
        if isinstance(error, LimitReachedError):
            error = NotStartedError(self._summary_at_the_limit, str(error))
        if isinstance(error, Exception):
            return Failed(data=error, message=str(error))
        return error and _cancelled(f"{self._group.id} was cancelled.")

    @cached_property
    def _summary_at_the_limit(self) -> Summary:
        """Read once, since hundreds of trials may be refused one after the other."""
        return summarize(self._group.ledger, self._group.id)

    def _note(self, text: str) -> None:
        if self._group.held:
            self._group.held.listeners.note(text)


def _call(flow: Any, run: Run, title: str, after: list[State[Any]]) -> State[Any]:
    parent = FlowRunContext.get()
    # Prefect numbers subflows as they start, and on a retry would take one for another.
    unnumbered = parent.model_copy(update={"detached": True}) if parent else None
    done = [state for state in after if state.is_completed() and state.state_details.task_run_id]
    # With its parent's tags, a member is marked as crashed too if the process dies.
    with handing_over(run), unnumbered or contextlib.nullcontext(), tags(*flow_run.get_tags()):
        named = copy.copy(flow)  # `with_options` would work out the parameters' schema again
        named.flow_run_name = lambda: title[:200]
        return named(run.spec, run.world.simulated, return_state=True, wait_for=done)


def _end_subflow(summary: Summary) -> None:
    """Prefect leaves the subflows of a paused flow run as Running. A resume starts new ones."""
    state = _state_of(summary).model_copy(update={"data": None})
    with contextlib.suppress(Exception):  # a server that is down changes nothing about the run
        if summary["flow_run"]:
            get_client(sync_client=True).set_flow_run_state(summary["flow_run"], state, force=True)


def _state_of(summary: Summary) -> State[Any]:
    if summary["exit_code"] == 0:
        return Completed(data=summary)
    if summary["exit_code"] == 130:
        return _cancelled(f"{summary['id']} was cancelled.")
    return Failed(data=(error := RunFailedError(summary)), message=str(error))


def _cancelled(message: str) -> State[Any]:
    return Cancelled(data=CancelledRun(message), message=message)
