"""Estimated spend on machines, from the ledger's charges. Unknown is None, never 0."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import sqlalchemy as sql

from .queries import Ledger, select_descendants
from .records import ChargeRow
from .schema import charges, runs


def spent(rows: Iterable[ChargeRow], now: float) -> float | None:
    total = 0.0
    for row in rows:
        if row.usd_hour is None:
            return None
        total += row.usd_hour * machine_hours(row, now)
    return total


def hourly_rate(rows: Iterable[ChargeRow]) -> float:
    """What the machines that bill now cost, as far as their price is known."""
    return sum((row.usd_hour or 0) * row.machines for row in rows if row.ended_at is None)


def current_rate(rows: Iterable[ChargeRow]) -> float | None:
    """Dollars an hour for the machines that bill now. None if the price of one is unknown."""
    billing = [row for row in rows if row.ended_at is None and row.machines]
    return None if any(row.usd_hour is None for row in billing) else round(hourly_rate(billing), 6)


def machine_hours(row: ChargeRow, now: float, since: float = 0) -> float:
    seconds = (row.ended_at or now) - max(row.started_at, since)
    return row.machines * max(seconds, 0) / 3600


@dataclass
class Spend:
    group: str
    known_usd: float = 0
    machine_hours: float = 0
    unpriced_hours: float = 0
    standing: bool = False

    @property
    def usd(self) -> float | None:
        return None if self.unpriced_hours else self.known_usd


def spend_by(
    ledger: Ledger, by: str, since: float, within: str | None = None
) -> tuple[list[Spend], set[str]]:
    """Spend since that time by `run`, `name`, `cloud` or a label's key, and the clouds in it.

    `within` is a run's id, for the spend of that run and its members alone.
    """
    now = ledger.db.now()
    query = (
        sql.select(charges, runs.c.name, runs.c.labels)
        .join(runs, runs.c.id == charges.c.run_id)
        .where(charges.c.ended_at.is_(None) | (charges.c.ended_at > since))
        .order_by(charges.c.started_at.desc())
    )
    if within:
        query = query.where((runs.c.id == within) | runs.c.id.in_(select_descendants(within)))
    groups: dict[str, Spend] = defaultdict(lambda: Spend(""))
    clouds: set[str] = set()
    for found in ledger.db.rows(query):
        columns = found._asdict()
        name, labels = columns.pop("name"), columns.pop("labels")
        row = ChargeRow(**columns)
        built_in = {"run": row.run_id, "name": name, "cloud": row.cloud}
        group = built_in.get(by) or labels.get(by.removeprefix("label:"), "")
        spend, hours = groups[group], machine_hours(row, now, since)
        spend.group = group
        spend.machine_hours += hours
        spend.known_usd += (row.usd_hour or 0) * hours
        spend.unpriced_hours += hours if row.usd_hour is None else 0
        spend.standing |= row.ended_at is None
        clouds.add(row.cloud)
    return list(groups.values()), clouds
