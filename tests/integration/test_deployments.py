"""`ebbtide start`, with one Prefect server and one serving process for all tests."""

import base64
import contextlib
import json
import signal
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from ebbtide.infra.local.processes import end_process
from ebbtide.tests.support.deployed import ENDED, Deployed, flow_process, left_by, run_of
from ebbtide.tests.support.gated import GatedJob
from ebbtide.tests.support.lab import until
from ebbtide.tests.support.reusable import Reusable
from ebbtide.tests.support.sweeps import GatedSweep

pytestmark = pytest.mark.xdist_group("deployments")

GREET = "mkdir results; echo $GREETING > results/word; test -e $NEEDS"


@pytest.fixture(scope="module")
def serving(tmp_path_factory):
    def build():
        with contextlib.closing(Deployed(tmp_path_factory.mktemp("deployed"))) as lab:
            lab.job = GatedJob(lab, triggers="[dataset.updated]")
            greet = {"run": GREET, "envs": "{GREETING: hello, NEEDS: /}", "outputs": "[results]"}
            lab.specs = [
                lab.job.spec,
                lab.write_spec("often", schedule="'* * * * *'", **greet),
                lab.write_spec("greet", **greet),
                lab.write_pool(),
            ]
            lab.sweep = GatedSweep(lab, 5, max_parallel=2, triggers=["search.wanted"])
            lab.specs.append(lab.sweep.spec)
            lab.serve(*lab.specs)
            set_schedule(lab, "pause")
            yield lab

    with contextlib.closing(Reusable(build)) as reusable:
        yield reusable


@pytest.fixture
def lab(serving):
    """Serves five specs, with nothing running. A test leaves it so, or else closes `serving`."""
    return serving.get()


def set_schedule(lab, action):
    deployment = lab.server.deployment("train/often-sim")["id"]
    lab.server.ask("POST", f"/deployments/{deployment}/{action}_deployment")


def word_of(run):
    return Path(run["outputs"], "results/word").read_text().strip()


def until_starts(lab, count):
    lab.serving.until(lambda: len(lab.job.children) == count, f"start {count} of the job")


def test_start_says_what_it_serves_and_the_reaper_runs(lab):
    assert [each["name"] for each in lab.facts["deployments"]] == [
        *(f"train/{name}-sim" for name in ("job", "often", "greet", "actors")),
        "sweep/search-sim",
        *("scale/actors-sim", "scale/by_name-sim", "teardown/by_name-sim", "reap/all-sim"),
    ]
    assert f"{lab.facts['ui']}/api" == lab.server.env["PREFECT_API_URL"]
    assert Path(lab.facts["password_file"]).read_text() == lab.server.env["PREFECT_API_AUTH_STRING"]

    lab.server.until_ended(first := lab.server.runs("reap/all-sim")[0]["id"], "Completed")
    assert "nothing-to-do" in lab.server.ask("GET", f"/flow_runs/{first}")["tags"]
    with contextlib.closing(sqlite3.connect(lab.home / "prefect/prefect.db", 60)) as db, db:
        db.execute(
            "update flow_run set start_time = '2020-01-01 00:00:00.000000' where id = ?", [first]
        )
    lab.server.until_ended(lab.server.run("reap/all-sim"), "Completed")
    assert first not in [each["id"] for each in lab.server.runs("reap/all-sim")]
    assert lab.facts["overview"] in lab.server.ask("GET", "/artifacts/overview-sim/latest")["data"]
    checks = {c["subject"]: c for c in lab.ebbtide("doctor", lab.specs[2], "--json").json["checks"]}
    assert checks["reaper"]["status"] == "ok"
    assert not (lab.home / "real").exists()


def test_a_schedule_fires_and_skips_a_run_that_would_overlap(lab):
    def completed():
        runs = lab.server.runs("train/often-sim")
        return next((run["id"] for run in runs if run["state_type"] == "COMPLETED"), None)

    set_schedule(lab, "resume")
    run = run_of(lab, lab.serving.until(completed, "a scheduled run"))
    assert (word_of(run), run["cleanup"], left_by(lab, run)) == ("hello", "clean", [])

    # What a server holds after a week with no worker: several scheduled runs, all due.
    set_schedule(lab, "pause")
    deployment = lab.server.deployment("train/often-sim")["id"]
    ahead = lab.server.run("train/often-sim", overrides=["envs.GREETING=ahead"])
    until(lambda: "Pending" in lab.server.history(ahead), "the slot to be taken", every=0.3)
    path = f"/deployments/{deployment}/create_flow_run"
    late = lab.server.ask("POST", path, {"tags": ["auto-scheduled"]})["id"]
    lab.server.until_ended(late, "Skipped")
    assert "Running" not in lab.server.history(late)
    lab.server.until_ended(ahead, "Completed")


def test_prefects_own_command_overrides_a_field_and_retry_resumes_the_run(lab):
    needed = lab.folder / "needed"
    overrides = json.dumps(["envs.GREETING=3.10", f"envs.NEEDS={needed}"])
    lab.prefect("deployment", "run", "train/greet-sim", "--param", f"overrides={overrides}")
    (flow_run,) = (found["id"] for found in lab.server.runs("train/greet-sim"))
    lab.server.until_ended(flow_run, "Failed")
    first = run_of(lab, flow_run)

    needed.touch()
    lab.server.set_state(flow_run, "SCHEDULED", "AwaitingRetry")
    lab.server.until_ended(flow_run, "Completed")
    run = run_of(lab, flow_run)
    assert (run["id"], run["outcome"], word_of(run)) == (first["id"], "succeeded", "3.10")
    assert left_by(lab, run) == []

    of_run = {"flow_runs": {"id": {"any_": [flow_run]}}}
    artifacts = lab.server.ask("POST", "/artifacts/filter", of_run | {"sort": "CREATED_DESC"})
    assert [found["key"] for found in artifacts[:2]] == ["greet-summary", "greet-plan"]
    for words in ("succeeded", "Estimated cost", "g2-standard-4", "| upload |", "Results"):
        assert words in artifacts[0]["data"]

    def tasks():
        return {found["name"] for found in lab.server.ask("POST", "/task_runs/filter", of_run)}

    until(lambda: "teardown" in tasks(), "the server to record the tasks", every=0.5)
    assert {"wait_until_ready", "upload", "run_job", "collect", "teardown"} <= tasks()
    provisioned = lab.server.events("ebbtide.provisioned")
    assert f"ebbtide.simulated.run.{run['id']}" in {
        event["resource"]["prefect.resource.id"] for event in provisioned
    }


def test_an_event_starts_a_run_which_is_resumed_when_its_process_is_killed(lab):
    starts, earlier = len(lab.job.children) + 1, lab.server.runs("train/job-sim")
    assert lab.alert({"event": "dataset.updated"})[0] == 200
    until_starts(lab, starts)
    (flow_run,) = (found["id"] for found in lab.server.runs("train/job-sim")[len(earlier) :])
    flow_process(lab, flow_run).kill()
    until(lambda: lab.server.history(flow_run).count("Running") == 2, "a resume", every=0.5)
    lab.job.open()
    lab.server.until_ended(flow_run, "Completed")
    lab.job.shut()
    run = run_of(lab, flow_run)
    assert (run["outcome"], len(lab.job.children), left_by(lab, run)) == ("succeeded", starts, [])


def test_a_run_that_dies_after_a_cancel_is_not_brought_back(lab):
    starts = len(lab.job.children) + 1
    flow_run = lab.server.run("train/job-sim")
    until_starts(lab, starts)
    process, run = flow_process(lab, flow_run), run_of(lab, flow_run)
    process.suspend()
    lab.python(f"""
        from ebbtide.cli.options import ledger_of
        ledger_of(True).ask_cancel({run["id"]!r})
    """)
    process.kill()
    lab.server.until_ended(flow_run, "Cancelled", ends=set(ENDED) - {"CRASHED"})
    run = lab.status(run["id"])
    assert (run["outcome"], len(lab.job.children), left_by(lab, run)) == ("cancelled", starts, [])


def test_a_run_that_keeps_dying_before_it_is_running_is_given_up(lab):
    server = lab.server
    flow = server.ask("POST", "/flows/", {"name": "unserved"})["id"]
    definition = {"name": "unserved", "flow_id": flow, "tags": ["ebbtide"]}
    deployment = server.ask("POST", "/deployments/", definition)["id"]
    flow_run = server.run("unserved/unserved")
    server.set_state(flow_run, "RUNNING", "Running")
    for death in range(1, 5):
        server.set_state(flow_run, "CRASHED", "Crashed", "Process exited with status code: -9")
        until(lambda n=death: server.history(flow_run).count("AwaitingResume") == n, every=0.5)
        if death < 4:
            server.set_state(flow_run, "PENDING", "Pending")
    assert "after 3 resumes" in server.until_ended(flow_run, "Failed")["message"]
    server.ask("DELETE", f"/deployments/{deployment}")


def test_the_receiver_refuses_clearly_and_its_token_opens_nothing_else(lab):
    good = {"event": "only.heard"}
    basic = {"Authorization": "Basic " + base64.b64encode(f"any:{lab.token}".encode()).decode()}
    answers = {
        "token is missing or wrong": (401, lab.alert(good, headers={"Authorization": "Bearer x"})),
        "as a Bearer token": (401, lab.alert(good, headers={})),
        "not JSON": (400, lab.alert(b"event=queue.deep")),
        "limit of 1 MB": (413, lab.alert(good | {"text": "x" * 1024**2})),
        "min is 'many'": (400, lab.alert(good | {"min": "many"})),
    }
    for words, (status, (got, answer)) in answers.items():
        assert (got, words in answer["error"]) == (status, True), answer

    incident = {"incident": {"state": "open", "policy_user_labels": {"min": "3"}}}
    assert lab.alert(incident, "/only.heard", basic)[0] == 200
    assert lab.alert(good, f"?auth_token={lab.token}", {})[0] == 200
    heard = until(lambda: len(found := lab.server.events("only.")) == 2 and found, every=0.5)
    assert {event["payload"].get("min") for event in heard} == {3, None}
    assert lab.token not in lab.serving.text + lab.server.env["PREFECT_API_AUTH_STRING"]


def test_in_a_burst_the_highest_demand_wins_and_few_processes_start(lab):
    lab.server.until_ended(kept := lab.server.run("train/actors-sim"), "Completed")
    before = len(lab.floor_changes())
    floors = [None, 3, "4"] * 9 + [None, 3, 5]
    with ThreadPoolExecutor(5) as pool:
        answers = pool.map(lambda floor: lab.alert({"event": "queue.deep", "min": floor}), floors)
    assert [status for status, _ in answers] == [200] * 30

    def all_served():
        runs = lab.server.runs("scale/actors-sim")
        return len(runs) == 30 and all(run["state_type"] in ENDED for run in runs) and runs

    runs = until(all_served, "thirty demands", every=1)
    assert {run["state_type"] for run in runs} == {"COMPLETED"}
    assert {run["parameters"]["min"] for run in runs} == {2, 3, 4, 5}
    assert sum(run["run_count"] for run in runs) < 10  # a busy server spreads them out
    assert lab.floor() == 5
    assert 1 <= len(lab.floor_changes()) - before <= 4

    lab.server.until_ended(
        over := lab.server.run("scale/by_name-sim", name="actors-sim", min=50), "Completed"
    )
    assert lab.server.ask("GET", f"/flow_runs/{over}")["name"] == "actors to its max, 8"

    def summary():
        found = lab.server.ask("GET", "/artifacts/actors-summary/latest")
        assert found["flow_run_id"] == kept
        return found["description"]

    assert "cleanup kept" in summary()
    lab.server.until_ended(lab.server.run("teardown/by_name-sim", run="actors"), "Completed")
    assert lab.left() == []
    assert "cleanup clean" in summary()


def test_an_event_starts_a_sweep_and_prefects_cancel_ends_every_trial(lab):
    lab.server.emit("search.wanted")
    lab.serving.until(lambda: len(lab.sweep.starts) == 2, "two trials")
    (flow_run,) = (found["id"] for found in lab.server.runs("sweep/search-sim"))
    lab.server.set_state(flow_run, "CANCELLING", "Cancelling")
    lab.server.until_ended(flow_run, "Cancelled")
    run = until(lambda: (found := run_of(lab, flow_run))["cleanup"] == "clean" and found, every=1)
    assert [each["outcome"] for each in [run, *run["trials"]]] == ["cancelled"] * 3
    assert lab.sweep.starts == [1, 2]
    assert [name for trial in run["trials"] for name in left_by(lab, trial)] == []


def test_start_is_stopped_started_again_and_given_changed_specs(lab, serving):
    with contextlib.closing(serving):
        check_ctrl_c_cancels_for_good_and_starting_again_changes_nothing(lab)
        check_what_leaves_a_spec_leaves_the_server(lab)
        check_a_real_reaper_ends_an_expired_rehearsal_but_otherwise_leaves_the_simulator_off(lab)


def check_ctrl_c_cancels_for_good_and_starting_again_changes_nothing(lab):
    def definitions():
        deployments = lab.server.ask("POST", "/deployments/filter", {})
        kept = ("id", "version", "paused", "schedules", "parameters")
        automations = lab.server.ask("POST", "/automations/filter", {})
        return [[found[key] for key in kept] for found in deployments], automations

    earlier = len(lab.job.children)
    flow_run = lab.server.run("train/job-sim")
    until_starts(lab, earlier + 1)
    before, run = definitions(), run_of(lab, flow_run)
    lab.serving.signal(signal.SIGINT)
    lab.serving.wait(0)
    until(lambda: lab.status(run["id"])["cleanup"] == "clean", "the teardown", every=1)
    assert (lab.status(run["id"])["outcome"], lab.left()) == ("cancelled", [])

    greet = lab.server.deployment("train/greet-sim")
    edited = greet["parameters"] | {"overrides": ["envs.GREETING=edited"]}
    lab.server.ask("PATCH", f"/deployments/{greet['id']}", {"parameters": edited})
    lab.serve(*lab.specs)
    changed = [each["name"] for each in lab.facts["deployments"] if each["change"] != "unchanged"]
    assert changed == ["train/greet-sim"]
    assert definitions() == before
    assert lab.server.state(flow_run)["type"] in ("CANCELLED", "CRASHED")
    assert "AwaitingResume" not in lab.server.history(flow_run)
    lab.serving.signal(signal.SIGTERM)
    lab.serving.wait(0)


def check_what_leaves_a_spec_leaves_the_server(lab):
    lab.write_spec("often", run="'true'", triggers="[other.event]")
    lab.write_spec("actors", "oci-pool", run="'true'")
    lab.write_spec("job", run="'true'")
    lab.serve("often.yaml", "actors.yaml", "job.yaml")
    often = lab.server.deployment("train/often-sim")
    assert (often["schedules"], often["paused"]) == ([], True)
    assert lab.server.deployment("train/job-sim")["global_concurrency_limit"] is None
    names = {found["name"] for found in lab.server.ask("POST", "/automations/filter", {})}
    assert {name for name in names if "/" in name} == {
        f"{title}: start on an event" for title in ("train/often-sim", "sweep/search-sim")
    }
    assert len(lab.server.ask("POST", "/deployments/filter", {})) == 8

    taken = lab.facts["alerts"].split("/")[2]
    assert "--listen: cannot use" in lab.ebbtide("start", "--listen", taken, code=2).text


def check_a_real_reaper_ends_an_expired_rehearsal_but_otherwise_leaves_the_simulator_off(lab):
    def reap():
        source = "import json; from ebbtide.flows import reap; print(json.dumps(reap()))"
        env = lab.server.env | {"EBBTIDE_SIMULATE": None}
        return lab.start("-c", source, program=[sys.executable], env=env).wait(0).json

    lab.serving.signal(signal.SIGTERM)
    lab.serving.wait(0)
    lab.ebbtide("run", lab.write_spec("brief", run="'true'", teardown="never", keep_for="1s"))
    assert lab.left()
    assert [(entry["action"], entry["simulated"]) for entry in reap()] == [("ended", True)]
    assert lab.left() == []

    (simulator,) = lab.processes("ebbtide.simulator")
    end_process(simulator)
    assert (reap(), lab.processes("ebbtide.simulator")) == ([], [])
