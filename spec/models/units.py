"""Durations and sizes. Both stay the text that the user typed, so that a form shows `2h`."""

import functools
import math
import re
from collections.abc import Mapping
from typing import Any, Self

from ..errors import shown

_NUMBER = r"(\d{1,15}(?:\.\d+)?|\.\d+)"
_SECONDS = {
    name: seconds
    for names, seconds in {
        "ms msec millisecond milliseconds": 0.001,
        "s sec secs second seconds": 1,
        "m min mins minute minutes": 60,
        "h hr hrs hour hours": 3600,
        "d day days": 86400,
        "w week weeks": 604800,
    }.items()
    for name in names.split()
}
_BYTES = {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", 1)
    for suffix, base in {"": 1000, "b": 1000, "i": 1024, "ib": 1024}.items()
} | {"b": 1, "": 1000**3}


class _Quantity(str):
    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        from pydantic_core import core_schema

        return core_schema.no_info_plain_validator_function(
            cls,
            json_schema_input_schema=core_schema.str_schema(),
            serialization=core_schema.plain_serializer_function_ser_schema(
                str, return_schema=core_schema.str_schema()
            ),
        )


class Duration(_Quantity):
    """`90m`, `1h30m`, `2 hours` or `forever`. Anything else raises ValueError."""

    def __new__(cls, text: object) -> Self:
        self = super().__new__(cls, str(text).strip())
        _seconds(self)
        return self

    @property
    def seconds(self) -> float:
        """`math.inf` for `forever`."""
        return _seconds(self)


class Size(_Quantity):
    """`500MB` or `2 GiB`; a bare number is GB. Anything else raises ValueError."""

    def __new__(cls, text: object) -> Self:
        self = super().__new__(cls, str(text).strip())
        _bytes(self)
        return self

    @property
    def bytes(self) -> int:
        return _bytes(self)


@functools.lru_cache(maxsize=256)
def _seconds(text: str) -> float:
    lower = text.lower()
    if lower == "forever":
        return math.inf
    if re.fullmatch(_NUMBER, lower):
        if float(lower) == 0:
            return 0.0
        raise ValueError(f"{text} has no unit. Write {text}s, {text}m or {text}h.")
    if re.fullmatch(r"\d+(:\d+)+", lower):
        raise ValueError(f"{text} could mean hours or minutes. Write it like 1h30m or 1m30s.")
    term = rf"{_NUMBER}\s*([a-z]+)"
    terms = re.findall(term, lower) if re.fullmatch(rf"(?:{term}\s*){{1,6}}", lower) else []
    if not terms or any(unit not in _SECONDS for _, unit in terms):
        raise ValueError(f"{shown(text)} is not a duration. Write it like 30s, 1h30m or 2 days.")
    return float(sum(float(number) * _SECONDS[unit] for number, unit in terms))


def _bytes(text: str, units: Mapping[str, int] = _BYTES) -> int:
    match = re.fullmatch(rf"{_NUMBER}\s*([a-z]*)", text.lower())
    if not match or match[2] not in units:
        raise ValueError(f"{shown(text)} is not a size. Write it like 500MB or 2GB.")
    return round(float(match[1]) * units[match[2]])


def gigabytes(text: str) -> float:
    """Memory or disk as the clouds count it, where GB and GiB are one unit."""
    binary = {unit: 1024 ** "bkmgt".index(unit[:1] or "g") for unit in _BYTES}
    return _bytes(text, binary) / 1024**3
