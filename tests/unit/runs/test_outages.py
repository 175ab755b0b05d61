"""A ledger or a disk that fails for a while, a flow that sleeps, and names that are ambiguous."""

import os
import sqlite3
import subprocess
import sys
import time

import pytest

from ebbtide.infra.errors import TransientError
from ebbtide.infra.step import UnknownStep
from ebbtide.runs import guard, retries
from ebbtide.runs.environment.step_store import StepStore
from ebbtide.runs.ledger import database, reserve
from ebbtide.runs.ledger.database import Database, LedgerError
from ebbtide.runs.ledger.heartbeat import LEASE_SECONDS, is_asleep, new_holder
from ebbtide.runs.lifecycle import finalize
from ebbtide.runs.reporting import logs
from ebbtide.runs.reporting.summary import summarize
from ebbtide.spec import SpecError


@pytest.fixture
def failing_commits(ledger, monkeypatch):
    """Set `left` to the number of commits that are to fail as on a full disk."""

    def commit(connection):
        if commit.left:
            commit.left -= 1
            raise sqlite3.OperationalError("database or disk is full")
        connection.commit()

    commit.left = 0
    monkeypatch.setattr(ledger.db._engine.dialect, "do_commit", commit)
    yield commit
    commit.left = 0


def test_a_write_outlasts_a_short_outage_and_is_made_once(begin, failing_commits):
    run = begin()
    failing_commits.left = 2
    run.listeners.warn("careful")
    run.update(outputs="written")
    run.release()
    summary = summarize(run.ledger, run.id)
    assert (summary["outputs"], summary["warnings"]) == ("written", ["careful"])
    assert failing_commits.left == 0


def test_a_long_outage_is_waited_for_once(ledger, begin, failing_commits, monkeypatch):
    run = begin()
    monkeypatch.setattr(ledger.db, "_patience", 0.6)
    failing_commits.left = 100
    with pytest.raises(LedgerError, match=r"Cannot write the ledger .*ledger\.db: .* is full"):
        run.update(reason="first")
    before = failing_commits.left
    with pytest.raises(LedgerError):
        run.update(reason="second")
    assert before < 99
    assert failing_commits.left == before - 1


def test_a_damaged_ledger_names_its_file_and_the_way_out(tmp_path):
    path = tmp_path / "ledger.db"
    path.write_bytes(os.urandom(8192))
    with pytest.raises(LedgerError, match=f"(?s){path} is damaged.*ebbtide orphans --delete"):
        Database(f"sqlite:///{path}")


def test_an_address_shows_no_password():
    url = "postgresql://ann:hunter2@db/ledger?sslpassword=hunter2"
    assert database.public_address(url) == "postgresql://ann:***@db/ledger"


@pytest.mark.parametrize("room", [1000, 4], ids=["held in memory", "too much to hold"])
def test_a_log_keeps_its_offsets_through_a_full_disk(tmp_path, monkeypatch, room):
    shown, warnings, full = [], [], [False]
    monkeypatch.setattr(logs, "is_nearly_full", lambda _: full[0])
    monkeypatch.setattr(logs, "MOST_UNWRITTEN", room)
    log = logs.LogWriter(tmp_path / "log", shown.append, warnings.append)
    for data, full[0] in ((b"one\n", False), (b"x" * 99, True), (b"\n", True), (b"two\n", False)):
        log.append(data)
    log.close()
    whole, stored = b"".join(shown), (tmp_path / "log").read_bytes()
    assert (log.size, len(stored), len(warnings)) == (len(whole), len(whole), 1)
    if room > len(whole):
        assert stored == whole
    else:
        assert stored.replace(b"\0", b"") == b"one\n\n[100 bytes lost: the disk was full]\ntwo\n"


def test_the_reserve_is_given_up_only_on_a_full_disk(tmp_path, monkeypatch):
    reserve.set_aside(tmp_path)
    assert not reserve.release_if_needed(tmp_path)
    assert (tmp_path / "reserve").stat().st_size == reserve.RESERVE_BYTES
    monkeypatch.setattr(reserve, "is_nearly_full", lambda _: True)
    assert [reserve.release_if_needed(tmp_path) for _ in range(2)] == [True, False]


def test_nested_retries_do_not_multiply(ledger, monkeypatch):
    monkeypatch.setattr(type(ledger.world), "backoff", 0)
    calls = []

    def fail():
        calls.append(1)
        raise TransientError("503")

    with pytest.raises(TransientError):
        retries.retrying(ledger.world, lambda: retries.retrying(ledger.world, fail))
    assert len(calls) == 1 + retries.RETRIES


def test_a_holder_is_asleep_only_if_it_is_the_process_that_took_the_lease():
    now, host = time.time(), new_holder().split()[0]
    later = now + LEASE_SECONDS + 1
    assert not is_asleep(new_holder(), now, now + 1)
    assert not is_asleep("elsewhere/1 1 a", now, later)
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as young:
        assert not is_asleep(f"{host} {young.pid} a", now, later), "it has a dead holder's id"
        young.communicate(b"\n")
    assert is_asleep(f"{host} 1 a", now, later)


@pytest.mark.parametrize("end", [guard.cancel, guard.down])
def test_a_name_that_two_live_runs_share_ends_neither(ledger, begin, end):
    first, second = begin(), begin()
    with pytest.raises(SpecError, match=f"(?s)2 live runs.*(?=.*{first.id})(?=.*{second.id})"):
        end(ledger, "job")
    assert not first.row.cancel_asked
    assert not second.row.cancel_asked


@pytest.mark.parametrize("end", [guard.cancel, guard.down])
def test_a_name_means_its_live_run_even_if_a_later_one_has_ended(ledger, begin, end):
    live, later = begin(), begin()
    finalize.finalize_run(later, KeyboardInterrupt())
    live.release()
    assert end(ledger, "job") == live.id
    assert (live.row.outcome, live.row.cleanup) == ("cancelled", "clean")


def test_the_reserve_is_released_before_a_stack_writes_its_folder(ledger, monkeypatch):
    reserve.set_aside(ledger.world.root)
    held = ledger.world.root / "reserve"
    assert held.exists()
    monkeypatch.setattr(reserve, "is_nearly_full", lambda _: True)
    monkeypatch.setattr("ebbtide.infra.engine.stack.Stack", lambda *_: held.exists())
    steps = StepStore(ledger, "job-000000", None)
    assert steps.stack("ebb-job-000000-1", UnknownStep(stored_kind="other.thing")) is False
