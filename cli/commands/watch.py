"""`wait` and `logs`."""

import contextlib
import sys
import time
from collections.abc import Container
from typing import TYPE_CHECKING, Annotated

import typer

from ...infra.local.polling import poll_until
from ..options import Json, RunName, Simulate, block_reader, ledger_of
from ..summary import exit_code_of, print_summary

if TYPE_CHECKING:
    from ...runs.ledger import Ledger
    from ...runs.ledger.records import RunRow

_FETCH_SECONDS = 5

Tail = Annotated[
    int | None,
    typer.Option("--tail", "-n", metavar="N", min=0, help="Start at each node's last N lines."),
]


def wait(
    name: RunName, tail: Tail = None, simulate: Simulate = False, as_json: Json = False
) -> None:
    """Show a run until it ends, and exit with its code. Ctrl-C only stops watching.

    Example: ebbtide wait train
    Example: ebbtide wait train-k3x9qv --tail 20
    """
    from ...runs.reporting.journal import JournalReader
    from ...runs.reporting.summary import summarize
    from ..ports import Ports
    from ..progress import ProgressDisplay

    ledger = ledger_of(simulate)
    row, world = ledger.find_run(name), ledger.world
    display = ProgressDisplay(as_json=as_json, simulated=world.simulated)
    ports, readers = Ports(ledger, display), dict[str, JournalReader]()

    def show_progress() -> bool:
        """Show what is new, and return whether the run is over."""
        over = not summarize(ledger, row.id)["active"]
        for run in _unseen(ledger, row, readers):
            title = _title(ledger, row, run)
            quiet = run.options.get("parameters") is not None
            listener = display.beside_others(title, quiet=quiet) if title else display
            readers[run.id] = JournalReader(world, run, listener, tail)
            if not (title or over):
                ports.follow(run.id)
                display.show_trials(ledger, run.id)
        for reader in readers.values():
            reader.read(last=over)
        return over

    try:
        with contextlib.closing(display), contextlib.closing(ports):
            if not show_progress():
                poll_until(show_progress, every=0.3)
    except KeyboardInterrupt:
        cancel = f"ebbtide cancel {row.id}{' --simulate' * world.simulated}"
        typer.echo(f"\nThe run goes on. `{cancel}` stops it.", err=True)
        raise typer.Exit(130) from None
    summary = summarize(ledger, row.id)
    print_summary(ledger, summary, as_json=as_json)
    raise typer.Exit(exit_code_of(summary))


def logs(
    name: RunName,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Wait for more.")] = False,
    tail: Tail = None,
    simulate: Simulate = False,
) -> None:
    """Print a run's job output, attempt by attempt.

    Example: ebbtide logs train --tail 50 -f
    """
    from ...runs.reporting.follow import OutputReader
    from ...runs.reporting.logs import log_files

    ledger = ledger_of(simulate)
    row, out = ledger.find_run(name), sys.stdout.buffer
    readers, fetch = dict[str, OutputReader](), _Fetcher(ledger)

    def print_new_output() -> bool:
        """Print what is new, and return whether no more output will come."""
        last = not follow or _has_ended(ledger, row)
        fetch(row, at_once=last)
        skip = None if readers else tail
        for run in _unseen(ledger, row, readers):
            title = _title(ledger, row, run)
            readers[run.id] = OutputReader(ledger.world, run, out.write, skip, title)
        for reader in readers.values():
            reader.finish() if last else reader.read()
        out.flush()
        return last

    if not print_new_output():
        poll_until(print_new_output, every=0.3)
    if not any(file.path.stat().st_size for id in readers for file in log_files(ledger.world, id)):
        typer.echo(f"This worker holds no output of {row.id}.", err=True)


class _Fetcher:
    """Downloads what other workers have stored of a run's logs, every few seconds at most."""

    def __init__(self, ledger: "Ledger") -> None:
        self._ledger, self._due = ledger, 0.0
        self._done = set[str]()

    def __call__(self, shown: "RunRow", *, at_once: bool) -> None:
        ledger = self._ledger
        if not ledger.world.shares_ledger or (time.monotonic() < self._due and not at_once):
            return
        from ...jobs.storage import StorageError
        from ...runs.ledger.states import Phase
        from ...runs.remote_logs import update_logs

        for run in _unseen(ledger, shown, self._done):
            try:
                update_logs(ledger, run, block_reader(ledger.world))
            except StorageError as error:
                typer.echo(f"Could not read the stored log of {run.id}: {error}", err=True)
                self._done.add(run.id)
            if run.phase == Phase.SETTLED:
                self._done.add(run.id)
        self._due = time.monotonic() + _FETCH_SECONDS


def _has_ended(ledger: "Ledger", row: "RunRow") -> bool:
    from ...runs.reporting.summary import summarize

    summary = summarize(ledger, row.id)
    # Another worker stores the end of its log while it tears down.
    return not summary["active"] if ledger.world.shares_ledger else summary["outcome"] != "running"


def _unseen(ledger: "Ledger", row: "RunRow", seen: Container[str]) -> "list[RunRow]":
    """Return the run and its members, oldest first, except those in `seen`."""
    new = [ledger.run(id) for id in [row.id, *ledger.descendant_ids(row.id)] if id not in seen]
    return sorted(new, key=lambda run: run.created_at)


def _title(ledger: "Ledger", shown: "RunRow", run: "RunRow") -> str:
    """Return the prefix of a member's lines. It is empty if no other member runs beside it."""
    lineage = [run, *ledger.ancestors(run)]
    within = lineage[: [each.id for each in lineage].index(shown.id)]
    return " ".join(
        each.options["title"]
        for each in reversed(within)
        if each.options.get("parameters") is not None or each.options.get("width", 1) > 1
    )
