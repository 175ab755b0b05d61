"""The task for a user's own Pulumi resources."""

from typing import Any

from ..infra.program import Program
from ..runs.lifecycle import programs
from ._support.task import run_task
from .context import ManagedRun


@run_task
def apply_program(run: ManagedRun, name: str, program: Program) -> dict[str, Any]:
    """Apply your own Pulumi function as a stack of the run, and return the function's outputs.

    `program(context)` declares resources and returns a dict, which may hold Pulumi outputs. The
    stack lasts as long as the run's environment, over all attempts. It is destroyed from its
    state, so the watchdog and `reap` can do that without your code.
    """
    if not (held := run.active):
        return programs.stored_outputs(run.ledger, run.id, name)
    with held.activity.task():
        return programs.apply_program(held, name, program)
