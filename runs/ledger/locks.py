"""Short locks in the ledger, for work that needs no lease. A dead holder's lock is broken."""

import contextlib
import time
from collections.abc import Callable, Iterator

import sqlalchemy as sql

from ...infra.local.polling import poll_until
from .database import Database
from .heartbeat import Heartbeat, holds, new_holder
from .schema import locks


@contextlib.contextmanager
def locked(
    db: Database, name: str, check: Callable[[], None] = lambda: None
) -> Iterator[sql.Update]:
    """Wait for the lock, calling `check` meanwhile.

    Yields the statement that renews it, which changes no row once the lock has been broken.
    """
    holder = new_holder()
    ours = (locks.c.name == name) & (locks.c.holder == holder)
    renew = locks.update().where(ours).values(heartbeat_at=db.clock)

    def pause(seconds: float) -> None:
        check()
        time.sleep(seconds)

    heartbeat = Heartbeat(lambda: db.write(renew))
    try:
        poll_until(lambda: _try_lock(db, name, holder), every=0.2, pause=pause)
        yield renew
    finally:
        heartbeat.stop()
        db.write(locks.delete().where(ours))


def _try_lock(db: Database, name: str, holder: str) -> bool:
    seen = next(iter(db.rows(locks.select().where(locks.c.name == name))), None)
    if seen and holds(seen.holder, seen.heartbeat_at, db.now()):
        return False
    claim = db.insert(locks).values(name=name, holder=holder, heartbeat_at=db.clock)
    if seen:
        db.write(locks.delete().where(locks.c.name == name, locks.c.holder == seen.holder))
    first = claim.on_conflict_do_nothing().returning(locks.c.name)
    return bool(db.transact(lambda connection: connection.execute(first).all()))
