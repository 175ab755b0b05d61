"""Mounts a job's buckets, watches them, and sees that what the job wrote has been uploaded.

A writable mount ends with its command, so that nothing waits for an upload when the machine goes.
A read-only one stays, for `ebbtide ssh`.
"""

from __future__ import annotations

import contextlib
import shutil
import time
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from . import layout, programs
from .buckets import Buckets
from .fuse import FuseMount, allows_others, helper
from .locations import Location, check_writable
from .programs import Pause
from .results import UNFLUSHED
from .state import State

_LOOK_EVERY = 1.0
# Less than this is rclone's own housekeeping.
_PROGRESS_BYTES = 1 << 20


class Mounts:
    def __init__(self, job: Mapping[str, Any], state: State, buckets: Buckets) -> None:
        self._job, self._state, self._buckets = job, state, buckets
        self._wanted: dict[str, Mapping[str, Any]] = job["mounts"]
        self._watched: dict[str, FuseMount] = {}
        self._looked_at = 0.0

    def open(self, pause: Pause) -> None:
        """Mounts the spec's buckets, and ends an earlier job's other mounts."""
        folders = {layout.mount_folder(each) for each in self._wanted.values()}
        for folder in set((layout.base() / "mounts").glob("*")) - folders:
            FuseMount(folder).stop()
        if self._wanted:
            self._provide_fuse(pause)
        for path, wanted in self._wanted.items():
            bucket, mount = self._buckets.open(wanted), FuseMount(layout.mount_folder(wanted))
            check = check_writable if wanted["writable"] else _check_readable
            self._buckets.with_retries(partial(check, bucket), pause)
            mount.start(bucket, wanted["writable"])
            self._watched[path] = mount
            self._state.note(
                f"Mounted {bucket.url} at {path}{'' if wanted['writable'] else ', read-only'}."
            )

    def failure(self, *, now: bool = False) -> str | None:
        """Says which mount has died, if one has. Unless `now`, it looks once a second."""
        if not now and time.monotonic() - self._looked_at < _LOOK_EVERY:
            return None
        self._looked_at = time.monotonic()
        for path, mount in self._watched.items():
            if not mount.is_alive():
                said = mount.last_error()
                return f"the mount at {path} died" + (f". rclone said: {said}" if said else "")
        return None

    def close(self, *, rescue: bool) -> str | None:
        """Flushes and ends the writable mounts, and says what could not be uploaded.

        With `rescue`, those files are moved to where they are saved with the outputs.
        """
        self._watched, failures = {}, []
        for path, wanted in self._wanted.items():
            if not wanted["writable"]:
                continue
            mount = FuseMount(layout.mount_folder(wanted))
            self._flush(path, mount, wanted)
            said = mount.last_error()
            mount.stop()
            if left := mount.unflushed():
                failures.append(self._give_up(path, wanted["url"], left, said, rescue))
                if rescue:
                    mount.discard_cache()
        return " ".join(failures) or None

    def _flush(self, path: str, mount: FuseMount, wanted: Mapping[str, Any]) -> None:
        """Waits for the uploads for as long as they make progress."""
        began = progress_at = time.monotonic()
        count, sent, errors = len(mount.unflushed()), mount.bytes_read(), mount.errors()
        # After failures rclone waits up to five minutes. A new one uploads its cache at once.
        restart, noted = errors > 0, False
        while left := mount.unflushed():
            now = time.monotonic()
            if now - progress_at > self._job["access_patience"]:
                return
            if restart or not mount.is_alive():
                with contextlib.suppress(OSError):
                    mount.stop()
                    mount.start(self._buckets.open(wanted), writable=True)
                restart, sent, errors = False, 0, mount.errors()
            moving = mount.bytes_read() > sent + _PROGRESS_BYTES and mount.errors() == errors
            if len(left) < count or moving:
                count, sent, errors, progress_at = (
                    len(left),
                    mount.bytes_read(),
                    mount.errors(),
                    now,
                )
            if not noted and now - began > 5:
                noted = True
                self._state.note(f"Waiting for {_files(left)} in {path} to reach the bucket.")
            time.sleep(0.2)

    def _give_up(self, path: str, url: str, left: dict[str, Path], said: str, rescue: bool) -> str:
        text = f"{_files(left)} in {path} did not reach {url}, such as {min(left)}."
        if rescue:
            folder = f"{UNFLUSHED}/{path.removeprefix('~').lstrip('/')}"
            for name, copy in left.items():
                (target := layout.workdir() / folder / name).parent.mkdir(
                    parents=True, exist_ok=True
                )
                shutil.move(str(copy), str(target))
            text += f" See {folder}/ in the run's outputs."
        return text + (f" rclone said: {said}" if said else "")

    def _provide_fuse(self, pause: Pause) -> None:
        script = "" if helper() else "retry add fuse3\n"
        # Without this, neither the engine nor a `sudo` in the job may look into a mount.
        if not allows_others() and programs.root_prefix():
            script += "printf '\\nuser_allow_other\\n' >> /etc/fuse.conf\n"
        if script:
            programs.install("FUSE", script, pause)


def _files(names: Mapping[str, Path]) -> str:
    return "1 file" if len(names) == 1 else f"{len(names)} files"


def _check_readable(bucket: Location) -> None:
    """A refusal raises, and a file that is missing does not. No listing is needed for that."""
    bucket.read(".ebbtide-check")
