"""Raises an autoscaler's floor, its minimum size, to the highest demand that has not expired."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import sqlalchemy as sql

from ...infra.errors import CloudError
from ...infra.request import LaunchRequest
from ...spec.errors import SpecError
from .. import registry
from ..ledger import Ledger
from ..ledger.heartbeat import Heartbeat
from ..ledger.locks import locked
from ..ledger.records import GROUP_KINDS, EnvironmentRow
from ..ledger.schema import demands, environments
from ..ledger.states import EnvironmentState
from .reconciler import unleased_reconciler


@dataclass(frozen=True)
class Scaled:
    environment: str
    floor: int | None
    """The minimum size now. None while the environment is still being built."""
    changed: bool

    def __str__(self) -> str:
        if self.floor is None:
            return f"{self.environment}: the floor applies once it is built."
        return (
            f"{self.environment}: the floor is {'now' if self.changed else 'already'} {self.floor}."
        )


def scale(ledger: Ledger, name: str, floor: int, seconds: float) -> list[Scaled]:
    """Raise the floor of what runs under that spec's name or run id. Safe to repeat."""
    if floor < 1 or not 0 < seconds < float("inf"):
        raise SpecError("A floor is 1 or more, and holds for a limited time, such as 30m.")
    named = (environments.c.name == name) | (environments.c.id == name)
    live = ledger.environments(
        named | (environments.c.run_id == name), environments.c.state == EnvironmentState.LIVE
    )
    if not live:
        raise SpecError(f"Nothing named {name!r} is running. `ebbtide status` shows what is.")
    scalable = [found for found in live if _may_scale(ledger, found)]
    if not scalable:
        raise SpecError(f"{name} has no autoscaler. Give its resources `autoscale`.")
    for environment in scalable:
        _record_demand(ledger, environment.id, floor, seconds)
    return [apply_floor(ledger, environment.id) for environment in scalable]


def _highest_demand(ledger: Ledger, environment_id: str) -> int:
    live = (demands.c.environment == environment_id) & (demands.c.expires_at > ledger.db.clock)
    return ledger.db.rows(sql.select(sql.func.max(demands.c.floor)).where(live))[0][0] or 0


def apply_floor(ledger: Ledger, environment_id: str, *, force: bool = False) -> Scaled:
    with locked(ledger.db, floor_lock(environment_id)):
        environment = ledger.environment(environment_id)
        current = _current_request(ledger, environment)
        request = current and with_floor(ledger, current)
        if not request or environment.state != EnvironmentState.LIVE:
            return Scaled(environment_id, None, changed=False)
        if request.floor == ledger.fact(_owner(environment_id), "floor") and not force:
            return Scaled(environment_id, request.floor, changed=False)
        forget_floor(ledger, environment_id)  # should this process die in mid-change
        reconciler = unleased_reconciler(ledger, environment.run_id, request)
        registry.cloud(request.resources.cloud, ledger.world).set_floor(request, reconciler)
        note_floor(ledger, request)
        return Scaled(environment_id, request.floor, changed=True)


def with_floor(ledger: Ledger, request: LaunchRequest) -> LaunchRequest | None:
    """The request with the highest demand, within the spec's range. None if nothing autoscales."""
    bounds = registry.cloud(request.resources.cloud, ledger.world).floor_range(request)
    if bounds is None:
        return None
    floor = min(max(_highest_demand(ledger, request.environment), bounds[0]), bounds[1])
    return request.model_copy(update={"floor": floor})


def note_floor(ledger: Ledger, request: LaunchRequest) -> None:
    _note(ledger, request.environment, request.floor)


def forget_floor(ledger: Ledger, environment_id: str) -> None:
    """Forget which floor the autoscaler has, so that the next `apply_floor` sets it."""
    _note(ledger, environment_id, None)


def has_demands(ledger: Ledger, environment_id: str) -> bool:
    """Whether any demand was made, expired ones included."""
    return bool(ledger.db.rows(demands.select().where(demands.c.environment == environment_id)))


def floor_lock(environment_id: str) -> str:
    return f"floor {environment_id}"


@contextlib.contextmanager
def following_demands(
    ledger: Ledger, environment_id: str, warn: Callable[[str], None]
) -> Iterator[None]:
    """While a job runs, let the floor fall when a demand lapses."""

    def follow() -> None:
        if has_demands(ledger, environment_id):
            try:
                apply_floor(ledger, environment_id)
            except CloudError as error:
                warn(f"Could not move the autoscaler's floor: {error}")

    heartbeat = Heartbeat(follow)
    try:
        yield
    finally:
        heartbeat.stop()


def _record_demand(ledger: Ledger, environment_id: str, floor: int, seconds: float) -> None:
    until = ledger.db.now() + seconds
    insert = ledger.db.insert(demands).values(
        environment=environment_id, floor=floor, expires_at=until
    )
    extend = insert.on_conflict_do_update(
        index_elements=["environment", "floor"],
        set_={"expires_at": until},
        where=demands.c.expires_at < until,
    )
    ledger.db.write(extend)


def _may_scale(ledger: Ledger, environment: EnvironmentRow) -> bool:
    tried = ledger.attempts(environment.run_id)
    stored = tried[-1].request if tried else environment.request
    if stored is None:
        return ledger.run(environment.run_id).kind not in GROUP_KINDS
    request = LaunchRequest.model_validate(stored)
    return bool(registry.cloud(request.resources.cloud, ledger.world).floor_range(request))


def _current_request(ledger: Ledger, environment: EnvironmentRow) -> LaunchRequest | None:
    attempt = next((a for a in ledger.attempts(environment.run_id) if a.ended_at is None), None)
    if attempt and (attempt.job is None or attempt.ended_by == "preempted"):
        return None
    stored = attempt.request if attempt else environment.request
    return LaunchRequest.model_validate(stored) if stored else None


def _owner(environment_id: str) -> str:
    return f"scaling {environment_id}"


def _note(ledger: Ledger, environment_id: str, floor: int | None) -> None:
    ledger.db.write(ledger.db.fact_update(_owner(environment_id), "floor", floor))
