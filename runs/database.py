"""The ledger's connection: transactions, the database's clock and migrations."""

import contextlib
import functools
import sqlite3
import time
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import sqlalchemy as sql
from sqlalchemy import event, exc

from ..spec.faults import SpecError
from . import schema

if TYPE_CHECKING:
    from sqlalchemy.dialects import postgresql, sqlite

_MIGRATION_LOCK = 0xEBB71DE


class Database:
    def __init__(self, url: str) -> None:
        address = sql.make_url(url)
        if address.drivername in ("postgres", "postgresql"):
            address = address.set(drivername="postgresql+psycopg")
        self._sqlite = address.get_backend_name() == "sqlite"
        if self._sqlite:
            self._engine = sql.create_engine(address, connect_args={"timeout": 120})
            event.listen(self._engine, "connect", _prepare_sqlite)
        else:
            self._engine = sql.create_engine(address, pool_pre_ping=True)
        self._migrate()

    @property
    def clock(self) -> sql.ColumnElement[float]:
        """The database's time, which all workers agree on."""
        sqlite_time = "((julianday('now') - 2440587.5) * 86400.0)"
        postgres_time = "(extract(epoch from clock_timestamp())::float8)"
        return sql.literal_column(sqlite_time if self._sqlite else postgres_time, sql.Double())

    def now(self) -> float:
        return self.rows(sql.select(self.clock))[0][0]

    def rows(self, query: sql.Executable) -> list[sql.Row[Any]]:
        with self._engine.connect() as connection:
            return list(connection.execute(query))

    @contextlib.contextmanager
    def write(self) -> Iterator[sql.Connection]:
        with self._engine.begin() as connection:
            if self._sqlite:
                # Take the lock now: a read that turns into a write later fails without waiting.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def insert(self, table: sql.Table) -> "sqlite.Insert | postgresql.Insert":
        """An insert that can say what to do on a conflict."""
        # Only the dialect in use is loaded: the other would be a tenth of the time of `status`.
        return import_module(f"sqlalchemy.dialects.{self._engine.dialect.name}").insert(table)

    def _migrate(self) -> None:
        # Importing Alembic takes longer than the whole of `status`, so it waits until needed.
        with contextlib.suppress(exc.OperationalError, exc.ProgrammingError):
            if self.rows(sql.text("select version_num from alembic_version")) == [
                (schema.REVISION,)
            ]:
                return
        from alembic import command, config, util

        settings = config.Config()
        folder = str(Path(__file__).with_name("migrations"))
        settings.set_main_option("script_location", folder.replace("%", "%%"))
        with self.write() as connection:
            if not self._sqlite:
                connection.execute(sql.select(sql.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            settings.attributes["connection"] = connection
            try:
                command.upgrade(settings, "head")
            except util.CommandError as error:
                raise SpecError(
                    f"A newer ebbtide wrote the ledger at {self._engine.url} ({error}). "
                    "Upgrade ebbtide."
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


def _prepare_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None
    # Changing the journal mode does not wait for a lock, and first runs may start together.
    for _ in range(600):
        try:
            connection.execute("PRAGMA journal_mode=WAL")
            return
        except sqlite3.OperationalError as error:
            if "locked" not in str(error):
                raise
            time.sleep(0.1)
