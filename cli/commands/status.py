"""`status`."""

import contextlib
from typing import TYPE_CHECKING, Annotated

import typer

from ...spec.errors import SpecError, suggestion
from ..options import Json, Simulate, complete_run, ledger_of, moment_of, pair_of, seconds_of
from ..output import local_time, print_csv, print_json, print_table
from ..summary import billing_line, elapsed, print_summary

if TYPE_CHECKING:
    from ...runs.ledger import Ledger
    from ...runs.reporting.summary_types import Summary

_RECENT = 50


def status(
    run: Annotated[
        str | None,
        typer.Argument(metavar="RUN", help="One run, in full.", autocompletion=complete_run),
    ] = None,
    everything: Annotated[
        bool, typer.Option("--all", help=f"Also list cleaned-up runs before the last {_RECENT}.")
    ] = False,
    live: Annotated[
        bool, typer.Option("--live", help="Only runs that are running, kept or not cleaned up.")
    ] = False,
    name: Annotated[
        str | None, typer.Option(metavar="PATTERN", help="Only specs so named, such as 'lr-*'.")
    ] = None,
    user: Annotated[str | None, typer.Option(metavar="LOGIN", help="Only this user's.")] = None,
    outcomes: Annotated[
        list[str] | None,
        typer.Option("--outcome", metavar="OUTCOME", help="Only these, such as failed."),
    ] = None,
    labels: Annotated[
        list[str] | None, typer.Option("--label", metavar="KEY=VALUE", help="Only with this label.")
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(metavar="DURATION", help="Only started within this, such as 7d, or a date."),
    ] = None,
    simulate: Simulate = False,
    as_json: Json = False,
    as_csv: Annotated[
        bool, typer.Option("--csv", help="Print a sweep's trials as CSV, best first.")
    ] = False,
) -> None:
    """Show runs, and the resources that they still have.

    Example: ebbtide status --live
    Example: ebbtide status --outcome failed --since 2d
    Example: ebbtide status train
    Example: ebbtide status lr-search --csv
    """
    from ...runs.ledger.queries import LEDGER_REPLACED
    from ...runs.reporting.filters import RunFilter, matching_runs
    from ...runs.reporting.summary import summarize

    ledger = ledger_of(simulate)
    wanted = RunFilter(
        name=name,
        user=user,
        outcomes=tuple(map(_outcome, outcomes or ())),
        labels=dict(pair_of(label, "--label") for label in labels or ()),
        started_after=moment_of(since, "--since", ledger.db.now()) if since else None,
        live=live,
    )
    filtered = wanted != RunFilter()
    if run and filtered:
        raise SpecError(f"Filters choose among all runs. Drop them, or write --name {run}.")
    if as_csv:
        return _print_trials(ledger, run, as_json=as_json)
    _note_idle_stops(ledger)
    if run:
        return print_summary(ledger, summarize(ledger, ledger.find_run(run).id), as_json=as_json)
    found = matching_runs(ledger, wanted, None if everything else _RECENT)
    if ledger.lost_installations():
        typer.echo(LEDGER_REPLACED, err=True)
    if as_json:
        return print_json(found)
    if not found:
        kind = "simulated runs" if ledger.world.simulated else "runs"
        return print(f"No {kind} match." if filtered else f"No {kind} yet.")
    _print_runs(found, simulated=ledger.world.simulated)


def _print_trials(ledger: "Ledger", name: str | None, *, as_json: bool) -> None:
    from ...runs.reporting.summary import summarize
    from ...runs.reporting.trials import TrialTable

    if not name or as_json:
        raise SpecError("--csv lists one sweep's trials. Name the sweep, and leave --json out.")
    if (row := ledger.find_run(name)).kind not in ("sweep", "group"):
        sweeps = [member.id for member in ledger.descendants(row.id) if member.kind == "sweep"]
        fix = f" Name {' or '.join(sweeps)}." if sweeps else ""
        raise SpecError(f"--csv lists a sweep's trials, and {row.id} is no sweep.{fix}")
    print_csv(*TrialTable.of(summarize(ledger, row.id), row.spec).complete())


def _note_idle_stops(ledger: "Ledger") -> None:
    """Ask the cloud about each kept machine that may have stopped itself by now."""
    from ...runs.ledger.cost import current_rate
    from ...runs.ledger.database import LedgerError
    from ...runs.ledger.states import Phase

    for kept in ledger.open_environments():
        if not (kept.request and (timeout := kept.request["spec"].get("idle_timeout"))):
            continue
        last = ledger.run(kept.run_id)
        due = (last.ended_at or 0) + seconds_of(timeout, "idle_timeout") < ledger.db.now()
        if last.phase == Phase.SETTLED and due and current_rate(ledger.open_charges(kept.id)) != 0:
            from ...runs.lifecycle.power import note_idle_stops

            with contextlib.suppress(LedgerError):
                note_idle_stops(ledger, kept)


def _outcome(word: str) -> str:
    from ...runs.ledger.states import Outcome

    known = [outcome.value for outcome in Outcome]
    if word not in known:
        fix = suggestion(word, known) or f" Use one of {', '.join(known)}."
        raise SpecError(f"--outcome: {word!r} is no outcome.{fix}")
    return word


def _print_runs(found: "list[Summary]", *, simulated: bool) -> None:
    # Runs that share a kept environment all report its rate. Only the newest shows it.
    newest = {run["environment"]: run for run in reversed(found)}
    rows = [_cells(run, shows_rate=run is newest[run["environment"]]) for run in found]
    header = ["SIMULATED RUN" if simulated else "RUN", *list(rows[0])[1:]]
    print_table(header, [list(row.values()) for row in rows])
    overdue = {run["environment"]: run for run in reversed(found) if run["overdue"]}
    for run in overdue.values():
        typer.secho(f"{run['name']} is overdue. {billing_line(run)}", fg="red", bold=True)


def _cells(run: "Summary", *, shows_rate: bool) -> dict[str, str | None]:
    from ...runs.reporting.formatting import cleanup_word, dollars

    rate = run["usd_per_hour"]
    return {
        "RUN": run["id"],
        "USER": run["user"],
        "STARTED": local_time(run["created_at"]),
        "TIME": elapsed(run),
        "GPU": run["attempts"][-1]["accelerators"] if run["attempts"] else None,
        "USE": _gpu_use(run, is_latest=shows_rate),
        "OUTCOME": run["outcome"],
        "CLEANUP": "overdue" if run["overdue"] else cleanup_word(run),
        "$/HOUR": dollars(rate) if shows_rate and rate != 0 else None,
        "COST": dollars(run["cost_usd"]),
        "REASON": (run["reason"] or "").partition("\n")[0][:100],
    }


def _gpu_use(run: "Summary", *, is_latest: bool) -> str | None:
    if (now := run["gpu_utilization_now"]) is not None:
        return f"{now:.0f}%"
    is_waiting = is_latest and run["kind"] == "train" and run["cleanup"] == "kept"
    return "no job" if is_waiting and not run["stopped"] else None
