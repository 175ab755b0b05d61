"""Runs beside the job on the driver: ships its log, enforces its limit and saves its outputs.

Databricks returns only the last 5 MB of a log, and only at the end. This is a process of its own
so that it works while the job holds the interpreter, and after the job has crashed it.

In the run's staging folder it reads `job.json` and `control.json`, and writes `log/OFFSET`,
`outputs/INDEX` and, last, `result.json`.
"""

from __future__ import annotations

import contextlib
import glob
import json
import os
import select
import signal
import sys
import time
from pathlib import Path
from typing import Any

from ...supervisor import archive
from ...supervisor.log_cap import LogCap
from ...supervisor.masking import Masker
from ...supervisor.results import Results, nothing_written
from .chunks import ChunkWriter
from .home import UNSAVED

FORMAT = 1
MARK = "EBBTIDE_JOB_MARK"
_CHUNK = 8 << 20
_TAIL = 100_000
_TRIES = 4


class Sidecar:
    def __init__(self, folder: str, home: str, output: int) -> None:
        self._folder = folder
        self._home = home
        self._output = output
        self._job = os.getppid()
        self._plan = _load(f"{folder}/job.json")
        given = _read_message() or {}
        self._masker, self._cap = Masker(given["secrets"]), LogCap()
        self._mark = f"{MARK}={given['mark']}".encode()
        self._unsent = bytearray()
        self._sent = 0
        self._piece = 0
        self._tail = b""
        self._stopped_by: str | None = None
        self._give_up = float("inf")

    def run(self) -> dict[str, Any]:
        verdict = self._watch()
        self._end_children()
        while select.select([self._output], [], [], 0)[0] and self._read():
            if len(self._unsent) > 4 * _CHUNK:
                break  # a job that ignores its stop may never fall silent
        self._take(self._cap.feed(self._masker.finish()) + self._cap.finish())
        self._ship(retry=True)
        result = {"format": FORMAT, **verdict, "stopped_by": self._stopped_by}
        result.update(self._save_outputs())
        if self._stopped_by and not result["reason"]:
            result["reason"] = "run was stopped"
        if not result["reason"] and self._plan["must_write_outputs"]:
            result["reason"] = nothing_written(self._plan["outputs"], result["missing"])
        if result["reason"]:
            # Masked first, since a cut could leave half a secret.
            result["reason"] = self._masker.text(result["reason"]).partition("\n")[0][:500]
        _put_with_retries(f"{self._folder}/result.json", json.dumps(result).encode())
        if verdict.get("running") and self._stopped_by == "limit" and os.getppid() == self._job:
            os.kill(self._job, signal.SIGKILL)
        return {**result, "tail": self._tail.decode(errors="replace")}

    def _watch(self) -> dict[str, Any]:
        sources = [self._output, 0]
        due = 0.0
        while os.getppid() == self._job:
            ready = select.select(sources, [], [], 0.2)[0]
            if 0 in ready:
                if verdict := _read_message():
                    return verdict
                break
            if self._output in ready and not self._read():
                sources.remove(self._output)
            if time.monotonic() >= due:
                self._ship()
                self._read_control()
                due = time.monotonic() + self._plan["interval"]
            if time.monotonic() > self._give_up:
                return {"exit_code": None, "reason": "run ignored SIGTERM", "running": True}
        return {"exit_code": None, "reason": "the Python process died, perhaps for lack of memory"}

    def _read(self) -> bool:
        data = os.read(self._output, 1 << 16)
        self._take(self._cap.feed(self._masker.feed(data)))
        return bool(data)

    def _take(self, data: bytes) -> None:
        self._unsent += data
        self._tail = (self._tail + data)[-_TAIL:]
        if len(self._unsent) >= _CHUNK:
            self._ship(retry=True)  # while the volume fails, this slows the job's printing

    def _ship(self, retry: bool = False) -> None:
        while self._unsent:
            # The worker may have read a write that seemed to fail, so a retry sends the same bytes.
            self._piece = self._piece or len(self._unsent)
            data = bytes(self._unsent[: self._piece])
            try:
                (_put_with_retries if retry else _put)(f"{self._folder}/log/{self._sent}", data)
            except OSError:
                return
            del self._unsent[: self._piece]
            self._sent, self._piece = self._sent + self._piece, 0

    def _read_control(self) -> None:
        with contextlib.suppress(OSError, ValueError):
            self._plan.update(_load(f"{self._folder}/control.json"))
        until = self._plan.get("until")
        why = self._plan.get("stop") or ("limit" if until and time.time() >= until else None)
        if why and not self._stopped_by:
            self._stopped_by = why
            self._give_up = time.monotonic() + self._plan["stop_timeout"]
            _signal([self._job, *self._children()], signal.SIGTERM)

    def _children(self) -> list[int]:
        """The processes that the job started, which on a kept cluster would outlive it."""
        found = []
        for path in glob.glob("/proc/[0-9]*/environ"):
            with contextlib.suppress(OSError), open(path, "rb") as file:
                if self._mark in file.read().split(b"\0"):
                    found.append(int(path.split("/")[2]))
        return [pid for pid in found if pid != self._job]

    def _end_children(self) -> None:
        if not self._stopped_by:
            _signal(self._children(), signal.SIGTERM)
        give_up = min(self._give_up, time.monotonic() + self._plan["stop_timeout"])
        while (children := self._children()) and time.monotonic() < give_up:
            if select.select([self._output], [], [], 0)[0]:
                self._read()
            time.sleep(0.05)
        _signal(children, signal.SIGKILL)

    def _save_outputs(self) -> dict[str, Any]:
        results = results_of(self._plan, self._home)
        parts: Any = ChunkWriter(
            lambda name, data: _put_with_retries(f"{self._folder}/outputs/{name}", data)
        )
        try:
            review, entries = results.review(self._masker.text), results.outputs()
            if review["unlisted"]:
                entries += results.unlisted()[0]
            if entries:
                archive.write(entries, parts)
            count = parts.finish()
        except (OSError, archive.ArchiveError) as error:
            with contextlib.suppress(OSError):
                Path(self._home, UNSAVED).touch()
            workdir = os.path.join(self._home, "workdir")
            reason = f"the outputs could not be saved, and are in {workdir} on the driver: {error}"
            return {"parts": 0, "missing": [], "reason": reason}
        sizes = archive.sizes(entries)
        return {"parts": count, "missing": review["missing"], "review": review, "sizes": sizes}


def results_of(plan: dict[str, Any], home: str) -> Results:
    job = {**plan, "checkpoints": None}
    return Results(Path(home, "workdir"), Path(home, "baseline.json"), job)


def _signal(pids: list[int], number: int) -> None:
    for pid in pids:
        with contextlib.suppress(OSError):
            os.kill(pid, number)


def _read_message() -> dict[str, Any] | None:
    """Reads a line of JSON from stdin, unbuffered so that `select` sees the next line."""
    line = bytearray()
    while (byte := os.read(0, 1)) not in (b"", b"\n"):
        line += byte
    return json.loads(line) if line else None


def _load(path: str) -> dict[str, Any]:
    with open(path, encoding="utf-8") as file:
        return json.load(file)


def _put(path: str, data: bytes) -> None:
    """Writes a file atomically. It makes no folder, so removed staging stays removed."""
    with open(f"{path}.part", "wb") as file:
        file.write(data)
    os.replace(f"{path}.part", path)


def _put_with_retries(path: str, data: bytes) -> None:
    for attempt in range(1, _TRIES):
        try:
            return _put(path, data)
        except OSError:
            time.sleep(attempt)
    _put(path, data)


def main() -> None:
    # Databricks may signal the task's whole process group.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    outcome = Sidecar(sys.argv[1], sys.argv[2], int(sys.argv[3])).run()
    with contextlib.suppress(BrokenPipeError):
        print(json.dumps(outcome), flush=True)
