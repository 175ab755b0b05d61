"""Parses YAML into plain data, within limits on size and depth.

Every scalar stays the text that was typed, and the models convert it. So `3.10`, `no` and `007`
are never read as anything else on their way to a field that wants text.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml

from ..errors import Fault, KeyPath, SpecError, shown

MAX_DEPTH = 32
MAX_NODES = 100_000
_MAX_EXPANDED_MB = 10
_TOO_DEEP = f"this nests past the limit of {MAX_DEPTH} levels. Flatten it."
# Mappings whose keys and values are the user's own text, where even `null` is only text.
VERBATIM = ("envs", "labels", "spark_conf", "parameters")
NULLS = ("", "~", "null", "Null", "NULL")
_NO_BREAK = re.compile(r"(?m)^[ -]*(\w+:)?\xa0")
_TAGS = re.compile(r"!|tag:yaml.org,2002:(str|int|float|bool|map|seq)")


@dataclass
class Parsed:
    data: Any
    lines: dict[KeyPath, int]
    # Duplicate keys: the rest of the file can still be checked.
    faults: list[Fault]


@dataclass
class _Node:
    line: int
    value: "str | list[_Node] | dict[str, tuple[int, _Node]]"
    plain: bool = False
    height: int = 0
    nodes: int = 1
    characters: int = 0


@dataclass
class _Builder:
    """Reads the parser's events one by one, so that a limit stops it before memory is spent."""

    file: str
    events: Iterator[Any]
    anchors: dict[str, _Node] = field(default_factory=dict)
    faults: list[Fault] = field(default_factory=list)
    nodes: int = 0
    characters: int = 0

    def document(self) -> _Node | None:
        root = None
        for event in self.events:
            if isinstance(event, yaml.DocumentStartEvent):
                node = self._node(next(self.events), 0)
                if node.value != "" and root is not None:
                    raise self._refuse(node.line, "a second document starts here. Keep one a file.")
                root = node if node.value != "" else root
        return root

    def _node(self, event: Any, depth: int) -> _Node:
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            node = self.anchors.get(event.anchor or "")
            if node is None:
                message = f"*{event.anchor} names no finished anchor. If it is text, quote it."
                raise self._refuse(line, message)
            self._spend(line, depth + node.height, node.nodes, node.characters)
            return node
        if event.tag and not _TAGS.fullmatch(event.tag):
            raise self._refuse(line, f"YAML reads {shown(event.tag)} as a tag. Quote the value.")
        before = (self.nodes, self.characters)
        if isinstance(event, yaml.ScalarEvent):
            self._spend(line, depth, 1, len(event.value))
            node = _Node(line, event.value, plain=not event.style and not event.tag)
        else:
            self._spend(line, depth + 1, 1, 0)
            children = []
            while not isinstance(child := next(self.events), yaml.CollectionEndEvent):
                children.append(self._node(child, depth + 1))
            is_list = isinstance(event, yaml.SequenceStartEvent)
            node = _Node(line, children if is_list else self._mapping(children))
            node.height = 1 + max((child.height for child in children), default=0)
        node.nodes, node.characters = self.nodes - before[0], self.characters - before[1]
        if event.anchor:
            self.anchors[event.anchor] = node
        return node

    def _mapping(self, children: list[_Node]) -> dict[str, tuple[int, _Node]]:
        own: dict[str, tuple[int, _Node]] = {}
        merged: dict[str, tuple[int, _Node]] = {}
        for key, value in zip(children[::2], children[1::2], strict=True):
            if not isinstance(key.value, str):
                raise self._refuse(key.line, "YAML reads this { or [ as data. Quote the value.")
            if key.value == "<<" and key.plain:
                for source in value.value if isinstance(value.value, list) else [value]:
                    if not isinstance(source.value, dict):
                        raise self._refuse(key.line, "<< merges mappings only. Give it one.")
                    merged = source.value | merged
            elif key.value in own:
                message = f"duplicate key, first given on line {own[key.value][0]}. Keep one."
                self.faults.append(Fault(message, self.file, key.line, key.value[:100]))
            else:
                own[key.value] = (key.line, value)
        return merged | own

    def _spend(self, line: int, depth: int, nodes: int, characters: int) -> None:
        self.nodes += nodes
        self.characters += characters
        if depth > MAX_DEPTH:
            raise self._refuse(line, _TOO_DEEP)
        if self.nodes > MAX_NODES or self.characters > _MAX_EXPANDED_MB * 2**20:
            limit = f"{MAX_NODES:,} nodes" if self.nodes > MAX_NODES else f"{_MAX_EXPANDED_MB} MB"
            raise self._refuse(
                line,
                f"with its aliases expanded, the spec passes the limit of {limit}. "
                "Move bulk data into a file in the workdir.",
            )

    def _refuse(self, line: int, message: str) -> SpecError:
        return SpecError(Fault(message, self.file, line))


def parse(text: str, file: str, place: KeyPath = (), *, is_spec: bool = True) -> Parsed:
    """Parse YAML that belongs at the key path `place`. Raises SpecError if it is invalid.

    In a spec, a variable with no value is empty text. In other files it is None.
    """
    text = _untabbed(text)
    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
    builder = _Builder(file, yaml.parse(text, loader))
    try:
        root = builder.document()
    except yaml.YAMLError as error:
        raise SpecError(_syntax_fault(error, text, file)) from None
    lines = {place: root.line if root else 1}
    return Parsed(root and _data(root, place, lines, is_spec), lines, builder.faults)


def is_verbatim(place: KeyPath) -> bool:
    in_matrix = "matrix" in place[:-2] and isinstance(place[-1], int)
    return in_matrix or (len(place) > 1 and place[-2] in VERBATIM)


def _data(node: _Node, place: KeyPath, lines: dict[KeyPath, int], is_spec: bool) -> Any:
    if isinstance(node.value, str):
        is_null = node.plain and node.value in NULLS and not (is_spec and is_verbatim(place))
        return None if is_null else node.value
    if isinstance(node.value, list):
        lines.update({(*place, index): item.line for index, item in enumerate(node.value)})
        return [
            _data(item, (*place, index), lines, is_spec) for index, item in enumerate(node.value)
        ]
    lines.update({(*place, key): line for key, (line, _) in node.value.items()})
    return {
        key: _data(item, (*place, key), lines, is_spec) for key, (_, item) in node.value.items()
    }


def _untabbed(text: str) -> str:
    """Indent with spaces a file that is indented with tabs alone, which YAML forbids."""
    if "\t" not in text or re.search(r"(?m)^ +\t*[^\s#]", text):
        return text
    lines: list[str] = []
    block, opens_block = 0, False
    for line in text.split("\n"):
        tabs = len(line) - len(line.lstrip("\t"))
        if line.strip():
            # Past a block scalar's own indentation, tabs are part of its text.
            block = tabs if opens_block else block if tabs >= block else 0
            opens_block = not block and bool(re.search(r"[:-]\s+[|>][+-]?\s*(#.*)?$", line))
        tabs = min(tabs, block or tabs)
        lines.append("  " * tabs + line[tabs:])
    return "\n".join(lines)


def _syntax_fault(error: yaml.YAMLError, text: str, file: str) -> Fault:
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        bad = re.search("[\0-\x08\x0b-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]", text)
        line = text.count("\n", 0, bad.start()) + 1 if bad else None
        return Fault("this holds a control character, which YAML forbids. Remove it.", file, line)
    lines, problem = text.split("\n"), error.problem or ""
    unclosed = re.search("flow|quoted|simple key", error.context or "") and error.context_mark
    index = min((unclosed or error.problem_mark).line, len(lines) - 1)
    source = lines[index]
    if "nesting depth" in problem:
        # The parser looks ahead, and so can meet a limit of its own first.
        message = _TOO_DEEP
    elif re.match(r" *\t", source):
        message = "this line is indented with a tab, and others with spaces. Use spaces."
    elif nbsp := _NO_BREAK.search("\n".join(lines[: index + 1])):
        index = text.count("\n", 0, nbsp.start())
        message = "this line has a no-break space, which YAML takes for text. Use plain spaces."
    elif source.startswith("```"):
        message = "this is a Markdown fence, not YAML. Remove the ``` lines."
    elif "mapping values" in problem:
        message = (
            "YAML finds a second key here. Check the indentation, or quote a value that has ': '."
        )
    elif "simple key" in (error.context or ""):
        message = "this line has no key. Write key: value, with a space after the colon."
    elif unclosed:
        message = f"a quote or bracket from this line goes wrong: {problem}. Close or quote it."
    else:
        message = f"this is not YAML: {problem}. Check the indentation, or quote the value."
    return Fault(message, file, index + 1)
