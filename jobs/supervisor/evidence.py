"""Judges from the checkpoint folder's contents whether a save is finished.

`before` is always the folder as it was at the last snapshot, or else when the job started.
"""

from __future__ import annotations

import posixpath
import re
from collections import defaultdict
from typing import NamedTuple

from .view import View

LONG_PAUSE = 60.0
"""Seconds of stillness after which a save counts as finished, though it differs from the last."""

_DRAFT = re.compile(
    r"(\.(tmp|temp|part|partial|incomplete)|(^|/)tmp-checkpoint-\d+|\.orbax-checkpoint-tmp[^/]*)"
    r"(/|$)"
)
_STEP_FOLDER = re.compile(r"checkpoint|ckpt|step|epoch|iter", re.IGNORECASE)
_STEP_FILE = re.compile(r"\D*(step|epoch|iter)\D*\d+\D*", re.IGNORECASE)
# Hugging Face's Trainer writes the model, its arguments, the optimizer, and last its state.
_TRAINER_ARGUMENTS, _TRAINER_STATE = "training_args.bin", "trainer_state.json"
_TRAINER_MODEL = re.compile(r"(adapter_)?config\.json|README\.md|.*\.safetensors|\.tmp\w+")


class _Numbered(NamedTuple):
    """The last of a series of folders such as checkpoint-100, checkpoint-200."""

    name: str
    files: set[str]
    expected: set[str] | None
    """The files of the folder before it, if there is one."""

    @property
    def lacks(self) -> set[str]:
        return (self.expected or set()) - self.files

    @property
    def holds_a_step(self) -> bool:
        """Whether it is a checkpoint by itself, and not a part of one as rank-1 is."""
        return bool(_STEP_FOLDER.search(posixpath.basename(self.name)))


def finished_part(view: View, before: View) -> tuple[View, list[str]]:
    """The view without temporary files and unfinished step folders, and those folders' names."""
    view = view.without(_DRAFT.search)
    known = before.signatures(logs=False).items()
    changed = [item[0] for item in view.signatures(logs=False).items() if item not in known]
    folders = [
        folder.name
        for folder in _last_folders(view, before)
        if any(_is_in(name, folder.name) for name in changed) and _is_unfinished(folder, view)
    ]
    if not folders:
        return view, []
    # A job goes on from the highest step that it finds, and the steps before this one are whole.
    rest = view.without(lambda name: any(_is_in(name, folder) for folder in folders))
    return rest._replace(changed_at=0.0), folders


def torn(view: View) -> str | None:
    """Returns proof that a save is under way or was cut off, if there is any."""
    for name in sorted(view.incomplete):
        if name in view.writing or view.at - view.entries[name].status.st_ctime < LONG_PAUSE:
            return f"{name} was incomplete"
    return None


def suspicion(view: View, before: View, quiet: float) -> str | None:
    """Returns a sign that even a still folder is in the middle of a save, if there is one."""
    if view.writing:
        return f"{min(view.writing)} was open for writing"
    # The kernel sets a file's times only once it has emptied it, which takes long for a large one.
    for name, entry in view.files.items():
        now, then = entry.status, before.entries.get(name, entry).status
        if now.st_size < then.st_size and now.st_mtime_ns == then.st_mtime_ns:
            return f"{name} was being emptied"
    if not (files := view.files) or view.at - view.last_write > LONG_PAUSE:
        return None
    for folder in _last_folders(view, before):
        if folder.lacks:
            return f"{folder.name} lacked {min(folder.lacks)}"
    name, earlier = max(files, key=lambda n: files[n].status.st_mtime), before.files
    if name not in earlier:
        return None
    now, then = files[name].status, earlier[name].status
    if now.st_size < then.st_size / 2:
        return f"{name} had less than half of its earlier size"
    for other in sorted(earlier.keys() & files.keys()):
        followed = 0 <= earlier[other].status.st_mtime - then.st_mtime < LONG_PAUSE
        # The best model so far is written in some saves only.
        if followed and files[other].status.st_mtime < now.st_mtime - quiet and "best" not in other:
            return f"{name} had been written again and {other} had not"
    return None


def proven(view: View, before: View, quiet: float) -> bool:
    """Whether the latest writes form a checkpoint by themselves, so that no wait is needed."""
    files = view.files
    if not files or view.writing or view.incomplete:
        return False
    last = max(files, key=lambda name: files[name].status.st_ctime)
    recent = [n for n in files if files[n].status.st_ctime > files[last].status.st_ctime - quiet]
    if all(name.endswith(".ckpt") and name in view.complete for name in recent):
        return True  # Each of Lightning's files is a whole checkpoint.
    closed = last in view.complete or _was_renamed(view, last)
    if closed and files.keys() == before.files.keys() == {last}:
        return True
    if closed and len(files) > 1 and all(_STEP_FILE.fullmatch(name) for name in files):
        return len(set(map(_series, files))) == 1
    for folder in _last_folders(view, before):
        series = _series(folder.name)
        if folder.holds_a_step and all(_is_in(_series(name), series) for name in recent):
            whole = closed and bool(folder.expected or _TRAINER_STATE in folder.files)
            return not folder.lacks and (whole or _was_renamed(view, folder.name))
    return False


def write_span(view: View, quiet: float) -> float:
    """The seconds over which the latest writes were spread."""
    last = view.last_write
    times = [entry.status.st_ctime for entry in view.files.values()]
    return last - min((time for time in times if time > last - quiet), default=last)


def _is_unfinished(folder: _Numbered, view: View) -> bool:
    if not folder.holds_a_step:
        return False
    if any(_is_in(name, folder.name) for name in view.incomplete):
        return True
    if _TRAINER_STATE not in folder.files and _TRAINER_ARGUMENTS in folder.files | folder.lacks:
        return True
    inside = view.without(lambda name: not _is_in(name, folder.name))._replace(changed_at=0.0)
    if view.at - inside.last_write > LONG_PAUSE:
        return False
    if folder.expected is not None or _TRAINER_STATE in folder.files:
        return bool(folder.lacks or inside.writing)
    # The Trainer's first checkpoint has none before it to be compared with.
    named_so = re.fullmatch(r"checkpoint-#", _series(posixpath.basename(folder.name)))
    model = not folder.files or any(map(_TRAINER_MODEL.fullmatch, folder.files))
    return bool(named_so) and model and not any("optim" in name for name in folder.files)


def _last_folders(view: View, before: View) -> list[_Numbered]:
    present, past = _numbered_folders(view), _numbered_folders(before)
    series = defaultdict(list)
    for name in sorted({*past, *present}, key=_numbers):
        series[posixpath.dirname(name), _series(posixpath.basename(name))].append(name)
    found = []
    for names in series.values():
        if last := next((name for name in reversed(names) if name in present), None):
            previous = names[names.index(last) - 1] if last != names[0] else ""
            # The one before may be half deleted by now.
            expected = present.get(previous, set()) | past.get(previous, set())
            found.append(_Numbered(last, present[last], expected or None))
    return found


def _numbered_folders(view: View) -> dict[str, set[str]]:
    """The files in each outermost folder with a number, with that number in their names masked."""
    folders: dict[str, set[str]] = {}
    files = view.files
    for name, entry in view.entries.items():
        parts = name.split("/")
        depth = len(parts) - 1 if entry.is_file or entry.link else len(parts)
        numbered = [index for index in range(depth) if re.search(r"\d", parts[index])]
        steps = [index for index in numbered if _STEP_FOLDER.search(parts[index])]
        for index in (steps or numbered)[:1]:
            inside = folders.setdefault("/".join(parts[: index + 1]), set())
            if name in files:
                inside.add(_mask("/".join(parts[index + 1 :]), _numbers(parts[index])))
    return folders


def _mask(name: str, numbers: list[int]) -> str:
    # Ranks and shards are numbered too, and a small step's number may be one of theirs.
    def masked(found: re.Match[str]) -> str:
        return f"{found[1]}#" if int(found[2]) in numbers else found[0]

    return re.sub(
        r"((?:step|epoch|iter|model|ckpt|checkpoint)[-_=]?)(\d+)(?!\d|-of-)", masked, name
    )


def _numbers(name: str) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", name)]


def _series(name: str) -> str:
    return re.sub(r"\d+", "#", name)


def _is_in(name: str, folder: str) -> bool:
    return f"{name}/".startswith(f"{folder}/")


def _was_renamed(view: View, name: str) -> bool:
    # A write sets both times alike, and a rename only the time of change.
    status = view.entries[name].status
    return status.st_ctime_ns > status.st_mtime_ns
