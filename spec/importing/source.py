"""A mapping from another tool's file, which knows what has not been read from it."""

from collections.abc import Iterator
from typing import Any

from ..errors import Fault, KeyPath, SpecError, field_name


class Section:
    def __init__(
        self, data: Any, file: str, lines: dict[KeyPath, int], place: KeyPath = ()
    ) -> None:
        self.file, self.place, self._lines = file, place, lines
        if not isinstance(data, dict | None):
            raise self.refuse(None, "this is not a mapping. Write it as lines of key: value.")
        self._data: dict[str, Any] = dict(data or {})
        self._children: list[Section] = []

    def take(self, key: str) -> Any:
        return self._data.pop(key, None)

    def peek(self, key: str) -> Any:
        return self._data.get(key)

    def names(self) -> list[str]:
        return list(self._data)

    def text(self, key: str) -> str | None:
        if not isinstance(value := self.take(key), str | None):
            raise self.refuse(key, "this is not text. Quote it, or use | for several lines.")
        return value

    def texts(self, key: str) -> list[str]:
        """Takes a list of texts, or a single one."""
        value = self.take(key)
        items = value if isinstance(value, list) else [] if value is None else [value]
        if not all(isinstance(item, str) for item in items):
            raise self.refuse(key, "an entry here is not text. Quote one that holds ': '.")
        return items

    def flag(self, key: str) -> bool:
        return (self.text(key) or "").lower() in ("true", "yes", "on")

    def section(self, key: str) -> "Section":
        return self.child(self.take(key), key)

    def items(self, key: str) -> Iterator["Section | str"]:
        """Takes a list whose entries are mappings or their short forms."""
        value = self.take(key)
        for index, item in enumerate(
            value if isinstance(value, list) else [value] if value else []
        ):
            yield item if isinstance(item, str) else self.child(item, key, index)

    def child(self, data: Any, *place: str | int) -> "Section":
        self._children.append(Section(data, self.file, self._lines, (*self.place, *place)))
        return self._children[-1]

    def unread(self) -> Iterator[tuple["Section", str, Any]]:
        yield from ((self, key, value) for key, value in self._data.items() if value is not None)
        for child in self._children:
            yield from child.unread()

    def fault(self, key: str | None, message: str) -> Fault:
        place = (*self.place, key) if key else self.place
        line = next(
            filter(None, (self._lines.get(place[:n]) for n in range(len(place), -1, -1))), None
        )
        return Fault(message, self.file, line, field_name(place) or None)

    def refuse(self, key: str | None, message: str) -> SpecError:
        return SpecError(self.fault(key, message))
