"""Deletes the logs and scratch files of old runs from this worker. The ledger's record stays."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sql

from ..infra.world import World
from .ledger import Ledger
from .ledger.schema import environments, runs
from .ledger.states import Cleanup, EnvironmentState, Phase


@dataclass(frozen=True)
class Pruned:
    run: str
    what: str
    path: str
    bytes: int
    error: str | None = None


def prune(
    ledger: Ledger, older_than: float, *, results: bool = False, dry_run: bool = False
) -> list[Pruned]:
    """Delete the files of runs that ended more than `older_than` seconds ago.

    `results` adds the outputs and checkpoints in the default storage, and in no other.
    """
    old, found = _old_runs(ledger, max(ledger.db.now() - older_than, 0)), list[Pruned]()
    for run_id, what, path in _stored(ledger.world, results):
        if run_id not in old:
            continue
        try:
            size, error = _size(path), None
        except FileNotFoundError:  # reapers may run side by side, and another is deleting it
            continue
        try:
            if not dry_run:
                shutil.rmtree(path) if path.is_dir() else path.unlink()
        except OSError as failure:
            error = str(failure)
        if what == "results" and not dry_run and error is None:
            ledger.db.write(runs.update().where(runs.c.id == run_id).values(outputs=None))
        found.append(Pruned(run_id, what, str(path), size, error))
    return found


def _old_runs(ledger: Ledger, before: float) -> set[str]:
    """Return the ids of the runs that ended before then.

    A run is spared if a more recent one is in the same group, or started from its checkpoint.
    """
    is_over = (
        (runs.c.phase == Phase.SETTLED)
        & (runs.c.cleanup == Cleanup.CLEAN)
        & (environments.c.state == EnvironmentState.ENDED)
        & (environments.c.heartbeat_at <= before)
    )
    rows = ledger.db.rows(
        sql.select(runs.c.id, runs.c.parent, runs.c.options, is_over.label("is_over")).join(
            environments, environments.c.id == runs.c.environment
        )
    )
    parents = {row.id: row.parent for row in rows}

    def outermost(run_id: str) -> str:
        return outermost(parent) if (parent := parents.get(run_id)) else run_id

    young = [row for row in rows if not row.is_over]
    needed = {outermost(row.id) for row in young}
    sources = {row.options.get("from_run") for row in young}
    return {run_id for run_id in parents.keys() - sources if outermost(run_id) not in needed}


def _stored(world: World, results: bool) -> Iterator[tuple[str, str, Path]]:
    folders = {"runs": "logs", "watchdogs": "watchdog's log"}
    for folder, what in (folders | ({"storage": "results"} if results else {})).items():
        for path in sorted((world.root / folder).glob("*")):
            yield path.name.removesuffix(".log"), what, path


def _size(path: Path) -> int:
    return sum(each.lstat().st_size for each in [path, *path.rglob("*")] if not each.is_dir())
