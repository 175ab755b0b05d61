"""The sweep spec: one training spec, run with each combination of some values."""

import itertools
import json
import math
import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from ..errors import Finding, shown, suggestion
from .base import Also, Limit, Lower, Model, OrText, Text, Verbatim, matching
from .common import Labels, Name, Triggers, When
from .train import TrainSpec
from .units import Duration

MAX_TRIALS = 1000
_FIXED = ("kind", "teardown", "keep_for", "schedule", "triggers")

Parameters = dict[str, str]
"""A trial's value for each key of the matrix, as it was typed."""


def _flattened(matrix: Any) -> Any:
    """Take `envs: {LR: [...]}` for `envs.LR: [...]`, and one value for a list of one."""
    if not isinstance(matrix, dict):
        return matrix
    flat: dict[str, Any] = {}
    for key, values in matrix.items():
        if isinstance(values, dict):
            flat |= {f"{key}.{inner}": each for inner, each in _flattened(values).items()}
        else:
            flat[key] = [] if values is None else values if isinstance(values, list) else [values]
    return flat


def _as_written(value: Any) -> Any:
    return json.dumps(value) if value is None or isinstance(value, dict | list) else value


_Key = Annotated[str, matching(r"[^=\s.][^=]*", "a spec's key", "Write it like envs.LR.")]
_Value = Annotated[Verbatim, BeforeValidator(_as_written), Also({"type": ["object", "array"]})]
_Values = Annotated[list[_Value], Also({"type": ["string", "number", "boolean", "object"]})]


class Best(Model):
    """How the best trial is chosen."""

    metric: Text = Field(description="A number in the trials' metrics file.")
    goal: Annotated[Literal["min", "max"], Lower] = Field(description="Which end is the best.")


class SweepSpec(Model):
    """Trials of one training spec, which share one budget and one cancel."""

    name: Name = Field(description="Names the runs and the deployment.")
    kind: Literal["sweep"] = Field(default="sweep", description="The kind.")
    matrix: Annotated[dict[_Key, _Values], BeforeValidator(_flattened)] = Field(
        min_length=1,
        description="Keys as for --set, each with its values. Every combination is a trial.",
    )
    max_parallel: int = Field(default=4, ge=1, description="How many trials run at once.")
    max_cost: float | None = Field(default=None, gt=0, description="USD for all trials together.")
    max_duration: Limit = Field(
        default=Duration("forever"), description="The time allowed for all trials together."
    )
    best: Best | None = Field(default=None, description="How the best trial is chosen.")
    spec: Annotated[TrainSpec, OrText] = Field(
        description="The file of a training spec, or the spec."
    )
    folder: Text | None = Field(
        default=None,
        description="Where relative paths in the matrix start. The default is that spec's folder.",
    )
    labels: Labels = Field(default={}, description="Labels for every trial, under its own.")
    schedule: When | None = Field(default=None, description="When runs start by themselves.")
    triggers: Triggers = Field(default=[], description="Prefect events that start a run.")

    @property
    def size(self) -> int:
        """How many trials there are."""
        return math.prod(map(len, self.matrix.values()))

    def parameters(self) -> list[Parameters]:
        """Return each trial's parameters, in starting order. The last key changes fastest."""
        combinations = itertools.product(*self.matrix.values())
        return [dict(zip(self.matrix, values, strict=True)) for values in combinations]

    def findings(self) -> Iterator[Finding]:
        if self.size > MAX_TRIALS:
            count = f"{self.size:,}" if self.size < 10**9 else "over a billion"
            message = f"this makes {count} trials, and the limit is {MAX_TRIALS:,}. Split it."
            yield Finding(("matrix",), message)
        for key, values in self.matrix.items():
            head = re.split(r"[.\[]", key)[0]
            if head not in TrainSpec.model_fields:
                fix = f" For a variable, write envs.{key}." if head == key else ""
                hint = suggestion(head, TrainSpec.model_fields) * (not head.isupper())
                yield Finding(("matrix", key), f"a training spec has no key {head}.{hint}{fix}")
            elif head in _FIXED:
                yield Finding(("matrix", key), "trials cannot differ in this. Remove it.")
            elif not values:
                yield Finding(("matrix", key), "this has no values. Write them as [a, b].")
            elif len(values) == 1 and ", " in values[0] and values[0][0] not in "[{":
                message = f"{shown(values[0])} is one value. For several, write [{values[0][:60]}]."
                yield Finding(("matrix", key), message, warning=True)
        if self.spec.teardown != "always":
            yield Finding(
                ("spec", "teardown"),
                "a sweep keeps no machines. Remove teardown and keep_for: a finished trial hands "
                "its machine on by itself.",
            )
        if self.best and not (self.spec.metrics or "metrics" in self.matrix):
            message = f"{self.spec.name} reports no metrics. Name its JSON file as metrics there."
            yield Finding(("best",), message)
        for entry in self.spec.resources:
            yield from entry.label_findings(self.labels)


def title_of(parameters: Parameters) -> str:
    """Name a trial by its parameters, as in `LR=1e-5 BATCH=16`."""
    return " ".join(f"{key.removeprefix('envs.')}={value}" for key, value in parameters.items())
