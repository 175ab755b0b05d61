"""Asks git which files of a workdir are tracked, and which are ignored."""

import contextlib
import os
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from ...spec.errors import Fault

# A git hook sets these for its own repository, and they would override the folder we ask about.
_HOOK_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


@dataclass(frozen=True, eq=False)
class Repository:
    """A git repository or submodule, seen from one of its folders."""

    folder: Path
    tracked: frozenset[str]
    """The absolute paths of the tracked files below `folder`, and of their folders."""

    @classmethod
    def open(cls, folder: Path, warnings: list[Fault]) -> Self | None:
        try:
            listed = _git(folder, "ls-files", "-z", "--cached")
        except _GitError as error:
            message = f"git cannot list the tracked files, so ignored ones are not sent: {error}"
            warnings.append(Fault(message, str(folder)))
            return None
        tracked: set[str] = set()
        for name in listed.split("\0"):
            while name and (path := os.path.join(folder, name)) not in tracked:
                tracked.add(path)
                name = name.rpartition("/")[0]
        return cls(folder, frozenset(tracked))

    def ignored(self, paths: Sequence[str]) -> set[str]:
        """Returns those of the absolute `paths` that git's rules ignore, tracked or not."""
        command = ("check-ignore", "-z", "--stdin", "--no-index", "--verbose", "--non-matching")
        answer = _git(self.folder, *command, given="".join(f"{path}\0" for path in paths))
        # Each path gets four fields: the rule's file, its line, its pattern and the path.
        patterns = answer.split("\0")[2::4]
        pairs = zip(paths, patterns, strict=True)
        return {path for path, pattern in pairs if pattern and not pattern.startswith("!")}


def global_ignore_file(root: Path) -> Path:
    with contextlib.suppress(_GitError):
        if named := _git(root, "config", "--path", "core.excludesFile").strip():
            return root / named
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git", "ignore")


class _GitError(OSError):
    def __str__(self) -> str:
        return self.strerror or ""


def _git(folder: Path, *arguments: str, given: str = "") -> str:
    env = {key: value for key, value in os.environ.items() if key not in _HOOK_VARIABLES}
    try:
        done = subprocess.run(
            ["git", *arguments],
            cwd=folder,
            env=env | {"GIT_FLUSH": "0"},
            input=os.fsencode(given),
            capture_output=True,
            check=False,
        )
    except OSError as error:
        raise _GitError(error.errno, "git is not installed.", str(folder)) from error
    # Exit 1 means that nothing matched.
    if done.returncode not in (0, 1):
        raise _GitError(0, os.fsdecode(done.stderr).strip().partition("\n")[0], str(folder))
    return os.fsdecode(done.stdout)
