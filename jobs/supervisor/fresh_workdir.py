"""Clears the workdir for the next run of a group, but for the files that `setup` made there."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping
from pathlib import Path

from . import archive, layout


def listing() -> dict[str, list[int] | None]:
    """Each name in the workdir, with its signature. A folder has none."""
    entries = archive.walk(str(layout.workdir()), "", links="all")
    return {e.name: e.signature if e.is_file or e.link else None for e in entries}


def record_setup(before: Mapping[str, object], *, left_running: bool) -> None:
    """Notes what `setup` has added, unless it did something that a new upload would undo."""
    after = listing()
    only_added = all(after.get(name, 0) == signature for name, signature in before.items())
    if only_added and not left_running:
        layout.write(_record(), {name: after[name] for name in after.keys() - before.keys()})


def undo_setup() -> None:
    """Removes what an earlier `setup` made, before another runs."""
    made = layout.read(_record()) or {}
    _record().unlink(missing_ok=True)
    for name in sorted(made, reverse=True):
        path = layout.workdir() / name
        with contextlib.suppress(OSError):  # the upload may have put files into a folder
            path.rmdir() if made[name] is None else path.unlink()


def clear(setup_records: list[Path]) -> None:
    """If the last job has touched what `setup` made, that goes too, and `setup` runs again."""
    made, now = layout.read(_record()), listing()
    if made is None or any(now.get(name, 0) != signature for name, signature in made.items()):
        made = {}
        for record in [*setup_records, _record()]:
            record.unlink(missing_ok=True)
    kept = {".", *made, *(str(parent) for name in made for parent in Path(name).parents)}
    for name in now.keys() - kept:
        if (os.path.dirname(name) or ".") in kept:
            archive.remove(str(layout.workdir() / name))


def _record() -> Path:
    return layout.base() / "setup-files.json"
