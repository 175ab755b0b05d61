"""Runs a job on a Databricks cluster, as a one-off run."""

import hashlib
import math
import time
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

from databricks.sdk.service.jobs import Run, RunType

from ...infra.databricks.api import MissingError, translated, unless_missing
from ...infra.databricks.steps import SecretScopeStep, VolumeStep
from ...infra.errors import CloudError, TransientError
from ...infra.local.polling import poll_until
from ...spec.models.databricks import DatabricksResources
from ...spec.models.train import TrainSpec
from .. import results
from ..runner import (
    AttemptResult,
    CollectError,
    CommandStore,
    JobError,
    Runner,
    RunnerContext,
    describe_limit,
)
from ..storage import StorageError
from ..supervisor.archive import ArchiveError
from ..supervisor.masking import Masker
from . import run_state
from .compute import Compute
from .outputs import save_results
from .submission import Submission

T = TypeVar("T")

# How long an API outage is waited out, in polls. At a real cloud's 10 s: 15 minutes and 1 minute.
_RETRY_POLLS = 90
_RETRY_POLLS_WHEN_ENDING = 6
# Seconds, after stop_timeout, in which the driver must show that it is saving the outputs.
_SAVING_SECONDS = 60
# Seconds that the run's server-side timeout leaves for saving.
_MARGIN_SECONDS = 600
_LONGEST_TIMEOUT = 2**31 - 1


class DatabricksRunner(Runner):
    def __init__(self, context: RunnerContext) -> None:
        super().__init__(context)
        assert isinstance(context.request.spec, TrainSpec)
        self._spec = context.request.spec
        self._store = CommandStore(context.store, context.command.number)
        self._retry_polls = _RETRY_POLLS_WHEN_ENDING
        self._sent: dict[str, Any] = {}
        self._compute = Compute(context)
        self._client = self._compute.client

    @cached_property
    def _job(self) -> Submission:
        volume = self.context.builder.find(VolumeStep)
        if volume is None:
            raise JobError("The job's staging folder has been torn down.")
        scope = self.context.builder.find(SecretScopeStep)
        name = scope.outputs.scope if scope else None
        return Submission(self.context, self._client, volume.outputs, name, self._with_retries)

    @property
    def _has_submitted(self) -> bool:
        """Whether any of the attempt's commands may have started."""
        return self.context.command.number > 1 or self._store.get("submitted_at") is not None

    def connect(self) -> None:
        if self._store.get("submitted_at") is None:
            self._compute.prepare()

    def upload(self) -> None:
        if not self._has_submitted:
            results.set_aside_earlier_outputs(self.context, self._spec)
            try:
                self._job.upload()
            except (StorageError, ArchiveError, OSError) as error:
                raise JobError(f"The workdir and inputs could not be sent: {error}") from error
            self._job.put_secrets()

    def execute(self) -> AttemptResult:
        self._retry_polls = _RETRY_POLLS
        try:
            run = self._follow(self._store.get("run_id") or self._submit())
        finally:
            self._retry_polls = _RETRY_POLLS_WHEN_ENDING
        # Failover is only for a job that never started. A cluster lost later may give the same
        # reason, and the job must not run twice.
        if self._compute.is_job_cluster and not self._job.staging.has_started():
            self._with_retries(lambda: self._compute.raise_if_refused(run))
        return self._result_of(run)

    def poll(self) -> AttemptResult | None:
        run_id = self._find_run()
        run = self._get_if_over(run_id) if run_id else None
        return self._result_of(run) if run else None

    def stop(self) -> None:
        if run_id := self._find_run():
            self._stop_run(run_id, "cancel")

    def collect(self) -> None:
        if self._store.get("collected"):
            return
        try:
            self._job.remove_secrets()
            if self._has_submitted:
                save_results(self.context, self._spec, self._job.stagings)
        except (CloudError, StorageError, ArchiveError, OSError, EOFError) as error:
            raise CollectError(str(error)) from error
        self._store.set("collected", True)
        try:
            self._job.remove_files()
        except CloudError as error:
            self.context.warn(f"The staging folder stays until the teardown: {error}")

    def _submit(self) -> int:
        """Submits the run, with a token that keeps a retry from starting a second one."""
        is_new = self._store.get("submitted_at") is None
        if is_new:
            self._job.put_command()
        self._send_limit()
        if is_new:
            self._store.set("submitted_at", time.time())
        job = self._job
        answer = self._with_retries(
            lambda: self._client.jobs.submit(
                run_name=job.name,
                tasks=[job.task(self._compute.task_fields)],
                idempotency_token=hashlib.sha256(job.staging.folder.encode()).hexdigest(),
                timeout_seconds=self._timeout(),
            )
        )
        self._store.set("run_id", answer.run_id)
        return answer.run_id

    def _timeout(self) -> int:
        """Returns the server-side timeout, a fallback for the limit that the driver enforces."""
        if (limit := self.context.limit()) is None:
            return 0
        end = limit.at + self._spec.stop_timeout.seconds + _MARGIN_SECONDS
        if limit.name != "max_duration":  # it moves back if the cluster shrinks
            end = max(end, self.context.request.deadline or end)
        return math.ceil(min(max(end - time.time(), 1), _LONGEST_TIMEOUT))

    def _find_run(self) -> int | None:
        """Returns the run's id, searching by name if a worker died before it recorded that."""
        since = self._store.get("submitted_at")
        if since is None or self._store.get("run_id"):
            return self._store.get("run_id")

        def search() -> int | None:
            runs = self._client.jobs.list_runs(
                run_type=RunType.SUBMIT_RUN, start_time_from=int((since - _MARGIN_SECONDS) * 1000)
            )
            return next((run.run_id for run in runs if run.run_name == self._job.name), None)

        if run_id := self._with_retries(search):
            self._store.set("run_id", run_id)
        return run_id

    def _follow(self, run_id: int) -> Run:
        run = self._get(run_id)
        self.context.note(f"Databricks run {run_id}: {run.run_page_url}")
        self.context.emit("submitted", databricks_run=run_id, url=run.run_page_url)
        log = self.context.log()
        while not run_state.is_over(run):
            self._job.staging.copy_log(log)
            self._meter(run)
            if self._send_limit() <= 0:
                return self._stop_run(run_id, "limit")
            self.context.pause(self.context.world.poll)
            run = self._get(run_id)
        return run

    def _meter(self, run: Run) -> None:
        workers = self._compute.workers(run)
        if workers is not None and workers != self._sent.get("workers"):
            self._sent["workers"] = workers
            pool = self.context.request.resources_as(DatabricksResources).pool
            self.context.meter(workers + 1 + pool.min_idle)

    def _send_limit(self) -> float:
        """Gives the driver the limit, which then holds with no worker. Returns the seconds left."""
        if (limit := self.context.limit()) is None:
            return math.inf
        if abs(limit.at - self._sent.get("until", 0)) > self.context.world.poll:
            self._job.staging.put_json("control.json", {"until": limit.at})
            self._sent["until"] = limit.at
        if limit.name != self._sent.get("limit"):
            self._store.set("limit", limit.name)
            self._sent["limit"] = limit.name
        return limit.at - time.time()

    def _stop_run(self, run_id: int, why: str) -> Run:
        """Asks the driver to stop the job, then cancels: a cancel alone gives no time to save."""
        run = self._get(run_id)
        if run_state.is_over(run):
            return run
        self._store.set("stopped_by", self._store.get("stopped_by") or why)
        try:
            self._job.staging.put_json("control.json", {"stop": why})
            self._await_saving(run_id)
        except CloudError as error:
            self.context.warn(f"The job gets no time to save: {error}")
        if not run_state.is_over(self._get(run_id)):
            self._with_retries(lambda: self._client.jobs.cancel_run(run_id))
        ended = poll_until(
            lambda: self._get_if_over(run_id),
            every=min(self.context.world.poll, 2),
            timeout=_SAVING_SECONDS,
            pause=self.context.pause,
        )
        if not ended:
            raise TransientError(f"The Databricks run {run_id} is still being cancelled.")
        return ended

    def _await_saving(self, run_id: int) -> None:
        staging = self._job.staging
        give_up = time.monotonic() + self._spec.stop_timeout.seconds + _SAVING_SECONDS
        saved = 0
        while run_state.is_running(self._get(run_id)) and staging.result() is None:
            if (parts := len(staging.names("outputs"))) > saved:
                saved, give_up = parts, time.monotonic() + _SAVING_SECONDS
            if time.monotonic() > give_up:
                return
            self.context.pause(min(self.context.world.poll, 2))

    def _result_of(self, run: Run) -> AttemptResult:
        staging, stopped_by = self._job.staging, self._store.get("stopped_by")
        result = staging.result()
        if result is None and not stopped_by:
            # After a crash, the sidecar may finish a moment later than the run.
            self.context.pause(self.context.world.poll)
            result = staging.result()
        staging.copy_log(self.context.log())
        has_exit_code = result is not None and result["exit_code"] is not None
        error = "" if has_exit_code or stopped_by else self._databricks_error(run)
        ending = run_state.judge(run, result, stopped_by, error)
        if ending.by != "limit":
            return ending
        name = self._store.get("limit") or "max_duration"
        return AttemptResult("limit", describe_limit(name, self._spec), ending.exit_code)

    def _databricks_error(self, run: Run) -> str:
        """Returns and logs Databricks' own error for a job that left no result."""

        def fetch() -> Any:
            with unless_missing():
                # It takes the task's id, even where the run has only one task.
                return self._client.jobs.get_run_output((run.tasks or [run])[0].run_id or 0)

        if (output := self._with_retries(fetch)) is None:
            return ""
        masker = Masker(self.context.secrets().values())
        log = self.context.log()
        if not self._store.get("reported"):
            parts = (None if log.size else output.logs, output.error_trace or output.error)
            log.append(masker.text("".join(f"{part}\n" for part in parts if part)).encode())
            self._store.set("reported", True)
        return masker.text(output.error or "").partition("\n")[0]

    def _get_if_over(self, run_id: int) -> Run | None:
        run = self._get(run_id)
        return run if run_state.is_over(run) else None

    def _get(self, run_id: int) -> Run:
        try:
            return self._with_retries(lambda: self._client.jobs.get_run(run_id))
        except MissingError as error:
            raise JobError(f"The Databricks run was deleted: {error}") from error

    def _with_retries(self, work: Callable[[], T]) -> T:
        """Does `work`, retrying through an outage of the API, during which the job goes on."""
        poll = self.context.world.poll
        give_up = time.monotonic() + self._retry_polls * poll
        warned = False
        while True:
            self.context.pause(0)
            try:
                with translated():
                    return work()
            except TransientError as error:
                if time.monotonic() > give_up:
                    raise
                if not warned:
                    self.context.warn(f"{error} Trying again.")
                    warned = True
            self.context.pause(poll)
