"""The symbolic links by which a job finds its mounts, and its workdir under other names."""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from . import layout
from .programs import as_root


def remove_stale(request: Mapping[str, Any]) -> None:
    """Removes an earlier job's links. Call it before an upload, which must not follow one."""
    wanted = _wanted(request)
    for name, target in (layout.read(_record()) or {}).items():
        path, stays = _place(name), name in wanted and name.startswith(("/", "~"))
        if stays or not (path.is_symlink() and os.readlink(path) == target):
            continue
        if name.startswith("/"):
            as_root("rm", str(path))
        else:
            path.unlink()


def create(request: Mapping[str, Any], aside: Path) -> list[str]:
    """Makes the links, and says what was in their way. That is moved, if possible into `aside`."""
    wanted, moved = _wanted(request), []
    if not (wanted or _record().exists()):
        return []
    layout.write(_record(), wanted)
    for name, target in wanted.items():
        path = _place(name)
        if path.is_symlink() and os.readlink(path) == target:
            continue
        is_taken = path.exists() and not path.is_symlink()
        has_contents = is_taken and (
            not os.access(path, os.R_OK) or not path.is_dir() or any(path.iterdir())
        )
        new_place = (
            f"{path}.before-{aside.name}" if name[0] == "/" else aside / name.removeprefix("~/")
        )
        if has_contents:
            moved.append(f"{name} was there already, and is now {new_place}")
        if name.startswith("/"):
            as_root("mkdir", "-p", str(path.parent))
            if is_taken:
                as_root("mv", "-T", str(path), str(new_place))
            as_root("ln", "-sfnT", target, str(path))
            continue
        if is_taken:
            Path(new_place).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(str(path), str(new_place))
        path.unlink(missing_ok=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(target)
    return moved


def create_targets(job: Mapping[str, Any]) -> None:
    """Makes a folder where a link leads to nothing. Call it once the inputs are there."""
    for target in job["links"].values():
        if not os.path.lexists(path := layout.workdir() / target):
            path.mkdir(parents=True)


def _wanted(request: Mapping[str, Any]) -> dict[str, str]:
    """A container gets the paths outside the workdir from its engine."""
    return {
        name: str(target)
        for name, target in layout.links(request).items()
        if not (request["in_container"] and name.startswith(("/", "~")))
    }


def _place(name: str) -> Path:
    return Path.home() / name[2:] if name.startswith("~/") else layout.workdir() / name


def _record() -> Path:
    return layout.base() / "links.json"
