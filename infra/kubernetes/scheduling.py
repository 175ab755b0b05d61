"""Waits until all of a Job's pods run, and says why they do not."""

import re
import time
from collections.abc import Callable

from ...spec.models.units import Duration
from ..errors import CapacityError, CloudError, InvalidError, QuotaError, TransientError
from ..fleet import NodeState
from ..step import Pause
from ..world import World
from . import pod_status
from .api import JOB, Json
from .fleet import JobFleet, container_state, failure_of, is_running
from .job_pod import IMAGE_NEEDS, UNFIT_CODE
from .pod_status import HOPELESS, PULL_FAILED
from .steps import JobStep

_FIXES = {
    "violates PodSecurity": "Remove run_as_user: 0, or use a namespace that allows root.",
    "must specify": "The namespace's quota wants sizes. Set resources.cpus and resources.memory.",
}


class PodWaiter:
    def __init__(
        self,
        world: World,
        fleet: JobFleet,
        step: JobStep,
        timeout: Duration,
        note: Callable[[str], None],
        meter: Callable[[int], None],
    ) -> None:
        """`timeout` is for getting nodes. Starting on them may take the world's `boot_timeout`."""
        self._world, self._fleet, self._step, self._timeout = world, fleet, step, timeout
        self._note, self._meter = note, meter
        self._since: dict[str, float] = {}
        self._noted: set[str] = set()
        self._metered: int | None = None

    def wait(self, pause: Pause) -> None:
        while True:
            try:
                if self._is_ready():
                    return
                self._since.pop("silence", None)
            except TransientError:
                if self._lasted("silence") > self._world.boot_timeout:
                    raise
            pause(min(self._world.poll / 4, 1))

    def _is_ready(self) -> bool:
        job, pods = self._fleet.api.get(JOB, self._fleet.name), self._fleet.pods()
        scheduled = [pod for pod in pods if pod["spec"].get("nodeName")]
        if len(scheduled) != self._metered:  # a pod that waits for a node costs nothing
            self._meter(len(scheduled))
            self._metered = len(scheduled)
        if sum(map(is_running, pods)) == self._step.count:
            return True
        for pod in scheduled:
            self._require_startable(pod)
        if job is None or failure_of(job):
            fate, cause = self._fleet.loss(job, pods)
            error = CapacityError if fate is NodeState.PREEMPTED else CloudError
            raise error(f"Before the job could start, {cause}.", "entry")
        if len(scheduled) < self._step.count:
            self._wait_for_nodes(job, pods)
        elif self._lasted("start") > self._world.boot_timeout:
            raise CloudError(self._why_not_started(pods))
        return False

    def _wait_for_nodes(self, job: Json, pods: list[Json]) -> None:
        error, waiting = CapacityError, [pod for pod in pods if not pod["spec"].get("nodeName")]
        if job["spec"].get("suspend"):
            why = f"The queue {self._step.queue or ''} has not admitted the Job."
        elif waiting:
            why = pod_status.complaints(waiting[0])
        elif why := self._refusal():
            error = QuotaError if "exceeded quota" in why else CapacityError
        # The counts in the scheduler's words change as other pods come and go.
        if why and (kind := "".join(filter(str.isalpha, why))) not in self._noted:
            self._noted.add(kind)
            self._note(f"Waiting up to {self._timeout} for the pods to get nodes. {why}")
        if self._lasted("nodes") > self._timeout.seconds:
            said = [why, *(self._warnings(waiting[0]) if waiting else [])]
            lines = [f"The pods got no nodes within schedule_timeout ({self._timeout}).", *said]
            if (model := self._step.shape.gpu_model) and "affinity" in why:
                lines.append(f"If no node's label names its {model}, use accelerators: any:N.")
            raise error(" ".join(dict.fromkeys(filter(None, lines))), "entry")

    def _refusal(self) -> str:
        """Why the API server refuses the pods. Raises if waiting would not help."""
        events = pod_status.events(self._fleet.api, self._fleet.name)
        said = next((e["message"] for e in events[::-1] if e.get("reason") == "FailedCreate"), "")
        is_final = any(words in said for words in ("forbidden", "is invalid", "denied the request"))
        if is_final and "exceeded quota" not in said:
            fix = next((fix for words, fix in _FIXES.items() if words in said), "")
            raise InvalidError(f"The cluster refuses the job's pods. {said}\n{fix}".strip())
        return said

    def _require_startable(self, pod: Json) -> None:
        state, image = container_state(pod), self._step.shape.image
        waiting, ended = state.get("waiting", {}), state.get("terminated", {})
        said = ended.get("message", "").strip()
        # The runtime says the second of an image with no shell, or one for another processor.
        if ended.get("exitCode") == UNFIT_CODE or re.search(r"exec:? (\S*\bsh\b|format)", said):
            raise InvalidError(f"container.image: {image} cannot run a job: {said}.\n{IMAGE_NEEDS}")
        if waiting.get("reason") in HOPELESS:
            raise InvalidError(f"container.image: {image} cannot start: {waiting.get('message')}")
        # The registry may have a bad moment, and the first try may precede the login's Secret.
        pull_timeout = self._world.boot_timeout / 6
        if waiting.get("reason") in PULL_FAILED and self._lasted("pull") > pull_timeout:
            raise InvalidError(
                f"container.image: the cluster could not pull {image}. "
                f"{waiting.get('message', waiting['reason'])}\nCheck the name. For a private "
                "image, add container.login or resources.image_pull_secret."
            )

    def _why_not_started(self, pods: list[Json]) -> str:
        late = next(pod for pod in pods if not is_running(pod))
        return (
            f"Pod {late['metadata']['name']} had not started after "
            f"{self._world.boot_timeout:.0f} s. {' '.join(self._warnings(late))}\n"
            "If its image is only slow to pull, raise EBBTIDE_BOOT_TIMEOUT."
        )

    def _warnings(self, pod: Json) -> list[str]:
        return pod_status.warnings(self._fleet.api, pod["metadata"]["name"])

    def _lasted(self, what: str) -> float:
        """Seconds since the first call with this `what`."""
        return time.monotonic() - self._since.setdefault(what, time.monotonic())
