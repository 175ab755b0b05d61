"""The stages of a training Job, and of a service. The rollout makes a service's Deployments."""

from ...spec.models.kubernetes import KubernetesResources
from ...spec.models.serve import ServeResources, ServeSpec
from ...spec.models.train import TrainSpec
from ..errors import InvalidError
from ..request import LaunchRequest
from ..stage import StageContext
from ..step import AppliedStep, Change, Pause
from . import job_config
from .api import ACCOUNT, AUTOSCALER, BUDGET, CLAIM, DEPLOYMENT, SECRET, SERVICE
from .cluster import Cluster
from .existing_cluster import ExistingCluster
from .fleet import JobFleet
from .job_config import NodePool
from .job_pod import login_secret
from .scheduling import PodWaiter
from .steps import (
    AccountOutputs,
    AccountStep,
    AutoscalerStep,
    JobOutputs,
    JobStep,
    Namespace,
    ServiceStep,
)

Context = StageContext[ServeResources]


def provision(context: Context) -> None:
    place = context.run(use_cluster)
    if context.request.spec.kind == "train":
        context.run(wait_for_pods, context.run(create_job, place))
        return
    account = context.run(create_service_account, place)
    context.run(create_service, place, account)
    context.run(create_autoscaler, place, account)


def use_cluster(context: Context, cluster: Cluster | None = None) -> Namespace:
    request, resources = context.request, context.resources
    if isinstance(resources, KubernetesResources):
        chosen = ExistingCluster.named(resources.context, resources.kubeconfig, context.world)
    elif not (chosen := cluster):
        raise InvalidError("Pass use_cluster the cluster that create_cluster returned.")
    place = Namespace(
        cluster=chosen,
        namespace=resources.namespace,
        name=request.spec.name,
        labels=request.labels,
    )
    # The user's cluster exists already, so `plan` can refuse all that a run would.
    if isinstance(resources, KubernetesResources):
        _check_namespace(context, place, resources)
        _check_existing(context, place)
    else:
        context.builder.perform("reach the cluster", lambda _: _check_existing(context, place))
    return place


def create_job(
    context: Context,
    place: Namespace,
    account: AccountOutputs | None = None,
    pool: NodePool | None = None,
) -> JobOutputs:
    world, request, builder = context.world, context.request, context.builder
    step = job_config.job_step(world, request, place, account.name if account else None, pool)
    if old := builder.find(JobStep):
        same = step.model_copy(update={"birth": old.step.birth})
        step = same if same.change_from(old.step) is Change.UPDATE else step
    job = builder.apply(step)
    container = request.train_spec.container

    def store_login(_: Pause) -> None:
        assert container and container.login
        config = job_config.docker_config(container, context.secrets()[container.login.password])
        metadata = {"name": login_secret(job.name), "ownerReferences": job.references}
        content = {
            "type": "kubernetes.io/dockerconfigjson",
            "stringData": {".dockerconfigjson": config},
        }
        place.connect(world).create(SECRET, {"metadata": metadata, **content})

    if step.shape.logs_in:  # outside Pulumi, whose state must hold no secret
        builder.perform("store the registry's login", store_login)
    return job


def wait_for_pods(context: Context, job: JobOutputs) -> None:
    def wait(pause: Pause) -> None:
        applied = context.builder.find(JobStep)
        assert applied and applied.name == job.name
        world, timeout = context.world, context.resources.schedule_timeout
        fleet, meter = JobFleet(world, applied), context.builder.meter
        PodWaiter(world, fleet, applied.step, timeout, context.note, meter).wait(pause)

    context.builder.perform("start the pods", wait)


def create_service_account(context: Context, place: Namespace) -> AccountOutputs:
    # The user's own cluster is never given a namespace: ebbtide could not safely delete it.
    managed = not isinstance(context.resources, KubernetesResources)
    make_namespace = managed and place.namespace != "default"
    return context.builder.apply(AccountStep(place=place, make_namespace=make_namespace))


def create_service(context: Context, place: Namespace, account: AccountOutputs) -> None:
    spec = serve_spec(context.request)
    context.builder.apply(
        ServiceStep(
            place=place, owner=account, expose=spec.expose, allow_from=tuple(spec.allow_from)
        )
    )


def create_autoscaler(context: Context, place: Namespace, account: AccountOutputs) -> None:
    replicas = serve_spec(context.request).replicas
    context.builder.apply(
        AutoscalerStep(
            place=place,
            owner=account,
            min=replicas.min,
            max=replicas.max,
            target_cpu=replicas.target_cpu,
            floor=context.request.floor,
        )
    )


def serve_spec(request: LaunchRequest) -> ServeSpec:
    assert isinstance(request.spec, ServeSpec)
    return request.spec


def _check_namespace(context: Context, place: Namespace, entry: KubernetesResources) -> None:
    api, spec = place.connect(context.world), context.request.spec
    # By its account, since a role within a namespace cannot read the namespace itself.
    if api.get(ACCOUNT, "default") is None:
        raise InvalidError(
            f"resources.namespace: the cluster has no namespace {place.namespace}. "
            f"Make it with `kubectl create namespace {place.namespace}`."
        )
    if isinstance(spec, TrainSpec):
        urls = {f"mounts.{path}": mount.url for path, mount in spec.mounts.items()}
        named = {"resources.service_account": (ACCOUNT, entry.service_account)}
    else:
        urls, named = {"model.path": spec.model.path or ""}, {}
    named |= {
        key: (CLAIM, url.split("/")[2]) for key, url in urls.items() if url.startswith("pvc:")
    }
    for key, (kind, name) in named.items():
        if name and api.get(kind, name) is None:
            raise InvalidError(
                f"{key}: the namespace {place.namespace} has no {kind.name} {name}. "
                f"`kubectl get {kind.plural}` lists those that it has."
            )


def _check_existing(context: Context, place: Namespace) -> None:
    if context.request.spec.kind == "serve":
        _check_service(context, place)
    elif (job := context.builder.find(JobStep)) and job.step.place.scope == place.scope:
        _forget_if_ended(context, job)


def _forget_if_ended(context: Context, job: AppliedStep[JobStep]) -> None:
    """Remove a Job that has lost a pod, which it never gets back, so that a new one is made."""
    if len(JobFleet(context.world, job).nodes()) < job.step.count:
        context.builder.remove(JobStep.kind)


def _check_service(context: Context, place: Namespace) -> None:
    """Refuse a name that is taken. Forget what was deleted by hand, so that it comes back."""
    api, builder = place.connect(context.world), context.builder
    wanted = [(kind, place.name) for kind in (SERVICE, DEPLOYMENT, AUTOSCALER, BUDGET)]
    for kind, name in [*wanted, (DEPLOYMENT, place.deployment("canary"))]:
        if (found := api.get(kind, name)) and not place.holds(found["metadata"]):
            raise InvalidError(
                f"name: the namespace {place.namespace} already has a {kind.name} {name} that "
                "is not this service's. Choose another name or namespace."
            )
    account = builder.find(AccountStep)
    if not account or account.step.scope != place.scope:
        return
    if not api.get(AUTOSCALER, place.name):
        builder.remove(AutoscalerStep.kind)
    if not api.get(SERVICE, place.name):
        builder.remove(ServiceStep.kind)
    if not api.get(ACCOUNT, account.outputs.name):
        builder.remove(AccountStep.kind)
