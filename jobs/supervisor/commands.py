"""What the worker can ask of a machine. Each is one command, and safe to repeat."""

from __future__ import annotations

import contextlib
import io
import json
import os
import select
import sys
import time
import traceback
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO, Any

from . import archive, idle_stop, layout, programs, protocol
from .layout import JobFolder
from .locations import StorageError
from .outputs import send_outputs, send_unlisted, upload_unlisted

Request = Mapping[str, Any]
_HEARTBEAT, _SILENCE = 1.0, 300.0


def main() -> None:
    if sys.argv[1] == idle_stop.VERB:
        return idle_stop.watch()
    programs.elevate()
    with contextlib.suppress(OSError):  # on a full disk the results must still get out
        idle_stop.ensure_watched()
    source = open(0, "rb", buffering=archive.CHUNK, closefd=False)  # noqa: SIM115
    sink = open(1, "wb", buffering=archive.CHUNK, closefd=False)  # noqa: SIM115
    sink.write(protocol.GREETING)
    sink.flush()
    # Unbuffered, so that `follow` can wait on the descriptor for what comes next.
    request = protocol.read_json(io.BufferedReader(io.FileIO(0, closefd=False), 1))
    try:
        folder = JobFolder(request["job"], request["command"])
        _COMMANDS[sys.argv[1]](request, folder, source, sink)
        sink.flush()
    except (OSError, EOFError, archive.ArchiveError, StorageError) as error:
        sys.exit(str(error))


def probe(request: Request, folder: JobFolder, source: IO[bytes], sink: IO[bytes]) -> None:
    from . import host

    sink.write(protocol.json_frame(host.readiness(request["gpus"], request["startup_script"])))


def stage(request: Request, folder: JobFolder, source: IO[bytes], sink: IO[bytes]) -> None:
    from . import links, staging
    from .container import Container, shared_folder

    if folder.get("state"):
        raise FileExistsError("the job has already started")
    _remove_other_jobs(folder)
    for path in shared_folder().glob("*.*-*"):  # the container's view of those jobs
        archive.remove(str(path))
    if not request["in_container"] and (container := Container.existing()):
        container.remove()
    links.remove_stale(request)
    edited = staging.unpack(request, folder, source)
    moved = links.create(request, Path.home() / layout.EDITED / folder.name)
    sink.write(protocol.json_frame({"edited": edited[:5], "edits": len(edited), "moved": moved}))


def restore(request: Request, folder: JobFolder, source: IO[bytes], sink: IO[bytes]) -> None:
    from . import snapshots

    archive.extract(source, str(folder.blobs), trusted=True)
    try:
        snapshots.unpack(request["manifest"], folder.blobs, layout.workdir() / request["folder"])
    except snapshots.DamagedError as error:
        sink.write(protocol.json_frame({"damaged": str(error)}))
    else:
        folder.set("doubt", request["manifest"].get("doubt"))
        folder.set("restored", request["final"])
        sink.write(protocol.json_frame({"damaged": None}))


def follow(request: Request, folder: JobFolder, source: IO[bytes], sink: IO[bytes]) -> None:
    """Starts the supervisor if asked to, then sends the log and the state, and takes orders."""
    _store_orders(folder, request["orders"])
    state = folder.get("state")
    wanted = state["phase"] != "done" if state else request["start"]
    if wanted and not folder.supervised():
        _supersede(each for each in folder.commands() if each.command < folder.command)
        _detach(request["definition"], folder)
        with contextlib.suppress(OSError):
            idle_stop.configure(request["definition"]["idle_stop"])
    folder.log.touch()
    orders = io.BufferedReader(io.FileIO(0, closefd=False), 1)
    sent, sent_at, heard_at = None, -_HEARTBEAT, time.monotonic()
    usage_sent = None
    with folder.log.open("rb", buffering=0) as log:
        log.seek(request["offset"])
        while time.monotonic() - heard_at < _SILENCE:
            # Read in this order, a final state is sure to come with the whole log.
            alive, state = folder.supervised(), folder.get("state")
            chunk = log.read(archive.CHUNK) or b""
            if chunk:
                sink.write(protocol.frame(protocol.LOG, chunk))
            behind = len(chunk) == archive.CHUNK
            if (version := folder.version("usage")) != usage_sent:
                sink.write(protocol.frame(protocol.USAGE, json.dumps(folder.get("usage")).encode()))
                usage_sent = version
            report = {"alive": alive, "state": state, "behind": behind}
            if report != sent or time.monotonic() - sent_at > _HEARTBEAT:
                sink.write(protocol.json_frame(report))
                sent, sent_at = report, time.monotonic()
            sink.flush()
            while select.select([0], [], [], 0 if behind else 0.1)[0]:
                _store_orders(folder, protocol.read_json(orders))
                heard_at, behind = time.monotonic(), True


def status(request: Request, folder: JobFolder, source: IO[bytes], sink: IO[bytes]) -> None:
    sink.write(protocol.json_frame(folder.get("state")))


def enter(request: Request, folder: JobFolder, source: IO[bytes], sink: IO[bytes]) -> None:
    """Sends the command by which a shell gets into the job's container, if there is one."""
    from .container import visit_command

    sink.write(protocol.json_frame(visit_command(request["terminal"])))


def keepalive(request: Request, folder: JobFolder, source: IO[bytes], sink: IO[bytes]) -> None:
    """Records a contact from the worker, which puts off the power-off."""
    _store_orders(folder, {})
    sink.write(protocol.json_frame({}))


def snapshot(request: Request, folder: JobFolder, source: IO[bytes], sink: IO[bytes]) -> None:
    """Offers the newest manifest, and sends the blobs that the worker then asks for."""
    sink.write(protocol.json_frame(folder.get("snapshot")))
    sink.flush()
    digests = protocol.read_json(source)
    paths = {digest: str(folder.blobs / digest) for digest in digests}
    archive.write((archive.Entry(d, path, os.stat(path)) for d, path in paths.items()), sink)


def outputs(request: Request, folder: JobFolder, source: IO[bytes], sink: IO[bytes]) -> None:
    send_outputs(request, folder, sink)


def unlisted(request: Request, folder: JobFolder, source: IO[bytes], sink: IO[bytes]) -> None:
    """Sends the files that the job wrote outside its outputs to the worker, or to the bucket."""
    from .buckets import rclone_program
    from .rclone import open_bucket

    if address := request.get("storage"):
        upload_unlisted(request, folder, open_bucket(address, rclone_program(request["rclone"])))
        sink.write(protocol.json_frame({}))
    else:
        send_unlisted(request, folder, sink)


def _store_orders(folder: JobFolder, orders: Mapping[str, Any]) -> None:
    orders = {**orders, "contact": time.monotonic()}
    if limit := orders.get("limit"):
        orders["limit"] = {"name": limit["name"], "deadline": time.monotonic() + limit["seconds"]}
    for key, value in orders.items():
        with contextlib.suppress(OSError):  # on a full disk the log must still get out
            folder.set(key, value)


def _remove_other_jobs(folder: JobFolder) -> None:
    """Stops and deletes other attempts' jobs: a kept machine may still run a dead run's."""
    for path in list(folder.attempt_path.parent.iterdir()):
        if path != folder.attempt_path:
            _supersede(JobFolder(path.name).commands())
            archive.remove(str(path))


def _supersede(folders: Iterable[JobFolder]) -> None:
    """Ends these folders' supervisors, including one that only waits to power off."""
    for folder in folders:
        if folder.supervised():
            folder.set("stop", "superseded")
        while folder.supervised():
            time.sleep(0.1)


def _detach(definition: Mapping[str, Any], folder: JobFolder) -> None:
    """Forks the supervisor, so that the secrets reach it in memory. Returns once it is up."""
    from .job import Supervisor

    up, signal_up = os.pipe()
    if child := os.fork():
        os.close(signal_up)
        os.read(up, 1)
        os.waitpid(child, 0)
        if not folder.get("state") and not folder.supervised():
            raise ChildProcessError((folder.path / "supervisor.log").read_text()[-2000:])
        return
    try:
        os.setsid()
        if os.fork() == 0:
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            own_log = os.open(
                folder.path / "supervisor.log", os.O_WRONLY | os.O_CREAT | os.O_APPEND
            )
            os.dup2(own_log, 1)
            os.dup2(own_log, 2)
            if folder.lock() is not None:
                supervisor = Supervisor(definition, folder)
                os.close(signal_up)
                supervisor.run()
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(0)


_COMMANDS = {
    command.__name__: command
    for command in (
        probe,
        stage,
        restore,
        follow,
        status,
        enter,
        keepalive,
        snapshot,
        outputs,
        unlisted,
    )
}
