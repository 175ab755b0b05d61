"""What the measurements share: a lab, a clock and a table."""

import contextlib
import os
import select
import statistics
import time
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from ebbtide.infra.world import open_world
from ebbtide.runs.ledger import Ledger
from ebbtide.tests.support.lab import GCP


@dataclass
class Row:
    what: str
    measured: str
    target: str = ""
    met: bool | None = None

    def __str__(self):
        met = {True: "yes", False: "no", None: ""}[self.met]
        return f"| {self.what} | {self.measured} | {self.target} | {met} |"


def share_of(baseline, what, seconds, most):
    measured = f"{seconds:.2f} s, {seconds / baseline:.3f} B"
    return Row(what, measured, f"≤ {most} B", seconds <= most * baseline)


@dataclass
class Timed:
    seconds: float
    megabytes: float
    """The process's peak resident memory."""
    result: object


def timed(lab, *arguments, **options):
    began, peak = time.monotonic(), 0
    started = lab.start(*arguments, **options)
    # A descriptor for the process, since `wait` with a timeout polls and notices the end late.
    with open(os.pidfd_open(started.pid), "rb", buffering=0) as process:
        while not select.select([process], [], [], 0.05)[0]:
            with contextlib.suppress(OSError, IndexError):
                status = Path(f"/proc/{started.pid}/status").read_text()
                peak = int(status.split("VmHWM:")[1].split()[0]) / 1024
    return Timed(time.monotonic() - began, peak, started.wait(0))


def median_seconds(lab, times, *arguments):
    return statistics.median(timed(lab, *arguments).seconds for _ in range(times))


def spec(lab, command, **fields):
    given = {"name": "bench", "resources": GCP, "run": command} | fields
    return lab.spec("".join(f"{key}: {value}\n" for key, value in given.items()))


@contextlib.contextmanager
def ledger_of(lab):
    """The lab's ledger and world, from this process."""
    with mock.patch.dict(os.environ, lab.env):
        yield Ledger(open_world(simulate=True))
