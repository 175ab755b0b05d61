"""Decides when a run that no flow holds is ended, for the watchdog, `reap`, `cancel` and `down`."""

import math
import time
from dataclasses import dataclass, replace

from ..infra.local.polling import poll_until
from ..spec.errors import SpecError
from .ledger import Ledger, budget
from .ledger.database import LedgerError
from .ledger.heartbeat import HEARTBEAT_SECONDS, holds, is_asleep
from .ledger.lease import Lease, LeaseHeldError, NoLease
from .ledger.records import EnvironmentRow, RunRow
from .ledger.schema import runs
from .ledger.states import Cleanup, EnvironmentState, Outcome, Phase
from .lifecycle import budgets
from .lifecycle.finalize import finalize_orphaned, is_job_running
from .lifecycle.run import Run
from .unrecorded import end_unrecorded

_WAKING_SECONDS = 2 * HEARTBEAT_SECONDS


@dataclass(frozen=True)
class CleanupDecision:
    why: str
    wait: float = 0
    """Seconds until a guard should act. Infinite when there is nothing to do."""
    held: bool = False


def decide_cleanup(environment: EnvironmentRow, run: RunRow, now: float) -> CleanupDecision:
    if environment.state == EnvironmentState.ENDED:
        return CleanupDecision("it has ended", math.inf)
    if holds(environment.holder, environment.heartbeat_at, now):
        return CleanupDecision("a live process holds it", math.inf, held=True)
    if environment.state == EnvironmentState.ENDING or run.phase == Phase.CLEANING_UP:
        return CleanupDecision("its teardown did not finish")
    if run.phase == Phase.WORKING and run.cancel_asked:
        return CleanupDecision("it was cancelled")
    if run.phase == Phase.WORKING:
        asleep = is_asleep(environment.holder, environment.heartbeat_at, now)
        why = "its flow is suspended" if asleep else "its flow is gone"
        return CleanupDecision(why, max(environment.heartbeat_at + run.grace - now, 0))
    if environment.expires_at is None:
        return CleanupDecision("it is kept for good", math.inf)
    why = "keep_for ends" if run.spec.get("max_cost") is None else "keep_for or max_cost ends"
    return CleanupDecision(why, max(environment.expires_at - now, 0))


def read_decision(ledger: Ledger, environment: EnvironmentRow) -> CleanupDecision:
    run = ledger.run(environment.run_id)
    found = decide_cleanup(environment, run, ledger.db.now())
    # Budgets shorten `grace`, but not that of an interrupted run, whose results are unsaved.
    if run.outcome == Outcome.RUNNING and not found.held:
        paid = min(budget.seconds_reserved(ledger, run), budgets.seconds_left(ledger, run))
        return replace(found, wait=min(found.wait, paid))
    return found


def clean_up_if_due(ledger: Ledger, environment_id: str) -> bool:
    """Clean up if that is due, and say whether this process did."""
    environment = ledger.environment(environment_id)
    if read_decision(ledger, environment).wait > 0 or _is_spared(ledger, environment):
        return False
    try:
        ledger.db.require_writable()
        return _take_over(ledger, environment)
    except LedgerError as error:
        raise LedgerError(f"{error}\n{end_unrecorded(ledger, environment)}") from error


def _take_over(ledger: Ledger, environment: EnvironmentRow) -> bool:
    try:
        run = Run(ledger, Lease.take(ledger, environment), environment.run_id)
    except LeaseHeldError:
        return False
    try:
        if run.row.phase == Phase.SETTLED:
            ledger.ask_down(environment.id)
        finalize_orphaned(run)
    finally:
        run.release()
    return True


def _is_spared(ledger: Ledger, seen: EnvironmentRow) -> bool:
    """Whether a suspended flow keeps its run: it wakes in a moment, or its job still runs."""
    if not is_asleep(seen.holder, seen.heartbeat_at, ledger.db.now()):
        return False

    def has_woken() -> bool:
        return ledger.environment(seen.id).heartbeat_at != seen.heartbeat_at

    if poll_until(has_woken, every=0.2, timeout=_WAKING_SECONDS):
        return True
    run = Run(ledger, NoLease(ledger, seen.id), seen.run_id)
    run.finalizing = True
    wanted = seen.state == EnvironmentState.LIVE and run.is_active and not run.row.cancel_asked
    return wanted and is_job_running(run)


def wait_for_cleanup(ledger: Ledger, environment_id: str) -> None:
    """Wait for the lease's holder to carry out a cancel or a teardown, or else do it here."""
    while not clean_up_if_due(ledger, environment_id):
        found = read_decision(ledger, ledger.environment(environment_id))
        if not found.held and found.wait > 0:
            return
        time.sleep(0.3)


def cancel(ledger: Ledger, id_or_name: str) -> str:
    """Stop a run, and a group's members, and wait for the cleanup. Returns the run's id."""
    (run,) = runs_to_cancel(ledger, id_or_name)
    family = [row for row in _family(ledger, run) if row.phase != Phase.SETTLED]
    _require_ledger(ledger, family, whole=False)
    ledger.ask_cancel(run.id)
    for row in _family(ledger, run):
        if row.phase != Phase.SETTLED:
            wait_for_cleanup(ledger, row.environment)
    return run.id


def down(ledger: Ledger, id_or_name: str) -> str:
    """Destroy a run's environment, and those of a group's members. Returns the run's id."""
    (run,) = runs_to_down(ledger, id_or_name)
    _require_ledger(ledger, _family(ledger, run), whole=True)
    ledger.ask_cancel(run.id)
    for row in _family(ledger, run):
        ledger.ask_down(row.environment)
        ledger.ask_cancel(ledger.environment(row.environment).run_id)
        wait_for_cleanup(ledger, row.environment)
    return run.id if run.cleanup == Cleanup.CLEAN else ledger.environment(run.environment).run_id


def _family(ledger: Ledger, run: RunRow) -> list[RunRow]:
    """Return the run and its members, innermost first.

    Those that are cleaned up are left out, since another run may have their environment by now.
    """
    family = [*ledger.descendants(run.id)[::-1], run]
    return [row for row in family if row.cleanup != Cleanup.CLEAN or _is_ending(ledger, row)]


def _is_ending(ledger: Ledger, row: RunRow) -> bool:
    environment = ledger.environment(row.environment)
    return environment.run_id == row.id and environment.state != EnvironmentState.ENDED


def runs_to_cancel(ledger: Ledger, id_or_name: str, every: bool = False) -> list[RunRow]:
    """Return the run with that id, or the one unsettled run of that name, or `every` such run."""
    unsettled = ledger.runs(runs.c.name == id_or_name, runs.c.phase != Phase.SETTLED)
    return _choose(unsettled, id_or_name, every) or [ledger.find_run(id_or_name)]


def runs_to_down(ledger: Ledger, id_or_name: str, every: bool = False) -> list[RunRow]:
    """As `runs_to_cancel`, but a name means an environment that exists, whatever has run since."""
    existing = [found for found in ledger.open_environments() if found.name == id_or_name]
    latest = [ledger.run(found.run_id) for found in existing]
    return _choose(latest, id_or_name, every) or [ledger.find_run(id_or_name)]


def _choose(live: list[RunRow], name: str, every: bool) -> list[RunRow]:
    """Refuse several live runs, unless `every` is meant. A group's members are not counted."""
    ids = {row.id for row in live}
    live = [row for row in live if row.parent not in ids]
    if len(live) > 1 and not every:
        listed = "".join(f"\n  {row.id} ({row.outcome})" for row in live)
        raise SpecError(
            f"{len(live)} live runs are named {name}, so none was ended. "
            f"Add --all, or use their ids:{listed}"
        )
    return live


def _require_ledger(ledger: Ledger, rows: list[RunRow], *, whole: bool) -> None:
    """If the ledger cannot record the intent, delete the runs' machines all the same, and raise."""
    try:
        ledger.db.require_writable()
    except LedgerError as error:
        environments = [ledger.environment(row.environment) for row in rows]
        reports = [end_unrecorded(ledger, each, whole=whole) for each in environments]
        raise LedgerError("\n".join([str(error), *reports])) from error


# Watchdogs that an earlier release started import these two names.
attend, read_duty = clean_up_if_due, read_decision
