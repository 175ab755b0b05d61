"""`reap`: ends what is due by the ledger, then sweeps the clouds by label."""

import contextlib
import math
from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from pydantic import ValidationError

from ..infra.errors import CloudError
from ..infra.inventory import Inventory, Resource
from ..spec.loading.config import current_team
from . import registry
from .environment import networks, orphans
from .environment.scaling import apply_floor
from .guard import clean_up_if_due, read_decision
from .ledger import installations, reserve, team_budget
from .ledger.database import LedgerError
from .ledger.installations import Installation
from .ledger.lease import Lease, LeaseHeldError
from .ledger.queries import LEDGER_REPLACED, Ledger
from .ledger.records import EnvironmentRow
from .ledger.schema import environments
from .ledger.spend import DAY
from .ledger.states import Cleanup, EnvironmentState
from .lifecycle.retention import recount
from .pruning import prune
from .reporting import concerns, outbox
from .reporting.billing import read_billing
from .reporting.notifications import notify, send_waiting
from .retries import retrying

Action = Literal["ended", "deleted", "would end", "would delete", "left", "pending"]


@dataclass(frozen=True)
class ReapAction:
    subject: str
    action: Action
    why: str
    installation: str | None = None
    """Whose resource it is, if another installation's."""


def conclude_pass(ledger: Ledger) -> None:
    """Record a reaper's pass, notify of what needs a person, and apply `keep_history`."""
    ledger.note_reaping()
    team = current_team()
    concerns.report_budgets(ledger, team_budget.balances(ledger, team.budgets))
    concerns.report_environments(ledger, read_billing(ledger))
    outbox.drop_stale(ledger)
    send_waiting(ledger)
    if team.keep_history and team.keep_history.seconds < math.inf:
        prune(ledger, team.keep_history.seconds)


@dataclass
class Reaper:
    ledger: Ledger
    dry_run: bool = False
    entries: list[ReapAction] = field(default_factory=list[ReapAction])

    @property
    def pending(self) -> bool:
        """Whether something that should be gone may still be billing."""
        return any(entry.action == "pending" for entry in self.entries)

    def reap(self) -> "Reaper":
        self.ledger.save_installation()
        for environment in self.ledger.open_environments():
            try:
                self._clean_up(environment)
            except LedgerError as error:
                self._add(environment.id, "pending", str(error))
            except Exception as error:  # one broken environment must not stop the pass
                self._add(environment.id, "pending", f"{type(error).__name__}: {error}")
        swept = len(self.entries)
        for cloud, scope in self.ledger.scopes():
            try:
                self.sweep(registry.cloud(cloud, self.ledger.world).inventory(scope))
            except (CloudError, LedgerError) as error:
                self._add(f"{cloud} {' '.join(scope.values())}", "pending", str(error))
        for lost in self.ledger.lost_installations():
            self._report_lost(lost)
        if not self.dry_run:
            with contextlib.suppress(LedgerError):  # the entries already show what it blocked
                self.ledger.db.require_writable()
                self._report_sweep(swept)
                conclude_pass(self.ledger)
            reserve.set_aside(self.ledger.world.root)
        return self

    def _report_sweep(self, first: int) -> None:
        """Notify, once a day, of the pending entries from index `first` on. No run reports them."""
        today = self.ledger.db.now() // DAY
        for entry in self.entries[first:]:
            if entry.action == "pending":
                title = f"{entry.subject} may still be billing"
                occasion = f"{entry.subject} {today}"
                notify(
                    self.ledger, "cleanup_pending", occasion, entry.why, title=title, as_event=False
                )

    def _report_lost(self, lost: Installation) -> None:
        world = self.ledger.world
        found = orphans.survey(
            world, lost.scopes, orphans.of_installations([lost.id]), delete=False
        )
        if not found.is_empty:
            left = "; ".join([*map(str, found.left), *found.errors])
            why = f"{LEDGER_REPLACED} Left: {left}"
            self.entries.append(ReapAction(f"installation {lost.id}", "pending", why, lost.id))
        elif not self.dry_run:
            installations.forget(world, lost.id)

    def _clean_up(self, environment: EnvironmentRow) -> None:
        caveat = ""
        if not self.dry_run and read_decision(self.ledger, environment).wait > 0:
            try:
                self.ledger.db.require_writable()
                recount(self.ledger, environment)
            except (CloudError, LedgerError, ValidationError) as error:
                caveat = f"; its machines could not be counted: {error}"
        found = read_decision(self.ledger, self.ledger.environment(environment.id))
        if found.wait == 0 and self.dry_run:
            self._add(environment.id, "would end", found.why)
        elif not self.dry_run and clean_up_if_due(self.ledger, environment.id):
            run = self.ledger.run(environment.run_id)
            if run.cleanup == Cleanup.PENDING:
                self._add(environment.id, "pending", "\n".join(run.standing))
            else:
                self._add(environment.id, "ended", f"{found.why}: {run.outcome}, {run.cleanup}")
        else:
            found = read_decision(self.ledger, self.ledger.environment(environment.id))
            later = f"; due in {found.wait:.0f} s" if found.wait < math.inf else ""
            later = later if found.wait else "; due once its job has ended"
            self._add(environment.id, "left", found.why + later + caveat)
            if not self.dry_run:
                apply_floor(self.ledger, environment.id)

    def sweep(self, inventory: Inventory) -> None:
        """Delete our resources in this listing that have expired, or that nothing uses."""
        groups: dict[str | None, list[Resource]] = defaultdict(list)
        for found in retrying(self.ledger.world, inventory.resources):
            if found.installation == self.ledger.installation:
                groups[found.environment].append(found)
            else:
                whose = "another installation's" if found.installation else "it has no label"
                self.entries.append(ReapAction(str(found), "left", whose, found.installation))
        for environment_id, resources in groups.items():
            known = self.ledger.environments(environments.c.id == environment_id)
            if network := networks.by_id(self.ledger, environment_id):
                self._sweep_network(inventory, resources, network)
            elif not known:
                self._sweep_unknown(inventory, resources)
            elif known[0].state == EnvironmentState.ENDED:
                self._sweep_ended(inventory, resources, known[0])

    def _sweep_unknown(self, inventory: Inventory, resources: list[Resource]) -> None:
        now = self.ledger.db.now()
        for found in resources:
            if found.expires_at is not None and found.expires_at < now:
                self._delete(inventory, found, "the ledger does not know it, and it has expired")
            else:
                self._add(str(found), "left", "the ledger does not know it, and it has not expired")

    def _sweep_network(
        self, inventory: Inventory, resources: list[Resource], network: networks.Network
    ) -> None:
        if networks.users(self.ledger, network.id):
            return
        if self.dry_run or networks.close_if_unused(self.ledger, network):
            for found in resources:
                self._delete(inventory, found, f"no run uses {network.id}")

    def _sweep_ended(
        self, inventory: Inventory, resources: list[Resource], environment: EnvironmentRow
    ) -> None:
        try:
            # Under the lease, since a resume may bring an ended environment back.
            lease = None if self.dry_run else Lease.take(self.ledger, environment)
        except LeaseHeldError:
            return
        try:
            for found in resources:
                self._delete(inventory, found, f"{environment.id} has ended")
        finally:
            if lease:
                lease.release()

    def _delete(self, inventory: Inventory, found: Resource, why: str) -> None:
        try:
            if not self.dry_run:
                retrying(self.ledger.world, partial(inventory.delete, found))
            self._add(str(found), "would delete" if self.dry_run else "deleted", why)
        except CloudError as error:
            self._add(str(found), "pending", f"{why}, but it could not be deleted: {error}")

    def _add(self, subject: str, action: Action, why: str) -> None:
        self.entries.append(ReapAction(subject, action, why))
