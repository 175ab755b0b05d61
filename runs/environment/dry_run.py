"""Walks a cloud's steps without changing anything, to learn what a run would do."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ...infra.request import LaunchRequest
from ...infra.step import AppliedStep, Change, OutputsT, Pause, SharedStep, Step, StepT
from .. import registry
from ..ledger.records import StepRow
from ..retries import retrying
from . import networks
from .reconciler import change_to, find_applied
from .step_store import StepStore, name_prefix


@dataclass(frozen=True)
class PlannedChange:
    step: Step[Any]
    row: StepRow | None
    """The step that is in its role now."""
    change: Change | None
    """None for a step that would be created."""


class DryRunBuilder:
    """A `Builder` that changes nothing, and lists the changes that it is asked for."""

    def __init__(self, steps: StepStore) -> None:
        self._steps = steps
        self._previewed: dict[str, AppliedStep[Any]] = {}
        self.changes: list[PlannedChange] = []

    def apply(self, step: Step[OutputsT]) -> OutputsT:
        row = self._steps.current(step.role)
        change = change_to(self._steps, row, step) if row else None
        if row and any(earlier.change is Change.REPLACE for earlier in self.changes):
            change = Change.REPLACE
        self._note(PlannedChange(step, row, change))
        if row and row.outputs is not None and change not in (Change.REPLACE, Change.GENERATION):
            placed = AppliedStep(row.name, step, step.outputs.model_validate(row.outputs))
        else:
            name = f"{name_prefix(self._steps.environment_id)}-{len(self.changes)}"
            placed = AppliedStep(name, step, step.preview_outputs(name))
        self._previewed[step.role] = placed
        return placed.outputs

    def share(self, step: SharedStep[OutputsT]) -> OutputsT:
        network = networks.find(self._steps, step)
        steps = networks.steps_of(self._steps.ledger, network.id if network else "network-plan00")
        step, row = networks.covering(steps, step), steps.current(step.role)
        if row is None or row.outputs is None:
            self._note(PlannedChange(step, None, None))
            return step.preview_outputs(f"{name_prefix(steps.environment_id)}-1")
        self._note(PlannedChange(step, row, change_to(steps, row, step)))
        if step == steps.restore(row, row.previous):
            return step.outputs.model_validate(row.outputs)
        return step.preview_outputs(row.name)

    def _note(self, found: PlannedChange) -> None:
        """List the change. A step that is applied twice is listed once, in its final form."""
        roles = [earlier.step.role for earlier in self.changes]
        at = roles.index(found.step.role) if found.step.role in roles else len(roles)
        self.changes[at : at + 1] = [found]

    def remove(self, role: str) -> None:
        pass

    def find(self, kind: type[StepT], role: str | None = None) -> AppliedStep[StepT] | None:
        return self._previewed.get(role or kind.kind) or find_applied(self._steps, kind, role)

    def meter(self, machines: int) -> None:
        pass

    def perform(self, title: str, work: Callable[[Pause], None]) -> None:
        pass


def planned_changes(steps: StepStore, request: LaunchRequest) -> list[PlannedChange]:
    """What provisioning the request would do to each step."""
    world = steps.ledger.world

    def walk() -> list[PlannedChange]:
        builder = DryRunBuilder(steps)
        registry.cloud(request.resources.cloud, world).provision(request, builder)
        return builder.changes

    return retrying(world, walk)
