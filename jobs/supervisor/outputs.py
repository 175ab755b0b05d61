"""The job's outputs on the machine: reviewing them, and sending them to storage."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Mapping
from typing import IO, Any

from . import archive, layout, locations, protocol
from .layout import JobFolder
from .results import Results
from .state import State, recovery_follows


def results_of(job: Mapping[str, Any], folder: JobFolder) -> Results:
    return Results(layout.workdir(), folder.attempt_path / "baseline.json", job)


def record_inputs(job: Mapping[str, Any], folder: JobFolder) -> None:
    """Adds the inputs from buckets to the baseline, so that they do not count as the job's."""
    if job["inputs"]:
        results_of(job, folder).record("input", within=job["inputs"])


def review(job: Mapping[str, Any], folder: JobFolder, state: State, ending: dict[str, Any]) -> None:
    """Adds to `ending` a review of what the job wrote. The job's processes have ended."""
    # A machine that is about to go needs its last seconds for the checkpoint.
    if not ending["step"] or recovery_follows(ending) or ending["by"] == "shutdown":
        return
    try:
        ending["review"] = results_of(job, folder).review(state.masked)
    except OSError as error:
        state.warn(f"Could not check the outputs: {error}")


def upload_outputs(job: Mapping[str, Any], folder: JobFolder, run: locations.Location) -> None:
    _upload(results_of(job, folder).outputs(links="none"), job, run)
    if not job["defers_unlisted"]:
        upload_unlisted_if_due(job, folder, run)


def upload_unlisted_if_due(
    job: Mapping[str, Any], folder: JobFolder, run: locations.Location
) -> None:
    """Uploads the job's other files if it has ended without an output expected of this node."""
    ending = (folder.get("state") or {}).get("ending") or {}
    if job["answers_for_outputs"] and ending.get("review", {}).get("unlisted"):
        upload_unlisted(job, folder, run)


def upload_unlisted(job: Mapping[str, Any], folder: JobFolder, run: locations.Location) -> None:
    _upload(results_of(job, folder).unlisted()[0], job, run)


def send_outputs(request: Mapping[str, Any], folder: JobFolder, sink: IO[bytes]) -> None:
    """Sends what has changed since the transfer that the worker names as `after`."""
    last = folder.get("sent") or {}
    sent = last["files"] if request["after"] and last.get("id") == request["after"] else {}
    entries = results_of(request, folder).outputs()
    _send([entry for entry in entries if sent.get(entry.name) != entry.signature], sink)
    with contextlib.suppress(OSError):  # a full disk must not hold the outputs back
        folder.set("sent", {"id": request["id"], "files": {e.name: e.signature for e in entries}})


def send_unlisted(request: Mapping[str, Any], folder: JobFolder, sink: IO[bytes]) -> None:
    _send(results_of(request, folder).unlisted()[0], sink)


def _upload(
    entries: Iterable[archive.Entry], job: Mapping[str, Any], run: locations.Location
) -> None:
    files = {entry.name: entry.path for entry in entries if entry.is_file}
    locations.outputs_of(run, job["rank"]).upload(files)


def _send(entries: list[archive.Entry], sink: IO[bytes]) -> None:
    sink.write(protocol.json_frame({"sizes": archive.sizes(entries)}))
    archive.write(entries, sink)
