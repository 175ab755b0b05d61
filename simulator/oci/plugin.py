"""Ties OCI's handlers, REST calls and autoscalers into the simulator."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..errors import CloudError
from ..machines import Machine
from ..plugin import Handler, Plugin
from ..store import Resource
from ..web import Request, Response, Route
from . import base, errors, network
from .autoscalers import Autoscalers
from .instances import BootVolumes, Instances
from .pools import Configurations, Pools
from .principals import Principals
from .rest import Rest

if TYPE_CHECKING:
    from ..world import World

_PLAIN_HANDLERS = (
    network.Vcn,
    network.InternetGateway,
    network.NatGateway,
    network.RouteTable,
    network.SecurityList,
    network.Subnet,
    network.SecurityGroup,
    network.SecurityGroupRule,
    BootVolumes,
    Configurations,
)


class Oci(Plugin):
    provider = "oci"
    fault_kinds = base.FAULTS

    def __init__(self, world: "World") -> None:
        super().__init__(world)
        self._instances = Instances(world, self)
        self._pools = Pools(world, self._instances)
        self._autoscalers = Autoscalers(world, self._pools)
        self._principals = Principals(world)

    def handlers(self) -> Sequence[Handler]:
        plain = (handler(self.world) for handler in _PLAIN_HANDLERS)
        return [*plain, self._instances, self._pools, self._autoscalers]

    def routes(self) -> Sequence[Route]:
        return [
            Route("POST", "/_sim/oci/load", self._autoscalers.set_load),
            Route("POST", "/_sim/oci/advance", self._advance),
            Route("POST", "/oci/{region}/v1/x509", self._principals.federate, bearer=False),
            *Rest(self.world, self._instances, self._pools, self._principals).routes(),
        ]

    def _advance(self, request: Request) -> None:
        if not isinstance(seconds := request.json().get("seconds"), int | float):
            raise errors.invalid("seconds must be a number.")
        self._principals.advance(seconds)

    def refusal(self, kind: str, resource: Resource) -> CloudError:
        return errors.for_fault(kind, resource)

    def error_response(self, error: CloudError) -> Response:
        message = error.message.removeprefix(f"{error.status}-{error.code}, ")
        return Response({"code": error.code, "message": message}, error.status)

    def tick(self) -> None:
        for pool in self.store.all(base.POOL):
            if pool.phase == "ready":
                self._pools.settle(pool)
        for scaler in self.store.all(base.AUTOSCALER):
            self._autoscalers.evaluate(scaler)
        self._principals.run_timers()

    def metadata(self, machine: Machine, request: Request) -> Response:
        return self._principals.metadata(machine, request)

    def admits(self, machine: Machine, address: str) -> bool:
        instance = self.store.get(base.INSTANCE, machine.id)
        return instance is not None and network.admits(
            self.store,
            instance.region,
            instance.data["launch"],
            public=address == machine.public_ip,
        )

    def preempt(self, machine: Machine) -> None:
        # OCI always terminates, and a pool then launches another.
        if instance := self.store.get(base.INSTANCE, machine.id):
            self._instances.terminate(instance)
