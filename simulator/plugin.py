"""What a simulated service implements: a `Plugin`, and a `Handler` for each resource type.

Every method here is called with the world's lock held, so it sees and leaves a consistent state.
Wait with `world.wait`, and put slow work inside `with world.unlocked():`. To refuse, raise
`CloudError` in the real service's words.
"""

import secrets
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from .errors import CloudError
from .store import Json, Resource
from .web import Request, Response, Route

if TYPE_CHECKING:
    from .machines import Machine
    from .world import World

# Stands for a value that a preview does not know yet.
UNKNOWN = "04da6b54-80e4-46f7-96ec-b56ff0331ba9"


@dataclass
class Call:
    """One request from Pulumi. Names are camelCase, secrets are plain, whole numbers are ints."""

    inputs: Json
    # The settings of the provider resource that made the call, such as project and region.
    config: Json = field(default_factory=dict)
    type: str = ""
    # The resource's name in the Pulumi program.
    name: str = ""
    # For a check or an update: the inputs in Pulumi's state, which may lag behind the cloud.
    old_inputs: Json = field(default_factory=dict)


@dataclass
class Diff:
    # Dotted paths of inputs, with list indexes left out: "bootDisk.initializeParams.size".
    changed: list[str]
    replaces: list[str]
    delete_before_replace: bool = False


class Handler:
    """One Pulumi resource type. The world logs the calls, applies faults and keeps the store."""

    type: str = ""
    # Inputs whose change replaces the resource: dotted paths, each covering all below it, or "*".
    replace_on: Sequence[str] = ()
    # Inputs that the cloud does not keep, so that an import cannot recover them.
    write_only: Sequence[str] = ()
    # The kinds that apply to this type: `COMPUTE_FAULTS` for machines, pools and clusters.
    faults: Sequence[str] = ()

    def __init__(self, world: "World") -> None:
        self.world = world
        self.store = world.store

    def fill(self, call: Call) -> None:
        """Adds the inputs that the provider chooses, such as a name, to `call.inputs`."""

    def check(self, call: Call) -> None:
        """The provider's own validation. A preview skips it while an input is unknown."""

    def diff(self, old: Json, new: Json) -> Diff:
        changed = sorted(set(changed_paths(old, new)))
        replaces = [p for p in changed if any(_overlap(p, rule) for rule in self.replace_on)]
        # A replacement that keeps a name of the user's choosing cannot exist beside the original.
        same_name = "name" in new and old.get("name") == new["name"]
        return Diff(changed, replaces, delete_before_replace=bool(replaces) and same_name)

    def identify(self, call: Call) -> Resource:
        """The resource that this call would create: its id, name, location and labels."""
        raise NotImplementedError

    def validate(self, resource: Resource, call: Call) -> None:
        """The cloud's refusals on arrival, a taken name among them. Nothing is stored yet."""

    def is_reserved(self, resource: Resource) -> bool:
        """Whether its capacity and its quota are held already, so that neither can run out."""
        return False

    def create(self, resource: Resource, call: Call) -> None:
        """Brings the stored resource to life and sets its outputs. A refusal removes it."""

    def find(self, id: str, call: Call) -> Resource | None:
        """The resource that an id or an import id names."""
        return self.store.get(call.type or self.type, id)

    def read(self, resource: Resource) -> Json:
        """Brings `outputs` up to date, and returns the inputs as a refresh would find them."""
        return resource.inputs

    def drift(self, resource: Resource, known: Json) -> Json:
        """Inputs that a refresh reads back only if Pulumi's state, `known`, already has them."""
        return {}

    def update(self, resource: Resource, call: Call) -> None:
        """Applies `call.inputs`. They become `resource.inputs` once this has returned."""

    def delete(self, resource: Resource) -> None:
        """Refuses, or releases what the resource holds. The world then removes it."""

    def delete_missing(self, id: str) -> None:
        """Pulumi deletes what is already gone. Most providers call that a success."""


class Plugin:
    """One service. List it in registry.py."""

    # The Pulumi package whose port it answers on. Several plugins may share one.
    provider: str = ""
    # Fault kinds of its own, beyond those in faults.py.
    fault_kinds: Sequence[str] = ()

    def __init__(self, world: "World") -> None:
        self.world = world
        self.store = world.store

    def handlers(self) -> Sequence[Handler]:
        """One handler for each resource type that the service models. Called once."""
        return ()

    def invokes(self) -> dict[str, Callable[[Call], Json]]:
        """Provider functions by token, such as "gcp:compute/getImage:getImage"."""
        return {}

    def routes(self) -> Sequence[Route]:
        return ()

    def vouches_for(self, request: Request) -> bool:
        """Whether a request without the worker's token may pass, as a machine's own might."""
        return False

    def screen(self, request: Request) -> None:
        """Refuses a request before its route sees it. Called for every plugin's routes."""

    def refusal(self, kind: str, resource: Resource) -> CloudError:
        """The service's words for a fault in `REFUSALS`, "lost-reply" or "delete-fails"."""
        raise NotImplementedError

    def error_response(self, error: CloudError) -> Response:
        """How a `CloudError` from one of the routes looks on the wire."""
        return Response({"code": error.code, "message": error.message}, error.status)

    def tick(self) -> None:
        """Called about twice a second while any resource exists. Keep it cheap."""

    def busy(self) -> bool:
        """Whether work other than a machine's is running, which keeps the simulator up."""
        return False

    def reset(self) -> None:
        """Ends and erases what lives outside the store and the machines."""

    def close(self) -> None:
        """Ends the plugin's processes: the simulator is stopping, and its state is kept."""

    def admits(self, machine: "Machine", address: str) -> bool:
        """Whether routes and firewalls let the worker reach port 22 at this address."""
        return False

    def preemption_notice(self, machine: "Machine") -> float:
        """Seconds for which the machine runs on after it is warned of a preemption."""
        return 0

    def preempt(self, machine: "Machine") -> None:
        """Takes the machine away as this cloud would. Any notice has already run out."""
        raise NotImplementedError

    def powered_off(self, machine: "Machine") -> None:
        """The guest shut itself down. The machine is already stopped."""

    def metadata(self, machine: "Machine", request: Request) -> Response:
        """Answers the machine's own metadata server, which a variable of the machine names."""
        return Response("Not Found", 404)


def auto_name(logical_name: str, old_inputs: Json) -> str:
    """The name that a provider gives a resource whose program gives it none."""
    return old_inputs.get("name") or f"{logical_name}-{secrets.token_hex(4)[:7]}"


def changed_paths(old: Any, new: Any, path: str = "") -> Iterator[str]:
    """As in Terraform, a missing value and an empty one are the same."""
    if isinstance(old or {}, dict) and isinstance(new or {}, dict) and (old or new):
        for key in {*(old or {}), *(new or {})}:
            below = f"{path}.{key}" if path else key
            yield from changed_paths((old or {}).get(key), (new or {}).get(key), below)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for before, after in zip(old, new, strict=True):
            yield from changed_paths(before, after, path)
    elif old != new and not (old in _EMPTY and new in _EMPTY):
        yield path


_EMPTY: tuple[Any, ...] = (None, "", [], {})


def _overlap(path: str, rule: str) -> bool:
    return rule == "*" or f"{path}.".startswith(f"{rule}.") or rule.startswith(f"{path}.")
