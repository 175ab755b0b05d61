"""Prints a run's summary."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING

from .output import console, local_time, print_json, table_lines

if TYPE_CHECKING:
    from ..runs.ledger import Ledger
    from ..runs.reporting.summary_types import AttemptSummary, Summary


_TRIALS_SHOWN = 30
_COLOURS = {"succeeded": "green", "failed": "red", "running": "cyan"}


def print_summary(
    ledger: "Ledger", summary: "Summary", *, as_json: bool, spec_file: str = "SPEC"
) -> None:
    """Print the summary. `spec_file` is what follows `ebbtide run` to start the spec again."""
    if as_json:
        return print_json(summary)
    from ..runs.reporting.formatting import cleanup_word, dollars, gpu_line, may_leak, results_line
    from ..runs.reporting.trials import number
    from .next_steps import next_steps

    out = console()
    mark = " (simulated)" if summary["simulated"] else ""
    colour = _COLOURS.get(summary["outcome"], "yellow")
    out.print(f"{summary['id']} {summary['outcome']}{mark}", style=f"bold {colour}")
    fields = {
        "Reason": summary["reason"],
        "Started": _started(summary),
        "Last lines": _last_lines(ledger, summary),
        "Parameters": " ".join(map("=".join, summary.get("parameters", {}).items())),
        "Steps": "\n".join(map(_step, summary.get("steps", []))),
        "Trials": _trials(ledger, summary),
        "Attempts": "\n".join(map(_attempt, _own_attempts(summary))),
        "Results": results_line(summary),
        "Missing": ", ".join(summary["missing_outputs"]),
        "Metrics": "\n".join(f"{name} {number(n)}" for name, n in summary["metrics"].items()),
        "Endpoint": summary["endpoint"],
        "GPU use": gpu_line(summary),
        "Cost": dollars(summary["cost_usd"]) + (", estimated" if summary["cost_usd"] else ""),
        "Cleanup": cleanup_word(summary) + _until(summary),
        "Remaining": "\n".join(summary["standing"]),
        "Billing": billing_line(summary),
        "Warnings": "\n".join(summary["warnings"]),
        "Next": "\n".join(next_steps(ledger, summary, spec_file)),
    }
    for label, text in fields.items():
        if text:
            out.print(f"  {label:<11} " + text.replace("\n", "\n" + " " * 14))
    if summary["exit_code"] == 4 and summary["outcome"] != "interrupted" and may_leak(summary):
        flag = " --simulate" if summary["simulated"] else ""
        out.print(f"Something may still be billing. Run `ebbtide reap{flag}`.", style="bold red")


def exit_code_of(summary: "Summary") -> int:
    """Return the run's exit code, or 4 if it has none yet and so may still be billing."""
    return 4 if summary["exit_code"] is None else summary["exit_code"]


def billing_line(summary: "Summary") -> str:
    """Return the hourly cost of what still bills and the command that ends it, or nothing."""
    from ..runs.reporting.formatting import dollars

    rate = summary["usd_per_hour"]
    if summary["cleanup"] == "clean" or (rate == 0 and summary["cleanup"] != "kept"):
        return ""
    price = "An unknown price" if rate is None else f"{dollars(rate)} an hour"
    verb = "cancel" if summary["outcome"] in ("running", "interrupted") else "down"
    verb = "down" if summary["cleanup"] == "kept" else verb
    flag = " --simulate" if summary["simulated"] else ""
    price = "Only the disk, which is not counted here" if summary["stopped"] else price
    return f"{price}. `ebbtide {verb} {summary['id']}{flag}` ends it."


def elapsed(summary: "Summary") -> str:
    """Return how long the run took, or has taken so far, such as `1h05m`."""
    end = datetime.fromisoformat(summary["ended_at"]) if summary["ended_at"] else datetime.now(UTC)
    total = max(int((end - datetime.fromisoformat(summary["created_at"])).total_seconds()), 0)
    minutes, seconds = divmod(total, 60)
    hours, minutes = divmod(minutes, 60)
    if hours >= 24:
        return f"{hours // 24}d{hours % 24:02}h"
    if hours:
        return f"{hours}h{minutes:02}m"
    return f"{minutes}m{seconds:02}s" if minutes else f"{seconds}s"


def _started(summary: "Summary") -> str:
    user = f" by {summary['user']}" if summary["user"] else ""
    took = f"took {elapsed(summary)}" if summary["ended_at"] else f"{elapsed(summary)} so far"
    return f"{local_time(summary['created_at'])}{user}, {took}"


def _until(summary: "Summary") -> str:
    when = summary["expires_at"] and local_time(summary["expires_at"])
    if summary["overdue"]:
        return f", and overdue{f' since {when}' if when else ''}: no `ebbtide reap` has ended it"
    return f"{', and kept' * summary['stopped']} until {when}" if when else ""


def _step(step: "Summary") -> str:
    ending = f"skipped. {step['reason']}" if step["outcome"] == "skipped" else step["outcome"]
    run = "" if step["outcome"] == "skipped" else f"{step['id']} "
    return f"{step.get('step')}: {run}{ending}"


def _trials(ledger: "Ledger", summary: "Summary") -> str:
    from ..runs.reporting.trials import TrialTable

    if not summary.get("trials"):
        return ""
    header, rows = TrialTable.of(summary, ledger.run(summary["id"]).spec).shown()
    command = f"ebbtide status {summary['id']} --csv{' --simulate' * summary['simulated']}"
    more = [f"`{command}` has all {len(rows)}."] if len(rows) > _TRIALS_SHOWN else []
    return "\n".join([*table_lines(header, rows[:_TRIALS_SHOWN]), *more])


def _own_attempts(summary: "Summary") -> "list[AttemptSummary]":
    """Return the attempts of a run and its steps. Those of trials would be too many."""
    if "steps" in summary:
        return [attempt for step in summary["steps"] for attempt in _own_attempts(step)]
    return [] if "trials" in summary else summary["attempts"]


def _attempt(attempt: "AttemptSummary") -> str:
    spot = " spot" if attempt["spot"] else ""
    ending = f": {attempt['ended_by']}" if attempt["ended_by"] else ""
    gpus = f" ({attempt['accelerators']})" if attempt["accelerators"] else ""
    return f"{attempt['cloud']} {attempt['location']} {attempt['machine']}{gpus}{spot}{ending}"


def _last_lines(ledger: "Ledger", summary: "Summary") -> str:
    from ..runs.reporting.logs import last_lines

    if summary["outcome"] != "failed":
        return ""
    members = [*summary.get("steps", []), *summary.get("trials", [])]
    if failed := [member for member in members if member["outcome"] == "failed"]:
        return _last_lines(ledger, failed[-1])
    return "\n".join(last_lines(ledger.world, summary["id"], 15))
