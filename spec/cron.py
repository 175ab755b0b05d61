"""Checks a cron expression. Prefect's own parser takes seconds to import."""

import re

from .faults import shown

_SHORT = {"@hourly", "@daily", "@midnight", "@weekly", "@monthly", "@yearly", "@annually"}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
# Name, lowest, highest, names of values, and the field's own special form.
_FIELDS = (
    ("minute", 0, 59, (), None),
    ("hour", 0, 23, (), None),
    ("day", 1, 31, (), "l"),
    ("month", 1, 12, _MONTHS, None),
    ("weekday", 0, 7, _DAYS, rf"([0-7]|{'|'.join(_DAYS)})#[1-5]|l[0-7]"),
)


def check_cron(text: str) -> str:
    fields = text.lower().split()
    if len(fields) == 1 and fields[0] in _SHORT:
        return fields[0]
    if len(fields) != len(_FIELDS):
        raise ValueError(
            f"{shown(text)} is not five fields: minute, hour, day, month and weekday. "
            'Write it like "0 2 * * *".'
        )
    for field, (name, low, high, names, special) in zip(fields, _FIELDS, strict=True):
        values = {str(n): n for n in range(low, high + 1)}
        values |= {f"{n:02}": n for n in range(low, high + 1)}
        values |= {word: n for n, word in enumerate(names, low)}
        if special and re.fullmatch(special, field):
            continue
        if not all(_is_term(term, values) for term in field.split(",")):
            raise ValueError(
                f"{shown(field)} is not a valid {name}. Use *, or numbers from {low} to {high}."
            )
    return " ".join(text.split())


def _is_term(term: str, values: dict[str, int]) -> bool:
    match = re.fullmatch(r"(?:\*|(\w+)(?:-(\w+))?)(?:/[1-9]\d?)?", term)
    return match is not None and all(end in values for end in match.groups() if end)
