"""A step's machines, as Compute Engine reports them."""

import socket
import time
from datetime import datetime

from ..errors import AuthError
from ..fleet import Capabilities, MetadataPage, Node, NodeState, PreemptionNotice, SelfDeletion
from ..local.polling import poll_until
from ..step import AppliedStep, Pause
from .api import GcpApi, Json
from .os_login import OsLogin
from .steps import USER, InstancesStep

_TAKEN = ("compute.instances.preempted", "compute.instances.hostError")
_TAKEN_FOR_MAINTENANCE = "compute.instances.terminateOnHostMaintenance"
_ALIVE = ("PENDING", "PROVISIONING", "STAGING", "RUNNING", "REPAIRING")
_LEAVING = ("PENDING_STOP", "STOPPING", "DEPROVISIONING")
_SHUTDOWN_SECONDS = 30
_STOP_POLL, _STOP_TIMEOUT = 2, 600
_KEY_TYPES = ("ssh-ed25519", "ecdsa-sha2-nistp256", "ssh-rsa")
_METADATA_SERVER: Json = {
    "host": "metadata.google.internal",
    "host_variable": "GCE_METADATA_HOST",
    "headers": {"Metadata-Flavor": "Google"},
}


class GcpFleet:
    elastic = False

    def __init__(
        self, api: GcpApi, applied: AppliedStep[InstancesStep], *, uses_iap: bool = False
    ) -> None:
        self._api = api
        self._step = step = applied.step
        self._uses_iap = uses_iap
        self._os_login = OsLogin(api, step.project, step.public_key) if step.os_login else None
        self._names: list[str] = applied.outputs.names
        self._zone = f"compute/v1/projects/{step.project}/zones/{step.zone}"
        self.paths = [self._path(name) for name in self._names]

    @property
    def capabilities(self) -> Capabilities:
        notice = PreemptionNotice(
            **_METADATA_SERVER,
            path="/computeMetadata/v1/instance/preempted",
            value="TRUE",
            seconds=self._step.preemption_notice,
        )
        token = MetadataPage(
            **_METADATA_SERVER, path="/computeMetadata/v1/instance/service-accounts/default/token"
        )
        deletion = SelfDeletion(**vars(token), folder_url=self._api.url(f"{self._zone}/instances/"))
        return Capabilities(
            power_off_stops_billing=True,
            notice=notice if self._step.spot else None,
            self_deletion=deletion if self._step.deletes_itself else None,
            google_token=token if self._step.service_account else None,
        )

    def nodes(self) -> list[Node]:
        nodes: list[Node] = []
        for rank, name in enumerate(self._names):
            instance = self._instance(name)
            if not instance or instance["status"] != "RUNNING":
                continue
            interface = instance["networkInterfaces"][0]
            private = interface.get("networkIP")
            public = next((a.get("natIP") for a in interface.get("accessConfigs", [])), None)
            if address := private if self._step.private else public:
                user = self._os_login.authorize() if self._os_login else USER
                nodes.append(Node(str(instance["id"]), name, rank, address, private, user))
        return nodes

    def fate(self, node: Node) -> NodeState:
        instance = self._instance(node.name)
        if instance and str(instance["id"]) != node.id:
            instance = None
        if instance and instance["status"] in _ALIVE:
            return NodeState.RUNNING
        leaving = instance is not None and instance["status"] in _LEAVING
        if taken_at := self._taken_at(node, instance):
            # Until its power is cut it may be uploading a last snapshot, so it is left alone.
            power_cut = taken_at + self._step.preemption_notice + _SHUTDOWN_SECONDS
            return NodeState.RUNNING if leaving and time.time() < power_cut else NodeState.PREEMPTED
        if instance is None:
            return NodeState.REMOVED
        # While it is still stopping, the operation that says why may not be listed yet.
        return NodeState.RUNNING if leaving else NodeState.STOPPED

    def authorize(self, node: Node) -> None:
        if self._os_login and (user := self._os_login.authorize()) != node.user:
            raise AuthError(
                f"The job is in the home of {node.user} on {node.name}, and OS Login lets this "
                f"worker in as {user}.\nLog in to Google as the identity that started the run."
            )

    def tunnel(self, node: Node) -> socket.socket | None:
        if not self._uses_iap:
            return None
        from .iap import open_tunnel

        return open_tunnel(self._api, self._step.project, self._step.zone, node.name)

    def host_keys(self, node: Node) -> list[str]:
        path = f"{self._path(node.name)}/getGuestAttributes"
        found = self._api.get(path, queryPath="hostkeys/") or {}
        items = found.get("queryValue", {}).get("items", [])
        return [f"{item['key']} {item['value']}" for item in items if item["key"] in _KEY_TYPES]

    def missing(self) -> bool:
        """Whether any of the machines has been deleted."""
        return any(self._instance(name) is None for name in self._names)

    def wake(self, pause: Pause = time.sleep, *, until: float | None, restart: bool) -> None:
        """Start kept machines. Restart those whose deadline would fall before `until`."""
        for name in self._names:
            instance = self._after_stopping(name, pause)
            running = instance.get("status") == "RUNNING"
            if running and not restart and not self._stops_before(instance, until):
                continue
            if running:
                self._api.operate("POST", f"{self._path(name)}/stop?discardLocalSsd=true")
            self._api.operate("POST", f"{self._path(name)}/start")

    def _after_stopping(self, name: str, pause: Pause) -> Json:
        """Waits for a shutdown that is under way, during which a start would be refused."""
        poll_until(
            lambda: (self._instance(name) or {}).get("status") not in _LEAVING,
            every=_STOP_POLL,
            timeout=_STOP_TIMEOUT,
            pause=pause,
        )
        return self._instance(name) or {}

    def _stops_before(self, instance: Json, until: float | None) -> bool:
        stop_after = self._step.stop_after
        return bool(stop_after and until and _started(instance) + stop_after < until)

    def _instance(self, name: str) -> Json | None:
        return self._api.get(self._path(name))

    def _path(self, name: str) -> str:
        return f"{self._zone}/instances/{name}"

    def _taken_at(self, node: Node, instance: Json | None) -> float | None:
        """When the machine was preempted or lost. Only operations tell that from a deadline."""
        link = f"https://www.googleapis.com/{self._path(node.name)}"
        pages = self._api.pages(f"{self._zone}/operations", filter=f'targetLink="{link}"')
        times = (
            _seconds(operation["insertTime"])
            for page in pages
            for operation in page.get("items", [])
            if operation["operationType"] in (*_TAKEN, _TAKEN_FOR_MAINTENANCE)
            and operation.get("targetId", node.id) == node.id
        )
        started = _started(instance) if instance else 0
        return max((at for at in times if at >= started), default=None)


def _started(instance: Json) -> float:
    return _seconds(instance.get("lastStartTimestamp") or instance["creationTimestamp"])


def _seconds(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()
