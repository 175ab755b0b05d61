"""The two ways to a node: SSH to a machine, whose host key is pinned, and exec into a pod."""

import math
import time
from functools import partial
from typing import cast

from ...infra.fleet import Fleet, Node, PodFleet, SshFleet
from ...spec.models.resources import VmResources
from ..runner import RunnerContext
from .channel import ConnectionLostError, HostKeyError, Link
from .connection import Behind, Connection, Route, require_answer
from .host import Host
from .pod_link import PodLink

# Polls between two questions for the host keys, once SSH answers. After these it is one poll.
# GCP allows ten questions a minute for each machine, and may drop its writes beyond that.
_FIRST_KEY_PAUSES = (0.25, 0.25)


def host_of(context: RunnerContext, fleet: Fleet, node: Node) -> Host:
    if isinstance(fleet, PodFleet):
        return PodHost(context, fleet, node)
    return SshHost(context, cast(SshFleet, fleet), node)


class SshHost(Host):
    way = "SSH"
    unready_fix = "Check vm_image and startup_script"
    unreachable_fix = "Check network.ssh_from and the subnet's routes"
    visit_hint = "Its firewall admits only network.ssh_from, or else the worker that holds the run."

    def __init__(self, context: RunnerContext, fleet: SshFleet, node: Node) -> None:
        super().__init__(context, fleet, node)
        self._machines = fleet
        self._keys_due = -math.inf
        self._key_pauses = iter(_FIRST_KEY_PAUSES)
        self._has_asked = self._listens = False
        self._published: list[str] | None = []

    def _open(self) -> Link:
        pinned, key = self.pinned_keys(), self._context.private_key()
        if (trusted := pinned or self._published_keys()) == []:
            raise ConnectionLostError("it has not published its host keys")
        self._machines.authorize(self.node)
        try:
            connection = Connection(self.route(), self.node.user, key, trusted or [])
        except HostKeyError:
            self._published = []
            raise
        if not pinned:
            keys = trusted or [connection.host_key]
            self._context.environment_store.set(f"host_keys/{self.node.id}", keys)
        return connection

    def _has_changed_identity(self, error: ConnectionLostError) -> bool:
        return isinstance(error, HostKeyError) and bool(self.pinned_keys())

    def pinned_keys(self) -> list[str]:
        """The host keys on record. The first connection records them."""
        return self._context.environment_store.get(f"host_keys/{self.node.id}") or []

    def _published_keys(self) -> list[str] | None:
        """Returns the keys that the cloud has, or None if it publishes none."""
        if self._published != [] or time.monotonic() < self._keys_due:
            return self._published
        # The keys appear as the SSH server starts, so no question is spent on the boot before that.
        if self._has_asked and not self._listens:
            require_answer(self.route())
            self._listens = True
        if self._listens:
            self._keys_due = time.monotonic() + next(self._key_pauses, 1) * self._context.world.poll
        self._has_asked = True
        self._published = self._machines.host_keys(self.node)
        return self._published

    def route(self) -> Route:
        """Opens, or names, a new way to the machine's port 22."""
        world, entry = self._context.world, self._context.request.resources
        if isinstance(entry, VmResources) and (named := entry.network.jump_host):
            return Behind(world.jump_host(named), self.node.address)
        return self._machines.tunnel(self.node) or world.route(self.node.address, 22)


class PodHost(Host):
    way = "exec"
    unready_fix = "Check the node's driver and device plugin"
    unreachable_fix = "Check that `kubectl exec` works"
    visit_hint = "Check that `kubectl exec` works."

    def __init__(self, context: RunnerContext, fleet: PodFleet, node: Node) -> None:
        super().__init__(context, fleet, node)
        self._pods = fleet

    def cause_of_loss(self) -> str | None:
        return self._pods.cause_of_loss(self.node)

    def _open(self) -> Link:
        return PodLink(partial(self._pods.exec_request, self.node), self._logging_in)
