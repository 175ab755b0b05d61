"""Holds a run to the budgets of `config.yaml`: at each attempt's start, and while its job runs."""

import math
import time

from ...jobs.runner import JobError, Limit
from ...spec.errors import SpecError
from ...spec.loading.config import current_team, read_config
from ...spec.models.team import Budget
from ...spec.models.units import Duration
from ..ledger import Ledger, cost, team_budget
from ..ledger.budget import lasting
from ..ledger.records import RunRow
from ..ledger.team_budget import WARNING_SHARE, BudgetBalance, Demand
from ..reporting import concerns
from ..reporting.formatting import dollars
from .run import Run

# What saving the results and deleting the machines usually take, in the cloud's polls.
_TEARDOWN_POLLS = 20


def admit(run: Run, hourly: float | None, own_limit: Limit | None) -> None:
    """Reserve for machines of that rate, or raise. A group's member waits for others' parts."""
    row, ledger = run.row, run.ledger
    team = current_team() if row.first_machine_at else read_config().team
    budgets = [each for each in team.budgets if each.covers(row.labels)]
    if budgets and hourly is None:
        run.listeners.warn(f"Its price is unknown, so the budget of {budgets[0]} cannot count it.")
    if not (budgets and hourly):
        return
    while short := _shortage(ledger, row, budgets, hourly, own_limit):
        holders = [other for other in short.held if other != row.id]
        if not (row.parent and holders and short.left) or run.steps.provisioned():
            concerns.report_refusal(ledger, short, row.id)
            error = JobError if ledger.attempts(row.id) else SpecError
            raise error(_refusal(short, holders))
        run.pause(run.world.poll)
    for balance in team_budget.balances(ledger, budgets):
        if balance.share >= WARNING_SHARE:
            run.listeners.warn(f"The budget of {balance.budget} is over {WARNING_SHARE:.0%} spent.")


def covering(row: RunRow) -> list[Budget]:
    """The budgets that can stop the run. None stops a service."""
    budgets = current_team().budgets if row.kind == "train" else []
    return [each for each in budgets if each.covers(row.labels)]


def renew(ledger: Ledger, row: RunRow, hourly: float, own_limit: Limit | None) -> None:
    """Reserve more if the run needs it, and report a budget that is running out."""
    found = team_budget.balances(ledger, covering(row))
    if found and hourly:
        team_budget.top_up(ledger, found, _demand(ledger, row, hourly, own_limit))
    concerns.report_budgets(ledger, found)


def seconds_left(ledger: Ledger, row: RunRow) -> float:
    """How long the job may go on at its present rate, with enough left to end its machines."""
    found = team_budget.balances(ledger, covering(row))
    if not (found and (hourly := cost.hourly_rate(ledger.charges([row.id])))):
        return math.inf
    # Services and kept machines reserve nothing, and may spend what this run holds.
    usd = min(min(each.held.get(row.id, math.inf), each.left) for each in found)
    return max(lasting(usd, hourly) - _stopping_seconds(ledger, row), 0)


def _shortage(
    ledger: Ledger, row: RunRow, budgets: list[Budget], hourly: float, own_limit: Limit | None
) -> BudgetBalance | None:
    if row.kind == "train":
        return team_budget.admit(ledger, budgets, _demand(ledger, row, hourly, own_limit))
    # A service that exists can always be repaired or rolled back.
    found = [] if row.inherited else team_budget.balances(ledger, budgets)
    return next((each for each in found if not each.left), None)


def _demand(ledger: Ledger, row: RunRow, hourly: float, own_limit: Limit | None) -> Demand:
    hours = max(own_limit.at - time.time(), 0) / 3600 if own_limit else math.inf
    return Demand(row.id, hourly, hourly * hours, _stopping_seconds(ledger, row))


def _stopping_seconds(ledger: Ledger, row: RunRow) -> float:
    return Duration(row.spec["stop_timeout"]).seconds + _TEARDOWN_POLLS * ledger.world.poll


def _refusal(short: BudgetBalance, holders: list[str]) -> str:
    state = f"has {dollars(short.left)} left" if short.left else "is spent"
    if holders and short.left:
        return (
            f"The budget of {short.budget} {state}, of which too much is reserved by "
            f"{', '.join(holders[:5])}. Wait for them, or ask for less with max_cost."
        )
    return (
        f"The budget of {short.budget} {state}. It starts again on {short.renewal_date}, UTC. "
        f"To go on now, raise it in {read_config().path}."
    )
