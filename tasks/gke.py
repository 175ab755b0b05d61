"""The tasks that provision a GKE cluster. `kubernetes` has those for what runs in it."""

from ..infra.gke import stages
from ..infra.gke.cluster import GkeCluster
from ..infra.gke.steps import BucketOutputs, NetworkOutputs
from ..infra.kubernetes.job_config import NodePool
from ..infra.kubernetes.steps import AccountOutputs
from ..runs.lifecycle.attempt import Attempt
from ._support.task import cloud_task

__all__ = [
    "AccountOutputs",
    "BucketOutputs",
    "GkeCluster",
    "NetworkOutputs",
    "NodePool",
    "create_cluster",
    "create_model_bucket",
    "create_network",
    "create_node_pools",
    "grant_buckets",
]


@cloud_task
def create_network(attempt: Attempt) -> NetworkOutputs:
    """Create the VPC, the subnet and the NAT of the cluster's private nodes."""
    return attempt.run_stage(stages.create_network)


@cloud_task
def create_cluster(attempt: Attempt, network: NetworkOutputs) -> GkeCluster:
    """Create the cluster, with Workload Identity."""
    return attempt.run_stage(stages.create_cluster, network)


@cloud_task
def create_node_pools(attempt: Attempt, cluster: GkeCluster) -> NodePool:
    """Create the autoscaled pool and, beside a GPU's or a job's, one for the system's pods."""
    return attempt.run_stage(stages.create_node_pools, cluster)


@cloud_task
def create_model_bucket(attempt: Attempt, account: AccountOutputs) -> BucketOutputs:
    """Create the bucket for the models, and let the pods' service account read it."""
    return attempt.run_stage(stages.create_model_bucket, account)


@cloud_task
def grant_buckets(attempt: Attempt, account: AccountOutputs) -> None:
    """Let a training job's pods reach the Cloud Storage buckets that its spec names."""
    return attempt.run_stage(stages.grant_buckets, account)
