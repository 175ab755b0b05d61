"""Commands on a machine or in a pod, for threads that block. They share one event loop."""

import asyncio
import concurrent.futures
import contextlib
import functools
import io
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Iterator
from typing import IO, Any, NamedTuple, Protocol, TypeVar

import asyncssh

from ..supervisor.archive import CHUNK
from .parallel import check_abort

T = TypeVar("T")
WINDOW = 4 * CHUNK
"""Bytes that may be on their way before a sender has to wait."""
_loop_lock = threading.Lock()

Stream = tuple[Any, Any]
"""A reader and a writer of bytes, as asyncio has them."""


class ConnectionLostError(Exception):
    """The connection failed. Whether the machine is still there is for its cloud to say."""


class HostKeyError(ConnectionLostError):
    pass


class RemoteError(Exception):
    """The command failed on the machine."""


class Terminal(NamedTuple):
    kind: str
    size: tuple[int, int]
    """Columns and lines."""


class Process(Protocol):
    """A command that runs, as asyncssh presents one. Use it only within the loop."""

    stdin: Any
    stdout: Any
    stderr: Any
    returncode: int | None
    """None until it has ended, and for good if the connection went first."""

    async def wait(self) -> Any:
        """Reads all output, and returns an object that has `returncode` and `stderr`."""

    async def wait_closed(self) -> None: ...

    def change_terminal_size(self, width: int, height: int) -> None: ...

    def close(self) -> None: ...


class Link(ABC):
    """The way to one machine or pod."""

    @abstractmethod
    def start(self, command: str, terminal: Terminal | None = None) -> Process:
        """Starts a line of shell."""

    @abstractmethod
    def open_stream(self, host: str, port: int) -> Stream:
        """Connects to a port as the machine sees it. Raises `RemoteError` if it cannot."""

    @abstractmethod
    def close(self) -> None: ...

    @contextlib.contextmanager
    def command(self, command: str) -> Iterator["Channel"]:
        """Runs a command. An early end raises `RemoteError` or `ConnectionLostError`."""
        channel = Channel(self.start(command))
        try:
            yield channel
        except (EOFError, BrokenPipeError) as error:
            raise channel.failure() from error
        finally:
            channel.close()


class Channel:
    def __init__(self, process: Process) -> None:
        self._process = process
        self._raw = _Streams(process), _Streams(process)
        self.source: IO[bytes] = io.BufferedReader(self._raw[0], CHUNK)
        self.sink: IO[bytes] = io.BufferedWriter(self._raw[1], CHUNK)

    def post(self, data: bytes) -> None:
        """Sends without waiting, from any thread. Lost if the channel has closed."""

        def write() -> None:
            with contextlib.suppress(OSError, asyncssh.Error):
                self._process.stdin.write(data)

        soon(write)

    def finish(self) -> None:
        """Waits for the command to end, and raises if it failed."""
        self.source.read()
        wait(self._process.wait_closed())
        if self._process.returncode != 0:
            raise self.failure()

    def failure(self) -> Exception:
        done = wait(asyncio.wait_for(self._process.wait(), 30))
        # A command killed by a signal was most likely on a machine that is shutting down.
        if done.returncode is None or not 0 < done.returncode < 128:
            return ConnectionLostError("the connection was lost")
        words = done.stderr if isinstance(done.stderr, bytes) else b""
        said = words.decode(errors="replace").strip()[-2000:]
        return RemoteError(said or f"a command exited {done.returncode}")

    def close(self) -> None:
        for raw in self._raw:
            raw.close()
        soon(self._process.close)


class _Streams(io.RawIOBase):
    def __init__(self, process: Process) -> None:
        self._process, self._unread = process, memoryview(b"")

    def readable(self) -> bool:
        return True

    def writable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._unread:
            # All that has come, since asyncssh reopens its whole window after any read: with
            # small reads, a sender faster than our disk would fill the memory.
            self._unread = memoryview(wait(self._process.stdout.read(4 * WINDOW)))
        size = min(len(buffer), len(self._unread))
        buffer[:size], self._unread = self._unread[:size], self._unread[size:]
        return size

    def write(self, buffer: Any) -> int:
        if not wait(self._send(bytes(buffer))):
            raise BrokenPipeError  # `Link.command` then finds out why the command ended
        return len(buffer)

    async def _send(self, data: bytes) -> bool:
        try:
            await self._process.stdin.drain()
            self._process.stdin.write(data)
        except BrokenPipeError:
            return False
        return True


def wait(work: Coroutine[Any, Any, T]) -> T:
    future = asyncio.run_coroutine_threadsafe(work, _loop())
    try:
        while True:
            check_abort()
            if concurrent.futures.wait([future], 0.2).done:
                return future.result()
    except asyncssh.HostKeyNotVerifiable as error:
        raise HostKeyError("its host key is not the one on record") from error
    except (OSError, asyncssh.Error) as error:
        raise ConnectionLostError(str(error) or "no answer in time") from error
    finally:
        future.cancel()


def soon(work: Callable[[], object]) -> None:
    """Has the connections' loop do this, without waiting for it."""
    _loop().call_soon_threadsafe(work)


def _loop() -> asyncio.AbstractEventLoop:
    with _loop_lock:
        return _started_loop()


@functools.cache
def _started_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="ssh", daemon=True).start()
    return loop
