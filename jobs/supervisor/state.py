"""What the supervisor tells the worker, now or whenever one comes."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Mapping
from typing import Any

from .host import boot_id
from .layout import JobFolder
from .masking import Masker

_NOTES_KEPT = 50
_RESERVE = 1 << 20


def recovery_follows(ending: Mapping[str, Any]) -> bool:
    """Then only the checkpoint is saved: the next attempt is waiting, and makes the outputs."""
    return ending["by"] == "preempted" or ending["reason"] == "recovery"


class State:
    """Holds the job's state in its folder, under these keys:

    phase       preparing, setup, waiting (for the other nodes), run, saving, done
    ending      {by, step, code, reason, cause, unflushed}, once the job's processes are gone
    snapshot    the id of the newest snapshot taken
    save_error  why the results are not in the bucket yet
    notes       [number, "note" or "warn", text]
    """

    def __init__(self, folder: JobFolder, masker: Masker) -> None:
        self._folder, self._masker, self._lock = folder, masker, threading.RLock()
        self.earlier = folder.get("state")
        self.values: dict[str, Any] = self.earlier or {
            "version": 1,
            "boot": boot_id(),
            "phase": "preparing",
            "notes": [],
        }
        # A job that fills the disk must not keep its own end from being recorded.
        self._reserve = folder.path / "reserve"
        with contextlib.suppress(OSError):
            self._reserve.write_bytes(bytes(_RESERVE))
        self.update()

    def update(self, **values: Any) -> None:
        with self._lock:
            self.values.update(values)
            try:
                self._folder.set("state", self.values)
            except OSError:
                if self.values.get("ending"):
                    self._reserve.unlink(missing_ok=True)
                    self._folder.set("state", self.values)

    def note(self, text: str, level: str = "note") -> None:
        with self._lock:
            notes = self.values["notes"]
            number = notes[-1][0] + 1 if notes else 1
            self.update(notes=[*notes, [number, level, self.masked(text)]][-_NOTES_KEPT:])

    def masked(self, text: str) -> str:
        return self._masker.text(text)

    def warn(self, text: str) -> None:
        self.note(text, "warn")
