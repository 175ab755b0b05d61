"""A spec's data before validation, and where each value came from."""

import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..errors import Fault, Finding, KeyPath, SpecError, field_name, shown
from ..models.base import lowered
from ..models.compat import TOOLS
from ..text import read_text
from .foreign import foreign_format
from .parse import MAX_DEPTH, MAX_NODES, NULLS, VERBATIM, is_verbatim, parse

_OVERRIDE = "--set"
_DOTTED_KEYS = (*VERBATIM, "inputs", "links", "matrix")
_SCRIPTS = ("run", "setup", "startup_script")


@dataclass(frozen=True)
class _Origin:
    file: str
    line: int | None
    # The length of the key path that leads to this file. A pipeline step has a file of its own.
    depth: int = 0


@dataclass
class Document:
    data: Any = None
    faults: list[Fault] = field(default_factory=list)
    _origins: dict[KeyPath, _Origin] = field(default_factory=dict)

    def read(self, path: Path, place: KeyPath = ()) -> None:
        """Puts a file's content at `place`."""
        parsed = parse(read_text(path, limit_mb=1), str(path), place)
        if not isinstance(parsed.data, dict):
            what = "is empty" if parsed.data is None else "does not hold lines of key: value"
            message = f"this file {what}. A spec needs name, resources and run: see ebbtide init."
            raise SpecError(Fault(message, str(path), parsed.lines[place]))
        if len(self._origins) + len(parsed.lines) > MAX_NODES:
            message = f"with this file the pipeline passes the limit of {MAX_NODES:,} nodes."
            raise SpecError(Fault(message, str(path)))
        if tool := foreign_format(parsed.data):
            message = (
                f"this is a {TOOLS[tool].title} file. To turn it into a spec, run "
                f"`ebbtide import {shlex.quote(str(path))} > {_free_name(path)}`."
            )
            raise SpecError(Fault(message, str(path)))
        self.put(place, parsed.data)
        self.faults += parsed.faults
        self.note_origins(path, parsed.lines, len(place))

    def note_origins(self, path: Path, lines: dict[KeyPath, int], depth: int = 0) -> None:
        self._origins |= {where: _Origin(str(path), line, depth) for where, line in lines.items()}

    def put(self, place: KeyPath, value: Any) -> None:
        if place:
            self.at(place[:-1])[place[-1]] = value
        else:
            self.data = value

    def at(self, place: KeyPath) -> Any:
        node = self.data
        for part in place:
            node = node[part]
        return node

    def override(self, assignment: str) -> None:
        """Applies `KEY=VALUE`."""
        key, equals, text = assignment.partition("=")
        parts = re.sub(r"\[(\d+)\]", r".\1", key.strip()).split(".")
        try:
            if not equals or not all(parts) or len(parts) > MAX_DEPTH:
                raise ValueError("write KEY=VALUE, such as envs.EPOCHS=10.")
            place = self._create_parents(parts)
            self.put(place, _value(text, place))
        except ValueError as error:
            raise SpecError(Fault(str(error), _OVERRIDE, field=key[:100])) from None
        self._origins = {p: o for p, o in self._origins.items() if p[: len(place)] != place}
        self._origins[place] = _Origin(_OVERRIDE, None)

    def written(self, place: KeyPath) -> tuple[KeyPath, KeyPath]:
        """Split a model's key path into the part that the document has, and the rest."""
        node, found = self.data, []
        for index, part in enumerate(place):
            if isinstance(part, int) and not isinstance(node, list):
                continue  # A single value means a list of one.
            in_list = isinstance(node, list) and isinstance(part, int) and part < len(node)
            if not in_list and not (isinstance(node, dict) and part in node):
                return tuple(found), place[index:]
            node = node[part]  # pyright: ignore[reportArgumentType, reportCallIssue]
            found.append(part)
        return tuple(found), ()

    def locate(self, finding: Finding) -> Fault:
        found, rest = self.written(finding.place)
        prefixes = (found[:length] for length in range(len(found), -1, -1))
        origin = next(filter(None, map(self._origins.get, prefixes)), None)
        if origin is None:
            return Fault(finding.message, field=field_name(finding.place) or None)
        name = field_name((*found, *rest)[origin.depth :])
        return Fault(finding.message, origin.file, origin.line, name or None)

    def _create_parents(self, parts: list[str]) -> KeyPath:
        """Return the key path that dotted parts name, and create its missing parents."""
        place: KeyPath = ()
        while parts:
            node, part = self.at(place), parts[0]
            if isinstance(node, list):
                index = _index(node, part, place)
                place, parts = (*place, index), parts[part.isdecimal() :]
            elif place and place[-1] in _DOTTED_KEYS and isinstance(node, dict):
                return (*place, ".".join(parts))
            elif place[-1:] == ("mounts",) and isinstance(node, dict) and len(parts) > 1:
                # A path may hold dots, as ~/.cache does.
                last = len(parts) - (parts[-1] in ("url", "writable"))
                path = ".".join(parts[:last])
                if parts[last:] and not isinstance(node.get(path), dict):
                    node[path] = {"url": node.get(path)}
                return (*place, path, *parts[last:])
            elif part == "0" and place and node is not None:
                parts = parts[1:]
            elif isinstance(node, dict):
                place, parts = (*place, part), parts[1:]
                if parts and node.get(part) is None:
                    node[part] = [] if parts[0] == "0" and part not in VERBATIM else {}
                    self._origins[place] = _Origin(_OVERRIDE, None)
            elif node is None:
                self.put(place, {})
            elif part == "1":
                self.put(place, [node])
            else:
                raise ValueError(f"{field_name(place)} has no {part}. Set it as a whole.")
        return place


def inner_specs(spec: dict[str, Any], place: KeyPath = ()) -> Iterator[tuple[KeyPath, dict]]:
    """Yield the specs that a pipeline's steps or a sweep hold, and their places."""
    steps = spec.get("steps") if not place else None
    for index, step in enumerate(steps if isinstance(steps, list) else []):
        if isinstance(step, dict) and isinstance(step.get("spec"), dict):
            yield ("steps", index, "spec"), step["spec"]
    if is_sweep(spec) and isinstance(spec.get("spec"), dict):
        yield (*place, "spec"), spec["spec"]


def is_sweep(spec: dict[str, Any]) -> bool:
    return lowered(spec.get("kind")) == "sweep" or (spec.get("kind") is None and "matrix" in spec)


def _free_name(path: Path) -> str:
    """Return an unused name for the imported spec, since the shell's `>` overwrites a file."""
    names = ("ebbtide.yaml", *(f"imported-{number}.yaml" for number in range(1, 100)))
    free = next((name for name in names if not path.with_name(name).exists()), "NEW.yaml")
    return shlex.quote(str(path.with_name(free)))


def _index(items: list[Any], part: str, place: KeyPath) -> int:
    name = field_name(place)
    if not part.isdecimal():
        if len(items) != 1:
            raise ValueError(f"{name} has {len(items)} entries. Say which, as in {name}.0.{part}.")
        return 0
    if int(part) > len(items):
        raise ValueError(f"{name} has {len(items)} entries. Count from 0; {len(items)} adds one.")
    if int(part) == len(items):
        items.append(None)
    return int(part)


def _value(text: str, place: KeyPath) -> Any:
    if is_verbatim(place):
        return text
    if text in NULLS:
        return None
    is_data = text.lstrip().startswith(("[", "{"))
    if place[-1] in _SCRIPTS:
        is_data = re.match(r'\s*\{\s*"?(notebook|parameters)"?:', text) is not None
    if not is_data:
        return text
    with suppress(SpecError, UnicodeError):
        parsed = parse(text, _OVERRIDE, place)
        if not parsed.faults:
            return parsed.data
    raise ValueError(f"{shown(text)} is not a list or mapping. Write [a, b] or {{key: value}}.")
