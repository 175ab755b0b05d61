"""Keeps a job's log under a cap: its start, a glimpse every minute after that, and its end."""

from __future__ import annotations

import time

_MB = 1_000_000
START_BYTES, GLIMPSES_BYTES, END_BYTES = 80 * _MB, 10 * _MB, 10 * _MB
_GLIMPSE_BYTES, _GLIMPSE_SECONDS = 1000, 60


class LogCap:
    """Filters a stream. What it returns is only ever appended, so readers keep their offsets."""

    def __init__(self) -> None:
        self._room, self._glimpse_room = START_BYTES, GLIMPSES_BYTES
        self._end = bytearray()
        self._held = 0
        self._glimpsed_at = time.monotonic()

    def feed(self, data: bytes) -> bytes:
        start, rest = data[: self._room], data[self._room :]
        self._room -= len(start)
        if not rest:
            return start
        is_first, self._held = not self._held, self._held + len(rest)
        self._end += rest
        del self._end[:-END_BYTES]
        if is_first:
            self._glimpsed_at = time.monotonic()
            return start + b"\n[The log is at its cap. Its end follows when the job ends.]\n"
        return self._glimpse()

    def finish(self) -> bytes:
        if not self._held:
            return b""
        left_out = self._held - len(self._end)
        return b"\n[The end of the log, after %d bytes left out:]\n" % left_out + self._end

    def _glimpse(self) -> bytes:
        if time.monotonic() < self._glimpsed_at + _GLIMPSE_SECONDS:
            return b""
        self._glimpsed_at = time.monotonic()
        glimpse = b"\n[...]" + self._end[-_GLIMPSE_BYTES:]
        self._glimpse_room -= len(glimpse)
        return glimpse if self._glimpse_room >= 0 else b""
