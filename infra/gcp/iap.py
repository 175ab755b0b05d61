"""TCP forwarding through Identity-Aware Proxy, in the relay protocol that gcloud speaks."""

import contextlib
import socket
import struct
import threading
from urllib.parse import urlencode

from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.sync.client import ClientConnection, connect
from websockets.typing import Origin, Subprotocol

from ..errors import AuthError
from .api import GcpApi

_RELAY = "wss://tunnel.cloudproxy.app"
_CONNECTED, _DATA, _ACK = 1, 4, 7
_MAX_FRAME_DATA = 16384
_ACK_EVERY = 2 * _MAX_FRAME_DATA
_NOT_AUTHORIZED = 4033
_FIX = "Tunnelling takes roles/iap.tunnelResourceAccessor in the project."


def open_tunnel(api: GcpApi, project: str, zone: str, instance: str) -> socket.socket:
    """A socket that leads to the instance's port 22. Raises OSError if that may work later.

    A relay that drops closes the socket, and SSH then reconnects as after any other drop.
    """
    target = {"project": project, "zone": zone, "instance": instance, "interface": "nic0"}
    query = urlencode(target | {"port": 22, "newWebsocket": True})
    base = f"ws{api.endpoint.removeprefix('http')}/tunnel" if api.endpoint else _RELAY
    with contextlib.ExitStack() as closing:
        try:
            relay = closing.enter_context(
                connect(
                    f"{base}/v4/connect?{query}",
                    origin=Origin("bot:iap-tunneler"),
                    subprotocols=[Subprotocol("relay.tunnel.cloudproxy.app")],
                    additional_headers={"Authorization": f"Bearer {api.token()}"},
                    compression=None,
                    proxy=None if api.endpoint else True,
                    ping_interval=None,
                    open_timeout=20,
                )
            )
            if _tag(_receive(relay, 20)) != _CONNECTED:
                raise OSError("Identity-Aware Proxy did not confirm the connection")
        except WebSocketException as error:
            if _is_denial(error):
                raise AuthError(f"Identity-Aware Proxy refused: {error}\n{_FIX}") from error
            raise OSError(f"Identity-Aware Proxy: {error}") from error
        ours, theirs = socket.socketpair()
        closing.enter_context(ours)
        threading.Thread(
            target=_forward, args=(relay, ours, closing.pop_all()), daemon=True
        ).start()
    return theirs


def _is_denial(error: WebSocketException) -> bool:
    if isinstance(error, InvalidStatus):
        return error.response.status_code in (401, 403)
    closed = error.rcvd if isinstance(error, ConnectionClosed) else None
    return closed is not None and closed.code == _NOT_AUTHORIZED


def _forward(relay: ClientConnection, local: socket.socket, closing: contextlib.ExitStack) -> None:
    """Moves bytes both ways until either side ends."""
    incoming = threading.Thread(target=_forward_incoming, args=(relay, local), daemon=True)
    incoming.start()
    with closing, contextlib.suppress(OSError, WebSocketException):
        while data := local.recv(_MAX_FRAME_DATA):
            relay.send(struct.pack(">HI", _DATA, len(data)) + data)


def _forward_incoming(relay: ClientConnection, local: socket.socket) -> None:
    received = acknowledged = 0
    with contextlib.suppress(OSError, WebSocketException):
        while True:
            if _tag(frame := _receive(relay)) != _DATA:
                continue
            data = frame[6 : 6 + int.from_bytes(frame[2:6])]
            local.sendall(data)
            received += len(data)
            if received - acknowledged >= _ACK_EVERY:
                relay.send(struct.pack(">HQ", _ACK, received))
                acknowledged = received
    with contextlib.suppress(OSError):
        local.shutdown(socket.SHUT_RDWR)


def _receive(relay: ClientConnection, timeout: float | None = None) -> bytes:
    return relay.recv(timeout, decode=False)


def _tag(frame: bytes) -> int:
    return int.from_bytes(frame[:2])
