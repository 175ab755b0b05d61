"""Decides which files in a workdir are the job's results, on a machine and on Databricks alike."""

from __future__ import annotations

import contextlib
import os
import stat
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, TypedDict

from . import archive, layout, metrics, patterns
from .archive import Entry

UNLISTED = "unlisted"
UNFLUSHED = "unflushed"
"""The workdir's folder for what a writable mount could not upload."""
UNLISTED_LIMIT = 10_000_000_000
# File times come from a clock that lags the system's by up to one kernel tick.
_CLOCK_TICK = 0.02
_PLACEHOLDERS = (".gitkeep", ".keep", ".gitignore")

Origin = Literal["earlier", "upload", "input", "job"]
"""Who wrote a file last: an earlier job, the workdir's upload, `inputs`, or this job."""


class Review(TypedDict):
    """What one node's job left, as the worker is told it."""

    missing: list[str]
    """The entries of `outputs` that the job did not write."""
    metrics: dict[str, float | None] | None
    """None if the job did not write the file."""
    unlisted: int
    """How many files would be saved under `unlisted/`."""
    over_limit: int
    """How many more do not fit in its limit."""
    warnings: list[str]


class Results:
    def __init__(self, workdir: Path, baseline: Path, job: Mapping[str, Any]) -> None:
        """`baseline` is a file that records what was there before the job.

        `job` has the spec's `outputs`, `metrics` and `checkpoints`. With no baseline, as for a
        job that an earlier version staged, every file counts as the job's. An `ad_hoc` command
        need write no output, and only what it writes itself is saved.
        """
        self._root, self._baseline_path = str(workdir), baseline
        self._outputs: list[str] = job["outputs"]
        self._metrics: str | None = job["metrics"]
        self._checkpoints: str | None = job["checkpoints"]
        self._ad_hoc = bool(job.get("ad_hoc"))
        self._has_writable_mounts = bool(job.get("has_writable_mounts"))
        self._baseline = layout.read(baseline) or {"files": {}, "taken": 0}

    def record(self, origin: Origin, within: Iterable[str] | None = None) -> None:
        """Adds to the baseline the matching files that have changed since the last call."""
        folders = None if within is None else tuple(f"{name}/" for name in within)
        for entry in self._entries():
            with contextlib.suppress(OSError):  # saving will report a folder that cannot be read
                for file in self._files(entry):
                    inside = folders is None or f"{file.name}/".startswith(folders)
                    if inside and self._origin(file) == "job":
                        self._baseline["files"][file.name] = [origin, file.signature]
        self._baseline["taken"] = time.time_ns()
        layout.write(self._baseline_path, self._baseline)
        time.sleep(_CLOCK_TICK)

    def outputs(self, links: str = "inside") -> list[Entry]:
        """Returns what is saved of `outputs` and `metrics`. `links` is as for `archive.walk`."""
        found: dict[str, Entry] = {}
        for entry in self._entries():
            for match in self._expand(entry):
                files = list(self._walk(match))
                # An input is kept in a folder that is named, which may be of no use without it.
                omit = ("upload",) if match == entry else ("upload", "input")
                omit = ("upload", "input", "earlier") if self._ad_hoc else omit
                omitted = {file.name for file in files if self._origin(file) in omit}
                if len(omitted) < len(files):
                    found.update((e.name, e) for e in self._without(match, omitted, links))
        if self._has_writable_mounts:
            rescued = (
                e for e in self._walk(UNFLUSHED) if e.status.st_ctime_ns > self._baseline["taken"]
            )
            found.update((entry.name, entry) for entry in rescued)
        return [found[name] for name in sorted(found)]

    def unlisted(self, limit: int = UNLISTED_LIMIT) -> tuple[list[Entry], int]:
        """Returns the job's other files, newest first, and how many more exceed `limit` bytes."""
        outputs = self.outputs("none")
        taken, saved = {e.name for e in outputs}, {e.path for e in outputs}
        others = [e for e in self._changed() if e.path not in saved and e.name not in taken]
        chosen = []
        for entry in sorted(others, key=lambda entry: -entry.status.st_mtime_ns):
            if entry.status.st_size <= limit:
                limit -= entry.status.st_size
                chosen.append(entry)
        return chosen, len(others) - len(chosen)

    def review(self, mask: Callable[[str], str]) -> Review:
        """Describes the results once the job has ended. `mask` hides secrets in a text."""
        missing, stale, earlier = [], set(), set()
        for entry in self._entries():
            origins = {file.name: self._origin(file) for file in self._files(entry)}
            found = set(origins.values())
            written = "job" in found or ("earlier" in found and not self._ad_hoc)
            if not written:
                missing.append(entry)
            earlier.update(name for name, origin in origins.items() if origin == "earlier")
            # That a pattern also matches some of the code is no surprise.
            if not written or self._expand(entry) == [entry]:
                stale.update(name for name, origin in origins.items() if origin == "upload")
        warnings = [] if self._ad_hoc else _origin_warnings(stale, earlier)
        numbers = None
        if self._metrics and self._metrics not in missing:
            try:
                numbers = metrics.read(f"{self._root}/{self._metrics}")
            except metrics.MetricsError as error:
                numbers = {}
                warnings.append(f"No metrics were taken from {self._metrics}: {error}.")
        missing = [entry for entry in self._outputs if entry in missing and not self._ad_hoc]
        unlisted, over_limit = self.unlisted() if missing else ([], 0)

        def clean(text: str) -> str:
            return mask(text.encode(errors="replace").decode())

        return {
            "missing": missing,
            "metrics": numbers and {clean(name): value for name, value in numbers.items()},
            "unlisted": len(unlisted),
            "over_limit": over_limit,
            "warnings": [clean(text) for text in warnings],
        }

    def _entries(self) -> list[str]:
        return [*self._outputs, self._metrics] if self._metrics else self._outputs

    def _expand(self, entry: str) -> list[str]:
        return patterns.expand(self._root, entry) if entry in self._outputs else [entry]

    def _files(self, entry: str) -> Iterator[Entry]:
        for match in self._expand(entry):
            yield from self._walk(match)

    def _walk(self, name: str) -> Iterator[Entry]:
        return (e for e in archive.walk(f"{self._root}/{name}", name, "none") if e.is_file)

    def _origin(self, file: Entry) -> Origin:
        origin, signature = self._baseline["files"].get(file.name, ("job", None))
        return origin if signature == file.signature else "job"

    def _without(self, match: str, omitted: set[str], links: str) -> Iterator[Entry]:
        for entry in archive.walk(f"{self._root}/{match}", match, links):
            target = os.path.normpath(f"{os.path.dirname(entry.name)}/{entry.link}")
            if entry.name in omitted:
                continue
            if entry.link and target in omitted:  # as a link it would dangle
                yield from self._walk(entry.name)
            else:
                yield entry

    def _changed(self) -> Iterator[Entry]:
        """Yields the files that changed after the baseline, named as they are saved."""
        root = os.path.realpath(self._root)
        checkpoints = self._checkpoints and os.path.realpath(f"{root}/{self._checkpoints}")
        folders = [root]
        while folders:
            folder = folders.pop()
            for path in (f"{folder}/{name}" for name in patterns.children(folder)):
                try:
                    status = os.lstat(path)
                except OSError:
                    continue
                if stat.S_ISDIR(status.st_mode):
                    if path != checkpoints and not patterns.is_cache(path):
                        folders.append(path)
                # Unlike the modification time, no copy or unpacking can set this one back.
                elif status.st_ctime_ns > self._baseline["taken"]:
                    entry = Entry(UNLISTED + path[len(root) :], path, status)
                    if entry.is_file and os.access(path, os.R_OK, effective_ids=True):
                        yield entry


def nothing_written(outputs: list[str], missing: list[str]) -> str | None:
    """Returns why a job that exited 0 has failed all the same, or None if it has not."""
    if outputs and set(outputs) <= set(missing):
        return f"run exited 0, but wrote none of its outputs: {', '.join(outputs)}"
    return None


def _origin_warnings(stale: set[str], earlier: set[str]) -> list[str]:
    stale = {name for name in stale if os.path.basename(name) not in _PLACEHOLDERS}
    texts = [
        (stale, "These files came with the workdir and were not changed, so they are not saved"),
        (earlier, "An earlier job left these files on the machine, and they are saved unchanged"),
    ]
    return [f"{text}: {_some(names)}." for names, text in texts if names]


def _some(names: set[str], most: int = 5) -> str:
    shown = ", ".join(sorted(names)[:most])
    return f"{shown} and {len(names) - most} more" if len(names) > most else shown
