"""The stages that GKE adds to those on any cluster: network, cluster, node pools and buckets."""

from functools import partial
from typing import Any

from ...spec.catalog import Offer
from ...spec.models.gke import GkeResources
from ..errors import CapacityError
from ..gcp import lookups
from ..gcp.api import GcpApi
from ..gcp.policies import SHIELDED_VM, Policies
from ..gcp.stages import buckets, buckets_to_grant
from ..kubernetes import stages as kubernetes
from ..kubernetes.job_config import NodePool
from ..kubernetes.steps import AccountOutputs
from ..stage import StageContext
from . import node_groups
from .cluster import GkeCluster
from .steps import (
    BucketOutputs,
    BucketStep,
    ClusterStep,
    GrantsStep,
    JobPoolsStep,
    NetworkOutputs,
    NetworkStep,
    NodePoolConfig,
    NodePoolsStep,
)

Context = StageContext[GkeResources]

POOL_LABEL = "cloud.google.com/gke-nodepool"


def provision(context: Context) -> None:
    network = context.run(create_network)
    cluster = context.run(create_cluster, network)
    pool = context.run(create_node_pools, cluster)
    place = context.run(kubernetes.use_cluster, cluster)
    account = context.run(kubernetes.create_service_account, place)
    if context.request.spec.kind == "train":
        context.run(grant_buckets, account)
        job = context.run(kubernetes.create_job, place, account, pool)
        context.run(kubernetes.wait_for_pods, job)
        return
    context.run(create_model_bucket, account)
    context.run(kubernetes.create_service, place, account)
    context.run(kubernetes.create_autoscaler, place, account)


def create_network(context: Context) -> NetworkOutputs:
    # A region that lacks the machine, or a bucket that cannot be granted, is found now, and not
    # after the cluster has been paid for.
    _pool(context)
    if context.request.spec.kind == "train":
        _buckets(context)
    resources = context.resources
    if given := resources.network.subnet:
        own = lookups.subnet(GcpApi(context.world), resources.project, resources.region, given)
        return NetworkOutputs(**own.model_dump(), pod_range=resources.network.pod_range)
    return context.builder.apply(NetworkStep(**_shared(context), region=resources.region))


def create_cluster(context: Context, network: NetworkOutputs) -> GkeCluster:
    resources = context.resources
    serves = context.request.spec.kind == "serve"
    limits = _limits(resources, context.request.candidate.offer) if serves else {}
    return context.builder.apply(
        ClusterStep(
            **_shared(context),
            location=resources.location,
            subnet=network,
            limits=limits,
            service_account=resources.service_account,
            secure_boot=_needs_secure_boot(context),
        )
    )


def create_node_pools(context: Context, cluster: GkeCluster) -> NodePool:
    kind, span, builder = _pools_step(context), context.resources.autoscale, context.builder
    least, most = (0, context.request.num_nodes) if kind is JobPoolsStep else (span.min, span.max)
    builder.apply(
        kind(**_shared(context), cluster=cluster, pool=_pool(context), min=least, max=most)
    )
    applied = builder.find(kind)
    assert applied
    if least:
        grow = partial(node_groups.grow_to, context.world, cluster, applied.name, least)
        builder.perform("start the pool's minimum", grow)
    return NodePool(selector={POOL_LABEL: applied.name})


def grant_buckets(context: Context, account: AccountOutputs) -> None:
    reads, writes = _buckets(context)
    if reads or writes or context.builder.find(GrantsStep):
        who: dict[str, Any] = {"namespace": context.resources.namespace, "account": account.name}
        context.builder.apply(GrantsStep(**_shared(context), **who, reads=reads, writes=writes))


def create_model_bucket(context: Context, account: AccountOutputs) -> BucketOutputs:
    resources = context.resources
    return context.builder.apply(
        BucketStep(
            **_shared(context),
            region=resources.region,
            namespace=resources.namespace,
            account=account.name,
        )
    )


def _shared(context: Context) -> dict[str, Any]:
    return {"project": context.resources.project, "labels": context.request.labels}


def _buckets(context: Context) -> tuple[list[str], list[str]]:
    """The buckets on which the pods need a grant to read, and to write."""
    reads, writes = buckets(context.request.train_spec, context.request.seed_storage)
    if "GOOGLE_CREDENTIALS" in context.request.train_spec.secrets:
        return [], []
    return buckets_to_grant(GcpApi(context.world), reads, writes), writes


def _pools_step(context: Context) -> type[NodePoolsStep]:
    return JobPoolsStep if context.request.spec.kind == "train" else NodePoolsStep


def _pool(context: Context) -> NodePoolConfig:
    resources, offer, builder = context.resources, context.request.candidate.offer, context.builder
    zonal = [resources.location] if resources.location != resources.region else []
    zones, api = resources.zones or zonal, GcpApi(context.world)
    existing = builder.find(_pools_step(context))
    pool = NodePoolConfig(
        machine_type=offer.machine,
        spot=offer.spot,
        disk_size=resources.disk_size,
        zones=tuple(zones),
        gpu_type=offer.gpu_type,
        gpus=offer.gpu_count,
        service_account=resources.service_account,
        secure_boot=_needs_secure_boot(context),
    )
    if named := resources.reservation:
        # Its machines are in one zone, where the pool must then be.
        for zone in lookups.reserved_zones(api, resources.project, offer, named):
            if found := lookups.reservation(api, resources.project, zone, named):
                return pool.model_copy(update={"zones": (zone,), "reservation": found.name})
        raise CapacityError(f"No zone of {offer.region} has the reservation {named}.", "region")
    if zones:
        return pool
    # A zone that Google has added since is no reason to replace every node.
    same_place = existing and existing.step.cluster.location == resources.location
    if existing and same_place and existing.step.pool.model_copy(update={"zones": ()}) == pool:
        return existing.step.pool
    if not (zones := lookups.zones(api, resources.project, offer)):
        raise CapacityError(f"No zone of {offer.region} offers {offer.machine}.", "region")
    return pool.model_copy(update={"zones": tuple(zones)})


def _needs_secure_boot(context: Context) -> bool:
    return bool(Policies(GcpApi(context.world), context.resources.project).enforces(SHIELDED_VM))


def _limits(resources: GkeResources, offer: Offer) -> dict[str, int]:
    if not (wanted := resources.auto_provisioning):
        return {}
    limits = {"cpu": wanted.max_cpus, "memory": wanted.max_memory}
    if offer.gpu_type:
        # The limits cap our own pools too, so with none for its GPU the pool could not grow.
        limits[offer.gpu_type] = wanted.max_gpus or resources.autoscale.max * offer.gpu_count
    return limits
