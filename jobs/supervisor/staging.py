"""Puts a run's code and local inputs into the workdir, which an earlier run may have used."""

from __future__ import annotations

import contextlib
import filecmp
import os
import shutil
import stat
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

from . import archive, container, fresh_workdir, layout, system_tar, virtualenv
from .outputs import results_of


def unpack(request: Mapping[str, Any], folder: layout.JobFolder, source: IO[bytes]) -> list[str]:
    """Takes two archives: the code, then the inputs. Returns the edited files that were copied."""
    if request["fresh"]:
        fresh_workdir.clear([virtualenv.setup_record(), container.setup_record()])
    else:
        _set_aside_checkpoints(request)
    results = results_of(request, folder)
    results.record("earlier")
    workdir, record = layout.workdir(), layout.base() / "uploaded.json"
    edits = _Edits(record, Path.home() / layout.EDITED / folder.name)
    if system_tar.suits(str(workdir)):
        names = system_tar.extract(source, request["code_bytes"], str(workdir))
    else:
        names = archive.extract(source, str(workdir), trusted=True, before=edits.keep)
    # On a kept machine, code that the user has deleted goes. What jobs wrote stays.
    for name in set(layout.read(record) or []) - set(names):
        path = workdir / name
        if path.parent.resolve() == workdir.resolve() / os.path.dirname(name):
            edits.keep(name)
            with contextlib.suppress(OSError):
                path.unlink()
    layout.write(record, names)
    results.record("upload")
    if archive.extract(source, str(workdir), trusted=True, before=edits.keep):
        results.record("input")
    record.touch()
    return edits.differing()


class _Edits:
    """Moves aside the files that changed on the machine since the last upload."""

    def __init__(self, record: Path, copies: Path) -> None:
        self._uploaded_at = record.stat().st_mtime_ns if record.exists() else None
        self._copies, self._seen = copies, set()

    def keep(self, name: str) -> None:
        """Call it before the workdir's entry of that name is replaced or deleted."""
        if self._uploaded_at is None or name in self._seen:
            return
        self._seen.add(name)
        path, copy = layout.workdir() / name, self._copies / name
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            status = path.lstat()
            # A copy that exists is from an upload that was cut off, which wrote the file itself.
            edited = status.st_ctime_ns > self._uploaded_at and not os.path.lexists(copy)
            if edited and not stat.S_ISLNK(status.st_mode):
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.move(str(path), str(copy))

    def differing(self) -> list[str]:
        """Deletes the copies that equal what was uploaded, and names the others."""
        names = []
        for copy in list(archive.walk(str(self._copies), "", links="all")):
            new = layout.workdir() / copy.name
            if copy.is_file and new.is_file() and filecmp.cmp(copy.path, new, shallow=False):
                os.unlink(copy.path)
                with contextlib.suppress(OSError):
                    os.removedirs(os.path.dirname(copy.path))
            elif copy.is_file:
                names.append(copy.name)
        return names


def _set_aside_checkpoints(request: Mapping[str, Any]) -> None:
    """Moves an earlier run's checkpoints away, or the new job would resume from them."""
    record, aside = layout.base() / "run.json", Path.home() / "previous-checkpoints"
    path = layout.workdir() / (request["checkpoints"] or "")
    unwanted = request["checkpoints"] and not request["keeps_checkpoints"]
    if unwanted and layout.read(record) != request["run"] and path.is_dir() and any(path.iterdir()):
        archive.remove(str(aside))
        shutil.move(str(path.resolve()), str(aside))
        archive.remove(str(path))
    layout.write(record, request["run"])
