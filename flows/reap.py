"""The flow that ends what dead runs and expired environments have left."""

from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from prefect import flow, get_run_logger
from prefect.events import emit_event

from ..infra.world import World, open_world
from ..runs.ledger import Ledger
from ..runs.reaper import ReapAction, Reaper, conclude_pass
from ..tasks._support.buttons import cancel_abandoned
from ..tasks._support.notifications import pass_on_waiting, resource
from ..tasks._support.opening import choose_world
from ..tasks._support.quiet_passes import forget_quiet_passes
from ..tasks._support.summary_artifact import renew_summaries
from ..tasks._support.task import as_tasks


class StillBillingError(Exception):
    """The pass could not end something, or confirm that it is gone."""


@flow(
    name="reap",
    flow_run_name=lambda: f"reap at {datetime.now(UTC):%H.%M} UTC",
    persist_result=False,
)
def reap(simulate: bool = False, dry_run: bool = False) -> list[dict[str, Any]]:
    """End dead runs and expired environments, real and simulated, and scan by label.

    Args:
        simulate: Scan the simulator, not the clouds. The other is scanned if it has open runs.
        dry_run: Only say what would be done.
    """
    own = choose_world(simulate)
    found: list[dict[str, Any]] = []
    pending: list[str] = []
    for world in (open_world(False), open_world(True)):
        entries = _reap(world, dry_run, always=world.simulated == own.simulated)
        for entry in entries:
            get_run_logger().info("%s: %s (%s)", entry.subject, entry.action, entry.why)
        found += [asdict(entry) | {"simulated": world.simulated} for entry in entries]
        if left := [f"{e.subject}: {e.why}" for e in entries if e.action == "pending"]:
            emit_event("ebbtide.cleanup-pending", resource(world, None), payload={"standing": left})
            pending += left
    if not dry_run and all(entry["action"] == "left" for entry in found):
        forget_quiet_passes()
    if pending:
        raise StillBillingError("\n".join(pending))
    return found


def _reap(world: World, dry_run: bool, *, always: bool) -> list[ReapAction]:
    """Reap the real or the simulated world.

    Unless `always`, it is scanned only while it has open environments, because a scan calls the
    clouds or starts the simulator.
    """
    title = "reap simulated" if world.simulated else "reap real"
    if not always and not world.has_ledger:
        return []
    try:
        ledger, entries = Ledger(world), list[ReapAction]()
        if not dry_run:
            cancel_abandoned(ledger)
        if always or ledger.open_environments():
            entries = as_tasks(world)(title, Reaper(ledger, dry_run).reap).entries
        elif not dry_run:
            conclude_pass(ledger)
        if not dry_run:
            renew_summaries(ledger)
            pass_on_waiting(ledger)
        return entries
    except Exception as error:  # the other world must still be reaped
        return [ReapAction(title, "pending", f"{type(error).__name__}: {error}")]
