"""Ends a run while the ledger can be read but not written, as on a full disk.

Nothing is recorded and Pulumi is not used. A later `reap` finds the machines gone, and brings the
ledger and the stacks up to date.
"""

from collections.abc import Callable
from typing import Any

import sqlalchemy as sql

from .environment import networks, orphans
from .ledger import Ledger
from .ledger.lease import NoLease
from .ledger.records import EnvironmentRow
from .ledger.states import EnvironmentState, Phase
from .lifecycle.finalize import save_results
from .lifecycle.outcomes import disposal
from .lifecycle.run import Run
from .reporting.listeners import Listeners


class _NoWrites(NoLease):
    def transact(self, work: Callable[[sql.Connection], Any]) -> Any:
        return 0


def end_unrecorded(ledger: Ledger, environment: EnvironmentRow, *, whole: bool = False) -> str:
    """Save what results can be saved, then delete through the cloud's API. Returns a report.

    What an earlier run has kept stays, unless it has expired or `whole` is given.
    """
    run = Run(ledger, _NoWrites(ledger, environment.id), environment.run_id)
    run.listeners = Listeners()  # without the one that writes warnings to the ledger
    row, lines = run.row, list[str]()
    if row.phase == Phase.WORKING and (error := save_results(run)):
        lines.append(f"The results of {run.id} could not be saved: {error}")
    teardown = row.spec.get("teardown", "always")
    whole = (
        whole
        or teardown == "always"
        or environment.state == EnvironmentState.ENDING
        or row.phase == Phase.SETTLED
    )
    keeps = row.phase == Phase.CLEANING_UP and disposal(row, teardown) == "keep"
    steps = [step for step in run.steps.all() if whole or (step.run_id == run.id and not keeps)]
    steps = [*networks.sole_steps(run.steps), *steps] if whole else steps
    scopes = [scope for step in steps[::-1] for scope in run.steps.scopes(run.steps.restore(step))]
    select = orphans.of_steps(ledger.installation, [step.name for step in steps])
    found = orphans.survey(ledger.world, scopes, select, delete=True)
    lines += [f"Deleted without the ledger: {each}" for each in found.deleted]
    lines += [*found.errors, *(f"Still there: {each}" for each in found.left)]
    if found.is_empty and whole:
        lines.append(f"The cloud lists nothing of {run.id}.")
    flag = " --simulate" * ledger.world.simulated
    return "\n".join([*lines, f"Run `ebbtide reap{flag}` once the ledger can be written."])
