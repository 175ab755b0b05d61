"""Files that pass through the worker: the code, local inputs, and results bound for a folder."""

import os
import shutil
import threading
import time
from pathlib import Path
from typing import IO

from ...spec.job import is_url
from ..runner import Context, JobError
from ..supervisor import archive, places, snapshots, wire
from ..supervisor.places import Folder, amount
from ..supervisor.snapshots import Manifest, Snapshots
from ..workdir import scan
from .definition import no_snapshot_warning, own_location, snapshot_sources, spec_of
from .link import Channel
from .machine import Machine

_packing = threading.Lock()
_PROGRESS_EVERY = 10


def packed_workdir(context: Context) -> Path:
    """Packed once a run, so that a recovery hours later runs the same code."""
    return context.folder / "workdir.tar"


def pack(context: Context) -> Path:
    packed = packed_workdir(context)
    with _packing:
        if not packed.exists():
            upload = scan(spec_of(context), context.world, context.secrets())
            with places.replacing(packed) as draft, draft.open("wb", archive.CHUNK) as file:
                upload.write(file)
    return packed


def send_code(context: Context, machine: Machine) -> None:
    spec, packed = spec_of(context), pack(context)
    inputs = []
    for name, path in spec.inputs.items():
        if not is_url(path):
            if not os.path.exists(path):
                raise JobError(f"inputs.{name}: there is nothing at {path}.")
            inputs += archive.walk(path, name)
    code_bytes = packed.stat().st_size
    size = code_bytes + sum(e.status.st_size for e in inputs if e.is_file)
    request = {"run": context.run_id, "checkpoints": spec.checkpoints, "code_bytes": code_bytes}
    with machine.call("stage", **request) as channel, packed.open("rb") as code:
        sink = _Metered(channel.sink, context, f"Uploading to {machine.node.name}", size).stream
        shutil.copyfileobj(code, sink, archive.CHUNK)
        archive.write(inputs, sink)
        _answer(channel)


def send_snapshot(context: Context, machine: Machine, rank: int) -> None:
    """Restores from a local folder. The machine itself restores from a bucket."""
    runs = snapshot_sources(context)

    def unpack(source: Snapshots, manifest: Manifest) -> None:
        blobs = snapshots.blobs_of(manifest)
        # A first choice in a bucket is still to be tried, and wins if it has a snapshot.
        request = {"folder": spec_of(context).checkpoints, "final": not is_url(runs[0])}
        with machine.call("restore", manifest=manifest, **request) as channel:
            sink = _Metered(channel.sink, context, "Restoring", sum(blobs.values())).stream
            paths = {digest: f"{source.blobs.url}/{digest}" for digest in blobs}
            archive.write((archive.Entry(d, p, os.stat(p)) for d, p in paths.items()), sink)
            if damage := _answer(channel)["damaged"]:
                raise snapshots.DamagedError(damage)

    sources = [Snapshots(places.checkpoints_of(Folder(r), rank)) for r in runs if not is_url(r)]
    if report := snapshots.restore_first(sources, unpack, context.warn):
        context.note(report)
    elif runs and len(sources) == len(runs):
        context.warn(no_snapshot_warning(context, rank))


def fetch_snapshot(context: Context, machine: Machine, rank: int) -> str:
    """Saves the machine's newest snapshot, and returns its id."""
    store = Snapshots(places.checkpoints_of(Folder(own_location(context)), rank))
    with machine.call("snapshot") as channel:
        manifest = wire.read_json(channel.source)
        sizes = snapshots.blobs_of(manifest)

        def receive(digests: list[str]) -> None:
            channel.sink.write(wire.json_frame(digests))
            channel.sink.flush()
            size = sum(sizes[digest] for digest in digests)
            source = _Metered(channel.source, context, "Saving the checkpoint", size).stream
            archive.extract(source, store.blobs.url, trusted=False)

        store.save(manifest, receive)
    return manifest["id"]


def fetch_outputs(context: Context, machine: Machine, rank: int, after: str | None) -> str:
    """Saves what changed since the transfer with the id `after`, and returns this one's id."""
    folder = places.outputs_of(Folder(own_location(context)), rank).url
    transfer = os.urandom(8).hex()
    request = {"paths": spec_of(context).outputs, "id": transfer, "after": after}
    with machine.call("outputs", **request) as channel:
        size = wire.read_json(channel.source)["bytes"]
        source = _Metered(channel.source, context, "Saving the outputs", size).stream
        archive.extract(source, folder, trusted=False)
    return transfer


def _answer(channel: Channel) -> dict[str, str | None]:
    channel.sink.flush()
    return wire.read_json(channel.source)


class _Metered:
    """Shows how far a long transfer has come."""

    def __init__(self, inner: IO[bytes], context: Context, doing: str, total: int) -> None:
        self._inner, self._context, self._doing, self._total = inner, context, doing, total
        self._done, self._shown = 0, time.monotonic()

    @property
    def stream(self) -> IO[bytes]:
        return self  # pyright: ignore[reportReturnType]

    def read(self, size: int) -> bytes:
        self._count(size)
        return self._inner.read(size)

    def write(self, data: bytes) -> int:
        self._count(len(data))
        return self._inner.write(data)

    def _count(self, size: int) -> None:
        self._done += size
        if time.monotonic() - self._shown > _PROGRESS_EVERY:
            self._shown = time.monotonic()
            done = amount(min(self._done, self._total))
            self._context.note(f"{self._doing}: {done} of {amount(self._total)}")
