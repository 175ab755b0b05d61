"""Waits for pods to be ready, and explains why one is not."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from ...infra.kubernetes import pod_status
from ...infra.kubernetes.api import DEPLOYMENT, POD, Json, KubernetesApi, selector
from ...infra.kubernetes.pod import SERVER
from ...infra.kubernetes.pod_status import (
    HOPELESS,
    PULL_FAILED,
    SCALING_UP,
    complaints,
    container_statuses,
)
from ...infra.kubernetes.revision import Revision
from ...infra.kubernetes.steps import REVISION_LABEL, Namespace, Track
from ...infra.step import Pause
from ...spec.models.serve import TF_SERVING_IMAGE
from .analysis import CanaryFailedError

_LOG_TRIES = 8
# The default GPU tag is inferred from TensorFlow's naming. This is the newest one known to exist.
_KNOWN_GPU_IMAGE = "tensorflow/serving:2.19.1-gpu"


@dataclass(frozen=True)
class PodFailure:
    text: str
    container: str
    permanent: bool = True
    """False for a failed pull, since the registry may recover."""
    exited: bool = False


class Pods:
    """Watches the pods of one service.

    An image's pull may keep failing for `pull_timeout` seconds, and a pod may wait
    `node_timeout` seconds for a node that an autoscaler is adding.
    """

    def __init__(
        self,
        api: KubernetesApi,
        place: Namespace,
        pause: Pause,
        note: Callable[[str], None],
        pull_timeout: float,
        node_timeout: float,
    ) -> None:
        self.api = api
        self._place = place
        self._pause = pause
        self._note = note
        self._pull_timeout = pull_timeout
        self._node_timeout = node_timeout
        self._failing_since: dict[str, float] = {}
        self._noted: set[str] = set()

    def of(self, track: Track, revision: Revision | None = None) -> list[Json]:
        """Returns the track's pods, without those that are terminating or evicted."""
        labels = self._place.pods(track) | ({REVISION_LABEL: revision.id} if revision else {})
        return [
            pod
            for pod in self.api.find(POD, selector(labels))
            if not pod["metadata"].get("deletionTimestamp") and pod["status"]["phase"] != "Failed"
        ]

    def ready(self, track: Track, revision: Revision | None = None) -> list[str]:
        return [pod["metadata"]["name"] for pod in self.of(track, revision) if is_ready(pod)]

    def wait_for_rollout(self, track: Track, revision: Revision, timeout: float) -> None:
        """Waits until only that revision runs. The timeout restarts with each ready pod."""
        name = self._place.deployment(track)
        most, give_up = 0, time.monotonic() + timeout
        node_due = time.monotonic() + self._node_timeout
        while True:
            if not (deployment := self.api.get(DEPLOYMENT, name)):
                raise CanaryFailedError(f"someone has deleted the Deployment {name}.")
            pods = self.of(track, revision)
            waiting = [pod for pod in pods if not is_ready(pod)]
            ready = len(pods) - len(waiting)
            # Stable pods that the HPA has just asked for may wait for a node, and hold nothing up.
            enough = deployment["spec"]["replicas"] if track == "canary" else 1
            if ready >= enough and runs_one_revision(deployment):
                return
            if ready > most:
                most, give_up = ready, time.monotonic() + timeout
                node_due = time.monotonic() + self._node_timeout
            if time.monotonic() < node_due and any(map(self._is_getting_a_node, waiting)):
                give_up = time.monotonic() + timeout
            for pod in waiting:
                self.raise_if_failed(pod)
            if time.monotonic() > give_up:
                why = self.explain(waiting[0]) if waiting else complaints(deployment)
                raise CanaryFailedError(f"it was not ready within canary.load_timeout. {why}")
            self._pause(1)

    def raise_if_failed(self, pod: Json) -> None:
        """Raises if the pod will never start. Reports once that it waits for a node."""
        name = pod["metadata"]["name"]
        if failure := find_trouble(pod):
            since = self._failing_since.setdefault(name, time.monotonic())
            if failure.permanent or time.monotonic() - since > self._pull_timeout:
                raise CanaryFailedError(self.explain(pod))
        elif (why := complaints(pod)) and why not in self._noted:
            self._noted.add(why)
            self._note(f"Waiting for a node. {why}")

    def require_healthy(self, names: list[str]) -> None:
        """Raises if one of these canary pods has gone, restarted or stopped being ready."""
        present = {pod["metadata"]["name"]: pod for pod in self.of("canary")}
        for name in names:
            if name not in present:
                raise CanaryFailedError(
                    f"pod {name} was evicted or deleted. {self._warnings(name)}"
                )
            pod = present[name]
            restarted = any(status["restartCount"] for status in container_statuses(pod))
            if restarted or not is_ready(pod):
                raise CanaryFailedError(self.explain(pod))

    def explain(self, pod: Json) -> str:
        name = pod["metadata"]["name"]
        failure = find_trouble(pod)
        if failure and failure.exited:
            log = self._log_before_exit(name, failure.container)
        else:
            log = self.api.log(name, failure.container if failure else SERVER, lines=8)
        lines = [line[:1000] for line in log.splitlines()] or self._warnings(name).splitlines()
        headline = f"pod {name} {failure.text if failure else 'is not ready'}."
        return "\n  ".join([headline, *dict.fromkeys(lines or [complaints(pod)])]).rstrip()

    def _log_before_exit(self, pod: str, container: str) -> str:
        """Returns the log of the container that exited, even if the kubelet has restarted it."""
        for _ in range(_LOG_TRIES):
            # In this order: with no previous one afterwards, the current one was the first.
            current = self.api.log(pod, container, lines=8)
            if log := self.api.log(pod, container, lines=8, previous=True) or current:
                return log
            self._pause(1)
        return ""

    def _is_getting_a_node(self, pod: Json) -> bool:
        if not complaints(pod):
            return False
        reasons = [
            event.get("reason") for event in pod_status.events(self.api, pod["metadata"]["name"])
        ]
        return SCALING_UP in reasons

    def _warnings(self, pod: str) -> str:
        return "\n".join(pod_status.warnings(self.api, pod))


def is_ready(pod: Json) -> bool:
    return pod_status.condition(pod, "Ready") is not None


def runs_one_revision(deployment: Json) -> bool:
    status = deployment.get("status", {})
    seen = status.get("observedGeneration", 0) >= deployment["metadata"]["generation"]
    return seen and status.get("replicas") == status.get("updatedReplicas")


def find_trouble(pod: Json) -> PodFailure | None:
    for status in container_statuses(pod):
        state, name = status.get("state", {}), status["name"]
        waiting = state.get("waiting", {})
        if waiting.get("reason") in (*HOPELESS, *PULL_FAILED):
            text = f"cannot start its image {status['image']}: {waiting['reason']}"
            if status["image"].endswith(f"{TF_SERVING_IMAGE}-gpu"):
                text += f". If that tag does not exist, set container.image to {_KNOWN_GPU_IMAGE}"
            return PodFailure(text, name, permanent=waiting["reason"] in HOPELESS)
        ended = state.get("terminated") or status.get("lastState", {}).get("terminated")
        if ended and ended.get("reason") == "OOMKilled":
            return PodFailure("ran out of memory. Raise container.memory", name, exited=True)
        if ended and (ended["exitCode"] or name == SERVER):
            said = f": {ended['message']}" if ended.get("message") else ""
            return PodFailure(f"exited with code {ended['exitCode']}{said}", name, exited=True)
    return None
