"""A step's `when`: one comparison of a metric with a number or another metric."""

import contextlib
import math
import operator
import re
from collections.abc import Callable, Collection
from typing import NamedTuple

from ..errors import shown, suggestion

_OPERATORS: dict[str, Callable[[float, float], bool]] = {
    ">=": operator.ge,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    "<": operator.lt,
}
_FORM = "Write one comparison, such as evaluate.accuracy >= 0.9."


class Metric(NamedTuple):
    step: str
    name: str

    def __str__(self) -> str:
        return f"{self.step}.{self.name}"


class Condition(NamedTuple):
    left: Metric | float
    operator: str
    right: Metric | float

    @property
    def metrics(self) -> list[Metric]:
        return [side for side in (self.left, self.right) if isinstance(side, Metric)]

    def holds(self, value_of: Callable[[Metric], float]) -> bool:
        sides = (value_of(s) if isinstance(s, Metric) else s for s in (self.left, self.right))
        return _OPERATORS[self.operator](*sides)


def parse_condition(text: str, steps: Collection[str]) -> Condition:
    """Parse a comparison. Raises ValueError with the cause and the fix."""
    parts = [part.strip() for part in re.split(r"([<>=!]+)", text)]
    if len(parts) != 3 or not all(parts):
        raise ValueError(f"{shown(text)} is not one comparison. {_FORM}")
    if parts[1] not in _OPERATORS:
        raise ValueError(f"{shown(parts[1])} compares nothing. Use one of {' '.join(_OPERATORS)}.")
    condition = Condition(_side(parts[0], steps), parts[1], _side(parts[2], steps))
    if not condition.metrics:
        raise ValueError(f"{shown(text)} names no metric. {_FORM}")
    return condition


def _side(text: str, steps: Collection[str]) -> Metric | float:
    with contextlib.suppress(ValueError):
        if math.isfinite(number := float(text)):
            return number
    # Both a step's name and a metric's may hold dots.
    if named := [step for step in steps if text.startswith(f"{step}.") and text != f"{step}."]:
        step = max(named, key=len)
        return Metric(step, text[len(step) + 1 :])
    step, dot, metric = text.partition(".")
    if not (dot and metric and step[:1].isalpha()):
        raise ValueError(f"{shown(text)} is neither a number nor STEP.METRIC. {_FORM}")
    raise ValueError(f"no step is called {step}.{suggestion(step, steps) or f' {_FORM}'}")
