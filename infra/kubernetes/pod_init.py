"""The first process of a job's pod. It idles while the worker runs the supervisor beside it.

Its text is the container's command, so it needs only the standard library of Python 3.9.
"""

import contextlib
import os
import signal
import sys
import time

# The worker fetches the results with one command after another, and no pause is this long.
QUIET_SECONDS = 8


def main(claim_seconds: float) -> int:
    """SIGUSR1 is the supervisor's power-off. A pod that no worker comes to in time ends too."""
    heard = {signal.SIGTERM, signal.SIGUSR1, signal.SIGCHLD}
    signal.pthread_sigmask(signal.SIG_BLOCK, heard)
    give_up = time.monotonic() + claim_seconds
    while os.path.exists(os.path.expanduser("~/.ebbtide")) or time.monotonic() < give_up:
        received = signal.sigtimedwait(heard, 5)
        number = received and received.si_signo
        if number == signal.SIGUSR1:
            return 0
        if number == signal.SIGTERM:
            shut_down()
            return 128 + signal.SIGTERM
        reap()
    return 1


def shut_down() -> None:
    """Tells the supervisor, which stops the job, and waits for all that saves its results."""
    if not (parents := others()):
        return
    for pid in (pid for pid, parent in parents.items() if parent == os.getpid()):
        with contextlib.suppress(OSError):
            os.kill(pid, signal.SIGTERM)
    busy_at = time.monotonic()
    while time.monotonic() - busy_at < QUIET_SECONDS:
        time.sleep(0.1)
        if others():
            busy_at = time.monotonic()


def others() -> dict[int, int]:
    """The container's other processes, each with its parent."""
    reap()
    parents = {}
    for pid in set(filter(str.isdigit, os.listdir("/proc"))) - {str(os.getpid())}:
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{pid}/stat", "rb") as file:
            parents[int(pid)] = int(file.read().rpartition(b")")[2].split()[1])
    return parents


def reap() -> None:
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


if __name__ == "__main__":
    sys.exit(main(float(sys.argv[1])))
