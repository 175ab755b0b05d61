"""A group's `max_cost`, of which each member reserves a part before it may spend it.

A member's machine stops its job when that part is spent, also with no worker attached. A
reservation only grows, and only out of what no one holds. So the members together cannot pass
the limit, whichever of their workers die.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

import sqlalchemy as sql

from . import cost
from .database import Read
from .queries import Ledger, select_descendants
from .records import RunRow
from .schema import charges, reservations, runs
from .states import Phase

ROUNDING = 1e-9
"""Amounts that differ by fewer dollars than this count as equal."""


class Admission(Enum):
    GRANTED = auto()
    HELD_BY_OTHERS = auto()
    SPENT = auto()


@dataclass(frozen=True)
class Balance:
    """A group's budget at one moment, in dollars."""

    limit: float
    unspent: float
    hourly: float
    """What its machines bill now."""
    reserved: dict[str, float]
    """Each member's reservation, by its key."""
    spent: dict[str, float]
    """What each member with a reservation has spent, by its key."""

    def free_for(self, key: str, expected: float = 0) -> float:
        """What that member could yet spend, if each other one costs `expected` or more."""
        return self.unspent - sum(
            max(max(usd, expected) - self.spent.get(other, 0), 0)
            for other, usd in self.reserved.items()
            if other != key
        )


def balances(ledger: Ledger, groups: Sequence[RunRow], read: Read | None = None) -> list[Balance]:
    """The balance of each of these groups that has a `max_cost`."""
    limited = [group for group in groups if group.spec["max_cost"] is not None]
    return [_balance(ledger, group, read or ledger.db.rows) for group in limited]


def admit(
    ledger: Ledger,
    groups: Sequence[RunRow],
    key: str,
    width: int,
    *,
    most: float = math.inf,
    expected: float = 0,
) -> Admission:
    """Make the first reservation for a member of `groups[0]`. The other groups enclose that one.

    `width` is how many members may run at once, `most` the member's own `max_cost`, and
    `expected` the least that a member like it has cost.
    """

    def decide(connection: sql.Connection) -> Admission:
        spent, found = _lock_and_read(ledger, connection, groups, key)
        unspent = min(each.unspent for each in found)
        needed = max(expected - spent, 0)
        if unspent <= ROUNDING or unspent < needed:
            return Admission.SPENT
        ahead = min(max(_share(unspent, width), needed), max(most - spent, 0))
        if min(each.free_for(key, expected) for each in found) < ahead - ROUNDING:
            return Admission.HELD_BY_OTHERS
        raise_to(ledger, connection, groups[0].id, key, spent + ahead)
        return Admission.GRANTED

    if all(group.spec["max_cost"] is None for group in groups):
        return Admission.GRANTED
    return ledger.db.transact(decide)


def top_up(ledger: Ledger, member: RunRow, least_seconds: float) -> None:
    """Reserve more for a member that has spent half of its reservation, as far as any is free."""
    groups, key = ledger.ancestors(member), member.key
    if not (key and (seen := balances(ledger, groups))):
        return
    own = ledger.charges([member.id])
    least = cost.hourly_rate(own) * least_seconds / 3600

    def target(found: list[Balance], spent: float) -> float | None:
        width = member.options.get("width") or 1
        ahead = max(_share(min(each.unspent for each in found), width), least)
        free = min(each.free_for(key) for each in found)
        if (reserved := found[0].reserved.get(key)) is None:
            return spent + max(min(ahead, free), 0)
        left = reserved - spent
        is_worth_it = left < ahead / 2 and free - left > least / 10
        return spent + min(ahead, free) if is_worth_it else None

    def take(connection: sql.Connection) -> None:
        spent, found = _lock_and_read(ledger, connection, groups, key)
        if (usd := target(found, spent)) is not None:
            raise_to(ledger, connection, groups[0].id, key, usd)

    if target(seen, cost.spent(own, ledger.db.now()) or 0) is not None:
        ledger.db.transact(take)


def release(key: str | None) -> sql.Executable:
    """The statement that gives back what a member has not spent."""
    return reservations.delete().where(reservations.c.key == key)


def release_unused(parent: str) -> sql.Executable:
    """The statement that frees the reservations of members that a dead flow never started."""
    working = sql.select(runs.c.key).where(runs.c.parent == parent, runs.c.phase == Phase.WORKING)
    unused = (reservations.c.parent == parent) & reservations.c.key.not_in(working)
    return reservations.delete().where(unused)


def is_nearly_spent(ledger: Ledger, groups: Sequence[RunRow]) -> bool:
    """Whether less than a tenth of one of these groups' budgets is free."""
    return any(each.free_for("") < each.limit / 10 for each in balances(ledger, groups))


def seconds_reserved(ledger: Ledger, member: RunRow) -> float:
    """How long the member's reservation lasts at its present rate."""
    query = sql.select(reservations.c.usd).where(reservations.c.key == member.key)
    if not (member.parent and (found := ledger.db.rows(query))):
        return math.inf
    own = ledger.charges([member.id])
    return lasting(found[0].usd - (cost.spent(own, ledger.db.now()) or 0), cost.hourly_rate(own))


def lasting(usd: float, hourly: float) -> float:
    """Seconds until that much is spent."""
    if usd <= 0:
        return 0
    return usd / hourly * 3600 if hourly else math.inf


def _share(unspent: float, width: int) -> float:
    """Return what one member reserves at a time. Half stays free, for those that need more."""
    return unspent if width == 1 else unspent / (2 * width)


def _balance(ledger: Ledger, group: RunRow, read: Read) -> Balance:
    parent = reservations.c.parent
    within = (parent == group.id) | parent.in_(select_descendants(group.id))
    reserved = {row.key: row.usd for row in read(reservations.select().where(within))}
    rate = sql.func.sum(sql.case((charges.c.ended_at.is_(None), _hourly()), else_=0.0))
    # The members that hold nothing come as one row, however many they are.
    totals = read(
        sql.select(reservations.c.key, _dollars(ledger).label("usd"), rate.label("hourly"))
        .select_from(charges.join(runs, runs.c.id == charges.c.run_id))
        .outerjoin(reservations, reservations.c.key == runs.c.key)
        .where(charges.c.run_id.in_(select_descendants(group.id)))
        .group_by(reservations.c.key)
    )
    spent = {row.key: row.usd for row in totals}
    hourly = sum(row.hourly for row in totals)
    limit = group.spec["max_cost"]
    return Balance(limit, limit - sum(spent.values()), hourly, reserved, spent)


def _hourly() -> sql.ColumnElement[float]:
    return sql.func.coalesce(charges.c.usd_hour, 0.0) * charges.c.machines


def _dollars(ledger: Ledger) -> sql.ColumnElement[float]:
    seconds = sql.func.coalesce(charges.c.ended_at, ledger.db.clock) - charges.c.started_at
    return sql.func.sum(_hourly() * seconds / 3600.0, type_=sql.Double())


def _lock_and_read(
    ledger: Ledger, connection: sql.Connection, groups: Sequence[RunRow], key: str
) -> tuple[float, list[Balance]]:
    """Lock the outermost group, and return what the member has spent and the balances."""
    connection.execute(sql.select(runs.c.id).where(runs.c.id == groups[-1].id).with_for_update())
    # Read first: what it spends meanwhile then makes its reservation smaller, and never larger.
    ours = charges.c.run_id.in_(sql.select(runs.c.id).where(runs.c.key == key))
    spent = connection.execute(sql.select(_dollars(ledger)).where(ours)).scalar() or 0
    return spent, balances(ledger, groups, lambda query: connection.execute(query).all())


def raise_to(ledger: Ledger, connection: sql.Connection, parent: str, key: str, usd: float) -> None:
    """Raise the reservation to `usd`, or create it. It is never lowered."""
    insert = ledger.db.insert(reservations).values(key=key, parent=parent, usd=usd)
    connection.execute(
        insert.on_conflict_do_update(
            index_elements=["key"], set_={"usd": usd}, where=reservations.c.usd < usd
        )
    )
