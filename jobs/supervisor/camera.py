"""Takes snapshots of the checkpoint folder, at moments when it holds still."""

from __future__ import annotations

import hashlib
import os
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import archive
from .layout import JobFolder
from .snapshots import Manifest, blobs_of, new_manifest

_LONGEST_QUIET, _SHORTEST_QUIET = 2.0, 0.02
_LONGEST_WATCH = 20.0

Listing = dict[str, archive.Entry]


class Camera:
    """Copies what changed into the job's `blobs`, and leaves the manifest in `snapshot`."""

    def __init__(
        self,
        folder: JobFolder,
        watched: Path,
        attempt: int,
        every: float,
        warn: Callable[[str], None],
    ) -> None:
        self._folder, self._watched, self._attempt = folder, watched, attempt
        self._every, self._warn = every, warn
        self._taken: dict[str, Any] = {}
        self._digests: dict[str, tuple[list[int], str]] = {}
        self._usual_quiet = min(_LONGEST_QUIET, every / 2)
        self.quiet = self._usual_quiet
        """How long the folder must have been still: longer than a pause within one save."""
        self.latest: Manifest | None = folder.get("snapshot")

    def when_still(self, over: threading.Event) -> Manifest | None:
        """Waits for a change, then for stillness. None if `over` is set first."""
        watch = min(max(self._every, 2), _LONGEST_WATCH)
        since = window = time.monotonic()
        longest, warned = 0.0, False
        while not over.is_set():
            began = time.monotonic()
            listing = self._list()
            rest = max(0.02, self.quiet / 5, (time.monotonic() - began) * 10)
            if _signatures(listing) == self._taken:
                since = window = began
                over.wait(max(rest, min(self._every / 2, 1)))
                continue
            still = time.time() - self._last_write(listing)
            if abs(still) >= self.quiet and (manifest := self._take(listing, over)):
                return manifest
            longest = max(longest, still)
            if began - window > watch:
                # This job saves more often than expected. Its longest pauses lie between saves.
                self.quiet = min(self._usual_quiet, max(_SHORTEST_QUIET, longest * 0.6))
                window, longest = began, 0.0
            if not warned and began - since > 2 * watch + self._every:
                warned = True
                self._warn(
                    f"No snapshot can be had: {self._watched.name} never holds still for long "
                    "enough to be copied. Save less often, and keep logs out of that folder."
                )
            over.wait(rest)
        return None

    def now(self) -> Manifest | None:
        """For when the job has ended. None if nothing changed."""
        listing = self._list()
        return None if _signatures(listing) == self._taken else self._take(listing, None)

    def last_write(self) -> float:
        return self._last_write(self._list())

    def _list(self) -> Listing:
        return {entry.name: entry for entry in archive.walk(str(self._watched), "", links="all")}

    def _last_write(self, listing: Listing) -> float:
        # A deletion shows only in its folder's time.
        own = self._watched.stat().st_ctime if self._watched.exists() else 0.0
        return max([own, *(entry.status.st_ctime for entry in listing.values())])

    def _take(self, listing: Listing, over: threading.Event | None) -> Manifest | None:
        if "" in listing:
            raise NotADirectoryError(f"{self._watched.name} is a file. Name a folder instead")
        if not any(entry.is_file for entry in listing.values()):
            # A job that clears the folder before it saves must not wipe out the last snapshot.
            self._taken = _signatures(listing)
            return None
        try:
            entries = {name: self._describe(entry, over) for name, entry in listing.items()}
            if _signatures(self._list()) != _signatures(listing):
                return None
            self._taken = _signatures(listing)
            number = int(self.latest["id"].partition("-")[2]) + 1 if self.latest else 1
            self.latest = new_manifest(self._attempt, number, entries)
            self._folder.set("snapshot", self.latest)
            return self.latest
        except (FileNotFoundError, InterruptedError):
            return None
        finally:
            self._tidy()

    def _describe(self, entry: archive.Entry, over: threading.Event | None) -> dict[str, Any]:
        if not entry.is_file:
            return {} if entry.link is None else {"link": entry.link}
        signature, digest = self._digests.get(entry.name, (None, ""))
        if signature != entry.signature:
            digest = self._copy(entry, over)
        status = entry.status
        mode, mtime = status.st_mode & 0o777, status.st_mtime_ns
        return {"sha256": digest, "size": status.st_size, "mode": mode, "mtime": mtime}

    def _copy(self, entry: archive.Entry, over: threading.Event | None) -> str:
        self._folder.blobs.mkdir(exist_ok=True)
        draft, digest = self._folder.blobs / "draft", hashlib.sha256()
        with open(entry.path, "rb") as source, draft.open("wb") as copy:
            while chunk := source.read(archive.CHUNK):
                if over and over.is_set():
                    raise InterruptedError
                digest.update(chunk)
                copy.write(chunk)
        os.replace(draft, self._folder.blobs / digest.hexdigest())
        self._digests[entry.name] = (entry.signature, digest.hexdigest())
        return digest.hexdigest()

    def _tidy(self) -> None:
        """Keeps the latest snapshot's copies, and those that the next try can still use."""
        current = _signatures(self._list())
        self._digests = {k: v for k, v in self._digests.items() if current.get(k) == v[0]}
        needed = {digest for _, digest in self._digests.values()}
        needed |= set(blobs_of(self.latest) if self.latest else ())
        for path in self._folder.blobs.glob("*"):
            if path.name not in needed:
                path.unlink()


def _signatures(listing: Listing) -> dict[str, Any]:
    return {name: entry.signature for name, entry in listing.items()}
