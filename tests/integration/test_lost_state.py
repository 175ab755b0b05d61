"""Teardown needs nothing but the cloud: no ledger, and no knowledge of a newer release's steps."""

import contextlib
import http.server
import signal
import sqlite3
import threading
from pathlib import Path

import pytest

from ebbtide.infra import worlds
from ebbtide.infra.errors import TransientError
from ebbtide.infra.gcp.api import GcpApi
from ebbtide.runs import start
from ebbtide.runs.lifecycle import finalize
from ebbtide.spec import from_dict
from ebbtide.tests.support.clouds import RESOURCES, traces
from ebbtide.tests.support.gated import GatedJob
from ebbtide.tests.support.lab import until
from ebbtide.tests.support.provisioning import provision


@contextlib.contextmanager
def ledger_of(lab):
    with (
        contextlib.closing(sqlite3.connect(lab.home / "simulated/ledger.db", 60)) as ledger,
        ledger,
    ):
        yield ledger


def test_a_kept_machine_is_overdue_and_can_be_ended_with_its_ledger_damaged_or_gone(lab):
    kept = "teardown: never\nkeep_for: 1s\nlabels: {team: vision}"
    spec = lab.spec(f"name: kept\nresources: {RESOURCES['oci']}\nrun: 'true'\n{kept}")
    summary = lab.ebbtide("run", spec, "--json").json
    assert (summary["labels"], summary["usd_per_hour"] > 0) == ({"team": "vision"}, True)
    until(lambda: lab.status("kept")["overdue"], "the expiry")
    ending = f"${summary['usd_per_hour']:.2f} an hour. `ebbtide down {summary['id']} --simulate`"
    assert f"kept is overdue. {ending}" in lab.ebbtide("status").stdout
    assert lab.ebbtide("orphans", "--delete", "--json").json["resources"] == []
    existing = lab.left()

    path = lab.home / "simulated/ledger.db"
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    for command in (["status"], ["reap"], ["down", "kept"]):
        said = lab.ebbtide(*command, code=4).stderr
        assert f"{path} is damaged" in said
        assert "ebbtide orphans --delete" in said
    listed = lab.ebbtide("orphans", "--json", code=4).json["resources"]
    own, network = sorted({found["environment"] for found in listed})
    assert (own, network[:8]) == (summary["id"], "network-")

    for file in path.parent.glob("ledger.db*"):
        file.unlink()
    assert "ebbtide orphans" in lab.ebbtide("reap", code=4).stdout
    checks = lab.ebbtide("doctor", spec, "--json", code=1).json["checks"]
    assert [check["subject"] for check in checks if check["status"] == "failed"] == ["orphans"]

    elsewhere, installation = {"EBBTIDE_HOME": str(lab.folder / "new")}, listed[0]["installation"]
    elsewhere["EBBTIDE_SIM_HOME"] = str(lab.home / "simulator")
    refusal = lab.ebbtide("orphans", spec, "--delete", env=elsewhere, code=2).stderr
    assert f"{installation}  {summary['id']}" in refusal
    named = lab.ebbtide(
        "orphans", spec, "--installation", installation, "--json", env=elsewhere, code=4
    )
    assert (named.json["resources"], lab.left()) == (listed, existing)

    assert "Nothing is left" in lab.ebbtide("orphans", "--delete").stdout
    assert (traces(lab), lab.ebbtide("reap", "--json").json) == ([], [])


def test_a_run_of_a_newer_release_is_collected_and_destroyed(lab):
    job = GatedJob(lab, "oci")
    run = lab.start("run", job.spec)
    run.until_printed("waiting")
    lab.watchdogs()[0].kill()
    run.signal(signal.SIGKILL)
    run.wait()
    with ledger_of(lab) as ledger:
        ledger.execute("update steps set kind = 'oci.fabric' where kind = 'oci.network'")
        ledger.execute("update runs set spec = json_set(spec, '$.hologram', 1)")
        ledger.execute("update attempts set request = json_set(request, '$.spec.hologram', 1)")
    summary = lab.ebbtide("cancel", "job", "--json").json
    assert (summary["cleanup"], traces(lab), lab.stacks()) == ("clean", [], [])
    assert Path(summary["outputs"], "results/last.txt").read_text() == "saved on SIGTERM"


def test_unknown_machines_with_a_cut_off_state_are_destroyed_and_lost_results_are_not_hidden(lab):
    run = lab.start("run", GatedJob(lab).spec)
    run.until_printed("waiting")
    lab.watchdogs()[0].kill()
    run.signal(signal.SIGKILL)
    run.wait()
    with ledger_of(lab) as ledger:
        ledger.execute("update steps set kind = 'gcp.pods' where kind = 'gcp.machines'")
        ledger.execute("update attempts set request = json_set(request, '$.spec.kind', 'dream')")
    # As a full disk leaves them: the machines' state cut off, and the network's with its backup.
    _, machines, network = sorted(lab.stacks())
    for path in (network, Path(f"{network}.bak"), machines):
        path.write_text("")
    summary = lab.ebbtide("down", "job", "--json", code=1).json
    assert "Its results could not be saved: a newer ebbtide" in summary["reason"]
    assert (summary["cleanup"], traces(lab), lab.stacks()) == ("clean", [], [])


@pytest.fixture
def flaky_echo():
    """The URL of an address echo whose first answer is a 503."""
    statuses = [503]

    class Echo(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(statuses.pop() if statuses else 200)
            self.end_headers()
            self.wfile.write(b"203.0.113.7\n")

    with http.server.HTTPServer(("127.0.0.1", 0), Echo) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
    assert not statuses


@pytest.mark.filterwarnings("ignore:gcp.compute.* has been deprecated")
def test_one_503_from_a_look_up_costs_no_zone(lab, flaky_echo, monkeypatch):
    subnet = "projects/lab/regions/us-central1/subnetworks/research"
    lab.left()
    monkeypatch.setenv("EBBTIDE_HOME", str(lab.home))
    monkeypatch.setattr(start, "_start_watchdog", lambda run: run)
    world, get, refusals = worlds.SimulatedWorld(), GcpApi.get, ["Error 503: backendError"]
    monkeypatch.setattr(world, "own_address", lambda: worlds._ask_address(flaky_echo))

    def flaky_get(api, path, **query):
        if path.endswith(subnet) and refusals:
            raise TransientError(refusals.pop())
        return get(api, path, **query)

    monkeypatch.setattr(GcpApi, "get", flaky_get)
    entry = {"cloud": "gcp", "project": "lab", "zones": ["us-central1-a"]}
    entry["network"] = {"subnet": subnet}
    run = start.begin(
        world, from_dict({"name": "job", "run": "true", "resources": entry}), start.Options()
    )
    try:
        provision(run)
        assert [(a.location, a.ended_by) for a in run.ledger.attempts(run.id)] == [
            ("us-central1-a", None)
        ]
        assert (refusals, len(lab.sim.machines())) == ([], 1)
    finally:
        finalize.finalize_run(run, KeyboardInterrupt())
        run.release()
    assert traces(lab) == []
