"""A kept GCP machine. The tests share one environment."""

import contextlib
import signal

import pytest

from ebbtide.tests.support.clouds import traces
from ebbtide.tests.support.gated import GatedJob
from ebbtide.tests.support.lab import INSTANCE, until
from ebbtide.tests.support.reusable import Reusable
from ebbtide.tests.support.terraform import validate

pytestmark = pytest.mark.xdist_group("kept")


def machine(cpus, more=""):
    return f"{{cloud: gcp, project: lab, instance_type: n2-standard-{cpus}{more}}}"


def job_on(lab, resources, **fields):
    setup = f"echo ran >> {lab.folder}/setups"
    kept = {"teardown": "never", "keep_for": "1h", "grace": "1s", "setup": setup}
    return GatedJob(lab, resources=resources, **kept | fields)


def running(command):
    return "--set", f"run={command}", "--set", "outputs=[buffer]"


def instance(lab):
    (found,) = (r for r in lab.left() if r["type"] == INSTANCE)
    assert [m["running"] for m in lab.sim.machines()] == [True]
    return found["inputs"]


def disk_size(lab):
    (found,) = (r for r in lab.left() if r["type"].endswith(":Disk"))
    return found["inputs"]["size"]


@pytest.fixture(scope="module")
def environment(open_lab):
    def build():
        with open_lab() as lab:
            spec = job_on(lab, machine(8)).spec
            summary = lab.ebbtide("run", spec, *running("echo 42 > buffer"), "--json").json
            assert summary["cleanup"] == "kept"
            yield lab

    with contextlib.closing(Reusable(build)) as reusable:
        yield reusable


@pytest.fixture
def lab(environment):
    """Has a kept machine of 8 CPUs. A test leaves it so, or else closes `environment`."""
    return environment.get()


def test_the_cloud_stops_it_at_its_deadline_and_its_disk_is_its_own(lab):
    inputs = instance(lab)
    assert inputs["scheduling"]["instanceTerminationAction"] == "STOP"
    assert inputs["scheduling"]["maxRunDuration"]["seconds"] > 25 * 3600
    assert inputs["bootDisk"]["autoDelete"] is False
    assert validate(lab.left()) == []


def test_a_stockout_in_a_resize_leaves_the_old_sizes(lab):
    disk = disk_size(lab)
    spec = job_on(lab, machine(32, f", disk_size: {disk + 10}")).spec
    changes = {
        step["step"]: step["change"] for step in lab.ebbtide("plan", spec, "--json").json["steps"]
    }
    assert changes == {
        "network": "unchanged",
        "firewall": "unchanged",
        "disks": "restart, with the disk intact",
        "machine": "restart, with the disk intact",
    }
    lab.sim.fault("stockout", times=1)
    summary = lab.ebbtide("run", spec, "--json", code=3).json
    assert (summary["cleanup"], len(summary["attempts"])) == ("kept", 1)
    assert (instance(lab)["machineType"], disk_size(lab)) == ("n2-standard-8", disk)


def test_a_change_that_loses_data_needs_the_flag(lab):
    before = lab.sim.calls()
    run = lab.ebbtide("run", job_on(lab, machine(8, ", disk_size: 100")).spec, code=2)
    assert "--allow-replace" in run.text
    assert lab.sim.calls() == before


def test_a_change_from_a_worker_with_another_backend_names_that(lab, tmp_path):
    other = {"EBBTIDE_SIM_BACKEND_URL": f"file://{tmp_path}"}
    run = lab.ebbtide("run", job_on(lab, machine(16)).spec, env=other, code=3)
    assert "Use the PULUMI_BACKEND_URL that made it" in run.text
    assert instance(lab)["machineType"] == "n2-standard-8"


@pytest.mark.parametrize("blow", [signal.SIGINT, signal.SIGKILL])
def test_a_later_run_that_is_cancelled_or_killed_leaves_it_as_it_was(lab, blow):
    job = job_on(lab, machine(64))
    run = lab.start("run", job.spec)
    run.until_printed("waiting")
    assert instance(lab)["machineType"] == "n2-standard-64"
    run.signal(blow)
    run.wait()
    until(lambda: not lab.watchdogs(), "the watchdog to finish")
    assert lab.status("job")["cleanup"] == "kept"
    assert instance(lab)["machineType"] == "n2-standard-8"
    (payer,) = (g["group"] for g in lab.ebbtide("cost", "--json").json["groups"] if g["standing"])
    assert lab.status(payer)["outcome"] == "succeeded"
    assert lab.billed_machines() == 1


def test_it_is_resized_then_replaced_then_reaped(lab, environment):
    with contextlib.closing(environment):
        check_a_resize_keeps_the_files_and_skips_setup(lab)
        check_new_gpus_make_a_new_machine_on_the_old_disk(lab)
        check_it_is_reaped_when_keep_for_ends_but_never_under_a_live_run(lab)


def check_a_resize_keeps_the_files_and_skips_setup(lab):
    run = lab.ebbtide("run", job_on(lab, machine(32)).spec, *running("echo got $(cat buffer)"))
    assert "got 42" in run.stdout
    assert instance(lab)["machineType"] == "n2-standard-32"
    assert (lab.folder / "setups").read_text() == "ran\n"
    assert len(lab.calls("create")) == 1


def check_new_gpus_make_a_new_machine_on_the_old_disk(lab):
    resources = "{cloud: gcp, project: lab, accelerators: 'T4:1', disk_size: 300}"
    spec = job_on(lab, resources, keep_for="1s").spec
    run = lab.ebbtide("run", spec, *running("echo got $(cat buffer); nvidia-smi -L"))
    assert "got 42" in run.stdout
    assert "T4" in run.stdout
    assert disk_size(lab) == 300


def check_it_is_reaped_when_keep_for_ends_but_never_under_a_live_run(lab):
    resources = "{cloud: gcp, project: lab, accelerators: 'T4:1', disk_size: 300}"
    job = job_on(lab, resources, keep_for="1s")
    run = lab.start("run", job.spec)
    run.until_printed("waiting")
    assert [entry["action"] for entry in lab.ebbtide("reap", "--json").json] == ["left"]
    job.open()
    run.wait(0)
    until(lambda: lab.ebbtide("reap", "--json").json[0]["action"] == "ended")
    assert (traces(lab), lab.stacks()) == ([], [])
    assert {run["cleanup"] for run in lab.ebbtide("status", "--json").json} == {"clean"}
