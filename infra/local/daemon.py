"""A background process on loopback that is started on first use and then shared."""

import json
import subprocess
import sys
import time
import urllib.request
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...spec import settings
from .processes import end_process, find_process

# Opens URLs without the user's web proxy.
direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class DaemonError(Exception):
    pass


class Daemon:
    """`python -m MODULE --home FOLDER`, which writes `endpoints.json` there once it is ready."""

    def __init__(self, title: str, module: str, folder: Path, start_timeout: float) -> None:
        self.title = title
        self.module = module
        self.folder = folder
        self.start_timeout = start_timeout

    def endpoints(self) -> dict[str, Any] | None:
        """What the running process published, or None if none runs."""
        try:
            published = json.loads((self.folder / "endpoints.json").read_text())
        except (FileNotFoundError, ValueError):
            return None
        return published if find_process(published["pid"], self.module) else None

    def ensure(self) -> dict[str, Any]:
        if running := self.endpoints():
            return running
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        from filelock import FileLock  # slow to load, and `status` takes no lock

        with FileLock(self.folder / "start.lock"):
            return self.endpoints() or self._start()

    def stop(self) -> bool:
        running = self.endpoints()
        process = find_process(running["pid"], self.module) if running else None
        if process:
            end_process(process)
        return bool(process)

    def _start(self) -> dict[str, Any]:
        log = self.folder / "process.log"
        give_up = time.monotonic() + self.start_timeout
        process = spawn(self.module, ["--home", str(self.folder)], log)
        while time.monotonic() < give_up:
            if running := self.endpoints():
                return running
            # Exit 0 means that another copy holds the lock, and its caller has since died.
            if process.poll():
                break
            time.sleep(0.05)
        process.terminate()
        last_lines = "\n".join(log.read_text(errors="replace").splitlines()[-15:])
        raise DaemonError(f"The {self.title} did not start. The end of {log}:\n{last_lines}")


def spawn(
    module: str,
    arguments: Sequence[str],
    log: Path,
    *,
    stdin: int = subprocess.DEVNULL,
) -> subprocess.Popen[bytes]:
    """Start a module of ours so that no signal meant for this process reaches it."""
    with log.open("ab") as output:
        return subprocess.Popen(
            # -P keeps the user's folder off the import path.
            [sys.executable, "-P", "-m", module, *arguments],
            stdin=stdin,
            stdout=output,
            stderr=output,
            cwd=log.parent,
            env=settings.child_environment(),
            start_new_session=True,
        )
