"""What a job runs on: an all-purpose cluster, or a job cluster that comes and goes with the run."""

from typing import Any

from databricks.sdk.service.jobs import Run, TerminationCodeCode

from ...infra.databricks.clusters import LiveCluster
from ...infra.databricks.steps import ClusterStep, JobClusterStep
from ...infra.errors import CapacityError, CloudError, LateRefusalError, QuotaError
from ..runner import JobError, RunnerContext

_CLUSTER_FAILURES = (TerminationCodeCode.CLUSTER_ERROR, TerminationCodeCode.CLOUD_FAILURE)


class Compute:
    def __init__(self, context: RunnerContext) -> None:
        self._context = context
        placed = context.builder.find(ClusterStep) or context.builder.find(JobClusterStep)
        if placed is None:
            raise JobError("The cluster has been torn down.")
        self.client = placed.step.workspace.client(context.world)
        self.is_job_cluster = isinstance(placed.step, JobClusterStep)
        self.task_fields: dict[str, Any] = (
            {"new_cluster": placed.step.new_cluster(placed.name)}
            if isinstance(placed.step, JobClusterStep)
            else {"existing_cluster_id": placed.outputs.cluster_id}
        )
        """The fields of a task that choose its cluster."""

    def prepare(self) -> None:
        """Make the cluster ready for a run."""
        if cluster_id := self.task_fields.get("existing_cluster_id"):
            # After a long wait for a resume, it may have auto-terminated.
            self._live(cluster_id).start_if_ended(self._context.pause)
            self._live(cluster_id).wait_until_up(self._context.pause)
        elif self._context.command.number > 1:
            raise JobError(
                "A job cluster ends with its one command, and the workdir with it. "
                "For several commands, set resources.compute: all_purpose."
            )

    def workers(self, run: Run) -> int | None:
        """Return how many workers the run has now, or None if that is not known."""
        cluster = self._cluster_of(run)
        try:
            return cluster.workers() if cluster else None
        except CloudError:
            return None  # the run's own state says what became of the cluster

    def raise_if_refused(self, run: Run) -> None:
        """Raise `LateRefusalError` if the run ended because its job cluster got no machines."""
        details = run.status.termination_details if run.status else None
        failed = details is not None and details.code in _CLUSTER_FAILURES
        cluster = self._cluster_of(run) if failed else None
        if cluster and isinstance(failure := cluster.start_failure(), CapacityError | QuotaError):
            raise LateRefusalError(failure)

    def _cluster_of(self, run: Run) -> LiveCluster | None:
        instance = run.tasks[0].cluster_instance if run.tasks else None
        cluster_id = self.task_fields.get("existing_cluster_id") or (
            instance and instance.cluster_id
        )
        return self._live(cluster_id) if cluster_id else None

    def _live(self, cluster_id: str) -> LiveCluster:
        return LiveCluster(self.client, cluster_id, self._context.world.poll)
