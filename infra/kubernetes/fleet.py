"""The pods of a Job: which of them run, and why one has ended."""

from collections.abc import Sequence
from functools import cached_property

from ..fleet import Capabilities, ExecRequest, Node, NodeState
from ..step import AppliedStep
from ..world import World
from .api import JOB, POD, Json, KubernetesApi, selector
from .job_pod import CONTAINER, IMAGE_NEEDS, JOB_LABEL, UNFIT_CODE, USER
from .pod_status import condition, container_statuses
from .steps import JobStep

_INDEX = "batch.kubernetes.io/job-completion-index"
# What the pod's first process exits with once it has been told to stop.
_TERMINATED = 143

Loss = tuple[NodeState, str]


class JobFleet:
    elastic = False

    def __init__(
        self, world: World, applied: AppliedStep[JobStep], shutdown_seconds: float | None = None
    ) -> None:
        """`shutdown_seconds` is for nodes that give a pod less than its own grace period."""
        self._world, self._step, self.name = world, applied.step, applied.name
        self._causes: dict[str, str] = {}
        self.capabilities = Capabilities(
            power_off_stops_billing=True,
            power_off_command=("sh", "-c", "kill -USR1 1"),
            shutdown_seconds=shutdown_seconds or applied.step.birth.grace_seconds,
        )

    @cached_property
    def api(self) -> KubernetesApi:
        return self._step.place.connect(self._world)

    def pods(self) -> list[Json]:
        return self.api.find(POD, selector({JOB_LABEL: self.name}))

    def nodes(self) -> list[Node]:
        return [
            Node(
                id=pod["metadata"]["uid"],
                name=pod["metadata"]["name"],
                rank=int(pod["metadata"]["annotations"][_INDEX]),
                address=address,
                private_address=address,
                user=USER,
            )
            for pod in self.pods()
            if is_running(pod) and (address := pod["status"].get("podIP"))
        ]

    def fate(self, node: Node) -> NodeState:
        pods = self.pods()
        own = next((pod for pod in pods if pod["metadata"]["uid"] == node.id), None)
        if own and is_running(own):
            return NodeState.RUNNING
        if own and own["status"]["phase"] == "Succeeded":
            return NodeState.STOPPED
        fate, self._causes[node.id] = self.loss(self.api.get(JOB, self.name), pods)
        return fate

    def cause_of_loss(self, node: Node) -> str | None:
        return self._causes.get(node.id)

    def exec_request(self, node: Node, command: Sequence[str], terminal: bool) -> ExecRequest:
        return self.api.exec_request(node.name, CONTAINER, command, terminal)

    def loss(self, job: Json | None, pods: list[Json]) -> Loss:
        """Why the group has ended. The Job ends all of its pods for the loss of any one."""
        if job is None or job["metadata"].get("deletionTimestamp"):
            return NodeState.REMOVED, f"the Job {self.name} was deleted"
        if (failure_of(job) or {}).get("reason") == "DeadlineExceeded":
            return NodeState.REMOVED, f"the Job {self.name} reached its deadline"
        if job["spec"].get("suspend"):
            return NodeState.PREEMPTED, f"the Job {self.name} was suspended, as its queue may do"
        found = next(filter(None, map(_own_loss, pods)), None)
        return found or (NodeState.PREEMPTED, f"a pod of {self.name} was evicted or deleted")


def failure_of(job: Json) -> Json | None:
    return condition(job, "FailureTarget") or condition(job, "Failed")


def container_state(pod: Json) -> Json:
    """The state of the job's container: `waiting`, `running` or `terminated`, with its details."""
    own = (status for status in container_statuses(pod) if status["name"] == CONTAINER)
    return next(own, {}).get("state", {})


def is_running(pod: Json) -> bool:
    is_leaving = pod["metadata"].get("deletionTimestamp") or pod["status"]["phase"] != "Running"
    return not is_leaving and "running" in container_state(pod)


def _own_loss(pod: Json) -> Loss | None:
    """Why this pod has ended. None if it was only stopped along with the others."""
    name, status = pod["metadata"]["name"], pod["status"]
    ended = container_state(pod).get("terminated", {})
    is_deleted = pod["metadata"].get("deletionTimestamp")
    if ended.get("reason") == "OOMKilled" and not is_deleted:
        fix = "Raise resources.memory, or use smaller batches or fewer loader workers"
        return NodeState.REMOVED, f"pod {name} ran out of memory, and was killed. {fix}"
    # The kubelet gives a reason of its own when it evicts a pod, or refuses one.
    if disruption := condition(pod, "DisruptionTarget") or (status.get("reason") and status):
        said = disruption.get("message") or disruption.get("reason", "")
        return NodeState.PREEMPTED, f"pod {name} was evicted ({said.strip().rstrip('.')})"
    # A pod whose image is unfit may be seen running for a moment.
    if ended.get("exitCode") == UNFIT_CODE:
        said = f"the image cannot run a job: {ended.get('message', '').strip()}"
        return NodeState.REMOVED, f"{said}.\n{IMAGE_NEEDS.rstrip('.')}"
    if ended.get("exitCode", 0) not in (0, _TERMINATED) and not is_deleted:
        said = f": {ended['message'].strip()}" if ended.get("message") else ""
        return NodeState.REMOVED, f"pod {name} ended with code {ended['exitCode']}{said}"
    return None
