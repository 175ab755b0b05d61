"""The one rule by which the watchdog, `reap`, `cancel` and `down` end what no flow holds."""

import math
import time
from dataclasses import dataclass

from .closing import rescue
from .holders import holds
from .lease import HeldError, Lease
from .ledger import Ledger
from .records import EnvironmentRow, RunRow
from .run import Run


@dataclass(frozen=True)
class Duty:
    why: str
    wait: float = 0
    """Seconds until a guard should act. Infinite when there is nothing to do."""
    held: bool = False


def duty(environment: EnvironmentRow, run: RunRow, now: float) -> Duty:
    if environment.state == "ended":
        return Duty("it has ended", math.inf)
    if holds(environment.holder, environment.heartbeat_at, now):
        return Duty("a live process holds it", math.inf, held=True)
    if environment.state == "ending" or run.phase == "tidying":
        return Duty("its teardown did not finish")
    if run.phase == "working" and run.cancel_asked:
        return Duty("it was cancelled")
    if run.phase == "working":
        return Duty("its flow is gone", max(environment.heartbeat_at + run.grace - now, 0))
    if environment.expires_at is None:
        return Duty("it is kept for good", math.inf)
    why = "keep_for ends" if run.spec.get("max_cost") is None else "keep_for or max_cost ends"
    return Duty(why, max(environment.expires_at - now, 0))


def read_duty(ledger: Ledger, environment: EnvironmentRow) -> Duty:
    return duty(environment, ledger.run(environment.run_id), ledger.db.now())


def attend(ledger: Ledger, environment_id: str) -> bool:
    """Act if it is time to, and say whether this process did."""
    environment = ledger.environment(environment_id)
    if read_duty(ledger, environment).wait > 0:
        return False
    try:
        run = Run(ledger, Lease.take(ledger, environment), environment.run_id)
    except HeldError:
        return False
    try:
        if run.row.phase == "settled":
            ledger.ask_down(environment_id)
        rescue(run)
    finally:
        run.release()
    return True


def see_through(ledger: Ledger, environment_id: str) -> None:
    """Wait while the holder acts on an intent that was just recorded, or else act on it."""
    while not attend(ledger, environment_id):
        found = read_duty(ledger, ledger.environment(environment_id))
        if not found.held and found.wait > 0:
            return
        time.sleep(0.3)


def cancel(ledger: Ledger, run: RunRow) -> None:
    ledger.ask_cancel(run.id)
    for row in [*ledger.children(run.id), run]:
        if row.phase != "settled":
            see_through(ledger, row.environment)


def down(ledger: Ledger, id_or_name: str) -> str:
    """Destroy a run's environment, and those of a pipeline's steps. Returns the run's id.

    A name means what is kept under it, even if a throwaway run of that name came later.
    """
    kept = ledger.kept_environment(id_or_name)
    run = ledger.find_run(kept.run_id if kept else id_or_name)
    ledger.ask_cancel(run.id)
    for row in [*ledger.children(run.id), run]:
        ledger.ask_down(row.environment)
        ledger.ask_cancel(ledger.environment(row.environment).run_id)
        see_through(ledger, row.environment)
    return ledger.environment(run.environment).run_id
