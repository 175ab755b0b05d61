"""Reads the checkpoint folder: its files, and which of them the job holds open."""

from __future__ import annotations

import contextlib
import os
import re
import stat
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from . import archive, formats
from .archive import Entry

_LOG = re.compile(r"(\.(log|out|wandb)|(^|/)(events\.out\.tfevents\.[^/]*|metrics\.csv))$")

Listing = dict[str, Entry]


class View(NamedTuple):
    """The folder at one moment."""

    at: float
    entries: Listing
    changed_at: float
    """When the folder itself last gained or lost a name. 0 if that is to be disregarded."""
    writing: frozenset[str]
    """The files that the job holds open for writing."""
    incomplete: frozenset[str]
    """The files whose format shows that their end is missing."""
    complete: frozenset[str]

    @property
    def files(self) -> Listing:
        """The files that make up the checkpoint: all but the logs, which change at any time."""
        return {n: e for n, e in self.entries.items() if e.is_file and not _LOG.search(n)}

    @property
    def last_write(self) -> float:
        # A deletion shows only in its folder's time.
        times = (e.status.st_ctime for n, e in self.entries.items() if not _LOG.search(n))
        return max([self.changed_at, *times])

    def signatures(self, logs: bool = True) -> dict[str, list[int] | None]:
        return {
            name: entry.signature if entry.is_file or entry.link else None
            for name, entry in self.entries.items()
            if logs or not _LOG.search(name)
        }

    def without(self, unwanted: Callable[[str], object]) -> View:
        entries = {name: entry for name, entry in self.entries.items() if not unwanted(name)}
        return self._replace(
            entries=entries,
            writing=self.writing.intersection(entries),
            incomplete=self.incomplete.intersection(entries),
        )


class Viewer:
    def __init__(
        self, folder: Path, job_pids: Callable[[], Iterable[int]], warn: Callable[[str], None]
    ) -> None:
        self._folder, self._job_pids, self._warn = folder, job_pids, warn
        self._last: View | None = None
        self._warned = False

    def look(self) -> View:
        at, last = time.time(), self._last
        found = archive.walk(str(self._folder), "", links="all")
        entries = {entry.name: self._resolve(entry) for entry in found}
        changed_at = 0.0
        with contextlib.suppress(OSError):
            changed_at = self._folder.stat().st_ctime
        view = View(at, entries, changed_at, frozenset(), frozenset(), frozenset())
        files, known = view.files, last.entries if last else {}
        verdicts: dict[str, bool | None] = {}
        fresh = {n for n, e in files.items() if n not in known or known[n].signature != e.signature}
        if last:
            verdicts = {
                **dict.fromkeys(last.complete, True),
                **dict.fromkeys(last.incomplete, False),
            }
        # A file that is filled in through a memory map can change without a new signature.
        for name in fresh.union(last.writing if last else ()).intersection(files):
            verdicts[name] = formats.is_complete(files[name].path)
        # The search of /proc is the costly part, and a save cannot begin without a change.
        inodes = _open_for_writing(self._job_pids()) if fresh or (last and last.writing) else ()
        self._last = view = view._replace(
            writing=frozenset(
                name for name, entry in files.items() if _inode(entry.status) in inodes
            ),
            incomplete=frozenset(name for name in files if verdicts.get(name) is False),
            complete=frozenset(name for name in files if verdicts.get(name)),
        )
        return view

    def _resolve(self, entry: Entry) -> Entry:
        """Puts a file outside the folder in place of the link to it, which would dangle."""
        if entry.link is None:
            return entry
        root, target = self._folder.resolve(), Path(os.path.realpath(entry.path))
        if root == target or root in target.parents:
            if not os.path.isabs(entry.link):
                return entry
            return entry._replace(link=os.path.relpath(target, os.path.dirname(entry.path)))
        try:
            status = target.stat()
        except OSError:
            return entry
        if stat.S_ISREG(status.st_mode):
            return Entry(entry.name, str(target), status)
        if not self._warned:
            self._warned = True
            self._warn(
                f"{self._folder.name}/{entry.name} links to {entry.link}, outside the checkpoints "
                "folder. Only the link is saved, so move what a recovery needs into the folder."
            )
        return entry


def _open_for_writing(pids: Iterable[int]) -> set[tuple[int, int]]:
    """The files that these processes can write to, except those that they append to, as to a log.

    They are told by inode, since a container may reach them by another path.
    """
    inodes = set()
    for pid in pids:
        with contextlib.suppress(OSError):
            for number in os.listdir(f"/proc/{pid}/fd"):
                with contextlib.suppress(OSError, IndexError):
                    details = Path(f"/proc/{pid}/fdinfo/{number}").read_text()
                    flags = int(details.partition("flags:")[2].split()[0], 8)
                    if flags & (os.O_WRONLY | os.O_RDWR) and not flags & os.O_APPEND:
                        inodes.add(_inode(os.stat(f"/proc/{pid}/fd/{number}")))
    return inodes


def _inode(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino
