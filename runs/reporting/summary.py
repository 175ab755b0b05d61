"""Builds the summary of a run, which `status` prints and the flows return."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sql

from ..ledger import Ledger, cost
from ..ledger.heartbeat import holds, is_asleep
from ..ledger.records import GROUP_KINDS, AttemptRow, ChargeRow, EnvironmentRow, RunRow
from ..ledger.schema import environments, runs
from ..ledger.states import Cleanup, Outcome, Phase
from .members import add_members
from .summary_types import AttemptSummary, Summary
from .usage import gpu_figures, utilization


def summarize(ledger: Ledger, run_id: str) -> Summary:
    return summaries(ledger, [ledger.run(run_id)])[0]


def recent(ledger: Ledger, limit: int | None) -> list[Summary]:
    """The newest runs, and however old, any whose environment still exists.

    With a `limit`, trials that have ended are listed only within their sweep.
    """
    sweeps = sql.select(runs.c.id).where(runs.c.kind.in_(["sweep", "group"]))
    no_trial = runs.c.parent.is_(None) | runs.c.parent.not_in(sweeps)
    newest = ledger.runs(no_trial, limit=limit) if limit else ledger.runs()
    existing = ledger.runs(runs.c.id.in_([found.run_id for found in ledger.open_environments()]))
    rows = sorted({row.id: row for row in newest + existing}.values(), key=lambda r: -r.created_at)
    batches = (rows[start : start + 500] for start in range(0, len(rows), 500))
    return [summary for batch in batches for summary in summaries(ledger, batch)]


def summaries(ledger: Ledger, rows: Sequence[RunRow]) -> list[Summary]:
    now = ledger.db.now()
    ids = [row.id for row in rows]
    used = ledger.environments(environments.c.id.in_({row.environment for row in rows}))
    by_id = {found.id: found for found in used}
    attempts, charges = defaultdict(list), defaultdict(list)
    for attempt in ledger.attempts(*ids):
        attempts[attempt.run_id].append(attempt)
    for charge in ledger.charges(ids):
        charges[charge.run_id].append(charge)
    facts = ledger.run_facts(ids)
    return [
        _summary(
            ledger,
            row,
            by_id[row.environment],
            attempts[row.id],
            charges[row.id],
            facts[row.id],
            now,
        )
        for row in rows
    ]


def _summary(
    ledger: Ledger,
    row: RunRow,
    environment: EnvironmentRow,
    attempts: list[AttemptRow],
    charges: list[ChargeRow],
    facts: dict[str, Any],
    now: float,
) -> Summary:
    kept, results = row.cleanup == Cleanup.KEPT, facts.get("results", {})
    expires_at = environment.expires_at if kept else None
    expired = expires_at is not None and expires_at < now
    # What a kept environment bills is charged to the last run that kept it.
    billing = ledger.open_charges(environment.id) if kept else charges
    summary: Summary = {
        "id": row.id,
        "name": row.name,
        "kind": row.kind,
        "simulated": ledger.world.simulated,
        "labels": row.labels,
        "user": facts.get("user"),
        "outcome": row.outcome.value,
        "active": row.phase != Phase.SETTLED and has_flow(environment, now),
        "reason": row.reason,
        "warnings": facts.get("warnings", []),
        "cleanup": row.cleanup.value,
        "standing": row.standing,
        "outputs": row.outputs,
        "missing_outputs": results.get("missing_outputs", []),
        "metrics": results.get("metrics", {}),
        "endpoint": row.endpoint,
        "cost_usd": _cost(attempts, charges, now),
        "usd_per_hour": cost.current_rate(billing),
        "stopped": kept and _is_stopped(billing, environment),
        **gpu_figures(facts, attempts, running=row.outcome == Outcome.RUNNING),
        "attempts": [_attempt_summary(attempt) for attempt in attempts],
        "timings": [{"step": title, "seconds": seconds} for title, seconds in row.timings],
        "environment": row.environment,
        "expires_at": _time(expires_at) if expires_at else None,
        "overdue": expired and ledger.run(environment.run_id).phase == Phase.SETTLED,
        "flow_run": row.flow_run,
        "created_at": _time(row.created_at),
        "ended_at": _time(row.ended_at) if row.ended_at else None,
        "exit_code": None,
    }
    return _finish(ledger, summary, row, environment, facts, now)


def _finish(
    ledger: Ledger,
    summary: Summary,
    row: RunRow,
    environment: EnvironmentRow,
    facts: dict[str, Any],
    now: float,
) -> Summary:
    """Add what the run's own rows do not say: a dead flow, a group's members and the exit code."""
    if row.outcome == Outcome.RUNNING and not has_flow(environment, now):
        run = row.id + " --simulate" * ledger.world.simulated
        fix = f"`ebbtide resume {run}` goes on with it, `ebbtide cancel {run}` ends it."
        summary["outcome"], summary["reason"] = "interrupted", f"Its flow is gone. {fix}"
    fault = row.fault
    if (parameters := row.options.get("parameters")) is not None:
        summary["parameters"] = parameters
    if row.kind in GROUP_KINDS:
        members = ledger.children(row.id)
        add_members(summary, row, members, summaries(ledger, members), facts.get("skipped", {}))
        measured = ledger.run_facts(ledger.descendant_ids(row.id))
        summary["gpu_utilization"] = utilization(measured.values())
        faults = {member.fault for member in members if member.outcome == Outcome.FAILED}
        fault = "provision" if faults == {"provision"} else fault
    summary["exit_code"] = exit_code(summary, fault)
    return summary


def _cost(attempts: list[AttemptRow], charges: list[ChargeRow], now: float) -> float | None:
    priced = all(each.request["candidate"]["offer"]["usd_hour"] is not None for each in attempts)
    usd = cost.spent(charges, now) if charges or priced else None
    return None if usd is None else round(usd, 6)


def _is_stopped(billing: list[ChargeRow], environment: EnvironmentRow) -> bool:
    if not (request := environment.request) or request["spec"]["kind"] != "train":
        return False
    entry = request["spec"]["resources"][request["candidate"]["entry"]]
    # A pool or a cluster with no member is not stopped: it may grow again.
    is_fixed = entry["cloud"] in ("gcp", "oci") and not entry.get("autoscale")
    return is_fixed and bool(billing) and not any(charge.machines for charge in billing)


def has_flow(environment: EnvironmentRow, now: float) -> bool:
    """Whether a live process, a flow or a guard, holds the environment."""
    lease = (environment.holder, environment.heartbeat_at, now)
    return holds(*lease) or is_asleep(*lease)


def exit_code(summary: Summary, fault: str | None) -> int | None:
    if summary["outcome"] == "running":
        return None
    if summary["cleanup"] == "pending":
        return 4
    by_outcome = {"succeeded": 0, "cancelled": 130}
    return by_outcome.get(summary["outcome"], {"input": 2, "provision": 3}.get(fault or "", 1))


def _attempt_summary(attempt: AttemptRow) -> AttemptSummary:
    offer = attempt.request["candidate"]["offer"]
    return {
        "cloud": attempt.cloud,
        "location": attempt.location,
        "machine": attempt.machine,
        "accelerators": f"{offer['gpu']}:{offer['gpu_count']}" if offer["gpu_count"] else None,
        "spot": attempt.spot,
        "ended_by": attempt.ended_by,
        "detail": attempt.detail,
        "exit_code": attempt.exit_code,
    }


def _time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")
