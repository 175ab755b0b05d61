"""Destroys steps, then checks the cloud's own listing, since Pulumi may miss a resource."""

import contextlib
import json
from collections.abc import Callable, Sequence
from functools import partial

from ...infra.errors import CloudError, TransientError
from ...infra.inventory import Inventory, Resource
from .. import registry
from ..ledger.database import LedgerError
from ..ledger.records import StepRow
from ..ledger.states import StepState
from ..retries import retrying
from .step_store import StepStore, name_prefix


def destroy_step(steps: StepStore, row: StepRow) -> None:
    step = steps.restore(row)
    world = steps.ledger.world
    stack = steps.stack(row.name, step)
    steps.update(row.name, state=StepState.DESTROYING)
    if row.state != StepState.APPLIED:
        known = stack.repair_state(partial(steps.add_unconfirmed, row.name)).ids
        steps.confirm(row.name, known)
        # What the stack does not know of was made last, and may hold the rest in place.
        _delete_listed(steps, row, lambda found: known.get(found.key) != found.id)
    if step.parent_is_gone(world):
        stack.forget()
    else:
        step.before_destroy(row.name, world)
        try:
            stack.destroy()
        except TransientError:
            raise
        except CloudError:
            # A lost passphrase or a broken state must not keep a machine alive.
            _delete_listed(steps, row, lambda _: True)
            if not step.listed or _listed(steps, row):
                raise
            stack.forget()
    if step.machines or not step.listed:
        # A provider takes a lost permission for a finished delete, so the listing decides.
        _delete_listed(steps, row, lambda _: True)
    steps.mark_destroyed(row.name)


def tear_down(steps: StepStore, rows: Sequence[StepRow], *, whole: bool) -> list[str]:
    """Destroy these steps in reverse, and return what may still exist. Empty means clean.

    `rows` may hold steps that are destroyed: the listing covers them too. With `whole`, it also
    covers anything else that carries the environment's label.
    """
    world = steps.ledger.world
    failures: list[str] = []
    blocked = False
    for row in reversed([row for row in rows if row.state != StepState.DESTROYED]):
        step = steps.restore(row)
        if blocked and step.reusable:
            continue  # what failed to go still uses it
        try:
            retrying(world, lambda name=row.name: destroy_step(steps, steps.read(name)))
        except Exception as error:
            failures.append(f"Could not destroy the {step.title} ({row.name}): {error}")
            try:
                # Pulumi, its backend or this worker's disk may be broken while the cloud works.
                _delete_listed(steps, row, lambda _: True)
                if step.listed:
                    with contextlib.suppress(LedgerError):
                        steps.end_charge(row.name)
            except CloudError:
                blocked = True
    return _confirm(steps, rows, whole=whole) + failures + _unconfirmed_notes(steps, rows)


def _confirm(steps: StepStore, rows: Sequence[StepRow], *, whole: bool) -> list[str]:
    """Delete what has outlived its step, and return what the clouds still list."""
    stuck = steps.present()

    def is_ours(found: Resource) -> bool:
        if found.installation not in (None, steps.ledger.installation):
            return False
        if whole:
            prefix = name_prefix(steps.environment_id)
            return found.environment == steps.environment_id or found.named_after(prefix)
        return any(found.named_after(row.name) for row in rows)

    def leftovers(inventory: Inventory) -> list[Resource]:
        left = [found for found in inventory.resources() if is_ours(found)]
        orphans = [f for f in left if not any(f.named_after(row.name) for row in stuck)]
        if not orphans:
            return left
        for found in orphans:
            inventory.delete(found)
            for row in rows:
                steps.confirm(row.name, [found.key])
        return [found for found in inventory.resources() if is_ours(found)]

    used = (scope for row in rows for scope in steps.scopes(steps.restore(row)))
    world, left_over = steps.ledger.world, list[str]()
    for cloud, scope in reversed({(c, json.dumps(s, sort_keys=True)): None for c, s in used}):
        try:
            connect = partial(registry.cloud(cloud, world).inventory, json.loads(scope))
            left = retrying(world, lambda connect=connect: leftovers(connect()))
            left_over += map(str, left)
        except CloudError as error:
            left_over.append(f"Could not confirm that {cloud} {scope} is empty: {error}")
    return left_over


def _unconfirmed_notes(steps: StepStore, rows: Sequence[StepRow]) -> list[str]:
    now = steps.ledger.db.now()
    notes: list[str] = []
    for row in (steps.read(row.name) for row in rows):
        step = steps.restore(row)
        wait = 0 if step.permanent else row.begun_at + step.timeout - now
        notes += [
            f"{kind.rpartition(':')[2]} {name} may yet appear: its create was cut off. "
            f"That is settled in {wait / 60:.0f} min at most."
            for kind, name in row.doubts
            if wait > 0
        ]
    return notes


def unconfirmed_creates(steps: StepStore, rows: Sequence[StepRow]) -> list[str]:
    """Name the creates that were cut off and that no listing can account for."""
    unlisted = (row for row in rows if not steps.restore(row).listed)
    return [f"{kind} {name}" for row in unlisted for kind, name in steps.read(row.name).doubts]


def _listed(steps: StepStore, row: StepRow) -> list[Resource]:
    return [found for found in steps.listing(steps.restore(row)) if found.named_after(row.name)]


def _delete_listed(steps: StepStore, row: StepRow, chosen: Callable[[Resource], bool]) -> None:
    """Delete, without Pulumi, the chosen resources that have the step's name."""
    for inventory in steps.inventories(steps.restore(row)):
        for found in inventory.resources():
            if found.named_after(row.name) and chosen(found):
                inventory.delete(found)
                steps.confirm(row.name, [found.key])
