"""One command's folder in the volume, through which the worker and the driver talk."""

import io
import json
from collections.abc import Callable
from typing import IO, Any

from databricks.sdk import WorkspaceClient

from ...infra.databricks.api import unless_missing
from ...infra.databricks.storage import remove_folder
from ..runner import JobError, Log
from .driver.chunks import ChunkWriter, joined
from .driver.sidecar import FORMAT

Retrier = Callable[[Callable[[], Any]], Any]
"""Calls a function, and retries it on transient errors."""


class Staging:
    def __init__(self, client: WorkspaceClient, folder: str, with_retries: Retrier) -> None:
        self.folder = folder
        self._client = client
        self._with_retries = with_retries
        self._aligned = False

    def make_folders(self, *names: str) -> None:
        for name in names:
            path = f"{self.folder}/{name}"
            self._with_retries(lambda path=path: self._client.files.create_directory(path))

    def put(self, name: str, data: bytes) -> None:
        path = f"{self.folder}/{name}"
        self._with_retries(
            lambda: self._client.files.upload(path, io.BytesIO(data), overwrite=True)
        )

    def put_json(self, name: str, value: dict[str, Any]) -> None:
        self.put(name, json.dumps({"format": FORMAT, **value}).encode())

    def get(self, name: str) -> bytes | None:
        return self._with_retries(lambda: self._download(f"{self.folder}/{name}"))

    def result(self) -> dict[str, Any] | None:
        """Returns the result that the sidecar writes last, or None if there is none yet."""
        data = self.get("result.json")
        result = json.loads(data) if data else None
        if result and result["format"] > FORMAT:
            raise JobError("A newer ebbtide started this job. Upgrade this worker to follow it.")
        return result

    def has_started(self) -> bool:
        """Whether the driver has begun the command, however little of it."""
        return self.get("started") is not None

    def names(self, folder: str) -> list[str]:
        def listed() -> list[str]:
            with unless_missing():
                entries = self._client.files.list_directory_contents(f"{self.folder}/{folder}")
                return [entry.name or "" for entry in entries]
            return []

        return self._with_retries(listed)

    def writer(self, folder: str) -> ChunkWriter:
        return ChunkWriter(lambda part, data: self.put(f"{folder}/{part}", data))

    def reader(self, folder: str, count: int) -> IO[bytes]:
        def read(part: str) -> bytes:
            if (data := self.get(f"{folder}/{part}")) is None:
                raise FileNotFoundError(f"{self.folder}/{folder}/{part} is gone from the volume.")
            return data

        return joined(read, count)

    def copy_log(self, log: Log) -> None:
        """Appends the new pieces of the log. Each is named by its offset, which saves a listing."""
        if not self._aligned and (size := log.size):
            # A kill may have cut the last append short.
            offsets = [int(name) for name in self.names("log") if name.isdecimal()]
            start = max((offset for offset in offsets if offset <= size), default=size)
            if rest := (self.get(f"log/{start}") or b"")[size - start :]:
                log.append(rest)
        self._aligned = True
        while piece := self.get(f"log/{log.size}"):
            log.append(piece)

    def remove(self) -> None:
        self._with_retries(lambda: remove_folder(self._client, self.folder))

    def _download(self, path: str) -> bytes | None:
        with unless_missing():
            contents = self._client.files.download(path).contents
            assert contents
            with contents:
                return b"".join(iter(lambda: contents.read(1 << 20), b""))
        return None
