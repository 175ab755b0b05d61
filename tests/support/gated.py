"""A job that counts its starts and waits to be let through. Simulated machines share our disk."""

from ebbtide.tests.support.clouds import write_job

_JOB = """
import os, pathlib, signal, subprocess, sys, time

folder = pathlib.Path({folder!r})
for name in ("results", "checkpoints"):
    os.makedirs(name, exist_ok=True)
state = pathlib.Path("checkpoints/state")
print("found:", state.read_text() if state.exists() else "nothing", flush=True)

def save(*_):
    state.write_text("saved on SIGTERM")
    pathlib.Path("results/last.txt").write_text("saved on SIGTERM")
    sys.exit(1)

signal.signal(signal.SIGTERM, save)
pathlib.Path("results/first.txt").write_text("first")
child = subprocess.Popen(["sleep", "900"], start_new_session=True)
with open(folder / "starts", "a") as starts:
    print(child.pid, file=starts)
print("waiting", flush=True)
while not (folder / "gate").exists():
    time.sleep(0.1)
child.kill()
print("through", flush=True)
"""


class GatedJob:
    def __init__(self, lab, cloud="gcp", **fields):
        self._folder = lab.folder
        source = _JOB.format(folder=str(lab.folder))
        self.spec = write_job(lab, cloud, source, outputs="[results]", **fields)

    def open(self):
        (self._folder / "gate").touch()

    def shut(self):
        (self._folder / "gate").unlink()

    @property
    def children(self):
        """The process id of the child that each start spawned."""
        starts = self._folder / "starts"
        return list(map(int, starts.read_text().split())) if starts.exists() else []
