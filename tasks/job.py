"""The tasks that take a training job from new machines to saved results."""

import contextlib
from collections.abc import Mapping, Sequence

from prefect import get_run_logger
from prefect.exceptions import MissingContextError

from ..jobs.runner import AttemptResult, JobError, PreemptedError
from ..runs.lifecycle.attempt import Attempt, MisuseError
from ..runs.lifecycle.commands import check_command
from ..runs.reporting.logs import last_lines
from ._support.task import run_task

_LAST_LINES, _LONGEST_LINE = 10, 300


class JobFailedError(JobError):
    """A command failed or was stopped by a limit, or a rollout was refused."""

    def __init__(
        self, reason: str, exit_code: int | None = None, last_lines: Sequence[str] = ()
    ) -> None:
        super().__init__(reason, exit_code)
        self.reason, self.exit_code, self.last_lines = reason, exit_code, list(last_lines)

    def __str__(self) -> str:
        return "\n".join([self.reason, *self.last_lines])


@run_task
def wait_until_ready(attempt: Attempt) -> None:
    """Wait until what was provisioned can take the job: for machines, SSH and their GPUs."""
    with attempt.job() as job:
        job.connect()


@run_task
def upload(attempt: Attempt) -> None:
    """Put the workdir, the `inputs` and the last checkpoint in place."""
    with attempt.job("train") as job:
        job.connect()
        job.upload()


@run_task
def run_job(
    attempt: Attempt, command: str | None = None, envs: Mapping[str, str] | None = None
) -> None:
    """Run the spec's `run`, or `command`, to its end. Raises `JobFailedError` if it fails.

    It may be called several times in one attempt. The commands share the workdir, and `setup` runs
    only before the first. `envs` adds to the spec's, for this command alone.
    """
    with attempt.job("train") as job:
        check_command(job.request, command, envs)
        job.connect()
        job.upload()
        ending = job.execute(command, envs)
        said = last_lines(job.world, job.run_id, _LAST_LINES) if ending.exit_code else []
        raise_unless_succeeded(ending, [line[:_LONGEST_LINE] for line in said])


@run_task
def collect(attempt: Attempt) -> None:
    """Save the job's outputs, its last checkpoint and the rest of its log. No command follows."""
    with attempt.job() as job:
        if not job.ending:
            raise MisuseError("There is nothing to collect until run_job has returned.")
        job.mark_complete()
        succeeded = job.ending.succeeded
        job.run.timed("collect", job.collect)
        if succeeded:  # collecting turns a success into a failure if no output was written
            raise_unless_succeeded(job.ending)


def raise_unless_succeeded(ending: AttemptResult, said: Sequence[str] = ()) -> None:
    if ending.by == "preempted":
        raise PreemptedError(ending.reason)
    if not ending.succeeded:
        error = JobFailedError(ending.reason or "The job failed.", ending.exit_code, said)
        with contextlib.suppress(MissingContextError):
            get_run_logger().error("%s", error)
        raise error
