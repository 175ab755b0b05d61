import contextlib
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import sqlalchemy as sql
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from ebbtide.infra.program import ProgramStep
from ebbtide.infra.request import LaunchRequest
from ebbtide.infra.step import Step
from ebbtide.infra.world import open_world
from ebbtide.jobs.runner import JobError
from ebbtide.runs import registry, start
from ebbtide.runs.environment.service import find_service
from ebbtide.runs.environment.step_store import StepStore
from ebbtide.runs.ledger import Ledger, schema
from ebbtide.runs.ledger.database import Database
from ebbtide.runs.ledger.heartbeat import LEASE_SECONDS, holds, new_holder
from ebbtide.runs.ledger.lease import Lease, LeaseHeldError, LeaseLostError, NoLease
from ebbtide.runs.lifecycle import finalize, retention, ssh_keys
from ebbtide.runs.reporting.summary import recent, summarize
from ebbtide.spec import SpecError
from ebbtide.tests.support.release import holds_all

DUMPS = sorted(Path(__file__).with_name("ledgers").glob("*.sql"))
KEPT = {"teardown": "never", "keep_for": "1h"}


def test_the_migrations_give_the_tables_that_the_code_uses(ledger):
    with sql.create_engine(ledger.world.ledger_url).connect() as connection:
        context = MigrationContext.configure(connection)
        assert compare_metadata(context, schema.metadata) == []
        assert context.get_current_revision() == schema.REVISION


def test_a_ledger_from_a_newer_release_is_left_alone(ledger):
    ledger.db.write(sql.text("update alembic_version set version_num = '9999'"))
    with pytest.raises(SpecError, match="Upgrade ebbtide"):
        Database(ledger.world.ledger_url)


def test_of_many_who_take_a_lease_one_wins_and_the_old_holder_is_fenced(ledger, begin):
    old = begin()
    with pytest.raises(LeaseHeldError):
        Lease.take(ledger, old.environment)
    old.update_environment(holder="elsewhere/1 1 a", heartbeat_at=0)
    seen = old.environment

    def take(_):
        try:
            return Lease.take(ledger, seen)
        except LeaseHeldError:
            return None

    with ThreadPoolExecutor(8) as pool:
        (winner,) = filter(None, pool.map(take, range(8)))
    for act in (lambda: old.update(outcome="failed"), lambda: old.pause(0)):
        with pytest.raises(LeaseLostError):
            act()
    old.release()
    winner.check()
    winner.release()
    assert ledger.run(old.id).outcome == "running"


def test_a_holder_elsewhere_lives_until_its_lease_ends_and_one_here_until_its_process_does():
    host = new_holder().split()[0]
    assert holds("elsewhere/1 1 a", 0, LEASE_SECONDS - 1)
    assert not holds("elsewhere/1 1 a", 0, LEASE_SECONDS + 1)
    assert holds(new_holder(), 0, 1)
    assert not holds(f"{host} {2**22 + 1} a", 0, 1)


def test_a_kept_name_has_one_run_at_a_time_and_throwaway_runs_are_apart(begin):
    first = begin(**KEPT)
    with pytest.raises(LeaseHeldError, match=first.id):
        begin(**KEPT)
    assert begin().environment.id != first.environment.id
    first.release()
    dead = first.environment
    with pytest.raises(LeaseHeldError, match=f"ebbtide resume {first.id}"):
        begin(**KEPT)
    assert first.environment == dead, "a refused start must not prolong a dead run's grace"


def test_a_resume_that_could_not_reach_the_job_is_refused_untouched(ledger, begin, monkeypatch):
    run = begin(secrets=["TOKEN"])
    run.release()
    dead = run.environment
    with pytest.raises(SpecError, match="TOKEN is not set"):
        start.resume(ledger.world, run.id)
    monkeypatch.setenv("TOKEN", "made-up")
    monkeypatch.setenv("PULUMI_CONFIG_PASSPHRASE", "another")
    with pytest.raises(SpecError, match="passphrase"):
        start.resume(ledger.world, run.id)
    assert run.environment == dead


def test_the_key_is_stored_encrypted(ledger, begin):
    stored = begin().environment.private_key
    assert stored.startswith("-----BEGIN ENCRYPTED PRIVATE KEY")
    assert "OPENSSH PRIVATE KEY" in ssh_keys.unlock(stored, ledger.world.passphrase)
    with pytest.raises(JobError, match="passphrase"):
        ssh_keys.unlock(stored, "another")


def test_an_interrupt_before_anything_exists_is_a_clean_cancel_that_can_be_resumed(ledger, begin):
    run = begin()
    finalize.finalize_run(run, KeyboardInterrupt())
    run.release()
    summary = summarize(ledger, run.id)
    assert (summary["outcome"], summary["cleanup"], summary["exit_code"]) == (
        "cancelled",
        "clean",
        130,
    )
    again = start.resume(ledger.world, run.id)
    assert (again.row.outcome, again.environment.state) == ("running", "live")
    again.release()


def test_status_lists_an_old_run_for_as_long_as_it_stands(ledger, begin):
    standing = begin()
    ended = [begin() for _ in range(3)]
    for run in ended:
        finalize.finalize_run(run, None)
    assert [found["id"] for found in recent(ledger, 2)] == [ended[2].id, ended[1].id, standing.id]


def test_the_stored_ledgers_hold_every_kind_of_step(ledger):
    stored = set()
    for dump in DUMPS:
        with contextlib.closing(sqlite3.connect(":memory:")) as old:
            old.executescript(dump.read_text())
            stored |= {kind for (kind,) in old.execute("select kind from steps")}
    for name in registry.CLOUDS:
        registry.cloud(name, ledger.world)
    kinds = {k for k, kind in Step._kinds.items() if ".infra." in kind.__module__}
    assert stored == kinds - {ProgramStep.kind, "databricks.job_cluster"}, (
        "all but those that no release has had"
    )


@pytest.mark.parametrize("dump", DUMPS, ids=lambda dump: dump.name)
def test_what_a_release_stored_opens_whole(tmp_path, monkeypatch, dump):
    monkeypatch.setenv("EBBTIDE_HOME", str(tmp_path))
    world = open_world(simulate=True)
    old = sqlite3.connect(world.folder() / "ledger.db")
    old.executescript(dump.read_text())
    outcomes = dict(old.execute("select id, outcome from runs"))
    old.close()
    ledger = Ledger(world)
    assert {found["id"]: found["outcome"] for found in recent(ledger, None)} == outcomes
    for (owner,) in ledger.db.rows(sql.select(schema.steps.c.environment).distinct()):
        steps = StepStore(ledger, owner, NoLease(ledger, owner))
        for step in steps.all():
            assert holds_all(steps.restore(step).model_dump(mode="json"), step.fields), step.kind
            assert step.outputs is None or steps.restore(step).outputs.model_validate(step.outputs)
    for row in ledger.runs():
        for attempt in ledger.attempts(row.id):
            assert LaunchRequest.model_validate(attempt.request).spec.name == row.name
        if row.cleanup == "kept":
            assert ledger.run(retention.owning_run(ledger, row.environment)).name == row.name
        if row.cleanup == "kept" and row.kind == "serve":
            assert find_service(ledger, row.name).history.good
