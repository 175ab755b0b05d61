"""An SSH connection for threads that block."""

import asyncio
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import asyncssh

from ...infra.world import JumpHost
from ..supervisor.archive import CHUNK
from .channel import (
    WINDOW,
    ConnectionLostError,
    Link,
    Process,
    RemoteError,
    Stream,
    Terminal,
    soon,
    wait,
)

# AES-GCM runs in hardware, several times faster than the default.
_CIPHERS = "^aes128-gcm@openssh.com,aes256-gcm@openssh.com"


@dataclass(frozen=True)
class Behind:
    """A machine's address as a jump host sees it."""

    jump_host: JumpHost
    address: str


Route = tuple[str, int] | socket.socket | Behind
"""The way to a machine's SSH server: its address and port, an open tunnel, or a jump host."""


class Connection(Link):
    def __init__(self, route: Route, user: str, key: str, trusted: Sequence[str]) -> None:
        """With no `trusted` host keys, any is accepted, and the caller pins `host_key`."""
        keys = [asyncssh.import_public_key(text) for text in trusted]

        way = _way(route)
        self._jump = way.get("tunnel")

        async def connect() -> asyncssh.SSHClientConnection:
            return await asyncssh.connect(
                **way,
                username=user,
                client_keys=[asyncssh.import_private_key(key)],
                known_hosts=(keys, [], []) if keys else None,
                config=None,
                agent_path=None,
                gss_host=None,
                x509_trusted_certs=None,
                preferred_auth="publickey",
                encryption_algs=_CIPHERS,
                compression_algs=["none"],
                connect_timeout=20,
                keepalive_interval=5,
                keepalive_count_max=4,
            )

        try:
            self._connection = wait(connect())
        except BaseException:
            disconnect(self._jump)
            raise
        offered = self._connection.get_server_host_key()
        assert offered
        self.host_key = " ".join(offered.export_public_key().decode().split()[:2])

    def start(self, command: str, terminal: Terminal | None = None) -> Process:
        options: dict[str, Any] = (
            {"term_type": terminal.kind, "term_size": (*terminal.size,)} if terminal else {}
        )

        async def start() -> Any:
            return await self._connection.create_process(
                command, encoding=None, window=WINDOW, max_pktsize=CHUNK // 8, **options
            )

        return wait(start())

    def open_stream(self, host: str, port: int) -> Stream:
        async def connect() -> Stream:
            try:
                return await self._connection.open_connection(host, port)
            except asyncssh.ChannelOpenError as error:
                if self._connection.is_closed():
                    raise
                raise RemoteError(error.reason) from error

        return wait(connect())

    def close(self) -> None:
        disconnect(self._connection)
        disconnect(self._jump)


def require_answer(route: Route) -> None:
    """Raises `ConnectionLostError` unless an SSH server answers. Nothing is sent but a greeting."""
    way = _way(route)
    try:
        wait(asyncio.wait_for(asyncssh.get_server_host_key(**way, config=None), 20))
    finally:
        disconnect(way.get("tunnel"))


def _way(route: Route) -> dict[str, Any]:
    """Returns asyncssh's arguments for the route. The caller closes their `tunnel`."""
    if isinstance(route, Behind):
        return {"host": route.address, "port": 22, "tunnel": log_in_to(route.jump_host)}
    if isinstance(route, socket.socket):
        return {"host": "tunnel", "sock": route}
    return {"host": route[0], "port": route[1]}


def log_in_to(jump: JumpHost) -> asyncssh.SSHClientConnection:
    """Connects to a jump host as `ssh` would, with the user's config, agent and known hosts."""
    options: dict[str, Any] = {"port": jump.port} if jump.port else {}
    if jump.host_key:
        options |= {
            "known_hosts": ([asyncssh.import_public_key(jump.host_key)], [], []),
            "password": jump.password,
            "client_keys": None,
            "agent_path": None,
            "config": None,
        }

    async def connect() -> asyncssh.SSHClientConnection:
        try:
            return await asyncssh.connect(
                jump.host,
                username=jump.user,
                agent_forwarding=False,
                connect_timeout=20,
                keepalive_interval=15,
                **options,
            )
        # A ValueError comes from a config file or a key that asyncssh cannot read.
        except (OSError, ValueError, asyncssh.Error) as error:
            said = str(error) or "no answer in time"
            raise ConnectionLostError(f"the jump host {jump.host}: {said}") from error

    return wait(connect())


def open_route(route: Route) -> Stream:
    """Connects to the machine's SSH server, for another client to speak to."""
    if isinstance(route, Behind):
        return wait(log_in_to(route.jump_host).open_connection(route.address, 22))
    if isinstance(route, socket.socket):
        return wait(asyncio.open_connection(sock=route))
    return wait(asyncio.wait_for(asyncio.open_connection(*route), 20))


def disconnect(connection: asyncssh.SSHClientConnection | None) -> None:
    if connection:
        soon(connection.abort)
