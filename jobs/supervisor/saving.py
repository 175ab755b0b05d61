"""Saves what the job makes, while it runs and when it has ended."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Mapping
from typing import Any

from . import layout
from .buckets import Buckets
from .camera import Camera
from .places import StorageError
from .state import State, recovery_follows


class Saver:
    """With a bucket it uploads. Otherwise it holds each snapshot until the worker has pulled it."""

    def __init__(
        self, job: Mapping[str, Any], folder: layout.JobFolder, state: State, buckets: Buckets
    ) -> None:
        self._job, self._folder, self._state, self._buckets = job, folder, state, buckets
        self._every = job["checkpoint_every"]
        self._over = threading.Event()
        self._threads: list[threading.Thread] = []
        self._failing: set[str] = set()
        self._camera = None
        if job["checkpoints"]:
            watched = layout.workdir() / job["checkpoints"]
            self._camera = Camera(folder, watched, job["attempt"], self._every, state.warn)

    def begin(self) -> None:
        if self._camera:
            self._spawn("the checkpoint", self._next_snapshot)
        if self._job["storage"] and self._job["outputs_as_it_runs"]:
            self._spawn("the outputs", self._buckets.save_outputs)

    def hold(self) -> None:
        """Takes no more snapshots: once the job is told to stop, stillness proves nothing."""
        self._over.set()

    def last_snapshot(self, cut_off: float | None, survived_to: float, recovering: bool) -> None:
        """`cut_off` is when a signal ended the job; a write after `survived_to` was its answer."""
        self.hold()
        for thread in self._threads:
            thread.join()
        if not (camera := self._camera):
            return
        try:
            written = camera.last_write()
            torn = cut_off is not None and cut_off - camera.quiet < written <= survived_to
            # A doubtful snapshot is better than none only if a person decides what comes next.
            if torn and (camera.latest or self._job["attempt"] > 1 or recovering):
                self._state.note("The job may have been cut off in a save, which is not kept.")
            elif manifest := camera.now():
                self._state.update(snapshot=manifest["id"])
        except OSError as error:
            self._state.warn(f"Could not take a last snapshot: {error}")

    def finish(self, ending: Mapping[str, Any]) -> None:
        """Tries until it works, since the machine holds the only copy."""
        delay = 1.0
        # A job that was never set up has nothing to save, and the bucket may be why.
        while self._job["storage"] and ending["step"]:
            try:
                self._upload_snapshot()
                if not recovery_follows(ending):
                    self._buckets.save_outputs()
                self._buckets.save_record({"version": 1, "ending": ending})
                return
            except (StorageError, OSError) as error:
                self._state.update(save_error=self._state.masked(str(error)))
                if self._folder.get("stop") == "superseded":
                    return
                time.sleep(delay)
                delay = min(delay * 2, 10)

    def _spawn(self, what: str, work: Callable[[], None]) -> None:
        def repeat() -> None:
            while not self._over.is_set():
                began = time.monotonic()
                try:
                    work()
                except (StorageError, OSError) as error:
                    if what not in self._failing and not self._over.is_set():
                        self._state.warn(f"Could not save {what}, and will keep trying: {error}")
                    self._failing.add(what)
                    self._over.wait(min(max(self._every, 1), 10))
                    continue
                if what in self._failing:
                    self._failing.discard(what)
                    self._state.note(f"Saving {what} works again.")
                self._over.wait(max(self._every - (time.monotonic() - began), self._every / 2))

        self._threads.append(threading.Thread(target=repeat, daemon=True))
        self._threads[-1].start()

    def _next_snapshot(self) -> None:
        assert self._camera
        self._upload_snapshot()
        # Replacing a snapshot that is still being pulled could starve a slow link of them all.
        while self._unsaved() and not self._over.wait(0.1):
            pass
        if manifest := self._camera.when_still(self._over):
            self._state.update(snapshot=manifest["id"])
            self._upload_snapshot()

    def _unsaved(self) -> bool:
        latest = self._camera and self._camera.latest
        return bool(latest and latest["id"] != self._folder.get("saved"))

    def _upload_snapshot(self) -> None:
        if self._job["storage"] and self._unsaved():
            assert self._camera and self._camera.latest
            self._buckets.save_snapshot(self._camera.latest)
            self._folder.set("saved", self._camera.latest["id"])
