"""Files that pass through the worker: the code, local inputs, logs and outputs."""

import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

from ...spec.models.job import is_url
from ..runner import JobError, RunnerContext
from ..storage.room import within_room
from ..supervisor import archive, layout, locations, protocol
from ..supervisor.locations import Folder
from ..workdir.packaging import pack_once
from . import software
from .host import Host
from .job_config import inputs_of, own_location, result_paths, spec_of
from .streams import Metered, read_answer


def pack(context: RunnerContext) -> Path:
    return pack_once(spec_of(context), context.world, context.secrets(), context.folder)


def send_code(context: RunnerContext, host: Host) -> None:
    spec, packed = spec_of(context), pack(context)
    inputs = []
    for name, path in inputs_of(context).items():
        if not is_url(path):
            if not os.path.exists(path):
                raise JobError(f"inputs.{name}: there is nothing at {path}.")
            inputs += archive.walk(path, name)
    code_bytes = packed.stat().st_size
    size = code_bytes + sum(e.status.st_size for e in inputs if e.is_file)
    request = {"run": context.run_id, "code_bytes": code_bytes, **result_paths(context)}
    request["fresh"] = bool(context.options.get("handed_from"))
    with (
        host.call("stage", **request, **software.paths(spec, context.request.resources)) as channel,
        packed.open("rb") as code,
    ):
        sink = Metered(channel.sink, context, f"Uploading to {host.node.name}", size).stream
        shutil.copyfileobj(code, sink, archive.CHUNK)
        archive.write(inputs, sink)
        answer = read_answer(channel)
    for text in answer["moved"]:
        context.warn(f"On {host.node.name}, {text}.")
    if count := answer["edits"]:
        more = count - len(answer["edited"])
        names = ", ".join(answer["edited"]) + (f" and {more} more" if more else "")
        context.warn(
            f"The upload replaces what was changed on {host.node.name}: {names}. The machine's "
            f"version is kept there in ~/{layout.EDITED}/{context.run_id}.{context.attempt}."
        )


def fetch_outputs(context: RunnerContext, host: Host, rank: int, after: str | None) -> str:
    """Saves what changed since the transfer with the id `after`, and returns this one's id."""
    transfer = os.urandom(8).hex()
    _download(context, host, rank, "outputs", id=transfer, after=after)
    return transfer


def fetch_unlisted(context: RunnerContext, host: Host, rank: int) -> None:
    _download(context, host, rank, "unlisted")


def fetch_log(context: RunnerContext, place: locations.Location, rank: int) -> None:
    """Copies the rest of a log from the bucket. The job's outcome does not depend on it."""
    try:
        log = context.log(rank)
        with tempfile.TemporaryDirectory() as folder:
            place.download(f"{folder}/log")
            with Path(folder, "log").open("rb") as file:
                file.seek(log.size)
                while chunk := file.read(archive.CHUNK):
                    log.append(chunk)
    except (locations.StorageError, OSError) as error:
        context.warn(f"The end of the job's log is only in {place.url}: {error}")


def _download(context: RunnerContext, host: Host, rank: int, verb: str, **request: Any) -> None:
    folder = locations.outputs_of(Folder(own_location(context)), rank).url
    with host.call(verb, **result_paths(context), **request) as channel:
        sizes = protocol.read_json(channel.source)["sizes"]
        source = Metered(channel.source, context, "Saving the outputs", sum(sizes.values())).stream
        archive.extract(within_room(source, folder, sizes), folder, trusted=False)
