"""The machines' samples in the ledger, and the figures that a summary takes from them."""

import time
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, TypedDict

import sqlalchemy as sql

from ...jobs.supervisor.usage import Sample, mean
from ..ledger.queries import Ledger, run_owner
from ..ledger.records import AttemptRow
from ..ledger.schema import facts

_PREFIX = "usage/"
# Samples come every 10 s, or less often where nvidia-smi is costly.
_FRESH_SECONDS = 300


class UsageRow(TypedDict):
    """One node's use in percent, over the `seconds` that end at `time`. Unmeasured is None."""

    time: str
    seconds: float
    node: int
    gpu: float | None
    gpus: list[float | None]
    gpu_memory: float | None
    cpu: float | None
    memory: float | None
    disk: float | None


class GpuFigures(TypedDict):
    gpu_utilization: float | None
    gpu_utilization_now: float | None
    idle_cost_usd: float | None


def usage_facts(
    run_id: str, place: tuple[int, int, int], usage: Mapping[str, Any]
) -> list[tuple[str, str, Any]]:
    """The owner, key and value of each fact to store. `place` is the attempt, command and node.

    The samples have an owner of their own, so that a list of runs does not read them.
    """
    key, last = "/".join(map(str, place)), Sample(*usage["samples"][-1])
    total = {**usage["totals"], "now": mean(last.gpus), "heard_at": time.time()}
    return [(_owner(run_id), key, usage["samples"]), (run_owner(run_id), _PREFIX + key, total)]


def usage_rows(ledger: Ledger, run_ids: Sequence[str]) -> list[UsageRow]:
    """Every stored sample of these runs, oldest first."""
    query = sql.select(facts.c.key, facts.c.value).where(facts.c.owner.in_(map(_owner, run_ids)))
    stored = [(int(row.key.split("/")[2]), row.value) for row in ledger.db.rows(query)]
    found = [(Sample(*sample), node) for node, samples in stored for sample in samples]
    return [_row(*each) for each in sorted(found, key=lambda each: (each[0].time, each[1]))]


def gpu_figures(
    run_facts: Mapping[str, Any], attempts: Sequence[AttemptRow], *, running: bool
) -> GpuFigures:
    """Return a summary's GPU figures. Each is None if no GPU was measured."""
    totals = _node_totals(run_facts)
    if (average := utilization([run_facts])) is None:
        return {"gpu_utilization": None, "gpu_utilization_now": None, "idle_cost_usd": None}
    prices = {each.job: each.request["candidate"]["offer"]["usd_hour"] for each in attempts}
    idle = [(prices.get(place[0]), total["idle_seconds"]) for place, total in totals.items()]
    priced = [price * idle_seconds / 3600 for price, idle_seconds in idle if price is not None]
    latest = max(totals)[:2]
    fresh = [
        total["now"]
        for place, total in totals.items()
        if running and place[:2] == latest and time.time() - total["heard_at"] < _FRESH_SECONDS
    ]
    return {
        "gpu_utilization": average,
        "gpu_utilization_now": mean(fresh),
        "idle_cost_usd": round(sum(priced), 6) if len(priced) == len(idle) else None,
    }


def utilization(facts_of_runs: Iterable[Mapping[str, Any]]) -> float | None:
    """The mean over the measured time of all nodes of these runs."""
    totals = [total for run_facts in facts_of_runs for total in _node_totals(run_facts).values()]
    seconds = sum(total["gpu_seconds"] for total in totals)
    busy = sum(total["gpu_percent_seconds"] for total in totals)
    return round(busy / seconds, 1) if seconds else None


def _node_totals(run_facts: Mapping[str, Any]) -> dict[tuple[int, ...], Any]:
    """Return the totals that `usage_facts` stored, by attempt, command and node."""
    ours = (key for key in run_facts if key.startswith(_PREFIX))
    return {tuple(map(int, key.split("/")[1:])): run_facts[key] for key in ours}


def _owner(run_id: str) -> str:
    return f"usage {run_id}"


def _row(sample: Sample, node: int) -> UsageRow:
    return {
        "time": datetime.fromtimestamp(sample.time, UTC).isoformat(timespec="milliseconds"),
        "seconds": sample.seconds,
        "node": node,
        "gpu": mean(sample.gpus),
        "gpus": list(sample.gpus),
        "gpu_memory": max((each for each in sample.gpu_memory if each is not None), default=None),
        "cpu": sample.cpu,
        "memory": sample.memory,
        "disk": sample.disk,
    }
