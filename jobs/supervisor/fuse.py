"""One `rclone mount`. All its state is in files, so that any later supervisor can take it over."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

from . import archive, host, layout
from .programs import ProgramError
from .rclone import Bucket

_START_SECONDS = 60
_FLAGS = [
    *("--config=/dev/null", "--log-level=ERROR", "--contimeout=15s", "--timeout=2m"),
    *("--allow-non-empty", "--file-perms=0777", "--poll-interval=0"),
    # Otherwise a listing asks for each object's own time, one request for each.
    "--use-server-modtime",
]
# Without a cache for writes, appending and seeking fail, and so does a failed upload's retry.
_WRITABLE = [
    *("--vfs-cache-mode=writes", "--vfs-write-back=1s", "--vfs-cache-max-size=10G"),
    *("--dir-cache-time=15s", "--transfers=8", "--low-level-retries=3"),
]


def helper() -> str | None:
    return shutil.which("fusermount3") or shutil.which("fusermount")


def allows_others() -> bool:
    """Whether this user may open a mount to other users."""
    with contextlib.suppress(OSError):
        return (
            not os.geteuid()
            or "user_allow_other" in Path("/etc/fuse.conf").read_text().splitlines()
        )
    return False


class FuseMount:
    def __init__(self, folder: Path) -> None:
        self._point, self._cache = folder / "bucket", folder / "cache"
        self._log, self._record = folder / "log", folder / "mount.json"

    def start(self, bucket: Bucket, writable: bool) -> None:
        """Mounts the bucket. A live mount with the same credentials only forgets its listings."""
        settings = sorted(
            item for item in bucket.environment.items() if item[0].startswith("RCLONE")
        )
        digest = hashlib.sha256(repr([host.boot_id(), settings]).encode()).hexdigest()
        if self.is_alive() and layout.read(self._record)["settings"] == digest:
            self._signal(signal.SIGHUP)
            return
        self.stop()
        self._point.mkdir(parents=True, exist_ok=True)
        self._point.chmod(0o755)
        flags = [
            *_FLAGS,
            f"--cache-dir={self._cache}",
            *(_WRITABLE if writable else ["--read-only"]),
        ]
        flags += ["--allow-other"] if allows_others() else []
        with self._log.open("wb") as log:
            process = subprocess.Popen(
                [bucket.program, "mount", bucket.remote, str(self._point), *flags],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd="/",
                env=bucket.environment,
            )
        root = bucket.remote.removeprefix("bucket:").strip("/")
        layout.write(self._record, {"pid": process.pid, "settings": digest, "root": root})
        give_up = time.monotonic() + _START_SECONDS
        while not self._is_mounted():
            if process.poll() is not None or time.monotonic() > give_up:
                process.kill()
                raise ProgramError(f"Could not mount {bucket.url}: {self.last_error()}")
            time.sleep(0.05)

    def stop(self) -> None:
        """Ends it at once. What has not been uploaded stays in the cache."""
        self._signal(signal.SIGKILL)
        if self._is_mounted():
            host.ask(helper() or "fusermount3", "-uz", str(self._point))
        give_up = time.monotonic() + 5
        while self._pid() and time.monotonic() < give_up:
            time.sleep(0.02)
        with contextlib.suppress(OSError):  # so that no one takes the bare folder for the bucket
            self._point.chmod(0o555)

    def is_alive(self) -> bool:
        return self._pid() is not None and self._is_mounted()

    def unflushed(self) -> dict[str, Path]:
        """The cache's copy of each file that has changes which the bucket lacks, by its name."""
        depth = 1 + len(Path((layout.read(self._record) or {}).get("root", "")).parts)
        found = {}
        for folder, _, names in os.walk(records := self._cache / "vfsMeta"):
            for path in (Path(folder, name) for name in names):
                # rclone rewrites a record in place, so an unreadable one is being changed.
                record, parts = layout.read(path), path.relative_to(records).parts
                copy = self._cache.joinpath("vfs", *parts)
                if (record is None or record["Dirty"]) and copy.exists():
                    found["/".join(parts[depth:])] = copy
        return found

    def discard_cache(self) -> None:
        archive.remove(str(self._cache))

    def bytes_read(self) -> int:
        """How much rclone has read, which grows while it uploads."""
        with contextlib.suppress(OSError):
            return int(Path(f"/proc/{self._pid()}/io").read_text().split()[1])
        return 0

    def errors(self) -> int:
        """A number that grows whenever rclone reports an error."""
        with contextlib.suppress(OSError):
            return self._log.stat().st_size
        return 0

    def last_error(self) -> str:
        with contextlib.suppress(OSError, IndexError), self._log.open("rb") as log:
            log.seek(max(self.errors() - 4096, 0))
            line = log.read().decode(errors="replace").strip().splitlines()[-1]
            return re.sub(r"^[\d/]+ [\d:]+ \w+ *: ", "", line)[:600]
        return ""

    def _pid(self) -> int | None:
        pid = (layout.read(self._record) or {}).get("pid")
        with contextlib.suppress(OSError):
            if bytes(self._point) in Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0"):
                return pid
        return None

    def _signal(self, number: signal.Signals) -> None:
        if pid := self._pid():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)

    def _is_mounted(self) -> bool:
        # Asking the folder itself would hang while the bucket does not answer.
        point = self._point.parent.resolve() / self._point.name
        escaped = re.sub(rb"[ \t\n\\]", lambda found: b"\\%03o" % ord(found[0]), bytes(point))
        return b" %s fuse" % escaped in Path("/proc/self/mounts").read_bytes()
