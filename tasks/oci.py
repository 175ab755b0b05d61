"""The tasks that provision OCI instances and autoscaled pools."""

from ..infra.oci import stages
from ..infra.oci.machine import MachineConfig
from ..infra.oci.steps import IdOutputs, InstancesOutputs, NetworkOutputs
from ..runs.lifecycle.attempt import Attempt
from ._support.task import cloud_task

__all__ = [
    "IdOutputs",
    "InstancesOutputs",
    "MachineConfig",
    "NetworkOutputs",
    "create_autoscaler",
    "create_instance_config",
    "create_instances",
    "create_network",
    "create_pool",
    "resolve_machine",
]


@cloud_task
def resolve_machine(attempt: Attempt) -> MachineConfig:
    """Look up the image and work out the shape's size. Creates nothing."""
    return attempt.run_stage(stages.resolve_machine)


@cloud_task
def create_network(attempt: Attempt) -> NetworkOutputs:
    """Add the run's security group to the region's shared VCN, or to the spec's own subnet."""
    return attempt.run_stage(stages.create_network)


@cloud_task
def create_instances(
    attempt: Attempt, network: NetworkOutputs, machine: MachineConfig
) -> InstancesOutputs:
    """Launch the instances of a spec with no `autoscale`. Kept ones are resized or started."""
    return attempt.run_stage(stages.create_instances, network, machine)


@cloud_task
def create_instance_config(
    attempt: Attempt, network: NetworkOutputs, machine: MachineConfig
) -> IdOutputs:
    """Create the instance configuration from which a pool launches its members."""
    return attempt.run_stage(stages.create_instance_config, network, machine)


@cloud_task
def create_pool(attempt: Attempt, network: NetworkOutputs, config: IdOutputs) -> IdOutputs:
    """Create the instance pool, or move a kept one to this configuration."""
    return attempt.run_stage(stages.create_pool, network, config)


@cloud_task
def create_autoscaler(attempt: Attempt, pool: IdOutputs) -> IdOutputs:
    """Create the pool's autoscaling configuration from the spec's `autoscale`."""
    return attempt.run_stage(stages.create_autoscaler, pool)
