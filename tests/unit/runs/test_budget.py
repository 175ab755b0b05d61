"""Reservations of a group's budget."""

import pytest

from ebbtide.runs import guard
from ebbtide.runs.ledger import budget
from ebbtide.runs.ledger.budget import Admission
from ebbtide.runs.ledger.schema import charges
from ebbtide.runs.lifecycle import limits
from ebbtide.spec.models.group import GroupSpec
from ebbtide.tests.support import budgets
from ebbtide.tests.support.budgets import JOB, held, record, spend


@pytest.fixture
def group(ledger):
    return record(ledger, GroupSpec(name="group", max_cost=80))


def start_member(ledger, group, name, width=4, **given):
    assert budget.admit(ledger, [group], name, width, **given) is Admission.GRANTED
    return record(ledger, JOB.model_copy(update={"max_cost": 80}), name, group, width)


@pytest.mark.parametrize("seed", range(6))
def test_racing_and_dying_workers_stay_within_each_budget(ledger, seed):
    budgets.check_that_a_race_stays_within_each_budget(ledger, seed)


def test_a_member_holds_a_part_and_may_take_all_that_no_other_holds(ledger, group):
    first, second = (start_member(ledger, group, name) for name in ("first", "second"))
    assert held(ledger, "first") == held(ledger, "second") == 10
    for _ in range(200):
        spend(ledger, first, held(ledger, "first") - budgets.spent(ledger, first.id))
        budget.top_up(ledger, first, 0)
    assert (held(ledger, "first"), held(ledger, "second")) == (pytest.approx(70), 10)
    assert budget.admit(ledger, [group], "third", 4) is Admission.HELD_BY_OTHERS
    spend(ledger, second, 10)
    assert budget.admit(ledger, [group], "third", 4) is Admission.SPENT


def test_a_step_with_none_beside_it_holds_all_that_is_left_or_its_own_limit(ledger, group):
    spend(ledger, start_member(ledger, group, "first", 1, most=30), 20)
    assert held(ledger, "first") == 30
    ledger.db.write(budget.release("first"))
    start_member(ledger, group, "second", 1)
    assert held(ledger, "second") == 60


def test_no_trial_starts_that_the_running_ones_would_leave_too_little_for(ledger, group):
    for name in "ab":
        start_member(ledger, group, name)
    assert budget.admit(ledger, [group], "c", 4, expected=30) is Admission.HELD_BY_OTHERS
    assert budget.admit(ledger, [group], "c", 4, expected=81) is Admission.SPENT
    assert budget.admit(ledger, [group], "c", 4, expected=26) is Admission.GRANTED


def test_a_part_that_a_dead_flow_reserved_for_no_run_is_given_back(ledger, group):
    start_member(ledger, group, "started", 1, most=30)
    assert budget.admit(ledger, [group], "never", 1, most=50) is Admission.GRANTED
    ledger.db.write(budget.release_unused(group.id))
    assert budget.balances(ledger, [group])[0].reserved == {"started": 30}


def test_the_machine_and_the_guard_act_when_the_part_is_spent(ledger, group):
    row = start_member(ledger, group, "first")
    billing = {"step": "step", "cloud": "gcp", "machines": 1, "started_at": ledger.db.clock}
    ledger.db.write(charges.insert().values(run_id=row.id, usd_hour=120, **billing))
    spec = JOB.model_copy(update={"max_cost": 80})

    def minutes(**given):
        return round((limits.first_limit(ledger, row.id, spec, **given).at - ledger.db.now()) / 60)

    assert minutes() == 5
    assert minutes(hourly=120) == 40, "a deadline cannot be moved, so it allows for all"
    assert round(guard.read_decision(ledger, ledger.environment(row.id)).wait / 60) == 5
