"""Finds a jump host that does not let this worker in, before a machine waits behind it."""

from ...infra.world import World
from ...spec.errors import Fault, SpecError, field_name
from ...spec.models.resources import VmResources
from ...spec.models.train import TrainSpec


def require_jump_hosts(spec: TrainSpec, world: World) -> None:
    """Logs in to each jump host that the spec names, and raises `SpecError` if one refuses."""
    faults: list[Fault] = []
    for index, entry in enumerate(spec.resources):
        if isinstance(entry, VmResources) and (named := entry.network.jump_host):
            from .channel import ConnectionLostError
            from .connection import disconnect, log_in_to

            try:
                disconnect(log_in_to(world.jump_host(named)))
            except ConnectionLostError as error:
                message = (
                    f"could not log in to {error}. `ssh ssh://{named}` must work on this worker "
                    "with no question asked: put its key in ~/.ssh/known_hosts, and yours in "
                    "ssh-agent."
                )
                faults.append(
                    Fault(message, field=field_name(("resources", index, "network", "via")))
                )
    if faults:
        raise SpecError(faults)
