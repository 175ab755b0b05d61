"""The steps of a job on Google Cloud: network, identity, kept disks, machines."""

from collections.abc import Mapping
from ipaddress import IPv4Network
from typing import Any, Generic, Self

from ..step import Change, Outputs, OutputsT, Scope, SharedStep, Step
from ..world import World
from . import families

USER = "ebbtide"
FIRST_RANGE = "10.213.0.0/20"


class GcpStep(Step[OutputsT], Generic[OutputsT]):
    sdk = ("pulumi_gcp.compute",)

    project: str
    labels: dict[str, str]

    @property
    def scope(self) -> Scope:
        return {"project": self.project}

    def differences(self, old: Self) -> set[str]:
        return {
            name for name in type(self).model_fields if getattr(self, name) != getattr(old, name)
        }


class NetworkOutputs(Outputs):
    subnet: str
    tag: str
    """The firewall applies to machines with this tag."""


class ExistingSubnet(Outputs):
    subnet: str
    network: str


class Region(Outputs):
    """What a shared network has in one region."""

    name: str
    has_nat: bool


class SharedNetworkOutputs(Outputs):
    network: str
    subnets: dict[str, str]
    """By region."""


class SharedNetworkStep(GcpStep[SharedNetworkOutputs], SharedStep[SharedNetworkOutputs]):
    """A VPC with no firewall rule, and so no way in, until an environment adds its own."""

    kind = "gcp.shared_network"
    outputs = SharedNetworkOutputs

    regions: list[Region]
    """In the order in which they were added, which decides their subnets' ranges."""

    def range_of(self, region: Region) -> str:
        first = IPv4Network(FIRST_RANGE)
        start = first.network_address + self.regions.index(region) * first.num_addresses
        return f"{start}/{first.prefixlen}"

    def owned_by(self, labels: dict[str, str]) -> Self:
        return self.model_copy(update={"labels": labels})

    def extended(self, wanted: Self) -> Self:
        regions = {region.name: region for region in self.regions}
        regions |= {r.name: r for r in wanted.regions if r.has_nat or r.name not in regions}
        return self.model_copy(update={"regions": list(regions.values())})

    def declare(self, name: str, world: World) -> Mapping[str, Any]:
        from .components import SharedNetworkComponent

        return SharedNetworkComponent(name, self).outputs

    def preview_outputs(self, name: str) -> SharedNetworkOutputs:
        project = f"projects/{self.project}"
        subnets = {
            region.name: f"{project}/regions/{region.name}/subnetworks/{name}-{region.name}"
            for region in self.regions
        }
        return SharedNetworkOutputs(network=f"{project}/global/networks/{name}", subnets=subnets)


class NetworkStep(GcpStep[NetworkOutputs]):
    """An environment's firewall rules. One from before shared networks has a VPC of its own too."""

    kind = "gcp.network"
    outputs = NetworkOutputs
    reusable = True

    region: str
    ssh_from: list[str]
    private: bool
    between_nodes: bool
    own: ExistingSubnet | None
    """The user's subnet or the shared one, to which only firewall rules are added."""

    @property
    def title(self) -> str:
        return "firewall" if self.own else "network"

    def declare(self, name: str, world: World) -> Mapping[str, Any]:
        from .components import NetworkComponent

        return {"subnet": NetworkComponent(name, self).subnet, "tag": name}

    def preview_outputs(self, name: str) -> NetworkOutputs:
        subnet = f"projects/{self.project}/regions/{self.region}/subnetworks/{name}"
        return NetworkOutputs(subnet=self.own.subnet if self.own else subnet, tag=name)

    def change_from(self, old: Self) -> Change:
        moved = self.differences(old) & {"project", "region", "own"}
        return Change.REPLACE if moved else Change.UPDATE


class Repository(Outputs):
    """A repository in Artifact Registry."""

    project: str
    location: str
    name: str

    def __str__(self) -> str:
        return f"projects/{self.project}/locations/{self.location}/repositories/{self.name}"


class ServiceAccountOutputs(Outputs):
    email: str


class ServiceAccountStep(GcpStep[ServiceAccountOutputs]):
    """A service account that reaches these buckets and this repository of images, and no more."""

    kind = "gcp.identity"
    outputs = ServiceAccountOutputs
    sdk = ("pulumi_gcp.serviceaccount", "pulumi_gcp.storage")
    reusable = True

    reads: list[str]
    writes: list[str]
    repository: Repository | None = None

    @property
    def scope(self) -> Scope:
        return {"project": self.project, "service": "iam"}

    def declare(self, name: str, world: World) -> Mapping[str, Any]:
        from .components import ServiceAccountComponent

        return {"email": ServiceAccountComponent(name, self).email}

    def preview_outputs(self, name: str) -> ServiceAccountOutputs:
        return ServiceAccountOutputs(email=f"{name}@{self.project}.iam.gserviceaccount.com")

    def change_from(self, old: Self) -> Change:
        return Change.REPLACE if self.project != old.project else Change.UPDATE


class DisksOutputs(Outputs):
    disks: list[str]


class DisksStep(GcpStep[DisksOutputs]):
    """Boot disks that outlive their machines."""

    kind = "gcp.disks"
    outputs = DisksOutputs

    zone: str
    count: int
    image: str
    size: int
    type: str

    def declare(self, name: str, world: World) -> Mapping[str, Any]:
        from .components import DisksComponent

        return {"disks": DisksComponent(name, self).disks}

    def preview_outputs(self, name: str) -> DisksOutputs:
        folder = f"projects/{self.project}/zones/{self.zone}/disks"
        return DisksOutputs(disks=[f"{folder}/{name}-{rank}" for rank in range(self.count)])

    def change_from(self, old: Self) -> Change:
        changed = self.differences(old)
        if changed - {"labels", "size", "count"} or self.size < old.size:
            return Change.REPLACE
        if self.count < old.count:
            return Change.SHRINK
        # The image grows its file system at boot.
        return Change.RESTART if "size" in changed else Change.UPDATE


class InstancesOutputs(Outputs):
    names: list[str]


class NewDisk(Outputs):
    image: str
    size: int
    type: str


class Reservation(Outputs):
    name: str
    """As an instance names it: with its owner's project, if that is another."""
    placement_policy: str | None = None


class InstancesStep(GcpStep[InstancesOutputs]):
    kind = "gcp.machines"
    outputs = InstancesOutputs
    # The SSH client loads while the stack is being made, rather than once the machine bills.
    sdk = (*GcpStep.sdk, "asyncssh")

    zone: str
    count: int
    machine_type: str
    gpus: int
    has_gpus: bool
    attached_gpu: str | None
    """The accelerator type, where the machine type does not bring its own."""
    spot: bool
    boot: NewDisk | DisksOutputs
    subnet: str
    tag: str
    private: bool
    public_key: str
    service_account: str | None
    startup_script: str | None
    delete_at: float | None
    stop_after: int | None
    """Seconds from each start, for machines that are kept or have a flex start."""
    preemption_notice: int = 0
    """Seconds for which a spot machine runs on after it is warned. A change would replace it."""
    startup_revision: int = 0
    """The revision of ebbtide's own start-up script."""
    os_login: bool = False
    """The worker logs in as its Google identity, and the metadata holds no key."""
    secure_boot: bool = False
    flex_start: bool = False
    reservation: Reservation | None = None
    deletes_itself: bool = False
    """The machine's service account may delete this machine."""

    @property
    def title(self) -> str:
        return "machine" if self.count == 1 else "machines"

    @property
    def machines(self) -> int:
        return self.count

    @property
    def kept(self) -> bool:
        return isinstance(self.boot, DisksOutputs)

    def declare(self, name: str, world: World) -> Mapping[str, Any]:
        from .components import InstancesComponent

        return {"names": InstancesComponent(name, self).names}

    def preview_outputs(self, name: str) -> InstancesOutputs:
        return InstancesOutputs(names=[f"{name}-{rank}" for rank in range(self.count)])

    def change_from(self, old: Self) -> Change:
        if not (isinstance(self.boot, DisksOutputs) and isinstance(old.boot, DisksOutputs)):
            return Change.REPLACE
        disks, old_disks = self.boot.disks, old.boot.disks
        if disks[: len(old_disks)] != old_disks[: len(disks)]:
            return Change.REPLACE
        changed = self.differences(old) - {"labels", "count", "boot"}
        restartable = changed <= {"machine_type", "service_account"}
        in_place = restartable and families.changes_in_place(old.machine_type, self.machine_type)
        if changed and not in_place:
            return Change.RECREATE
        if len(disks) < len(old_disks):
            return Change.SHRINK
        return Change.RESTART if changed else Change.UPDATE
