"""`cost`: estimated spend, as a table, JSON or CSV."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..options import Json, Simulate, complete_run, ledger_of, moment_of
from ..output import print_csv, print_json, print_table, printable

if TYPE_CHECKING:
    from ...runs.ledger.spend import Spend
    from ...runs.reporting.billing import Totals


def cost(
    run: Annotated[
        str | None,
        typer.Argument(
            metavar="RUN",
            help="Only this run, with its trials or steps.",
            autocompletion=complete_run,
        ),
    ] = None,
    since: Annotated[
        str, typer.Option(help="How far back, such as 7d, or a date such as 2026-12-01.")
    ] = "forever",
    by: Annotated[
        str,
        typer.Option(
            metavar="LABEL", help="run, name, cloud, user, day, week, month, or a label's key."
        ),
    ] = "run",
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    simulate: Simulate = False,
    as_json: Json = False,
) -> None:
    """Estimate the spend on machines, including failed attempts and those still running.

    Example: ebbtide cost --since 7d --by name
    Example: ebbtide cost --since 2026-12-01 --by day
    Example: ebbtide cost lr-search
    """
    from ...runs.ledger.spend import spend_by
    from ...runs.reporting.billing import read_totals
    from ...runs.reporting.formatting import dollars
    from ...spec.catalog import prices_date
    from ...spec.loading.config import read_config

    ledger = ledger_of(simulate)
    start = moment_of(since, "--since", ledger.db.now())
    groups, clouds = spend_by(ledger, by, start, run and ledger.find_run(run).id)
    dates = {cloud: str(prices_date(cloud) or "unknown") for cloud in sorted(clouds)}
    dated = ", ".join(f"{cloud} {date}" for cloud, date in dates.items())
    simulated = ledger.world.simulated
    known = sum(spend.known_usd for spend in groups)
    total = None if any(spend.usd is None for spend in groups) else round(known, 6)
    totals = read_totals(ledger, read_config().team.budgets)
    if as_json:
        whole = {"by": by, "simulated": simulated, "prices": dates, "total_usd": total}
        return print_json(whole | {"groups": list(map(_spend_json, groups))} | _totals_json(totals))
    if as_csv:
        header = [by, "cost_usd", "machine_hours", "standing", "simulated", "prices"]
        return print_csv(header, [[*_csv_cells(spend), simulated, dated] for spend in groups])
    print_table((by.upper(), "COST", "MACHINE HOURS", "STILL BILLING"), map(_table_cells, groups))
    unknown = ", and more at unknown prices" if total is None else ""
    print(f"Total: {dollars(known)}{unknown}{' (simulated)' if simulated else ''}")
    if not run:
        _print_totals(totals)
    print(f"Estimates for machines alone, at list prices{f' dated: {dated}' if dated else ''}.")


def _spend_json(spend: "Spend") -> dict[str, Any]:
    return {
        "group": spend.group,
        "cost_usd": None if spend.usd is None else round(spend.usd, 6),
        "machine_hours": round(spend.machine_hours, 4),
        "standing": spend.standing,
    }


def _csv_cells(spend: "Spend") -> list[Any]:
    group, usd, *rest = _spend_json(spend).values()
    return [group, "unknown" if usd is None else f"{usd:.6f}", *rest]


def _table_cells(spend: "Spend") -> list[str]:
    from ...runs.reporting.formatting import dollars

    billing = "yes" if spend.standing else ""
    return [spend.group or "(none)", dollars(spend.usd), f"{spend.machine_hours:.2f}", billing]


def _totals_json(totals: "Totals") -> dict[str, Any]:
    return {
        "usd_per_hour": round(totals.usd_per_hour, 6),
        "today_usd": round(totals.spent_this("day"), 6),
        "month_usd": round(totals.spent_this("month"), 6),
        "budgets": [
            each.budget.model_dump()
            | {
                "spent_usd": round(each.spent, 6),
                "left_usd": round(each.left, 6),
                "reserved_usd": round(sum(each.held.values()), 6),
            }
            for each in totals.budgets
        ],
    }


def _print_totals(totals: "Totals") -> None:
    from ...runs.reporting.formatting import dollars

    today, month = (dollars(totals.spent_this(per)) for per in ("day", "month"))
    print(f"Now: {dollars(totals.usd_per_hour)} an hour. Today: {today}. This month: {month}.")
    for each in totals.budgets:
        held = sum(each.held.values())
        reserved = f", of which running jobs have reserved {dollars(held)}" if held else ""
        print(printable(f"Budget of {each.budget}: {dollars(each.left)} left{reserved}."))
