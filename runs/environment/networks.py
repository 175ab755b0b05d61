"""The networks that environments share: one in each scope, for as long as anyone uses it.

Every change is made under the scope's lock. An environment is recorded as a user before the
network is created, and stays one until the network is another's to delete or is confirmed gone.
So whoever finishes that environment's cleanup finishes the network's too.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import sqlalchemy as sql

from ...infra.errors import CloudError, TransientError
from ...infra.inventory import ownership
from ...infra.step import OutputsT, SharedStep
from ..ledger import Ledger
from ..ledger.lease import NoLease
from ..ledger.locks import locked
from ..ledger.queries import new_id
from ..ledger.records import StepRow
from ..ledger.schema import environments, network_users, networks
from ..ledger.states import EnvironmentState, StepState
from .step_store import StepStore, scope_text
from .teardown import tear_down

T = TypeVar("T")


class Network(NamedTuple):
    id: str
    cloud: str
    scope: str
    joinable: bool


class _LockFence(NoLease):
    """Lets a network's record be written only while its scope's lock is ours."""

    def __init__(self, ledger: Ledger, network_id: str, renewal: sql.Update) -> None:
        super().__init__(ledger, network_id)
        self._renewal = renewal

    def transact(self, work: Callable[[sql.Connection], T]) -> T:
        def fenced(connection: sql.Connection) -> T:
            if not connection.execute(self._renewal).rowcount:
                raise TransientError("Another process has taken the shared network over.")
            return work(connection)

        return super().transact(fenced)

    def check(self) -> None:
        self.transact(lambda _: None)


@contextlib.contextmanager
def joining(
    steps: StepStore, run_id: str, wanted: SharedStep[OutputsT], check: Callable[[], None]
) -> Iterator[tuple[StepStore, SharedStep[OutputsT]]]:
    """Record the environment as a user, and yield the network's steps and the step to apply."""
    ledger, scope = steps.ledger, scope_text(wanted.scope)
    with locked(ledger.db, _lock_name(wanted.cloud, scope), check) as renewal:
        network = find(steps, wanted)
        if network and network not in used_by(steps) and _has_vanished(ledger, network):
            steps.fence.write(_closing(network))
            network = None
        if network is None:
            steps.listing(wanted)  # where nothing can be listed, nothing could be confirmed gone
            network = Network(new_id("network"), wanted.cloud, scope, True)
        # A group holds the network between one of its runs and the next.
        groups = [row.environment for row in ledger.ancestors(ledger.run(run_id))]
        steps.fence.write(
            ledger.db.insert(networks).values(network._asdict()).on_conflict_do_nothing(),
            *(
                ledger.db.insert(network_users)
                .values(network=network.id, environment=user)
                .on_conflict_do_nothing()
                for user in [steps.environment_id, *groups]
            ),
        )
        store = StepStore(ledger, network.id, _LockFence(ledger, network.id, renewal))
        whole = covering(store, wanted)
        store.fence.write(ledger.db.fact_update(_fact_owner(store), "failed", False))
        try:
            yield store, whole
        except CloudError:
            store.fence.write(ledger.db.fact_update(_fact_owner(store), "failed", True))
            raise


def find(steps: StepStore, wanted: SharedStep[Any]) -> Network | None:
    """The network that the environment uses in the step's scope, or else would join."""
    there = (networks.c.cloud == wanted.cloud) & (networks.c.scope == scope_text(wanted.scope))
    # A network that was closed under an environment's machines goes on serving them.
    has_steps = any(row.cloud == wanted.cloud for row in steps.provisioned())
    own = _select(steps.ledger, there, _is_used_by(steps)) if has_steps else []
    return next(iter(own or _select(steps.ledger, there, networks.c.joinable)), None)


def covering(network: StepStore, wanted: SharedStep[OutputsT]) -> SharedStep[OutputsT]:
    """The network's step, extended by `wanted`.

    A change that failed is left out, so a region that the cloud has refused one run is not asked
    for by the next. One that was cut off is completed, since its subnet may hold an address range.
    """
    row, failed = network.current(wanted.role), network.ledger.fact(_fact_owner(network), "failed")
    kept = (StepState.APPLIED,) if failed else (StepState.APPLIED, StepState.APPLYING)
    fields = row and (row.fields if row.state in kept else row.previous)
    if row and fields and isinstance(working := network.restore(row, fields), type(wanted)):
        return working.extended(wanted)
    return wanted.owned_by(ownership(network.ledger.installation, network.environment_id, None))


def steps_of(ledger: Ledger, network_id: str) -> StepStore:
    """A network's steps, to read."""
    return StepStore(ledger, network_id, NoLease(ledger, network_id))


def used_by(steps: StepStore) -> list[Network]:
    return _select(steps.ledger, _is_used_by(steps))


def unneeded(steps: StepStore) -> list[Network]:
    """The environment's networks in whose scope none of its steps is left."""
    restored = (steps.restore(row) for row in steps.provisioned())
    needed = {(step.cloud, scope_text(step.scope)) for step in restored}
    return [found for found in used_by(steps) if (found.cloud, found.scope) not in needed]


def leave(steps: StepStore, network: Network) -> list[str]:
    """Stop using the network, and delete it if no one else does. Returns what may still exist."""
    ledger = steps.ledger
    with locked(ledger.db, _lock_name(network.cloud, network.scope)) as renewal:
        fence = _LockFence(ledger, network.id, renewal)
        ours = network_users.c.environment == steps.environment_id
        if users(ledger, network.id) <= {steps.environment_id}:
            steps.fence.check()
            fence.write(_closing(network))
            store = StepStore(ledger, network.id, fence)
            if left := tear_down(store, store.all(), whole=True):
                return left
        fence.write(network_users.delete().where(network_users.c.network == network.id, ours))
    return []


def users(ledger: Ledger, network_id: str) -> set[str]:
    """The environments that use the network. A group may have ended as it was being added."""
    query = (
        sql.select(network_users.c.environment)
        .join(environments, environments.c.id == network_users.c.environment)
        .where(network_users.c.network == network_id)
        .where(environments.c.state != EnvironmentState.ENDED)
    )
    return {row.environment for row in ledger.db.rows(query)}


def by_id(ledger: Ledger, id: str | None) -> Network | None:
    return next(iter(_select(ledger, networks.c.id == id)), None)


def close_if_unused(ledger: Ledger, network: Network) -> bool:
    """Keep anyone from joining a network that no one uses, and say whether it is such a one."""
    with locked(ledger.db, _lock_name(network.cloud, network.scope)):
        return not users(ledger, network.id) and bool(ledger.db.write(_closing(network)))


def sole_steps(steps: StepStore) -> list[StepRow]:
    """The steps of the networks that only this environment uses."""
    ledger = steps.ledger
    sole = (n for n in used_by(steps) if users(ledger, n.id) <= {steps.environment_id})
    return [row for network in sole for row in ledger.steps(network.id)]


def _has_vanished(ledger: Ledger, network: Network) -> bool:
    """Whether it was deleted without the ledger: by hand, or while the disk was full."""
    store = steps_of(ledger, network.id)
    applied = [row for row in store.present() if row.state == StepState.APPLIED]
    return any(
        not any(found.named_after(row.name) for found in store.listing(store.restore(row)))
        for row in applied
    )


def _is_used_by(steps: StepStore) -> sql.ColumnElement[bool]:
    ours = network_users.c.environment == steps.environment_id
    return networks.c.id.in_(sql.select(network_users.c.network).where(ours))


def _closing(network: Network) -> sql.Update:
    return networks.update().where(networks.c.id == network.id).values(joinable=False)


def _select(ledger: Ledger, *where: sql.ColumnElement[bool]) -> list[Network]:
    query = networks.select().where(*where).order_by(networks.c.joinable.desc())
    return [Network(*row) for row in ledger.db.rows(query)]


def _fact_owner(network: StepStore) -> str:
    return f"network {network.environment_id}"


def _lock_name(cloud: str, scope: str) -> str:
    return f"network {cloud} {scope}"
