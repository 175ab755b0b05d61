"""The ledger's connection: transactions that outlast a short outage, the clock and migrations."""

import contextlib
import functools
import sqlite3
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import sqlalchemy as sql
from sqlalchemy import event, exc

from ...spec.errors import SpecError
from . import reserve, schema

if TYPE_CHECKING:
    from sqlalchemy.dialects import postgresql, sqlite

T = TypeVar("T")
Read = Callable[[sql.Executable], Sequence[sql.Row[Any]]]
"""Runs a query, within a transaction or outside any."""

OUTAGE_SECONDS = 120
"""How long a read or a write waits for a full disk, or for a server that is away."""
ORPHANS_HINT = (
    "Machines may still be billing. `ebbtide orphans` lists them without the ledger, "
    "and `ebbtide orphans --delete` ends them."
)
_PROBE_SECONDS = 12
_MIGRATION_LOCK = 0xEBB71DE


class LedgerError(Exception):
    """The ledger cannot be read or written, so nothing can say what is still billing."""


class UnreadableLedgerError(LedgerError, SpecError):
    """The ledger is damaged, or could not be opened."""


class Writer(ABC):
    @abstractmethod
    def transact(self, work: Callable[[sql.Connection], T]) -> T:
        """Call `work` in a transaction. After an outage it is called again, in a new one."""

    def write(self, *statements: sql.Executable) -> int:
        """Execute the statements in one transaction, and return how many rows they changed."""
        return self.transact(lambda c: sum(c.execute(each).rowcount for each in statements))


class Database(Writer):
    def __init__(self, url: str) -> None:
        address = sql.make_url(url)
        if address.drivername in ("postgres", "postgresql"):
            address = address.set(drivername="postgresql+psycopg")
        self.address = public_address(url)
        self._sqlite = address.get_backend_name() == "sqlite"
        self._folder = Path(address.database or ".").parent if self._sqlite else None
        if self._sqlite:
            self._engine = sql.create_engine(address, connect_args={"timeout": 120})
            event.listen(self._engine, "connect", _prepare_sqlite)
        else:
            self._engine = sql.create_engine(address, pool_pre_ping=True)
        self._failing_since: dict[str, float] = {}
        # A wrong address is reported at once. Only a ledger that has worked is waited for.
        self._patience = 0.0
        self._migrate()
        self._patience = OUTAGE_SECONDS

    @property
    def clock(self) -> sql.ColumnElement[float]:
        """The database's time, which all workers agree on."""
        sqlite_time = "((julianday('now') - 2440587.5) * 86400.0)"
        postgres_time = "(extract(epoch from clock_timestamp())::float8)"
        return sql.literal_column(sqlite_time if self._sqlite else postgres_time, sql.Double())

    def now(self) -> float:
        return self.rows(sql.select(self.clock))[0][0]

    def rows(self, query: sql.Executable) -> list[sql.Row[Any]]:
        return self._retrying("read", lambda: self._read(query), self._patience)

    def transact(self, work: Callable[[sql.Connection], T]) -> T:
        return self._retrying("write", lambda: self._commit(work), self._patience)

    def require_writable(self) -> None:
        """Raise `LedgerError` unless a write goes through within a few seconds."""
        probe = self.fact_update("ledger", "probed", time.time())
        self._retrying("write", lambda: self._commit(lambda c: c.execute(probe)), _PROBE_SECONDS)

    def fact_update(self, owner: str, key: str, value: Any) -> sql.Executable:
        """Return the statement that sets a value in `facts`, the ledger's key-value table."""
        insert = self.insert(schema.facts).values(owner=owner, key=key, value=value)
        return insert.on_conflict_do_update(index_elements=["owner", "key"], set_={"value": value})

    def insert(self, table: sql.Table) -> "sqlite.Insert | postgresql.Insert":
        """Return the dialect's own INSERT, which supports ON CONFLICT."""
        # Only the dialect in use is loaded: the other would be a tenth of the time of `status`.
        return import_module(f"sqlalchemy.dialects.{self._engine.dialect.name}").insert(table)

    def _read(self, query: sql.Executable) -> list[sql.Row[Any]]:
        try:
            with self._engine.connect() as connection:
                return list(connection.execute(query))
        except exc.OperationalError as error:
            if _sqlite_code(error) not in (sqlite3.SQLITE_IOERR, sqlite3.SQLITE_FULL):
                raise
        # A full disk has no room for SQLite's shared index. A sole reader keeps that in memory.
        with sql.create_engine(self._engine.url, poolclass=sql.NullPool).connect() as alone:
            alone.exec_driver_sql("PRAGMA locking_mode=EXCLUSIVE")
            return list(alone.execute(query))

    def _commit(self, work: Callable[[sql.Connection], T]) -> T:
        with self._engine.begin() as connection:
            if self._sqlite:
                # Take the lock now: a read that turns into a write later fails without waiting.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            return work(connection)

    def _retrying(self, verb: str, work: Callable[[], T], patience: float) -> T:
        """Call `work` until it succeeds. It gives up `patience` seconds after the outage began."""
        while True:
            try:
                result = work()
            except exc.DBAPIError as error:
                if _sqlite_code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                    damage = f"The ledger {self.address} is damaged: {error.orig}."
                    raise UnreadableLedgerError(f"{damage}\n{ORPHANS_HINT}") from error
                if not isinstance(error, exc.OperationalError | exc.InterfaceError):
                    raise
                if self._folder and reserve.release_if_needed(self._folder):
                    continue
                began = self._failing_since.setdefault(verb, time.monotonic())
                if time.monotonic() - began >= patience:
                    cause = f"Cannot {verb} the ledger {self.address}: {error.orig}"
                    raise LedgerError(cause) from error
                time.sleep(0.5)
            else:
                self._failing_since.pop(verb, None)
                return result

    def _migrate(self) -> None:
        # Importing Alembic takes longer than the whole of `status`, so it waits until needed.
        with contextlib.suppress(exc.DatabaseError):
            versions = self._read(sql.text("select version_num from alembic_version"))
            if versions == [(schema.REVISION,)]:
                return
        self.transact(self._upgrade)

    def _upgrade(self, connection: sql.Connection) -> None:
        from alembic import command, config, util

        settings = config.Config()
        folder = str(Path(__file__).with_name("migrations"))
        settings.set_main_option("script_location", folder.replace("%", "%%"))
        if not self._sqlite:
            connection.execute(sql.select(sql.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
        settings.attributes["connection"] = connection
        try:
            command.upgrade(settings, "head")
        except util.CommandError as error:
            raise SpecError(
                f"A newer ebbtide wrote the ledger at {self.address} ({error}). Upgrade ebbtide."
            ) from error


@functools.cache
def connect(url: str) -> Database:
    try:
        return Database(url)
    except ModuleNotFoundError as error:
        raise SpecError(f"The ledger needs {error.name}: install ebbtide[postgres].") from error
    except (exc.DBAPIError, exc.ArgumentError) as error:
        cause = getattr(error, "orig", error)
        raise SpecError(f"Cannot open the ledger: {cause}") from error


def public_address(url: str) -> str:
    """The ledger's file, or its URL without credentials."""
    address = sql.make_url(url)
    if address.get_backend_name() == "sqlite":
        return address.database or url
    return address.set(query={}).render_as_string(hide_password=True)


def _sqlite_code(error: exc.DBAPIError) -> int:
    """SQLite's primary result code, or 0 for another database's error."""
    return getattr(error.orig, "sqlite_errorcode", 0) & 0xFF


def _prepare_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None
    # A short write-ahead log is soon reused from its start, which takes no more of the disk.
    connection.execute("PRAGMA wal_autocheckpoint=100")
    # Changing the journal mode does not wait for a lock, and first runs may start together.
    for _ in range(600):
        try:
            connection.execute("PRAGMA journal_mode=WAL")
            return
        except sqlite3.OperationalError as error:
            if "locked" not in str(error):
                raise
            time.sleep(0.1)
