"""The budgets of `config.yaml`, of which each job reserves a part before it may spend it.

As with a group's `max_cost`, a machine stops its job when that part is spent, and a part only
grows out of what no one holds. One reservation counts in every budget that covers its run.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sql

from ...spec.models.team import Budget
from . import cost
from .budget import ROUNDING, raise_to
from .database import Read
from .queries import Ledger, run_owner
from .records import ChargeRow
from .schema import charges, reservations, runs
from .spend import period_of, recent_spend
from .states import Phase

WARNING_SHARE = 0.8
_PARENT = "budgets"


@dataclass(frozen=True)
class BudgetBalance:
    """A budget at one moment, in dollars."""

    budget: Budget
    period: tuple[float, float]
    spent: float
    held: dict[str, float]
    """What each run has reserved and not yet spent."""

    @property
    def renewal_date(self) -> str:
        """The day in UTC on which the next period starts."""
        return time.strftime("%Y-%m-%d", time.gmtime(self.period[1]))

    @property
    def left(self) -> float:
        return max(self.budget.usd - self.spent, 0)

    @property
    def share(self) -> float:
        return self.spent / self.budget.usd

    def free_for(self, run_id: str) -> float:
        return self.left - sum(usd for other, usd in self.held.items() if other != run_id)


@dataclass(frozen=True)
class Demand:
    """What a job asks of the budgets that cover it."""

    run_id: str
    hourly: float
    most: float
    """The dollars that its own limits still allow."""
    stopping_seconds: float
    """How long its machines bill once it is told to stop."""

    @property
    def margin(self) -> float:
        return self.hourly * self.stopping_seconds / 3600

    def wanted(self, free: float) -> float:
        """Return the dollars to reserve: an hour's cost or a tenth of `free`, whichever is more.

        A tenth lets a job go on for long with no worker, and leaves room for many others.
        """
        return min(self.most + self.margin, max(self.hourly + self.margin, free / 10), free)


def balances(
    ledger: Ledger, budgets: Sequence[Budget], read: Read | None = None, now: float | None = None
) -> list[BudgetBalance]:
    if not budgets:
        return []
    read = read or ledger.db.rows
    now = now or read(sql.select(ledger.db.clock))[0][0]
    assert now
    holders = read(
        sql.select(runs.c.id, runs.c.labels, reservations.c.usd)
        .join(reservations, reservations.c.key == run_owner("") + runs.c.id)
        .where(runs.c.phase.in_([Phase.WORKING, Phase.CLEANING_UP]))
    )
    used = _spent_by(read, [holder.id for holder in holders], now)
    days, found = recent_spend(ledger, now, read), list[BudgetBalance]()
    for budget in budgets:
        period = period_of(budget.per, now)
        spent = sum(d.usd for d in days if d.day >= period[0] and budget.covers(d.labels))
        held = {h.id: max(h.usd - used[h.id], 0) for h in holders if budget.covers(h.labels)}
        found.append(BudgetBalance(budget, period, spent, held))
    return found


def admit(ledger: Ledger, budgets: Sequence[Budget], demand: Demand) -> BudgetBalance | None:
    """Make the job's first reservation, or else return the budget that has too little.

    A job needs an hour of its machines, or all that its own limits allow if that is less. The last
    dollars go to a job that is alone in asking for them.
    """

    def decide(connection: sql.Connection) -> BudgetBalance | None:
        spent, found = _lock_and_read(ledger, connection, budgets, demand.run_id)
        for each in found:
            free = each.free_for(demand.run_id)
            needed = min(demand.most, demand.hourly)
            if free == each.left:
                needed = min(needed, 2 * demand.margin)
            if free <= ROUNDING or free < needed - ROUNDING:
                return each
        free = min(each.free_for(demand.run_id) for each in found)
        raise_to(ledger, connection, _PARENT, run_owner(demand.run_id), spent + demand.wanted(free))
        return None

    return ledger.db.transact(decide)


def top_up(ledger: Ledger, seen: Sequence[BudgetBalance], demand: Demand) -> None:
    """Reserve more for a job that has spent half of its reservation, as far as any is free."""

    def target(found: Sequence[BudgetBalance]) -> float | None:
        wanted = demand.wanted(min(each.free_for(demand.run_id) for each in found))
        if (held := found[0].held.get(demand.run_id)) is None:
            return max(wanted, 0)  # the budget is newer than the run
        is_low = held < max(wanted / 2, 2 * demand.margin)
        return wanted if is_low and wanted - held > demand.margin / 100 else None

    def take(connection: sql.Connection) -> None:
        budgets = [each.budget for each in seen]
        spent, found = _lock_and_read(ledger, connection, budgets, demand.run_id)
        if (usd := target(found)) is not None:
            raise_to(ledger, connection, _PARENT, run_owner(demand.run_id), spent + usd)

    if target(seen) is not None:
        ledger.db.transact(take)


def release(run_id: str) -> sql.Executable:
    """The statement that gives back what a run has not spent."""
    return reservations.delete().where(reservations.c.key == run_owner(run_id))


def _spent_by(read: Read, run_ids: Sequence[str], now: float) -> dict[str, float]:
    spent = dict.fromkeys(run_ids, 0.0)
    for row in read(charges.select().where(charges.c.run_id.in_(run_ids))):
        spent[row.run_id] += cost.spent([ChargeRow(*row)], now) or 0
    return spent


def _lock_and_read(
    ledger: Ledger, connection: sql.Connection, budgets: Sequence[Budget], run_id: str
) -> tuple[float, list[BudgetBalance]]:
    """Lock the budgets, and return what the run has spent and the balances."""

    def read(query: sql.Executable) -> Sequence[sql.Row[Any]]:
        return connection.execute(query).all()

    # Every caller writes this one row, which locks it until the transaction ends.
    connection.execute(ledger.db.fact_update(_PARENT, "last asked by", run_id))
    now = read(sql.select(ledger.db.clock))[0][0]
    return _spent_by(read, [run_id], now)[run_id], balances(ledger, budgets, read, now)
