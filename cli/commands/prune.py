"""`prune`."""

from dataclasses import asdict
from typing import Annotated

import typer

from ..options import Json, Simulate, ledger_of, seconds_of
from ..output import print_json, print_table


def prune(
    older_than: Annotated[
        str | None, typer.Option(metavar="DURATION", help="The config's keep_history, or 30d.")
    ] = None,
    results: Annotated[
        bool, typer.Option("--results", help="Also outputs and checkpoints in EBBTIDE_HOME.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    simulate: Simulate = False,
    as_json: Json = False,
) -> None:
    """Delete the logs and scratch files of old runs. The record of runs and their cost stays.

    Example: ebbtide prune --dry-run
    Example: ebbtide prune --older-than 7d --results
    """
    from ...jobs.supervisor.locations import amount
    from ...runs import pruning
    from ...spec.loading.config import read_config

    age = older_than or read_config().team.keep_history or "30d"
    seconds, ledger = seconds_of(age, "--older-than"), ledger_of(simulate)
    found = pruning.prune(ledger, seconds, results=results, dry_run=dry_run)
    if as_json:
        print_json([asdict(each) | {"simulated": ledger.world.simulated} for each in found])
    elif found:
        rows = [(each.run, each.what, amount(each.bytes), each.error) for each in found]
        print_table(("RUN", "WHAT", "SIZE", "ERROR" * any(each.error for each in found)), rows)
        freed = amount(sum(each.bytes for each in found if not each.error))
        print(f"{'Would free' if dry_run else 'Freed'} {freed}.")
    else:
        print(f"Nothing is older than {age}.")
    raise typer.Exit(1 if any(each.error for each in found) else 0)
