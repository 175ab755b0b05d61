"""Stores a run's progress on this worker, so that `wait` can show it as `run` would have."""

import contextlib
import json
from pathlib import Path

from ...infra.world import World
from ..ledger.records import RunRow
from .follow import OutputReader
from .listeners import Listener
from .logs import log_sizes


class JournalWriter(Listener):
    """Writes a line for each call, with how long each log was by then."""

    def __init__(self, world: World, run_id: str) -> None:
        self._world, self._run_id = world, run_id

    def began(self, run_id: str, link: str | None) -> None:
        self._write("began", run_id, link)

    def task_started(self, title: str) -> None:
        self._write("task_started", title)

    def task_ended(self, title: str, seconds: float, ok: bool) -> None:
        self._write("task_ended", title, seconds, ok)

    def note(self, text: str) -> None:
        self._write("note", text)

    def warn(self, text: str) -> None:
        self._write("warn", text)

    def _write(self, method: str, *arguments: object) -> None:
        path = _path(self._world, self._run_id)
        path.parent.mkdir(parents=True, exist_ok=True)
        sizes = log_sizes(self._world, self._run_id)
        with path.open("a") as journal:
            journal.write(json.dumps([method, arguments, sizes]) + "\n")


class JournalReader:
    """Passes a run's progress and output to a listener, each part once and in order."""

    def __init__(self, world: World, run: RunRow, listener: Listener, tail: int | None) -> None:
        self._path, self._listener, self._offset = _path(world, run.id), listener, 0
        self._output = OutputReader(world, run, lambda data: listener.output(None, data), tail)

    def read(self, *, last: bool = False) -> None:
        """Pass on what is new. With `last`, that includes a line of output that has no end."""
        with contextlib.suppress(FileNotFoundError), self._path.open("rb") as journal:
            journal.seek(self._offset)
            while (line := journal.readline()).endswith(b"\n"):
                self._offset += len(line)
                self._replay(line)
        self._output.finish() if last else self._output.read()

    def _replay(self, line: bytes) -> None:
        try:
            method, arguments, sizes = json.loads(line)
        except ValueError:  # a full disk has cut it short
            return
        self._output.read(sizes)
        getattr(self._listener, method)(*arguments)


def _path(world: World, run_id: str) -> Path:
    return world.root / "runs" / run_id / "progress.jsonl"
