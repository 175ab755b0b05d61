"""The overview's figures in Prometheus's format."""

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from ...runs.ledger import Ledger
from ...runs.ledger.spend import PERIODS
from ...runs.reporting.billing import read_billing, read_totals
from ...runs.reporting.concerns import find_concerns
from ...spec.loading.config import current_team


def exposition(ledger: Ledger) -> bytes:
    totals, registry = read_totals(ledger, current_team().budgets), CollectorRegistry()
    concerns = find_concerns(ledger, read_billing(ledger), totals.budgets, totals.now)
    kinds, simulated = [each.kind for each in concerns], str(ledger.world.simulated).lower()

    def gauge(name: str, about: str, values: dict[str, float] | float, label: str = "") -> None:
        names = ["simulated", *filter(None, [label])]
        made = Gauge(f"ebbtide_{name}", about, names, registry=registry)
        for key, value in values.items() if isinstance(values, dict) else [("", values)]:
            made.labels(simulated, *filter(None, [key])).set(value)

    gauge("usd_per_hour", "What the machines bill now, estimated.", totals.usd_per_hour)
    gauge("machines", "Machines that bill now.", totals.machines)
    gauge("unpriced_machines", "Those of them that no estimate counts.", totals.unpriced)
    spend = {per: totals.spent_this(per) for per in PERIODS}
    gauge("spend_usd", "The estimated spend in the present period of UTC.", spend, "period")
    limits = {str(each.budget): each.budget.usd for each in totals.budgets}
    gauge("budget_usd", "Each budget's limit.", limits, "budget")
    spent = {str(each.budget): each.spent for each in totals.budgets}
    gauge("budget_spent_usd", "What is spent of each budget in its period.", spent, "budget")
    gauge("pending_cleanups", "Teardowns that did not finish.", kinds.count("cleanup_pending"))
    gauge("overdue_environments", "Kept environments past their end.", kinds.count("overdue"))
    gauge("idle_environments", "Environments that bill and do no work.", kinds.count("idle"))
    last = ledger.reaped_at or 0
    gauge("reaper_last_pass_timestamp_seconds", "When a reaper last ran, or 0.", last)
    return generate_latest(registry)
