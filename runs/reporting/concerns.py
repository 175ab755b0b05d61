"""Finds what needs a person, for the overview page and for notifications."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Literal

from ...jobs.supervisor.usage import is_idle
from ..ledger import Ledger
from ..ledger.queries import LEDGER_REPLACED
from ..ledger.team_budget import WARNING_SHARE, BudgetBalance
from . import outbox
from .billing import Billing
from .formatting import dollars, may_leak, span
from .notifications import notify
from .usage import usage_rows

IDLE_SECONDS = 15 * 60
REAPER_SILENCE = 15 * 60
"""Three of the reaper's intervals, in seconds."""
_EXPIRY_NOTICE = 3600


@dataclass(frozen=True)
class Concern:
    kind: Literal["cleanup_pending", "overdue", "idle", "budget", "reaper", "undelivered"]
    text: str
    run_id: str | None = None
    command: str | None = None
    """The command that fixes it, without the leading `ebbtide`."""

    @property
    def is_urgent(self) -> bool:
        return self.kind in ("cleanup_pending", "overdue")


def find_concerns(
    ledger: Ledger, billing: Sequence[Billing], budgets: Sequence[BudgetBalance], now: float
) -> list[Concern]:
    """Return everything that needs a person's attention, the most urgent first."""
    found = [concern for each in billing if (concern := _of_environment(ledger, each, now))]
    found += [Concern("cleanup_pending", LEDGER_REPLACED) for _ in ledger.lost_installations()]
    found += [Concern("budget", _state(each)) for each in budgets if each.share >= WARNING_SHARE]
    last = ledger.reaped_at
    if billing and (last is None or now - last > REAPER_SILENCE):
        state = "No reaper has run" + (f" for {span(now - last)}" if last else "")
        text = f"{state}, so nothing ends what has expired or was left behind."
        found.append(Concern("reaper", text, command="start"))
    failed = {each.to: each.error for each in outbox.waiting(ledger).values() if each.error}
    for to, error in failed.items():
        found.append(Concern("undelivered", f"A notification to {to} failed: {error}."))
    return sorted(found, key=lambda concern: not concern.is_urgent)


def report_environments(ledger: Ledger, billing: Sequence[Billing]) -> None:
    """Notify of each machine that is idle, and of each kept environment that will soon end."""
    now = ledger.db.now()
    for each in billing:
        run, concern = each.run, _of_environment(ledger, each, now)
        if concern and concern.kind == "idle":
            notify(ledger, "idle", f"{run.id} {run.ended_at}", concern.text, run_id=run.id)
        if each.is_kept and each.ends_at and run.ended_at:
            left = each.ends_at - now
            if 0 < left < min(_EXPIRY_NOTICE, (each.ends_at - run.ended_at) / 2):
                text = f"It ends in {span(left)}, with its disks. Run its spec again to keep it."
                notify(ledger, "expiring", run.id, text, run_id=run.id)


def report_budgets(ledger: Ledger, budgets: Sequence[BudgetBalance]) -> None:
    """Notify, once in a period, of a budget that is nearly spent, and once more when it is."""
    for each in budgets:
        if each.share >= WARNING_SHARE:
            level = "is spent" if each.share >= 1 else f"is {WARNING_SHARE:.0%} spent"
            title = f"The budget of {each.budget} {level}"
            details = {"budget": str(each.budget), "spent_usd": round(each.spent, 6)}
            occasion = f"{title} {each.period[0]}"
            notify(ledger, "budget", occasion, _state(each), title=title, details=details)


def report_refusal(ledger: Ledger, short: BudgetBalance, run_id: str) -> None:
    """Notify of the first run in a period that a budget refuses."""
    occasion, details = f"{short.budget} refuses {short.period[0]}", {"budget": str(short.budget)}
    notify(ledger, "budget", occasion, _state(short), run_id=run_id, details=details)


def _state(balance: BudgetBalance) -> str:
    state = f"{dollars(balance.spent)} of the budget of {balance.budget} is spent."
    after = "" if balance.left else " Services and kept machines go on billing."
    return f"{state} It starts again on {balance.renewal_date}, UTC.{after}"


def _of_environment(ledger: Ledger, billing: Billing, now: float) -> Concern | None:
    run, summary = billing.run, billing.summary
    rate = f"It bills {dollars(billing.usd_per_hour)} an hour." * bool(billing.usd_per_hour)
    if summary["outcome"] == "interrupted" and run.ended_at is None:
        text = f"No flow follows its job, and its machines wait for a resume. {rate}"
        return Concern("cleanup_pending", text, run.id, f"resume {run.id}")
    if summary["cleanup"] == "pending" and may_leak(summary):
        return Concern("cleanup_pending", f"Its teardown did not finish. {rate}", run.id, "reap")
    if summary["overdue"] and billing.ends_at:
        text = f"It should have ended {span(now - billing.ends_at)} ago. {rate}"
        return Concern("overdue", text, run.id, f"down {run.id}")
    if run.kind != "train" or billing.usd_per_hour == 0:
        return None
    if billing.is_kept and (waited := now - (run.ended_at or now)) >= IDLE_SECONDS:
        text = f"It has had no job for {span(waited)}. {rate}"
        return Concern("idle", text, run.id, f"down {run.id}")
    use = summary["gpu_utilization_now"]
    if (
        use is not None
        and is_idle([use])
        and (idle := _idle_seconds(ledger, run.id)) >= IDLE_SECONDS
    ):
        text = f"Its GPUs have been idle for {span(idle)}. {rate}"
        return Concern("idle", text, run.id, f"cancel {run.id}")
    return None


def _idle_seconds(ledger: Ledger, run_id: str) -> float:
    """For how long every node's GPUs have been idle, by the latest samples."""
    seconds: dict[int, float] = {}
    for row in takewhile(lambda row: is_idle(row["gpus"]), usage_rows(ledger, [run_id])[::-1]):
        seconds[row["node"]] = seconds.get(row["node"], 0) + row["seconds"]
    return max(seconds.values(), default=0)
