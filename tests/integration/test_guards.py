"""Cancels, limits and deaths: nothing is left billing and nothing is lost."""

import shutil
import signal
from pathlib import Path

import pytest

from ebbtide.infra.local.processes import is_alive
from ebbtide.tests.chaos.trials import Trial, draw, run_trial
from ebbtide.tests.support.clouds import traces
from ebbtide.tests.support.deployed import Server
from ebbtide.tests.support.gated import GatedJob
from ebbtide.tests.support.lab import Lab, until


def saved(summary):
    return {path.name: path.read_text() for path in Path(summary["outputs"], "results").iterdir()}


def test_cancel_stops_the_job_and_resume_goes_on_from_its_checkpoint(lab):
    job = GatedJob(lab, checkpoints="checkpoints")
    run = lab.start("run", job.spec, "--json")
    run.until_printed("waiting")
    assert lab.ebbtide("ssh", "job", "--", "nvidia-smi", "-L").stdout.count("L4") == 1
    follower = lab.start("logs", "job", "-f")
    follower.until_printed("waiting")
    summary = lab.ebbtide("cancel", "job", "--json").json
    assert (summary["outcome"], summary["cleanup"], traces(lab)) == ("cancelled", "clean", [])
    assert run.wait(130).json["attempts"][0]["ended_by"] == "cancel"
    assert follower.wait(0).stdout == "found: nothing\nwaiting\n"
    assert not is_alive(job.children[0])
    assert saved(summary)["last.txt"] == "saved on SIGTERM"

    job.open()
    resumed = lab.ebbtide("resume", "job", "--json")
    assert "found: saved on SIGTERM" in resumed.stderr
    assert (resumed.json["id"], resumed.json["outcome"]) == (summary["id"], "succeeded")
    assert "nothing to resume" in lab.ebbtide("resume", "job").stderr
    assert (traces(lab), len(job.children)) == ([], 2)


def test_reap_spares_a_create_in_flight_and_a_cancel_in_a_recovery_leaves_nothing(lab):
    job = GatedJob(lab)
    run = lab.start("run", job.spec, "--json")
    run.until_printed("waiting")
    lab.sim.fault("slow-create", seconds=600)
    lab.sim.preempt()
    run.until(lambda: len(lab.calls("create")) == 2, "the second create")
    assert [entry["action"] for entry in lab.ebbtide("reap", "--json").json] == ["left"]
    cancel = lab.start("cancel", "job")
    run.until_printed("✗ machine")
    assert lab.calls("create")[1]["ok"] is None
    lab.sim.clear_faults()
    cancel.wait(0)
    summary = run.wait(130).json
    assert [attempt["ended_by"] for attempt in summary["attempts"]] == ["preempted", "cancel"]
    assert (traces(lab), lab.stacks(), len(job.children)) == ([], [], 1)


def test_of_a_resume_and_a_reap_one_acts_and_other_installations_are_spared(lab, prefect_env):
    job = GatedJob(lab, grace="1s")
    run = lab.start("run", job.spec)
    run.until_printed("waiting")
    for watchdog in lab.watchdogs():
        watchdog.kill()
    run.signal(signal.SIGKILL)
    run.wait()

    other = Lab(lab.folder / "other", prefect_env)
    other.env["EBBTIDE_SIM_HOME"] = str(lab.home / "simulator")
    try:
        standing = lab.left()
        other.ebbtide("run", other.spec(Path(job.spec).read_text()), "--set", "run=touch results")
        entries = other.ebbtide("reap", "--json").json
        assert {entry["why"] for entry in entries} == {"another installation's"}
        assert lab.left() == standing
    finally:
        other.close()

    assert lab.ebbtide("reap", "--dry-run", "--json").json[0]["action"] == "would end"
    assert lab.left() == standing
    lab.sim.fault("slow-delete", seconds=600)
    reap, resume = lab.start("reap", "--json"), lab.start("resume", "job", "--json")
    until(lambda: reap.process.poll() is not None or resume.process.poll() is not None)
    lab.sim.clear_faults()
    if resume.process.poll() is None:  # or the job could end well before the reaper stops it
        job.open()
    reaped, resumed = reap.wait(0).json[0]["action"] == "ended", resume.wait().code == 0
    assert reaped != resumed
    assert lab.status("job")["outcome"] == ("interrupted" if reaped else "succeeded")
    assert (traces(lab), len(job.children)) == ([], 1)


def test_the_watchdog_saves_what_it_can_after_grace(lab):
    job = GatedJob(lab, grace="2s")
    run = lab.start("run", job.spec)
    run.until_printed("waiting")
    run.signal(signal.SIGKILL)
    until(lambda: not lab.watchdogs(), "the watchdog to finish")
    summary = lab.status("job")
    assert (summary["outcome"], summary["cleanup"], traces(lab)) == ("interrupted", "clean", [])
    assert saved(summary) == {"first.txt": "first", "last.txt": "saved on SIGTERM"}


def test_with_every_guard_dead_the_deadline_deletes_the_machine(lab):
    job = GatedJob(lab, max_duration="1h", grace="1s")
    run = lab.start("run", job.spec)
    run.until_printed("waiting")
    lab.watchdogs()[0].kill()
    run.signal(signal.SIGKILL)
    lab.sim.post("/_sim/gcp/advance", {"seconds": 3600})
    assert len(lab.sim.machines()) == 1, "the deadline leaves time to collect"
    lab.sim.post("/_sim/gcp/advance", {"seconds": 3700})
    until(lambda: not lab.sim.machines(), "the deadline")
    assert lab.left(), "the network costs nothing, and is left to reap"
    lab.ebbtide("reap")
    assert (lab.status("job")["cleanup"], traces(lab)) == ("clean", [])


def test_outputs_that_cannot_be_saved_keep_the_machine_until_a_resume(lab):
    storage = lab.folder / "storage"
    job = GatedJob(lab, storage=storage)
    run = lab.start("run", job.spec, "--json")
    run.until_printed("waiting")
    shutil.rmtree(storage)
    storage.write_text("a file is in the way")
    job.open()
    run.wait(4)
    summary = lab.status("job")
    assert "The job succeeded, but its results could not be saved" in summary["reason"]
    assert (summary["outcome"], len(lab.sim.machines())) == ("interrupted", 1)
    storage.unlink()
    summary = lab.ebbtide("resume", "job", "--json").json
    assert (saved(summary), traces(lab), len(job.children)) == ({"first.txt": "first"}, [], 1)


def test_each_limit_stops_the_job_and_keeps_its_checkpoint(lab):
    priced = "{cloud: gcp, project: lab, cpus: 2, price_per_hour: 3600}"
    job = GatedJob(lab, resources=priced, checkpoints="checkpoints", labels="{team: -x}")
    first = lab.ebbtide("run", job.spec, "--set", "max_duration=25s", "--json", code=1).json
    second = lab.ebbtide("run", job.spec, "--set", "max_cost=35", "--from", "job", "--json", code=1)
    assert "found: saved on SIGTERM" in second.stderr
    for summary, limit in ((first, "max_duration"), (second.json, "max_cost")):
        assert limit in summary["reason"]
        assert summary["attempts"][0]["ended_by"] == "limit"
        assert saved(summary)["last.txt"] == "saved on SIGTERM"
    assert second.json["cost_usd"] >= 35
    assert traces(lab) == []
    header, row = lab.ebbtide("cost", "--by", "team", "--csv").stdout.splitlines()
    label, usd, *_ = row.split(",")
    assert (header.split(",")[0], label) == ("team", "'-x")
    assert float(usd) == pytest.approx(first["cost_usd"] + second.json["cost_usd"], abs=0.01)


ALONE = ("gcp", "oci", "oci-pool", "databricks")
BESIDE_ANOTHER = Trial("gcp-shared", ("create", "network:Network"), "KILL with Pulumi", 0)


@pytest.mark.parametrize("trial", [*draw(2026, 6, ALONE), BESIDE_ANOTHER], ids=str)
def test_a_sample_of_the_chaos_trials(lab, trial):
    assert run_trial(lab, trial)["outcome"] in ("succeeded", "cancelled", "interrupted")


@pytest.mark.parametrize("how", ["Ctrl-C", "SIGTERM", "Prefect's Cancel"])
def test_a_run_from_the_terminal_ends_as_cancelled_in_prefect_with_a_summary(lab, prefect_env, how):
    server, run = Server(prefect_env), lab.start("run", GatedJob(lab).spec, "--json")
    run.until_printed("waiting")
    if how == "Prefect's Cancel":
        server.set_state(lab.status("job")["flow_run"], "CANCELLING", "Cancelling")
    else:
        run.signal(signal.SIGINT if how == "Ctrl-C" else signal.SIGTERM)
    flow_run = run.wait(130).json["flow_run"]
    assert (server.state(flow_run)["name"], traces(lab)) == ("Cancelled", [])
    ours = {"flow_runs": {"id": {"any_": [flow_run]}}}
    cards = [found["description"] for found in server.ask("POST", "/artifacts/filter", ours)]
    assert sum("cancelled (simulated), cleanup clean" in card for card in cards) == 1
