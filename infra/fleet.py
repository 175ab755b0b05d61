"""The machines of one attempt, as their cloud reports them now."""

import socket
import ssl
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Protocol, runtime_checkable


@dataclass(frozen=True)
class Node:
    """One machine or pod of a job."""

    id: str
    """Stable for the machine's life, and never used for another machine."""
    name: str
    rank: int | None
    """None for a pool's member, which the runner numbers in the order it meets them."""
    address: str
    """Where a machine's SSH listens, on port 22. Connect through `World.route`."""
    private_address: str
    user: str


class NodeState(Enum):
    RUNNING = "running"
    PREEMPTED = "preempted"
    """The cloud took it, or lost it with its host."""
    STOPPED = "stopped"
    """Powered off, from inside or by its deadline. The disk is still there."""
    REMOVED = "removed"
    """Deleted by scale-in, its deadline or a person."""


@dataclass(frozen=True)
class MetadataPage:
    """A page of the metadata server that a machine can read."""

    host: str
    host_variable: str
    """A variable of the machine that overrides `host`."""
    path: str
    headers: dict[str, str]


@dataclass(frozen=True)
class PreemptionNotice(MetadataPage):
    """Where a machine can read that it is about to be taken away."""

    value: str
    """What the page says once the notice is given."""
    seconds: float
    """How long the machine then runs on, before its shutdown begins."""


@dataclass(frozen=True)
class SelfDeletion(MetadataPage):
    """How a machine deletes itself, with a token from its metadata server."""

    folder_url: str
    """The machine's name completes this address."""


@dataclass(frozen=True)
class Capabilities:
    """What a machine can do for itself while no worker is attached."""

    power_off_stops_billing: bool = False
    power_off_command: tuple[str, ...] = ("sudo", "-n", "poweroff")
    shutdown_seconds: float = 30
    """How long it lasts once a preemption's shutdown has begun."""
    notice: PreemptionNotice | None = None
    self_deletion: SelfDeletion | None = None
    google_token: MetadataPage | None = None
    """Where it gets the token with which Artifact Registry lets it pull."""
    deadline_check: str | None = None
    """A shell command that fails, and says why, if the machine could not end itself in time."""


class Fleet(Protocol):
    """The nodes of one attempt. Every failure is a `CloudError`."""

    @property
    def elastic(self) -> bool:
        """Whether members come and go while the job runs."""
        ...

    @property
    def capabilities(self) -> Capabilities: ...

    def nodes(self) -> list[Node]:
        """The machines that run and have an address."""
        ...

    def fate(self, node: Node) -> NodeState:
        """Whether the node still runs, or else how it ended."""
        ...


class SshFleet(Fleet, Protocol):
    """Machines, which are reached by SSH."""

    def authorize(self, node: Node) -> None:
        """Makes the machine accept the environment's key for the login that is about to begin."""
        ...

    def tunnel(self, node: Node) -> socket.socket | None:
        """A connection to port 22 through the cloud's own proxy. None where the spec uses none."""
        ...

    def host_keys(self, node: Node) -> list[str] | None:
        """Keys as `TYPE BASE64`: empty until published, None where the cloud never does."""
        ...


@dataclass(frozen=True)
class ExecRequest:
    """The WebSocket that starts a program in a pod."""

    url: str
    headers: dict[str, str] = field(repr=False)
    tls: ssl.SSLContext | None
    server_name: str | None
    proxy: str | None


@runtime_checkable
class PodFleet(Fleet, Protocol):
    """Pods, which are reached through their cluster's API server."""

    def exec_request(self, node: Node, command: Sequence[str], terminal: bool) -> ExecRequest: ...

    def cause_of_loss(self, node: Node) -> str | None:
        """Says why the pod has ended, once `fate` has found that it has."""
        ...
