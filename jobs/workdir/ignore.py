"""Decides which files of a workdir are ignored.

Inside a repository, git decides. The patterns are matched here only where git cannot answer:
in `.ebbtideignore`, outside a repository, and on a worker that has no git.
"""

import contextlib
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from pathspec import GitIgnoreSpec

from ...spec.errors import Fault
from ...spec.text import decode, with_unix_line_ends
from .git import Repository, global_ignore_file

# pathspec's patterns also match everything below a match, which would let `!folder` bring back
# the ignored files inside it. Ending both pattern and path with NUL makes the match exact.
_END = "\0"
# pathspec lacks POSIX's classes of characters.
_CLASSES = {
    "[:alnum:]": "a-zA-Z0-9",
    "[:alpha:]": "a-zA-Z",
    "[:digit:]": "0-9",
    "[:lower:]": "a-z",
    "[:space:]": " \t",
    "[:upper:]": "A-Z",
    "[:xdigit:]": "0-9a-fA-F",
}
_MISTAKES = {
    r"^!?\./": "a pattern that starts with ./ matches nothing. Start it with / instead.",
    r"\w\\\w": "a backslash does not separate folders here. Use /.",
    r"\S\s+#\s": "a comment here is part of the pattern. Move it to a line of its own.",
    r"^\s+\S": "the spaces at the start are part of the pattern. Remove them.",
    "\ufffd": "this line is not UTF-8 text, so it matches nothing. Save the file as UTF-8.",
}


@dataclass(frozen=True)
class _Rule:
    base: str
    """The folder of the file that holds it, with a final slash."""
    pattern: GitIgnoreSpec
    ignores: bool
    folders_only: bool


@dataclass(frozen=True)
class Rules:
    """The rules in force in one folder, the strongest first."""

    git: tuple[_Rule, ...] = ()
    ours: tuple[_Rule, ...] = ()
    tracked: frozenset[str] = frozenset()
    repository: Repository | None = None
    """When this is set, git itself decides, and the `git` rules are not used."""

    @classmethod
    def above(cls, root: Path, warnings: list[Fault]) -> Self:
        """Returns what the user's settings and the enclosing repository say about `root`."""
        top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), None)
        outside = cls(_read(global_ignore_file(root), root))
        if top is None or top == root:
            return outside
        rules = outside._in_repository(top, Repository.open(root, warnings))
        for part in root.relative_to(top).parts:
            rules = rules._with_gitignore(top, warnings)
            top /= part
            # The user named this folder, so a repository that ignores it has no say.
            if rules.git_ignores(str(top), True):
                return replace(outside, tracked=rules.tracked)
        if rules.repository and rules.repository.ignored([str(root)]):
            return replace(outside, tracked=rules.tracked)
        return rules

    def inside(self, folder: Path, names: set[str], warnings: list[Fault]) -> Self:
        """Returns the rules for `folder`, which holds `names`."""
        rules = self
        if ".git" in names:
            # A submodule or a nested clone has its own rules, and the outer ones stop at it.
            rules = rules._in_repository(folder, Repository.open(folder, warnings))
        if ".gitignore" in names:
            rules = rules._with_gitignore(folder, warnings)
        if ".ebbtideignore" in names:
            file = folder / ".ebbtideignore"
            warnings += _mistakes(file)
            rules = replace(rules, ours=_read(file, folder) + rules.ours)
        return rules

    def without_git(self) -> Self:
        """Drops git's rules, for a folder that git ignores but `.ebbtideignore` includes."""
        return replace(self, repository=None)

    def git_ignores(self, path: str, is_folder: bool) -> bool:
        return bool(_decide(self.git, path, is_folder))

    def we_ignore(self, path: str, is_folder: bool) -> bool | None:
        """Whether `.ebbtideignore` ignores the path. None if no rule of it matches."""
        return _decide(self.ours, path, is_folder)

    def _in_repository(self, top: Path, repository: Repository | None) -> Self:
        own = _read(top / ".git/info/exclude", top)
        if repository is None:
            return replace(self, git=own + self.git, repository=None)
        git = own + _read(global_ignore_file(top), top)
        return replace(self, git=git, tracked=repository.tracked, repository=repository)

    def _with_gitignore(self, folder: Path, warnings: list[Fault]) -> Self:
        file = folder / ".gitignore"
        rules = replace(self, git=_read(file, folder) + self.git)
        data = _content(file)
        if self.repository and (b"\0" in data or (b"\r" in data and b"\n" not in data)):
            message = (
                "git cannot read this file, though ebbtide applies it. "
                "Save it as UTF-8, with LF line ends."
            )
            warnings.append(Fault(message, str(file)))
            return rules.without_git()
        return rules


def _decide(rules: tuple[_Rule, ...], path: str, is_folder: bool) -> bool | None:
    path = _bytewise(path) + _END
    for rule in rules:
        if (is_folder or not rule.folders_only) and rule.pattern.match_file(path[len(rule.base) :]):
            return rule.ignores
    return None


def _read(file: Path, base: Path) -> tuple[_Rule, ...]:
    prefix, rules = _bytewise(str(base)).rstrip("/") + "/", []
    for line in _lines(file):
        line = re.sub(r"(?<!\\) +$", "", _bytewise(line))
        pattern = line.removeprefix("!").removesuffix("/")
        if not pattern or line.startswith("#"):
            continue
        pattern = re.sub(r"\[:\w+:\]", lambda name: _CLASSES.get(name[0], name[0]), pattern)
        if pattern.rpartition("/")[2] == "**":
            pattern += "/*"
        # The leading part keeps a first ! or # or space from having a meaning of its own.
        pattern = f"/{pattern.removeprefix('/')}" if "/" in pattern else f"**/{pattern}"
        with contextlib.suppress(ValueError, re.error):  # git skips a malformed line too
            matcher = GitIgnoreSpec.from_lines([pattern + _END])
            rules.append(_Rule(prefix, matcher, not line.startswith("!"), line.endswith("/")))
    return tuple(reversed(rules))


def _mistakes(file: Path) -> list[Fault]:
    return [
        Fault(message, str(file), number)
        for number, line in enumerate(_lines(file), 1)
        for mistake, message in _MISTAKES.items()
        if not line.lstrip().startswith("#") and re.search(mistake, line)
    ]


def _lines(file: Path) -> list[str]:
    text = decode(_content(file), errors="replace")
    if file.name == ".ebbtideignore" or "\n" not in text:
        return with_unix_line_ends(text).split("\n")
    # To git, any other CR is part of a name, and the usual rules for macOS rely on that.
    return re.split(r"\r?\n", text)


def _content(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return b""
    except OSError:
        # git goes on without a file of its own that it cannot read.
        if file.name == ".ebbtideignore":
            raise
        return b""


def _bytewise(text: str) -> str:
    """Returns a character for each byte, since that is what git's `?` matches."""
    return text.encode("utf-8", "surrogateescape").decode("ascii", "surrogateescape")
