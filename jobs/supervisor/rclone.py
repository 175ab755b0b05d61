"""A place in a bucket, reached with rclone."""

from __future__ import annotations

import json
import os
import re
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import IO, Any

from .locations import StorageError, amount

_NOT_FOUND = (3, 4)
_FLAGS = [
    "--config=/dev/null",
    "--use-json-log",
    "--retries=1",
    "--low-level-retries=3",
    "--contimeout=15s",
    "--timeout=2m",
    "--transfers=8",
    "--checkers=16",
    "--stats=10s",
    "--stats-log-level=NOTICE",
]
_CAUSES = {
    r"InvalidAccessKeyId|SignatureDoesNotMatch|ExpiredToken|InvalidToken|invalid_grant"
    r"|NotAuthenticated|Invalid Credentials|Error 401": "the credentials are wrong or have expired",
    r"default credentials|failed to (refresh|retrieve).*credentials|can not create client"
    r"|oci config file": "no credentials were found",
    r"NoSuchBucket|BucketNotFound|bucket does not exist": "the bucket does not exist or is hidden",
    r"AccessDenied|Forbidden|NotAuthorized|permission denied|(Error|StatusCode:) 403"
    r"|read-only file system": "permission to {action} is denied",
}


@dataclass(frozen=True)
class Bucket:
    url: str
    remote: str
    """The same place as rclone names it."""
    fix: str
    """What to do about a refusal."""
    program: str
    environment: Mapping[str, str]
    """Holds the configuration, which keeps credentials off the disk and the command line."""
    progress: Callable[[str], None] | None = None
    abort: threading.Event | None = None

    def at(self, name: str) -> Bucket:
        return replace(self, url=f"{self.url}/{name}", remote=f"{self.remote}/{name}")

    def sizes(self) -> dict[str, int]:
        flags = ["--recursive", "--files-only", "--no-modtime", "--no-mimetype", "--fast-list"]
        listing = self._run("read", "lsjson", self.remote, *flags, may_lack=True)
        return {item["Path"]: item["Size"] for item in json.loads(listing or b"[]")}

    def is_empty(self, seconds: float) -> bool:
        """Whether there is nothing here. A listing that takes longer than `seconds` is not."""
        timer = threading.Timer(seconds, (late := threading.Event()).set)
        timer.start()
        try:
            return not replace(self, abort=late)._run("read", "lsf", self.remote, may_lack=True)
        except StorageError:
            if late.is_set():
                return False
            raise
        finally:
            timer.cancel()

    def read(self, name: str) -> bytes | None:
        return self._run("read", "cat", f"{self.remote}/{name}", may_lack=True) or None

    def write(self, name: str, data: bytes) -> None:
        with tempfile.NamedTemporaryFile() as file:
            file.write(data)
            file.flush()
            self._run("write", "copyto", "--no-check-dest", file.name, f"{self.remote}/{name}")

    def delete(self, names: Iterable[str]) -> None:
        if listed := list(names):
            self._run("delete", "delete", self.remote, names=listed, may_lack=True)

    def clear(self) -> None:
        self._run("delete", "delete", self.remote, may_lack=True)

    def move(self, name: str, new_name: str) -> None:
        self._run("write", "move", f"{self.remote}/{name}", f"{self.remote}/{new_name}")

    def upload(self, files: Mapping[str, str]) -> None:
        if not files:
            return
        # A tree of links names any set of files, which rclone's lists, a name to a line, cannot.
        with tempfile.TemporaryDirectory() as tree:
            for name, path in files.items():
                os.makedirs(os.path.dirname(f"{tree}/{name}"), exist_ok=True)
                os.symlink(os.path.abspath(path), f"{tree}/{name}")
            self._run("write", "copy", "--copy-links", tree, self.remote)

    def download(self, path: str, names: Iterable[str] | None = None) -> None:
        path = os.path.abspath(path)
        if names is None:
            self._run("read", "copyto", self.remote, path)
        elif listed := list(names):
            self._run("read", "copy", self.remote, path, names=listed)

    def _run(
        self, action: str, *arguments: str, names: list[str] | None = None, may_lack: bool = False
    ) -> bytes:
        with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as output:
            given.write("".join(f"{name}\n" for name in names or []).encode())
            given.seek(0)
            listed = ["--files-from-raw=-", "--no-traverse"] if names else []
            command = [self.program, *arguments, *listed, *_FLAGS]
            code, errors = self._wait(command, given, output, action)
            if code == 0:
                output.seek(0)
                return output.read()
        if may_lack and code in _NOT_FOUND:
            return b""
        raise self._explain(action, errors or [f"rclone exited {code}"])

    def _wait(
        self, command: list[str], given: IO[bytes], output: IO[bytes], action: str
    ) -> tuple[int, list[str]]:
        errors: list[str] = []
        with subprocess.Popen(
            command, stdin=given, stdout=output, stderr=subprocess.PIPE, env=self.environment
        ) as process:
            reader = threading.Thread(target=self._listen, args=(process.stderr, action, errors))
            reader.start()
            try:
                while reader.is_alive():
                    reader.join(0.2)
                    if self.abort and self.abort.is_set():
                        raise StorageError(f"The transfer with {self.url} was stopped.")
                return process.wait(), errors
            finally:
                process.kill()
                reader.join()

    def _listen(self, stream: IO[bytes], action: str, errors: list[str]) -> None:
        for line in stream:
            try:
                record: dict[str, Any] = dict(json.loads(line))
            except (ValueError, TypeError):
                record = {"msg": line.decode(errors="replace")}
            if not (stats := record.get("stats")):
                errors[4:] = [record.get("msg", "").strip()]
            elif self.progress and stats["totalBytes"] and stats["elapsedTime"] >= 5:
                doing = "Uploading to" if action == "write" else "Downloading"
                done, total, speed = (amount(stats[k]) for k in ("bytes", "totalBytes", "speed"))
                self.progress(f"{doing} {self.url}: {done} of {total}, {speed}/s")

    def _explain(self, action: str, errors: list[str]) -> StorageError:
        for pattern, cause in _CAUSES.items():
            for words in errors:
                if re.search(pattern, words, re.IGNORECASE):
                    message = f"{self.url}: {cause.format(action=action)}. {self.fix}"
                    return StorageError(f"{message}\nrclone said: {words[:600]}")
        return StorageError(f"Could not {action} {self.url}: {errors[-1][:600]}")


def open_bucket(address: Mapping[str, Any], program: str, **options: Any) -> Bucket:
    """Opens the location that the worker has described in `address`."""
    # The user's own rclone settings, such as RCLONE_DRY_RUN, must not change what is saved.
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("RCLONE_")}
    environment = {**inherited, **address["variables"]}
    return Bucket(
        address["url"], address["remote"], address["cure"], program, environment, **options
    )
