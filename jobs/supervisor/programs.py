"""Runs the machine's own programs, as the login user or as root."""

from __future__ import annotations

import collections
import functools
import os
import shutil
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence

from .host import ask

Pause = Callable[[float], None]
"""Sleeps, and raises if the job is to stop."""

SUDO = ("sudo", "-n")
ELEVATE = "--elevate"
# To read and replace root's files, and to inspect and signal its processes.
_CAPABILITIES = "+dac_override,+dac_read_search,+fowner,+kill,+sys_ptrace"
_KEPT_VARIABLES = ("HOME", "PATH", "LANG", "USER", "LOGNAME")

_INSTALL = """\
export DEBIAN_FRONTEND=noninteractive
# The image's own agents hold the package manager's lock for a while after the first boot.
retry() { for _ in 1 2 3 4 5; do "$@" && return; sleep 10; done; "$@"; }
has() { command -v "$1" >/dev/null; }
add() {
  if has apt-get; then
    retry apt-get -q update && apt-get -qy -o DPkg::Lock::Timeout=300 install "$@"
  else
    dnf -y install --allowerasing "$@"
  fi
}
"""


class ProgramError(OSError):
    """A program failed. The message ends with its last lines."""


def run(
    what: str,
    command: Sequence[str],
    pause: Pause,
    on_line: Callable[[str], None] = lambda _: None,
) -> None:
    """Runs a program that may take long, and stops it if `pause` raises. `what` says its job."""
    last: collections.deque[str] = collections.deque(maxlen=6)
    process = subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )

    def listen() -> None:
        for raw in process.stdout or ():
            if line := raw.decode(errors="replace").strip():
                last.append(line[:400])
                on_line(line)

    reader = threading.Thread(target=listen, daemon=True)
    reader.start()
    try:
        while process.poll() is None:
            pause(0.1)
    finally:
        process.terminate()
    reader.join(5)
    if process.returncode:
        said = "\n".join(last) or f"{command[0]} exited {process.returncode}"
        raise ProgramError(f"Could not {what}: {said}")


def install(what: str, script: str, pause: Pause) -> None:
    """Runs a bash script as root. It may call `has PROGRAM`, `add PACKAGE...` and `retry`."""
    run(f"install {what}", [*SUDO, "bash", "-eo", "pipefail", "-c", _INSTALL + script], pause)


def as_root(*command: str) -> None:
    # Root's own sudo, which an image seldom has, would add nothing.
    code, answer = ask(*(SUDO if os.geteuid() or shutil.which("sudo") else ()), *command)
    if code:
        raise ProgramError(f"`sudo {' '.join(command)}` failed: {answer.strip()}")


@functools.cache
def root_prefix() -> list[str]:
    """What makes a command run as root. Empty for root itself, and where sudo is refused."""
    return list(SUDO) if os.geteuid() and ask(*SUDO, "true")[0] == 0 else []


def elevate() -> None:
    """Starts this program again with root's powers over files and processes, where that is allowed.

    A container's files and processes are root's. The user stays the same, and so still owns what
    the supervisor writes.
    """
    if ELEVATE not in sys.argv or not os.geteuid():
        return
    identity = [f"--reuid={os.getuid()}", f"--regid={os.getgid()}", "--init-groups"]
    powers = [f"--inh-caps={_CAPABILITIES}", f"--ambient-caps={_CAPABILITIES}"]
    prefix = [*SUDO, "setpriv", *identity, *powers]
    if ask(*prefix, "true")[0] == 0:
        kept = [f"{name}={os.environ[name]}" for name in _KEPT_VARIABLES if name in os.environ]
        arguments = [word for word in sys.argv if word != ELEVATE]
        os.execvp(prefix[0], [*prefix, "env", *kept, sys.executable, *arguments])
