"""The right to change one environment. It has one holder at a time."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Self, TypeVar

import sqlalchemy as sql

from .database import Writer
from .heartbeat import Heartbeat, describe, holds, new_holder
from .queries import Ledger
from .records import EnvironmentRow
from .schema import environments

T = TypeVar("T")


class LeaseHeldError(Exception):
    """A live process holds the environment."""


class LeaseLostError(BaseException):
    """Another process has taken over. Like an interrupt, nothing may retry or swallow it."""


class Fence(Writer):
    """A writer for one environment, which may lose its right to write."""

    environment_id: str

    @abstractmethod
    def check(self) -> None:
        """Raise `LeaseLostError` if another process has taken the environment over."""

    @abstractmethod
    def release(self) -> None: ...


class NoLease(Fence):
    """Writes without the lease, for what may run beside its holder: scaling, `plan` and `ssh`."""

    def __init__(self, ledger: Ledger, environment_id: str) -> None:
        self.environment_id = environment_id
        self._db = ledger.db

    def transact(self, work: Callable[[sql.Connection], T]) -> T:
        return self._db.transact(work)

    def check(self) -> None:
        pass

    def release(self) -> None:
        pass


class Lease(Fence):
    def __init__(self, ledger: Ledger, environment_id: str, epoch: int) -> None:
        self.environment_id = environment_id
        self._db = ledger.db
        self._ours = (environments.c.id == environment_id) & (environments.c.epoch == epoch)
        self._heartbeat = Heartbeat(self._renew)

    @classmethod
    def take(cls, ledger: Ledger, seen: EnvironmentRow) -> Self:
        """Take the lease. Fails if anyone holds it, or has held it since `seen` was read."""
        if not holds(seen.holder, seen.heartbeat_at, ledger.db.now()):
            claim = (
                environments.update()
                .where(environments.c.id == seen.id, environments.c.epoch == seen.epoch)
                .where(environments.c.heartbeat_at == seen.heartbeat_at)
                .values(holder=new_holder(), epoch=seen.epoch + 1, heartbeat_at=ledger.db.clock)
            )
            if ledger.db.write(claim):
                return cls(ledger, seen.id, seen.epoch + 1)
        current = ledger.environment(seen.id)
        who = describe(current.holder) if current.holder else "another process"
        raise LeaseHeldError(f"{current.run_id} is held by {who}.")

    def transact(self, work: Callable[[sql.Connection], T]) -> T:
        """Call `work` in a transaction that goes through only while the lease is ours."""

        def fenced(connection: sql.Connection) -> T:
            if not self._touch(connection):
                raise self._lost()
            return work(connection)

        return self._db.transact(fenced)

    def check(self) -> None:
        if not self._db.rows(sql.select(environments.c.id).where(self._ours)):
            raise self._lost()

    def release(self) -> None:
        self._heartbeat.stop()
        # A new epoch makes any later write from one of our threads raise `LeaseLostError`.
        free = {"holder": None, "epoch": environments.c.epoch + 1, "heartbeat_at": self._db.clock}
        self._db.write(environments.update().where(self._ours).values(free))

    def _renew(self) -> None:
        self._db.transact(self._touch)

    def _touch(self, connection: sql.Connection) -> bool:
        renew = environments.update().where(self._ours).values(heartbeat_at=self._db.clock)
        return bool(connection.execute(renew).rowcount)

    def _lost(self) -> LeaseLostError:
        return LeaseLostError(f"Another process has taken over {self.environment_id}.")
