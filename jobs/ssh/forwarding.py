"""Forwards ports of this computer's loopback to a run's machine, whichever that is now."""

import asyncio
import contextlib
import re
import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import asyncssh

from ...infra.errors import CloudError
from ...spec.errors import SpecError
from ..runner import JobError
from .channel import ConnectionLostError, RemoteError, Stream, wait
from .host import Host

_CHUNK = 1 << 16
_FORWARD = re.compile(r"(?:(?:localhost|127\.0\.0\.1):)?(\d{1,5})(?::([\w.-]+))??(?::(\d{1,5}))?")


@dataclass(frozen=True)
class Forward:
    local: int
    """0 takes any port that is free."""
    host: str
    """As the machine sees it."""
    port: int

    @classmethod
    def parse(cls, text: str) -> "Forward":
        """Reads `LOCAL:HOST:PORT`, `LOCAL:PORT` or `PORT`."""
        if (found := _FORWARD.fullmatch(text.strip())) and (found[3] or not found[2]):
            local, port = int(found[1]), int(found[3] or found[1])
            if local < 65536 and 0 < port < 65536:
                return cls(local, found[2] or "localhost", port)
        raise SpecError(
            f"-L: {text!r} is not LOCAL_PORT:HOST:PORT, such as 6006:localhost:6006. "
            "The local port is always on loopback."
        )


class Forwarder:
    """Forwards ports. It logs in when the first client comes, and again after a lost connection."""

    def __init__(self, find_host: Callable[[], Host], warn: Callable[[str], None]) -> None:
        self._find_host, self._warn = find_host, warn
        self._host: Host | None = None
        # Not the loop's own pool, which a login needs and a browser's connections would fill.
        self._opener = ThreadPoolExecutor(1)
        self._servers: list[asyncio.Server] = []
        self._warned: set[Forward] = set()

    def listen(self, forward: Forward) -> int:
        """Returns the local port. Raises OSError if it is taken."""
        listener = socket.create_server(("127.0.0.1", forward.local))

        async def serve(*client: Any) -> None:
            try:
                if remote := await asyncio.wrap_future(self._opener.submit(self._open, forward)):
                    await _join(client, remote)
            finally:
                client[1].close()

        self._servers.append(wait(asyncio.start_server(serve, sock=listener)))
        return listener.getsockname()[1]

    def close(self) -> None:
        async def stop_listening() -> None:
            for server in self._servers:
                server.close()

        wait(stop_listening())
        self._opener.shutdown(wait=False, cancel_futures=True)
        if host := self._host:
            host.close()

    def _open(self, forward: Forward) -> Stream | None:
        try:
            stream = self._connect(forward)
        except (ConnectionLostError, RemoteError, JobError, SpecError, CloudError) as error:
            # A browser tries again every few seconds.
            if forward not in self._warned:
                self._warned.add(forward)
                self._warn(f"Port {forward.port} of the machine does not answer: {error}")
            return None
        self._warned.discard(forward)
        return stream

    def _connect(self, forward: Forward) -> Stream:
        if self._host:
            with contextlib.suppress(ConnectionLostError):
                return self._host.connect().open_stream(forward.host, forward.port)
            self._host.close()
        self._host = None
        self._host = self._find_host()
        return self._host.connect().open_stream(forward.host, forward.port)


async def _join(client: Stream, remote: Stream) -> None:
    """Copies both ways, until both sides have ended or one has failed."""

    async def copy(reader: Any, writer: Any) -> None:
        while data := await reader.read(_CHUNK):
            writer.write(data)
            await writer.drain()
        writer.write_eof()

    with contextlib.suppress(OSError, asyncssh.Error), contextlib.closing(remote[1]):
        await asyncio.gather(copy(client[0], remote[1]), copy(remote[0], client[1]))
