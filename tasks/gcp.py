"""The tasks that provision Compute Engine machines."""

from ..infra.gcp import stages
from ..infra.gcp.steps import InstancesOutputs, NetworkOutputs
from ..runs.lifecycle.attempt import Attempt
from ._support.task import cloud_task

__all__ = [
    "InstancesOutputs",
    "NetworkOutputs",
    "create_instances",
    "create_network",
    "create_service_account",
]


@cloud_task
def create_network(attempt: Attempt) -> NetworkOutputs:
    """Add the run's firewall rules to the project's shared VPC, or to the spec's own subnet."""
    return attempt.run_stage(stages.create_network)


@cloud_task
def create_service_account(attempt: Attempt) -> str | None:
    """Create an account that reaches the spec's buckets and nothing else, and return its email.

    Returns the spec's own `service_account` if it has one, and None if the machines need none.
    """
    return attempt.run_stage(stages.create_service_account)


@cloud_task
def create_instances(
    attempt: Attempt, network: NetworkOutputs, account: str | None
) -> InstancesOutputs:
    """Create the machines. Kept ones get disks of their own, and are resized or started again."""
    return attempt.run_stage(stages.create_instances, network, account)
