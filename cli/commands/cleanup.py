"""`cancel`, `down`, `reap` and `stop`. None needs a Prefect server."""

import contextlib
import shlex
from collections.abc import Callable
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from ...infra.local.terminal import shield_terminal
from ...spec.errors import SpecError
from ..options import Json, Simulate, complete_run, ledger_of
from ..output import print_json, print_table
from ..summary import print_summary

if TYPE_CHECKING:
    from ...runs.ledger import Ledger
    from ...runs.ledger.records import RunRow

RunNames = Annotated[
    list[str],
    typer.Argument(
        metavar="RUN...",
        help="Runs' ids. A spec's name means its one live run.",
        autocompletion=complete_run,
    ),
]
Every = Annotated[bool, typer.Option("--all", help="A name means all of its live runs.")]


def cancel(
    names: RunNames, every: Every = False, simulate: Simulate = False, as_json: Json = False
) -> None:
    """Stop a run's job, save its results and tear down what the run made.

    Example: ebbtide cancel train
    Example: ebbtide cancel train --all
    """
    from ...runs import guard

    shield_terminal()
    ledger = ledger_of(simulate)
    rows = [row for name in names for row in guard.runs_to_cancel(ledger, name, every)]
    _end(ledger, rows, guard.cancel, as_json=as_json, as_list=every or len(names) > 1)


def down(
    names: RunNames,
    every: Every = False,
    simulate: Simulate = False,
    as_json: Json = False,
    keep_disk: Annotated[
        bool, typer.Option("--keep-disk", help="Only stop a kept machine. The next run starts it.")
    ] = False,
) -> None:
    """Destroy a run's environment, even a kept one.

    Example: ebbtide down dev
    Example: ebbtide down dev --keep-disk
    Example: ebbtide down dev train-k3x9qv
    """
    from ...runs import guard
    from ...runs.lifecycle import power

    shield_terminal()
    ledger = ledger_of(simulate)
    rows = [row for name in names for row in guard.runs_to_down(ledger, name, every)]
    for row in rows if keep_disk else ():
        power.require_stoppable(ledger, row)  # all of them, before any is touched
    end = power.stop_kept if keep_disk else guard.down
    _end(ledger, rows, end, as_json=as_json, as_list=every or len(names) > 1)


def reap(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what is due.")] = False,
    forget: Annotated[
        str | None, typer.Option(help="Stop scanning this project or compartment, which is gone.")
    ] = None,
    simulate: Simulate = False,
    as_json: Json = False,
) -> None:
    """Tear down dead runs and expired environments, then scan the clouds by label.

    Example: ebbtide reap --dry-run
    """
    from ...runs.reaper import Reaper

    shield_terminal()
    ledger = ledger_of(simulate)
    if forget and not dry_run and not ledger.forget_scopes(forget):
        raise SpecError(f"--forget: the ledger has never used {forget!r}.")
    reaper = Reaper(ledger, dry_run).reap()
    if as_json:
        simulated = ledger.world.simulated
        print_json([asdict(entry) | {"simulated": simulated} for entry in reaper.entries])
    elif reaper.entries:
        rows = [(e.subject, e.action, " ".join(e.why.split())) for e in reaper.entries]
        print_table(("WHAT", "ACTION", "WHY"), rows)
        flag = " --simulate" * ledger.world.simulated
        for other in sorted({e.installation for e in reaper.entries if e.installation}):
            print(
                f"If the ledger of installation {other} is lost, "
                f"`ebbtide orphans --installation {other}{flag}` lists what it left."
            )
    else:
        print("Nothing to reap.")
    raise typer.Exit(4 if reaper.pending else 0)


def stop(context: typer.Context, simulate: Simulate = False, as_json: Json = False) -> None:
    """End the local Prefect server and the simulator. Real runs keep their watchdogs.

    Example: ebbtide stop
    """
    from ...deployments import local_server
    from ...infra.worlds import SimulatedWorld
    from ...runs.watchdog import stop_watchdogs

    if context.args:
        runs = shlex.join(context.args) + " --simulate" * simulate
        raise SpecError(
            "`stop` ends the local Prefect server and the simulator, and takes no run. "
            "Nothing was stopped.\n"
            f"To stop a job and save its results: ebbtide cancel {runs}\n"
            f"To end a kept machine:              ebbtide down {runs}"
        )
    simulated = SimulatedWorld()
    stop_watchdogs(simulated)  # first, or one would start the simulator again
    stopped = [
        found.title for found in (simulated.simulator, local_server.daemon()) if found.stop()
    ]
    if as_json:
        return print_json({"stopped": stopped})
    print(f"Stopped the {' and the '.join(stopped)}." if stopped else "Nothing was running.")


def _end(
    ledger: "Ledger",
    rows: "list[RunRow]",
    end: "Callable[[Ledger, str], str]",
    *,
    as_json: bool,
    as_list: bool,
) -> None:
    """End the runs and print their summaries. Exit 4 if resources remain, 1 if results are lost."""
    from ...runs.ledger.schema import runs
    from ...runs.ledger.states import Phase
    from ...runs.reporting.summary import summarize

    unfinished = [row.id for row in ledger.runs(runs.c.phase == Phase.WORKING)]
    summaries = [summarize(ledger, id) for id in _end_each(ledger, rows, end)]
    if as_json and as_list:
        print_json(summaries)
    else:
        for summary in summaries:
            print_summary(ledger, summary, as_json=as_json)
    ended = [id for each in summaries for id in [each["id"], *ledger.descendant_ids(each["id"])]]
    facts = ledger.run_facts([id for id in ended if id in unfinished])
    lost = any(each.get("results_lost") for each in facts.values())
    pending = any(summary["cleanup"] == "pending" for summary in summaries)
    raise typer.Exit(4 if pending else 1 if lost else 0)


def _end_each(
    ledger: "Ledger", rows: "list[RunRow]", end: "Callable[[Ledger, str], str]"
) -> list[str]:
    """End each run and return their ids. An error is raised only once all have been tried."""
    from ...runs.ledger.database import LedgerError

    ids = list(dict.fromkeys(row.id for row in rows))
    for id in ids[1:]:  # so that their flows tear down side by side
        with contextlib.suppress(LedgerError):  # `end` reports that
            ledger.ask_cancel(id)
    ended, errors = list[str](), list[Exception]()
    for id in ids:
        try:
            ended.append(end(ledger, id))
        except Exception as error:
            errors.append(error)
    if errors:
        for error in errors[1:]:
            typer.echo(error, err=True)
        raise errors[0]
    return list(dict.fromkeys(ended))
