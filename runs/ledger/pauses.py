"""Records a pause, which is a cancel that is expected to be followed by a resume."""

import sqlalchemy as sql

from .queries import Ledger, run_owner, select_descendants
from .records import RunRow
from .schema import runs


def ask(ledger: Ledger, run_id: str) -> None:
    """Pause the run, together with the groups that it is in."""
    whole = _outermost(ledger, ledger.run(run_id))
    ledger.db.write(ledger.db.fact_update(run_owner(whole.id), "paused", True))
    ledger.ask_cancel(whole.id)


def is_paused(ledger: Ledger, row: RunRow) -> bool:
    return bool(ledger.fact(run_owner(_outermost(ledger, row).id), "paused"))


def ending(ledger: Ledger, row: RunRow) -> list[sql.Executable]:
    """The statements that end the run's pause, whose time does not count in `max_duration`."""
    if not ledger.fact(run_owner(row.id), "paused"):
        return []
    now = ledger.db.now()
    family = (runs.c.id == row.id) | runs.c.id.in_(select_descendants(row.id))
    later = runs.c.first_machine_at + (now - (row.ended_at or now))
    return [
        runs.update().where(family).values(first_machine_at=later),
        ledger.db.fact_update(run_owner(row.id), "paused", False),
    ]


def _outermost(ledger: Ledger, row: RunRow) -> RunRow:
    return [row, *ledger.ancestors(row)][-1]
