"""What is done to a cluster outside Pulumi: waiting for it, restarting it and resizing it."""

from databricks.sdk import WorkspaceClient
from databricks.sdk.service.compute import AutoScale, ClusterDetails, State

from ..errors import CapacityError, CloudError, TransientError, classify
from ..local.polling import poll_until
from ..step import Pause
from .api import translated
from .errors import RULES

_START_TIMEOUT = 1800
# Only a cluster at rest takes a resize. A teardown waits for `scale`, so this is short.
_RESIZE_WAIT = 45
_UP = (State.RUNNING, State.RESIZING)
_DOWN = (State.TERMINATED, State.ERROR)


class LiveCluster:
    def __init__(self, client: WorkspaceClient, cluster_id: str, poll: float) -> None:
        self._clusters = client.clusters
        self._id = cluster_id
        self._poll = poll

    def details(self) -> ClusterDetails:
        with translated():
            return self._clusters.get(self._id)

    def workers(self) -> int | None:
        """How many run now, or None if the cluster is not up."""
        details = self.details()
        return len(details.executors or []) if details.state in _UP else None

    def start_if_ended(self, pause: Pause) -> None:
        """Start the cluster if it has terminated, as a kept one does when idle."""
        while (state := self.details().state) is State.TERMINATING:
            pause(self._poll)
        if state is State.TERMINATED:
            with translated():
                self._clusters.start(self._id)

    def start_failure(self) -> CloudError:
        """Return why a cluster that has ended never came up."""
        return _failure(self.details())

    def wait_until_up(self, pause: Pause) -> None:
        def is_up() -> bool:
            if (details := self.details()).state in _DOWN:
                raise _failure(details)
            return details.state in _UP

        if not poll_until(is_up, every=self._poll, timeout=_START_TIMEOUT, pause=pause):
            details = self.details()
            raise CapacityError(
                f"The cluster {details.cluster_name} got no machines in "
                f"{_START_TIMEOUT // 60} minutes: {details.state_message}",
                "entry",
            )

    def resize(self, minimum: int, maximum: int, pause: Pause) -> None:
        """Set the autoscaling range by a resize. An edit would restart it, and end the job."""
        wanted = AutoScale(min_workers=minimum, max_workers=maximum)

        def settled() -> bool:
            details = self.details()
            size = details.autoscale or AutoScale()
            # The API leaves a zero out.
            if (size.min_workers or 0, size.max_workers or 0) == (minimum, maximum):
                return True
            if details.state is State.RUNNING:
                with translated():
                    self._clusters.resize(self._id, autoscale=wanted)
            # A cluster that is down bills nothing, and the next run applies the minimum.
            return details.state in (State.RUNNING, *_DOWN, State.TERMINATING)

        if not poll_until(settled, every=self._poll, timeout=_RESIZE_WAIT, pause=pause):
            raise TransientError(f"The cluster {self.details().cluster_name} is busy resizing.")


def why_ended(details: ClusterDetails) -> str:
    reason = details.termination_reason
    if reason is None:
        return details.state_message or "Databricks gave no reason"
    words = " ".join(part.value for part in (reason.code, reason.type) if part)
    parameters = "; ".join(f"{key}: {value}" for key, value in (reason.parameters or {}).items())
    return ". ".join(filter(None, (words, parameters or details.state_message)))


def _failure(details: ClusterDetails) -> CloudError:
    text = f"The cluster {details.cluster_name} did not start: {why_ended(details)}"
    return classify(text, RULES)
