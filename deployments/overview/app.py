"""The page's routes, and the login that guards all of them."""

import base64
import hmac
from collections.abc import Awaitable, Callable
from pathlib import Path

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from ...runs.ledger import Ledger
from ...runs.ledger.database import LedgerError
from . import metrics, pages

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def create_app(ledger: Ledger, login: str) -> Starlette:
    """`login` is `USER:PASSWORD`, which a browser or Prometheus sends by Basic authentication."""
    expected = b"Basic " + base64.b64encode(login.encode())

    async def require_login(
        request: Request, call_next: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        given = request.headers.get("authorization", "").encode("latin-1")
        if hmac.compare_digest(given, expected):
            response = await call_next(request)
        else:
            challenge = {"WWW-Authenticate": 'Basic realm="ebbtide", charset="UTF-8"'}
            response = PlainTextResponse("Log in as you do to Prefect.", 401, challenge)
        response.headers.update(_HEADERS)
        return response

    def overview(request: Request) -> Response:
        return HTMLResponse(pages.overview(ledger, request.query_params.get("by") or "user"))

    def run(request: Request) -> Response:
        if page := pages.run(ledger, request.path_params["id"]):
            return HTMLResponse(page)
        return HTMLResponse(pages.notice(ledger, "No run has that id."), 404)

    def scrape(_: Request) -> Response:
        return Response(metrics.exposition(ledger), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    def unreadable(_: Request, error: Exception) -> Response:
        return HTMLResponse(pages.notice(ledger, str(error)), 503)

    routes = [
        Route("/", overview),
        Route("/runs/{id}", run),
        Route("/metrics", scrape),
        Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
    ]
    return Starlette(
        routes=routes,
        middleware=[Middleware(BaseHTTPMiddleware, dispatch=require_login)],
        exception_handlers={LedgerError: unreadable},
    )
