"""Finds the training and serving specs within a spec of any kind."""

from dataclasses import dataclass, field

from ..errors import KeyPath
from .pipeline import PipelineSpec, RunSpec
from .serve import ServeSpec
from .sweep import SweepSpec
from .train import TrainSpec


@dataclass(frozen=True)
class Part:
    """A spec that has machines of its own, and its key path in the whole spec."""

    spec: TrainSpec | ServeSpec
    place: KeyPath = ()
    step: str | None = None
    """The name of the pipeline step that it is in."""
    sweep: SweepSpec | None = None
    """The sweep whose trials are made from it."""
    inputs: dict[str, str] = field(default_factory=dict)
    """The inputs that earlier steps supply."""
    model: str | None = None
    """The model that an earlier step supplies."""

    @property
    def own_inputs(self) -> dict[str, str]:
        """The spec's inputs, less those that an earlier step supplies."""
        inputs = self.spec.inputs if isinstance(self.spec, TrainSpec) else {}
        return {path: source for path, source in inputs.items() if path not in self.inputs}

    def with_own_inputs(self) -> TrainSpec | ServeSpec:
        """Return the spec with `own_inputs` alone, for checks before any step has run."""
        if isinstance(self.spec, ServeSpec):
            return self.spec
        return self.spec.model_copy(update={"inputs": self.own_inputs})


def parts_of(spec: RunSpec) -> list[Part]:
    """Return the parts as they were written. A change to a part's spec changes the whole."""
    if isinstance(spec, TrainSpec | ServeSpec):
        return [Part(spec)]
    if isinstance(spec, SweepSpec):
        return [Part(spec.spec, ("spec",), sweep=spec)]
    return [
        Part(
            p.spec, ("steps", index, "spec", *p.place), step.name, p.sweep, step.inputs, step.model
        )
        for index, step in enumerate(spec.steps if isinstance(spec, PipelineSpec) else [])
        for p in parts_of(step.spec)
    ]
