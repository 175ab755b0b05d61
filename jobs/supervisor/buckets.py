"""The machine's own traffic with buckets, which needs no worker."""

from __future__ import annotations

import hashlib
import io
import itertools
import json
import platform
import shutil
import threading
import time
import zipfile
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from . import layout, locations, snapshots
from .locations import StorageError
from .outputs import upload_outputs, upload_unlisted_if_due
from .programs import Pause
from .rclone import Bucket, open_bucket
from .snapshots import Manifest, Snapshots
from .state import State


class Buckets:
    def __init__(self, job: Mapping[str, Any], folder: layout.JobFolder, state: State) -> None:
        self._job, self._folder, self._state = job, folder, state
        self.abort = threading.Event()
        self._installing = threading.Lock()

    def check_storage(self, pause: Pause) -> None:
        if self._job["storage"]:
            self.with_retries(lambda: locations.check_writable(self._run()), pause)

    def downloads(self, pause: Pause) -> list[Callable[[], None]]:
        """Returns the work that brings the inputs and the last checkpoint, in independent parts."""
        job = self._job
        works: list[tuple[str, Callable[[], None]]] = [
            (name, partial(self._download, name, address))
            for name, address in job["inputs"].items()
        ]
        if job["restore"] and not self._folder.get("restored"):
            works.append((job["checkpoints"], self._restore))

        def in_order(chosen: Sequence[tuple[str, Callable[[], None]]]) -> None:
            for _, work in chosen:
                self.with_retries(work, pause)

        # Where one path is inside another, the later one wins.
        if _overlap([path for path, _ in works]):
            return [partial(in_order, works)]
        return [partial(in_order, [each]) for each in works]

    def save_snapshot(self, manifest: Manifest) -> None:
        store = Snapshots(locations.checkpoints_of(self._run(), self._job["rank"]))
        blobs = self._folder.blobs
        store.save(manifest, lambda names: store.blobs.upload({n: str(blobs / n) for n in names}))

    def save_outputs(self) -> None:
        upload_outputs(self._job, self._folder, self._run())

    def save_unlisted(self) -> None:
        upload_unlisted_if_due(self._job, self._folder, self._run())

    def save_record(self, result: Mapping[str, Any]) -> None:
        job = self._job
        record = locations.record_of(self._run(), job["attempt"], self._folder.command, job["rank"])
        record.upload({"log": str(self._folder.log)})
        record.write("result.json", json.dumps(result).encode())

    def _run(self) -> Bucket:
        return self.open(self._job["storage"])

    def open(self, address: Mapping[str, Any]) -> Bucket:
        with self._installing:
            program = rclone_program(self._job["rclone"])
        return open_bucket(address, program, progress=self._state.note, abort=self.abort)

    def with_retries(self, work: Callable[[], None], pause: Pause) -> None:
        # Refusals too: a new service account's permissions take minutes to reach the bucket.
        delay, deadline = 1, None
        while True:
            try:
                return work()
            except StorageError as error:
                pause(0)
                if deadline is None:
                    deadline = time.monotonic() + self._job["access_patience"]
                    self._state.note(f"Trying again: {error}")
                elif time.monotonic() > deadline:
                    raise
            pause(delay)
            delay = min(delay * 2, 15)

    def _download(self, name: str, address: Mapping[str, Any]) -> None:
        source = self.open(address)
        if not (sizes := source.sizes()):
            raise StorageError(f"inputs.{name}: there is nothing at {source.url}.")
        began = time.monotonic()
        source.download(str(layout.workdir() / name))
        size, seconds = locations.amount(sum(sizes.values())), time.monotonic() - began
        self._state.note(f"Copied {source.url} to {name}: {size} in {seconds:.0f} s.")

    def _restore(self) -> None:
        def unpack(source: Snapshots, manifest: Manifest) -> None:
            source.blobs.download(str(self._folder.blobs), snapshots.blobs_of(manifest))
            folder = layout.workdir() / self._job["checkpoints"]
            snapshots.unpack(manifest, self._folder.blobs, folder)
            self._folder.set("doubt", manifest.get("doubt"))

        runs = map(self.open, self._job["restore"])
        sources = [Snapshots(locations.checkpoints_of(run, self._job["rank"])) for run in runs]
        if report := snapshots.restore_first(sources, unpack, self._state.warn):
            self._folder.set("restored", True)
            self._state.note(report)
        elif self._job["if_no_snapshot"]:
            self._state.warn(self._job["if_no_snapshot"])


def _overlap(paths: Sequence[str]) -> bool:
    real = [(layout.workdir() / path).resolve() for path in paths]
    return any(a.is_relative_to(b) for a, b in itertools.permutations(real, 2))


def rclone_program(release: Mapping[str, Any]) -> str:
    own = shutil.which("rclone") if release["prefers_own"] else None
    return release["path"] or own or install_rclone(release)


def install_rclone(release: Mapping[str, Any]) -> str:
    import http.client
    import urllib.request

    program = layout.base() / f"rclone-{release['version']}"
    if program.exists():
        return str(program)
    if not (download := release["downloads"].get(platform.machine())):
        raise StorageError(f"ebbtide has no rclone for {platform.machine()}.")
    try:
        with urllib.request.urlopen(download["url"], timeout=60) as answer:
            data = answer.read()
    except (OSError, http.client.HTTPException) as error:
        raise StorageError(
            f"The machine could not download {download['url']}: {error}. "
            "Buckets need it, so give the subnet a way out to the internet."
        ) from error
    if hashlib.sha256(data).hexdigest() != download["sha256"]:
        raise StorageError(f"{download['url']} does not match its checksum, so it was not run.")
    with zipfile.ZipFile(io.BytesIO(data)) as files, locations.replacing(program) as draft:
        draft.write_bytes(files.read(next(n for n in files.namelist() if n.endswith("/rclone"))))
        draft.chmod(0o755)
    return str(program)
