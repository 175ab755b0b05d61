"""The steps from a spec to saved results. Each runs as a task, or as one task for each stack."""

from ..runs.job import Job
from ..runs.provisioning import Provisioner
from ..runs.run import Run


def provision(run: Run) -> Job:
    run.job = Provisioner(run).provision()
    return run.job


def connect(job: Job) -> None:
    job.run.perform("connect", job.runner.connect)


def upload(job: Job) -> None:
    job.run.perform("upload", job.runner.stage)


def execute(job: Job) -> None:
    job.run.perform("run", job.execute)


def collect(job: Job) -> None:
    job.run.perform("collect", job.collect)
