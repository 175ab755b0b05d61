"""`status`, `logs`, `cancel` and `down`, in this process, on runs that have no machines."""

import json
import time

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ebbtide.runs.ledger.states import Outcome, Phase
from ebbtide.runs.lifecycle import finalize
from ebbtide.runs.reporting import follow
from ebbtide.runs.reporting.logs import LogFile, log_path
from ebbtide.spec.errors import SpecError


def test_only_a_cleanup_that_has_failed_or_lost_its_process_is_called_pending(begin, ebbtide):
    run = begin()

    def shown():
        return ebbtide("status") + ebbtide("status", run.id)

    assert "at the end" in shown() and "pending" not in shown()
    assert json.loads(ebbtide("status", run.id, "--json"))["cleanup"] == "pending"
    run.update(phase=Phase.CLEANING_UP, outcome=Outcome.SUCCEEDED)
    assert "in progress" in shown() and "pending" not in shown() and "reap" not in shown()
    run.update(standing=["a disk"])
    assert shown().count("pending") == 2 and "may still be billing" in shown()
    run.update(standing=[])
    run.release()
    assert shown().count("pending") == 2 and "may still be billing" in shown()


def test_status_shows_local_time_and_the_time_taken(begin, ebbtide, monkeypatch):
    run = begin()
    run.update(created_at=86400, ended_at=86400 + 3900)
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "JST-9")
        time.tzset()
        text = ebbtide("status")
    time.tzset()
    assert "1970-01-02 09:00  1h05m" in text


def test_status_filters(begin, ebbtide):
    old, tagged, ended = begin(name="lr-1"), begin(name="lr-2", labels={"team": "a=b"}), begin()
    old.update(created_at=time.time() - 7200)
    finalize.finalize_run(ended, KeyboardInterrupt())

    def listed(*filters):
        return [run["id"] for run in json.loads(ebbtide("status", "--json", *filters))]

    assert listed("--name", "lr-*") == listed("--live") == [tagged.id, old.id]
    assert listed("--label", "team=a=b") == listed("--live", "--since", "1h") == [tagged.id]
    assert listed("--outcome", "failed", "--outcome", "cancelled") == [ended.id]
    assert listed("--user", "someone-else") == []
    with pytest.raises(SpecError, match="Did you mean failed"):
        listed("--outcome", "faild")


@pytest.mark.parametrize("verb", ["cancel", "down"])
def test_several_runs_are_ended_only_if_every_name_is_known(begin, ebbtide, verb):
    runs = [begin(), begin(), begin(name="other"), begin(name="spared")]
    for run in runs:
        run.release()
    with pytest.raises(SpecError, match="typo"):
        ebbtide(verb, "other", "typo")
    with pytest.raises(SpecError, match="--all"):
        ebbtide(verb, "other", "job")
    assert not any(run.row.cancel_asked for run in runs)

    ended = json.loads(ebbtide(verb, "job", "other", runs[0].id, "--all", "--json"))

    assert sorted(run["id"] for run in ended) == sorted(run.id for run in runs[:3])
    assert [run.row.cleanup for run in runs] == ["clean", "clean", "clean", "pending"]


def test_a_shell_is_offered_the_names_and_ids_of_runs(begin, ebbtide):
    run, _ = begin(), begin(name="other")
    env = {"_EBBTIDE_COMPLETE": "complete_bash", "COMP_WORDS": "ebbtide logs j", "COMP_CWORD": "2"}
    assert ebbtide(env=env).split() == ["job", run.id]


def test_tail_gives_each_nodes_last_lines_across_attempts(ledger, begin, ebbtide):
    run = begin(num_nodes=2)
    for (attempt, node), text in {(1, 0): "a\nb\n", (1, 1): "x\ny\nz\n", (2, 0): "c"}.items():
        path = log_path(ledger.world, run.id, attempt, node)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    lines = ebbtide("logs", "job", "--tail", "2").splitlines()
    assert lines == ["[rank 0] b", "[rank 1] y", "[rank 1] z", "[rank 0] c"]


@settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
@given(text=st.text("a\n", max_size=20), count=st.integers(0, 8))
def test_the_tail_is_the_last_lines_wherever_the_blocks_end(tmp_path, monkeypatch, text, count):
    monkeypatch.setattr(follow, "_BLOCK", 3)
    (path := tmp_path / "log").write_text(text)
    offset = follow.tail_offsets([LogFile(1, 1, 0, path)], count)[path]
    assert text[offset:] == "".join(text.splitlines(True)[-count:] if count else [])
