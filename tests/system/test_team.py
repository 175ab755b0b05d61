"""Two Prefect workers, each with a home of its own, that share a PostgreSQL ledger."""

import contextlib
import shutil
import signal
from pathlib import Path

import pytest

from ebbtide.spec import from_dict
from ebbtide.tests.support import prefect_server
from ebbtide.tests.support.deployed import PREFECT, Deployed, Server, run_of
from ebbtide.tests.support.files import matching
from ebbtide.tests.support.gated import GatedJob
from ebbtide.tests.support.lab import ROOT, until
from ebbtide.tests.support.postgres import postgres
from ebbtide.tests.support.processes import signal_all


@pytest.fixture
def team(tmp_path):
    """With a Prefect server of its own, since automations act on a whole server."""
    try:
        with team_of(tmp_path, prefect_server.client_env(tmp_path)) as labs:
            yield labs
    finally:
        prefect_server.daemon(tmp_path).stop()


@contextlib.contextmanager
def team_of(tmp_path, prefect_env):
    """The machine that deploys, and those of two workers."""
    with contextlib.ExitStack() as undo:
        (tmp_path / "stacks").mkdir()
        shared = prefect_env | {
            "EBBTIDE_SIM_HOME": str(tmp_path / "simulator"),
            "EBBTIDE_SIM_LEDGER_URL": undo.enter_context(postgres()),
            "EBBTIDE_SIM_BACKEND_URL": f"file://{tmp_path}/stacks",
            "PULUMI_CONFIG_PASSPHRASE": "made-up-passphrase",
        }
        labs = [
            Deployed(tmp_path / name, shared, fork=True) for name in ("laptop", "first", "second")
        ]
        for lab in labs:
            lab.server = Server(shared)
            undo.callback(lab.close)
        assert labs[0].left() == []  # so the simulator is no worker's child
        yield labs


def start_worker(lab):
    env = {"PREFECT_WORKER_QUERY_SECONDS": "2", "EBBTIDE_SIMULATE": None}
    return lab.start("worker", "start", "--pool", "gpus", program=PREFECT, env=env)


def pull_the_plug(lab):
    """All at once, so that none of them sees another die."""
    processes = lab.processes()
    signal_all(processes, signal.SIGSTOP)
    signal_all(processes, signal.SIGKILL)


def test_another_worker_finishes_the_run_of_one_that_dies(team, tmp_path):
    laptop, first, second = team
    server, job = laptop.server, GatedJob(laptop, storage=tmp_path / "storage")
    deploy = ("deploy", job.spec, "--work-pool", "gpus", "--json")
    assert "prefect work-pool create gpus" in laptop.ebbtide(*deploy, code=2).stderr
    laptop.prefect("work-pool", "create", "gpus", "--type", "process")
    laptop.ebbtide(*deploy)
    again = laptop.ebbtide(*deploy).json
    assert {each["change"] for each in again["deployments"]} == {"unchanged"}
    assert "run by the work pool gpus" in laptop.ebbtide("start", job.spec, code=2).stderr
    shutil.rmtree(laptop.project)  # the workers have only the archive
    laptop.project.mkdir()

    worker = start_worker(first)
    flow_run = server.run("train/job-sim")
    worker.until(lambda: job.children, "the job")
    assert first.watchdogs()
    follower = laptop.start("logs", "job", "-f")
    follower.until_printed("waiting")
    follower.signal(signal.SIGINT)
    pull_the_plug(first)
    worker = start_worker(second)
    worker.until(lambda: server.history(flow_run).count("Running") == 2, "the resume")
    job.open()
    server.until_ended(flow_run, "Completed")

    run = run_of(laptop, flow_run)
    assert {"Crashed", "AwaitingResume"} <= set(server.history(flow_run))
    assert (run["outcome"], run["cleanup"], len(run["attempts"])) == ("succeeded", "clean", 1)
    assert (len(job.children), len(laptop.calls("create"))) == (1, 1)
    assert Path(run["outputs"], "results/first.txt").read_text() == "first"
    assert laptop.ebbtide("logs", "job").stdout == "found: nothing\nwaiting\nthrough\n"
    assert laptop.left() == []
    assert list(tmp_path.glob("stacks/.pulumi/stacks/*/*.json")) == []
    assert matching(tmp_path, "**/ledger.db") == []
    until(lambda: not second.watchdogs(), "the second watchdog to be dismissed")

    server.until_ended(server.run("reap/all-sim"), "Completed")
    page = (ROOT / "docs/guides/teams.md").read_text()
    laptop.write("prefect.yaml", page.partition("```yaml\n")[2].partition("```")[0])
    laptop.prefect("work-pool", "create", "ebbtide", "--type", "process")
    laptop.prefect("--no-prompt", "deploy", "--all")
    assert from_dict(server.deployment("train/nightly")["parameters"]["spec"]).name == "nightly"

    alone = {"PULUMI_CONFIG_PASSPHRASE": None}
    checks = laptop.ebbtide("doctor", "--json", env=alone, code=1).json["checks"]
    assert [check["subject"] for check in checks if check["status"] == "failed"] == ["passphrase"]


def test_ten_runs_on_two_workers_race_for_a_budget_for_three(tmp_path, prefect_env):
    with team_of(tmp_path, prefect_env) as (laptop, *workers):
        job = GatedJob(laptop, max_cost=0.1)
        for lab in (laptop, *workers):
            lab.configure(budgets=[{"usd": 0.35, "per": "month"}])
        runs = [workers[n % 2].start("run", job.spec, "--json") for n in range(10)]

        def are_decided():
            return len(job.children) + sum(run.process.poll() is not None for run in runs) == 10

        until(are_decided, "each run to start or be refused", timeout=600, every=1)
        (budget,) = laptop.ebbtide("cost", "--json").json["budgets"]
        job.open()
        assert sorted(run.wait().code for run in runs) == [0] * 3 + [2] * 7
        assert 0.3 <= budget["spent_usd"] + budget["reserved_usd"] <= 0.35
        assert (len(laptop.calls("create")), laptop.left()) == (3, [])
        assert laptop.ebbtide("cost", "--json").json["month_usd"] <= 0.35
