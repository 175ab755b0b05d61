"""The tasks that provision a training Job or a service, in GKE or in your own cluster."""

from ..infra.gke.cluster import GkeCluster
from ..infra.kubernetes import stages
from ..infra.kubernetes.job_config import NodePool
from ..infra.kubernetes.steps import AccountOutputs, JobOutputs, Namespace
from ..runs.lifecycle.attempt import Attempt
from ._support.task import cloud_task

__all__ = [
    "AccountOutputs",
    "GkeCluster",
    "JobOutputs",
    "Namespace",
    "NodePool",
    "create_autoscaler",
    "create_job",
    "create_service",
    "create_service_account",
    "use_cluster",
    "wait_for_pods",
]


@cloud_task
def use_cluster(attempt: Attempt, cluster: GkeCluster | None = None) -> Namespace:
    """Reach the cluster, and check that its namespace suits the spec.

    On GKE, pass what `gke.create_cluster` returned. Your own cluster comes from the spec.
    """
    return attempt.run_stage(stages.use_cluster, cluster)


@cloud_task
def create_service_account(attempt: Attempt, namespace: Namespace) -> AccountOutputs:
    """Create the pods' ServiceAccount, which owns every other object of the service."""
    return attempt.run_stage(stages.create_service_account, namespace)


@cloud_task
def create_service(attempt: Attempt, namespace: Namespace, account: AccountOutputs) -> None:
    """Create the Service, with a load balancer if the spec's `expose` asks for one."""
    return attempt.run_stage(stages.create_service, namespace, account)


@cloud_task
def create_autoscaler(attempt: Attempt, namespace: Namespace, account: AccountOutputs) -> None:
    """Create the HorizontalPodAutoscaler and the PodDisruptionBudget."""
    return attempt.run_stage(stages.create_autoscaler, namespace, account)


@cloud_task
def create_job(
    attempt: Attempt,
    namespace: Namespace,
    account: AccountOutputs | None = None,
    pool: NodePool | None = None,
) -> JobOutputs:
    """Create a training spec's Indexed Job and its headless Service.

    On GKE, pass what `create_service_account` and `gke.create_node_pools` returned.
    """
    return attempt.run_stage(stages.create_job, namespace, account, pool)


@cloud_task
def wait_for_pods(attempt: Attempt, job: JobOutputs) -> None:
    """Wait until the Job's pods run. After `schedule_timeout` without nodes, it is a stockout."""
    return attempt.run_stage(stages.wait_for_pods, job)
