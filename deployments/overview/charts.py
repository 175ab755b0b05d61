"""The geometry of the page's charts, in percent of their boxes."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from ...runs.ledger.spend import DAY, RECENT_DAYS, DaySpend
from ...runs.reporting.usage import UsageRow

COLOURS = 5
"""Further groups share one more."""


class Group(NamedTuple):
    title: str
    colour: int
    usd: float


class Bar(NamedTuple):
    day: float
    group: Group
    usd: float
    x: float
    y: float
    height: float


@dataclass(frozen=True)
class SpendChart:
    groups: list[Group]
    bars: list[Bar]
    top: float
    """The dollars at the top of the axis."""
    days: list[float]

    @property
    def bar_width(self) -> float:
        return 72 / len(self.days)


@dataclass(frozen=True)
class UsageChart:
    lines: dict[int, list[str]]
    """For each node, the points of each stretch that was measured without a gap."""
    start: float
    end: float


def spend_chart(spend: Sequence[DaySpend], by: str, now: float) -> SpendChart:
    """`by` is `user`, or `label:` and a key."""

    def title(each: DaySpend) -> str:
        named = each.user if by == "user" else each.labels.get(by.removeprefix("label:"))
        return named or "(none)"

    days = [(now // DAY - ago) * DAY for ago in reversed(range(RECENT_DAYS))]
    totals: dict[str, float] = defaultdict(float)
    for each in spend:
        totals[title(each)] += each.usd
    ranked = sorted((name for name in totals if totals[name]), key=lambda name: -totals[name])
    groups = {name: Group(name, n, totals[name]) for n, name in enumerate(ranked[:COLOURS])}
    rest = ranked[COLOURS:]
    others = Group(f"{len(rest)} more", COLOURS, sum(totals[name] for name in rest))
    stacks: dict[float, dict[Group, float]] = {day: defaultdict(float) for day in days}
    for each in spend:
        if each.usd and each.day in stacks:
            stacks[each.day][groups.get(title(each), others)] += each.usd
    top = _round_up(max(sum(stack.values()) for stack in stacks.values()))
    bars: list[Bar] = []
    for number, (day, stack) in enumerate(stacks.items()):
        x, y = (number + 0.14) * 100 / len(days), 100.0
        for group in sorted(stack, key=lambda group: group.colour):
            y -= (height := stack[group] / top * 100)
            bars.append(Bar(day, group, stack[group], x, y, height))
    return SpendChart([*groups.values(), *[others] * bool(rest)], bars, top, days)


def label_keys(spend: Sequence[DaySpend]) -> list[str]:
    """Return the most common label keys, by which the page offers to split the chart."""
    counts = Counter(key for each in spend for key in each.labels)
    return sorted(key for key, _ in counts.most_common(COLOURS))


def usage_chart(rows: Sequence[UsageRow]) -> UsageChart | None:
    """Return a line of GPU use for each node, or None if no GPU was measured."""
    steps = [
        (row["node"], end - row["seconds"], end, row["gpu"])
        for row in rows
        if row["gpu"] is not None and (end := datetime.fromisoformat(row["time"]).timestamp())
    ]
    if not steps:
        return None
    first, last = min(step[1] for step in steps), max(step[2] for step in steps)
    scale = 100 / max(last - first, 1e-3)
    lines: dict[int, list[str]] = defaultdict(list)
    reached: dict[int, float] = defaultdict(lambda: -math.inf)
    for node, start, end, use in steps:
        if start - reached[node] > end - start:
            lines[node].append("")
        lines[node][-1] += "".join(
            f"{(t - first) * scale:.2f},{100 - use:.1f} " for t in (start, end)
        )
        reached[node] = end
    return UsageChart(dict(lines), first, last)


def _round_up(usd: float) -> float:
    """Round up to an amount whose half is round too, for the labels of the axis."""
    unit = 10 ** math.floor(math.log10(max(usd, 0.01)))
    return next(step * unit for step in (1, 2, 3, 4, 6, 8, 10) if step * unit >= usd)
