"""Shares one packed workdir among a sweep's trials, and decides whether a group has succeeded."""

import contextlib
import os
from pathlib import Path

from ...infra.world import World
from ...jobs.runner import JobError
from ...jobs.workdir.packaging import PACKED_WORKDIR, pack_once
from ...spec.models.sweep import SweepSpec
from ..ledger.states import Outcome
from ..lifecycle.run import Run
from ..lifecycle.secrets import BlockReader, read_secrets

# The fields that decide which files are uploaded.
_UPLOAD = {"workdir", "inputs", "outputs", "metrics", "checkpoints", "storage", "env_file"}
_UNFINISHED = (Outcome.RUNNING, Outcome.INTERRUPTED)


def pack_code(
    world: World, run_id: str, sweep: SweepSpec, read_block: BlockReader | None
) -> Path | None:
    """Pack the workdir once, so that an edit in mid-sweep reaches no trial.

    Returns None if the trials differ in their files.
    """
    if any(key.partition(".")[0] in _UPLOAD for key in sweep.matrix):
        return None
    secrets = read_secrets(sweep.spec, read_block, strict=False)
    return pack_once(sweep.spec, world, secrets, world.folder("runs", run_id))


def give_code(packed: Path | None, trial: Run) -> None:
    # Where a file cannot be linked, the trial packs its own.
    with contextlib.suppress(OSError):
        if packed:
            os.link(packed, trial.world.folder("runs", trial.id) / PACKED_WORKDIR)


def require_success(run: Run, count: int, limit_reached: str | None) -> None:
    """Raise unless all `count` members of the group have run to their end, and one succeeded."""
    rows = run.ledger.children(run.id)
    kind, succeeded = run.row.kind, sum(row.outcome == Outcome.SUCCEEDED for row in rows)
    word = "trials" if kind == "sweep" else "runs"
    if limit_reached and succeeded < count:
        raise JobError(
            f"The {kind}'s {limit_reached} was reached. Of {count} {word}, {succeeded} succeeded "
            f"and {max(count - len(rows), 0)} never started."
        )
    if unfinished := [row.id for row in rows if row.outcome in _UNFINISHED]:
        raise JobError(f"Some {word} did not get to their end: {', '.join(unfinished[:10])}.")
    if rows and not succeeded:
        first = rows[0]
        raise JobError(f"None of its {word} succeeded. {first.id} {first.outcome}: {first.reason}")
