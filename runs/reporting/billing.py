"""What is billing now, and the totals that `cost`, the overview page and its metrics share."""

import math
from dataclasses import dataclass

from ...spec.models.team import Budget
from ...spec.models.units import Duration
from ..ledger import Ledger, cost, team_budget
from ..ledger.records import GROUP_KINDS, ChargeRow, RunRow
from ..ledger.schema import charges, runs
from ..ledger.spend import DaySpend, period_of, recent_spend
from ..ledger.states import Cleanup, Outcome
from ..ledger.team_budget import BudgetBalance
from .summary import summaries
from .summary_types import Summary


@dataclass(frozen=True)
class Billing:
    """An environment that exists, with its latest run."""

    run: RunRow
    summary: Summary
    machines: int
    usd_per_hour: float | None
    ends_at: float | None
    """When `keep_for` or `max_duration` ends it, at the latest."""

    @property
    def is_kept(self) -> bool:
        return self.run.cleanup == Cleanup.KEPT


@dataclass(frozen=True)
class Totals:
    """Estimates at one moment. Machines of an unknown price are counted in `unpriced` alone."""

    now: float
    machines: int
    unpriced: int
    usd_per_hour: float
    days: list[DaySpend]
    budgets: list[BudgetBalance]

    def spent_this(self, per: str) -> float:
        start = period_of(per, self.now)[0]
        return sum(each.usd for each in self.days if each.day >= start)


def read_totals(ledger: Ledger, budgets: list[Budget]) -> Totals:
    now, query = ledger.db.now(), charges.select().where(charges.c.ended_at.is_(None))
    billing = [ChargeRow(*row) for row in ledger.db.rows(query)]
    return Totals(
        now,
        machines=sum(row.machines for row in billing),
        unpriced=sum(row.machines for row in billing if row.usd_hour is None),
        usd_per_hour=cost.hourly_rate(billing),
        days=recent_spend(ledger, now),
        budgets=team_budget.balances(ledger, budgets, now=now),
    )


def read_billing(ledger: Ledger) -> list[Billing]:
    """Return every open environment but those of groups, the most expensive first."""
    by_run = {each.run_id: each for each in ledger.open_environments()}
    rows = [row for row in ledger.runs(runs.c.id.in_(by_run)) if row.kind not in GROUP_KINDS]
    found = []
    for row, summary in zip(rows, summaries(ledger, rows), strict=True):
        billed = ledger.open_charges(row.environment)
        ends_at = by_run[row.id].expires_at if row.cleanup == Cleanup.KEPT else _time_limit(row)
        machines = sum(charge.machines for charge in billed)
        found.append(Billing(row, summary, machines, cost.current_rate(billed), ends_at))
    return sorted(found, key=lambda each: -(each.usd_per_hour or 0))


def _time_limit(row: RunRow) -> float | None:
    if row.outcome != Outcome.RUNNING or row.first_machine_at is None:
        return None
    at = row.first_machine_at + Duration(row.spec["max_duration"]).seconds
    return at if at < math.inf else None
