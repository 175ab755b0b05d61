"""Makes an environment's stacks match its steps. Each step is recorded before it is applied."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from ...infra.errors import CloudError, PartialCapacityError, TransientError
from ...infra.request import LaunchRequest
from ...infra.step import AppliedStep, Change, OutputsT, Pause, SharedStep, Step, StepT
from ...spec.errors import SpecError
from ..ledger import Ledger
from ..ledger.lease import NoLease
from ..ledger.locks import locked
from ..ledger.records import StepRow
from ..ledger.states import StepState
from ..retries import Executor, retrying
from . import networks
from .step_store import StepStore
from .teardown import destroy_step


class Reconciler:
    """The `Builder` that clouds and runners are given."""

    def __init__(
        self,
        steps: StepStore,
        run_id: str,
        perform: Executor,
        pause: Pause,
        *,
        usd_hour: float | None,
        allow_replace: bool = False,
    ) -> None:
        self._steps = steps
        self._run_id = run_id
        self._perform = perform
        self._pause = pause
        self._usd_hour = usd_hour
        self._allow_replace = allow_replace

    def apply(self, step: Step[OutputsT]) -> OutputsT:
        row = self._steps.current(step.role)
        if (
            row
            and row.state == StepState.APPLIED
            and change_to(self._steps, row, step) is Change.NONE
        ):
            if step.machines:
                self._steps.charge(row, self._run_id, self._usd_hour, None)
            return step.outputs.model_validate(row.outputs)
        return self.apply_again(step)

    def apply_again(self, step: Step[OutputsT]) -> OutputsT:
        """Run Pulumi even if the step's fields are unchanged."""
        work = partial(self._locked, step.role, lambda: self._apply(step))
        return self._perform(step.title, work)

    def share(self, step: SharedStep[OutputsT]) -> OutputsT:
        def join() -> OutputsT:
            with networks.joining(self._steps, self._run_id, step, self._check) as (steps, whole):
                own = Reconciler(steps, "", lambda _, work: work(), self._pause, usd_hour=None)
                return own.apply(whole)

        return self._perform(step.title, join)

    def remove(self, role: str) -> None:
        for row in self._steps.present():
            if row.role == role:
                self.destroy(row)

    def find(self, kind: type[StepT], role: str | None = None) -> AppliedStep[StepT] | None:
        return find_applied(self._steps, kind, role)

    def perform(self, title: str, work: Callable[[Pause], None]) -> None:
        self._perform(title, lambda: work(self._pause))

    def destroy(self, row: StepRow) -> None:
        def work() -> None:
            destroy_step(self._steps, self._steps.read(row.name))

        title = f"destroy {self._steps.restore(row).title}"
        self._perform(title, partial(self._locked, row.role, work))

    def retire_old_generations(self, *, overlapping: bool = False) -> bool:
        """Destroy the steps that have a successor, and say whether there were any.

        Those that carry a service until it has moved are destroyed only with `overlapping`.
        """
        old = [row for row in self._steps.present() if row.superseded]
        due = [row for row in old if overlapping or not self._steps.restore(row).overlaps]
        for row in reversed(due):
            self.destroy(row)
        return bool(due)

    def revert_unfinished(self) -> None:
        """Put each step whose change did not finish back as it was."""
        for row in self._steps.provisioned():
            if row.previous and row.state == StepState.APPLYING:
                old = self._steps.restore(row, row.previous)
                work = partial(self._locked, row.role, partial(self._up, row.name, old))
                self._perform(f"restore {old.title}", work)

    def meter(self, machines: int) -> None:
        """Record that this many machines bill from now on."""
        current = (row for row in self._steps.present() if not row.superseded)
        billing = [row for row in current if self._steps.restore(row).machines]
        if billing:
            # An autoscaler sizes the last of them. Any before it keep their own number.
            fixed = sum(self._steps.restore(row).machines for row in billing[:-1])
            self._steps.recharge(billing[-1], self._run_id, max(machines - fixed, 0))

    def _locked(self, role: str, work: Callable[[], Any]) -> Any:
        name = f"step {self._steps.environment_id} {role}"
        with locked(self._steps.ledger.db, name, self._check):
            return work()

    def _check(self) -> None:
        self._pause(0)

    def _apply(self, step: Step[Any]) -> Any:
        row = self._steps.current(step.role)
        if row and row.state == StepState.DESTROYING:
            destroy_step(self._steps, row)
            return self._apply(step)
        change = change_to(self._steps, row, step) if row else None
        if row and change is Change.GENERATION and (earlier := self._generation_like(step)):
            self._steps.reinstate(earlier, row)
            return self._apply(step)
        if row and change is Change.REPLACE:
            self._clear_from(row, step)
            row = None
        if row is None or change is Change.GENERATION:
            added = self._steps.add(step, self._run_id, succeeds=row)
            return self._up(added.name, step, new=True)
        return self._up(row.name, step, recreate=change is Change.RECREATE)

    def _generation_like(self, step: Step[Any]) -> StepRow | None:
        """An earlier generation that still exists, and needs at most an update to be this step."""
        for row in self._steps.present():
            spare = row.role == step.role and row.superseded and row.state == StepState.APPLIED
            if spare and change_to(self._steps, row, step) in (Change.NONE, Change.UPDATE):
                return row
        return None

    def _clear_from(self, row: StepRow, step: Step[Any]) -> None:
        if row.run_id != self._run_id and not self._allow_replace:
            raise replacement_refused(step.title)
        for later in reversed(self._steps.provisioned()):
            if later.number >= row.number:
                destroy_step(self._steps, later)

    def _up(self, name: str, step: Step[Any], *, new: bool = False, recreate: bool = False) -> Any:
        steps = self._steps
        row = steps.read(name)
        stack = steps.stack(name, step, self._check)
        unsure = row.state != StepState.APPLIED and not new
        steps.update(
            name,
            state=StepState.APPLYING,
            fields=step.model_dump(mode="json"),
            previous=row.fields if row.state == StepState.APPLIED else row.previous,
            begun_at=steps.ledger.db.clock,
        )
        if row.outputs is None:
            stack.create()
        orphans = {}
        if unsure:
            known = stack.repair_state(partial(steps.add_unconfirmed, name)).ids
            listing = steps.listing(step)
            orphans = {f.key: f.id for f in listing if f.named_after(name) and f.key not in known}
        if recreate:
            stack.destroy(keep_stack=True)
        if step.machines and row.outputs is None:
            steps.charge(row, self._run_id, self._usd_hour, step.machines)
        try:
            outputs = stack.up(orphans, refresh=unsure and row.outputs is not None)
        except CloudError as error:
            steps.add_unconfirmed(name, stack.unanswered)
            if new and not isinstance(error, TransientError | PartialCapacityError):
                steps.refund(name)
            raise
        steps.mark_applied(row, outputs.model_dump(mode="json"))
        if step.machines:
            resized = step.machines != steps.restore(row).machines
            steps.charge(row, self._run_id, self._usd_hour, step.machines if resized else None)
        return outputs


def unleased_reconciler(ledger: Ledger, run_id: str, request: LaunchRequest) -> Reconciler:
    """A reconciler that takes no lease, for scaling an environment that a run may hold."""
    return Reconciler(
        StepStore(ledger, request.environment, NoLease(ledger, request.environment)),
        run_id,
        lambda _, work: retrying(ledger.world, work),
        time.sleep,
        usd_hour=request.candidate.offer.usd_hour,
    )


def change_to(steps: StepStore, row: StepRow, step: Step[Any]) -> Change:
    old = steps.restore(row)
    if old.model_dump(mode="json") == step.model_dump(mode="json"):
        return Change.NONE
    return step.change_from(old) if type(old) is type(step) else Change.REPLACE


def find_applied(
    steps: StepStore, kind: type[StepT], role: str | None
) -> AppliedStep[StepT] | None:
    wanted = (kind.kind, role or kind.kind)
    rows = (row for row in steps.present() if (row.kind, row.role) == wanted)
    for row in rows:
        if row.outputs is not None and not row.superseded and row.state != StepState.DESTROYING:
            outputs = kind.outputs.model_validate(row.outputs)
            return AppliedStep(row.name, kind.model_validate(row.fields), outputs)
    return None


def replacement_refused(what: str, changes: Sequence[str] = (), verb: str = "replace") -> SpecError:
    cause = f"Changing {', and '.join(changes)}" if changes else "This spec"
    return SpecError(
        f"{cause} would {verb} the kept {what}, and the data there would be lost. "
        "`ebbtide plan` shows the change. Pass --allow-replace to go ahead."
    )
