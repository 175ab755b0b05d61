"""Git's ignore rules, applied with or without a repository, and `.ebbtideignore` on top."""

import codecs
import contextlib
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pathspec import GitIgnoreSpec


@dataclass(frozen=True)
class _Rule:
    base: str
    """The folder of the file that holds it, with a final slash."""
    pattern: re.Pattern[str]
    ignores: bool
    folders_only: bool


@dataclass(frozen=True)
class Rules:
    """The rules in force in one folder, the strongest first."""

    git: tuple[_Rule, ...] = ()
    ours: tuple[_Rule, ...] = ()

    @classmethod
    def above(cls, root: Path) -> Self:
        """What the user's settings and the enclosing repository say about `root`."""
        top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), None)
        outside = cls(_read(_global_file(root), root))
        if top is None:
            return outside
        rules = cls(_read(top / ".git/info/exclude", top) + _read(_global_file(root), top))
        for part in root.relative_to(top).parts:
            rules = cls(_read(top / ".gitignore", top) + rules.git)
            top /= part
            # The user named this folder, so a repository that ignores it has no say.
            if rules.git_ignores(str(top), True):
                return outside
        return rules

    def inside(self, folder: Path, names: set[str]) -> Self:
        git = _read(folder / ".gitignore", folder) if ".gitignore" in names else ()
        ours = _read(folder / ".ebbtideignore", folder) if ".ebbtideignore" in names else ()
        return type(self)(git + self.git, ours + self.ours) if git or ours else self

    def git_ignores(self, path: str, is_folder: bool) -> bool:
        return bool(_decide(self.git, path, is_folder))

    def we_ignore(self, path: str, is_folder: bool) -> bool | None:
        """None where `.ebbtideignore` says nothing."""
        return _decide(self.ours, path, is_folder)


def tracked_though_ignored(root: Path) -> set[str]:
    """Files added with `git add --force`, and their folders."""
    listed = _git(root, "ls-files", "-z", "--cached", "--ignored", "--exclude-standard")
    paths = [Path(name) for name in listed.split("\0") if name]
    return {str(each) for path in paths for each in (path, *path.parents)}


def _decide(rules: tuple[_Rule, ...], path: str, is_folder: bool) -> bool | None:
    path = _bytewise(os.fsencode(path))
    for rule in rules:
        if (is_folder or not rule.folders_only) and rule.pattern.search(path[len(rule.base) :]):
            return rule.ignores
    return None


def _read(file: Path, base: Path) -> tuple[_Rule, ...]:
    try:
        text = _bytewise(file.read_bytes().removeprefix(codecs.BOM_UTF8))
    except OSError:
        return ()
    rules = []
    for line in re.split(r"\r?\n", text):
        folders_only = line.rstrip(" ").endswith("/")
        with contextlib.suppress(ValueError, re.error):  # git skips a malformed line too
            bare = line.rstrip(" ")[:-1] if folders_only else line
            for each in GitIgnoreSpec.from_lines([bare]).patterns:
                if each.include is not None and each.regex is not None:
                    # pathspec also matches all that is below a match. The walk sees to that,
                    # and it would let `!folder` bring back the ignored files inside.
                    exact = re.sub(r"\(\?:\(\?P<ps_d>/\).*$", "$", str(each.regex.pattern))
                    prefix = _bytewise(bytes(base)).rstrip("/") + "/"
                    rules.append(_Rule(prefix, re.compile(exact, re.S), each.include, folders_only))
    return tuple(reversed(rules))


def _bytewise(data: bytes) -> str:
    """A character for each byte, since that is what git's `?` matches."""
    return data.decode("ascii", "surrogateescape")


def _global_file(root: Path) -> Path:
    if named := _git(root, "config", "--path", "core.excludesFile").strip():
        return Path(named)
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git", "ignore")


def _git(root: Path, *arguments: str) -> str:
    """Empty without git, or outside a repository."""
    try:
        done = subprocess.run(["git", *arguments], cwd=root, capture_output=True, check=False)
    except OSError:
        return ""
    return os.fsdecode(done.stdout)
