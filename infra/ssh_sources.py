"""Who may reach a machine's SSH port."""

from collections.abc import Sequence

from .world import World


def ssh_sources(ssh_from: Sequence[str] | None, world: World) -> list[str]:
    """The spec's ranges, or else the address of the worker that holds the run."""
    return list(ssh_from) if ssh_from else [f"{world.own_address()}/32"]
