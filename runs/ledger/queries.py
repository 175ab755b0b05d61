"""Reads the ledger, and makes the few writes that need no lease."""

import json
import secrets
from collections.abc import Collection
from functools import cached_property
from typing import Any, TypeVar

import sqlalchemy as sql

from ...infra.world import World
from ...spec.errors import SpecError
from . import installations
from .database import ORPHANS_HINT, LedgerError, UnreadableLedgerError, connect
from .installations import CloudScope, Installation
from .records import AttemptRow, ChargeRow, EnvironmentRow, RunRow, StepRow
from .schema import attempts, charges, environments, facts, runs, scopes, steps
from .states import EnvironmentState, Phase

RowT = TypeVar("RowT")

LEDGER_REPLACED = f"An earlier ledger here was deleted or replaced. {ORPHANS_HINT}"
_INSTALLATION = "installation"
_ID_CHARACTERS = "23456789bcdfghjkmnpqrstvwxz"  # no vowels, so no words


def new_id(name: str) -> str:
    """An id for a run or a shared network."""
    return f"{name}-{''.join(secrets.choice(_ID_CHARACTERS) for _ in range(6))}"


def select_descendants(run_id: str) -> sql.Select[tuple[str]]:
    """Selects the ids of a group's members, and those of their members."""
    found = sql.select(runs.c.id).where(runs.c.parent == run_id).cte(recursive=True, nesting=True)
    found = found.union_all(sql.select(runs.c.id).where(runs.c.parent == found.c.id))
    return sql.select(found.c.id)


def run_owner(run_id: str) -> str:
    """The owner, in the table `facts`, of what a run reports beyond its own row."""
    return f"run {run_id}"


class Ledger:
    def __init__(self, world: World) -> None:
        self.world = world
        try:
            self.db = connect(world.ledger_url)
        except UnreadableLedgerError:
            raise
        except LedgerError as error:
            if installations.saved(world):
                raise UnreadableLedgerError(f"{error}\n{ORPHANS_HINT}") from error
            raise SpecError(str(error)) from error

    @cached_property
    def installation(self) -> str:
        """The id that tells our resources from those of another ledger in the same project."""
        if (known := self.fact(_INSTALLATION, "id")) is None:
            first = self.db.insert(facts).values(
                owner=_INSTALLATION, key="id", value=f"i{secrets.token_hex(6)}"
            )
            self.db.write(first.on_conflict_do_nothing())
            known = self.fact(_INSTALLATION, "id")
        return known

    def save_installation(self) -> None:
        """Copy the installation's id and scopes to a file, which outlasts the ledger's loss."""
        if used := self.scopes():
            installations.save(self.world, Installation(self.installation, self.db.address, used))

    def lost_installations(self) -> list[Installation]:
        """Return the installations whose ledger, at this same address, was deleted or replaced."""
        own = self.fact(_INSTALLATION, "id")
        saved = installations.saved(self.world)
        return [found for found in saved if found.ledger == self.db.address and found.id != own]

    def fact(self, owner: str, key: str) -> Any:
        query = sql.select(facts.c.value).where(facts.c.owner == owner, facts.c.key == key)
        return next((row.value for row in self.db.rows(query)), None)

    def facts(self, owner: str) -> dict[str, Any]:
        rows = self.db.rows(facts.select().where(facts.c.owner == owner).order_by(facts.c.key))
        return {row.key: row.value for row in rows}

    def run_facts(self, run_ids: Collection[str]) -> dict[str, dict[str, Any]]:
        """The facts of each of these runs, by run id and key."""
        owners = {run_owner(run_id): run_id for run_id in run_ids}
        found: dict[str, dict[str, Any]] = {run_id: {} for run_id in run_ids}
        for row in self.db.rows(facts.select().where(facts.c.owner.in_(owners))):
            found[owners[row.owner]][row.key] = row.value
        return found

    @property
    def reaped_at(self) -> float | None:
        """When `reap` last ran."""
        return self.fact(_INSTALLATION, "reaped_at")

    def note_reaping(self) -> None:
        self.db.write(self.db.fact_update(_INSTALLATION, "reaped_at", self.db.now()))

    def scopes(self) -> list[CloudScope]:
        """Every project and region ever used, with its cloud."""
        return [(row.cloud, json.loads(row.scope)) for row in self.db.rows(scopes.select())]

    def environment(self, environment_id: str) -> EnvironmentRow:
        return self.environments(environments.c.id == environment_id)[0]

    def environments(self, *where: sql.ColumnElement[bool]) -> list[EnvironmentRow]:
        return self._all(EnvironmentRow, environments.select().where(*where))

    def open_environments(self) -> list[EnvironmentRow]:
        return self.environments(
            environments.c.state.in_([EnvironmentState.LIVE, EnvironmentState.ENDING])
        )

    def kept_environment(self, name: str) -> EnvironmentRow | None:
        return next(iter(self.environments(environments.c.slot == name)), None)

    def steps(self, environment_id: str) -> list[StepRow]:
        """Return the environment's steps in the order of their creation, destroyed ones too."""
        query = steps.select().where(steps.c.environment == environment_id)
        return self._all(StepRow, query.order_by(steps.c.number))

    def run(self, run_id: str) -> RunRow:
        return self.runs(runs.c.id == run_id)[0]

    def runs(self, *where: sql.ColumnElement[bool], limit: int | None = None) -> list[RunRow]:
        """Return the runs that match, newest first."""
        query = runs.select().where(*where).order_by(runs.c.created_at.desc()).limit(limit)
        return self._all(RunRow, query)

    def newest_outermost(self, limit: int) -> list[RunRow]:
        """The newest runs that are in no group."""
        # As an expression, so that the index of `created_at` is used and not that of `parent`.
        return self.runs(sql.func.coalesce(runs.c.parent, "") == "", limit=limit)

    def find_run(self, id_or_name: str) -> RunRow:
        """Return the run with that id, or else the newest of that name. Raises SpecError."""
        found = self.runs(runs.c.id == id_or_name) or self.runs(runs.c.name == id_or_name, limit=1)
        if not found:
            simulated = self.world.simulated
            hint = "Drop --simulate for a real" if simulated else "Add --simulate for a simulated"
            lost = f"\n{LEDGER_REPLACED}" if self.lost_installations() else ""
            raise SpecError(
                f"No run has the id or name {id_or_name!r}. `ebbtide status` lists them. "
                f"{hint} one.{lost}"
            )
        # A sweep may have the name of its trials' spec.
        return [found[0], *(a for a in self.ancestors(found[0]) if a.name == id_or_name)][-1]

    def run_with_key(self, key: str) -> RunRow | None:
        return next(iter(self.runs(runs.c.key == key, limit=1)), None)

    def children(self, *run_ids: str) -> list[RunRow]:
        """The members of these groups, oldest first."""
        return self.runs(runs.c.parent.in_(run_ids))[::-1]

    def descendants(self, run_id: str) -> list[RunRow]:
        """A group's members and their members, oldest first."""
        return self.runs(runs.c.id.in_(select_descendants(run_id)))[::-1]

    def descendant_ids(self, run_id: str) -> list[str]:
        return [row.id for row in self.db.rows(select_descendants(run_id))]

    def ancestors(self, row: RunRow) -> list[RunRow]:
        """The groups that the run is in, innermost first."""
        parent = self.run(row.parent) if row.parent else None
        return [parent, *self.ancestors(parent)] if parent else []

    def attempts(self, *run_ids: str) -> list[AttemptRow]:
        query = attempts.select().where(attempts.c.run_id.in_(run_ids))
        return self._all(AttemptRow, query.order_by(attempts.c.started_at, attempts.c.number))

    def charges(self, run_ids: Collection[str]) -> list[ChargeRow]:
        return self._all(ChargeRow, charges.select().where(charges.c.run_id.in_(run_ids)))

    def open_charges(self, environment_id: str) -> list[ChargeRow]:
        """What the environment bills now, whichever run pays."""
        names = sql.select(steps.c.name).where(steps.c.environment == environment_id)
        billing = charges.c.step.in_(names) & charges.c.ended_at.is_(None)
        return self._all(ChargeRow, charges.select().where(billing))

    def forget_scopes(self, name: str) -> int:
        """Stop scanning a project, compartment or workspace. Returns how many scopes that was."""
        found = [r for r in self.db.rows(scopes.select()) if name in json.loads(r.scope).values()]
        for row in found:
            same = (scopes.c.cloud == row.cloud) & (scopes.c.scope == row.scope)
            self.db.write(scopes.delete().where(same))
        return len(found)

    def cancel_asked(self, run_id: str) -> bool:
        return self.db.rows(sql.select(runs.c.cancel_asked).where(runs.c.id == run_id))[0][0]

    def ask_down(self, environment_id: str) -> None:
        """Mark the environment for teardown. Its name is free for a new environment at once."""
        live = (environments.c.id == environment_id) & (
            environments.c.state == EnvironmentState.LIVE
        )
        self.db.write(
            environments.update().where(live).values(state=EnvironmentState.ENDING, slot=None)
        )

    def ask_cancel(self, run_id: str) -> None:
        """Mark the run, and a group's members, as cancelled. The lease's holder acts on that."""
        ours = (runs.c.id == run_id) | runs.c.id.in_(select_descendants(run_id))
        working = runs.update().where(ours, runs.c.phase == Phase.WORKING)
        self.db.write(working.values(cancel_asked=True))

    def _all(self, kind: type[RowT], query: sql.Executable) -> list[RowT]:
        return [kind(**row._asdict()) for row in self.db.rows(query)]
