"""The pipeline spec: specs that run after one another, or side by side."""

import contextlib
import posixpath
from collections.abc import Iterator
from fnmatch import fnmatchcase
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any, Literal

from pydantic import Discriminator, Field, model_validator

from ..errors import Finding, KeyPath, suggestion
from .base import Limit, Model, OneOrMore, OrOne, OrText, Tabs, Text, WorkdirPath, matching, tagged
from .common import Labels, Name, Triggers, When
from .conditions import Condition, parse_condition
from .group import GroupSpec
from .serve import ServeSpec
from .sweep import SweepSpec
from .train import TrainSpec
from .units import Duration

MAX_STEPS = 100

StepName = Annotated[str, matching(r"[^/]*", "a step's name", "Use a name with no slash.")]
StepSpec = Annotated[
    TrainSpec | ServeSpec | SweepSpec,
    Discriminator("kind"),
    Tabs(),
    tagged("kind", "train"),
    OrText,
]


class PipelineStep(Model):
    """One spec of a pipeline, and what it takes from earlier steps."""

    name: StepName = Field(
        default="",
        description="What later steps call it. The default is its file's name with no extension.",
    )
    spec: StepSpec = Field(
        description="The file of a training, serving or sweep spec, or the spec."
    )
    needs: Annotated[list[Text], OneOrMore, OrOne] | None = Field(
        default=None, description="The steps that it waits for. The default is the one before it."
    )
    when: Text | None = Field(
        default=None,
        description="A comparison, such as evaluate.accuracy >= 0.9. If false, it is skipped.",
    )
    inputs: dict[WorkdirPath, Text] = Field(
        default={}, description="Paths in the workdir, each filled from an earlier STEP/OUTPUT."
    )
    model: Text | None = Field(
        default=None, description="An earlier STEP/OUTPUT to serve, in place of model.path."
    )

    @model_validator(mode="after")
    def _named_after_spec(self) -> "PipelineStep":
        self.name = self.name or self.spec.name
        return self

    @property
    def job(self) -> TrainSpec | ServeSpec:
        """The spec, or for a sweep that of its trials."""
        return self.spec.spec if isinstance(self.spec, SweepSpec) else self.spec

    @property
    def references(self) -> dict[KeyPath, str]:
        """Each STEP/OUTPUT that it takes, by its place in the step."""
        inputs: dict[KeyPath, str] = {("inputs", k): v for k, v in self.inputs.items()}
        return inputs | ({("model",): self.model} if self.model else {})

    def findings(self) -> Iterator[Finding]:
        if self.inputs and isinstance(self.spec, ServeSpec):
            yield Finding(("inputs",), "a serving step has no workdir. Use model instead.")
        if self.model and isinstance(self.job, TrainSpec):
            yield Finding(("model",), "only a serving step takes a model. Use inputs instead.")


class PipelineSpec(Model):
    """Steps that each run once those that they need have, fed by their outputs."""

    name: Name = Field(description="Names the runs and the deployment.")
    kind: Literal["pipeline"] = Field(default="pipeline", description="The kind.")
    steps: list[PipelineStep] = Field(
        min_length=1,
        max_length=MAX_STEPS,
        description="The steps. After a failed one, none starts.",
    )
    max_duration: Limit = Field(
        default=Duration("forever"), description="The time allowed for all steps together."
    )
    max_cost: float | None = Field(default=None, gt=0, description="USD for all steps together.")
    labels: Labels = Field(default={}, description="Labels for every step, under its own.")
    schedule: When | None = Field(default=None, description="When runs start by themselves.")
    triggers: Triggers = Field(default=[], description="Prefect events that start a run.")

    def source(self, reference: str) -> tuple[PipelineStep, str]:
        """Return the step that `STEP/OUTPUT` names, and the path within its outputs.

        STEP is a step's name or else its spec's. Raises KeyError if it is neither.
        """
        name, _, path = reference.partition("/")
        steps = {step.spec.name: step for step in reversed(self.steps)}
        steps |= {step.name: step for step in reversed(self.steps)}
        return steps[name], posixpath.normpath(path)

    def condition(self, step: PipelineStep) -> Condition | None:
        """Return the step's `when`. Raises ValueError if that is invalid."""
        return parse_condition(step.when, [s.name for s in self.steps]) if step.when else None

    def graph(self) -> dict[str, list[str]]:
        """Map each step's name to those that it waits for. What names no step is left out."""
        names, graph = [step.name for step in self.steps], {}
        for index, step in enumerate(self.steps):
            needs = {*(names[max(index - 1, 0) : index] if step.needs is None else step.needs)}
            for reference in step.references.values():
                with contextlib.suppress(KeyError):
                    needs.add(self.source(reference)[0].name)
            with contextlib.suppress(ValueError):
                if condition := self.condition(step):
                    needs |= {metric.step for metric in condition.metrics}
            graph[step.name] = [name for name in names if name in needs]
        return graph

    def widths(self) -> dict[str, int]:
        """Map each step's name to a bound on how many steps, itself included, run at once."""
        graph, before = self.graph(), dict[str, set[str]]()
        for name in TopologicalSorter(graph).static_order():
            before[name] = {*graph[name]}.union(*(before[need] for need in graph[name]))
        return {
            name: sum(other not in before[name] and name not in before[other] for other in graph)
            for name in graph
        }

    def findings(self) -> Iterator[Finding]:
        faults = [
            finding.under("steps", index)
            for index, step in enumerate(self.steps)
            for finding in self._step_findings(step, self.steps[:index])
        ]
        yield from faults or self._cycle_findings()
        for entry in (entry for step in self.steps for entry in resource_entries(step.job)):
            yield from entry.label_findings(self.labels)

    def _step_findings(self, step: PipelineStep, earlier: list[PipelineStep]) -> Iterator[Finding]:
        steps = {each.name: each for each in self.steps}
        if any(step.name == other.name for other in earlier):
            yield Finding((), f"an earlier step is called {step.name} too. Give this one a name.")
        for place, reference in step.references.items():
            # A step that says what it needs may be written before that.
            known = earlier if step.needs is None else self.steps
            if message := self._reference_error(reference, known):
                yield Finding(place, message)
        for index, name in enumerate(step.needs or []):
            if name not in steps:
                hint = suggestion(name, steps) or f" The steps are {', '.join(steps)}."
                yield Finding(("needs", index), f"no step is called {name}.{hint}")
        try:
            condition = self.condition(step)
        except ValueError as error:
            yield Finding(("when",), str(error))
            return
        for source in (steps[metric.step] for metric in (condition.metrics if condition else [])):
            if not (isinstance(source.job, TrainSpec) and source.job.metrics):
                message = f"{source.name} reports no metrics. Name its JSON file as metrics there."
                yield Finding(("when",), message)
            elif message := _no_best(source):
                yield Finding(("when",), message)

    def _cycle_findings(self) -> Iterator[Finding]:
        graph = self.graph()
        try:
            TopologicalSorter(graph).prepare()
        except CycleError as error:
            cycle = error.args[1][::-1]
            implied = any(s.needs is None and s.name in cycle for s in self.steps[1:])
            fix = "A step with no needs waits for the one before it." if implied else "Drop a need."
            message = f"this could never start: {' waits for '.join(cycle)}. {fix}"
            yield Finding(("steps", list(graph).index(cycle[0])), message)

    def _reference_error(self, reference: str, earlier: list[PipelineStep]) -> str | None:
        try:
            step, path = self.source(reference)
        except KeyError:
            name, names = reference.partition("/")[0], [step.name for step in earlier]
            hint = suggestion(name, names) or " Write STEP/OUTPUT, with an earlier step's name."
            return f"no step is called {name}.{hint}"
        if not any(step is other for other in earlier):
            return f"{step.name} has not run by then. Move it before this step."
        if message := _no_best(step):
            return message
        outputs = step.job.outputs if isinstance(step.job, TrainSpec) else []
        if "*" in path:
            return (
                f"a step takes one file or folder, not a pattern. Use {_reference_to(step, path)}."
            )
        inside = path.split("/")[0] not in ("", ".", "..")
        if inside and any(_overlap(path.split("/"), output.split("/")) for output in outputs):
            return None
        if not outputs:
            return f"{step.name} has no outputs. List {path} in the outputs of a training step."
        known = ", ".join(_reference_to(step, output) for output in outputs)
        return f"{reference} is not among that step's outputs. Use {known}."


def _no_best(step: PipelineStep) -> str | None:
    if isinstance(step.spec, SweepSpec) and not step.spec.best:
        return f"{step.name} is a sweep, whose results are its best trial's. Set best in it."
    return None


def _overlap(path: list[str], output: list[str]) -> bool:
    """Whether a path is an output, lies in one or holds one. The output may be a pattern."""
    if not path or not output:
        return True
    if output[0] == "**":
        # A last part with an extension is a file, and so must match the rest of the pattern.
        may_hold = len(path) > 1 or "." not in path[0] or len(output) == 1
        return _overlap(path, output[1:]) or (may_hold and _overlap(path[1:], output))
    matches = path[0] == output[0] or fnmatchcase(path[0], output[0])
    return matches and _overlap(path[1:], output[1:])


def _reference_to(step: PipelineStep, output: str) -> str:
    """Return how a later step names an output, or the folder that holds a pattern's matches."""
    if "*" not in output:
        return f"{step.name}/{output}"
    folder = output.partition("*")[0].rpartition("/")[0]
    return f"{step.name}/{folder}" if folder else f"the name of one match of {output}"


Spec = TrainSpec | ServeSpec | SweepSpec | PipelineSpec
"""What a file can hold."""
RunSpec = Spec | GroupSpec
"""What a run can have."""


def resource_entries(spec: TrainSpec | ServeSpec) -> list[Any]:
    """Return the entries of `resources` in order of preference. A serving spec has one."""
    return list(spec.resources) if isinstance(spec, TrainSpec) else [spec.resources]


def is_kept(spec: RunSpec) -> bool:
    """Whether the spec's environment may outlive its run."""
    return isinstance(spec, TrainSpec | ServeSpec) and spec.teardown != "always"
