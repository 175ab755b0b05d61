"""What becomes of a run and its job for each way in which a flow can end."""

import pytest

from ebbtide.infra.cloud import Candidate, Request
from ebbtide.infra.errors import AuthError
from ebbtide.jobs.runner import CollectError, Ending, JobError, Runner
from ebbtide.runs import closing, registry
from ebbtide.runs.job import Job
from ebbtide.runs.report import summarize
from ebbtide.runs.schema import attempts
from ebbtide.spec.catalog import offers


class Scripted(Runner):
    """A job that ends, or fails to be collected, as the test says."""

    ending = collect_error = None

    def __init__(self, context):
        super().__init__(context)
        self.calls = []

    def connect(self):
        self.calls.append("connect")

    def stage(self):
        self.calls.append("stage")

    def execute(self):
        if isinstance(self.ending, BaseException):
            raise self.ending
        return self.ending

    def peek(self):
        return self.ending if isinstance(self.ending, Ending) else None

    def stop(self):
        self.calls.append("stop")

    def collect(self):
        if self.collect_error:
            raise self.collect_error
        self.calls.append("collect")


@pytest.fixture
def job(ledger, begin, monkeypatch):
    monkeypatch.setattr(registry, "runner", lambda cloud: Scripted)
    run = begin()
    candidate = Candidate(entry=0, offer=offers(run.spec.resources[0])[0])
    fields = {
        "environment": run.id,
        "labels": {},
        "public_key": "",
        "kept": False,
        "deadline": None,
    }
    request = Request(spec=run.spec, candidate=candidate, **fields).model_dump(mode="json")
    place = {"cloud": "gcp", "location": "here", "machine": "g2", "spot": False, "started_at": 0}
    with run.lease.write() as connection:
        connection.execute(
            attempts.insert().values(run_id=run.id, number=1, job=1, request=request, **place)
        )
    run.job = Job(run, run.open_attempt)
    return run.job


def play(job, ending, collect_error=None):
    job.runner.ending, job.runner.collect_error = ending, collect_error
    try:
        job.execute()
        job.collect()
        closing.conclude(job.run, None)
    except BaseException as error:
        closing.conclude(job.run, error)
    summary = summarize(job.run.ledger, job.run_id)
    return summary["outcome"], summary["exit_code"]


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        (Ending("exit"), ("succeeded", 0)),
        (Ending("exit", "run exited 7", 7), ("failed", 1)),
        (Ending("limit", "max_cost was reached"), ("failed", 1)),
        (JobError("the machine was deleted"), ("failed", 1)),
        (KeyboardInterrupt(), ("cancelled", 130)),
    ],
)
def test_the_job_is_stopped_and_collected_once(job, ending, expected):
    assert play(job, ending) == expected
    assert job.runner.calls == ["stop", "collect"]


@pytest.mark.parametrize("fault", [AuthError("the login has expired"), RuntimeError("a bug")])
def test_a_fault_of_the_worker_leaves_the_job_running_for_a_resume(job, fault):
    assert play(job, fault) == ("interrupted", 4)
    assert job.runner.calls == []


@pytest.mark.parametrize("fault", [CollectError("the disk is full"), JobError("no way in")])
def test_results_that_cannot_be_saved_wait_for_grace_and_are_never_green(job, fault):
    assert play(job, Ending("exit"), fault) == ("interrupted", 4)
    closing.rescue(job.run)
    row = job.run.row
    assert (row.outcome, row.cleanup) == ("failed", "clean")
    assert f"its results are lost: {fault}" in row.reason


def test_a_guard_reports_the_true_outcome_of_a_job_that_ended_unwatched(job):
    job.runner.ending = Ending("exit")
    closing.rescue(job.run)
    assert (job.run.row.outcome, job.runner.calls[-1]) == ("succeeded", "collect")
