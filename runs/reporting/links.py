"""The addresses of the overview page and of a run's page in Prefect, as the ledger has them."""

from ..ledger.queries import Ledger, run_owner
from .listeners import Listener

_PAGE = ("installation", "overview_url")


class LinkRecorder(Listener):
    def __init__(self, ledger: Ledger) -> None:
        self._db = ledger.db

    def began(self, run_id: str, link: str | None) -> None:
        self._db.write(self._db.fact_update(run_owner(run_id), "link", link))


def flow_run(ledger: Ledger, run_id: str) -> str | None:
    return ledger.fact(run_owner(run_id), "link")


def overview(ledger: Ledger, run_id: str | None = None) -> str | None:
    """Where the page, or that run's part of it, was last served."""
    url = ledger.fact(*_PAGE)
    return f"{url}/runs/{run_id}" if url and run_id else url


def note_overview(ledger: Ledger, url: str) -> None:
    """Record the page's address. One person's page on loopback does not replace the team's."""
    known = overview(ledger)
    if not known or _is_local(known) or not _is_local(url):
        ledger.db.write(ledger.db.fact_update(*_PAGE, url))


def _is_local(url: str) -> bool:
    return url.startswith(("http://127.", "http://[::1]"))
