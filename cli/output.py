"""Prints tables, JSON and CSV. Text from users or clouds is never read as markup."""

import csv
import json
import re
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

import typer

if TYPE_CHECKING:
    from rich.console import Console


def console(*, stderr: bool = False) -> "Console":
    from rich.console import Console

    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], indent: str = "") -> None:
    """Print a table with no line cut or wrapped, so that ids can be copied and searched."""
    first, *rest = (indent + line for line in table_lines(header, rows))
    typer.secho(first, bold=True)
    print(*rest, sep="\n", end="\n" if rest else "")


def table_lines(header: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    cells = [["" if c is None else printable(str(c)) for c in row] for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def print_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print CSV, escaping text that a spreadsheet would run as a formula."""
    writer = csv.writer(sys.stdout, lineterminator="\n")
    for row in [header, *rows]:
        writer.writerow([_escape_formula(cell) if isinstance(cell, str) else cell for cell in row])


def _escape_formula(cell: str) -> str:
    is_formula = cell.lstrip().startswith(tuple("=+-@")) or cell[:1] in tuple("\t\r")
    is_number = re.fullmatch(r"-\d+\.?\d*(e[+-]?\d+)?", cell)
    return f"'{cell}" if is_formula and not is_number else cell


def printable(text: str) -> str:
    """Return the text with its control characters replaced, so that it cannot steer a terminal."""
    return "".join(each if each.isprintable() else "?" for each in text)


def local_time(moment: str, *, seconds: bool = False) -> str:
    return datetime.fromisoformat(moment).astimezone().strftime("%Y-%m-%d %H:%M" + ":%S" * seconds)


def abridged(names: Sequence[str], most: int) -> str:
    """Join the first `most` names, and count the rest."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return printable(", ".join(names[:most])) + more
