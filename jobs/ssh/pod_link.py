"""Runs commands in a pod, over the WebSocket of Kubernetes' exec.

Each message starts with the number of its stream. The official client can neither send binary
data at a bounded rate nor be used from two threads, so only its credentials are taken.
"""

import asyncio
import collections
import contextlib
import json
import shlex
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import InvalidStatus, WebSocketException
from websockets.typing import Subprotocol

from ...infra.errors import AuthError
from ...infra.fleet import ExecRequest
from ..supervisor.archive import CHUNK
from .channel import (
    WINDOW,
    Channel,
    ConnectionLostError,
    Link,
    Process,
    Stream,
    Terminal,
    soon,
    wait,
)

_STDIN, _STDOUT, _STDERR, _STATUS, _RESIZE, _CLOSE = (bytes([n]) for n in (0, 1, 2, 3, 4, 255))
# Only the first can end stdin. Clusters have it since 1.30.
_PROTOCOLS = [Subprotocol("v5.channel.k8s.io"), Subprotocol("v4.channel.k8s.io")]
# GKE mounts the driver here, where only images that are built on CUDA's look for it.
_DRIVER = (
    'if [ -d /usr/local/nvidia/bin ]; then PATH="$PATH:/usr/local/nvidia/bin"; '
    'export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}/usr/local/nvidia/lib64"; fi'
)
# Prints one byte once it has connected. Unlike a port-forward, it needs no further permission.
_RELAY = """\
import os, socket, sys, threading
try:
    far = socket.create_connection((sys.argv[1], int(sys.argv[2])))
except OSError as error:
    sys.exit(str(error))
def send():
    while data := os.read(0, 65536):
        far.sendall(data)
    far.shutdown(socket.SHUT_WR)
threading.Thread(target=send, daemon=True).start()
data = b"."
while data:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()
    data = far.recv(65536)
"""


class PodLink(Link):
    """Each command has a connection of its own."""

    def __init__(
        self,
        request: Callable[[Sequence[str], bool], ExecRequest],
        logging_in: Callable[[], contextlib.AbstractContextManager[None]],
    ) -> None:
        """`logging_in` surrounds each connection's start, and decides what its errors mean."""
        self._request, self._logging_in = request, logging_in
        self._running: set[_Exec] = set()

    def start(self, command: str, terminal: Terminal | None = None) -> Process:
        term = f"export TERM={shlex.quote(terminal.kind)}; " if terminal else ""
        words = ["bash", "-c", f"{_DRIVER}; {term}{command}"]

        async def start(request: ExecRequest) -> _Exec:
            process = _Exec(await _open(request), self._running.discard)
            self._running.add(process)
            if terminal:
                process.change_terminal_size(*terminal.size)
            return process

        with self._logging_in():
            return wait(start(self._request(words, terminal is not None)))

    def open_stream(self, host: str, port: int) -> Stream:
        process = self.start(f"exec {shlex.join(['python3', '-ISc', _RELAY, host, str(port)])}")
        if not wait(process.stdout.read(1)):
            raise Channel(process).failure()
        return process.stdout, process.stdin

    def close(self) -> None:
        def close_all() -> None:
            for process in list(self._running):
                process.close()

        soon(close_all)


async def _open(request: ExecRequest) -> ClientConnection:
    named: dict[str, Any] = {"server_hostname": request.server_name} if request.server_name else {}
    try:
        return await connect(
            request.url,
            subprotocols=_PROTOCOLS,
            additional_headers=request.headers,
            ssl=request.tls,
            proxy=request.proxy,
            compression=None,
            open_timeout=30,
            # Also keeps a load balancer from closing the connection of a quiet shell.
            ping_interval=10,
            ping_timeout=60,
            max_size=None,
            **named,
        )
    except InvalidStatus as error:
        code, said = error.response.status_code, bytes(error.response.body).decode(errors="replace")
        with contextlib.suppress(ValueError, KeyError, TypeError):
            said = json.loads(said)["message"]
        text = f"Kubernetes answered {code} to an exec: {said.strip()}"
        if code in (401, 403):
            raise AuthError(f"{text}\nThe role must allow get and create on pods/exec.") from None
        raise ConnectionLostError(text) from None
    except (WebSocketException, EOFError) as error:
        raise ConnectionLostError(str(error)) from error


class _Pipe:
    """Bytes on their way between a command's user and its WebSocket."""

    def __init__(self) -> None:
        self._chunks: collections.deque[bytes] = collections.deque()
        self._size, self._ended = 0, False
        self._changed = asyncio.Event()

    def write(self, data: bytes) -> None:
        if self._ended:
            raise BrokenPipeError
        if data:
            self._chunks.append(data)
            self._size += len(data)
            self._changed.set()

    def write_eof(self) -> None:
        self._ended = True
        self._changed.set()

    async def drain(self) -> None:
        await self._until(lambda: self._size <= WINDOW)

    async def read(self, most: int) -> bytes:
        await self._until(lambda: bool(self._chunks))
        taken = bytearray()
        while self._chunks and len(taken) < most:
            taken += self._chunks.popleft()
        if len(taken) > most:
            self._chunks.appendleft(bytes(taken[most:]))
        self._size -= min(len(taken), most)
        self._changed.set()
        return bytes(taken[:most])

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not (condition() or self._ended):
            self._changed.clear()
            await self._changed.wait()


class _Stdin(_Pipe):
    def __init__(self, close: Callable[[], None]) -> None:
        super().__init__()
        self.close = close


class _Exec:
    def __init__(self, socket: ClientConnection, on_end: Callable[["_Exec"], None]) -> None:
        self._socket, self._on_end = socket, on_end
        self.stdin: Any = _Stdin(self.close)
        self.stdout: Any = _Pipe()
        self.stderr: Any = _Pipe()
        self.returncode: int | None = None
        self._closed = asyncio.Event()
        self._tasks = {asyncio.create_task(work) for work in (self._send(), self._receive())}

    async def wait(self) -> Any:
        while await self.stdout.read(WINDOW):
            pass
        await self._closed.wait()
        return SimpleNamespace(returncode=self.returncode, stderr=await self.stderr.read(WINDOW))

    async def wait_closed(self) -> None:
        await self._closed.wait()

    def change_terminal_size(self, width: int, height: int) -> None:
        async def resize() -> None:
            with contextlib.suppress(WebSocketException):
                await self._socket.send(
                    _RESIZE + json.dumps({"Width": width, "Height": height}).encode()
                )

        self._tasks.add(asyncio.create_task(resize()))

    def close(self) -> None:
        self._socket.transport.abort()
        for pipe in (self.stdin, self.stdout, self.stderr):
            pipe.write_eof()
        self._closed.set()
        self._on_end(self)

    async def _send(self) -> None:
        with contextlib.suppress(WebSocketException):
            while data := await self.stdin.read(CHUNK // 4):
                await self._socket.send(_STDIN + data)
            if self._socket.subprotocol == _PROTOCOLS[0]:
                await self._socket.send(_CLOSE + _STDIN)

    async def _receive(self) -> None:
        pipes = {_STDOUT: self.stdout, _STDERR: self.stderr}
        try:
            with contextlib.suppress(WebSocketException, BrokenPipeError):
                while True:
                    message = await self._socket.recv(decode=False)
                    if pipe := pipes.get(message[:1]):
                        pipe.write(message[1:])
                        await pipe.drain()
                    elif message[:1] == _STATUS and message[1:]:
                        self.returncode = _exit_code(json.loads(message[1:]))
        finally:
            self.close()


def _exit_code(status: dict[str, Any]) -> int | None:
    """None if the command did not run, or its end was not seen."""
    if status.get("status") == "Success":
        return 0
    causes = status.get("details", {}).get("causes", [])
    return next((int(c["message"]) for c in causes if c.get("reason") == "ExitCode"), None)
