"""The steps on a cluster. A service's objects bear its name, for kubectl's sake."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from ..errors import TransientError
from ..inventory import ENVIRONMENT_LABEL
from ..local.polling import poll_until
from ..step import Change, Outputs, OutputsT, Scope, Step
from ..world import World
from .api import DEPLOYMENT, JOB, POD, KubernetesApi, selector
from .cluster import AnyCluster
from .job_pod import JOB_LABEL, Birth, PodShape
from .revision import Revision

Track = Literal["stable", "canary"]
JOBS_ONLY = {"holds": "jobs"}
"""Marks a scope in which only what a Job needs is listed, since its role may allow no more."""
TRACK_LABEL = "ebbtide-track"
REVISION_LABEL = "ebbtide-revision"
TRAFFIC_LABEL = "ebbtide-traffic"
"""The Service sends requests to the pods on which this is `on`."""
_NO_UID = "00000000-0000-0000-0000-000000000000"


class Namespace(BaseModel):
    """Where a service or a Job lives, and the labels of its objects."""

    model_config = ConfigDict(frozen=True)

    cluster: AnyCluster
    namespace: str
    name: str
    labels: dict[str, str]

    @property
    def scope(self) -> Scope:
        return {**self.cluster.scope, "namespace": self.namespace}

    def connect(self, world: World) -> KubernetesApi:
        return self.cluster.connect(world, self.namespace)

    def deployment(self, track: Track) -> str:
        return self.name if track == "stable" else f"{self.name}-canary"

    def pods(self, track: Track | None = None) -> dict[str, str]:
        """The labels that select the service's pods."""
        ours = {ENVIRONMENT_LABEL: self.labels[ENVIRONMENT_LABEL]}
        return {**ours, TRACK_LABEL: track} if track else ours

    def holds(self, metadata: Mapping[str, Any]) -> bool:
        """Whether this environment made the object."""
        return self.pods().items() <= (metadata.get("labels") or {}).items()


class AccountOutputs(Outputs):
    """The ServiceAccount of the pods. It owns every other object, so none can outlive it."""

    name: str
    uid: str

    @property
    def references(self) -> list[dict[str, str]]:
        return [{"apiVersion": "v1", "kind": "ServiceAccount", "name": self.name, "uid": self.uid}]


class _ClusterStep(Step[OutputsT]):
    sdk = ("pulumi_kubernetes.core.v1",)
    timeout = 120

    place: Namespace

    @property
    def scope(self) -> Scope:
        return self.place.scope

    def change_from(self, old: Any) -> Change:
        return Change.UPDATE if old.scope == self.scope else Change.REPLACE

    def environment(self) -> dict[str, str]:
        return self.place.cluster.environment()

    def parent_is_gone(self, world: World) -> bool:
        return self.place.cluster.gone(world)


class AccountStep(_ClusterStep[AccountOutputs]):
    kind = "kubernetes.service_account"
    outputs = AccountOutputs

    make_namespace: bool

    def declare(self, name: str, world: World) -> Mapping[str, Any]:
        from .components import AccountComponent

        return AccountComponent(name, self, world).outputs

    def preview_outputs(self, name: str) -> AccountOutputs:
        return AccountOutputs(name=name, uid=_NO_UID)


class _OwnedStep(_ClusterStep[Outputs]):
    outputs = Outputs

    owner: AccountOutputs

    def preview_outputs(self, name: str) -> Outputs:
        return Outputs()


class ServiceStep(_OwnedStep):
    kind = "kubernetes.service"

    expose: Literal["cluster", "internal", "public"]
    allow_from: tuple[str, ...]

    def declare(self, name: str, world: World) -> Mapping[str, Any]:
        from .components import ServiceComponent

        return ServiceComponent(name, self, world).outputs


class AutoscalerStep(_OwnedStep):
    kind = "kubernetes.autoscaler"
    sdk = ("pulumi_kubernetes.autoscaling.v2", "pulumi_kubernetes.policy.v1")

    min: int
    max: int
    target_cpu: int
    floor: int = 0

    def declare(self, name: str, world: World) -> Mapping[str, Any]:
        from .components import AutoscalerComponent

        return AutoscalerComponent(name, self, world).outputs


class DeploymentStep(_OwnedStep):
    kind = "kubernetes.deployment"
    sdk = ("pulumi_kubernetes.apps.v1",)

    track: Track
    revision: Revision
    replicas: int | None = None
    """None leaves their number to the HPA."""
    node_selector: dict[str, str] = Field(default_factory=dict)

    @staticmethod
    def role_of(track: Track) -> str:
        return f"kubernetes.{track}"

    @property
    def role(self) -> str:
        return self.role_of(self.track)

    @property
    def title(self) -> str:
        return f"{self.track} deployment"

    def declare(self, name: str, world: World) -> Mapping[str, Any]:
        from .components import DeploymentComponent

        return DeploymentComponent(name, self, world).outputs

    def before_destroy(self, name: str, world: World) -> None:
        """Delete the pods at once. Pulumi would return while they sit out their grace period."""
        api = self.place.connect(world)
        delete_pods = partial(_delete_pods, api, self.place.pods(self.track))
        # First, since a grace period that the Deployment's deletion has begun cannot be cut short.
        delete_pods()
        deployment = api.get(DEPLOYMENT, self.place.deployment(self.track))
        if deployment and self.place.holds(deployment["metadata"]):
            api.delete(DEPLOYMENT, deployment["metadata"]["name"])
        # A pod on a node that is gone lingers for minutes, serves nothing and bills nothing.
        wait_until_gone(delete_pods, 60, insist=False)


class JobOutputs(Outputs):
    name: str
    uid: str

    @property
    def references(self) -> list[dict[str, str]]:
        return [{"apiVersion": "batch/v1", "kind": "Job", "name": self.name, "uid": self.uid}]


class JobStep(_ClusterStep[JobOutputs]):
    """An Indexed Job, and the headless Service that it owns."""

    kind = "kubernetes.job"
    outputs = JobOutputs
    sdk = ("pulumi_kubernetes.batch.v1", "pulumi_kubernetes.core.v1")

    count: int
    shape: PodShape
    birth: Birth
    queue: str | None
    ends_at: float | None
    """When the cluster ends the pods, in epoch seconds."""
    ttl_seconds: int
    """How long the Job stays once its pods have ended, so that a worker can read why."""

    @property
    def scope(self) -> Scope:
        return self.place.scope | JOBS_ONLY

    @property
    def machines(self) -> int:
        return self.count

    @property
    def deadline_seconds(self) -> int | None:
        return None if self.ends_at is None else max(math.ceil(self.ends_at - self.birth.at), 1)

    def declare(self, name: str, world: World) -> Mapping[str, Any]:
        from .components import JobComponent

        return JobComponent(name, self, world).outputs

    def preview_outputs(self, name: str) -> JobOutputs:
        return JobOutputs(name=name, uid=_NO_UID)

    def change_from(self, old: Self) -> Change:
        fixed = ("scope", "count", "shape", "queue")
        same = all(getattr(self, name) == getattr(old, name) for name in fixed)
        # A retried create differs only in this time.
        same &= self.birth.model_copy(update={"at": old.birth.at}) == old.birth
        return Change.UPDATE if same else Change.REPLACE

    def before_destroy(self, name: str, world: World) -> None:
        """Delete the pods at once. The results are saved, so none needs its grace period."""
        api = self.place.connect(world)
        delete_pods = partial(_delete_pods, api, {JOB_LABEL: name})
        # First, since a grace period that the Job's deletion has begun cannot be cut short.
        delete_pods()
        api.delete(JOB, name)
        wait_until_gone(delete_pods, 30, insist=False)
        # No kubelet confirms the end of a pod whose node is gone.
        delete_pods(grace=0)


def wait_until_gone(left: Callable[[], list[str]], seconds: float, *, insist: bool = True) -> None:
    """Wait until `left` names nothing."""
    if not poll_until(lambda: not left(), every=1, timeout=seconds) and insist:
        names = left()
        raise TransientError(f"Still there {seconds:.0f} s after the delete: {', '.join(names)}.")


def _delete_pods(api: KubernetesApi, labels: dict[str, str], grace: int = 1) -> list[str]:
    """Delete the pods that have these labels, and name those that were still there."""
    pods = api.metadata(POD, selector(labels))
    for pod in pods:
        api.delete(POD, pod["name"], grace)
    return [f"pod {pod['name']}" for pod in pods]
