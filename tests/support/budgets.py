"""Workers that race for a budget, spend what they hold, and sometimes die."""

import random
from concurrent.futures import ThreadPoolExecutor

import sqlalchemy as sql

from ebbtide.runs import start
from ebbtide.runs.ledger import budget, cost, team_budget
from ebbtide.runs.ledger.schema import charges, reservations
from ebbtide.runs.ledger.spend import DAY
from ebbtide.runs.ledger.team_budget import Demand
from ebbtide.spec import from_dict
from ebbtide.spec.models.group import GroupSpec
from ebbtide.spec.models.team import Budget

JOB = from_dict({"name": "trial", "run": "true", "resources": {"cloud": "gcp", "project": "lab"}})
WORKERS = 6


def record(ledger, spec, key=None, parent=None, width=1):
    run = start.begin(ledger.world, spec, start.Options(width=width), key, parent and parent.id)
    run.release()
    return run.row


def spend(ledger, row, usd):
    hour = {"started_at": 0, "ended_at": 3600, "machines": 1, "step": "step", "cloud": "gcp"}
    ledger.db.write(charges.insert().values(run_id=row.id, usd_hour=usd, **hour))


def spent(ledger, *ids):
    return cost.spent(ledger.charges(ids), 0)


def held(ledger, key):
    return ledger.db.rows(sql.select(reservations.c.usd).where(reservations.c.key == key))[0].usd


def check_that_a_race_stays_within_each_budget(ledger, seed):
    chance = random.Random(seed)
    outer = record(ledger, GroupSpec(name="outer", max_cost=chance.uniform(10, 100)))
    inner = record(ledger, GroupSpec(name="inner", max_cost=chance.uniform(5, 50)), parent=outer)
    # A width below the number of workers makes them ask for more than there is.
    width, seeds = chance.choice([1, 2, WORKERS]), [chance.random() for _ in range(WORKERS)]

    def work(worker):
        own, dead = random.Random(seeds[worker]), []
        for number in range(6):
            groups = own.choice([[outer], [inner, outer]])
            key = f"{groups[0].id}/{worker}-{number}"
            expected = own.choice([0, own.uniform(0, 5)])
            if budget.admit(ledger, groups, key, width, expected=expected).name != "GRANTED":
                continue
            row = record(ledger, JOB, key, groups[0], width)
            for _ in range(own.randrange(1, 6)):
                left = held(ledger, key) - spent(ledger, row.id)
                spend(ledger, row, left * own.choice([1, own.random()]))
                budget.top_up(ledger, row, 0)
            if own.random() < 0.3:
                dead.append(row)
            else:
                ledger.db.write(budget.release(key))
        return dead

    with ThreadPoolExecutor(WORKERS) as pool:
        dead = [row for rows in pool.map(work, range(WORKERS)) for row in rows]
    for row in dead:  # their machines go on for as long as they may
        spend(ledger, row, held(ledger, row.key) - spent(ledger, row.id))
    for group in (outer, inner):
        assert spent(ledger, *ledger.descendant_ids(group.id)) <= group.spec["max_cost"] + 1e-6
    assert spent(ledger, *ledger.descendant_ids(outer.id)) > 0


def check_that_a_race_stays_within_a_teams_budgets(ledger, seed):
    chance, team = random.Random(seed), {"race": str(seed)}
    budgets = [
        Budget(usd=chance.uniform(10, 100), per="month", labels=team),
        Budget(usd=chance.uniform(5, 50), per="day", labels=team | {"inner": "yes"}),
    ]
    seeds, today = [chance.random() for _ in range(WORKERS)], ledger.db.now() // DAY * DAY

    def use(row, share):
        (balance,) = team_budget.balances(ledger, budgets[:1])
        second = {"started_at": today, "ended_at": today + 1, "machines": 1}
        hourly = balance.held[row.id] * share * 3600
        values = {"run_id": row.id, "usd_hour": hourly, "step": "step", "cloud": "gcp"}
        ledger.db.write(charges.insert().values(**values, **second))

    def work(worker):
        own, dead = random.Random(seeds[worker]), []
        for _ in range(4):
            labels = own.choice(budgets).labels
            row = record(ledger, JOB.model_copy(update={"labels": labels}))
            covering = [each for each in budgets if each.covers(labels)]
            demand = Demand(row.id, own.uniform(1, 20), own.uniform(1, 40), 60)
            if team_budget.admit(ledger, covering, demand):
                continue
            for _ in range(own.randrange(1, 4)):
                use(row, own.choice([1, own.random()]))
                team_budget.top_up(ledger, team_budget.balances(ledger, covering), demand)
            if own.random() < 0.3:
                dead.append(row)
            else:
                ledger.db.write(team_budget.release(row.id))
        return dead

    with ThreadPoolExecutor(WORKERS) as pool:
        for row in [row for rows in pool.map(work, range(WORKERS)) for row in rows]:
            use(row, 1)
    outer, inner = team_budget.balances(ledger, budgets)
    assert 0 < outer.spent <= outer.budget.usd + 1e-4 and inner.spent <= inner.budget.usd + 1e-4
