"""The machines of one attempt, as their cloud reports them now."""

from dataclasses import dataclass
from enum import Enum
from typing import Protocol


@dataclass(frozen=True)
class Node:
    id: str
    """Stable for the machine's life, and never used for another machine."""
    name: str
    rank: int | None
    """None for a pool's member, which the runner numbers in the order it meets them."""
    address: str
    """Where SSH listens, on port 22. Connect through `World.route`."""
    private_address: str
    user: str


class Fate(Enum):
    RUNNING = "running"
    PREEMPTED = "preempted"
    """The cloud took it, or lost it with its host."""
    STOPPED = "stopped"
    """Powered off, from inside or by its deadline. The disk is still there."""
    REMOVED = "removed"
    """Deleted by scale-in, its deadline or a person."""


class Fleet(Protocol):
    """Every failure is a `CloudError`."""

    @property
    def elastic(self) -> bool:
        """Whether members come and go while the job runs."""
        ...

    def nodes(self) -> list[Node]:
        """The machines that run and have an address."""
        ...

    def fate(self, node: Node) -> Fate: ...

    def host_keys(self, node: Node) -> list[str] | None:
        """Keys as `TYPE BASE64`: empty until published, None where the cloud never does."""
        ...
