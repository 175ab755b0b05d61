"""The pipes and terminals between an SSH session and its command."""

import asyncio
import contextlib
import os
import termios
from collections.abc import Callable

from .event_loop import loop

CHUNK = 256 * 1024


class Stream:
    """One end of a pipe or a terminal, without blocking the loop."""

    def __init__(self, fd: int) -> None:
        self.fd = fd
        os.set_blocking(fd, False)

    async def read(self) -> bytes:
        while True:
            # Waiting first lets other sessions run, however fast this command writes.
            await self._ready(loop().add_reader, loop().remove_reader)
            with contextlib.suppress(BlockingIOError):
                return os.read(self.fd, CHUNK)

    async def write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            try:
                rest = rest[os.write(self.fd, rest) :]
            except BlockingIOError:
                await self._ready(loop().add_writer, loop().remove_writer)

    def close(self) -> None:
        if self.fd >= 0:
            loop().remove_reader(self.fd)
            loop().remove_writer(self.fd)
            os.close(self.fd)
            self.fd = -1

    async def _ready(self, add: Callable[..., object], remove: Callable[[int], object]) -> None:
        ready = asyncio.Event()
        add(self.fd, ready.set)
        try:
            await ready.wait()
        finally:
            # Once closed, the number may belong to another stream.
            if self.fd >= 0:
                remove(self.fd)


def pipes() -> tuple[list[int], list[int]]:
    """Our ends and the command's ends of its input, output and errors."""
    stdin, stdout, stderr = os.pipe(), os.pipe(), os.pipe()
    return [stdin[1], stdout[0], stderr[0]], [stdin[0], stdout[1], stderr[1]]


def terminal(width: int, height: int) -> tuple[list[int], list[int]]:
    """The same as `pipes`, for a terminal. Errors arrive with the output."""
    ours, theirs = os.openpty()
    termios.tcsetwinsize(ours, (height or 24, width or 80))
    return [ours, os.dup(ours)], [theirs] * 3
