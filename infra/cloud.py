"""The interface that each cloud's folder implements."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import ClassVar, Generic

from ..spec.catalog import Offer, offers
from .errors import CloudError, Rule, classify
from .fleet import Fleet
from .inventory import Inventory
from .request import EntryT, LaunchRequest, Resources, Workload
from .stage import Chain, StageContext, stage_names
from .step import Builder, Scope
from .world import World


@dataclass(frozen=True)
class CheckResult:
    """One line of `doctor`."""

    subject: str
    ok: bool
    detail: str
    cure: str = ""
    """The fix to suggest if the check has failed."""
    advisory: bool = False
    """A run can succeed without it, so its failure is only a warning."""

    @classmethod
    def failure(cls, subject: str, error: Exception) -> "CheckResult":
        """A failed check. The error's first line is its cause, and the rest its fix."""
        detail, _, fix = str(error).partition("\n")
        return cls(subject, False, detail, fix)

    @classmethod
    def of_call(cls, subject: str, success: str, call: Callable[[], object]) -> "CheckResult":
        """A check that passes, with `success` as its detail, unless the call raises."""
        try:
            call()
        except CloudError as error:
            return cls.failure(subject, error)
        return cls(subject, True, success)


def utc_minute(seconds: float) -> str:
    """A time in epoch seconds, as `plan` shows a deadline."""
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC"


def no_deadline_warning(reason: str) -> str:
    return (
        f"There is no cloud-side deadline. {reason} If this worker dies with its watchdog, "
        "only `ebbtide reap` or `ebbtide down` ends the bill: keep a reaper running."
    )


class Cloud(ABC, Generic[EntryT]):
    """One cloud, as the rest of the product sees it.

    Every failure is a `CloudError`. Importing a cloud's module imports no SDK.
    """

    rules: ClassVar[Sequence[Rule]]
    """The first rule that matches an error's text decides its remedy."""
    plugins: ClassVar[Sequence[str]] = ()
    """The Pulumi providers that its steps use."""

    def __init__(self, world: World) -> None:
        self.world = world

    def classify(self, text: str) -> CloudError:
        return classify(text, self.rules)

    @abstractmethod
    def account(self, resources: EntryT) -> str:
        """What an account-wide quota applies to: the project, compartment or workspace."""

    def offers(self, resources: EntryT) -> list[Offer]:
        """The machine and its price in each region of this entry, in order."""
        return offers(resources)

    def zones(self, resources: EntryT, offer: Offer) -> Sequence[str | None]:
        """The zones to try for this offer, in order. One None where the cloud chooses."""
        return [None]

    @abstractmethod
    def chain(self) -> Chain:
        """The cloud's stages in order, as `flows/provision.py` runs them."""

    def provision(self, request: LaunchRequest, builder: Builder) -> None:
        """Run every stage. On stacks that exist, this changes only what differs."""
        self.chain()(self.stage_context(request, builder))

    def stage_names(self, request: LaunchRequest, builder: Builder) -> list[str]:
        return stage_names(self.chain(), self.stage_context(request, builder))

    def stage_context(self, request: LaunchRequest, builder: Builder) -> StageContext[Resources]:
        return StageContext(self.world, request, request.resources, builder)

    @abstractmethod
    def inventory(self, scope: Scope) -> Inventory: ...

    @abstractmethod
    def scopes(self, resources: EntryT, spec: Workload) -> list[tuple[str, Scope]]:
        """Each cloud and scope in which a run on this entry may leave something that bills."""

    def allow_ssh_from_worker(self, request: LaunchRequest, builder: Builder) -> None:
        """Open the existing firewall to this worker. Creates nothing."""

    def floor_range(self, request: LaunchRequest) -> tuple[int, int] | None:
        """The autoscaler's minimum and maximum in the spec, or None if nothing autoscales."""
        return None

    def set_floor(self, request: LaunchRequest, builder: Builder) -> None:
        """Make `request.floor`, which is within the range, the autoscaler's minimum."""
        raise NotImplementedError

    def count_machines(self, request: LaunchRequest, builder: Builder) -> int | None:
        """How many machines bill at the offer's price now. None if only a run changes that."""
        return None

    def most_machines(self, request: LaunchRequest) -> int:
        """How many machines can bill at the offer's price at once, for `plan`'s worst case."""
        bounds = self.floor_range(request)
        return bounds[1] if bounds else request.num_nodes

    def plan_warnings(self, request: LaunchRequest) -> list[str]:
        """What `plan` should say, such as the time of the cloud's deadline."""
        return []

    def missing_deadline(self, request: LaunchRequest, builder: Builder) -> str | None:
        """Why the cloud would not end this request's bill by itself, or None if it would.

        It raises nothing. `builder` finds the steps that exist, which in `plan` may be none.
        """
        return "This cloud cannot end a machine at a set time."

    def deadline_warnings(self, request: LaunchRequest, builder: Builder) -> list[str]:
        """The warning that `plan` and the run's summary give where no deadline guards the bill."""
        reason = self.missing_deadline(request, builder)
        return [no_deadline_warning(reason)] if reason else []

    @abstractmethod
    def diagnose(self, resources: EntryT | None, spec: Workload | None = None) -> list[CheckResult]:
        """Check the credentials and, given an entry and its spec, all that its run will need.

        It changes nothing in the cloud.
        """


class MachineCloud(Cloud[EntryT]):
    """A cloud whose jobs run under the supervisor, on machines or in pods."""

    @abstractmethod
    def fleet(self, request: LaunchRequest, builder: Builder) -> Fleet: ...
