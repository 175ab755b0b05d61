"""Starts a group's members, each in a thread, as `max_parallel` and the budget allow."""

import contextlib
import contextvars
import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from ...jobs.runner import JobError
from ...spec.models.pipeline import Spec
from ...spec.models.train import TrainSpec
from .. import guard, start
from ..ledger import budget, cost
from ..ledger.budget import Admission
from ..ledger.records import GROUP_KINDS, RunRow
from ..ledger.states import Outcome, Phase
from ..lifecycle.run import Run
from ..reporting.warnings import record_warnings
from . import handover, members

_TICK = 1.0


class LimitReachedError(JobError):
    """A member was not started, because its group's `max_cost` or `max_duration` was reached."""


@dataclass(eq=False)
class Member:
    key: str
    """Identifies the member, also after a resume."""
    spec: Spec
    """As submitted, without the group's labels and limits."""
    options: start.Options
    run_to_end: Callable[[Run | None], Any]
    """Runs it, and returns the future's result. It gets None if the run has already finished."""
    warnings: Sequence[str] = ()
    context: contextvars.Context = field(default_factory=contextvars.copy_context)
    future: Future[Any] = field(default_factory=Future[Any])

    @cached_property
    def machine_needs(self) -> object:
        return handover.machine_needs(self.spec) if self.options.hands_over else None


class Scheduler:
    def __init__(self, run: Run, max_parallel: int | None, resume: Callable[[str], Run]) -> None:
        """`resume` reopens, by its id, a member's run from an earlier try of the group."""
        self._run, self._ledger, self._resume = run, run.ledger, resume
        self._max_parallel = max_parallel or math.inf
        self.groups = [run.row, *run.ledger.ancestors(run.row)]
        self._changed = threading.Condition()
        self._waiting: list[Member] = []
        self._running: set[Member] = set()
        self._without_machines: set[Member] = set()
        """Those that still run, but have handed their machines on."""
        self._earlier = {row.key: row for row in run.ledger.children(run.id)}
        """The runs of an earlier try, until their members start."""
        self._least_cost: dict[str, float] = {}
        """The lowest cost of a member that has succeeded, by its spec's name."""
        self._stop: BaseException | None = None
        self._cancelling = False
        self.limit_reached: str | None = None
        """The limit of the group that has stopped a member, or kept one from starting."""
        for row in self._earlier.values():
            self._note_cost(row)
        run.lease.write(budget.release_unused(run.id))
        threading.Thread(target=self._dispatch, name=run.id, daemon=True).start()

    def add(self, member: Member) -> None:
        with self._changed:
            earlier = self._earlier.get(member.key)
            if not (earlier and earlier.outcome == Outcome.SUCCEEDED and _is_settled(earlier)):
                self._waiting.append(member)
                self._refuse_waiting()
                return self._changed.notify_all()
        member.future.set_result(member.run_to_end(None))

    def wait(self) -> None:
        """Wait until every member has ended, and cancel earlier runs that none has resumed."""
        with self._changed:
            while self._waiting or self._running:
                self._changed.wait(_TICK)
        for row in self._earlier.values():
            if not _is_settled(self._ledger.run(row.id)):
                guard.cancel(self._ledger, row.id)
        if self._stop:
            raise self._stop
        self._run.pause(0)

    def stop(self, why: BaseException) -> None:
        """Start no more members. The futures of those that wait get that error."""
        with self._changed:
            self._stop = self._stop or why
            self._refuse_waiting()
            self._changed.notify_all()

    def cancel_members(self) -> None:
        """Cancel the running members, but not the group itself. Call `stop` first."""
        self._cancelling = True
        for row in self._ledger.children(self._run.id):
            if row.phase == Phase.WORKING:
                self._ledger.ask_cancel(row.id)

    def _dispatch(self) -> None:
        try:
            while not self._stop:
                self._run.pause(0)
                with self._changed:
                    if not self._start_next():
                        self._changed.wait(_TICK)
        except BaseException as error:
            self.stop(error)

    def _start_next(self) -> bool:
        """Start or refuse the next member, and say whether it did either."""
        if not self._waiting:
            return False
        # An unsettled run of an earlier try already counts in `max_parallel`, and has reserved.
        for key, row in self._earlier.items():
            if not _is_settled(row):
                self._earlier[key] = self._ledger.run(row.id)
        unsettled = {key for key, row in self._earlier.items() if not _is_settled(row)}
        if member := next((each for each in self._waiting if each.key in unsettled), None):
            return self._launch(member)
        if len(self._running - self._without_machines) + len(unsettled) >= self._max_parallel:
            return False
        member = self._waiting[0]
        admission = self._admit(member)
        if admission is Admission.GRANTED:
            return self._launch(member)
        # A member that still runs may yet prove that the others cost less.
        if admission is Admission.SPENT and not self._running:
            self.limit_reached = self.limit_reached or "max_cost"
            self._waiting.remove(member)
            kind, title = self.groups[0].kind, member.options.title
            message = f"The {kind}'s {self.limit_reached} was reached before {title} could start."
            member.future.set_exception(LimitReachedError(message))
            return True
        return False

    def _admit(self, member: Member) -> Admission:
        if members.seconds_left(self._ledger, self.groups) < 1:
            self.limit_reached = "max_duration"
        if self.limit_reached:
            return Admission.SPENT
        if member.spec.kind in GROUP_KINDS:  # only its members reserve budget
            return Admission.GRANTED
        return budget.admit(
            self._ledger,
            self.groups,
            member.key,
            member.options.width,
            most=member.spec.max_cost or math.inf,
            expected=self._least_cost.get(member.spec.name, 0) if member.options.hands_over else 0,
        )

    def _launch(self, member: Member, child: Run | None = None) -> bool:
        self._waiting.remove(member)
        self._running.add(member)
        earlier = self._earlier.pop(member.key, None)
        work = partial(member.context.run, self._work, member, child, earlier)
        # A daemon, so that a second Ctrl-C can leave the member to its watchdog.
        threading.Thread(target=work, name=member.key, daemon=True).start()
        return True

    def _work(self, member: Member, child: Run | None, earlier: RunRow | None) -> None:
        try:
            with self._run.activity.task():
                with contextlib.suppress(start.FinishedError):
                    child = child or (self._resume(earlier.id) if earlier else self._begin(member))
                result = self._run_to_end(member, child)
                while child and self._should_resume(member, child.row):
                    child = start.resume(self._run.world, child.id)
                    result = self._run_to_end(member, child)
            member.future.set_result(result)
        except BaseException as error:
            member.future.set_exception(error)
        finally:
            try:
                if child:
                    child.release()
                if _is_settled(child.row) if child else not earlier or _is_settled(earlier):
                    self._ledger.db.write(budget.release(member.key))
            finally:
                with self._changed:
                    self._running.remove(member)
                    self._without_machines.discard(member)
                    self._changed.notify_all()

    def _run_to_end(self, member: Member, child: Run | None) -> Any:
        if child:
            child.hand_over = partial(self._hand_over, member, child)
            if self._cancelling:  # its run was not yet on record when the others were cancelled
                self._ledger.ask_cancel(child.id)
        return member.run_to_end(child)

    def _should_resume(self, member: Member, row: RunRow) -> bool:
        """Note how the member has ended, and say whether to resume it.

        It is resumed if its reservation ran out while no worker was there to raise it.
        """
        if member.spec.kind in GROUP_KINDS:  # its own scheduler has dealt with its members
            return False
        with self._changed:
            self._note_cost(row)
            if _hit_group_duration(member, row):
                self.limit_reached = self.limit_reached or "max_duration"
            if not self._used_up_reservation(member, row):
                return False
            if budget.is_nearly_spent(self._ledger, self.groups):
                self.limit_reached = self.limit_reached or "max_cost"
            is_wanted = _is_settled(row) and not self._stop
            return is_wanted and self._admit(member) is Admission.GRANTED

    def _used_up_reservation(self, member: Member, row: RunRow) -> bool:
        if not (row.reason or "").startswith("max_cost"):
            return False
        # A job that its own `max_cost` has stopped has spent all of that, or nearly.
        return self._cost(row) <= 0.95 * (member.spec.max_cost or math.inf)

    def _spec_of(self, member: Member) -> Spec:
        spec = members.under_groups(member.spec, self.groups)
        return members.with_time_limit(spec, members.seconds_left(self._ledger, self.groups))

    def _begin(self, member: Member, giver: Run | None = None) -> Run:
        world, spec = self._run.world, self._spec_of(member)
        child = start.begin(world, spec, member.options, member.key, self._run.id, giver)
        record_warnings(self._ledger, child.id, member.warnings)
        return child

    def _hand_over(self, member: Member, giver: Run) -> bool:
        """Hand the giver's machines to the first waiting member that can use them, if any."""
        # Whatever goes wrong here, the machines are then torn down as usual.
        with contextlib.suppress(Exception), self._changed:
            self._note_cost(giver.row)
            alike = (m for m in self._waiting if m.machine_needs == member.machine_needs)
            receiver = next((m for m in alike if m.key not in self._earlier), None)
            request = handover.offered(giver) if receiver and member.machine_needs else None
            if not (receiver and request) or self._stop or self._ledger.cancel_asked(self._run.id):
                return False
            spec = self._spec_of(receiver)
            assert isinstance(spec, TrainSpec)
            if (
                handover.lasts_for(giver, request, spec)
                and self._admit(receiver) is Admission.GRANTED
            ):
                try:
                    child = receiver.context.run(self._begin, receiver, giver)
                except Exception:
                    if row := self._ledger.run_with_key(receiver.key):
                        self._earlier[receiver.key] = row
                    raise
                self._without_machines.add(member)
                self._launch(receiver, child)
        return _is_settled(giver.row)

    def _cost(self, row: RunRow) -> float:
        return cost.spent(self._ledger.charges([row.id]), self._ledger.db.now()) or 0

    def _note_cost(self, row: RunRow) -> None:
        if row.outcome == Outcome.SUCCEEDED:
            least = self._least_cost.get(row.name, math.inf)
            self._least_cost[row.name] = min(self._cost(row), least)

    def _refuse_waiting(self) -> None:
        while self._stop and self._waiting:
            self._waiting.pop().future.set_exception(self._stop)


def _is_settled(row: RunRow) -> bool:
    return row.phase == Phase.SETTLED


def _hit_group_duration(member: Member, row: RunRow) -> bool:
    """Whether the run was stopped by a `max_duration` that its group had shortened."""
    is_shortened = row.spec["max_duration"] != str(member.spec.max_duration)
    return is_shortened and (row.reason or "").startswith("max_duration")
