"""The reservations of budgets, where workers do not take turns by themselves."""

from ebbtide.infra.world import open_world
from ebbtide.runs import start
from ebbtide.runs.ledger import Ledger
from ebbtide.tests.support import budgets
from ebbtide.tests.support.postgres import postgres


def test_racing_and_dying_workers_stay_within_each_budget(tmp_path, monkeypatch):
    monkeypatch.setenv("EBBTIDE_HOME", str(tmp_path))
    monkeypatch.setattr(start, "_start_watchdog", lambda run: run)
    with postgres() as url:
        monkeypatch.setenv("EBBTIDE_SIM_LEDGER_URL", url)
        ledger = Ledger(open_world(simulate=True))
        assert ledger.db.address.startswith("postgresql")
        for seed in range(12):
            budgets.check_that_a_race_stays_within_each_budget(ledger, seed)
            budgets.check_that_a_race_stays_within_a_teams_budgets(ledger, seed)
