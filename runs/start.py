"""Starts a run or resumes one: records it, takes its lease and starts its watchdog."""

import contextlib
import getpass
from dataclasses import asdict, dataclass
from typing import Any

import sqlalchemy as sql
from sqlalchemy import exc

from ..infra.world import World
from ..jobs.runner import JobError
from ..spec.errors import SpecError
from ..spec.models.parts import parts_of
from ..spec.models.pipeline import RunSpec, is_kept
from ..spec.models.schema import stored_spec
from .guard import clean_up_if_due
from .ledger import pauses, reserve, team_budget
from .ledger.heartbeat import new_holder
from .ledger.lease import Lease, LeaseHeldError
from .ledger.queries import Ledger, new_id, run_owner
from .ledger.records import EnvironmentRow, RunRow
from .ledger.schema import environments, runs, steps
from .ledger.states import Cleanup, EnvironmentState, Outcome, Phase
from .lifecycle.run import Run
from .lifecycle.secrets import require_variables
from .lifecycle.ssh_keys import new_key, unlock
from .watchdog import Watchdog

_GROUP_GRACE = 600.0


@dataclass(frozen=True)
class Options:
    allow_replace: bool = False
    from_run: str | None = None
    """The run whose last checkpoint this one starts from."""
    rollback: bool = False
    """Serve the version before the present one."""
    setup: bool = False
    """Run `setup` also on a kept machine where it has not changed."""
    ad_hoc: bool = False
    """The spec's `run` is a command of `exec`, which need not write the outputs."""
    title: str | None = None
    """What its group calls it: a step's name, or a trial's parameters."""
    parameters: dict[str, str] | None = None
    width: int = 1
    """How many runs may draw on its groups' budgets at once."""
    hands_over: bool = False
    """Its machines may go to another member of its group."""
    handed_from: str | None = None
    """The run whose machines it got."""


class FinishedError(Exception):
    """The run has succeeded and is cleaned up, so there is nothing to resume."""

    def __init__(self, run_id: str) -> None:
        super().__init__(run_id)
        self.run_id = run_id

    def __str__(self) -> str:
        return f"{self.run_id} has succeeded. There is nothing to resume."


def begin(
    world: World,
    spec: RunSpec,
    options: Options,
    key: str | None = None,
    parent: str | None = None,
    giver: Run | None = None,
) -> Run:
    """Record a new run, in the kept environment of its name or else in a new one.

    With a `giver`, it is in that finished run's environment, and the giver is settled.
    """
    ledger, run_id = Ledger(world), new_id(spec.name)
    kept = _inheritable(ledger, spec.name) if is_kept(spec) else None
    home = giver.environment if giver else kept
    record = _new_row(ledger, run_id, spec).values(
        environment=home.id if home else run_id,
        inherited=kept is not None,
        key=key,
        parent=parent,
        options=asdict(options) | {"handed_from": giver and giver.id},
    )
    if giver:
        lease = _succeed(giver, spec, run_id, record)
    elif kept:
        lease = _take_over(ledger, kept, run_id, record)
    else:
        lease = _create_environment(ledger, spec, run_id, record)
    run = Run(ledger, lease, run_id)
    try:
        for row in run.steps.present() if giver else ():
            run.steps.recharge(row, run_id)
        with contextlib.suppress(KeyError, OSError):  # a container's user may have no name
            run.lease.write(ledger.db.fact_update(run_owner(run_id), "user", getpass.getuser()))
        return _start_watchdog(run)
    except BaseException:
        run.release()
        raise


def resume(world: World, run_id: str, *, automatic: bool = False) -> Run:
    """Take the run's lease and make it active again.

    An `automatic` resume leaves a run that was cancelled or has failed as it is. Only a person
    starts such a run again.
    """
    ledger = Ledger(world)
    environment = ledger.environment(ledger.run(run_id).environment)
    # Read second: if the run changes after the environment was read, taking the lease fails.
    row = ledger.run(run_id)
    reopens = not (automatic and _is_over(row, environment))
    if reopens:
        _refuse_resume(world, row, environment)
    run = Run(ledger, Lease.take(ledger, environment), run_id)
    try:
        if reopens:
            _reopen(run, run.row, run.environment)
    except BaseException:
        run.release()
        raise
    return _start_watchdog(run)


_WORKING: dict[str, Any] = {
    "phase": Phase.WORKING,
    "cancel_asked": False,
    "outcome": Outcome.RUNNING,
    "fault": None,
    "reason": None,
    "cleanup": Cleanup.PENDING,
    "standing": [],
    "ended_at": None,
}


def _new_row(ledger: Ledger, run_id: str, spec: RunSpec) -> sql.Insert:
    """The insert of a working run, with the columns that its spec decides."""
    return runs.insert().values(
        id=run_id,
        name=spec.name,
        kind=spec.kind,
        spec=spec.model_dump(mode="json"),
        labels=spec.labels,
        grace=max((part.spec.grace.seconds for part in parts_of(spec)), default=_GROUP_GRACE),
        timings=[],
        created_at=ledger.db.clock,
        **_WORKING,
    )


def _inheritable(ledger: Ledger, name: str) -> EnvironmentRow | None:
    """The kept environment of that name, if one exists once any overdue cleanup is done."""
    kept = ledger.kept_environment(name)
    if kept and ledger.run(kept.run_id).phase != Phase.SETTLED:
        clean_up_if_due(ledger, kept.id)  # its last run may be dead and past its grace
        kept = ledger.kept_environment(name)
    return kept


def _take_over(ledger: Ledger, kept: EnvironmentRow, run_id: str, record: sql.Insert) -> Lease:
    # Refused before the lease is taken, because taking it starts a dead run's grace afresh.
    if ledger.run(last := kept.run_id).phase != Phase.SETTLED:
        flag = " --simulate" * ledger.world.simulated
        raise LeaseHeldError(
            f"{last} has not finished with {kept.name}. Wait for it or, if its flow is gone, "
            f"run `ebbtide resume {last}{flag}` or `ebbtide cancel {last}{flag}`."
        )
    live = (environments.c.id == kept.id) & (environments.c.state == EnvironmentState.LIVE)

    def claim(connection: sql.Connection) -> None:
        if not connection.execute(environments.update().where(live).values(run_id=run_id)).rowcount:
            raise LeaseHeldError(f"{kept.name} is being torn down. Start the run again.")
        connection.execute(record)

    lease = Lease.take(ledger, kept)
    try:
        lease.transact(claim)
    except BaseException:
        lease.release()
        raise
    return lease


def _succeed(giver: Run, spec: RunSpec, run_id: str, record: sql.Insert) -> Lease:
    """Pass the environment and its lease on in one transaction, so that it always has a run."""
    home = giver.environment
    live = (environments.c.id == home.id) & (environments.c.state == EnvironmentState.LIVE)
    passed = {"run_id": run_id, "name": spec.name, "holder": new_holder(), "epoch": home.epoch + 1}
    settled = {"phase": Phase.SETTLED, "cleanup": Cleanup.CLEAN}

    def claim(connection: sql.Connection) -> None:
        if not connection.execute(environments.update().where(live).values(passed)).rowcount:
            raise LeaseHeldError(f"{home.id} is being torn down.")
        connection.execute(record)
        connection.execute(runs.update().where(runs.c.id == giver.id).values(settled))
        connection.execute(team_budget.release(giver.id))
        connection.execute(
            steps.update().where(steps.c.environment == home.id).values(run_id=run_id)
        )

    giver.lease.transact(claim)
    return Lease(giver.ledger, home.id, home.epoch + 1)


def _create_environment(ledger: Ledger, spec: RunSpec, run_id: str, record: sql.Insert) -> Lease:
    public_key, private_key = new_key(ledger.world.passphrase)
    environment = environments.insert().values(
        id=run_id,
        name=spec.name,
        slot=spec.name if is_kept(spec) else None,
        state=EnvironmentState.LIVE,
        run_id=run_id,
        created_at=ledger.db.clock,
        public_key=public_key,
        private_key=private_key,
        holder=new_holder(),
        epoch=1,
        heartbeat_at=ledger.db.clock,
    )
    try:
        ledger.db.write(environment, record)
    except exc.IntegrityError:
        raise LeaseHeldError(f"Another run of {spec.name} has just started.") from None
    return Lease(ledger, run_id, 1)


def _is_over(row: RunRow, environment: EnvironmentRow) -> bool:
    return (
        row.phase == Phase.SETTLED
        and row.outcome != Outcome.INTERRUPTED
        and environment.run_id == row.id
    )


def _refuse_resume(world: World, row: RunRow, environment: EnvironmentRow) -> None:
    if row.outcome == Outcome.SUCCEEDED and row.phase == Phase.SETTLED:
        raise FinishedError(row.id)
    if environment.run_id != row.id:
        raise SpecError(f"A later run, {environment.run_id}, has taken over. {_instead(row)}")
    if row.phase != Phase.CLEANING_UP:
        require_variables(stored_spec(row.spec))
        try:
            unlock(environment.private_key, world.passphrase)
        except JobError as error:
            raise SpecError(str(error)) from None


def _instead(row: RunRow) -> str:
    return f"Start a new run with --from {row.id} to go on from its checkpoint."


def _reopen(run: Run, row: RunRow, environment: EnvironmentRow) -> None:
    if row.phase == Phase.CLEANING_UP or (row.phase == Phase.WORKING and row.cancel_asked):
        return  # it was being ended, and the flow only finishes that
    if environment.state == EnvironmentState.ENDING:
        flag = " --simulate" * run.world.simulated
        raise SpecError(f"{row.id} is being torn down. Run `ebbtide reap{flag}`, then resume it.")
    if environment.state == EnvironmentState.ENDED:
        try:
            run.update_environment(
                state=EnvironmentState.LIVE,
                slot=row.name if is_kept(run.spec) else None,
                expires_at=None,
            )
        except exc.IntegrityError:
            taken = f"Another environment has the name {row.name}."
            raise SpecError(f"{taken} {_instead(row)}") from None
    # What the run kept earlier counts as inherited, so a cancel of this resume does not destroy it.
    inherited = environment.state == EnvironmentState.LIVE and (
        row.inherited or row.cleanup == Cleanup.KEPT
    )
    run.lease.write(*pauses.ending(run.ledger, row))
    run.update(inherited=inherited, **_WORKING)
    run.lease.write(run.ledger.db.fact_update(run_owner(run.id), "results_lost", False))


def _start_watchdog(run: Run) -> Run:
    parent = run.ledger.run(run.row.parent) if run.row.parent else None
    if parent and parent.phase == Phase.WORKING and parent.cancel_asked:
        run.ledger.ask_cancel(run.id)  # the cancel came while this member was being recorded
    reserve.set_aside(run.world.folder())
    run.ledger.save_installation()
    run.on_release = Watchdog(run.world, run.lease.environment_id).close
    return run
