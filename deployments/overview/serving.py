"""Serves the overview page beside whatever else this process does."""

import contextlib
import os
import socket
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ...runs.ledger import Ledger
from ...runs.reporting import links
from ...spec import settings
from ...spec.loading.config import read_config
from .. import listening, local_server
from .app import create_app

USUAL_PORT = 4281
_LOGIN_VARIABLE = "PREFECT_API_AUTH_STRING"


@dataclass(frozen=True)
class Page:
    url: str
    password_file: Path | None
    """None if the login is that of the user's own Prefect server."""

    @property
    def login_hint(self) -> str:
        source = f"cat {self.password_file}" if self.password_file else _LOGIN_VARIABLE
        return f"log in: {source}, which holds USER:PASSWORD"


@contextlib.contextmanager
def serving_page(ledger: Ledger, listener: socket.socket) -> Iterator[Page]:
    read_config()  # raises for an invalid file, where the page would only omit the budgets
    file = local_server.password_file(settings.home() / "prefect")
    local = file.read_text().strip()
    # A browser can send only a login that has a user and a password.
    login = given if ":" in (given := os.environ.get(_LOGIN_VARIABLE, "")) else local
    page = Page(listening.url_of(listener), file if login == local else None)
    with listening.serving(create_app(ledger, login), listener):
        links.note_overview(ledger, page.url)
        yield page
