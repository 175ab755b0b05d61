"""Each cloud's chain of provisioning tasks. Copy one into your own flow to change it."""

from ..spec.models.oci import OciResources
from ..tasks import Attempt, databricks, gcp, gke, kubernetes, oci


def provision(attempt: Attempt) -> None:
    """Run the whole chain for the attempt's cloud, unless a resume has found its machines."""
    if not attempt.is_provisioned:
        CHAINS[attempt.cloud](attempt)


def provision_gcp(attempt: Attempt) -> None:
    network = gcp.create_network(attempt)
    account = gcp.create_service_account(attempt)
    gcp.create_instances(attempt, network, account)


def provision_oci(attempt: Attempt) -> None:
    machine = oci.resolve_machine(attempt)
    network = oci.create_network(attempt)
    if isinstance(attempt.resources, OciResources) and attempt.resources.autoscale:
        config = oci.create_instance_config(attempt, network, machine)
        pool = oci.create_pool(attempt, network, config)
        oci.create_autoscaler(attempt, pool)
    else:
        oci.create_instances(attempt, network, machine)


def provision_databricks(attempt: Attempt) -> None:
    workspace = databricks.check_workspace(attempt)
    pool = databricks.create_pool(attempt, workspace)
    cluster = databricks.create_cluster(attempt, workspace, pool)
    # These two are made while the cluster starts.
    databricks.create_volume(attempt, workspace)
    databricks.create_secret_scope(attempt, workspace)
    databricks.start_cluster(attempt, cluster)


def provision_gke(attempt: Attempt) -> None:
    network = gke.create_network(attempt)
    cluster = gke.create_cluster(attempt, network)
    pool = gke.create_node_pools(attempt, cluster)
    namespace = kubernetes.use_cluster(attempt, cluster)
    account = kubernetes.create_service_account(attempt, namespace)
    if attempt.kind == "train":
        gke.grant_buckets(attempt, account)
        job = kubernetes.create_job(attempt, namespace, account, pool)
        kubernetes.wait_for_pods(attempt, job)
        return
    gke.create_model_bucket(attempt, account)
    kubernetes.create_service(attempt, namespace, account)
    kubernetes.create_autoscaler(attempt, namespace, account)


def provision_kubernetes(attempt: Attempt) -> None:
    namespace = kubernetes.use_cluster(attempt)
    if attempt.kind == "train":
        job = kubernetes.create_job(attempt, namespace)
        kubernetes.wait_for_pods(attempt, job)
        return
    account = kubernetes.create_service_account(attempt, namespace)
    kubernetes.create_service(attempt, namespace, account)
    kubernetes.create_autoscaler(attempt, namespace, account)


CHAINS = {
    "gcp": provision_gcp,
    "oci": provision_oci,
    "databricks": provision_databricks,
    "gke": provision_gke,
    "kubernetes": provision_kubernetes,
}
