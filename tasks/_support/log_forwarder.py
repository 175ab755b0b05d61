"""Shows a run in Prefect: its notes, a bounded share of its output, and its events."""

import json
import logging
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from prefect.context import FlowRunContext
from prefect.events import emit_event
from prefect.logging.loggers import flow_run_logger, get_logger

from ...runs.lifecycle.run import Run
from ...runs.reporting.listeners import Listener
from ...runs.reporting.logs import Lines, as_shown, marked
from .notifications import resource

FIRST_LINES = 2000
LINES_PER_SECOND = 1
"""Beyond the first lines. Prefect's database is no place for a million of them."""
_LINES_PER_RECORD = 200
_BYTES_PER_RECORD = 20_000
"""Prefect Cloud cuts a record whose JSON has more than 25,000."""
_LONGEST_LINE = 1000
_LAST_LINES = 30


def flow_logger() -> logging.Logger | logging.LoggerAdapter[logging.Logger]:
    """The current flow run's logger. Prefect's default is that of a task which called the flow."""
    context = FlowRunContext.get()
    if context is None or context.flow_run is None:
        return get_logger("ebbtide")
    return flow_run_logger(context.flow_run, context.flow)


class LogForwarder(Listener):
    def __init__(self, run: Run) -> None:
        self._logger = flow_logger()
        self._resource = resource(run.world, run.id, run.spec.name)
        self._run_id = run.id
        self._lock = threading.Lock()
        self._lines: dict[int | None, Lines] = defaultdict(Lines)
        self._began = time.monotonic()
        self._sent = 0
        self._skipped = 0
        self._tail = b""

    def note(self, text: str) -> None:
        self._logger.info("%s", text)

    def warn(self, text: str) -> None:
        self._logger.warning("%s", text)

    def event(self, name: str, details: dict[str, Any]) -> None:
        emit_event(f"ebbtide.{name}", self._resource, payload={"run": self._run_id, **details})

    def output(self, node: int | None, data: bytes) -> None:
        with self._lock:
            self._offer(node, self._lines[node].feed(data))

    def task_ended(self, title: str, seconds: float, ok: bool) -> None:
        with self._lock:
            for node, lines in self._lines.items():
                self._offer(node, lines.flush())
            self._send_tail(_LAST_LINES)

    def _offer(self, node: int | None, lines: bytes) -> None:
        lines = lines if node is None else marked(lines, node)
        earned = int((time.monotonic() - self._began) * LINES_PER_SECOND)
        allowance = FIRST_LINES + earned - self._sent
        if self._skipped:
            self._skip(lines)
            if allowance >= _LAST_LINES:
                self._send_tail(_LAST_LINES)
            return
        *taken, rest = lines.split(b"\n", max(allowance, 0))
        self._send(taken)
        self._skip(rest)

    def _skip(self, lines: bytes) -> None:
        self._skipped += lines.count(b"\n")
        self._tail = (self._tail + lines[-16384:])[-16384:]

    def _send_tail(self, count: int) -> None:
        last = self._tail.split(b"\n")[:-1][-min(count, self._skipped) :] if self._skipped else []
        if left_out := self._skipped - len(last):
            self.note(f"[{left_out} lines left out: `ebbtide logs {self._run_id}` has them all]")
        self._send(last)
        self._skipped, self._tail = 0, b""

    def _send(self, lines: list[bytes]) -> None:
        self._sent += len(lines)
        for record in records(as_shown(line)[:_LONGEST_LINE] for line in lines):
            self.note(record)


def records(lines: Iterable[str]) -> Iterator[str]:
    """Join lines into as few log records as Prefect keeps whole."""
    chunk, size = list[str](), 0
    for line in lines:
        added = len(json.dumps(line))
        if len(chunk) == _LINES_PER_RECORD or (chunk and size + added > _BYTES_PER_RECORD):
            yield "\n".join(chunk)
            chunk, size = [], 0
        chunk.append(line)
        size += added
    if chunk:
        yield "\n".join(chunk)
