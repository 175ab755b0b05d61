"""Listens on an address, and serves a web application from a thread."""

import contextlib
import socket
import threading
from collections.abc import Iterator

import uvicorn
from starlette.applications import Starlette

from ..spec.errors import SpecError

_LOOPBACK = "127.0.0.1"


def listen(address: str | None, usual_port: int, option: str = "--listen") -> socket.socket:
    """Listen on PORT or HOST:PORT. The default is the usual port on loopback, or else any."""
    if address is None:
        try:
            return socket.create_server((_LOOPBACK, usual_port))
        except OSError:
            return socket.create_server((_LOOPBACK, 0))
    host, _, port = address.rpartition(":")
    host = host.strip("[]") or _LOOPBACK
    if not port.isdecimal() or int(port) > 65535:
        example = f"{_LOOPBACK}:{usual_port}"
        raise SpecError(f"{option}: {address!r} has no port. Write it like {example}.")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, int(port)), family=family)
    except OSError as error:
        raise SpecError(f"{option}: cannot use {address}: {error}. Choose another.") from None


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = socket.gethostname() if host in ("0.0.0.0", "::") else host
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"


def answer_at_once(listener: socket.socket) -> None:
    """Turn Nagle's algorithm off. asyncio leaves it on for this socket, at 40 ms a reply."""
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


@contextlib.contextmanager
def serving(app: Starlette, listener: socket.socket) -> Iterator[None]:
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,  # a URL may hold a token
        lifespan="off",
        timeout_graceful_shutdown=3,
    )
    server = uvicorn.Server(config)
    answer_at_once(listener)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join(5)
