"""Lets the retry of a stage go on from the call that failed."""

from collections.abc import Callable
from typing import Any

from ...infra.step import AppliedStep, Builder, OutputsT, Pause, SharedStep, Step, StepT


class ReplayingBuilder:
    """A `Builder` that answers the calls of an earlier try as it did then.

    A stage decides what to do from what existed when it began: it reboots a machine whose disk it
    has just grown, for example. A retry that looked again would see its own changes and skip that.
    """

    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self._answered: list[tuple[object, Any]] = []
        self._position = 0

    def rewind(self) -> None:
        self._position = 0

    def apply(self, step: Step[OutputsT]) -> OutputsT:
        return self._answer(step, lambda: self._builder.apply(step))

    def share(self, step: SharedStep[OutputsT]) -> OutputsT:
        return self._answer(step, lambda: self._builder.share(step))

    def remove(self, role: str) -> None:
        self._answer(("remove", role), lambda: self._builder.remove(role))

    def find(self, kind: type[StepT], role: str | None = None) -> AppliedStep[StepT] | None:
        return self._answer((kind, role), lambda: self._builder.find(kind, role))

    def meter(self, machines: int) -> None:
        self._builder.meter(machines)

    def perform(self, title: str, work: Callable[[Pause], None]) -> None:
        self._answer(title, lambda: self._builder.perform(title, work))

    def _answer(self, question: object, ask: Callable[[], Any]) -> Any:
        at = self._position
        if at < len(self._answered) and self._answered[at][0] == question:
            self._position += 1
            return self._answered[at][1]
        del self._answered[at:]  # this try differs from the last one from here on
        answer = ask()
        self._answered.append((question, answer))
        self._position = len(self._answered)
        return answer
