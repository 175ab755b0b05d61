"""Markdown for artifacts, in which users' text stays text."""

import re
from collections.abc import Iterable, Sequence


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [map(text, header), ["---"] * len(header), *(map(text, row) for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def text(value: object) -> str:
    """Text that neither Markdown nor HTML can read as anything else."""
    one_line = " ".join(str(value).split())
    return re.sub(r"[\\`*\[\]<>|&~#]|(?<!\w)_|_(?!\w)", lambda m: f"&#{ord(m[0])};", one_line)


def mark(simulated: bool) -> str:
    return " (simulated)" if simulated else ""
