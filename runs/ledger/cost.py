"""Estimated spend on machines, from the ledger's charges. Unknown is None, never 0."""

import math
from collections.abc import Iterable

from .records import ChargeRow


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


def machine_hours(row: ChargeRow, now: float, since: float = 0, until: float = math.inf) -> float:
    seconds = min(row.ended_at or now, until) - max(row.started_at, since)
    return row.machines * max(seconds, 0) / 3600
