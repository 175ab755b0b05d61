"""Makes the summary of a pipeline, a sweep or a group cover those of its members."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, cast

from ..ledger.records import RunRow, member_name
from .summary_types import Summary

_MOST_LISTED = 20


def add_members(
    summary: Summary,
    group: RunRow,
    rows: Sequence[RunRow],
    members: list[Summary],
    skipped: Mapping[str, str],
) -> None:
    """Add the members' totals, and their own summaries, to the group's summary.

    `members` are the summaries of `rows`. `skipped` gives the reason for each skipped step.
    """
    blank = cast(Summary, dict(summary))
    _add_totals(summary, members)
    if group.kind != "pipeline":
        return _add_trials(summary, members, group.spec.get("best"))
    for row, member in zip(rows, members, strict=True):
        member["step"] = member_name(row)
    _add_steps(summary, members)
    specs = {step["name"]: step["spec"] for step in group.spec["steps"]}
    members = members + [_skipped(blank, name, specs[name], why) for name, why in skipped.items()]
    summary["steps"] = sorted(members, key=lambda each: list(specs).index(each.get("step")))


def ranked(trials: Sequence[Summary], best: Mapping[str, str] | None) -> list[Summary]:
    """Sort trials: the best, the others that succeeded, then the rest. Ties keep their order."""

    def rank(trial: Summary) -> tuple[bool, bool, float]:
        value = trial["metrics"].get(best["metric"]) if best else None
        sign = -1 if best and best["goal"] == "max" else 1
        return trial["outcome"] != "succeeded", value is None, sign * (value or 0)

    return sorted(trials, key=rank)


def _add_totals(summary: Summary, members: list[Summary]) -> None:
    cleanups = {summary["cleanup"], *(member["cleanup"] for member in members)}
    summary["cost_usd"] = _total([member["cost_usd"] for member in members])
    summary["usd_per_hour"] = _total([member["usd_per_hour"] for member in members])
    if measured := [member for member in members if member["gpu_utilization"] is not None]:
        summary["idle_cost_usd"] = _total([member["idle_cost_usd"] for member in measured])
        now = [use for each in measured if (use := each["gpu_utilization_now"]) is not None]
        summary["gpu_utilization_now"] = sum(now) / len(now) if now else None
    summary["cleanup"] = next(state for state in ("pending", "kept", "clean") if state in cleanups)
    summary["attempts"] = [attempt for member in members for attempt in member["attempts"]]
    summary["standing"] = summary["standing"] + [s for each in members for s in each["standing"]]
    summary["overdue"] = any(member["overdue"] for member in members)


def _add_steps(summary: Summary, steps: list[Summary]) -> None:
    for key in ("warnings", "missing_outputs"):
        summary[key] = summary[key] + [f"{s['name']}: {line}" for s in steps for line in s[key]]
    summary["metrics"] = {
        f"{step['name']}.{name}": value for step in steps for name, value in step["metrics"].items()
    }
    for key in ("outputs", "endpoint"):
        summary[key] = next((step[key] for step in reversed(steps) if step[key]), None)


def _add_trials(summary: Summary, trials: list[Summary], best: Mapping[str, str] | None) -> None:
    summary["trials"], summary["best"] = trials, None
    warnings = [*summary["warnings"], *_failures(trials), *_warnings(trials)]
    succeeded = [trial for trial in ranked(trials, best) if trial["outcome"] == "succeeded"]
    if best and succeeded:
        unranked = [t["id"] for t in succeeded if t["metrics"].get(best["metric"]) is None]
        if unranked:
            warnings.append(f"{_some(unranked)} reported no number as {best['metric']}.")
        if len(unranked) < len(succeeded):
            first = succeeded[0]
            summary["best"], summary["outputs"] = first["id"], first["outputs"]
            summary["metrics"] = first["metrics"]
    summary["warnings"] = warnings


def _failures(trials: list[Summary]) -> list[str]:
    failed = (trial for trial in trials if trial["outcome"] == "failed")
    lines = [f"{trial['id']} failed: {trial['reason']}".partition("\n")[0] for trial in failed]
    cancelled = [trial["id"] for trial in trials if trial["outcome"] == "cancelled"]
    return lines + ([f"{_some(cancelled)}: cancelled."] if cancelled else [])


def _warnings(trials: list[Summary]) -> list[str]:
    """Each of the trials' warnings once, with those that gave it."""
    givers: dict[str, list[str]] = defaultdict(list)
    for trial in trials:
        for text in trial["warnings"]:
            givers[text].append(trial["id"])
    return [f"{_some(ids)}: {text}" for text, ids in givers.items()][:_MOST_LISTED]


def _some(ids: list[str]) -> str:
    return ids[0] if len(ids) == 1 else f"{ids[0]} and {len(ids) - 1} more"


def _skipped(pipeline: Summary, step: str, spec: Mapping[str, Any], reason: str) -> Summary:
    """Make up the summary of a skipped step, which has no run."""
    own: dict[str, Any] = {"id": f"{pipeline['id']}/{step}", "step": step, "reason": reason}
    own |= {"name": spec["name"], "kind": spec["kind"], "outcome": "skipped", "cleanup": "clean"}
    own |= {"active": False, "exit_code": 0, "flow_run": None, "ended_at": pipeline["created_at"]}
    return cast(Summary, pipeline | own | {"warnings": [], "standing": [], "timings": []})


def _total(amounts: list[float | None]) -> float | None:
    known = [amount for amount in amounts if amount is not None]
    return round(sum(known), 6) if len(known) == len(amounts) else None
