"""OCI's steps: network, then instances; or network, instance configuration, pool, autoscaler."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from ..step import Change, Outputs, OutputsT, Scope, SharedStep, Step
from ..world import World
from .api import Compartment, OciApi
from .machine import MachineConfig

MANAGED_RANGE = "10.77.0.0/20"

Reach = Literal["public", "private"]


class OciStep(Step[OutputsT]):
    sdk: ClassVar[tuple[str, ...]] = ("pulumi_oci.core",)

    place: Compartment
    tags: dict[str, str]
    defined_tags: dict[str, str] = Field(default_factory=dict)

    @property
    def scope(self) -> Scope:
        return self.place.scope

    def environment(self) -> dict[str, str]:
        # OCI answers a lost permission with a 404, on which the provider would forget a resource.
        return {"TF_PRESERVE_STATE_ON_404": "true"}

    def moved_from(self, old: Self) -> bool:
        here, there = self.place, old.place
        return (here.compartment, here.region) != (there.compartment, there.region)


class NetworkOutputs(Outputs):
    """What a machine's network interface joins."""

    subnet: str
    security_groups: tuple[str, ...] = ()


class ExistingSubnet(BaseModel):
    model_config = ConfigDict(frozen=True)

    id: str
    vcn: str


class SharedNetworkOutputs(Outputs):
    vcn: str
    subnets: dict[Reach, str]


class SharedNetworkStep(OciStep[SharedNetworkOutputs], SharedStep[SharedNetworkOutputs]):
    """A VCN that admits no connection. Each environment's security group admits its own."""

    kind = "oci.shared_network"
    outputs = SharedNetworkOutputs
    timeout = 600

    subnets: list[Reach]

    def owned_by(self, labels: dict[str, str]) -> Self:
        return self.model_copy(update={"tags": labels})

    def extended(self, wanted: Self) -> Self:
        return self.model_copy(update={"subnets": sorted({*self.subnets, *wanted.subnets})})

    def declare(self, name: str, world: World) -> Mapping[str, Any]:
        from .components.network import SharedNetworkComponent

        return SharedNetworkComponent(name, self).outputs

    def preview_outputs(self, name: str) -> SharedNetworkOutputs:
        subnets = dict.fromkeys(self.subnets, _placeholder_ocid("subnet"))
        return SharedNetworkOutputs(vcn=_placeholder_ocid("vcn"), subnets=subnets)


class NetworkStep(OciStep[NetworkOutputs]):
    """An environment's security group. One from before shared networks has a VCN instead."""

    kind = "oci.network"
    outputs = NetworkOutputs
    timeout = 600
    reusable = True

    subnet: ExistingSubnet | None = None
    private: bool = False
    pooled: bool = False
    """A pool and instances are different steps: a switch must take down what is on the network."""
    ssh_from: list[str]

    @property
    def title(self) -> str:
        return "firewall" if self.subnet else "network"

    def declare(self, name: str, world: World) -> Mapping[str, Any]:
        from .components.network import ManagedNetworkComponent, SecurityGroupComponent

        if self.subnet:
            return SecurityGroupComponent(name, self, self.subnet).outputs
        return ManagedNetworkComponent(name, self).outputs

    def preview_outputs(self, name: str) -> NetworkOutputs:
        return NetworkOutputs(subnet=self.subnet.id if self.subnet else _placeholder_ocid("subnet"))

    def change_from(self, old: Self) -> Change:
        rebuilt = (self.subnet, self.private, self.pooled) != (old.subnet, old.private, old.pooled)
        return Change.REPLACE if rebuilt or self.moved_from(old) else Change.UPDATE


class InstancesOutputs(Outputs):
    ids: list[str]
    """In order of rank."""


class InstancesStep(OciStep[InstancesOutputs]):
    kind = "oci.instances"
    outputs = InstancesOutputs
    timeout = 2700

    domain: str
    attachment: NetworkOutputs
    machine: MachineConfig
    lives: list[int]
    """For each rank, how many of its machines were lost. A higher count launches a new one."""

    @property
    def title(self) -> str:
        return "instance" if len(self.lives) == 1 else "instances"

    @property
    def machines(self) -> int:
        return len(self.lives)

    def declare(self, name: str, world: World) -> Mapping[str, Any]:
        from .components.compute import InstancesComponent

        return InstancesComponent(name, self).outputs

    def preview_outputs(self, name: str) -> InstancesOutputs:
        return InstancesOutputs(ids=[_placeholder_ocid("instance")] * len(self.lives))

    def change_from(self, old: Self) -> Change:
        if (self.domain, self.attachment) != (old.domain, old.attachment) or self.moved_from(old):
            return Change.REPLACE
        change = self.machine.change_from(old.machine)
        shrinks = len(self.lives) < len(old.lives) and change is not Change.REPLACE
        return Change.SHRINK if shrinks else change


class IdOutputs(Outputs):
    id: str


class InstanceConfigStep(OciStep[IdOutputs]):
    kind = "oci.instance_config"
    outputs = IdOutputs
    timeout = 300
    reusable = True

    attachment: NetworkOutputs
    machine: MachineConfig

    def declare(self, name: str, world: World) -> Mapping[str, Any]:
        from .components.compute import InstanceConfigComponent

        return InstanceConfigComponent(name, self).outputs

    def preview_outputs(self, name: str) -> IdOutputs:
        return IdOutputs(id=_placeholder_ocid("instanceconfiguration"))

    def change_from(self, old: Self) -> Change:
        # It cannot be edited, and cannot be deleted until the pool has moved to the next.
        return Change.GENERATION


class PoolStep(OciStep[IdOutputs]):
    kind = "oci.pool"
    outputs = IdOutputs
    timeout = 1800

    domain: str
    subnet: str
    configuration: str
    size: int
    """At its creation. From then on the size is the autoscaler's."""
    member_size: tuple[str, int | None, float | None]

    @property
    def machines(self) -> int:
        return self.size

    def declare(self, name: str, world: World) -> Mapping[str, Any]:
        from .components.compute import PoolComponent

        return PoolComponent(name, self).outputs

    def preview_outputs(self, name: str) -> IdOutputs:
        return IdOutputs(id=_placeholder_ocid("instancepool"))

    def change_from(self, old: Self) -> Change:
        # A new configuration leaves members as they are, but a run has one shape and one price.
        fixed = {"domain", "subnet", "member_size"}
        same = self.model_dump(include=fixed) == old.model_dump(include=fixed)
        return Change.UPDATE if same and not self.moved_from(old) else Change.REPLACE


class ScalingPolicy(BaseModel):
    model_config = ConfigDict(frozen=True)

    min: int
    max: int
    metric: Literal["cpu", "memory", "custom"]
    query: str | None = None
    namespace: str | None = None
    scale_out_above: int
    scale_in_below: int
    step: int


class AutoscalerStep(OciStep[IdOutputs]):
    kind = "oci.autoscaler"
    outputs = IdOutputs
    sdk = ("pulumi_oci.autoscaling", "oci.core")
    timeout = 300

    pool: str
    policy: ScalingPolicy
    cooldown: int

    def declare(self, name: str, world: World) -> Mapping[str, Any]:
        import pulumi

        from .components.autoscaler import AutoscalerComponent

        # A new autoscaler sets the pool to `initial`, which would end members above that. The
        # size is read only now, when the old autoscaler is gone and can no longer change it.
        size = self.policy.min
        if not pulumi.runtime.is_dry_run():
            size = OciApi(world, self.place).call("pools", "get_instance_pool", self.pool).size
        return AutoscalerComponent(
            name, self, initial=min(max(size, self.policy.min), self.policy.max)
        ).outputs

    def preview_outputs(self, name: str) -> IdOutputs:
        return IdOutputs(id=_placeholder_ocid("autoscalingconfiguration"))

    def change_from(self, old: Self) -> Change:
        # A policy cannot be edited, and a pool takes one autoscaler at a time.
        same = (self.pool, self.policy) == (old.pool, old.policy)
        return Change.UPDATE if same else Change.RECREATE


def _placeholder_ocid(kind: str) -> str:
    return f"ocid1.{kind}.oc1..planned"
