"""Instances, and the instance configuration from which a pool launches its members."""

from typing import Any

from pulumi_oci import core

from ..machine import MachineConfig
from ..self_terminate import DEADLINE_KEY
from ..startup import user_data
from ..steps import InstanceConfigStep, InstancesStep, PoolStep
from .base import OciComponent

_MemberVnic = core.InstanceConfigurationInstanceDetailsLaunchDetailsCreateVnicDetailsArgs
_TERMINATE = core.InstancePreemptibleInstanceConfigArgs(
    preemption_action=core.InstancePreemptibleInstanceConfigPreemptionActionArgs(
        type="TERMINATE", preserve_boot_volume=False
    )
)


class InstancesComponent(OciComponent):
    token = "ebbtide:oci:Nodes"

    def __init__(self, name: str, step: InstancesStep) -> None:
        super().__init__(name, step)
        names = [f"{name}-r{life}" if life else name for life in step.lives]
        self._finish(ids=[self._node(f"{n}-{rank}", step).id for rank, n in enumerate(names)])

    def _node(self, name: str, step: InstancesStep) -> core.Instance:
        machine = step.machine
        # Other metadata replaces the machine, which a new release's boot script must not do. Of a
        # preemptible machine, OCI lets only the name change.
        fixed = ("metadata", "freeformTags") if machine.preemptible else ("metadata",)
        return core.Instance(
            **self._common(name, ignore=fixed),
            **_launch(machine),
            availability_domain=step.domain,
            source_details=core.InstanceSourceDetailsArgs(
                source_type="image",
                source_id=machine.image,
                boot_volume_size_in_gbs=str(machine.disk_size),
            ),
            create_vnic_details=core.InstanceCreateVnicDetailsArgs(
                subnet_id=step.attachment.subnet,
                nsg_ids=list(step.attachment.security_groups) or None,
                assign_public_ip=str(machine.public_ip).lower(),  # text here, a bool in a pool
            ),
            preemptible_instance_config=_TERMINATE if machine.preemptible else None,
            preserve_boot_volume=False,
        )


class InstanceConfigComponent(OciComponent):
    token = "ebbtide:oci:Template"

    def __init__(self, name: str, step: InstanceConfigStep) -> None:
        super().__init__(name, step)
        machine = step.machine
        details = core.InstanceConfigurationInstanceDetailsLaunchDetailsArgs(
            **_launch(machine),
            compartment_id=step.place.compartment,
            freeform_tags=step.tags,
            defined_tags=step.defined_tags or None,
            source_details=core.InstanceConfigurationInstanceDetailsLaunchDetailsSourceDetailsArgs(
                source_type="image",
                image_id=machine.image,
                boot_volume_size_in_gbs=str(machine.disk_size),
            ),
            create_vnic_details=_MemberVnic(
                subnet_id=step.attachment.subnet,
                nsg_ids=list(step.attachment.security_groups) or None,
                assign_public_ip=machine.public_ip,
            ),
            # The autoscaler's CPU and memory figures come from this agent.
            agent_config=core.InstanceConfigurationInstanceDetailsLaunchDetailsAgentConfigArgs(
                is_monitoring_disabled=False
            ),
        )
        configuration = core.InstanceConfiguration(
            # A change is a new generation of the step, never a replacement inside its stack.
            **self._common(name, ignore=("instanceDetails",)),
            instance_details=core.InstanceConfigurationInstanceDetailsArgs(
                instance_type="compute", launch_details=details
            ),
        )
        self._finish(id=configuration.id)


class PoolComponent(OciComponent):
    token = "ebbtide:oci:Members"

    def __init__(self, name: str, step: PoolStep) -> None:
        super().__init__(name, step)
        placement = core.InstancePoolPlacementConfigurationArgs(
            availability_domain=step.domain,
            primary_vnic_subnets=core.InstancePoolPlacementConfigurationPrimaryVnicSubnetsArgs(
                subnet_id=step.subnet
            ),
        )
        pool = core.InstancePool(
            # The provider reads the autoscaler's size back as drift, and would undo it.
            **self._common(name, ignore=("size",)),
            instance_configuration_id=step.configuration,
            placement_configurations=[placement],
            size=step.size,
        )
        self._finish(id=pool.id)


def _launch(machine: MachineConfig) -> dict[str, Any]:
    """The arguments that an instance and a configuration spell alike."""
    flexible = {"ocpus": machine.ocpus, "memory_in_gbs": machine.memory}
    deadline = {DEADLINE_KEY: str(machine.deadline)} if machine.deadline else {}
    return {
        "shape": machine.shape,
        "capacity_reservation_id": machine.reservation,
        "shape_config": flexible if machine.ocpus else None,
        "metadata": {
            "ssh_authorized_keys": machine.public_key,
            "user_data": user_data(
                machine.peers, machine.startup_script, has_deadline=bool(deadline)
            ),
            **deadline,
        },
        "instance_options": {"are_legacy_imds_endpoints_disabled": True},
    }
