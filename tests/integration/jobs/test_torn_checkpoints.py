"""The supervisor's snapshots of real jobs that are stopped in the middle of their saves."""

import contextlib
import json
import os
import random
import subprocess
import sys
import threading
import time

import pytest

from ebbtide.jobs.supervisor import archive, evidence, layout, snapshots
from ebbtide.jobs.supervisor.checkpoint_watcher import CheckpointWatcher
from ebbtide.jobs.supervisor.last_save import JobEnd
from ebbtide.jobs.supervisor.locations import Folder
from ebbtide.jobs.supervisor.masking import Masker
from ebbtide.jobs.supervisor.snapshots import Snapshots
from ebbtide.jobs.supervisor.state import State
from ebbtide.jobs.supervisor.uploader import Uploader
from ebbtide.tests.support import saving_job
from ebbtide.tests.support.simulator import eventually

QUIET = 0.05
# How many points one save of each style has.
POINTS = {
    "in place": 4,
    "by rename": 4,
    "sharded": 12,
    "sharded by rename": 12,
    "trainer": 21,
    "lightning": 9,
}


class Machine:
    """A supervisor's `Uploader` in this process, with a folder for its bucket."""

    def __init__(self, base, monkeypatch, attempt=1, every=2 * QUIET):
        monkeypatch.setenv("HOME", str(base / f"attempt-{attempt}"))
        self.checkpoints = layout.workdir() / "ckpt"
        self.checkpoints.mkdir(parents=True)
        self.store, self.job = Snapshots(Folder(str(base / "storage"))), None
        self.folder = layout.JobFolder("job")
        self.state = State(self.folder, Masker([]))
        job = {"checkpoints": "ckpt", "checkpoint_every": every, "attempt": attempt}
        job |= {"storage": True, "outputs_as_it_runs": False, "keeps_checkpoints": False}
        pids = lambda: [self.job.pid] if self.job else []  # noqa: E731
        self.uploader = Uploader(job, self.folder, self.state, self, pids)

    def save_snapshot(self, manifest):
        blobs = self.folder.blobs
        upload = self.store.blobs.upload
        self.store.save(manifest, lambda names: upload({n: str(blobs / n) for n in names}))

    def start(self, style, code=0):
        command = [sys.executable, "-IS", saving_job.__file__, style, str(code)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.job = subprocess.Popen(command, cwd=self.checkpoints, text=True, **pipes)

    def save(self, step, points=99):
        print(step, points, file=self.job.stdin, flush=True)
        assert self.job.stdout.readline()

    def stop(self, shutdown=False, answer=lambda: None, code=0):
        """A shutdown signals the job without giving the supervisor a look first."""
        self.uploader.stop_snapshots()
        if not shutdown:
            self.uploader.observe()
        at = time.time()
        if self.job:
            with self.job:
                self.job.terminate()
                # A signal that comes just before the job blocks on its input waits for that read.
                self.job.stdin.close()
                code = self.job.wait()
        answer()
        self.uploader.last_snapshot(JobEnd(at, told=True, code=code), recovering=True)
        if manifest := self.folder.get("snapshot"):
            self.save_snapshot(manifest)

    def stored(self):
        paths = sorted(self.checkpoints.parents[2].glob("storage/manifests/0*"))
        return [json.loads(path.read_text()) for path in paths]

    def await_snapshot(self, number=1):
        eventually(lambda: (self.folder.get("saved") or "") >= f"0001-{number:08}")

    def unpack(self, manifest):
        self.store.blobs.download(str(self.folder.blobs), snapshots.blobs_of(manifest))
        snapshots.unpack(manifest, self.folder.blobs, self.checkpoints)
        self.folder.set("doubt", manifest.get("doubt"))
        paths = (path for path in self.checkpoints.rglob("*") if path.is_file())
        self.files = {str(p.relative_to(self.checkpoints)): p.read_bytes() for p in paths}
        return self.files

    def restore(self):
        """The note of the restore, and its warnings."""
        warnings, self.files = [], {}
        unpack = lambda _, manifest: self.unpack(manifest)  # noqa: E731
        return snapshots.restore_first([self.store], unpack, warnings.append), warnings

    def said(self):
        return "\n".join(text for _, _, text in self.state.values["notes"])


@pytest.fixture
def machine(tmp_path, monkeypatch):
    machine = Machine(tmp_path, monkeypatch)
    yield machine
    machine.uploader.stop_snapshots()


def whole_step(style, found):
    """The step that the job would go on from, or None if it would load a torn one."""
    if style == "trainer":
        step = max(int(name.partition("/")[0].partition("-")[2]) for name in found)
        return step if saving_job.files(style, step).items() <= found.items() else None
    if style == "lightning":
        steps = {saving_job.zipped(step): step for step in (1, 2)}
        return steps[found["last.ckpt"]] if set(found.values()) <= set(steps) else None
    return next((step for step in (1, 2) if found == saving_job.files(style, step)), None)


@pytest.mark.parametrize("code", [0, 1, 143])
@pytest.mark.parametrize("style", POINTS)
def test_what_is_restored_is_whole_or_is_said_not_to_be(tmp_path, monkeypatch, style, code):
    chance = random.Random(f"{style} {code}")
    for trial in range(int(os.environ.get("TRIALS", 4))):
        point = chance.randint(1, POINTS[style])
        pause, shutdown = chance.choice([0, 4 * QUIET]), chance.random() < 0.5
        case = f"point {point}, pause {pause}, shutdown {shutdown}"
        machine = Machine(tmp_path / str(trial), monkeypatch)
        machine.start(style, code)
        machine.save(1)
        machine.uploader.begin()
        machine.await_snapshot()
        machine.save(2, point)
        time.sleep(pause)
        machine.stop(shutdown)

        note, warnings = machine.restore()

        if whole_step(style, machine.files) is None:
            assert style not in ("trainer", "lightning"), case
            assert "may be torn" in "".join(warnings), case
            whole = [manifest for manifest in machine.stored() if not manifest["doubt"]]
            assert whole[-1]["id"] in "".join(warnings), case
            assert whole_step(style, machine.unpack(whole[-1])), case
        elif whole_step(style, machine.files) == 1 and style in ("in place", "sharded", "trainer"):
            assert "A newer save was lost" in note, case


@pytest.mark.parametrize("point", [1, 4, 8, 12, 16, 19])
def test_a_trainers_first_checkpoint_is_not_restored_before_it_is_finished(machine, point):
    machine.start("trainer", 143)
    machine.uploader.begin()
    machine.save(1, point)
    time.sleep(4 * QUIET)
    machine.stop()

    note, warnings = machine.restore()

    assert note is None
    assert "checkpoint-1 was unfinished" in warnings[0]


def test_a_trainers_finished_checkpoint_is_kept_when_the_next_is_cut_off(tmp_path, monkeypatch):
    machine = Machine(tmp_path, monkeypatch, every=600)
    machine.start("trainer", 143)
    machine.uploader.begin()
    machine.save(1)
    machine.save(2, 6)
    machine.stop()

    note, warnings = machine.restore()

    assert (machine.files, warnings) == (saving_job.files("trainer", 1), [])
    assert "checkpoint-2 was unfinished" in note


@pytest.mark.parametrize(("code", "doubtful"), [(0, False), (143, False), (1, True)])
def test_a_save_in_answer_to_the_signal_is_restored(machine, code, doubtful):
    state = machine.checkpoints / "state"
    machine.uploader.begin()
    state.write_text("before")
    machine.await_snapshot()
    machine.stop(answer=lambda: (time.sleep(0.15), state.write_text("answer")), code=code)

    _, warnings = machine.restore()

    assert machine.files == {"state": b"answer"}
    assert ["The last whole one, 0001-00000001" in text for text in warnings] == [True] * doubtful


def test_doubtful_snapshots_never_push_out_the_last_whole_one(machine, monkeypatch):
    monkeypatch.setattr(evidence, "LONG_PAUSE", 0.1)
    machine.start("in place")
    machine.save(1)
    machine.uploader.begin()
    machine.await_snapshot()
    machine.save(2, 3)
    for number in (2, 3, 4):
        (machine.checkpoints / "other").write_text(str(number))
        machine.await_snapshot(number)
    machine.stop()

    _, (warning,) = machine.restore()

    assert "may be torn: state was open for writing" in machine.said()
    assert "The last whole one, 0001-00000001" in warning
    assert [bool(manifest["doubt"]) for manifest in machine.stored()] == [False, True, True]
    assert machine.unpack(machine.stored()[0]) == saving_job.files("in place", 1)


def test_a_folder_that_is_rewritten_without_a_pause_is_not_passed_off_as_whole(
    tmp_path, monkeypatch
):
    machine = Machine(tmp_path, monkeypatch, every=2)
    machine.uploader.begin()
    for turn in range(10_000):
        (machine.checkpoints / f"shard-{turn % 20}").write_text(str(turn // 20))
        time.sleep(0.05)
        if machine.folder.get("saved"):
            break
    machine.stop(code=143)

    assert "may be torn" in machine.said()
    assert "may be torn" in machine.restore()[1][0]


def test_an_attempt_that_saves_nothing_stores_nothing(machine, tmp_path, monkeypatch):
    state = machine.checkpoints / "state"
    machine.uploader.begin()
    state.write_text("whole")
    machine.await_snapshot()
    machine.stop(answer=lambda: (time.sleep(0.15), state.write_text("tor")), code=1)
    before = machine.stored()

    second = Machine(tmp_path, monkeypatch, attempt=2)
    second.restore()
    second.uploader.begin()
    time.sleep(4 * QUIET)
    second.stop(code=1)

    assert second.stored() == before


def test_a_log_holds_up_no_snapshot_and_a_link_out_of_the_folder_is_followed(machine):
    scratch = machine.checkpoints.parent / "scratch"
    scratch.mkdir()
    (scratch / "w.pt").write_text("weights")
    (machine.checkpoints / "latest").symlink_to("../scratch/w.pt")
    (machine.checkpoints / "data").symlink_to("../scratch")
    with (machine.checkpoints / "events.out.tfevents.1").open("wb", 0) as log:
        machine.uploader.begin()
        eventually(lambda: log.write(b"x") and machine.folder.get("saved"))
    machine.stop()
    (scratch / "w.pt").unlink()

    _, warnings = machine.restore()

    assert (machine.files["latest"], warnings) == (b"weights", [])
    assert "ckpt/data links to ../scratch, outside the checkpoints folder" in machine.said()


def test_a_restored_folder_is_not_taken_for_an_unfinished_one(tmp_path, monkeypatch):
    machine = Machine(tmp_path, monkeypatch, attempt=2)
    for name in ("step-1/weights", "step-1/evaluation", "step-2/weights"):
        (machine.checkpoints / name).parent.mkdir(exist_ok=True)
        (machine.checkpoints / name).write_text(name)
    machine.uploader.begin()
    time.sleep(4 * QUIET)
    machine.stop()

    assert machine.stored() == []


@pytest.mark.parametrize("late", [0, 0.05], ids=["learnt at once", "learnt late"])
def test_a_save_in_answer_to_a_shutdown_is_whole_though_a_look_saw_it_begin(
    machine, monkeypatch, late
):
    watcher = CheckpointWatcher(
        machine.folder, machine.checkpoints, 1, 2 * QUIET, print, lambda: [os.getpid()]
    )
    watcher.begin()
    (once := threading.Event()).set()
    seen = {}
    with contextlib.ExitStack() as job:

        def walk_as_the_shutdown_comes(*arguments, walk=archive.walk, **options):
            seen["at"] = time.time()
            seen["file"] = job.enter_context((machine.checkpoints / "state").open("wb", 0))
            return walk(*arguments, **options)

        with monkeypatch.context() as patch:
            patch.setattr(archive, "walk", walk_as_the_shutdown_comes)
            watcher.track(once)
        time.sleep(0.3)
        seen["file"].write(b"saved")

    _, verdict, _ = watcher.last_look(JobEnd(seen["at"] + late, told=True, code=0))

    assert not verdict.cut_off


def test_a_save_that_began_after_the_last_look_and_then_paused_is_not_taken_for_whole(machine):
    machine.start("in place", 143)
    machine.save(1)
    machine.uploader.begin()
    machine.await_snapshot()
    machine.uploader.stop_snapshots()
    time.sleep(4 * QUIET)
    machine.save(2, 3)
    time.sleep(4 * QUIET)
    machine.stop(shutdown=True)

    note, _ = machine.restore()

    assert whole_step("in place", machine.files) == 1
    assert "A newer save was lost" in note


def test_a_shard_that_is_being_emptied_is_not_saved_though_its_time_is_the_old_one(machine):
    machine.start("sharded")
    machine.save(1)
    machine.uploader.begin()
    machine.await_snapshot()
    shard, emptied = machine.checkpoints / "shard-0", machine.checkpoints.parent / "emptied"
    emptied.touch()
    os.utime(emptied, ns=(0, shard.stat().st_mtime_ns))
    emptied.replace(shard)
    time.sleep(10 * QUIET)
    machine.stop()

    machine.restore()

    assert whole_step("sharded", machine.files) == 1
