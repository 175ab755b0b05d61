"""Stores a run's warnings in the ledger, for its summary."""

import contextlib
import threading
from collections.abc import Iterable

from ..ledger.database import LedgerError
from ..ledger.queries import Ledger, run_owner
from .listeners import Listener

MOST_WARNINGS = 200


class WarningRecorder(Listener):
    """Records each distinct warning once, in order."""

    def __init__(self, ledger: Ledger, run_id: str) -> None:
        self._ledger, self._owner = ledger, run_owner(run_id)
        self._lock = threading.Lock()

    def warn(self, text: str) -> None:
        with self._lock:
            known = self._ledger.fact(self._owner, "warnings") or []
            if text not in known and len(known) < MOST_WARNINGS:
                self._ledger.db.write(
                    self._ledger.db.fact_update(self._owner, "warnings", [*known, text])
                )


def record_warnings(ledger: Ledger, run_id: str, warnings: Iterable[str]) -> None:
    """Store the warnings of a run that has just begun.

    A `LedgerError` is ignored, because the caller must still get the run in order to release it.
    """
    recorder = WarningRecorder(ledger, run_id)
    for text in warnings:
        with contextlib.suppress(LedgerError):
            recorder.warn(text)
