"""The stages of a job on Google Cloud: network, service account, instances."""

import math
import time
from collections.abc import Iterable
from functools import partial

from ...spec.models.gcp import LONGEST_FLEX_START, GcpResources
from ...spec.models.job import is_url
from ...spec.models.resources import Network
from ...spec.models.train import TrainSpec
from ..errors import CapacityError, CloudError
from ..request import DEADLINE_MARGIN, LaunchRequest
from ..ssh_sources import ssh_sources
from ..stage import StageContext
from ..step import Builder, Change
from ..world import World
from . import families, lookups, startup
from .api import GcpApi
from .fleet import GcpFleet
from .policies import SHIELDED_VM, Policies
from .repositories import repository_to_grant
from .steps import (
    DisksOutputs,
    DisksStep,
    ExistingSubnet,
    InstancesOutputs,
    InstancesStep,
    NetworkOutputs,
    NetworkStep,
    NewDisk,
    Region,
    ServiceAccountStep,
    SharedNetworkStep,
)

Context = StageContext[GcpResources]

_LONGEST_DEADLINE = 120 * 86400
# The only other choice is 0, with which the shutdown begins together with the warning.
_PREEMPTION_NOTICE = 120
# Fields that ebbtide chooses, and for which it never replaces a machine.
_FIXED_AT_CREATION = {"preemption_notice", "startup_revision", "os_login", "deletes_itself"}
_IAP_RANGE = "35.235.240.0/20"


def provision(context: Context) -> None:
    network = context.run(create_network)
    account = context.run(create_service_account)
    context.run(create_instances, network, account)


def create_network(context: Context) -> NetworkOutputs:
    request, resources = context.request, context.resources
    region, given = request.candidate.offer.region, resources.network.subnet
    own = lookups.subnet(GcpApi(context.world), resources.project, region, given) if given else None
    if own and not own.network.startswith(f"projects/{resources.project}/"):
        # A Shared VPC's firewall belongs to its host project, whose rules can name this tag.
        return NetworkOutputs(subnet=own.subnet, tag="ebbtide")
    step = NetworkStep(
        project=resources.project,
        labels=request.labels,
        region=region,
        ssh_from=firewall_sources(resources.network, context.world),
        private=resources.network.is_private,
        between_nodes=request.num_nodes > 1,
        own=own,
    )
    old = context.builder.find(NetworkStep)
    # An environment that has a VPC of its own keeps it, since a move would replace its machines.
    if not (own or (old and step.change_from(old.step) is not Change.REPLACE)):
        wanted = [Region(name=region, has_nat=step.private)]
        shared = context.builder.share(
            SharedNetworkStep(project=step.project, labels={}, regions=wanted)
        )
        own = ExistingSubnet(subnet=shared.subnets[region], network=shared.network)
    return context.builder.apply(step.model_copy(update={"own": own}))


def firewall_sources(network: Network, world: World) -> list[str]:
    """The ranges from which the firewall admits SSH."""
    if network.uses_iap:
        return [_IAP_RANGE, *network.ssh_from]
    return ssh_sources(network.ssh_from, world)


def create_service_account(context: Context) -> str | None:
    request, resources = context.request, context.resources
    reads, writes = buckets(request.train_spec, request.seed_storage)
    if resources.service_account:
        return resources.service_account
    api = GcpApi(context.world)
    repository = repository_to_grant(api, request.train_spec)
    if not (reads or writes or repository):
        return None
    step = ServiceAccountStep(
        project=resources.project,
        labels=request.labels,
        reads=buckets_to_grant(api, reads, writes),
        writes=writes,
        repository=repository,
    )
    return context.builder.apply(step).email


def buckets(spec: TrainSpec, seed_storage: str | None = None) -> tuple[list[str], list[str]]:
    """The Cloud Storage buckets that a machine reads, and those that it writes."""
    read = [mount.url for mount in spec.mounts.values() if not mount.writable]
    written = [mount.url for mount in spec.mounts.values() if mount.writable]
    return _buckets([*spec.inputs.values(), *read, seed_storage]), _buckets(
        [spec.storage, *written]
    )


def buckets_to_grant(api: GcpApi, reads: list[str], writes: list[str]) -> list[str]:
    """Those of `reads` that a new account must be granted. Raises if a grant cannot be made."""
    for bucket in writes:
        if not lookups.may_grant(api, bucket):
            raise lookups.ungrantable(bucket)
    return [bucket for bucket in reads if lookups.needs_grant(api, bucket)]


def create_instances(
    context: Context, network: NetworkOutputs, account: str | None
) -> InstancesOutputs:
    machines = _machines(GcpApi(context.world), context.request, network, account)
    if context.request.kept:
        return _apply_kept(context, machines)
    return context.builder.apply(_as_created(machines, context.builder))


def _apply_kept(context: Context, machines: InstancesStep) -> InstancesOutputs:
    """Apply machines on disks of their own, which a resize or a new machine leaves intact."""
    request, builder, api = context.request, context.builder, GcpApi(context.world)
    assert isinstance(machines.boot, NewDisk)
    old_disks, old = builder.find(DisksStep), builder.find(InstancesStep)
    if old and GcpFleet(api, old).missing():
        builder.remove(InstancesStep.kind)
    shared = machines.model_dump(include={"project", "labels", "zone", "count"})
    wanted = first = DisksStep(**shared, **machines.boot.model_dump())
    if old_disks and wanted.change_from(old_disks.step) in (Change.RESTART, Change.SHRINK):
        # A disk never shrinks again, so a stockout of the machine must find it as it was. And it
        # can be deleted only after its machine.
        count = max(wanted.count, old_disks.step.count)
        first = wanted.model_copy(update={"size": old_disks.step.size, "count": count})
    disks = builder.apply(first)
    if old_disks and len(disks.disks) < wanted.count:  # a dry run knows only those that exist
        disks = wanted.preview_outputs(old_disks.name)
    disks = DisksOutputs(disks=disks.disks[: wanted.count])
    stop_after = seconds_until_stop(request)
    if old and stop_after and old.step.stop_after:
        stop_after = max(stop_after, old.step.stop_after)  # a change would replace the machine
    update = {"boot": disks, "delete_at": None, "stop_after": stop_after}
    outputs = builder.apply(_as_created(machines.model_copy(update=update), builder))
    if first != wanted:
        builder.apply(wanted)
    grown = first.size != wanted.size
    if (old or grown) and (placed := builder.find(InstancesStep)):
        fleet = GcpFleet(api, placed)
        builder.perform("wake", partial(fleet.wake, until=request.deadline, restart=grown))
    return outputs


def _machines(
    api: GcpApi, request: LaunchRequest, network: NetworkOutputs, account: str | None
) -> InstancesStep:
    resources = request.resources_as(GcpResources)
    offer = request.candidate.offer
    image = resources.vm_image or families.DEEP_LEARNING_IMAGE
    zone, policies = request.candidate.location, Policies(api, resources.project)
    named = resources.reservation
    reservation = lookups.reservation(api, resources.project, zone, named) if named else None
    if named and not reservation:
        raise CapacityError(f"The reservation {named} is no longer ready in {zone}.")
    return InstancesStep(
        project=resources.project,
        labels=request.labels,
        zone=zone,
        count=request.num_nodes,
        machine_type=offer.machine,
        gpus=offer.gpu_count,
        has_gpus=families.has_gpus(offer),
        attached_gpu=offer.gpu_type if offer.gpu_attached else None,
        spot=offer.spot,
        boot=NewDisk(image=image, size=resources.disk_size, type=families.disk_type(offer.machine)),
        subnet=network.subnet,
        tag=network.tag,
        private=resources.network.is_private,
        public_key=request.public_key,
        service_account=account,
        startup_script=resources.startup_script,
        # A flex start takes a duration, and no time.
        delete_at=None if resources.flex_start else delete_at(request),
        stop_after=seconds_until_stop(request) if resources.flex_start else None,
        preemption_notice=_PREEMPTION_NOTICE if offer.spot else 0,
        startup_revision=startup.REVISION,
        os_login=policies.requires_os_login(),
        secure_boot=resources.secure_boot or bool(policies.enforces(SHIELDED_VM)),
        flex_start=resources.flex_start,
        reservation=reservation,
        deletes_itself=account is not None and ends_unattended(request),
    )


def _as_created(machines: InstancesStep, builder: Builder) -> InstancesStep:
    """Keeps what machines that exist were created with, unless they are replaced anyway."""
    if not (old := builder.find(InstancesStep)):
        return machines
    same = machines.model_copy(update=old.step.model_dump(include=_FIXED_AT_CREATION))
    change = same.change_from(old.step) if same.differences(old.step) else Change.NONE
    return machines if change in (Change.RECREATE, Change.REPLACE) else same


def _buckets(locations: Iterable[str | None]) -> list[str]:
    return sorted({url.split("/")[2] for url in locations if url and url.startswith("gs://")})


def has_identity(api: GcpApi, request: LaunchRequest) -> bool:
    named = request.resources_as(GcpResources).service_account
    if named or any(buckets(request.train_spec, request.seed_storage)):
        return True
    try:
        return repository_to_grant(api, request.train_spec) is not None
    except CloudError:  # the stage that makes the account reports it
        return False


def ends_unattended(request: LaunchRequest) -> bool:
    """Whether the machine ends its own bill if no worker comes, its results being in a bucket."""
    return not request.kept and is_url(request.train_spec.storage or "")


def delete_at(request: LaunchRequest) -> float | None:
    deadline = request.deadline
    return deadline if deadline and deadline - time.time() < _LONGEST_DEADLINE else None


def seconds_until_stop(request: LaunchRequest) -> int | None:
    spec = request.train_spec
    spans = [spec.max_duration, spec.stop_timeout, spec.grace, spec.keep_for]
    seconds = sum(span.seconds for span in spans if span) + DEADLINE_MARGIN
    if request.resources_as(GcpResources).flex_start:
        seconds = min(seconds, LONGEST_FLEX_START)
    return math.ceil(seconds) if seconds < _LONGEST_DEADLINE else None
