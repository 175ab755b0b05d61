"""Puts costs, times and parts of a run's summary into words."""

from pathlib import Path

from .summary_types import Summary


def dollars(usd: float | None) -> str:
    if usd is None:
        return "unknown"
    return f"${usd:.4f}" if 0 < usd < 0.1 else f"${usd:,.2f}"


def span(seconds: float) -> str:
    """Return a length of time in its largest unit that fits, such as `3 h`."""
    for unit, size, least in (("days", 86400, 2), ("h", 3600, 2), ("min", 60, 1)):
        if seconds >= least * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"


def may_leak(summary: Summary) -> bool:
    """Whether a pending cleanup has failed, or has no process left to do it."""
    return not summary["active"] or bool(summary["standing"])


def cleanup_word(summary: Summary) -> str:
    """Return the cleanup's state for a person, to whom `pending` means that something is wrong."""
    if summary["stopped"]:
        return "stopped"
    if summary["cleanup"] != "pending" or may_leak(summary):
        return summary["cleanup"]
    return "at the end" if summary["outcome"] == "running" else "in progress"


def results_line(summary: Summary) -> str | None:
    """Return where the results are, unless the job wrote none and that folder is empty."""
    place = summary["outputs"]
    if not (place and summary["missing_outputs"]) or "://" in place:
        return place
    return place if any(path.is_file() for path in Path(place).rglob("*")) else None


def gpu_line(summary: Summary) -> str:
    """Return how busy the GPUs were and what their idle time cost, or nothing if unmeasured."""
    average, now = summary["gpu_utilization"], summary["gpu_utilization_now"]
    if average is None:
        return ""
    line = f"{average:.0f}% on average" + ("" if now is None else f", {now:.0f}% now")
    idle = summary["idle_cost_usd"]
    return f"{line}. Idle time cost {dollars(idle)}." if idle else line
