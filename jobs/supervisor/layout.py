"""The machine's files. They are all that the supervisor and the worker's commands share."""

from __future__ import annotations

import contextlib
import fcntl
import glob
import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .locations import replacing

EDITED = "edited"
"""The folder in the home that holds what an upload has overwritten, by attempt."""
# What an attempt's commands share. Every other key belongs to one command.
_ATTEMPT_KEYS = {"prepared", "set_up", "restored", "snapshot", "saved", "doubt", "sent", "contact"}


def base() -> Path:
    return Path.home() / ".ebbtide"


def workdir() -> Path:
    return Path.home() / "workdir"


def mount_folder(mount: Mapping[str, Any]) -> Path:
    """Holds a mount's files. The bucket itself appears at `bucket` inside it."""
    name = hashlib.sha256(f"{mount['url']} {mount['writable']}".encode()).hexdigest()[:12]
    return base() / "mounts" / name


def links(job: Mapping[str, Any]) -> dict[str, Path]:
    """Where each of the spec's `links` and `mounts` leads, by its path as the spec has it."""
    into_workdir = {path: workdir() / target for path, target in job["links"].items()}
    mounted = {path: mount_folder(mount) / "bucket" for path, mount in job["mounts"].items()}
    return {**into_workdir, **mounted}


class JobFolder:
    """The files of one command of one attempt. A kept machine sees many attempts.

    The first command uses the attempt's folder itself, and each later one a folder inside it.
    """

    def __init__(self, name: str, command: int = 1) -> None:
        self.name, self.command = name, command
        self.attempt_path = base() / "jobs" / name
        self.path = self.attempt_path / f"command-{command}" if command > 1 else self.attempt_path
        self.path.mkdir(parents=True, exist_ok=True)
        self.log = self.path / "log"
        self.blobs = self.attempt_path / "blobs"

    def get(self, key: str) -> Any:
        return read(self._file(key))

    def set(self, key: str, value: Any) -> None:
        write(self._file(key), value)

    def commands(self) -> list[JobFolder]:
        """Returns the folders of all of this attempt's commands."""
        later = (int(path.name.partition("-")[2]) for path in self.attempt_path.glob("command-*"))
        return [JobFolder(self.name, number) for number in (1, *later)]

    def lock(self) -> int | None:
        """Takes the lock that a supervisor holds while it runs. Returns None if it is held."""
        descriptor = os.open(self.path / "lock", os.O_CREAT | os.O_RDWR, 0o600)
        # A POSIX lock is not inherited, and the kernel frees it however its holder dies.
        try:
            fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            os.close(descriptor)
            return None
        return descriptor

    def supervised(self) -> bool:
        """Whether a supervisor holds the lock. Its own call would release that lock."""
        return _is_locked(self.path / "lock")

    def version(self, key: str) -> tuple[int, int] | None:
        """Changes whenever the key is set."""
        with contextlib.suppress(FileNotFoundError):
            status = self._file(key).stat()
            return status.st_ino, status.st_mtime_ns
        return None

    def _file(self, key: str) -> Path:
        return (self.attempt_path if key in _ATTEMPT_KEYS else self.path) / f"{key}.json"


def any_supervised() -> bool:
    """Whether any job on the machine has a supervisor."""
    locks = (glob.glob(f"{glob.escape(str(base()))}/jobs/{part}/lock") for part in ("*", "*/*"))
    return any(_is_locked(Path(path)) for found in locks for path in found)


def _is_locked(path: Path) -> bool:
    try:
        descriptor = os.open(path, os.O_RDWR)
    except FileNotFoundError:
        return False
    try:
        os.lockf(descriptor, os.F_TEST, 0)
    except OSError:
        return True
    finally:
        os.close(descriptor)
    return False


def read(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):  # a power cut can leave an empty file
        return None


def write(path: Path, value: Any) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(value))
