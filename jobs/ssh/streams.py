"""Progress notes and replies for transfers between the worker and a machine."""

import time
from typing import IO, Any

from ..runner import RunnerContext
from ..supervisor import protocol
from ..supervisor.locations import amount
from .channel import Channel

_PROGRESS_EVERY = 10


def read_answer(channel: Channel) -> dict[str, Any]:
    channel.sink.flush()
    return protocol.read_json(channel.source)


class Metered:
    """Shows how far a long transfer has come."""

    def __init__(self, inner: IO[bytes], context: RunnerContext, doing: str, total: int) -> None:
        self._inner, self._context, self._doing, self._total = inner, context, doing, total
        self._done, self._shown = 0, time.monotonic()

    @property
    def stream(self) -> IO[bytes]:
        return self  # pyright: ignore[reportReturnType]

    def read(self, size: int) -> bytes:
        self._count(size)
        return self._inner.read(size)

    def write(self, data: bytes) -> int:
        self._count(len(data))
        return self._inner.write(data)

    def _count(self, size: int) -> None:
        self._done += size
        if time.monotonic() - self._shown > _PROGRESS_EVERY:
            self._shown = time.monotonic()
            done = amount(min(self._done, self._total))
            self._context.note(f"{self._doing}: {done} of {amount(self._total)}")
