"""One environment's steps in the ledger, and their stacks and listings."""

import json
import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import sqlalchemy as sql

from ...infra.errors import classify
from ...infra.inventory import Inventory, Key, Resource
from ...infra.program import ProgramStep
from ...infra.step import Scope, Step, UnknownStep
from .. import registry
from ..ledger import Ledger, reserve
from ..ledger.installations import CloudScope
from ..ledger.lease import Fence
from ..ledger.records import StepRow
from ..ledger.schema import charges, scopes, steps
from ..ledger.states import StepState, check_transitions

if TYPE_CHECKING:
    from ...infra.engine.stack import Stack


def name_prefix(environment_id: str) -> str:
    """What the names of all of an environment's steps, and so of its resources, start with."""
    name, _, suffix = environment_id.rpartition("-")
    name = re.sub(r"g[o0]{2}g", "gg", name)  # Cloud Storage refuses a bucket named like Google
    return f"ebb-{name[:14].rstrip('-')}-{suffix}"


def scope_text(scope: Scope) -> str:
    """A scope as the ledger stores it."""
    return json.dumps(scope, sort_keys=True)


class StepStore:
    def __init__(self, ledger: Ledger, environment_id: str, fence: Fence) -> None:
        self.ledger = ledger
        self.environment_id = environment_id
        self.fence = fence

    def all(self) -> list[StepRow]:
        return self.ledger.steps(self.environment_id)

    def present(self) -> list[StepRow]:
        return [row for row in self.all() if row.state != StepState.DESTROYED]

    def provisioned(self) -> list[StepRow]:
        """Those present, without users' programs, which belong to no attempt and no place."""
        return [row for row in self.present() if row.kind != ProgramStep.kind]

    def current(self, role: str) -> StepRow | None:
        """The step in that role. While a new generation is being applied, that is the new one."""
        rows = [row for row in self.present() if row.role == role and not row.superseded]
        return min(rows, key=lambda row: row.state == StepState.APPLIED, default=None)

    def restore(self, row: StepRow, fields: dict[str, Any] | None = None) -> Step[Any]:
        if row.cloud in registry.CLOUDS:
            registry.cloud(row.cloud, self.ledger.world)  # importing a cloud registers its steps
        return Step.restore(row.kind, fields or row.fields)

    def stack(self, name: str, step: Step[Any], check: Callable[[], None] | None = None) -> "Stack":
        from ...infra.engine.stack import Stack

        def fenced() -> None:
            reserve.release_if_needed(self.ledger.world.root)
            self.fence.check()
            if check:
                check()

        world = self.ledger.world
        rules = registry.cloud(step.cloud, world).rules if step.cloud in registry.CLOUDS else ()
        reserve.release_if_needed(world.root)  # opening a stack writes its folder
        return Stack(world, name, step, lambda text: classify(text, rules), fenced)

    def scopes(self, step: Step[Any]) -> list[CloudScope]:
        """Where the step's resources are listed. An unknown step's may be anywhere on its cloud."""
        if isinstance(step, UnknownStep):
            return [used for used in self.ledger.scopes() if used[0] == step.cloud]
        return [(step.cloud, step.scope)] if step.listed else []

    def inventories(self, step: Step[Any]) -> list[Inventory]:
        known = (used for used in self.scopes(step) if used[0] in registry.CLOUDS)
        return [registry.cloud(name, self.ledger.world).inventory(scope) for name, scope in known]

    def listing(self, step: Step[Any]) -> list[Resource]:
        return [found for inventory in self.inventories(step) for found in inventory.resources()]

    def add(self, step: Step[Any], run_id: str, succeeds: StepRow | None = None) -> StepRow:
        """Record a step before anything of it exists."""
        earlier = self.all()
        if all(self.restore(row).scope != step.scope for row in earlier if row.cloud == step.cloud):
            # Where nothing can be listed, nothing could ever be confirmed gone.
            self.listing(step)
        count = len(earlier) + 1
        name = f"{name_prefix(self.environment_id)}-{count}"
        used = [
            self.ledger.db.insert(scopes)
            .values(cloud=cloud, scope=scope_text(scope))
            .on_conflict_do_nothing()
            for cloud, scope in self.scopes(step)
        ]
        record = steps.insert().values(
            name=name,
            environment=self.environment_id,
            # A new generation takes the old one's place in the order of teardown.
            number=succeeds.number if succeeds else count,
            run_id=run_id,
            cloud=step.cloud,
            kind=step.kind,
            role=step.role,
            state=StepState.APPLYING,
            fields=step.model_dump(mode="json"),
            superseded=False,
            doubts=[],
            begun_at=self.ledger.db.clock,
        )
        self.fence.write(*used, record)
        self.ledger.save_installation()
        return self.read(name)

    def read(self, name: str) -> StepRow:
        return next(row for row in self.all() if row.name == name)

    def update(self, name: str, **values: Any) -> None:
        check_transitions(self.read(name), values)
        self.fence.write(steps.update().where(steps.c.name == name).values(values))

    def mark_applied(self, row: StepRow, outputs: dict[str, Any]) -> None:
        """Record the step as applied. It supersedes any earlier generation, keeping its owner."""
        peers = (other for other in self.present() if other.role == row.role)
        older = next((p for p in peers if p.name != row.name and not p.superseded), None)
        done = {"state": StepState.APPLIED, "outputs": outputs, "previous": None, "doubts": []}
        changes = []
        if older:
            done["run_id"] = older.run_id
            changes.append(steps.update().where(steps.c.name == older.name).values(superseded=True))
        self.fence.write(*changes, steps.update().where(steps.c.name == row.name).values(done))

    def reinstate(self, old: StepRow, successor: StepRow) -> None:
        """Make the old generation the current one again, in place of its successor."""
        both = steps.c.name.in_([old.name, successor.name])
        swap = steps.update().where(both).values(superseded=steps.c.name == successor.name)
        self.fence.write(swap)

    def hand_to_environment(self) -> None:
        """Clear the steps' owner, so that a resume of this run cannot undo what it has kept."""
        ours = steps.c.environment == self.environment_id
        self.fence.write(steps.update().where(ours).values(run_id=""))

    def add_unconfirmed(self, name: str, keys: Iterable[Key]) -> None:
        """Record creates that were cut off, and whose resources may exist now or later."""
        known = self.read(name).doubts
        self.update(name, doubts=known + [list(key) for key in keys if list(key) not in known])

    def confirm(self, name: str, keys: Iterable[Key]) -> None:
        """Forget these unconfirmed creates, whose resources have been found."""
        found = [list(key) for key in keys]
        known = self.read(name).doubts
        if any(key in found for key in known):
            self.update(name, doubts=[key for key in known if key not in found])

    def charge(
        self, row: StepRow, run_id: str, usd_hour: float | None, machines: int | None
    ) -> None:
        """Charge the step to this run from now on. `machines` None keeps the present number."""
        running = _open_charge(row.name)
        values = {"run_id": run_id, "step": row.name, "cloud": row.cloud, "usd_hour": usd_hour}

        def change(connection: sql.Connection) -> None:
            last, count = connection.execute(charges.select().where(running)).first(), machines
            if count is None:
                count = last.machines if last else self.restore(row).machines
            if last and (last.run_id, last.usd_hour, last.machines) == (run_id, usd_hour, count):
                return
            connection.execute(self._end_of_charge(row.name))
            clock = self.ledger.db.clock
            connection.execute(charges.insert().values(**values, machines=count, started_at=clock))

        self.fence.transact(change)

    def recharge(self, row: StepRow, run_id: str, machines: int | None = None) -> None:
        """Move the step's running charge, if it has one, to this run at the same price."""
        for last in self.ledger.db.rows(charges.select().where(_open_charge(row.name))):
            self.charge(row, run_id, last.usd_hour, machines)

    def recount(self, row: StepRow, machines: int, since: float | None) -> None:
        """Record that this many of the step's machines have billed since then, or since now."""
        running = _open_charge(row.name)
        now = self.ledger.db.now()

        def change(connection: sql.Connection) -> None:
            last = connection.execute(charges.select().where(running)).first()
            if last is None or last.machines == machines:
                return
            at = max(min(since or now, now), last.started_at)
            ours = running & (charges.c.id == last.id)
            if connection.execute(charges.update().where(ours).values(ended_at=at)).rowcount:
                same = {key: value for key, value in last._asdict().items() if key != "id"}
                values = same | {"machines": machines, "started_at": at}
                connection.execute(charges.insert().values(values))

        self.fence.transact(change)

    def refund(self, name: str) -> None:
        """Delete the charges of a step that the cloud refused, and that so never billed."""
        self.fence.write(charges.delete().where(charges.c.step == name))

    def end_charge(self, name: str) -> None:
        self.fence.write(self._end_of_charge(name))

    def mark_destroyed(self, name: str) -> None:
        mark = steps.update().where(steps.c.name == name).values(state=StepState.DESTROYED)
        self.fence.write(mark, self._end_of_charge(name))

    def _end_of_charge(self, name: str) -> sql.Update:
        return charges.update().where(_open_charge(name)).values(ended_at=self.ledger.db.clock)


def _open_charge(step: str) -> sql.ColumnElement[bool]:
    return (charges.c.step == step) & charges.c.ended_at.is_(None)
