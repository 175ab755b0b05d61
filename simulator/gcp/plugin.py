"""Compute Engine as a whole: its resource types, its faults, its deadlines and its metadata."""

import hmac
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..errors import CloudError
from ..machines import WORKER_ADDRESS, Machine
from ..plugin import Handler, Plugin
from ..store import Resource
from ..web import Request, Response, Route
from . import (
    access,
    balancers,
    base,
    errors,
    hardware,
    iam,
    network,
    operations,
    policies,
    quotas,
    reservations,
    rules,
)
from .disk import Disk
from .hardware import hardware_of
from .iap import Relay
from .instance import Instance
from .os_login import OsLogin
from .rest import Api

if TYPE_CHECKING:
    from ..world import World


class Gcp(Plugin):
    provider = "gcp"
    fault_kinds = (policies.FAULT, *access.FAULTS, quotas.FAULT, reservations.FAULT)

    def __init__(self, world: "World") -> None:
        super().__init__(world)
        self._vms = Instance(world, self)
        kinds = (
            *(network.Network, network.Subnetwork, network.Firewall, network.Router),
            *(network.RouterNat, network.Address, network.ForwardingRule, Disk),
            *balancers.PARTS,
        )
        self._compute = [self._vms, *(kind(world) for kind in kinds)]
        for operation in operations.table(self.store).values():
            if operation["status"] != "DONE":
                # An earlier simulator stopped in the middle of it.
                operations.finish(operation, errors.unavailable())

    def handlers(self) -> Sequence[Handler]:
        kinds = (iam.Account, iam.BucketMember, iam.RepositoryMember, iam.InstanceMember)
        return [*self._compute, *(kind(self.world) for kind in kinds)]

    def routes(self) -> Sequence[Route]:
        return [
            *Api(self.world, self._compute, self._vms).routes(),
            *policies.Policies(self.world.faults).routes(),
            *access.Access(self.world.faults).routes(),
            *OsLogin(self.world).routes(),
            *Relay(self.world).routes(),
            Route("POST", "/_sim/gcp/advance", self._advance),
        ]

    def vouches_for(self, request: Request) -> bool:
        vm = self.store.get(base.INSTANCE, request.path.removeprefix("/gcp/compute/compute/v1/"))
        if vm and request.method == "DELETE":
            own = request.headers.get("Authorization") == f"Bearer {self._token_of(vm)}"
            return own and iam.may_delete_itself(self.store, vm)
        return access.is_public_read(request)

    def screen(self, request: Request) -> None:
        access.Access(self.world.faults).screen(request)

    def refusal(self, kind: str, resource: Resource) -> CloudError:
        if kind == "stockout":
            return errors.stockout(base.project_of(resource), resource.location)
        if kind == "quota":
            return self._over_quota(resource)
        if kind == "denied":
            return errors.disabled(base.project_of(resource))
        return errors.lost_reply(resource.id) if kind == "lost-reply" else errors.unavailable()

    def error_response(self, error: CloudError) -> Response:
        return errors.response(error)

    def tick(self) -> None:
        OsLogin(self.world).publish()
        for vm in self.store.all(base.INSTANCE):
            if (deadline := vm.data.get("deadline")) and deadline <= time.time():
                self._vms.terminate(vm, operations.RUN_TIME_OVER)

    def admits(self, machine: Machine, address: str) -> bool:
        source = WORKER_ADDRESS if address == machine.public_ip else None
        return network.lets_ssh_in(self.store, self._vm(machine), source)

    def preemption_notice(self, machine: Machine) -> float:
        return rules.preemption_notice(self._vm(machine).inputs.get("scheduling", {}))

    def preempt(self, machine: Machine) -> None:
        self._vms.terminate(self._vm(machine), operations.PREEMPTED)

    def powered_off(self, machine: Machine) -> None:
        operations.record(self.store, self._vm(machine), operations.GUEST_SHUTDOWN)
        self._vms.stop(self._vm(machine))

    def metadata(self, machine: Machine, request: Request) -> Response:
        headers = {"Metadata-Flavor": "Google"}
        if request.headers.get("Metadata-Flavor") != "Google":
            return Response("Missing required header: Metadata-Flavor", 403, headers)
        key = request.path.removeprefix("/computeMetadata/v1/")
        if key != "instance/preempted":
            vm = self._vm(machine)
            facts = {
                "instance/name": vm.name,
                "instance/id": vm.data["number"],
                "instance/zone": base.scope_of(vm),
                "project/project-id": base.project_of(vm),
            }
            if "serviceAccount" in vm.inputs:
                token = {"access_token": self._token_of(vm), "token_type": "Bearer"}
                facts["instance/service-accounts/default/token"] = token
            return Response(facts.get(key, "Not Found"), 200 if key in facts else 404, headers)
        if request.query.get("wait_for_change", "").lower() == "true":
            # As on Compute Engine, this waits for the next change even if the value is TRUE.
            seen = request.query.get("last_etag") or _etag(machine)
            seconds = float(request.query.get("timeout_sec") or "inf")
            self.world.wait(seconds, lambda: _etag(machine) != seen or not machine.running)
        value = "TRUE" if machine.preempted else "FALSE"
        return Response(value, 200, headers | {"ETag": _etag(machine)})

    def _vm(self, machine: Machine) -> Resource:
        if vm := self.store.get(base.INSTANCE, machine.id):
            return vm
        raise errors.not_found(machine.id)

    def _token_of(self, vm: Resource) -> str:
        return hmac.new(self.world.token.encode(), vm.id.encode(), "sha256").hexdigest()

    def _over_quota(self, vm: Resource) -> CloudError:
        gpu, fault = hardware.GPUS.get(hardware_of(vm).gpu), self.world.faults.latest
        if fault and (fault.where or "").lower() == "gcp":
            return errors.over_quota("GPUS_ALL_REGIONS" if gpu else "CPUS_ALL_REGIONS", None)
        return errors.over_quota(gpu.quota if gpu else "CPUS", vm.region)

    def _advance(self, request: Request) -> None:
        """Brings every VM's deadline nearer, as if that many seconds had passed."""
        seconds = request.json().get("seconds")
        if not isinstance(seconds, int | float):
            raise CloudError(f"seconds must be a number, not {seconds!r}.")
        for vm in self.store.all(base.INSTANCE):
            if vm.data.get("deadline"):
                vm.data["deadline"] -= seconds
        self.tick()


def _etag(machine: Machine) -> str:
    return "9f2c4b1e" if machine.preempted else "3d7a60c5"
