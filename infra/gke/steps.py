"""The steps that GKE adds before the Kubernetes ones: network, cluster, node pools, buckets."""

from collections.abc import Mapping
from typing import Any, Self

from ..errors import CloudError
from ..gcp.steps import GcpStep
from ..kubernetes.api import CLAIM, SERVICE, VOLUME, KubernetesApi
from ..kubernetes.steps import wait_until_gone
from ..step import Change, Outputs
from ..world import World
from .cluster import GkeCluster
from .inventory import GkeInventory


class NetworkOutputs(Outputs):
    network: str
    subnet: str
    pod_range: str | None = None


class NetworkStep(GcpStep[NetworkOutputs]):
    kind = "gke.network"
    outputs = NetworkOutputs
    reusable = True

    region: str

    def declare(self, name: str, world: World) -> Mapping[str, Any]:
        from .components import NetworkComponent

        return NetworkComponent(name, self).outputs

    def preview_outputs(self, name: str) -> NetworkOutputs:
        return NetworkOutputs(
            network=f"projects/{self.project}/global/networks/{name}",
            subnet=f"projects/{self.project}/regions/{self.region}/subnetworks/{name}",
        )

    def change_from(self, old: Self) -> Change:
        return Change.UPDATE if self.differences(old) == {"labels"} else Change.REPLACE

    def before_destroy(self, name: str, world: World) -> None:
        inventory = GkeInventory(world, self.project)
        for stray in inventory.strays(name):
            inventory.delete(stray)


class ClusterStep(GcpStep[GkeCluster]):
    kind = "gke.cluster"
    outputs = GkeCluster
    sdk = ("pulumi_gcp.container",)
    timeout = 2700

    location: str
    subnet: NetworkOutputs
    limits: dict[str, int]
    """For node auto-provisioning, by resource type. Empty turns it off."""
    service_account: str | None = None
    secure_boot: bool = False

    def declare(self, name: str, world: World) -> Mapping[str, Any]:
        from .components import ClusterComponent

        return ClusterComponent(name, self).outputs

    def preview_outputs(self, name: str) -> GkeCluster:
        return GkeCluster(project=self.project, location=self.location, name=name)

    def change_from(self, old: Self) -> Change:
        moved = self.differences(old) & {"project", "location", "subnet"}
        return Change.REPLACE if moved else Change.UPDATE

    def before_destroy(self, name: str, world: World) -> None:
        """Delete users' load balancers and disks, which only a running cluster can release."""
        cluster = self.preview_outputs(name)
        try:
            if not cluster.gone(world):
                _release_cloud_resources(cluster.connect(world, None))
        except CloudError:
            # A broken cluster bills too. The listing afterwards shows what it has left behind.
            return


class NodePoolConfig(Outputs):
    machine_type: str
    spot: bool
    disk_size: int
    zones: tuple[str, ...]
    gpu_type: str | None = None
    gpus: int = 0
    service_account: str | None = None
    reservation: str | None = None
    secure_boot: bool = False


class NodePoolsStep(GcpStep[Outputs]):
    kind = "gke.node_pools"
    outputs = Outputs
    sdk = ("pulumi_gcp.container",)
    timeout = 2100
    overlaps = True

    cluster: GkeCluster
    pool: NodePoolConfig
    min: int
    max: int

    @property
    def machines(self) -> int:
        return max(self.min, 1)

    @property
    def has_system_pool(self) -> bool:
        return bool(self.pool.gpus)

    def declare(self, name: str, world: World) -> Mapping[str, Any]:
        from .components import NodePoolsComponent

        return NodePoolsComponent(name, self).outputs

    def preview_outputs(self, name: str) -> Outputs:
        return Outputs()

    def change_from(self, old: Self) -> Change:
        if self.cluster.scope != old.cluster.scope:
            return Change.REPLACE
        # The rollout moves the pods to the new nodes, with a canary, before the old pool goes.
        return Change.UPDATE if self.pool == old.pool else Change.GENERATION

    def parent_is_gone(self, world: World) -> bool:
        return self.cluster.gone(world)


class JobPoolsStep(NodePoolsStep):
    """A training job's pool. It has a node for each pod, so the Job's step carries the cost."""

    kind = "gke.job_pools"
    overlaps = False

    @property
    def title(self) -> str:
        return "node pools"

    @property
    def machines(self) -> int:
        return 0

    @property
    def has_system_pool(self) -> bool:
        return True


class GrantsStep(GcpStep[Outputs]):
    """Lets one Kubernetes account read and write these buckets of the user's."""

    kind = "gke.grants"
    outputs = Outputs
    sdk = ("pulumi_gcp.storage",)
    timeout = 300

    namespace: str
    account: str
    reads: list[str]
    writes: list[str]

    def declare(self, name: str, world: World) -> Mapping[str, Any]:
        from .components import GrantsComponent

        return GrantsComponent(name, self).outputs

    def preview_outputs(self, name: str) -> Outputs:
        return Outputs()

    def change_from(self, old: Self) -> Change:
        return Change.REPLACE if self.project != old.project else Change.UPDATE


class BucketOutputs(Outputs):
    name: str


class BucketStep(GcpStep[BucketOutputs]):
    """Holds the models, and lets one Kubernetes account read them."""

    kind = "gke.bucket"
    outputs = BucketOutputs
    sdk = ("pulumi_gcp.storage",)
    timeout = 300

    region: str
    namespace: str
    account: str

    def declare(self, name: str, world: World) -> Mapping[str, Any]:
        from .components import BucketComponent

        return BucketComponent(name, self).outputs

    def preview_outputs(self, name: str) -> BucketOutputs:
        return BucketOutputs(name=name)

    def change_from(self, old: Self) -> Change:
        return Change.REPLACE if self.differences(old) & {"project", "region"} else Change.UPDATE


def _release_cloud_resources(api: KubernetesApi) -> None:
    def balancers() -> list[dict[str, Any]]:
        return [found for found in api.find(SERVICE) if found["spec"]["type"] == "LoadBalancer"]

    claims = api.find(CLAIM)
    for kind, objects in ((SERVICE, balancers()), (CLAIM, claims)):
        for found in (each["metadata"] for each in objects):
            api.within(found["namespace"]).delete(kind, found["name"])
    volumes = {claim["spec"].get("volumeName") for claim in claims}

    def left() -> list[str]:
        disks = [
            volume
            for volume in (api.find(VOLUME) if volumes else [])
            if volume["metadata"]["name"] in volumes
            and volume["spec"].get("persistentVolumeReclaimPolicy") == "Delete"
        ]
        return [found["metadata"]["name"] for found in [*balancers(), *disks]]

    wait_until_gone(left, 300)
