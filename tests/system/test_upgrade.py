"""Today's code takes up what the release left behind, and replaces no machine.

The simulator plays the cloud, which an upgrade does not touch, so today's simulator serves both
versions.
"""

import contextlib
import json
import signal
import sqlite3
from pathlib import Path
from types import SimpleNamespace

import pytest

from ebbtide.runs.ledger import schema
from ebbtide.tests.support.clouds import traces
from ebbtide.tests.support.lab import until
from ebbtide.tests.support.release import Installation, key_paths

GCP = "{cloud: gcp, project: lab, regions: [us-central1], accelerators: 'L4:1', use_spot: true}"
OCI = "cloud: oci, compartment: ocid1.compartment.oc1..lab, accelerators: 'A10:1'"
KEPT = {"teardown": "never", "keep_for": "2h", "max_duration": "1h"}
SPECS = {
    "finished": {"resources": GCP},
    "failed": {"resources": f"{{{OCI}}}"},
    "vm": {"resources": GCP, "setup": "echo ran >> ~/setups", **KEPT},
    "pool": {"resources": f"{{{OCI}, autoscale: {{min: 1, max: 3}}}}", "checkpoints": None, **KEPT},
    "flying": {"resources": GCP, "grace": "1h"},
    "orphan": {"resources": GCP, "grace": "1s"},
}
# Both versions send these once the job has ended, and they arrive only if the connection is still
# open. The orphan's check shows that a stop order is understood.
LATE_ORDERS = ("stop.json", "saved.json")

# Commands that change nothing, and whose JSON needs a cloud.
QUERIES = [
    ("plan", "vm.yaml"),
    ("doctor", "vm.yaml"),
    ("reap", "--dry-run"),
    ("scale", "pool", "--min", "1"),
    ("sim", "resources"),
    ("sim", "calls"),
]

# It counts its starts on the machine's disk, and its saves in the checkpoint.
JOB = """
import os, signal, sys, time
from pathlib import Path

name, gate = sys.argv[1], Path(sys.argv[2])
for folder in ("results", "checkpoints"):
    os.makedirs(folder, exist_ok=True)
with open(Path.home() / "starts", "a") as starts:
    starts.write("x")
state = Path("checkpoints/state")
found = state.read_text() if state.exists() else "nothing"
print(f"start {len((Path.home() / 'starts').read_text())} found {found}", flush=True)

def finish(how, code):
    state.write_text(f"{name} {how}")
    Path("results/end").write_text(f"{name} {how}")
    print(how, flush=True)
    sys.exit(code)

signal.signal(signal.SIGTERM, lambda *_: finish("stopped", 143))
print("waiting", flush=True)
while not gate.exists():
    if gate.with_suffix(".ping").exists():
        gate.with_suffix(".ping").unlink()
        print("pong", flush=True)
    time.sleep(0.1)
finish("done", int(gate.read_text() or 0))
"""


def write_spec(lab, name):
    fields = {
        "name": name,
        "run": f"python job.py {name} {lab.folder / name}.gate",
        "outputs": "[results]",
        "checkpoints": "checkpoints",
    } | SPECS[name]
    text = "".join(f"{key}: {value}\n" for key, value in fields.items() if value)
    return lab.spec(text, f"{name}.yaml")


def let_finish(lab, name, code=""):
    (lab.folder / f"{name}.gate").write_text(code)


def result(summary):
    return Path(summary["outputs"], "results/end").read_text()


def changes_since(lab, count):
    """The creates and deletes after the first `count` calls, such as ("create", "Instance")."""
    calls = [call for call in lab.sim.calls()[count:] if call["op"] != "update"]
    return [(call["op"], call["type"].rpartition(":")[2]) for call in calls]


def revision(lab):
    with contextlib.closing(sqlite3.connect(lab.home / "simulated/ledger.db", 60)) as ledger:
        return ledger.execute("select version_num from alembic_version").fetchone()[0]


def machines(lab):
    return {machine["name"] for machine in lab.sim.machines() if machine["running"]}


def answers(lab):
    started = {query: lab.start(*query, "--json") for query in QUERIES}
    return {query: command.wait().json for query, command in started.items()}


def supervisor_files(lab):
    """The names in the kept VM's supervisor folder, and the keys of its job's state."""
    (home,) = (m["home"] for m in lab.sim.machines() if m["name"].startswith("ebb-vm-"))
    folder = Path(home, ".ebbtide")
    (job,) = folder.glob("jobs/vm-*.1")
    return {
        *(path.name for path in [*folder.glob("*.json"), *folder.glob("venv/*.json")]),
        *(f"jobs/*/{path.name}" for path in job.iterdir() if path.name not in LATE_ORDERS),
        *key_paths(json.loads((job / "state.json").read_text()), "state"),
    }


@pytest.fixture
def release(lab):
    """What the release printed and left running. By the time this returns, it is upgraded."""
    assert lab.left() == []  # starts the simulator, from this checkout
    installation = Installation(lab.folder / "site-packages")
    installation.install_release()
    lab.env |= installation.env
    imported = lab.python("import ebbtide; print(ebbtide.__path__[0])").stdout
    assert imported.strip() == str(installation.package)

    lab.write("job.py", JOB)
    specs = {name: write_spec(lab, name) for name in SPECS}
    live = {name: lab.start("run", specs[name]) for name in ("flying", "orphan")}
    for run in live.values():
        run.until_printed("waiting")
    live["flying"].signal(signal.SIGKILL)

    codes = {"finished": 0, "failed": 1, "vm": 0, "pool": 0}
    for name, code in codes.items():
        let_finish(lab, name, str(code))
    runs = {name: lab.start("run", specs[name], "--json") for name in codes}
    summaries = {name: run.wait(codes[name]).json for name, run in runs.items()}
    assert len(machines(lab)) == 4

    left = SimpleNamespace(
        summaries=summaries,
        answers=answers(lab),
        supervisor_files=supervisor_files(lab),
        orphan=live["orphan"],
        revision=revision(lab),
    )
    installation.upgrade()
    return left


@pytest.mark.timeout(1500)
def test_an_upgrade_with_runs_in_every_state(lab, release):
    check_every_run_opens_with_its_summary_log_and_outputs(lab, release)
    check_the_ledger_has_migrated(lab, release)
    check_commands_answer_with_the_releases_keys_and_plan_no_change(lab, release)
    check_reap_spares_all_that_is_live_or_kept(lab)
    check_the_releases_watchdog_cleans_up_with_todays_modules(lab, release)
    check_resume_reattaches_to_the_job_in_flight(lab)
    check_new_machines_go_on_from_the_releases_checkpoints(lab)
    check_a_new_run_uses_the_kept_vm_as_it_is(lab, release)
    check_the_kept_pool_scales_and_takes_a_new_run(lab)
    check_down_leaves_nothing(lab)


def check_every_run_opens_with_its_summary_log_and_outputs(lab, release):
    listed = {run["name"]: run for run in lab.ebbtide("status", "--json").json}
    assert set(listed) == set(SPECS)
    for name, before in release.summaries.items():
        for key in ("id", "outcome", "reason", "cleanup", "outputs", "exit_code", "expires_at"):
            assert listed[name][key] == before[key], (name, key)
    before, now = release.summaries["finished"], lab.status("finished")
    assert (now["cost_usd"], now["timings"]) == (before["cost_usd"], before["timings"])
    assert before["attempts"][0].items() <= now["attempts"][0].items()

    assert lab.ebbtide("logs", "finished").stdout == "start 1 found nothing\nwaiting\ndone\n"
    lab.ebbtide("fetch", "finished", "fetched")
    assert (lab.project / "fetched/results/end").read_text() == "finished done"


def check_the_ledger_has_migrated(lab, release):
    assert (release.revision, revision(lab)) == ("0001", schema.REVISION)


def check_commands_answer_with_the_releases_keys_and_plan_no_change(lab, release):
    now = answers(lab)
    for query, before in release.answers.items():
        assert before and "error" not in before, query
        assert key_paths(before) <= key_paths(now[query]), query
    assert {step["change"] for step in now["plan", "vm.yaml"]["steps"]} == {"unchanged"}


def check_reap_spares_all_that_is_live_or_kept(lab):
    calls = len(lab.sim.calls())
    assert [entry["action"] for entry in lab.ebbtide("reap", "--json").json] == ["left"] * 4
    assert changes_since(lab, calls) == []


def check_the_releases_watchdog_cleans_up_with_todays_modules(lab, release):
    before = machines(lab)
    (watchdog,) = (found for found in lab.watchdogs() if "orphan-" in " ".join(found.cmdline()))
    release.orphan.signal(signal.SIGKILL)
    until(lambda: watchdog not in lab.watchdogs(), "the watchdog to finish")

    (log,) = lab.home.glob("simulated/watchdogs/orphan-*.log")
    assert "Traceback" not in log.read_text()
    summary = lab.status("orphan")
    assert (summary["outcome"], summary["cleanup"]) == ("interrupted", "clean")
    assert result(summary) == "orphan stopped"
    assert len(before - machines(lab)) == 1


def check_resume_reattaches_to_the_job_in_flight(lab):
    calls = len(lab.sim.calls())
    (lab.folder / "flying.ping").touch()
    resumed = lab.start("resume", "flying", "--json")
    resumed.until_printed("pong")
    let_finish(lab, "flying")
    summary = resumed.wait(0).json

    assert (result(summary), summary["cleanup"]) == ("flying done", "clean")
    assert [attempt["ended_by"] for attempt in summary["attempts"]] == ["exit"]
    assert lab.ebbtide("logs", "flying").stdout == "start 1 found nothing\nwaiting\npong\ndone\n"
    assert {op for op, _ in changes_since(lab, calls)} == {"delete"}


def check_new_machines_go_on_from_the_releases_checkpoints(lab):
    let_finish(lab, "orphan")
    seeded = lab.start("run", "finished.yaml", "--from", "failed")
    resumed = lab.start("resume", "orphan")
    assert "start 1 found failed done" in seeded.wait(0).text
    assert "start 1 found orphan stopped" in resumed.wait(0).text


def check_a_new_run_uses_the_kept_vm_as_it_is(lab, release):
    calls = len(lab.sim.calls())
    # A new label makes Pulumi apply today's programs to the release's stacks.
    run = lab.ebbtide("run", "vm.yaml", "--set", "labels.team=vision", "--json")
    assert "start 2 found" in run.stderr
    assert run.json["environment"] == release.summaries["vm"]["environment"]
    assert (result(run.json), run.json["cleanup"]) == ("vm done", "kept")
    assert changes_since(lab, calls) == []
    assert lab.calls("update")
    assert release.supervisor_files - supervisor_files(lab) == {"jobs/*/setup"}, "it is skipped"
    assert lab.ebbtide("ssh", "vm", "--", "cat ~/setups").stdout == "ran\n"


def check_the_kept_pool_scales_and_takes_a_new_run(lab):
    before, calls = machines(lab), len(lab.sim.calls())
    lab.ebbtide("scale", "pool", "--min", 2, "--for", "1h")
    until(lambda: len(machines(lab) - before) == 1, "a second node")
    run = lab.ebbtide("run", "pool.yaml", "--json")

    assert "start 2 found" in run.stderr, "the release's node"
    assert "start 1 found" in run.stderr, "the new node"
    assert before < machines(lab)
    # OCI cannot change an autoscaler's minimum in place.
    scaler = "AutoScalingConfiguration"
    assert changes_since(lab, calls) == [("delete", scaler), ("create", scaler)]


def check_down_leaves_nothing(lab):
    for down in [lab.start("down", name) for name in ("vm", "pool")]:
        down.wait(0)
    assert (traces(lab), lab.stacks(), lab.billed_machines()) == ([], [], 0)
    assert {run["cleanup"] for run in lab.ebbtide("status", "--json").json} == {"clean"}
    until(lambda: not lab.watchdogs(), "the watchdogs to finish")
