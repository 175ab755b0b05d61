"""Adds the charges of many runs up: by run, label, user or calendar period. Periods are UTC's."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import sqlalchemy as sql

from .cost import machine_hours
from .database import Database, Read
from .queries import Ledger, run_owner, select_descendants
from .records import ChargeRow
from .schema import charges, facts, runs

DAY = 86400
PERIODS = {"day": "%Y-%m-%d", "week": "%G-W%V", "month": "%Y-%m"}
RECENT_DAYS = 31
"""Enough for any month."""
_CACHE_SECONDS = 600


@dataclass
class Spend:
    group: str
    known_usd: float = 0
    machine_hours: float = 0
    unpriced_hours: float = 0
    standing: bool = False
    """Some of its machines are still billing."""

    @property
    def usd(self) -> float | None:
        return None if self.unpriced_hours else self.known_usd


class DaySpend(NamedTuple):
    """What one user's runs with the same labels spent on one day, at known prices."""

    day: float
    """When it begins."""
    user: str
    labels: dict[str, str]
    usd: float


class _Charge(NamedTuple):
    row: ChargeRow
    name: str
    labels: dict[str, str]
    user: str


class _Ended(NamedTuple):
    since: float
    until: float
    rows: int
    days: list[DaySpend]


_ended: dict[Database, _Ended] = {}


def period_of(per: str, now: float) -> tuple[float, float]:
    """When the day, the week or the month begins and ends. A week begins on Monday."""
    start = datetime.fromtimestamp(now // DAY * DAY, UTC)
    if per == "month":
        start = start.replace(day=1)
        return start.timestamp(), (start + timedelta(days=31)).replace(day=1).timestamp()
    days, past = (7, start.weekday()) if per == "week" else (1, 0)
    return start.timestamp() - past * DAY, start.timestamp() + (days - past) * DAY


def spend_by(
    ledger: Ledger, by: str, since: float, within: str | None = None
) -> tuple[list[Spend], set[str]]:
    """Spend since that time by `run`, `name`, `cloud`, `user`, a period or a label's key.

    Also returns the clouds in it. `within` is a run's id, for that run and its members alone.
    """
    now, where = ledger.db.now(), [_lasts_beyond(since)]
    if within:
        where.append((runs.c.id == within) | runs.c.id.in_(select_descendants(within)))
    groups: dict[str, Spend] = {}
    clouds: set[str] = set()
    for charge in _charges(ledger.db.rows, *where):
        row = charge.row
        for group, hours, is_last in _shares(charge, by, since, now):
            spend = groups.setdefault(group, Spend(group))
            spend.machine_hours += hours
            spend.known_usd += (row.usd_hour or 0) * hours
            spend.unpriced_hours += hours if row.usd_hour is None else 0
            spend.standing |= is_last and row.ended_at is None
        clouds.add(row.cloud)
    order = sorted(groups, reverse=True) if by in PERIODS else groups
    return [groups[group] for group in order], clouds


def recent_spend(ledger: Ledger, now: float, read: Read | None = None) -> list[DaySpend]:
    """The spend of the last `RECENT_DAYS`. Charges that have ended are added up only once."""
    read, since = read or ledger.db.rows, (now // DAY - RECENT_DAYS + 1) * DAY
    known = _ended.get(ledger.db)
    if known and known.since == since and 0 <= now - known.until < _CACHE_SECONDS:
        newer = _charges(read, _lasts_beyond(known.until))
        # A machine that has stopped itself is recorded later, with the time at which it did.
        count = sql.select(sql.func.count()).where(_ended_within(since, known.until))
        if read(count)[0][0] == known.rows:
            return known.days + _by_day(newer, since, now)
    found = _charges(read, _lasts_beyond(since))
    ended, newer = list[_Charge](), list[_Charge]()
    for charge in found:
        at = charge.row.ended_at
        (newer if at is None or at > now else ended).append(charge)
    known = _ended[ledger.db] = _Ended(since, now, len(ended), _by_day(ended, since, now))
    return known.days + _by_day(newer, since, now)


def _lasts_beyond(moment: float) -> sql.ColumnElement[bool]:
    return charges.c.ended_at.is_(None) | (charges.c.ended_at > moment)


def _ended_within(since: float, until: float) -> sql.ColumnElement[bool]:
    return (charges.c.ended_at > since) & (charges.c.ended_at <= until)


def _charges(read: Read, *where: sql.ColumnElement[bool]) -> list[_Charge]:
    """Return the charges that match, newest first, with their runs' names, labels and users."""
    its_user = (facts.c.owner == run_owner("") + charges.c.run_id) & (facts.c.key == "user")
    query = (
        sql.select(charges, runs.c.name, runs.c.labels, facts.c.value)
        .join(runs, runs.c.id == charges.c.run_id)
        .outerjoin(facts, its_user)
        .where(*where)
        .order_by(charges.c.started_at.desc())
    )
    return [
        _Charge(ChargeRow(*columns), name, labels, user or "")
        for *columns, name, labels, user in map(list, read(query))
    ]


def _shares(
    charge: _Charge, by: str, since: float, now: float
) -> Iterator[tuple[str, float, bool]]:
    """Yield each group that the charge counts in, its hours there, and whether it ends there."""
    row = charge.row
    if by in PERIODS and by not in charge.labels:
        for day, hours in _hours_by_day(row, since, now):
            title = datetime.fromtimestamp(day, UTC).strftime(PERIODS[by])
            yield title, hours, day + DAY > now
        return
    fixed = {"run": row.run_id, "name": charge.name, "cloud": row.cloud}
    labels = ({"user": charge.user} if by == "user" else {}) | charge.labels
    group = fixed.get(by) or labels.get(by.removeprefix("label:"), "")
    yield group, machine_hours(row, now, since), True


def _hours_by_day(row: ChargeRow, since: float, now: float) -> Iterator[tuple[float, float]]:
    first, last = max(row.started_at, since) // DAY, (row.ended_at or now) // DAY
    for day in (number * DAY for number in range(int(first), int(last) + 1)):
        yield day, machine_hours(row, now, max(since, day), day + DAY)


def _by_day(found: Iterable[_Charge], since: float, now: float) -> list[DaySpend]:
    totals: dict[tuple[float, str, frozenset[tuple[str, str]]], float] = {}
    for row, _, labels, user in found:
        for day, hours in _hours_by_day(row, since, now):
            key = day, user, frozenset(labels.items())
            totals[key] = totals.get(key, 0) + (row.usd_hour or 0) * hours
    return [DaySpend(day, user, dict(labels), usd) for (day, user, labels), usd in totals.items()]
