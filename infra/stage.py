"""Stages: the functions that provision a cloud, one for each public provisioning task.

A stage does its look-ups and applies one or more stacks. It knows nothing of Prefect, so `plan`
and a revert can call the same functions as a flow does.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from .request import LaunchRequest
from .step import Builder
from .world import World

P = ParamSpec("P")
T = TypeVar("T")
ResourcesT = TypeVar("ResourcesT", covariant=True)


@dataclass(frozen=True)
class StageContext(Generic[ResourcesT]):
    """What every stage is given."""

    world: World
    request: LaunchRequest
    resources: ResourcesT
    """The request's `resources` entry."""
    builder: Builder
    is_retry: bool = False
    """This stage has failed before in this attempt."""
    note: Callable[[str], None] = lambda _: None
    """Tells whoever watches the run what a long wait is for."""
    secrets: Callable[[], Mapping[str, str]] = dict
    """Reads the declared secrets. A value may go into `Builder.perform`, and never into a step."""

    def run(
        self,
        stage: Callable[Concatenate["StageContext[Any]", P], T],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        return stage(self, *args, **kwargs)


Chain = Callable[[StageContext[Any]], None]
"""Runs a cloud's stages in order. It may branch on the spec, and never on a stage's result."""


def stage_name(stage: Callable[..., Any]) -> str:
    """The name of the stage's public task, such as `oci.create_pool`."""
    return f"{stage.__module__.split('.')[-2]}.{stage.__name__}"


def stage_names(chain: Chain, context: StageContext[Any]) -> list[str]:
    """The stages that the chain would run, in order. None of them is called."""
    names: list[str] = []

    class Tracer(StageContext[Any]):
        def run(self, stage: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            names.append(stage_name(stage))

    chain(Tracer(**vars(context)))
    return names
