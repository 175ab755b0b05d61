"""Lists the entries of a workdir that are sent, and finds the links that will dangle."""

import os
import posixpath
import stat
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ...spec.errors import Fault
from ..supervisor.archive import Entry
from .git import Repository
from .ignore import Rules

_LINKS_SHOWN = 5


@dataclass
class _Folder:
    path: Path
    prefix: str
    rules: Rules
    only_tracked: bool = False
    """git ignores this folder, and it is entered for the tracked files in it."""
    children: list[os.DirEntry[str]] = field(default_factory=list)


@dataclass
class Walk:
    """Goes through a workdir one depth at a time, so that git is asked once for each depth."""

    root: Path
    excluded: Collection[str]
    """Absolute paths that are never sent."""
    apply_rules: bool
    ignored: list[str] = field(default_factory=list)
    warnings: list[Fault] = field(default_factory=list)

    def entries(self) -> Iterator[Entry]:
        rules = Rules.above(self.root, self.warnings) if self.apply_rules else Rules()
        level = [_Folder(self.root, "", rules)]
        while level:
            asked: dict[Repository, list[str]] = defaultdict(list)
            for folder in level:
                self._open(folder)
                if repository := folder.rules.repository:
                    asked[repository] += [child.path for child in folder.children]
            git_ignored = {path for each, paths in asked.items() for path in each.ignored(paths)}
            below: list[_Folder] = []
            for folder in level:
                yield from self._sent(folder, git_ignored, below)
            level = below

    def _open(self, folder: _Folder) -> None:
        folder.children = sorted(os.scandir(folder.path), key=lambda child: child.name)
        if self.apply_rules:
            names = {child.name for child in folder.children}
            folder.rules = folder.rules.inside(folder.path, names, self.warnings)
            folder.only_tracked &= ".git" not in names

    def _sent(
        self, folder: _Folder, git_ignored: set[str], below: list[_Folder]
    ) -> Iterator[Entry]:
        """Yields the folder's entries that are sent, and adds their folders to `below`."""
        rules = folder.rules
        for child in folder.children:
            name, status = folder.prefix + child.name, child.stat(follow_symlinks=False)
            is_folder, is_link = stat.S_ISDIR(status.st_mode), stat.S_ISLNK(status.st_mode)
            if rules.repository:
                by_git = child.path in git_ignored
            else:
                by_git = folder.only_tracked or rules.git_ignores(child.path, is_folder)
            ours = rules.we_ignore(child.path, is_folder)
            unwanted = by_git and child.path not in rules.tracked if ours is None else ours
            special = not (is_folder or is_link or stat.S_ISREG(status.st_mode))
            if unwanted or special or child.name == ".git" or child.path in self.excluded:
                self.ignored.append(name + "/" * is_folder)
                continue
            yield Entry(name, child.path, status, os.readlink(child.path) if is_link else None)
            if is_folder:
                brought_back = by_git and ours is not None
                inner = rules.without_git() if brought_back else rules
                below.append(_Folder(Path(child.path), f"{name}/", inner, by_git and ours is None))


def dangling_links(root: Path, entries: Sequence[Entry], made: Collection[str]) -> list[Fault]:
    """Warns of links whose target is not sent. `made` are paths that appear on the machine."""
    sent = {".", *(entry.name for entry in entries)}
    found = [
        f"the link {entry.name} will dangle on the machine: {cause}"
        for entry in entries
        if entry.link and (cause := _why_dangling(root, entry, sent, made))
    ]
    if more := found[_LINKS_SHOWN:]:
        found[_LINKS_SHOWN:] = [f"{len(more):,} more links will dangle on the machine."]
    return [Fault(message, field="workdir") for message in found]


def _why_dangling(root: Path, entry: Entry, sent: set[str], made: Collection[str]) -> str | None:
    link = entry.link or ""
    written = posixpath.normpath(posixpath.join(posixpath.dirname(entry.name), link))
    target = os.path.relpath(os.path.realpath(entry.path), root)
    if any(f"{written}/".startswith(f"{path}/") for path in made):
        return None
    if posixpath.isabs(link) and not _is_outside(target):
        return f"{link} is a path on this computer. Make the link relative."
    if posixpath.isabs(link) or _is_outside(written):
        return (
            f"{link} is outside the workdir. Unless the machine has that path, list the link in "
            f".ebbtideignore and send its target with inputs: {{{entry.name}: PATH}}."
        )
    # A link to another link is sound if that one is, and that one is judged by itself.
    if target in sent or written in sent:
        return None
    if os.path.exists(entry.path):
        return f"{written} is not sent. Send it with inputs, or with a ! rule in .ebbtideignore."
    return f"{written} does not exist. Unless the job makes it, correct or remove the link."


def _is_outside(path: str) -> bool:
    return path.partition("/")[0] == ".."
