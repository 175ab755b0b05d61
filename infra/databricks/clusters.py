"""What is done to a cluster outside Pulumi: waiting for it, restarting it and resizing it."""

import time

from databricks.sdk import WorkspaceClient
from databricks.sdk.service.compute import AutoScale, ClusterDetails, State

from ..errors import CapacityError, CloudError, TransientError, classify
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
        """A kept cluster ends itself when idle."""
        while (state := self.details().state) is State.TERMINATING:
            pause(self._poll)
        if state is State.TERMINATED:
            with translated():
                self._clusters.start(self._id)

    def wait_until_up(self, pause: Pause) -> None:
        give_up = time.monotonic() + _START_TIMEOUT
        while (details := self.details()).state not in _UP:
            if details.state in _DOWN:
                raise _failure(details)
            if time.monotonic() > give_up:
                raise CapacityError(
                    f"The cluster {details.cluster_name} got no machines in "
                    f"{_START_TIMEOUT // 60} minutes: {details.state_message}",
                    "entry",
                )
            pause(self._poll)

    def resize(self, minimum: int, maximum: int, pause: Pause) -> None:
        """An edit would restart the cluster, and end the job."""
        wanted = AutoScale(min_workers=minimum, max_workers=maximum)
        give_up = time.monotonic() + _RESIZE_WAIT
        while True:
            details = self.details()
            size = details.autoscale or AutoScale()
            # The API leaves a zero out.
            if (size.min_workers or 0, size.max_workers) == (minimum, maximum):
                return
            if details.state is State.RUNNING:
                break
            if details.state in (*_DOWN, State.TERMINATING):
                return  # nothing bills, and the next run applies the floor once it has started it
            if time.monotonic() > give_up:
                raise TransientError(f"The cluster {details.cluster_name} is busy resizing.")
            pause(self._poll)
        with translated():
            self._clusters.resize(self._id, autoscale=wanted)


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
