"""The job's processes: starting them, keeping their output, and finding every last one."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple, Protocol

from .layout import JobFolder
from .log_cap import LogCap
from .masking import Masker
from .programs import Pause

MARK = "EBBTIDE_JOB_FOLDER"
_PR_SET_CHILD_SUBREAPER = 36
# With a trap, bash outlives a SIGTERM until its command ends, and so reports how that went.
# A shutdown sends SIGHUP right after SIGTERM, which would kill a job that has begun to save.
WRAPPER = "trap '' HUP; trap 'exit $?' TERM; . \"$0\""


class Process(NamedTuple):
    pid: int
    parent: int
    session: int
    zombie: bool


class Launcher(Protocol):
    """Starts a job's scripts, on the machine or in a container."""

    hears_shutdown: bool
    """Whether the operating system's shutdown signals the job by itself."""
    setup_record: Path
    """Says which `setup` has run. It goes when what that installed goes."""

    def open_log(self) -> tuple[int, int]:
        """Returns the two ends of the pipe that takes the job's output."""
        ...

    def download(self, pause: Pause) -> None:
        """Brings what `prepare` needs and can be had early, while the inputs arrive."""
        ...

    def prepare(self, pause: Pause) -> dict[str, str]:
        """Makes the job's environment if need be, and returns the variables that select it."""
        ...

    def start(
        self, phase: str, script: bytes, variables: Mapping[str, str], log: int
    ) -> subprocess.Popen[bytes]:
        """Returns a process that ends when the script does, with its exit code."""
        ...

    def exit_code(self, phase: str, shell: subprocess.Popen[bytes]) -> int | None:
        """The script's own code, also if a shutdown has ended the process that `start` returned."""
        ...

    def owns(self, process: Process) -> bool:
        """Whether a process is the job's, though it may have lost the job's variables."""
        ...

    def send(self, pids: list[int], number: signal.Signals) -> None: ...


class Processes:
    def __init__(self, folder: JobFolder, masker: Masker, launcher: Launcher) -> None:
        self._folder, self._masker, self._launcher = folder, masker, launcher
        self._shells: list[subprocess.Popen[bytes]] = []
        self._source, self._sink = launcher.open_log()
        self._over = threading.Event()
        self._pump = threading.Thread(target=self._keep_log, daemon=True)
        self._pump.start()
        _adopt_orphans()

    def start(
        self, phase: str, script: str, variables: Mapping[str, str]
    ) -> subprocess.Popen[bytes]:
        encoded = script.encode("utf-8", "surrogateescape")
        self._shells.append(self._launcher.start(phase, encoded, variables, self._sink))
        return self._shells[-1]

    def terminate(self, just_before: Callable[[], None]) -> float:
        """Sends SIGTERM, and returns the time at which it did."""
        pids = self.living()
        just_before()
        now = time.time()
        self._launcher.send(pids, signal.SIGTERM)
        return now

    def left_running(self) -> list[str]:
        """The command lines of what outlives the job's shell by more than a moment."""
        give_up = time.monotonic() + 1
        while self.living() and time.monotonic() < give_up:
            time.sleep(0.05)
        found = self._find()
        commands = {each.pid: _command_line(each.pid) for each in found if not each.zombie}
        # A subshell has the wrapper's command line, so what it runs is named in its place.
        named = {pid: text for pid, text in commands.items() if text and WRAPPER not in text}
        tops = [named[p.pid] for p in found if p.pid in named and p.parent not in named]
        return tops or (["a background shell"] if commands else [])

    def pids(self) -> list[int]:
        """Returns the job's live processes. It reaps nothing, so any thread may call it."""
        return [each.pid for each in self._find() if not each.zombie]

    def wait_or_kill(self, timeout: float, allowed: Callable[[], float]) -> bool:
        """Waits up to `timeout`, or while `allowed()` is positive. False if it needed SIGKILL."""
        deadline = time.monotonic() + timeout
        while self._is_running() and time.monotonic() < deadline and allowed() > 0:
            time.sleep(0.05)
        gentle = not self._is_running()
        # A process stuck in a driver never dies, and must not keep the results from being saved.
        deadline = time.monotonic() + 10
        while self._is_running() and time.monotonic() < deadline:
            self._launcher.send(self.living(), signal.SIGKILL)
            time.sleep(0.05)
        return gentle

    def living(self) -> list[int]:
        """Returns the job's live processes, and reaps the orphans that have died."""
        found = self._find()
        shells = {shell.pid for shell in self._shells if shell.poll() is None}
        for each in found:
            if each.zombie and each.parent == os.getpid() and each.pid not in shells:
                with contextlib.suppress(ChildProcessError):
                    os.waitpid(each.pid, os.WNOHANG)
        return [each.pid for each in found if not each.zombie]

    def _find(self) -> list[Process]:
        # The mark also finds what an earlier supervisor, since killed, left running.
        table, mark = list(process_table()), f"{MARK}={self._folder.path}"
        # The supervisor's own helpers stay in its session. The job's processes never are.
        found = {
            each.pid
            for each in table
            if each.session != os.getsid(0)
            and (self._launcher.owns(each) or has_variable(each.pid, mark))
        }
        while more := {each.pid for each in table if each.parent in found} - found:
            found |= more
        return [each for each in table if each.pid in found]

    def close_log(self) -> None:
        os.close(self._sink)
        self._pump.join(5)
        self._over.set()
        self._pump.join()

    def _is_running(self) -> bool:
        return bool(self.living()) or any(shell.poll() is None for shell in self._shells)

    def _keep_log(self) -> None:
        cap = LogCap()
        with self._folder.log.open("ab", buffering=0) as log:
            while not self._over.is_set():
                if not select.select([self._source], [], [], 1)[0]:
                    continue
                if not (chunk := os.read(self._source, 1 << 20)):
                    break
                # On a full disk the pipe is still drained, or the job would hang on a print.
                with contextlib.suppress(OSError):
                    log.write(cap.feed(self._masker.feed(chunk)))
            with contextlib.suppress(OSError):
                log.write(cap.feed(self._masker.finish()) + cap.finish())


def _adopt_orphans() -> None:
    """Makes a child that detaches itself ours, not init's, so that it can still be found."""
    if sys.platform == "linux":
        with contextlib.suppress(ImportError):
            import ctypes

            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def has_variable(pid: int, assignment: str) -> bool:
    try:
        return os.fsencode(assignment) in Path(f"/proc/{pid}/environ").read_bytes().split(b"\0")
    except OSError:
        return False


def _command_line(pid: int) -> str:
    try:
        words = Path(f"/proc/{pid}/cmdline").read_bytes().rstrip(b"\0").split(b"\0")
    except OSError:
        return ""
    return b" ".join(words).decode(errors="replace")


def process_table() -> Iterator[Process]:
    if sys.platform != "linux":
        yield from _table_from_ps()
        return
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{pid}/stat", "rb") as file:
            fields = file.read().rpartition(b")")[2].split()
            yield Process(int(pid), int(fields[1]), int(fields[3]), fields[0] == b"Z")


def _table_from_ps() -> Iterator[Process]:
    """Lists the processes of a simulated machine on macOS, which has no /proc."""
    for line in subprocess.check_output(["ps", "-axo", "pid=,ppid=,stat="], text=True).splitlines():
        pid, parent, status = line.split()
        with contextlib.suppress(OSError):
            yield Process(int(pid), int(parent), os.getsid(int(pid)), status.startswith("Z"))


def send_signal(pids: list[int], number: signal.Signals) -> None:
    for pid in pids:
        try:
            os.kill(pid, number)
        except ProcessLookupError:
            continue
        except PermissionError:  # the job started it with sudo
            with contextlib.suppress(OSError):
                subprocess.run(["sudo", "-n", "kill", f"-{number:d}", str(pid)], check=False)
