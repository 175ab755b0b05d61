"""A step: one Pulumi stack that holds one component, described by plain data."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any, ClassVar, Generic, Protocol, Self, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from .errors import InvalidError
from .world import World

Scope = dict[str, str]
"""What one listing covers, such as a project, or a compartment in a region."""

Pause = Callable[[float], None]
"""Sleeps for some seconds, and raises if the run is cancelled meanwhile."""


class Outputs(BaseModel):
    """What a step hands to the next. It is stored in the ledger, so it holds no secret."""

    model_config = ConfigDict(frozen=True)


OutputsT = TypeVar("OutputsT", bound=Outputs)


class Change(Enum):
    """How what exists becomes what a step asks for. The value is what `plan` says."""

    NONE = "unchanged"
    UPDATE = "update in place"
    RESTART = "restart, with the disk intact"
    # A new stack is made, later steps move to it, and then the old one is destroyed.
    GENERATION = "new generation"
    # The old stack is destroyed first. Its data lives in an earlier step, so nothing is lost.
    RECREATE = "replacement, with the disk intact"
    # Made in place. It needs --allow-replace too, unless it undoes a run's own addition.
    SHRINK = "removal of the last nodes, which loses their data"
    # The old stack and all later ones are destroyed first. Needs --allow-replace if live.
    REPLACE = "replacement, which loses its data"

    @property
    def loses_data(self) -> bool:
        return self in (Change.SHRINK, Change.REPLACE)


class Step(BaseModel, Generic[OutputsT]):
    """The fields are the step's whole input. They are stored in the ledger: no secrets.

    A module that defines steps imports no SDK at its top, because teardown loads it too.
    """

    model_config = ConfigDict(frozen=True)

    kind: ClassVar[str]
    """`CLOUD.WHAT`, such as `gcp.network`. It is stored, so it never changes."""
    outputs: ClassVar[type[Any]]
    sdk: ClassVar[tuple[str, ...]] = ()
    """Modules that `declare` needs. They are imported first, since lazy imports race."""
    timeout: ClassVar[float] = 1200
    """Seconds after which a create that was under way has either happened or never will."""
    reusable: ClassVar[bool] = False
    """It costs next to nothing and may serve the next attempt, so a failed one leaves it."""
    overlaps: ClassVar[bool] = False
    """Its old generation carries a service, and stays until the runner has moved that."""
    permanent: ClassVar[bool] = False
    """It makes users' data, which is never listed or deleted, so it cannot be left billing."""
    listed: ClassVar[bool] = True
    """The cloud's inventory lists all that it makes, so a broken stack can be done without."""

    _kinds: ClassVar[dict[str, type["Step[Any]"]]] = {}

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        if "kind" in vars(cls):
            Step._kinds[cls.kind] = cls

    @staticmethod
    def restore(kind: str, fields: Mapping[str, Any]) -> "Step[Any]":
        """The step that the ledger holds. Its cloud's module must have been imported."""
        try:
            return Step._kinds[kind].model_validate(fields)
        except (KeyError, ValidationError):
            return UnknownStep(stored_kind=kind)

    @property
    def cloud(self) -> str:
        """The registry's name for the cloud that lists this step's resources."""
        return self.kind.partition(".")[0]

    @property
    def role(self) -> str:
        """An environment has one current step for each role."""
        return self.kind

    @property
    def title(self) -> str:
        return self.kind.partition(".")[2].replace("_", " ")

    @property
    def machines(self) -> int:
        """How many machines start to bill at the offer's price when this step is created."""
        return 0

    @property
    @abstractmethod
    def scope(self) -> Scope: ...

    @abstractmethod
    def declare(self, name: str, world: World) -> Mapping[str, Any]:
        """Register the component, inside the Pulumi program, and return the outputs' fields.

        `name` is unique to this step: 32 lowercase letters, digits and hyphens at most. Each
        resource that the inventory lists is called `name` or `name-SUFFIX`, in Pulumi and in the
        cloud alike. That is how a create whose answer was lost is found again and adopted.
        """

    @abstractmethod
    def preview_outputs(self, name: str) -> OutputsT:
        """Plausible outputs, so that `plan` can preview the steps after this one."""

    def change_from(self, old: Any) -> Change:
        """Asked only when the fields differ. `old` is of the same class."""
        return Change.REPLACE

    def environment(self) -> dict[str, str]:
        """Variables that this step's provider needs in the Pulumi process."""
        return {}

    def parent_is_gone(self, world: World) -> bool:
        """True if what held the resources is proven gone, so that the stack is just forgotten."""
        return False

    def before_destroy(self, name: str, world: World) -> None:
        """Remove what the stack does not know of but must go first. Safe to repeat."""


class SharedStep(Step[OutputsT]):
    """A network that all environments in one scope use. It goes with the last of them."""

    @property
    def title(self) -> str:
        return "network"

    def change_from(self, old: Any) -> Change:
        return Change.UPDATE

    @abstractmethod
    def owned_by(self, labels: dict[str, str]) -> Self:
        """This step with the labels of the network's own record."""

    @abstractmethod
    def extended(self, wanted: Any) -> Self:
        """This step with what it lacks of `wanted`, which is of the same class."""


class UnknownStep(Step[Outputs]):
    """A step that a newer ebbtide stored. It can be destroyed, from its stack's state."""

    outputs = Outputs
    listed = False

    stored_kind: str

    @property
    def cloud(self) -> str:
        return self.stored_kind.partition(".")[0]

    @property
    def role(self) -> str:
        return self.stored_kind

    @property
    def title(self) -> str:
        return self.stored_kind

    @property
    def scope(self) -> Scope:
        return {}

    def declare(self, name: str, world: World) -> Mapping[str, Any]:
        raise InvalidError(f"A newer ebbtide made the {self.title}. Upgrade this one to change it.")

    def preview_outputs(self, name: str) -> Outputs:
        return Outputs()


StepT = TypeVar("StepT", bound=Step[Any])


@dataclass(frozen=True)
class AppliedStep(Generic[StepT]):
    """A step whose stack exists."""

    name: str
    step: StepT
    outputs: Any


class Builder(Protocol):
    """What a cloud builds with. In a flow each call is a Prefect task with retries."""

    def apply(self, step: Step[OutputsT]) -> OutputsT:
        """Record the step, then create or change it. Free when it already exists as asked."""
        ...

    def share(self, step: SharedStep[OutputsT]) -> OutputsT:
        """Join the scope's shared network, which is created or extended to cover the step."""
        ...

    def remove(self, role: str) -> None:
        """Destroy the step of that role, if there is one."""
        ...

    def find(self, kind: type[StepT], role: str | None = None) -> AppliedStep[StepT] | None:
        """The existing step with that role, which defaults to the class's `kind`."""
        ...

    def meter(self, machines: int) -> None:
        """Record that this many of the last step's machines bill from now on."""
        ...

    def perform(self, title: str, work: Callable[[Pause], None]) -> None:
        """Do work outside Pulumi, such as waiting for a cluster. `plan` skips it."""
        ...
