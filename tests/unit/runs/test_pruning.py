"""`prune` and `keep_history`."""

import json
import shutil

import pytest

from ebbtide.runs import pruning
from ebbtide.runs.ledger.schema import environments
from ebbtide.runs.lifecycle import finalize
from ebbtide.runs.reaper import conclude_pass


@pytest.fixture
def stored(ledger, begin, charge):
    """Makes a run with a log and a result, that ended so many days ago, or never."""

    def stored(days, **columns):
        run = begin()
        charge(run, 1, 3600, 7200)
        for folder in ("runs", "storage"):
            (ledger.world.folder(folder, run.id) / "file").write_text("x" * 1000)
        run.update(outputs="somewhere", **columns)
        if days is not None:
            finalize.finalize_run(run, KeyboardInterrupt())
        run.release()
        ours = environments.update().where(environments.c.id == run.id)
        ledger.db.write(ours.values(heartbeat_at=ledger.db.now() - (days or 99) * 86400))
        return run.id

    return stored


def left(ledger, folder):
    return {path.name for path in (ledger.world.root / folder).iterdir()}


def test_prune_spares_what_exists_what_that_needs_and_the_record_of_cost(ledger, stored, ebbtide):
    old, young, source = stored(31), stored(29), stored(31)
    live = stored(None, options={"from_run": source})
    spared = {young, source, live, stored(31, parent=live)}
    cost = json.loads(ebbtide("cost", "--json"))

    assert "Would free 2.0 KB" in ebbtide("prune", "--dry-run", "--results")
    assert [each["run"] for each in json.loads(ebbtide("prune", "--json"))] == [old]
    assert (left(ledger, "runs"), left(ledger, "storage")) == (spared, spared | {old})
    ebbtide("prune", "--results", "--older-than", "7d")
    assert left(ledger, "runs") == left(ledger, "storage") == spared - {young}
    assert (ledger.run(old).outputs, ledger.run(source).outputs) == (None, "somewhere")
    assert json.loads(ebbtide("cost", "--json")) == cost
    assert "Nothing is older than 30d" in ebbtide("prune")


def test_the_reaper_applies_keep_history_to_logs_alone(ledger, stored, configure):
    old, young = stored(91), stored(89)
    conclude_pass(ledger)
    assert left(ledger, "runs") == {old, young}
    configure(keep_history="90d")
    conclude_pass(ledger)
    assert (left(ledger, "runs"), left(ledger, "storage")) == ({young}, {old, young})


def test_prune_goes_on_when_another_reaper_has_deleted_a_folder_first(ledger, stored, monkeypatch):
    stored(31), stored(31)
    first, second = listed = list(pruning._stored(ledger.world, results=False))
    shutil.rmtree(first[2])
    monkeypatch.setattr(pruning, "_stored", lambda *_: listed)
    assert [each.run for each in pruning.prune(ledger, 86400)] == [second[0]]
    assert left(ledger, "runs") == set()


def test_a_run_still_names_the_results_that_could_not_be_deleted(ledger, stored, monkeypatch):
    def refuse(path):
        raise PermissionError(path)

    old = stored(31)
    monkeypatch.setattr(pruning.shutil, "rmtree", refuse)
    assert all(each.error for each in pruning.prune(ledger, 86400, results=True))
    assert ledger.run(old).outputs == "somewhere"
