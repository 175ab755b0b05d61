"""Mounts, with real rclone and FUSE, against SeaweedFS and the simulator's buckets."""

import json
import os
import signal
from pathlib import Path

import psutil
import pytest

from ebbtide.tests.support.clouds import RESOURCES, traces
from ebbtide.tests.support.containers import PASSWORD, USER
from ebbtide.tests.support.seaweed import READER, WRITER

pytestmark = pytest.mark.xdist_group("seaweed")

WAIT = "echo waiting; until [ -e $SIGNALS/go ]; do sleep 0.1; done"


@pytest.fixture
def place(seaweed):
    return seaweed.at(os.urandom(4).hex())


@pytest.fixture
def job(lab, gate):
    lab.env |= WRITER | {"EBBTIDE_SIM_S3_ENDPOINT": gate.endpoint}

    def job(run, mounts, **fields):
        spec = {"name": "job", "run": run, "mounts": mounts, "secrets": list(WRITER)}
        spec |= {"envs": {"SIGNALS": str(lab.folder)}, **fields}
        lines = (f"{key}: {json.dumps(value)}\n" for key, value in spec.items())
        return lab.spec(f"resources: {RESOURCES['gcp']}\n{''.join(lines)}")

    yield job
    lab.close()
    assert str(lab.folder) not in Path("/proc/self/mounts").read_text()


def writable(place):
    return {"url": place.url, "writable": True}


def rclones(lab):
    lines = ((each, each.info["cmdline"] or []) for each in psutil.process_iter(["cmdline"]))
    return [p for p, line in lines if line[1:2] == ["mount"] and str(lab.folder) in " ".join(line)]


def test_ten_thousand_files_are_read_with_no_copy_at_an_absolute_path(lab, job):
    for number in range(10_000):
        file = lab.home / f"simulator/buckets/gs/corpus/{number % 10}/{number}"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"{number}\n")
    path = f"/ebbtide-test-{os.urandom(4).hex()}/data"
    run = f"""
    find {path}/ -type f | xargs -P 4 -n 500 cat | awk '{{sum += $1}} END {{print NR, sum}}'
    touch {path}/new 2>&1 || true
    echo "on the disk: $(find ~/.ebbtide/mounts ~/workdir -xdev -type f | wc -l)"
    """

    text = lab.ebbtide("run", job(run, {path: "gs://corpus"})).text

    assert f"10000 {sum(range(10_000))}\n" in text and "Read-only file system" in text
    assert int(text.partition("on the disk: ")[2].split()[0]) < 10
    assert not os.path.lexists(os.path.dirname(path))
    assert traces(lab) == rclones(lab) == []


def test_what_is_written_in_the_last_instant_is_in_the_bucket(lab, job, place):
    place.write("log", b"earlier\n")
    run = """
    cd ~/.cache/out
    echo later >> log; mkdir -p a/b; touch a/b/empty
    head -c 30000000 /dev/zero > model.tmp; mv model.tmp model; exec echo last > 'ü x'
    """

    lab.ebbtide("run", job(run, {"~/.cache/out": writable(place)}))

    assert place.sizes() == {"log": 14, "a/b/empty": 0, "model": 30_000_000, "ü x": 5}
    assert traces(lab) == rclones(lab) == []


def test_with_the_bucket_down_at_the_end_the_run_fails_and_the_file_is_saved(lab, job, gate, place):
    script = f"mkdir out/best; exec 3> out/best/model; {WAIT}; echo weights >&3"
    spec = job(script, {"out": writable(place)})
    run = lab.start("run", spec, "--json", env={"EBBTIDE_BOOT_TIMEOUT": "40"})
    run.until_printed("waiting")

    gate.shut()
    (lab.folder / "go").touch()

    summary = run.wait(1).json
    assert summary["outcome"] == "failed" and place.sizes() == {}
    assert f"1 file in out did not reach {place.url}, such as best/model" in summary["reason"]
    assert Path(summary["outputs"], "unflushed/out/best/model").read_text() == "weights\n"
    assert traces(lab) == []


def test_a_short_outage_at_the_end_only_delays_the_run(lab, job, gate, place):
    spec = job(f"exec 3> out/model; {WAIT}; echo weights >&3", {"out": writable(place)})
    run = lab.start("run", spec, env={"EBBTIDE_BOOT_TIMEOUT": "400"})
    run.until_printed("waiting")
    gate.shut()
    (lab.folder / "go").touch()
    run.until_printed("Waiting for 1 file in out")

    gate.open()

    run.wait(0)
    assert place.read("model") == b"weights\n"


def test_a_mount_that_dies_stops_the_job_and_its_cache_is_still_uploaded(lab, job, place):
    spec = job(f"exec 3> out/model; echo weights >&3; {WAIT}", {"out": writable(place)})
    run = lab.start("run", spec, "--json")
    run.until_printed("waiting")
    assert place.sizes() == {}

    (mount,) = rclones(lab)
    mount.send_signal(signal.SIGKILL)

    assert "the mount at out died" in run.wait(1).json["reason"]
    assert place.read("model") == b"weights\n"


def test_a_preempted_job_finds_what_it_wrote_on_being_stopped(lab, job, place):
    run = """
    [ $EBBTIDE_ATTEMPT = 1 ] || exec cat ~/out/step
    trap 'echo resumed from 7 > ~/out/step; exit 0' TERM
    echo ready; sleep 600 & wait
    """
    started = lab.start("run", job(run, {"~/out": writable(place)}))
    started.until_printed("ready")

    lab.ebbtide("sim", "preempt", "--notice", "60")

    assert "resumed from 7" in started.wait(0).text


def test_a_container_on_a_kept_machine_sees_its_mounts_in_each_run(lab, job, place, podman):
    lab.env |= podman.env | {"REGISTRY_PASSWORD": PASSWORD}
    login = {"username": USER, "password": "REGISTRY_PASSWORD"}
    place.write("in/text", b"one\n")
    mounts = {"/data": f"{place.url}/in", "out": writable(place.at("out"))}
    fields = {"container": {"image": podman.publish("mounting"), "login": login}}
    fields |= {"teardown": "never", "keep_for": "1h"}

    lab.ebbtide("run", job("cp /data/text out/first", mounts, **fields))
    assert lab.ebbtide("ssh", "job", "--", "cat /data/text").stdout == "one\n"
    place.write("in/more", b"two\n")
    lab.ebbtide("exec", "job", "--", "cat /data/more out/first > out/second")

    assert place.read("out/second") == b"two\none\n"
    lab.ebbtide("down", "job")
    assert podman.containers() == traces(lab) == rclones(lab) == []


def test_a_bucket_that_cannot_be_mounted_is_refused_before_anything_is_created(lab, job, place):
    spec = job("true", {"/data": f"{place.url}/absent", "out": writable(place)})

    said = " ".join(lab.ebbtide("run", spec, code=2, env=READER).text.split())

    assert f"mounts./data: there is nothing at {place.url}/absent" in said
    assert "mounts.out:" in said and "permission to write is denied" in said
    assert not lab.sim.calls()
