"""The Pulumi components of the GKE steps."""

from typing import Any

import pulumi
import pulumi_gcp as gcp

from ..gcp import families
from ..gcp.components import RESERVATION_KEY, GcpComponent
from .steps import BucketStep, ClusterStep, GrantsStep, NetworkStep, NodePoolConfig, NodePoolsStep

_NODE_RANGE = "10.213.0.0/20"
_SYSTEM_MACHINE = "e2-medium"


class NetworkComponent(GcpComponent):
    def __init__(self, name: str, step: NetworkStep) -> None:
        super().__init__("GkeNetwork", name, step.project)
        network = gcp.compute.Network(
            name, auto_create_subnetworks=False, **self.unlabelled(name, step.labels)
        )
        arguments = self.unlabelled(name, step.labels)
        # GKE adds the ranges of pods and Services to the subnet, and removes them again.
        arguments["opts"].ignore_changes.append("secondaryIpRanges")
        subnet = gcp.compute.Subnetwork(
            name,
            region=step.region,
            network=network.id,
            ip_cidr_range=_NODE_RANGE,
            private_ip_google_access=True,
            **arguments,
        )
        # Nodes have no public address, and must still pull images.
        self.add_nat(name, step.region, network.id, step.labels)
        self._finish(network=network.id, subnet=subnet.id)


class ClusterComponent(GcpComponent):
    def __init__(self, name: str, step: ClusterStep) -> None:
        super().__init__("GkeCluster", name, step.project)
        cluster = gcp.container.Cluster(
            name,
            name=name,
            location=step.location,
            network=step.subnet.network,
            subnetwork=step.subnet.subnet,
            resource_labels=step.labels,
            # It is read from the state, so it could not be turned off just before a destroy.
            deletion_protection=False,
            # A cluster cannot be made without a pool. This one lives for a minute, on quota.
            remove_default_node_pool=True,
            initial_node_count=1,
            node_config=_first_node(step),
            release_channel={"channel": "REGULAR"},
            networking_mode="VPC_NATIVE",
            ip_allocation_policy=gcp.container.ClusterIpAllocationPolicyArgs(
                stack_type="IPV4", cluster_secondary_range_name=step.subnet.pod_range
            ),
            private_cluster_config={"enable_private_nodes": True, "enable_private_endpoint": False},
            workload_identity_config={"workload_pool": f"{step.project}.svc.id.goog"},
            cluster_autoscaling=_auto_provisioning(step),
            opts=self.child(
                # The provider reads these back from whichever pool is first by then.
                ignore_changes=["nodeConfig", "initialNodeCount"],
                custom_timeouts=pulumi.CustomTimeouts(create="40m"),
            ),
        )
        self._finish(
            project=step.project,
            location=step.location,
            name=name,
            endpoint=cluster.endpoint,
            authority=cluster.master_auth.cluster_ca_certificate,
        )


class NodePoolsComponent(GcpComponent):
    def __init__(self, name: str, step: NodePoolsStep) -> None:
        super().__init__("GkeNodePools", name, step.project)
        first = []
        if step.has_system_pool:
            # Made first: GKE keeps system pods off GPU nodes only if another pool exists.
            zones = step.pool.zones[:1]
            system = NodePoolConfig(
                machine_type=_SYSTEM_MACHINE,
                spot=False,
                disk_size=30,
                zones=zones,
                service_account=step.pool.service_account,
                secure_boot=step.pool.secure_boot,
            )
            first = [self._add(f"{name}-system", step, system, (1, 3), [])]
        self._add(name, step, step.pool, (step.min, step.max), first)
        self._finish()

    def _add(
        self,
        name: str,
        step: NodePoolsStep,
        pool: NodePoolConfig,
        span: tuple[int, int],
        after: list[Any],
    ) -> "gcp.container.NodePool":
        return gcp.container.NodePool(
            name,
            name=name,
            cluster=step.cluster.name,
            location=step.cluster.location,
            node_locations=list(pool.zones),
            # For each zone, so rounding up would start nodes that nobody asked for. The stage
            # adds the rest of the minimum.
            initial_node_count=span[0] // len(pool.zones),
            autoscaling={
                "total_min_node_count": span[0],
                "total_max_node_count": span[1],
                "location_policy": "ANY" if pool.spot or pool.gpus else "BALANCED",
            },
            management={"auto_repair": True, "auto_upgrade": True},
            upgrade_settings={"max_surge": 1, "max_unavailable": 0},
            node_config=_node_config(pool),
            # Otherwise a pool's delete evicts all its pods at once. GKE waits an hour at most.
            node_drain_configs=[{"respect_pdb_during_node_pool_deletion": True}],
            opts=self.child(
                depends_on=after,
                # The autoscaler moves the count. GKE adds labels of its own, and some types'
                # local SSDs, which the provider reads into a field that replaces the pool.
                ignore_changes=[
                    "initialNodeCount",
                    "nodeConfig.resourceLabels",
                    "nodeConfig.ephemeralStorageLocalSsdConfig",
                ],
                custom_timeouts=pulumi.CustomTimeouts(create="30m", delete="75m"),
            ),
        )


class BucketComponent(GcpComponent):
    def __init__(self, name: str, step: BucketStep) -> None:
        super().__init__("GkeBucket", name, step.project)
        bucket = gcp.storage.Bucket(
            name,
            name=name,
            location=step.region.upper(),
            labels=step.labels,
            uniform_bucket_level_access=True,
            public_access_prevention="enforced",
            force_destroy=True,
            # Otherwise deleted models bill for another week.
            soft_delete_policy={"retention_duration_seconds": 0},
            opts=self.child(),
        )
        pool = f"locations/global/workloadIdentityPools/{step.project}.svc.id.goog"
        subject = f"subject/ns/{step.namespace}/sa/{step.account}"
        gcp.storage.BucketIAMMember(
            name,
            bucket=bucket.name,
            role="roles/storage.objectViewer",
            member=bucket.project_number.apply(
                lambda n: f"principal://iam.googleapis.com/projects/{int(n)}/{pool}/{subject}"
            ),
            opts=self.child(),
        )
        self._finish(name=bucket.name)


class GrantsComponent(GcpComponent):
    def __init__(self, name: str, step: GrantsStep) -> None:
        super().__init__("GkeGrants", name, step.project)
        member = f"serviceAccount:{step.project}.svc.id.goog[{step.namespace}/{step.account}]"
        self.grant_buckets(name, member, step.reads, step.writes)
        self._finish()


def _identity(account: str | None, secure_boot: bool) -> dict[str, Any]:
    """The arguments that every kind of node spells alike."""
    config: dict[str, Any] = {}
    if account:
        scopes = ["https://www.googleapis.com/auth/cloud-platform"]
        config |= {"service_account": account, "oauth_scopes": scopes}
    if secure_boot:
        config["shielded_instance_config"] = {"enable_secure_boot": True}
    return config


def _first_node(step: ClusterStep) -> Any:
    size = {"machine_type": _SYSTEM_MACHINE, "disk_size_gb": 30}
    return size | _identity(step.service_account, step.secure_boot)


def _auto_provisioning(step: ClusterStep) -> Any:
    if not (limits := step.limits):
        return {"enabled": False}
    return {
        "enabled": True,
        "resource_limits": [{"resource_type": k, "maximum": most} for k, most in limits.items()],
        "auto_provisioning_defaults": {
            "management": {"auto_repair": True, "auto_upgrade": True},
            **_identity(step.service_account, step.secure_boot),
        },
    }


def _node_config(pool: NodePoolConfig) -> Any:
    config: dict[str, Any] = {
        "machine_type": pool.machine_type,
        "spot": pool.spot,
        "disk_size_gb": pool.disk_size,
        "disk_type": families.disk_type(pool.machine_type),
        "workload_metadata_config": {"mode": "GKE_METADATA"},
        **_identity(pool.service_account, pool.secure_boot),
    }
    if pool.reservation:
        config["reservation_affinity"] = {
            "consume_reservation_type": "SPECIFIC_RESERVATION",
            "key": RESERVATION_KEY,
            "values": [pool.reservation],
        }
    if families.nic_type(pool.machine_type):
        config["gvnic"] = {"enabled": True}
    if pool.gpus:
        # Also where the GPUs come with the type, since the driver is asked for here.
        driver = {"gpu_driver_installation_config": {"gpu_driver_version": "DEFAULT"}}
        config["guest_accelerators"] = [{"type": pool.gpu_type, "count": pool.gpus, **driver}]
    return config
