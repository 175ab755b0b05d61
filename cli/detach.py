"""Moves a command to the background once its run has begun."""

import contextlib
import os
import signal
import sys
from collections.abc import Callable
from typing import NoReturn

import typer

from ..infra.local import terminal
from .options import ledger_of
from .summary import print_summary


def detach(*, simulate: bool, as_json: bool) -> Callable[[str], None]:
    """Fork, and return in the child a function to call with the run's id once that has begun.

    Until that call the child writes to the terminal, and the parent exits with its code. So bad
    input is reported as in the foreground. Call this before any thread or connection exists.
    """
    source, sink = os.pipe()
    sys.stdout.flush()
    sys.stderr.flush()
    if child := os.fork():
        os.close(sink)
        _report(child, source, simulate=simulate, as_json=as_json)
    os.close(source)
    os.setsid()
    null = os.open(os.devnull, os.O_RDWR)
    os.dup2(null, 0)
    if not as_json:
        os.dup2(2, 1)  # stdout is for the id alone

    def leave_terminal(run_id: str) -> None:
        terminal.drain()
        for descriptor in (1, 2):
            os.dup2(null, descriptor)
        with contextlib.suppress(BrokenPipeError), open(sink, "w") as parent:
            parent.write(run_id)

    return leave_terminal


def _report(child: int, source: int, *, simulate: bool, as_json: bool) -> NoReturn:
    """In the parent, print the run's id once the child sends it, or exit with the child's code."""
    from ..runs.reporting.summary import summarize

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _: os.kill(child, received))
    with open(source) as pipe:
        run_id = pipe.read()
    if not run_id:
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        raise typer.Exit(code if code >= 0 else 128 - code)
    ledger = ledger_of(simulate)
    if as_json:
        print_summary(ledger, summarize(ledger, run_id), as_json=True)
    else:
        flag = " --simulate" * ledger.world.simulated
        typer.echo(f"It runs in the background. `ebbtide wait {run_id}{flag}` shows it.", err=True)
        print(run_id)
    raise typer.Exit
