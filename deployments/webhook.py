"""The alert receiver: turns webhooks into Prefect events, as a self-hosted server cannot."""

import base64
import contextlib
import hmac
import os
import secrets
import socket
from collections.abc import Iterator
from pathlib import Path

import httpx
from prefect.client.orchestration import get_client
from prefect.events import Event
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from ..infra.local.files import write_once
from ..infra.world import World
from ..spec.errors import SpecError
from . import alerts, listening

USUAL_PORT = 4280
TOKEN_VARIABLE = "EBBTIDE_ALERT_TOKEN"
_SHORTEST_TOKEN = 16


def read_token(world: World) -> tuple[str, Path | None]:
    """Return the token, and its file if it does not come from the environment."""
    if given := os.environ.get(TOKEN_VARIABLE, "").strip():
        if len(given) < _SHORTEST_TOKEN:
            raise SpecError(f"{TOKEN_VARIABLE} is short. Use {_SHORTEST_TOKEN} characters or more.")
        return given, None
    file = world.folder() / "alert-token"
    return write_once(file, secrets.token_urlsafe(32)).strip(), file


def receiving(
    listener: socket.socket, token: str, simulate: bool
) -> contextlib.AbstractContextManager[None]:
    receive = _Receiver(token, simulate).receive
    routes = [Route(path, receive, methods=["POST"]) for path in ("/alerts", "/alerts/{event}")]
    return listening.serving(Starlette(routes=routes), listener)


class _Receiver:
    def __init__(self, token: str, simulate: bool) -> None:
        self._token = token.encode()
        self._prefix = "ebbtide.simulated.alert" if simulate else "ebbtide.alert"
        self._client = get_client()

    async def receive(self, request: Request) -> JSONResponse:
        if not any(hmac.compare_digest(given, self._token) for given in _tokens(request)):
            fix = "Send it as a Bearer token, as a Basic password or as ?auth_token=."
            refusal = _refusal(401, f"The token is missing or wrong. {fix}")
            # Cloud Monitoring sends its password only after this challenge.
            refusal.headers["WWW-Authenticate"] = 'Basic realm="ebbtide"'
            return refusal
        try:
            if (body := await _body(request)) is None:
                return _refusal(413, "The body is over the limit of 1 MB. Send fewer alerts.")
            parsed = alerts.read(body, request.path_params.get("event"))
            await self._emit(parsed)
        except (alerts.AlertError, ClientDisconnect) as error:
            return _refusal(400, str(error))
        except httpx.HTTPError as error:
            # Senders try again after a 5xx, so the alert is not lost.
            return _refusal(503, f"Prefect did not take the event ({type(error).__name__}).")
        emitted = [{"event": a.event, "min": a.payload.get("min")} for a in parsed.alerts]
        answer = {"emitted": emitted, "resolved": parsed.resolved}
        if parsed.errors:
            return JSONResponse({"error": " ".join(parsed.errors[:10]), **answer}, 400)
        return JSONResponse(answer)

    async def _emit(self, parsed: alerts.ParsedBody) -> None:
        resource = {"prefect.resource.id": f"{self._prefix}.{parsed.source}"}
        events = [
            Event.model_validate({"event": a.event, "resource": resource, "payload": a.payload})
            for a in parsed.alerts
        ]
        if events:
            # Not emit_event, which queues: the answer must mean that the server has them.
            body = [event.model_dump(mode="json") for event in events]
            await self._client.request("POST", "/events", json=body)


def _tokens(request: Request) -> Iterator[bytes]:
    scheme, _, value = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        yield value.strip().encode()
    if scheme.lower() == "basic":
        with contextlib.suppress(ValueError):
            yield base64.b64decode(value).partition(b":")[2]
    yield request.query_params.get("auth_token", "").encode()


async def _body(request: Request) -> bytes | None:
    """Read the body, or return None as soon as it exceeds the limit."""
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > alerts.LARGEST_BODY:
            return None
    return bytes(body)


def _refusal(status: int, message: str) -> JSONResponse:
    return JSONResponse({"error": message}, status)
