"""Turns a training spec into the step of its Job."""

import base64
import json
import math
import time

from ...spec.models.container import JobContainer
from ...spec.models.kubernetes import ANY_GPU, KubernetesResources, PodResources, Toleration
from ..request import DEADLINE_MARGIN, LaunchRequest
from ..step import Outputs
from ..world import World
from .job_pod import Birth, Claim, PodShape, claim_path
from .steps import JobStep, Namespace

# A request for all of a node would never fit beside its system pods.
_SHARE_OF_OWN_NODE = 0.5
_SAVING_SECONDS = 60
_LEAST_TTL = 60


class NodePool(Outputs):
    """Nodes that were made for the pods."""

    selector: dict[str, str]


def pod_resources(request: LaunchRequest) -> PodResources:
    assert isinstance(request.resources, PodResources)
    return request.resources


def job_step(
    world: World,
    request: LaunchRequest,
    place: Namespace,
    account: str | None,
    pool: NodePool | None,
) -> JobStep:
    spec, entry = request.train_spec, pod_resources(request)
    waits = entry.schedule_timeout.seconds + 2 * world.boot_timeout + spec.grace.seconds
    birth = Birth(
        at=math.floor(time.time()),
        labels=place.labels,
        # The supervisor gives the job half of it, and keeps the rest for the last checkpoint.
        grace_seconds=math.ceil(2 * spec.stop_timeout.seconds + _SAVING_SECONDS),
        claim_seconds=math.ceil(waits),
    )
    return JobStep(
        place=place,
        count=spec.num_nodes,
        shape=_shape(request, account, pool),
        birth=birth,
        queue=entry.queue,
        ends_at=ends_at(world, request),
        ttl_seconds=max(math.ceil(spec.grace.seconds), _LEAST_TTL),
    )


def ends_at(world: World, request: LaunchRequest) -> float | None:
    """When the cluster ends the pods: after the limits, `grace` and `keep_for`."""
    spec = request.train_spec
    kept = spec.keep_for.seconds if request.kept and spec.keep_for else 0
    if request.deadline is None or kept == math.inf:
        return None
    # In place of a machine's margin: getting nodes, pulling the image, and saving the results.
    margin = pod_resources(request).schedule_timeout.seconds + 3 * world.boot_timeout
    return request.deadline - DEADLINE_MARGIN + margin + kept


def docker_config(container: JobContainer, password: str) -> str:
    """The content of a Secret with which the kubelet logs in to the image's registry."""
    assert container.login
    pair = f"{container.login.username}:{password.strip()}".encode()
    login = {"auth": base64.b64encode(pair).decode()}
    return json.dumps({"auths": {container.parsed.login_server: login}})


def _shape(request: LaunchRequest, account: str | None, pool: NodePool | None) -> PodShape:
    spec, entry, offer = request.train_spec, pod_resources(request), request.candidate.offer
    assert spec.container
    if isinstance(entry, KubernetesResources):
        account, cpus, memory = entry.service_account, entry.cpus, entry.memory
    else:
        cpus, memory = (size and size * _SHARE_OF_OWN_NODE for size in (offer.cpus, offer.memory))
    return PodShape(
        image=spec.container.image,
        gpus=offer.gpu_count,
        gpu_model=None if pool or offer.gpu == ANY_GPU else offer.gpu,
        cpus=cpus,
        memory=memory,
        has_own_node=pool is not None,
        shm_size=spec.container.shm_size,
        user=entry.run_as_user,
        account=account,
        pull_secret=entry.image_pull_secret,
        logs_in=spec.container.login is not None,
        node_selector=entry.node_selector | (pool.selector if pool else {}),
        tolerations=tuple(map(_toleration, entry.tolerations)),
        claims=tuple(
            Claim(
                name=mount.url.split("/")[2],
                folder="/".join(filter(None, mount.url.split("/")[3:])),
                path=claim_path(path),
                writable=mount.writable,
            )
            for path, mount in spec.mounts.items()
        ),
    )


def _toleration(given: Toleration) -> dict[str, str]:
    return {"operator": "Equal" if given.value else "Exists", **given.model_dump(exclude_none=True)}
