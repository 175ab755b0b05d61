"""`usage`."""

import shutil
from datetime import datetime
from typing import TYPE_CHECKING

import typer

from ..options import Json, RunName, Simulate, ledger_of
from ..output import local_time, print_json

if TYPE_CHECKING:
    from ...runs.reporting.usage import UsageRow

_BARS = "▁▂▃▄▅▆▇█"
_LABEL_WIDTH, _FIGURES_WIDTH = 14, 24
_SERIES = {"gpu_memory": "GPU memory", "cpu": "CPU", "memory": "Memory", "disk": "Disk"}

Span = tuple[float, float, float]
"""A reading's start and end in epoch seconds, and its percent."""


def usage(name: RunName, simulate: Simulate = False, as_json: Json = False) -> None:
    """Draw a run's use of its GPUs, CPUs, memory and disk over time.

    Example: ebbtide usage train
    """
    from ...runs.reporting.formatting import gpu_line
    from ...runs.reporting.summary import summarize
    from ...runs.reporting.usage import usage_rows

    ledger = ledger_of(simulate)
    row = ledger.find_run(name)
    rows = usage_rows(ledger, [run.id for run in [row, *ledger.descendants(row.id)]])
    if as_json:
        return print_json(rows)
    if not rows:
        return print(f"{row.id} has no samples. They are taken while a job runs on GCP or OCI.")
    mark = " (simulated)" * ledger.world.simulated
    times = " to ".join(local_time(rows[at]["time"], seconds=True) for at in (0, -1))
    typer.secho(f"{row.id}{mark}, {times}", bold=True)
    print(*draw(rows, shutil.get_terminal_size().columns), sep="\n")
    if line := gpu_line(summarize(ledger, row.id)):
        print(f"GPU use: {line}")


def draw(rows: "list[UsageRow]", columns: int) -> list[str]:
    """Return a line for each series of each node. A full bar is 100%."""
    start = min(_end(row) - row["seconds"] for row in rows)
    width, end = max(columns - _LABEL_WIDTH - _FIGURES_WIDTH, 20), max(map(_end, rows))
    lines = []
    for node in sorted({row["node"] for row in rows}):
        lines.append(f"Node {node}")
        for label, spans in _series([row for row in rows if row["node"] == node]).items():
            mean, peak = _mean(spans, start, end) or 0, max(percent for *_, percent in spans)
            bars = _bars(spans, start, end, width)
            figures = f"mean {mean:3.0f}%  peak {peak:3.0f}%"
            lines.append(f"  {label:<{_LABEL_WIDTH - 2}}{bars}  {figures}")
    return lines


def _series(rows: "list[UsageRow]") -> dict[str, list[Span]]:
    found: dict[str, list[Span]] = {}
    gpus = max(len(row["gpus"]) for row in rows)
    labels = [f"GPU {index}" if gpus > 1 else "GPU" for index in range(gpus)]
    for row in rows:
        readings = dict(zip(labels, row["gpus"], strict=False))
        readings |= {label: row[key] for key, label in _SERIES.items()}
        for label, percent in readings.items():
            if percent is not None:
                found.setdefault(label, []).append((_end(row) - row["seconds"], _end(row), percent))
    return {label: found[label] for label in [*labels, *_SERIES.values()] if label in found}


def _bars(spans: list[Span], start: float, end: float, width: int) -> str:
    """Draw one bar for each column. A time with no reading, as between attempts, is blank."""
    step = (end - start) / width
    means = (_mean(spans, start + n * step, start + (n + 1) * step) for n in range(width))
    return "".join(" " if mean is None else _BARS[round(mean * 7 / 100)] for mean in means)


def _mean(spans: list[Span], start: float, end: float) -> float | None:
    overlaps = [(min(end, to) - max(start, since), percent) for since, to, percent in spans]
    within = [(seconds, percent) for seconds, percent in overlaps if seconds > 0]
    total = sum(seconds for seconds, _ in within)
    return sum(seconds * percent for seconds, percent in within) / total if within else None


def _end(row: "UsageRow") -> float:
    return datetime.fromisoformat(row["time"]).timestamp()
