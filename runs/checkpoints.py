"""A run's stored checkpoints: listing them, and writing one out as ordinary files."""

import contextlib
import re
import tempfile
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import TypedDict

from pydantic import ValidationError

from ..infra.world import World
from ..jobs.storage import StorageError, run_location
from ..jobs.storage.access import open_location
from ..jobs.supervisor import archive, locations, snapshots
from ..jobs.supervisor.snapshots import DamagedError, Manifest, Snapshots
from ..spec.errors import SpecError
from ..spec.models.job import is_url
from ..spec.models.train import TrainSpec
from .ledger import Ledger
from .ledger.records import RunRow
from .ledger.schema import runs
from .ledger.states import Outcome, Phase
from .lifecycle.secrets import BlockReader
from .storage_secrets import storage_secrets

# A running job deletes an old snapshot with each new one, perhaps while that is being read.
_TRIES = 3
_EARLIER_RUNS = 5


class Checkpoint(TypedDict):
    id: str
    node: int
    time: str
    size: int
    """In bytes."""
    names: list[str]
    """What is at the top of the folder."""
    doubt: str | None
    """Why it may be inconsistent."""


def list_checkpoints(ledger: Ledger, row: RunRow, read_block: BlockReader) -> list[Checkpoint]:
    """Each node's snapshots, oldest first."""
    place = _open(ledger, row, read_block)
    stored = (re.match(r"node-(\d+)/", name) for name in place.at("checkpoints").sizes())
    return [
        _describe(manifest, node)
        for node in sorted({int(found[1]) for found in stored if found})
        for manifest in Snapshots(locations.checkpoints_of(place, node)).whole()
    ]


def fetch_checkpoint(
    ledger: Ledger, row: RunRow, node: int, folder: Path, read_block: BlockReader
) -> Checkpoint:
    """Write the node's newest undamaged snapshot into the folder, whose other files stay."""
    store = Snapshots(locations.checkpoints_of(_open(ledger, row, read_block), node))
    failure, damaged = None, set[str]()
    for _ in range(_TRIES):
        if not (found := [each for each in store.whole() if each["id"] not in damaged]):
            break
        try:
            _unpack(store, found[-1], folder)
        except (DamagedError, StorageError) as error:
            failure = error
            if isinstance(error, DamagedError):
                damaged.add(found[-1]["id"])
        except (OSError, archive.ArchiveError) as error:
            raise StorageError(f"Could not write to {folder}: {error}") from error
        else:
            return _describe(found[-1], node)
    if failure:
        raise StorageError(f"Could not read a checkpoint of {row.id}: {failure}")
    raise SpecError(no_checkpoint(row, node))


def no_checkpoint(row: RunRow, node: int = 0) -> str:
    whose = f"Node {node} of {row.id}" if node else row.id
    if row.outcome == Outcome.RUNNING:
        return (
            f"{whose} has no checkpoint yet. They are saved every {row.spec['checkpoint_every']}."
        )
    return f"{whose} has saved no checkpoint."


def may_have_checkpoint(world: World, row: RunRow) -> bool:
    """Whether the run has a checkpoint. For a bucket it says yes without looking."""
    if not row.spec.get("checkpoints") or row.first_machine_at is None:
        return False
    return is_url(row.spec["storage"] or "") or _has_checkpoint(world, row, {})


def unfinished_with_checkpoint(
    ledger: Ledger, row: RunRow, secrets: Mapping[str, str]
) -> RunRow | None:
    """The latest run of this name that has a checkpoint, unless one has succeeded since."""
    same = (runs.c.name == row.name, runs.c.kind == "train", runs.c.id != row.id)
    for earlier in ledger.runs(*same, runs.c.phase == Phase.SETTLED, limit=_EARLIER_RUNS):
        if earlier.outcome == Outcome.SUCCEEDED:
            if not earlier.options.get("ad_hoc"):
                break
        elif earlier.spec["checkpoints"] and _has_checkpoint(ledger.world, earlier, secrets):
            return earlier
    return None


def _has_checkpoint(world: World, row: RunRow, secrets: Mapping[str, str]) -> bool:
    with contextlib.suppress(StorageError, ValidationError):
        return bool(Snapshots(locations.checkpoints_of(_place(world, row, secrets), 0)).whole())
    return False


def _open(ledger: Ledger, row: RunRow, read_block: BlockReader) -> locations.Location:
    if members := ledger.children(row.id):
        word, ids = "step" if row.kind == "pipeline" else "trial", [m.id for m in members[:10]]
        raise SpecError(f"{row.id} is a {row.kind}. Name a {word}: {', '.join(ids)}.")
    if not row.spec.get("checkpoints"):
        raise SpecError(f"{row.id} saves no checkpoints: its spec names no `checkpoints` folder.")
    secrets = storage_secrets(TrainSpec.model_validate(row.spec), read_block)
    return _place(ledger.world, row, secrets)


def _place(world: World, row: RunRow, secrets: Mapping[str, str]) -> locations.Location:
    spec = TrainSpec.model_validate(row.spec, extra="ignore")
    return open_location(run_location(spec.storage, world, row.id), spec, world, secrets)


def _unpack(store: Snapshots, manifest: Manifest, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".ebbtide-", dir=folder) as scratch:
        blobs, files = Path(scratch, "blobs"), Path(scratch, "files")
        store.blobs.download(str(blobs), snapshots.blobs_of(manifest))
        snapshots.unpack(manifest, blobs, files)
        archive.move_into(str(files), str(folder))


def _describe(manifest: Manifest, node: int) -> Checkpoint:
    entries = manifest["entries"]
    taken = datetime.fromtimestamp(snapshots.taken_at(manifest), UTC)
    return {
        "id": manifest["id"],
        "node": node,
        "time": taken.isoformat(timespec="seconds"),
        "size": sum(entry.get("size", 0) for entry in entries.values()),
        "names": sorted({name.partition("/")[0] for name in entries}),
        "doubt": manifest.get("doubt"),
    }
