"""`fetch` and `checkpoints`."""

from pathlib import Path
from typing import Annotated

import typer

from ...spec.errors import SpecError
from ..options import Json, Node, RunName, Simulate, block_reader, ledger_of
from ..output import abridged, local_time, print_json, print_table, printable

_MOST_NAMES = 6


def fetch(
    name: RunName,
    folder: Annotated[Path | None, typer.Argument(help="By default, the run's id.")] = None,
    simulate: Simulate = False,
    as_json: Json = False,
    checkpoint: Annotated[
        bool, typer.Option("--checkpoint", help="Its newest checkpoint, also while it runs.")
    ] = False,
    node: Node = 0,
) -> None:
    """Download a run's outputs, or its newest checkpoint.

    Example: ebbtide fetch train results
    Example: ebbtide fetch train latest --checkpoint
    """
    from ...runs.checkpoints import fetch_checkpoint
    from ...runs.fetch import fetch_run

    if node and not checkpoint:
        raise SpecError("--node goes with --checkpoint. The outputs hold every node's.")
    ledger = ledger_of(simulate)
    row, read_block = ledger.find_run(name), block_reader(ledger.world)
    target = (folder or Path(row.id)).absolute()
    answer = {"id": row.id, "folder": str(target), "simulated": ledger.world.simulated}
    if not checkpoint:
        fetch_run(ledger, row, target, read_block)
        return print_json(answer) if as_json else print(f"The outputs of {row.id} are in {target}")
    found = fetch_checkpoint(ledger, row, node, target, read_block)
    if found["doubt"]:
        typer.echo(f"Warning: this checkpoint may be torn: {printable(found['doubt'])}.", err=True)
    if as_json:
        return print_json(answer | {"checkpoint": found})
    names = abridged(found["names"], _MOST_NAMES)
    print(f"The checkpoint {found['id']} of {row.id} is in {target}: {names}")


def checkpoints(name: RunName, simulate: Simulate = False, as_json: Json = False) -> None:
    """List a run's stored checkpoints.

    Example: ebbtide checkpoints train
    """
    from ...jobs.supervisor.locations import amount
    from ...runs.checkpoints import list_checkpoints, no_checkpoint

    ledger = ledger_of(simulate)
    row = ledger.find_run(name)
    found = list_checkpoints(ledger, row, block_reader(ledger.world))
    if as_json:
        return print_json(found)
    if not found:
        return print(no_checkpoint(row))
    rows = [
        (
            each["id"],
            each["node"],
            local_time(each["time"], seconds=True),
            amount(each["size"]),
            abridged(each["names"], _MOST_NAMES) + (" (may be torn)" if each["doubt"] else ""),
        )
        for each in found
    ]
    print_table(("CHECKPOINT", "NODE", "TAKEN", "SIZE", "HOLDS"), rows)
