"""An SSH server that acts as whichever jump host a spec names, inside the machines' network."""

import asyncio
import hmac
from collections.abc import Awaitable
from typing import TYPE_CHECKING, Any

import asyncssh
from asyncssh.constants import OPEN_CONNECT_FAILED
from asyncssh.forward import SSHForwarder

from .event_loop import loop
from .store import Json

if TYPE_CHECKING:
    from .world import World


def start(world: "World") -> Json:
    """Starts the server, and returns how to log in to it."""
    key = asyncssh.generate_private_key("ssh-ed25519")

    async def listen() -> asyncssh.SSHAcceptor:
        return await asyncssh.listen(
            "127.0.0.1",
            0,
            server_factory=lambda: _JumpHost(world),
            server_host_keys=[key],
            gss_host=None,
            config=None,
        )

    server = asyncio.run_coroutine_threadsafe(listen(), loop()).result()
    host_key = key.export_public_key().decode().strip()
    login = {"password": world.token, "host_key": host_key}
    return {"host": "127.0.0.1", "port": server.get_port(), **login}


class _JumpHost(asyncssh.SSHServer):
    def __init__(self, world: "World") -> None:
        self._world = world

    def connection_made(self, conn: asyncssh.SSHServerConnection) -> None:
        self._connection = conn

    def password_auth_supported(self) -> bool:
        return True

    def validate_password(self, username: str, password: str) -> bool:
        return hmac.compare_digest(password.encode(), self._world.token.encode())

    def connection_requested(
        self, dest_host: str, dest_port: int, orig_host: str, orig_port: int
    ) -> Awaitable[Any]:
        return self._forward(dest_host, dest_port)

    async def _forward(self, address: str, port: int) -> SSHForwarder:
        listener = await asyncio.to_thread(self._listener, address) if port == 22 else None
        if listener is None:
            raise asyncssh.ChannelOpenError(OPEN_CONNECT_FAILED, "No route to host")
        return await self._connection.forward_connection("127.0.0.1", listener)

    def _listener(self, address: str) -> int | None:
        with self._world.locked():
            for machine in self._world.machines.all():
                if machine.running and address in machine.ports:
                    self._world.machines.count_relay("jump host")
                    return machine.ports[machine.private_ip]
        return None
