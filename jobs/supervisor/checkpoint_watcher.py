"""Takes snapshots of the checkpoint folder between the job's saves."""

from __future__ import annotations

import hashlib
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

from . import archive, evidence
from .last_save import JobEnd, Verdict, judge
from .layout import JobFolder
from .snapshots import Manifest, blobs_of, new_manifest
from .threads import side_by_side
from .view import View, Viewer

_LONGEST_QUIET, _SHORTEST_QUIET = 2.0, 0.02
_LONGEST_WATCH = 20.0
_TRACK_EVERY = 0.25
# A shutdown may signal the job this long before the supervisor notes the time.
_SIGNAL_LAG = 0.1


class CheckpointWatcher:
    """Copies what changed into the job's `blobs`, and leaves the manifest in `snapshot`."""

    def __init__(
        self,
        folder: JobFolder,
        watched: Path,
        attempt: int,
        every: float,
        warn: Callable[[str], None],
        job_pids: Callable[[], Iterable[int]],
    ) -> None:
        self._folder, self._watched, self._attempt = folder, watched, attempt
        self._every, self._warn = every, warn
        self._viewer, self._looking = Viewer(watched, job_pids, warn), threading.Lock()
        self._views: deque[tuple[float, View]] = deque(maxlen=8)
        """Each with the time until which a signal could have prompted a write that it shows."""
        self._before = View(0.0, {}, 0.0, frozenset(), frozenset(), frozenset())
        self._taken: dict[str, Any] = {}
        self._given: dict[str, Any] | None = None
        self._digests: dict[str, tuple[list[int], str]] = {}
        self._quiet = self._short_quiet = min(_LONGEST_QUIET, every / 2)
        """How long the folder must have been still: longer than a pause within one save."""
        self._warned_of_doubt = False
        self.latest: Manifest | None = folder.get("snapshot")

    def begin(self, is_saved: bool = False) -> None:
        """Records what the command is given.

        It is not saved again after a recovery or an earlier command, or with `is_saved`.
        """
        self._before = self._look()
        self._given = self._before.signatures(logs=False)
        if is_saved or self._attempt > 1 or self.latest:
            self._taken = self._before.signatures()
        if self.latest:  # a save that an earlier command tore is still in the folder
            self._folder.set("doubt", self.latest.get("lost") or self.latest.get("doubt"))

    def observe(self, lag: float = 0.0) -> None:
        """Remembers the folder as it is now, for judging it once the job has ended."""
        view = self._look()
        self._views.append((max(view.at, view.last_write + lag), view))

    def track(self, over: threading.Event) -> None:
        """Observes the folder until `over`, since a shutdown or a crash gives no warning."""
        while True:
            began = time.thread_time()
            self.observe(_SIGNAL_LAG)
            if over.wait(max(_TRACK_EVERY, (time.thread_time() - began) * 50)):
                return

    def when_still(self, over: threading.Event) -> Manifest | None:
        """Waits for a change, then for the end of the save. None if `over` is set first."""
        watch = min(max(self._every, 2), _LONGEST_WATCH)
        since = window = time.monotonic()
        longest, warned = 0.0, self._warned_of_doubt
        while not over.is_set():
            began = time.monotonic()
            view = self._finished_part()
            rest = max(0.02, self._short_quiet / 5, (time.monotonic() - began) * 10)
            if view.signatures() == self._taken:
                since = window = began
                over.wait(max(rest, min(self._every / 2, 1)))
                continue
            still = abs(view.at - view.last_write)
            sign = evidence.suspicion(view, self._before, self._quiet)
            # A sign that never goes away, such as an open database, must not stop all snapshots.
            overdue = began - since > evidence.LONG_PAUSE
            if still >= self._short_quiet and not evidence.torn(view) and (overdue or not sign):
                doubt = sign or self._doubt_of_pause(view, still)
                if manifest := self._take(view, doubt, over):
                    self._warn_once(doubt)
                    return manifest
            longest = max(longest, still)
            if began - window > watch:
                # This job saves more often than expected. Its longest pauses lie between saves.
                self._short_quiet = min(self._quiet, max(_SHORTEST_QUIET, longest * 0.6))
                window, longest = began, 0.0
            if not warned and began - since > 2 * watch + self._every:
                warned = True
                why = evidence.torn(view) or sign or "it never held still for long enough"
                self._warn(
                    f"No snapshot can be had of {self._watched.name} so far: {why}. "
                    "Save less often, and keep other files out of that folder."
                )
            over.wait(rest)
        return None

    def last_look(self, end: JobEnd) -> tuple[View, Verdict, str | None]:
        """Returns what to copy after the job's end, whether it is whole, and what is left out."""
        views, view = [(0.0, self._before), *self._views], self._look()
        state = view.signatures(logs=False)
        if state == self._given:
            return view, Verdict(), None
        if end.code == 0 and not end.told:
            # Only what the job left running can have been in a save.
            _, seen = views[-1]
            if not seen.writing and seen.signatures(logs=False) == state:
                return view, Verdict(), None
            end = end._replace(at=seen.at, told=True)
        else:
            seen = next(each for until, each in reversed(views) if until <= end.at)
        view, left_out = evidence.finished_part(view, self._before)
        if left_out:
            seen = seen.without(lambda name: name not in view.entries)._replace(changed_at=0.0)
        lost = f"{left_out[0]} was unfinished" if left_out else None
        return view, judge(view, seen, self._before, end, self._quiet), lost

    def is_new(self, view: View) -> bool:
        return view.signatures() != self._taken

    def now(self, view: View, doubt: str | None) -> Manifest | None:
        """Copies the folder of a job that has ended. None if there is nothing to copy."""
        return self._take(view, doubt, None)

    def record_loss(self, why: str) -> Manifest:
        """Issues the latest snapshot again, or an empty one, with word of a save that is lost."""
        fresh = self._next_manifest({})
        return self._publish({**(self.latest or fresh), "id": fresh["id"], "lost": why})

    def _look(self) -> View:
        with self._looking:
            return self._viewer.look()

    def _finished_part(self) -> View:
        return evidence.finished_part(self._look(), self._before)[0]

    def _doubt_of_pause(self, view: View, still: float) -> str | None:
        # A short pause counts if the writes before it were much closer together.
        if still >= min(self._quiet, 5 * evidence.write_span(view, self._quiet)):
            return None
        if evidence.proven(view, self._before, self._quiet):
            return None
        return "the job wrote without a clear pause between saves"

    def _warn_once(self, doubt: str | None) -> None:
        if doubt and not self._warned_of_doubt:
            self._warned_of_doubt = True
            self._warn(
                f"Snapshots of {self._watched.name} may be torn: {doubt}. "
                "Save less often, or write each save elsewhere and rename it into place."
            )

    def _take(self, view: View, doubt: str | None, over: threading.Event | None) -> Manifest | None:
        if "" in view.entries:
            raise NotADirectoryError(f"{self._watched.name} is a file. Name a folder instead")
        anything = any(entry.is_file for entry in view.entries.values())
        if not anything or (self._before.files and not view.files):
            # A job that clears the folder before it saves must not wipe out the last snapshot.
            self._taken = view.signatures()
            return None
        state = view.signatures(logs=False)
        try:
            self._copy_changed(view, over)
            entries = {name: self._describe(entry) for name, entry in view.entries.items()}
            if over and self._finished_part().signatures(logs=False) != state:
                return None
            if state == self._given:
                doubt = self._folder.get("doubt")
            if view.incomplete and not doubt:
                doubt = f"{min(view.incomplete)} was incomplete"
            self._taken = view.signatures()
            if not doubt or view.at - view.last_write >= self._quiet:
                self._before = view
            return self._publish(self._next_manifest(entries, doubt))
        except (FileNotFoundError, InterruptedError):
            return None
        finally:
            self._delete_unused_blobs()

    def _next_manifest(self, entries: dict[str, Any], doubt: str | None = None) -> Manifest:
        number = int(self.latest["id"].partition("-")[2]) + 1 if self.latest else 1
        return new_manifest(self._attempt, number, entries, doubt)

    def _publish(self, manifest: Manifest) -> Manifest:
        self._folder.set("snapshot", manifest)
        self.latest = manifest
        return manifest

    def _describe(self, entry: archive.Entry) -> dict[str, Any]:
        if not entry.is_file:
            return {} if entry.link is None else {"link": entry.link}
        _, digest = self._digests[entry.name]
        # The copy's size, since a log may have grown meanwhile.
        size = (self._folder.blobs / digest).stat().st_size
        mode, mtime = entry.status.st_mode & 0o777, entry.status.st_mtime_ns
        return {"sha256": digest, "size": size, "mode": mode, "mtime": mtime}

    def _copy_changed(self, view: View, over: threading.Event | None) -> None:
        """Copies several files at once, since the job's next save may be close."""
        copied = {name: signature for name, (signature, _) in self._digests.items()}
        files = (entry for entry in view.entries.values() if entry.is_file)
        changed = [entry for entry in files if copied.get(entry.name) != entry.signature]
        self._folder.blobs.mkdir(exist_ok=True)
        side_by_side(partial(self._copy, entry, over) for entry in changed)

    def _copy(self, entry: archive.Entry, over: threading.Event | None) -> None:
        draft, digest = self._folder.blobs / f"draft-{threading.get_ident()}", hashlib.sha256()
        with open(entry.path, "rb") as source, draft.open("wb") as copy:
            while chunk := source.read(archive.CHUNK):
                if over and over.is_set():
                    raise InterruptedError
                digest.update(chunk)
                copy.write(chunk)
        os.replace(draft, self._folder.blobs / digest.hexdigest())
        self._digests[entry.name] = (entry.signature, digest.hexdigest())

    def _delete_unused_blobs(self) -> None:
        """Keeps the latest snapshot's copies, and those that the next try can still use."""
        current = self._look().signatures()
        self._digests = {k: v for k, v in self._digests.items() if current.get(k) == v[0]}
        needed = {digest for _, digest in self._digests.values()}
        needed |= set(blobs_of(self.latest) if self.latest else ())
        for path in self._folder.blobs.glob("*"):
            if path.name not in needed:
                path.unlink()
