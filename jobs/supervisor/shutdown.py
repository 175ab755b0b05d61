"""Watches for the machine's end: a preemption notice, and the operating system's shutdown."""

from __future__ import annotations

import math
import signal
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any

from .host import ask_metadata

_POLL = 0.5


class ShutdownWatcher:
    """systemd stops a login session by sending SIGTERM and then SIGHUP to all of its processes.

    The supervisor and the job stay in the session that started them, however they detach.
    In a pod, only the supervisor gets a SIGTERM.
    """

    def __init__(self, notice: Mapping[str, Any] | None, seconds: float) -> None:
        """The power is cut `seconds` after a preemption's shutdown has begun."""
        self._notice, self._seconds = notice, seconds
        # Plain values, because a signal handler must not take a lock.
        self._terminated_at: float | None = None
        self._hung_up = self._warned = False
        self._job_deadline = math.inf

    def start(self) -> None:
        signal.signal(signal.SIGTERM, self._on_terminate)
        signal.signal(signal.SIGHUP, self._on_hangup)
        if self._notice:
            threading.Thread(target=self._poll, args=(self._notice,), daemon=True).start()

    @property
    def begun(self) -> bool:
        return self._terminated_at is not None

    def wait(self, seconds: float) -> bool:
        """Whether the shutdown has begun by the end of this time."""
        return _wait(lambda: self.begun, seconds)

    def preempted(self) -> bool:
        # Without a notice period, the shutdown can come before the next poll.
        return _wait(lambda: self._warned, 2 * _POLL if self.begun and self._notice else 0)

    def signalled_job_at(self) -> float | None:
        """When the shutdown sent the job its SIGTERM. None if that is left to the supervisor."""
        if self._warned and self._notice and not self._notice["seconds"]:
            self.wait(2)
        return self._terminated_at if self.begun and _wait(lambda: self._hung_up, 0.5) else None

    def job_seconds(self) -> float:
        """The time that the job has left to stop in."""
        return self._job_deadline - time.monotonic()

    def _share(self, seconds: float) -> None:
        """Gives the job half of the machine's remaining time. The rest is for the snapshot."""
        self._job_deadline = min(self._job_deadline, time.monotonic() + seconds / 2)

    def _on_terminate(self, *_: object) -> None:
        self._terminated_at = self._terminated_at or time.time()
        self._share(self._seconds)

    def _on_hangup(self, *_: object) -> None:
        self._hung_up = True

    def _poll(self, notice: Mapping[str, Any]) -> None:
        while not _is_given(notice):
            time.sleep(_POLL)
        self._share(notice["seconds"] or self._seconds)
        self._warned = True


def _is_given(notice: Mapping[str, Any]) -> bool:
    return (ask_metadata(notice) or b"").strip() == notice["value"].encode()


def _wait(condition: Callable[[], bool], seconds: float) -> bool:
    give_up = time.monotonic() + seconds
    while not condition() and time.monotonic() < give_up:
        time.sleep(min(seconds / 4, 0.1))
    return condition()
