"""The machine itself: whether it is ready, who is logged in, and how it powers off."""

from __future__ import annotations

import contextlib
import json
import os
import resource
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

_CLOUD_INIT, _GUEST_AGENT = "cloud-final.service", "google-startup-scripts.service"
MOST_FILES = 1 << 20


def readiness(gpus: int, startup_script: bool) -> dict[str, Any]:
    """Checks the start-up script and the GPUs. `waiting` says what is missing, if anything."""
    # Every machine runs ebbtide's own start-up steps, whether or not the user has a script.
    units = [_CLOUD_INIT, _GUEST_AGENT]
    systemd = os.path.isdir("/run/systemd/system")
    if systemd and any(unit in ask("systemctl", "list-jobs", "--full")[1] for unit in units):
        return {"waiting": "its start-up script has not finished"}
    if gpus:
        code, answer = ask("nvidia-smi", "-L")
        found = sum(line.startswith("GPU ") for line in answer.splitlines())
        if code != 0:
            return {"waiting": f"nvidia-smi fails: {answer.strip()[:300]}"}
        if found < gpus:
            return {"waiting": f"nvidia-smi shows {found} of {gpus} GPUs"}
    failed = systemd and startup_script and ask("systemctl", "is-failed", *units)[0] == 0
    return {"waiting": None, "startup_failed": failed}


def boot_id() -> str:
    with contextlib.suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return ""


def raise_file_limit() -> None:
    """Lets the job open as many files as it may. Data loaders use up an SSH session's 1024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    # Some programs close every possible descriptor in turn, so a larger limit would stall them.
    wanted = MOST_FILES if hard == resource.RLIM_INFINITY else min(hard, MOST_FILES)
    if 0 <= soft < wanted:
        with contextlib.suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def ask_metadata(page: Mapping[str, Any]) -> bytes | None:
    """Reads a page of the cloud's metadata server, or returns None if that fails."""
    import http.client

    host = os.environ.get(page["host_variable"]) or page["host"]
    connection = http.client.HTTPConnection(host, timeout=5)
    with contextlib.closing(connection), contextlib.suppress(OSError, http.client.HTTPException):
        connection.request("GET", page["path"], headers=page["headers"])
        answer = connection.getresponse()
        return answer.read(65536) if answer.status == 200 else None
    return None


def delete_machine(way: Mapping[str, Any]) -> str | None:
    """Asks the cloud to delete this machine, and returns the error if that failed."""
    import http.client
    import urllib.request

    try:
        token = json.loads(ask_metadata(way) or b"{}")["access_token"]
        headers = {"Authorization": f"Bearer {token}"}
        request = urllib.request.Request(way["url"], headers=headers, method="DELETE")
        urllib.request.urlopen(request, timeout=60).close()
    except (KeyError, ValueError):
        return "its metadata server gave no token"
    except (OSError, http.client.HTTPException) as error:
        return str(error)
    return None


def has_login() -> bool | None:
    """Whether any SSH connection is open: a shell, an editor, a port. None if that is unknown."""
    program = shutil.which("ss") or "/usr/sbin/ss"
    code, answer = ask(program, "-Htn", "state", "established", "sport = :22")
    return None if code else ":22" in answer


def power_off(command: Sequence[str]) -> str | None:
    """Powers the machine off, and returns the error if that failed."""
    code, answer = ask(*command)
    return (answer.strip() or f"it exited {code}") if code else None


def ask(*command: str) -> tuple[int, str]:
    """Runs a quick program, and returns its exit code and all that it printed."""
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired) as error:
        return 127, str(error)
    return done.returncode, (done.stdout + done.stderr).decode(errors="replace")
