"""Opening a database, and short transactions on it."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Engine, QueuePool, StaticPool, Table, create_engine, make_url
from sqlalchemy.exc import SQLAlchemyError

from trimtab.errors import ConfigError, StoreError, needs_extra
from trimtab.store.migrations import FORMAT_VERSION, migrate, stored_version

StoreLocation = str | os.PathLike[str] | None
MEMORY_BOUND_BYTES = 1 << 30
LOCK_WAIT_SECONDS = 15
_PAGE_BYTES = 4096


class Database:
    """A SQLite file, SQLite in memory (None), or a PostgreSQL URL. Safe to share between threads."""

    def __init__(self, location: StoreLocation) -> None:
        target = ":memory:" if location is None else os.fspath(location)
        self.in_memory, self._closed = target == ":memory:", False
        self.is_sqlite = "://" not in target
        self.name = target if self.is_sqlite else "PostgreSQL"
        # SQLite's own lock is polled with sleeps, so threads of one process queue here instead.
        self._writing: AbstractContextManager[Any] = threading.RLock() if self.is_sqlite else nullcontext()
        self._reading = self._writing if self.in_memory else nullcontext()
        with self._errors():
            self._engine = _sqlite_engine(target) if self.is_sqlite else _postgres_engine(target)
        with self.read() as connection:
            current = stored_version(connection) == FORMAT_VERSION
        if not current:
            with self.write() as connection:
                migrate(connection)

    @contextmanager
    def read(self) -> Iterator[Connection]:
        with self._reading, self._errors(), self._engine.connect() as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A transaction. On SQLite it takes the write lock at its first write, so write before you read."""
        with self._writing, self._errors(), self._engine.begin() as connection:
            yield connection

    def insert(self, table: Table) -> Any:
        """An INSERT that has `on_conflict_do_nothing` and `on_conflict_do_update`."""
        if self.is_sqlite:
            from sqlalchemy.dialects import sqlite

            return sqlite.insert(table)
        from sqlalchemy.dialects import postgresql

        return postgresql.insert(table)

    def scrub(self) -> None:
        """After a deletion, empty SQLite's write-ahead log, which still holds the deleted pages."""
        if self.is_sqlite:
            with self.write() as connection:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        self._closed = True
        self._engine.dispose()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (SQLAlchemyError, sqlite3.Error, OSError) as error:
            # SQLAlchemy's own text would quote the statement's parameters, which are the user's messages.
            cause = str(getattr(error, "orig", None) or error).strip()
            if self.in_memory and self._closed:
                cause = "its Context has been closed"
            elif self.in_memory and "full" in cause:
                cause = f"it holds its limit of {MEMORY_BOUND_BYTES >> 20} MiB; pass store= or retention="
            raise StoreError(f"The store ({self.name}) failed: {cause}") from None


def _sqlite_engine(target: str) -> Engine:
    if target != ":memory:":
        path = Path(target).expanduser().absolute()
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        # Closing any descriptor on an open database would drop this process's locks on it.
        if not path.exists():
            path.touch(mode=0o600)
        target = str(path)

    def connect() -> sqlite3.Connection:
        connection = sqlite3.connect(target, LOCK_WAIT_SECONDS, isolation_level="IMMEDIATE", check_same_thread=False)
        connection.execute("PRAGMA secure_delete = ON")
        if target == ":memory:":
            connection.execute(f"PRAGMA max_page_count = {MEMORY_BOUND_BYTES // _PAGE_BYTES}")
        else:
            _use_wal(connection)
        return connection

    if target == ":memory:":
        return create_engine("sqlite://", creator=connect, poolclass=StaticPool, hide_parameters=True)
    return create_engine("sqlite://", creator=connect, poolclass=QueuePool, max_overflow=-1, hide_parameters=True)


def _use_wal(connection: sqlite3.Connection) -> None:
    # Switching a new file to WAL ignores the busy timeout when two processes try at once.
    deadline = time.monotonic() + LOCK_WAIT_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            connection.execute("PRAGMA synchronous = NORMAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _postgres_engine(target: str) -> Engine:
    if not target.startswith(("postgresql://", "postgres://", "postgresql+psycopg://")):
        raise ConfigError(f"A store is a file's path or a postgresql:// URL, not {target.partition('://')[0]}://.")
    url = make_url(target).set(drivername="postgresql+psycopg")
    url = url.update_query_dict({"connect_timeout": str(LOCK_WAIT_SECONDS)} | dict(url.query))
    with needs_extra("postgres"):
        return create_engine(url, pool_pre_ping=True, pool_size=10, hide_parameters=True)
