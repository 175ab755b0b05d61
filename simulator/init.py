"""A machine's first process, run as a script: it starts every command and outlives them all.

It adopts orphans, so a job that detaches itself is still found when the machine goes. It ends
when its socket to the simulator closes, so a killed simulator leaves no job behind either.
"""

import contextlib
import ctypes
import fcntl
import json
import os
import runpy
import select
import signal
import socket
import sys
import termios
import time
from collections import defaultdict
from pathlib import Path
from typing import Any, NoReturn

PR_SET_CHILD_SUBREAPER = 36
HEADER_BYTES = 8
POWER_BUTTON = signal.SIGUSR1
SHUTDOWN_SECONDS = 30


def main() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        serve(socket.socket(fileno=0))
    finally:
        kill_descendants()


def serve(simulator: socket.socket) -> None:
    """Starts commands until the simulator hangs up, or a signal ends the machine."""
    signals, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGTERM, POWER_BUTTON):
        signal.signal(number, lambda *_: None)
    simulator.sendall(b"!")
    status_pipes: dict[int, int] = {}
    root = runpy.run_path(str(Path(__file__).with_name("private_root.py")))["PrivateRoot"]()
    while True:
        readable, _, _ = select.select([simulator, signals], [], [])
        if signals in readable:
            received = os.read(signals, 4096)
            if POWER_BUTTON in received:
                return shut_down(simulator)
            if signal.SIGTERM in received:
                return
            reap(status_pipes)
        if simulator in readable:
            header, fds, _, _ = socket.recv_fds(simulator, HEADER_BYTES, 4)
            if not header:
                return
            for fd in fds:
                os.set_inheritable(fd, False)
            command = json.loads(simulator.recv(int.from_bytes(header), socket.MSG_WAITALL))
            try:
                root.update(command["env"]["HOME"], command["scratch"])
            except OSError as error:
                os.write(fds[2], f"The simulator could not show the links: {error}\n".encode())
            pid = os.fork() or become(command, fds[:3])
            status_pipes[pid] = fds.pop()
            for fd in fds:
                os.close(fd)


def shut_down(simulator: socket.socket) -> None:
    """Stops the login sessions as systemd does, and waits for them as long as the cloud does."""
    pids = [pid for pid in descendants() if not belongs_to_engine(pid)]
    for number in (signal.SIGTERM, signal.SIGCONT, signal.SIGHUP):
        send(pids, number)
    power_cut = time.monotonic() + SHUTDOWN_SECONDS
    while not all(map(belongs_to_engine, descendants())) and time.monotonic() < power_cut:
        # A machine that is deleted meanwhile goes at once.
        if select.select([simulator], [], [], 0.05)[0] and not simulator.recv(4096):
            return
        reap({})


def belongs_to_engine(pid: int) -> bool:
    """Whether a process is a container's, or podman's monitor of one. Those are in no session."""
    with contextlib.suppress(OSError):
        is_contained = os.readlink(f"/proc/{pid}/ns/pid") != os.readlink("/proc/self/ns/pid")
        return is_contained or Path(f"/proc/{pid}/comm").read_text() == "conmon\n"
    return False


def become(command: dict[str, Any], streams: list[int]) -> NoReturn:
    try:
        os.setsid()
        for target, fd in enumerate(streams):
            os.dup2(fd, target)
        if os.isatty(0):
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        # Python ignores some of these, and a simulator started in the background the others.
        for name in ("SIGPIPE", "SIGXFSZ", "SIGINT", "SIGQUIT", "SIGHUP"):
            signal.signal(getattr(signal, name), signal.SIG_DFL)
        os.umask(0o022)
        os.chdir(command["env"]["HOME"])
        os.execvpe(command["argv"][0], command["argv"], command["env"])
    except (OSError, ValueError) as error:
        os.write(2, f"{error}\n".encode())
    finally:
        os._exit(127)


def reap(status_pipes: dict[int, int]) -> None:
    with contextlib.suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if (pipe := status_pipes.pop(ended[0], None)) is not None:
                with contextlib.suppress(BrokenPipeError):
                    os.write(pipe, b"%d" % os.waitstatus_to_exitcode(ended[1]))
                os.close(pipe)


def kill_descendants() -> None:
    # Parents first: a supervisor must not see its job die and record an exit, as it could not
    # when a real machine loses power. Again until none is left, since they may be forking.
    give_up = time.monotonic() + 20
    while (pids := descendants()) and time.monotonic() < give_up:
        send(pids, signal.SIGKILL)
        time.sleep(0.01)
        reap({})


def send(pids: list[int], number: signal.Signals) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def descendants() -> list[int]:
    children = defaultdict(list)
    for stat in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, IndexError):
            parent = (stat / "stat").read_bytes().rpartition(b")")[2].split()[1]
            children[int(parent)].append(int(stat.name))
    found = children.pop(os.getpid(), [])
    for pid in found:
        found.extend(children.pop(pid, []))
    return found


if __name__ == "__main__":
    main()
