"""Runs on the user's own account and EBBTIDE_HOME, so that `ebbtide reap` covers them."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

from ebbtide.infra.local.processes import running_with
from ebbtide.infra.world import open_world
from ebbtide.runs import registry
from ebbtide.spec import load, settings
from ebbtide.tests.support.lab import until
from ebbtide.tests.support.processes import signal_all

CLI = Path(sys.executable).with_name("ebbtide")
ANSWERS = "import os; open('answer', 'w').write(os.environ['WORD'] * 2)"
WAITS = """
import signal, sys, time

def save(*_):
    open('answer', 'w').write('saved')
    sys.exit(1)

signal.signal(signal.SIGTERM, save)
print('job is waiting', flush=True)
time.sleep(36000)
"""


def given(variable):
    return os.environ.get(f"EBBTIDE_LIVE_{variable}")


def gcp(**more):
    size = {} if "accelerators" in more else {"instance_type": "e2-small"}
    place = {"project": given("GCP_PROJECT"), "regions": given("GCP_REGION")}
    return _without_none({"cloud": "gcp", "disk_size": 100, **place, **size, **more})


def oci(**more):
    place = {"compartment": given("OCI_COMPARTMENT"), "regions": given("OCI_REGION")}
    return _without_none({"cloud": "oci", "cpus": 2, "disk_size": 50, **place, **more})


def databricks(**more):
    named = {"instance_type": given("DATABRICKS_NODE"), "volume": given("DATABRICKS_VOLUME")}
    return _without_none({"cloud": "databricks", **named, **more})


def ebbtide(*arguments, code=0):
    done = subprocess.run([CLI, *arguments, "--json"], stdout=subprocess.PIPE, text=True)
    assert code in (None, done.returncode), done.stdout
    return json.loads(done.stdout)


def write_job(folder, resources, source=ANSWERS, **fields):
    (folder / "job.py").write_text(source)
    spec = {"name": f"live-{resources['cloud']}", "resources": resources, "run": "python job.py"}
    spec |= {"envs": {"WORD": "ebb"}, "outputs": ["answer"], "max_duration": "30m"}
    (folder / "ebbtide.yaml").write_text(json.dumps(spec | fields))
    return folder


def run(spec, *arguments, code=0):
    """Runs a throwaway spec, and checks that nothing is left."""
    summary = ebbtide("run", spec, *arguments, code=code)
    assert summary["cleanup"] == "clean"
    assert [entry for entry in ebbtide("reap", "--dry-run") if summary["id"] in str(entry)] == []
    return summary


def answer(summary):
    return next(Path(summary["outputs"]).rglob("answer")).read_text()


@contextlib.contextmanager
def started(spec):
    """Yields a run's process and its id, once its job waits. Afterwards the run is torn down."""
    log = spec / "run.log"
    with log.open("w") as output:
        process = subprocess.Popen([CLI, "run", spec], stdout=output, stderr=output)
    name = json.loads((spec / "ebbtide.yaml").read_text())["name"]
    try:
        until(
            lambda: "job is waiting" in log.read_text() or process.poll() is not None, timeout=3600
        )
        assert process.poll() is None, log.read_text()
        yield process, ebbtide("status", name)["id"]
    finally:
        process.kill()
        process.wait()
        assert ebbtide("down", name, code=None)["cleanup"] == "clean"


def abandon(process, run_id):
    """Kills the run's flow and its watchdog."""
    signal_all(running_with("ebbtide.runs.watchdog", run_id), signal.SIGKILL)
    process.kill()


def world():
    return open_world(settings.simulate_by_default())


def machines(spec, run_id):
    """The run's instances, pools and disks, as their cloud lists them."""
    loaded = load(spec / "ebbtide.yaml")
    (entry,) = loaded.resources
    scopes = registry.cloud(entry.cloud, world()).scopes(entry, loaded)
    listings = (registry.cloud(name, world()).inventory(scope) for name, scope in scopes)
    return [
        found
        for listing in listings
        for found in listing.resources()
        if run_id in found.labels.values()
        and found.type.endswith((":Instance", ":InstancePool", ":Disk"))
    ]


def _without_none(fields):
    return {key: value for key, value in fields.items() if value is not None}
