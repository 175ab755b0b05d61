"""Moves the job's files between this worker and the staging folder."""

import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ...spec.models.job import is_url
from ...spec.models.train import TrainSpec
from .. import storage
from ..runner import RunnerContext
from ..storage.room import within_room
from ..supervisor import archive
from .staging import Staging


def send(staging: Staging, folder: str, entries: Iterable[archive.Entry]) -> int:
    """Uploads the entries as one archive, and returns the number of its parts."""
    writer: Any = staging.writer(folder)
    archive.write(entries, writer)
    return writer.finish()


def send_inputs(staging: Staging, spec: TrainSpec, context: RunnerContext) -> int:
    if not spec.inputs:
        return 0
    with tempfile.TemporaryDirectory(prefix="inputs-", dir=context.folder) as scratch:
        entries: list[archive.Entry] = []
        for index, (name, location) in enumerate(spec.inputs.items()):
            path = Path(scratch, str(index)) if is_url(location) else Path(location)
            if is_url(location):
                storage.download(location, path, spec, context.world, context.secrets())
            elif not path.exists():
                raise storage.StorageError(f"There is nothing at {location}.")
            entries += archive.walk(str(path), name)
        return send(staging, "inputs", entries)


def save_outputs(
    staging: Staging, result: dict[str, Any], spec: TrainSpec, context: RunnerContext
) -> str:
    """Stores the outputs that the sidecar's `result` describes, and returns where."""

    def unpack(folder: str) -> None:
        stream = staging.reader("outputs", result["parts"])
        sizes = result.get("sizes", {})  # an earlier version's sidecar gives none
        archive.extract(within_room(stream, folder, sizes), folder, trusted=False)

    place = storage.outputs_location(spec, context.world, context.run_id)
    if not is_url(place):
        unpack(place)
        return place
    with tempfile.TemporaryDirectory(prefix="outputs-", dir=context.folder) as scratch:
        unpack(scratch)
        secrets = context.secrets()
        return storage.save_outputs(spec, context.world, context.run_id, Path(scratch), secrets)
