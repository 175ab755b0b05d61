"""Sweeps and groups: one budget, one cancel, and machines that are handed on."""

import csv
import signal
import sys
from pathlib import Path

import pytest

from ebbtide.tests.support.clouds import RESOURCES, traces
from ebbtide.tests.support.deployed import Server
from ebbtide.tests.support.lab import GCP, until
from ebbtide.tests.support.own_flows import reports, start_flow
from ebbtide.tests.support.processes import signal_all
from ebbtide.tests.support.sweeps import GatedSweep

NETWORK = "gcp:compute/network:Network"
# A dollar a second, so that a test's seconds are a budget's dollars.
DEAR = {"resources": GCP.replace("}", ", price_per_hour: 3600}"), "stop_timeout": "1s"}


def created(lab, *kind):
    return [call for call in lab.calls("create", *kind) if call["ok"]]


def outcomes(summary):
    return sorted(trial["outcome"] for trial in summary["trials"])


def test_twelve_trials_with_a_stockout_a_preemption_and_a_failure(lab):
    sweep, most = GatedSweep(lab, 12, fails=3, max_parallel=6, max_cost=5), 0

    def while_counting(condition):
        nonlocal most
        most = max(most, len(lab.sim.machines()))
        return condition

    lab.sim.fault("stockout", times=1)
    run = lab.start("run", sweep.spec, "--json")
    run.until(lambda: while_counting(len(sweep.starts) == 6), "six trials", 600)
    lab.write("trial.yaml", "edited in mid-sweep")
    lab.write("of-an-edit", "no trial may get this")
    lab.sim.preempt(name=lab.sim.machines()[0]["name"], notice=0)
    run.until(lambda: while_counting(len(sweep.starts) == 7), "the recovery")
    sweep.open()
    until(lambda: while_counting(run.process.poll() is not None), "the end", 600)
    summary = run.wait(0).json

    trials = {int(trial["parameters"]["envs.N"]): trial for trial in summary["trials"]}
    assert outcomes(summary) == ["failed", *["succeeded"] * 11]
    assert (summary["best"], summary["metrics"]) == (trials[8]["id"], {"loss": 0})
    assert summary["outputs"] == trials[8]["outputs"]
    assert f"{trials[3]['id']} failed: run exited 1" in "\n".join(summary["warnings"])
    endings = [attempt["ended_by"] for attempt in summary["attempts"]]
    assert (endings.count("capacity"), endings.count("preempted")) == (1, 1)
    assert (most, len(created(lab, NETWORK))) == (6, 1)
    assert sweep.setups == len(created(lab)) <= 8
    assert (summary["cleanup"], traces(lab), lab.stacks()) == ("clean", [], [])
    for number, trial in trials.items():
        assert [path.name for path in Path(trial["outputs"], "results").iterdir()] == [
            f"of-{number}"
        ]
    check_the_commands_cover_the_whole(lab, summary, trials)
    check_prefect_names_and_lists_the_trials(lab, summary, trials)


def check_the_commands_cover_the_whole(lab, summary, trials):
    rows = list(csv.DictReader(lab.ebbtide("status", "search", "--csv").stdout.splitlines()))
    losses = [float(row["metrics.loss"]) for row in rows[:-1]]
    assert (rows[0]["envs.N"], rows[-1]["envs.N"], losses) == ("8", "3", sorted(losses))
    assert "[N=11] trial 11\n" in lab.ebbtide("logs", "search").stdout
    assert "N=8: succeeded, loss 0, $" in lab.ebbtide("wait", "search").stdout
    spent = lab.ebbtide("cost", "search", "--json").json
    by_run = {each["group"]: each["cost_usd"] for each in spent["groups"]}
    assert by_run == {trial["id"]: trial["cost_usd"] for trial in trials.values()}
    assert min(by_run.values()) > 0
    assert summary["cost_usd"] == pytest.approx(spent["total_usd"], abs=1e-4)
    lab.ebbtide("fetch", "search", "best")
    assert (lab.project / "best/results/of-8").exists()
    assert [run["id"] for run in lab.ebbtide("status", "--json").json] == [summary["id"]]


def check_prefect_names_and_lists_the_trials(lab, summary, trials):
    server = Server(lab.env)
    for number in (3, 12):
        subflow = server.ask("GET", f"/flow_runs/{trials[number]['flow_run']}")
        parent = server.ask("GET", f"/task_runs/{subflow['parent_task_run_id']}")
        assert (subflow["name"], parent["flow_run_id"]) == (f"N={number}", summary["flow_run"])
        assert subflow["state_type"] == ("FAILED" if number == 3 else "COMPLETED")
    query = {"artifacts": {"key": {"any_": ["search-trials"]}}}
    query["artifacts"]["flow_run_id"] = {"any_": [summary["flow_run"]]}
    (table,) = server.ask("POST", "/artifacts/filter", query)
    assert table["data"].splitlines()[4].startswith(f"| {summary['best']} | 8 | 0 | $")


def kill_every_worker(lab, run):
    signal_all(lab.watchdogs(), signal.SIGKILL)
    run.signal(signal.SIGKILL)
    run.wait()


def have_met_their_limit(lab):
    homes = [Path(machine["home"]) for machine in lab.sim.machines()]
    states = [next(home.glob(".ebbtide/jobs/*/state.json")).read_text() for home in homes]
    return states and all('"limit"' in state for state in states)


def seconds_to_stop(summary):
    """The most that ending its trials can have been billed for."""
    ending = ("stop the job", "ask the job", "open the firewall", "collect", "teardown")
    timings = (timing for trial in summary["trials"] for timing in trial["timings"])
    return sum(timing["seconds"] for timing in timings if timing["step"] in ending)


def test_a_budget_for_half_the_trials_ends_the_sweep_and_a_resume_adds_nothing(lab):
    sweep = GatedSweep(lab, 12, seconds=25, trial=DEAR, max_parallel=2, max_cost=200)
    sweep.open()
    summary = lab.ebbtide("run", sweep.spec, "--json", code=1).json
    assert summary["reason"].startswith("The sweep's max_cost was reached. Of 12 trials")
    assert "succeeded" in outcomes(summary) and summary["best"] and len(summary["trials"]) < 10
    assert 100 < summary["cost_usd"] <= 200 + seconds_to_stop(summary) + 2 * 2
    assert (summary["cleanup"], traces(lab)) == ("clean", [])
    starts = sweep.starts
    assert "max_cost was reached" in lab.ebbtide("resume", "search", code=1).text
    assert sweep.starts == starts


def test_with_every_worker_dead_the_jobs_stop_and_reap_does_not_wait_for_grace(lab):
    sweep = GatedSweep(lab, 12, trial=DEAR | {"grace": "1h"}, max_parallel=2, max_cost=240)
    run = lab.start("run", sweep.spec)
    run.until(lambda: len(sweep.starts) == 2, "two trials")
    kill_every_worker(lab, run)
    until(lambda: have_met_their_limit(lab), "the machines to stop their jobs")
    assert lab.status("search")["cost_usd"] <= 240
    until(lambda: lab.ebbtide("reap") and not lab.sim.machines(), "reap to end the trials")
    summary = lab.ebbtide("cancel", "search", "--json").json
    assert [attempt["detail"] for attempt in summary["attempts"]] == ["max_cost was reached"] * 2
    assert summary["cost_usd"] <= 240 + seconds_to_stop(summary)
    assert (sweep.starts, traces(lab)) == ([1, 2], [])


@pytest.mark.parametrize("how", ["Ctrl-C", "cancel"])
def test_a_cancel_ends_every_trial_and_starts_no_more(lab, how):
    sweep = GatedSweep(lab, 6, max_parallel=2)
    run = lab.start("run", sweep.spec, "--json")
    run.until(lambda: len(sweep.starts) == 2, "two trials")
    run.signal(signal.SIGINT) if how == "Ctrl-C" else lab.ebbtide("cancel", "search")
    summary = run.wait(130).json
    assert (summary["outcome"], outcomes(summary)) == ("cancelled", ["cancelled"] * 2)
    assert (sweep.starts, summary["cleanup"], traces(lab)) == ([1, 2], "clean", [])
    assert all(Path(trial["outputs"], "results").is_dir() for trial in summary["trials"])


def test_after_a_kill_a_resume_reattaches_to_the_running_trials(lab):
    sweep = GatedSweep(lab, 4, trial={"resources": RESOURCES["oci"]}, max_parallel=2, max_cost=9)
    run = lab.start("run", sweep.spec)
    run.until(lambda: len(sweep.starts) == 2, "two trials")
    run.signal(signal.SIGKILL)
    run.wait()
    resumed = lab.start("resume", "search", "--json")
    resumed.until_printed("started as", times=2)
    sweep.open()
    summary = resumed.wait(0).json
    assert (outcomes(summary), sweep.starts) == (["succeeded"] * 4, [1, 2, 3, 4])
    assert (len(created(lab, "oci:Core/instance:Instance")), traces(lab)) == (2, [])


def test_a_flows_group_reports_each_run_and_its_retry_repeats_no_success(lab):
    GatedSweep(lab, 1, fails=2).open()
    source = """
        tries = []

        @flow(retries=1)
        def mine():
            tries.append(1)
            with group("mine", max_cost=5, max_parallel=1) as runs:
                spec = load("trial.yaml")
                try:
                    runs.submit(spec, ["num_nodes=many"])
                except Exception as error:
                    report("bad", error=f"{type(error).__name__}: {error}")
                good, bad = (runs.submit(spec, [f"envs.N={n}"]) for n in (1, 2))
                if len(tries) == 1:
                    bad.result()
                try:
                    bad.result()
                except RunFailedError as error:
                    report("failed", outcome=error.summary["outcome"])
                loss = task(lambda summary: summary["metrics"]["loss"])(good)
            report("end", runs, loss=loss)

        mine()
    """
    start_flow(lab, source).wait(0)
    found = reports(lab)
    assert found["bad"]["error"].startswith("SpecError: num_nodes")
    assert (found["failed"]["outcome"], found["end"]["loss"]) == ("failed", 49)
    summary = found["end"]["summary"]
    assert (summary["outcome"], outcomes(summary)) == ("succeeded", ["failed", "succeeded"])
    assert (lab.folder / "trials").read_text().split() == ["1", "2", "2"]
    assert found["end"]["left"] == []


def test_the_optuna_example_runs_three_trials_on_two_machines(lab):
    lab.ebbtide("init", "optuna")
    source = "import flow; flow.search(simulate=True, trials=3)"
    shown = lab.start("-c", source, program=[sys.executable]).wait(0).text
    summary = lab.status("svm-search")
    best = max(trial["metrics"]["accuracy"] for trial in summary["trials"])
    assert f"The best accuracy is {best:.4f}" in shown
    assert (outcomes(summary), len(created(lab)), traces(lab)) == (["succeeded"] * 3, 2, [])


def test_a_run_whose_part_ran_out_with_no_worker_goes_on_when_its_group_is_resumed(lab):
    sweep = GatedSweep(lab, 1, trial=DEAR)
    source = """
        @flow
        def mine():
            with group("mine", max_cost=640) as runs:
                runs.submit(load("trial.yaml"), ["envs.N=1"])

        mine()
    """
    run = start_flow(lab, source)
    run.until(lambda: sweep.starts, "the job")
    kill_every_worker(lab, run)
    until(lambda: have_met_their_limit(lab), "the machine to stop its job")
    sweep.open()
    (trial,) = lab.ebbtide("resume", "mine", "--json").json["trials"]
    assert [trial["attempts"][at]["ended_by"] for at in (0, -1)] == ["limit", "exit"]
    assert (trial["outcome"], traces(lab)) == ("succeeded", [])


def test_an_error_of_the_flows_own_cancels_the_groups_runs(lab):
    GatedSweep(lab, 1)
    source = """
        @flow
        def mine():
            try:
                with group("mine", max_parallel=2) as runs:
                    futures = [runs.submit(load("trial.yaml"), [f"envs.N={n}"]) for n in (1, 2, 3)]
                    raise KeyError("mine")
            except KeyError:
                report("end", runs, states=[future.state.is_completed() for future in futures])

        mine()
    """
    start_flow(lab, source).wait(0)
    end = reports(lab)["end"]
    assert (end["summary"]["outcome"], end["states"], end["left"]) == ("failed", [False] * 3, [])
    assert set(outcomes(end["summary"])) == {"cancelled"} and len(end["summary"]["trials"]) < 3
