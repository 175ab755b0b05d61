"""The blows. Each strikes a run, and returns once the run's command has ended."""

import contextlib
import signal
import sqlite3
import subprocess
import time
from functools import partial

from ebbtide.runs.ledger.heartbeat import LEASE_SECONDS
from ebbtide.tests.chaos import full_disk
from ebbtide.tests.support.lab import until
from ebbtide.tests.support.processes import signal_all

_PULUMI, _WATCHDOG = "--non-interactive", "ebbtide.runs.watchdog"


def send_signal(number, accomplices, lab, run, terminal):
    """Signal the flow's process group, as a terminal does, and kill these other processes."""
    # Frozen first, so that none of them can act on the death of another.
    for argument in reversed(accomplices):
        signal_all(lab.processes(argument), signal.SIGSTOP)
    _signal(run, number)
    for argument in accomplices:
        signal_all(lab.processes(argument), signal.SIGKILL)
    run.wait()


def stop_reading(lab, run, terminal):
    terminal.stop_output()
    until(lambda: _read_run(lab, "phase") == "settled", "the run to end unread", every=0.5)
    terminal.start_output()
    run.wait(0)
    until(lambda: "Cleanup" in terminal.text, "the summary to reach the reader", 30)


def hang_up(lab, run, terminal):
    terminal.close()
    _signal(run, signal.SIGHUP)
    run.wait(0)


def suspend(lab, run, terminal):
    """Stop the flow until its lease has run out, start a `reap`, and let the flow go on."""
    _signal(run, signal.SIGSTOP)
    time.sleep(LEASE_SECONDS + 2)
    reap = lab.start("reap")
    # The stopped flow may hold a lock that the reaper needs.
    with contextlib.suppress(subprocess.TimeoutExpired):
        reap.process.wait(30)
    _signal(run, signal.SIGCONT)
    for command in (reap, run):
        command.wait()
    assert "Traceback" not in reap.text + terminal.text, reap.text + terminal.text


def fill_disk(lab, run, terminal):
    """The cloud must be empty before the disk has room again."""
    filler = full_disk.fill(lab)
    run.wait()
    until(lambda: not lab.left(), "the teardown on a full disk", every=0.5)
    filler.unlink()
    # This records what there was no room to record. The watchdog may be at it already.
    until(lambda: "holds it" not in lab.ebbtide("reap", code=None).text, "reap to act", every=1)
    assert "Traceback" not in terminal.text, terminal.text


def is_left_pending(lab):
    return _read_run(lab, "standing") != "[]"


def _signal(run, number):
    with contextlib.suppress(ProcessLookupError):  # a blow after the last delete may come too late
        run.signal(number)


def _read_run(lab, column):
    with contextlib.closing(sqlite3.connect(lab.home / "simulated/ledger.db", 60)) as ledger:
        return ledger.execute(f"select {column} from runs where name = 'job'").fetchone()[0]


KILLS = {
    "KILL": partial(send_signal, signal.SIGKILL, ()),
    "KILL with Pulumi": partial(send_signal, signal.SIGKILL, (_PULUMI,)),
    "KILL with Pulumi and watchdog": partial(send_signal, signal.SIGKILL, (_PULUMI, _WATCHDOG)),
}
CANCELS = {
    "INT": partial(send_signal, signal.SIGINT, ()),
    "TERM": partial(send_signal, signal.SIGTERM, ()),
}
TERMINAL_FAULTS = {"unread": stop_reading, "HUP": hang_up}
HOST_FAULTS = {"STOP": suspend, "full-disk": fill_disk}
BLOWS = CANCELS | KILLS | TERMINAL_FAULTS | HOST_FAULTS
