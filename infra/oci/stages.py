"""The stages of a job on OCI: a network, then instances or an autoscaled pool."""

import math
from functools import partial
from typing import Any

from ...spec.catalog import Offer
from ...spec.errors import SpecError
from ...spec.models.oci import OciAutoscale, OciResources
from ..errors import InvalidError
from ..request import LaunchRequest
from ..ssh_sources import ssh_sources
from ..stage import StageContext
from ..step import Change
from . import lookups, power
from .api import Compartment, OciApi
from .fleet import GONE, state
from .machine import MachineConfig, can_resize, ocpus_for
from .steps import (
    MANAGED_RANGE,
    AutoscalerStep,
    ExistingSubnet,
    IdOutputs,
    InstanceConfigStep,
    InstancesOutputs,
    InstancesStep,
    NetworkOutputs,
    NetworkStep,
    PoolStep,
    ScalingPolicy,
    SharedNetworkStep,
)

Context = StageContext[OciResources]


def provision(context: Context) -> None:
    machine = context.run(resolve_machine)
    network = context.run(create_network)
    if context.resources.autoscale:
        config = context.run(create_instance_config, network, machine)
        pool = context.run(create_pool, network, config)
        context.run(create_autoscaler, pool)
    else:
        context.run(create_instances, network, machine)


def resolve_machine(context: Context) -> MachineConfig:
    api, resources = _api(context), context.resources
    subnet = user_subnet(api, resources)
    existing = context.builder.find(InstanceConfigStep if resources.autoscale else InstancesStep)
    same_region = existing and existing.step.place.region == api.place.region
    old = existing.step.machine if existing and same_region else None
    return _machine(api, context.request, subnet, old)


def create_network(context: Context) -> NetworkOutputs:
    api, resources = _api(context), context.resources
    subnet = user_subnet(api, resources)
    step = NetworkStep(
        place=api.place,
        **_tags(context.request),
        subnet=ExistingSubnet(id=subnet.id, vcn=subnet.vcn_id) if subnet else None,
        private=resources.network.private,
        pooled=resources.autoscale is not None,
        ssh_from=ssh_sources(resources.network.ssh_from, context.world),
    )
    old = context.builder.find(NetworkStep)
    # An environment that has a VCN of its own keeps it, since a move would replace its machines.
    if subnet or (old and step.change_from(old.step) is not Change.REPLACE):
        return context.builder.apply(step)
    reach = "private" if step.private else "public"
    shared = context.builder.share(
        SharedNetworkStep(place=api.place, tags={}, defined_tags=step.defined_tags, subnets=[reach])
    )
    joined = ExistingSubnet(id=shared.subnets[reach], vcn=shared.vcn)
    return context.builder.apply(step.model_copy(update={"subnet": joined}))


def create_instances(
    context: Context, network: NetworkOutputs, machine: MachineConfig
) -> InstancesOutputs:
    api, request, builder = _api(context), context.request, context.builder
    step = InstancesStep(
        place=api.place,
        **_tags(request),
        domain=request.candidate.location,
        attachment=network,
        machine=machine,
        lives=[0] * request.num_nodes,
    )
    existing = builder.find(InstancesStep)
    if not existing or step.change_from(existing.step) is Change.REPLACE:
        return builder.apply(step)
    old = existing.step.machine
    states = {id: state(api, id) for id in existing.outputs.ids[: request.num_nodes]}
    lives = [existing.step.lives[rank] + (now in GONE) for rank, now in enumerate(states.values())]
    step = step.model_copy(update={"lives": lives + step.lives[len(lives) :]})
    grows = machine.disk_size > old.disk_size
    if grows and machine.size != old.size:
        # The provider grows the volume first, for good. A stockout must find it untouched.
        same_disk = machine.model_copy(update={"disk_size": old.disk_size})
        builder.apply(step.model_copy(update={"machine": same_disk}))
    outputs = builder.apply(step)
    survivors = [id for id, now in states.items() if now not in GONE]
    if any(states[id] != "RUNNING" for id in survivors):
        builder.perform("start", partial(power.start, api, survivors))
    if grows:
        # The file system grows at boot.
        builder.perform("reboot", partial(power.reboot, api, survivors))
    return outputs


def create_instance_config(
    context: Context, network: NetworkOutputs, machine: MachineConfig
) -> IdOutputs:
    place, tags = _api(context).place, _tags(context.request)
    return context.builder.apply(
        InstanceConfigStep(place=place, **tags, attachment=network, machine=machine)
    )


def create_pool(context: Context, network: NetworkOutputs, config: IdOutputs) -> IdOutputs:
    request, builder = context.request, context.builder
    scaling = _scaling(request)
    if not (template := builder.find(InstanceConfigStep)):
        raise SpecError("A pool needs an instance configuration. Call create_instance_config.")
    pool = PoolStep(
        place=_api(context).place,
        **_tags(request),
        domain=request.candidate.location,
        subnet=network.subnet,
        configuration=config.id,
        size=max(scaling.initial or scaling.min, _floor(request)),
        member_size=template.step.machine.size,
    )
    existing = builder.find(PoolStep)
    if existing and pool.change_from(existing.step) is Change.UPDATE:
        pool = pool.model_copy(update={"size": existing.step.size})
    return builder.apply(pool)


def create_autoscaler(context: Context, pool: IdOutputs) -> IdOutputs:
    return context.builder.apply(autoscaler_step(context.request, _api(context).place, pool.id))


def place_of(resources: OciResources, offer: Offer) -> Compartment:
    return Compartment(
        compartment=resources.compartment, region=offer.region, profile=resources.profile
    )


def autoscaler_step(request: LaunchRequest, place: Compartment, pool: str) -> AutoscalerStep:
    scaling = _scaling(request)
    fields = scaling.model_dump(include=set(ScalingPolicy.model_fields)) | {"min": _floor(request)}
    return AutoscalerStep(
        place=place,
        **_tags(request),
        pool=pool,
        policy=ScalingPolicy.model_validate(fields),
        cooldown=int(scaling.cooldown.seconds),
    )


def deadline(request: LaunchRequest) -> int | None:
    """When the machines terminate themselves. Kept ones never do, since their disks would go."""
    ends_itself = request.resources_as(OciResources).self_terminate and not request.kept
    return math.ceil(request.deadline) if ends_itself and request.deadline else None


def _tags(request: LaunchRequest) -> dict[str, Any]:
    return {"tags": request.labels, "defined_tags": request.resources_as(OciResources).defined_tags}


def _floor(request: LaunchRequest) -> int:
    scaling = _scaling(request)
    return min(max(scaling.min, request.floor), scaling.max)


def _scaling(request: LaunchRequest) -> OciAutoscale:
    if not (scaling := request.resources_as(OciResources).autoscale):
        raise SpecError("resources.autoscale: a pool needs its min and max. Add them to the spec.")
    return scaling


def _api(context: Context) -> OciApi:
    return OciApi(context.world, place_of(context.resources, context.request.candidate.offer))


def user_subnet(api: OciApi, resources: OciResources) -> Any:
    if not resources.network.subnet:
        return None
    subnet = lookups.subnet(api, resources.network.subnet)
    if subnet.prohibit_public_ip_on_vnic and not resources.network.private:
        raise InvalidError(
            f"The subnet {subnet.display_name} allows no public address. "
            "Set network.private and network.ssh_from."
        )
    return subnet


def _machine(
    api: OciApi, request: LaunchRequest, subnet: Any, old: MachineConfig | None
) -> MachineConfig:
    resources = request.resources_as(OciResources)
    offer = request.candidate.offer
    shape = offer.machine
    # The newest image changes every month, and another one would replace the boot volume.
    if old and old.asked_image == resources.vm_image and _same_kind(old.shape, shape):
        image = old.image
    else:
        image = lookups.image(api, resources.vm_image, shape)
    flexible = shape.endswith(".Flex")
    return MachineConfig(
        shape=shape,
        ocpus=ocpus_for(shape, offer.cpus or resources.cpus or 2) if flexible else None,
        memory=(offer.memory or resources.memory) if flexible else None,
        disk_size=resources.disk_size,
        image=image,
        asked_image=resources.vm_image,
        preemptible=offer.spot,
        public_ip=not resources.network.private,
        public_key=request.public_key,
        peers=_peers(request, subnet, old),
        startup_script=resources.startup_script,
        reservation=resources.reservation,
        deadline=deadline(request),
    )


def _peers(request: LaunchRequest, subnet: Any, old: MachineConfig | None) -> str | None:
    # A kept machine may get a second node later, and another range would then replace it.
    if subnet:
        may_grow = request.kept and not request.resources_as(OciResources).autoscale
        is_open = bool(old.peers) if old else may_grow
        return subnet.cidr_block if request.num_nodes > 1 or is_open else None
    alone = request.num_nodes == 1 and not request.resources_as(OciResources).autoscale
    return None if alone and not request.kept else MANAGED_RANGE


def _same_kind(old_shape: str, new_shape: str) -> bool:
    return old_shape == new_shape or can_resize(old_shape, new_shape)
