"""The machines of one attempt: a fixed group of instances, or a pool's present members."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from ..fleet import Capabilities, Node, NodeState
from .api import OciApi
from .startup import deadline_check

GONE = ("TERMINATING", "TERMINATED")
STOPPED = ("STOPPING", "STOPPED")


def instance(api: OciApi, id: str) -> Any:
    """The instance, or None if it is gone. A 404 does not prove that, so the listing is asked."""
    if found := api.call_if_found("compute", "get_instance", id):
        return found
    return next((i for i in api.listing("compute", "list_instances") if i.id == id), None)


def state(api: OciApi, id: str) -> str:
    found = instance(api, id)
    return found.lifecycle_state if found else "TERMINATED"


class _Fleet(ABC):
    def __init__(
        self,
        api: OciApi,
        user: str,
        *,
        private: bool,
        preemptible: bool = False,
        has_deadline: bool = False,
    ) -> None:
        self._api = api
        self._has_deadline = has_deadline
        self._user = user
        self._private = private
        self._preemptible = preemptible
        # An instance keeps both its addresses for life, also while it is stopped.
        self._known: dict[str, Node] = {}

    @property
    def capabilities(self) -> Capabilities:
        # A shutdown stops no bill, and notice of a preemption goes to the Events service alone.
        if not self._has_deadline:
            return Capabilities()
        endpoint = self._api.world.access("oci").endpoint
        return Capabilities(deadline_check=deadline_check(self._api.place.compartment, endpoint))

    def nodes(self) -> list[Node]:
        found = (self._node(running, rank) for running, rank in self._running())
        return [node for node in found if node]

    def fate(self, node: Node) -> NodeState:
        now = state(self._api, node.id)
        # A preemptible instance cannot be stopped, so it is on its way out.
        if self._preemptible and now in (*GONE, *STOPPED):
            return NodeState.PREEMPTED
        if now in GONE:
            return NodeState.REMOVED
        return NodeState.STOPPED if now in STOPPED else NodeState.RUNNING

    def authorize(self, node: Node) -> None:
        return None

    def tunnel(self, node: Node) -> None:
        return None

    def host_keys(self, node: Node) -> None:
        return None

    @abstractmethod
    def _running(self) -> Sequence[tuple[Any, int | None]]:
        """Each running instance, with its rank."""

    def _node(self, running: Any, rank: int | None) -> Node | None:
        if running.id not in self._known and (vnic := self._primary_vnic(running.id)):
            address = vnic.private_ip if self._private else vnic.public_ip
            if address:
                self._known[running.id] = Node(
                    running.id, running.display_name, rank, address, vnic.private_ip, self._user
                )
        return self._known.get(running.id)

    def _primary_vnic(self, id: str) -> Any:
        for link in self._api.listing("compute", "list_vnic_attachments", instance_id=id):
            if link.lifecycle_state == "ATTACHED":
                vnic = self._api.call_if_found("network", "get_vnic", link.vnic_id)
                if vnic and vnic.is_primary:
                    return vnic
        return None


class InstanceFleet(_Fleet):
    elastic = False

    def __init__(self, api: OciApi, ids: Sequence[str], user: str, **traits: bool) -> None:
        super().__init__(api, user, **traits)
        self._ids = ids

    def _running(self) -> Sequence[tuple[Any, int | None]]:
        found = ((instance(self._api, id), rank) for rank, id in enumerate(self._ids))
        return [(i, rank) for i, rank in found if i and i.lifecycle_state == "RUNNING"]


class PoolFleet(_Fleet):
    elastic = True

    def __init__(self, api: OciApi, pool: str, user: str, **traits: bool) -> None:
        super().__init__(api, user, **traits)
        self._pool = pool

    def size(self) -> int:
        """How many members the pool has, counting those that are still starting."""
        return len(self._members())

    def fate(self, node: Node) -> NodeState:
        fate = super().fate(node)
        # Scale-in shuts a member down before its own state shows why.
        if fate is not NodeState.REMOVED and node.id not in (m.id for m in self._members()):
            return NodeState.REMOVED
        return fate

    def _running(self) -> Sequence[tuple[Any, int | None]]:
        return [(member, None) for member in self._members() if member.state.upper() == "RUNNING"]

    def _members(self) -> list[Any]:
        found = self._api.listing(
            "pools", "list_instance_pool_instances", instance_pool_id=self._pool
        )
        staying = (member for member in found if member.state.upper() not in GONE)
        return sorted(staying, key=lambda member: member.time_created)
