"""The budgets of `config.yaml` and the spend that they count, on runs that have no machines."""

import json
import math
import random
import time
from datetime import UTC, datetime

import pytest

from ebbtide.jobs.runner import Limit
from ebbtide.runs.ledger import spend
from ebbtide.runs.ledger.schema import charges
from ebbtide.runs.lifecycle import budgets, finalize, limits
from ebbtide.spec import SpecError
from ebbtide.spec.loading.config import read_config
from ebbtide.tests.support.budgets import check_that_a_race_stays_within_a_teams_budgets
from ebbtide.tests.support.receiver import SECRET


def at(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


def hours(count):
    return Limit("max_duration", time.time() + count * 3600)


@pytest.fixture
def spent_today(ledger, charge):
    today = ledger.db.now() // spend.DAY * spend.DAY
    return lambda run, usd: charge(run, usd * 3600, today, today + 1)


@pytest.mark.parametrize("seed", range(4))
def test_racing_and_dying_workers_stay_within_each_budget(ledger, seed):
    check_that_a_race_stays_within_a_teams_budgets(ledger, seed)


def test_a_run_is_refused_what_others_hold_and_gets_it_once_they_end(begin, configure):
    configure(budgets=[{"usd": 3.2, "per": "day", "labels": {"team": "vision"}}])
    first, second, third, late = (begin(labels={"team": "vision"}) for _ in range(4))
    for run in (first, second, third):
        budgets.admit(run, 1, hours(1))
    with pytest.raises(
        SpecError, match=f"3.2 a day for team=vision has .* reserved by .*{first.id}"
    ):
        budgets.admit(late, 1, hours(1))
    budgets.admit(begin(labels={"team": "speech"}), 100, None)
    finalize.finalize_run(first, KeyboardInterrupt())
    budgets.admit(late, 1, hours(1))


def test_a_job_is_stopped_in_time_and_goes_on_when_the_budget_is_raised(
    ledger, begin, configure, charge, spent_today, tmp_path
):
    configure(budgets=[{"usd": 10, "per": "month"}])
    spent_today(begin(), 9)
    run = begin(stop_timeout="40s")
    budgets.admit(run, 2, hours(24))
    charge(run, 2, ledger.db.now())

    def left():
        limit = limits.renewed_limit(ledger, run.id, run.spec)
        return limit.name, pytest.approx(limit.at - time.time(), abs=30)

    run.listeners.flush()
    assert "over 80% spent" in ledger.run_facts([run.id])[run.id]["warnings"][0]
    assert left() == ("budget", 1800 - 60)
    (tmp_path / "config.yaml").write_text("budgets: [{usd: ")
    assert left() == ("budget", 1800 - 60), "a slip in an edit changes nothing"
    configure(budgets=[{"usd": 109, "per": "month"}])
    assert left() == ("budget", 5 * 3600 - 60)
    configure()
    assert left()[0] == "max_duration"


def test_a_spent_budget_refuses_a_job_and_never_stops_a_service(
    ledger, begin, configure, charge, spent_today
):
    configure(budgets=[{"usd": 10, "per": "week"}])
    spent_today(service := begin(), 11)
    with pytest.raises(SpecError, match=r"\$10 a week is spent. It starts again on .*config.yaml"):
        budgets.admit(begin(), 1, None)
    charge(service, 1, ledger.db.now())
    assert budgets.seconds_left(ledger, service.row) == 0
    service.update(kind="serve", inherited=True)
    budgets.admit(service, 1, None)
    assert budgets.seconds_left(ledger, service.row) == math.inf


@pytest.mark.parametrize(
    ("per", "moment", "start", "end"),
    [
        ("day", "2026-12-31T23:59", "2026-12-31", "2027-01-01"),
        ("week", "2027-01-03T12:00", "2026-12-28", "2027-01-04"),
        ("month", "2028-02-29T00:00", "2028-02-01", "2028-03-01"),
        ("month", "2026-12-01T00:00", "2026-12-01", "2027-01-01"),
    ],
)
def test_periods_are_the_calendars(per, moment, start, end):
    assert spend.period_of(per, at(moment)) == (at(start), at(end))


def test_cost_splits_a_machine_at_midnight(begin, charge, configure, ebbtide):
    configure(budgets={"usd": "5", "per": "Day"})
    charge(begin(), 1, at("2020-11-30T22:00"), at("2020-12-01T03:00"), machines=2)
    charge(begin(labels={"user": "robot"}), 1, at("2020-12-02T00:00"), at("2020-12-02T01:00"))

    def cost(*arguments):
        groups = json.loads(ebbtide("cost", "--json", *arguments))["groups"]
        return [(group["group"], group["cost_usd"]) for group in groups]

    assert cost("--by", "day") == [("2020-12-02", 1), ("2020-12-01", 6), ("2020-11-30", 4)]
    assert cost("--by", "month", "--since", "2020-12-01") == [("2020-12", 7)]
    assert cost("--by", "week") == [("2020-W49", 11)]
    assert cost("--by", "user")[0] == ("robot", 1) and cost("--by", "user")[1][0]
    assert "Budget of $5 a day: $5.00 left." in ebbtide("cost")
    with pytest.raises(SpecError, match=r"no date. Write it like 2026-12-01"):
        cost("--since", "01/12/2026")


@pytest.mark.parametrize("seed", range(3))
def test_the_remembered_spend_is_always_that_of_the_ledger(ledger, begin, charge, seed):
    chance, runs = random.Random(seed), [begin(labels={"n": str(n)}) for n in range(3)]
    for _ in range(25):
        now = ledger.db.now()
        began = now - chance.uniform(0, 40) * spend.DAY
        ended = chance.choice([None, chance.uniform(began, now)])
        charge(chance.choice(runs), chance.uniform(0, 0.01), began, ended)
        if chance.random() < 0.3:  # machines are found to have stopped some time ago
            stopped = charges.update().where(charges.c.ended_at.is_(None))
            ledger.db.write(stopped.values(ended_at=(charges.c.started_at + now) / 2))
        since = (now // spend.DAY - spend.RECENT_DAYS + 1) * spend.DAY
        whole = sum(each.known_usd for each in spend.spend_by(ledger, "n", since)[0])
        remembered = sum(each.usd for each in spend.recent_spend(ledger, ledger.db.now()))
        assert remembered == pytest.approx(whole, abs=1e-3)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("budgets: [{usd: -1, per: day}]", r":1 +budgets.*usd: -1 is too small"),
        ("budgets:\n  - {usd: 5, per: monthly}", r":2 .*Did you mean month"),
        ("budgets: [{usd: 5}]", "per: this is missing"),
        ("budget: []", "Did you mean budgets"),
        ("keep_history: 90", "no unit"),
        ("notify: [{url_from: HOOK, events: [faild]}]", "Did you mean failed"),
        ("notify: [{events: [failed]}]", "either url_from or block"),
        (f"notify: [{{url_from: 'slack://{SECRET}'}}]", "not a variable's name"),
        (f"notify: [{{url: 'slack://{SECRET}'}}]", "unknown key"),
        (f"notify: slack://{SECRET}", "a URL is a secret"),
    ],
)
def test_a_fault_in_the_config_is_named_and_no_url_is_repeated(ledger, tmp_path, text, words):
    (tmp_path / "config.yaml").write_text(text)
    with pytest.raises(SpecError, match=words) as refusal:
        read_config()
    assert SECRET not in str(refusal.value)
