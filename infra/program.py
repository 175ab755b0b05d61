"""A user's own Pulumi function, as a stack of their run."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from pydantic import PrivateAttr, field_serializer

from .errors import InvalidError
from .step import Change, Outputs, Scope, Step
from .world import World


@dataclass(frozen=True)
class ProgramContext:
    """What `apply_program` gives the user's function."""

    name: str
    """A name for its resources: unique, at most 32 lowercase letters, digits and hyphens."""
    labels: dict[str, str]
    """The spec's labels, and those by which ebbtide knows its own resources."""


Program = Callable[[ProgramContext], Mapping[str, Any] | None]


class ProgramOutputs(Outputs):
    values: dict[str, Any]
    secret: dict[str, bool]
    """Whether Pulumi marks each value as a secret."""
    types: list[str]
    """The Pulumi types of the cloud resources that the program declared."""

    @field_serializer("values")
    def _without_secrets(self, values: dict[str, Any]) -> dict[str, Any]:
        return {key: None if self.secret.get(key) else value for key, value in values.items()}


class ProgramStep(Step[ProgramOutputs]):
    """The user's stack. The function is not stored, so a destroy uses the state alone."""

    kind = "user.program"
    outputs = ProgramOutputs
    listed = False

    name: str
    labels: dict[str, str]
    _program: Program | None = PrivateAttr(default=None)

    def running(self, program: Program) -> Self:
        step = self.model_copy()
        step._program = program
        return step

    @property
    def role(self) -> str:
        return f"{self.kind} {self.name}"

    @property
    def title(self) -> str:
        return f"program {self.name}"

    @property
    def scope(self) -> Scope:
        return {}

    def declare(self, name: str, world: World) -> Mapping[str, Any]:
        import pulumi

        if self._program is None:
            raise InvalidError(f"Only the flow that has the {self.title} can apply it.")
        types: set[str] = set()

        def note_type(args: pulumi.ResourceTransformationArgs) -> None:
            provider = isinstance(args.resource, pulumi.ProviderResource)
            if isinstance(args.resource, pulumi.CustomResource) and not provider:
                types.add(args.type_)

        pulumi.runtime.register_stack_transformation(note_type)
        values = self._program(ProgramContext(name, dict(self.labels))) or {}
        if not isinstance(values, Mapping):
            raise TypeError(f"The {self.title} must return a dict, not {type(values).__name__}.")
        secret = {key: pulumi.Output.from_input(value).is_secret() for key, value in values.items()}
        return {"values": dict(values), "secret": secret, "types": sorted(types)}

    def preview_outputs(self, name: str) -> ProgramOutputs:
        return ProgramOutputs(values={}, secret={}, types=[])

    def change_from(self, old: Self) -> Change:
        return Change.UPDATE
