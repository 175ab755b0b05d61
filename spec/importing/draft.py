"""A spec that is being imported, with comments on what could not be carried over."""

import json
import re
import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import yaml

from ..errors import Fault
from ..loading.env_files import looks_secret
from ..models.common import MAX_NAME
from .source import Section

_ORDER = (
    *("name", "compat", "resources", "order", "num_nodes", "finish_when", "container", "python"),
    *("workdir", "inputs", "mounts", "links", "envs", "required_envs", "secrets", "setup", "run"),
    *("outputs", "ports", "max_duration", "stop_timeout", "idle_timeout", "wait_for_capacity"),
    *("teardown", "keep_for", "labels", "schedule"),
)
_WIDTH = 100
_LONGEST_VALUE = 300


@dataclass
class Draft:
    fields: dict[str, Any] = field(default_factory=dict)
    notes: list[tuple[str, Fault]] = field(default_factory=list)
    """Each with the field above which it is written."""

    def note(self, beside: str, source: Section, key: str | None, message: str) -> None:
        if (note := (beside, source.fault(key, message))) not in self.notes:
            self.notes.append(note)

    def drop(self, beside: str, source: Section, key: str, value: Any, reason: str) -> None:
        self.note(beside, source, key, f"{_quoted(key, value)} is left out: {reason}")

    def drop_unread(self, source: Section, reasons: Mapping[str, str]) -> None:
        """Notes every key that nothing has taken. `reasons` has the words for the known ones."""
        for section, key, value in source.unread():
            top = next(iter(section.place), key)
            beside = {"file_mounts": "mounts"}.get(str(top), top if top in _ORDER else "outputs")
            self.drop(str(beside), section, key, value, reasons.get(key, "ebbtide has no equal."))

    def add(self, name: str, key: str, value: Any) -> None:
        self.fields.setdefault(name, {})[key] = value

    def set_name(self, name: str) -> None:
        slug = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")
        self.fields["name"] = (slug if slug[:1].isalpha() else f"job-{slug}")[:MAX_NAME].strip("-")

    def render(self) -> str:
        return "".join(f"{line}\n" for line in self._lines())

    def _lines(self) -> Iterator[str]:
        for name in _ORDER:
            for note in (note for beside, note in self.notes if beside == name):
                text = f"{note.field}: {note.message}" if note.field else note.message
                yield from comment(text)
            if self.fields.get(name) not in (None, [], {}):
                yield from _field(name, self.fields[name])


def comment(text: str) -> list[str]:
    plain = "".join(each if each.isprintable() else " " for each in text)
    return textwrap.wrap(
        plain,
        _WIDTH,
        initial_indent="# ",
        subsequent_indent="#   ",
        break_long_words=False,
        break_on_hyphens=False,
    )


def _field(name: str, value: Any) -> list[str]:
    is_block = isinstance(value, str) and "\n" in value.strip("\n")
    if is_block and all(each.isprintable() or each in "\n\t" for each in value):
        lines = value.strip("\n").split("\n")
        header = f"{name}: |{'2' if not lines[0][:1].strip() else ''}"
        return [header, *(f"  {line}" if line else "" for line in lines)]
    value = value.strip("\n") if name in ("setup", "run") else value
    # Written as they are, these would be read back as line breaks.
    is_plain = not re.search("[\x85\u2028\u2029]", json.dumps(value, ensure_ascii=False))
    text = yaml.dump(
        {name: value}, Dumper=_Dumper, sort_keys=False, allow_unicode=is_plain, width=10**6
    )
    return text.rstrip("\n").split("\n")


class _Dumper(yaml.SafeDumper):
    """Writes a list of plain values on one line, and indents any other."""

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)

    def ignore_aliases(self, data: Any) -> bool:
        return True


_Dumper.add_representer(
    list,
    lambda dumper, items: dumper.represent_sequence(
        "tag:yaml.org,2002:seq", items, flow_style=not any(isinstance(i, dict) for i in items)
    ),
)


def _quoted(key: str, value: Any) -> str:
    text = json.dumps(_without_secrets(key, value), ensure_ascii=False)
    text = text.replace('"', "") if "\\" not in text else text
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..."


def _without_secrets(key: str, value: Any) -> Any:
    if isinstance(value, dict):
        hidden = looks_secret(str(value.get("name")))  # Kubernetes' form: {name: ..., value: ...}
        return {
            k: "***" if hidden and k == "value" else _without_secrets(k, v)
            for k, v in value.items()
        }
    if isinstance(value, list):
        return [_without_secrets(key, item) for item in value]
    return "***" if looks_secret(key) or key.lower() == "authorization" else value
