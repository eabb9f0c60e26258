"""Opening a database, and short transactions on it."""

import json
import logging
import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import lru_cache
from typing import Any

from sqlalchemy import Connection, Engine, QueuePool, Table, UpdateBase, func, select
from sqlalchemy.exc import SQLAlchemyError

from trimtab.errors import ConfigError, StoreError
from trimtab.store import engines, forking
from trimtab.store.migrations import FORMAT_VERSION, migrate, stored_version

StoreLocation = str | os.PathLike[str] | None
logger = logging.getLogger("trimtab")
_FAILURES = (SQLAlchemyError, sqlite3.Error, OSError, json.JSONDecodeError, UnicodeDecodeError)
# Any number that other programs are unlikely to use for an advisory lock.
_ERASURE_LOCK = 0x74726965
# About two seconds in all, which outlasts an ordinary read.
_SCRUB_ATTEMPTS, _SCRUB_WAIT_MS = 20, 100
# Shares of the bound on the store in memory. What lies above the first holds the largest write, and the gap between
# them makes dropping rare.
_CROWDED, _ROOMY = 0.75, 0.6

Evict = Callable[[Connection, Callable[[], bool]], None]
"""Deletes what can be spared until its second argument says that there is room."""


class Database:
    """A SQLite file, SQLite in memory (None), or a PostgreSQL URL. Safe to share between threads, and to fork."""

    def __init__(self, location: StoreLocation, evict: Evict | None = None) -> None:
        if not isinstance(location, str | os.PathLike | None) or location == "":
            raise ConfigError(f"A store is a file's path or a postgresql:// URL, not {location!r}.")
        target = engines.IN_MEMORY if location is None else os.fspath(location)
        self.in_memory, self.is_sqlite = target == engines.IN_MEMORY, "://" not in target
        self.name = target if self.is_sqlite else "PostgreSQL"
        # SQLite's own lock is polled with sleeps, so threads of one process queue here instead.
        self._writing: AbstractContextManager[Any] = threading.RLock() if self.is_sqlite else nullcontext()
        self._reading = self._writing if self.in_memory else nullcontext()
        self._connecting: AbstractContextManager[Any] = threading.RLock() if self.is_sqlite else nullcontext()
        self._unusable, self._locked_out = "", 0.0
        self._evict, self._crowded_at = evict if self.in_memory else None, _CROWDED
        with self._errors():
            self._engine = engines.sqlite_engine(target) if self.is_sqlite else engines.postgres_engine(target)
        self._spare: list[Connection] = []
        self._dispose = weakref.finalize(self, _dispose, self._engine, self._spare)
        forking.guard(self)
        with self.read() as connection:
            current = stored_version(connection) == FORMAT_VERSION
        if not current:
            with self.write() as connection:
                migrate(connection)

    @contextmanager
    def read(self) -> Iterator[Connection]:
        with self._reading, self._errors(), self._connect() as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A transaction. On SQLite it takes the write lock at its first write, so write before you read."""
        asked = time.monotonic()
        with self._writing:
            # Otherwise each thread in the queue would wait out the same lock in turn.
            if self._locked_out > asked:
                raise self._failure(_locked())
            with self._errors(), self._connect() as connection:
                if self._evict and engines.share_used(connection) > self._crowded_at:
                    self._make_room(connection, self._evict)
                with connection.begin():
                    yield connection

    def _make_room(self, connection: Connection, evict: Evict) -> None:
        with connection.begin():
            evict(connection, lambda: engines.share_used(connection) <= _ROOMY)
        # Where most of it must stay, wait for half of the rest to fill, or each write would drop the one before.
        used = engines.share_used(connection)
        self._crowded_at = _CROWDED if used <= _ROOMY else (1 + used) / 2

    @contextmanager
    def erasing(self) -> Iterator[Connection]:
        """A transaction that deletes across conversations. One runs at a time, so that they cannot deadlock."""
        with self.write() as connection:
            if not self.is_sqlite:
                connection.execute(select(func.pg_advisory_xact_lock(_ERASURE_LOCK)))
            yield connection

    def hold_off_erasure(self, connection: Connection) -> None:
        """Until this transaction ends. On SQLite every write does so."""
        if not self.is_sqlite:
            connection.execute(select(func.pg_advisory_xact_lock_shared(_ERASURE_LOCK)))

    def insert(self, table: Table) -> Any:
        """An INSERT that has `on_conflict_do_nothing` and `on_conflict_do_update`."""
        if self.is_sqlite:
            from sqlalchemy.dialects import sqlite

            return sqlite.insert(table)
        from sqlalchemy.dialects import postgresql

        return postgresql.insert(table)

    def change(self, connection: Connection, statement: UpdateBase, *rows: dict[str, Any]) -> int:
        """Run a statement that every call runs, once for each row of plain values. Returns how many rows it changed.

        SQLAlchemy takes longer over such a statement than SQLite does, so there it goes straight to the driver.
        """
        if not self.is_sqlite:
            return connection.execute(statement, rows).rowcount
        driver: Any = connection.connection.driver_connection
        changed: int = driver.executemany(_for_sqlite(statement, *rows[0]), rows).rowcount
        return changed

    def scrub(self) -> None:
        """After a deletion, empty SQLite's write-ahead log, which still holds the deleted pages."""
        if not self.is_sqlite or self.in_memory:
            return
        # A checkpoint keeps writers out while it waits for readers, so it waits briefly and tries again.
        for _ in range(_SCRUB_ATTEMPTS):
            with self.write() as connection:
                connection.exec_driver_sql(f"PRAGMA busy_timeout = {_SCRUB_WAIT_MS}")
                try:
                    if not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
                        return
                finally:
                    connection.exec_driver_sql(f"PRAGMA busy_timeout = {engines.LOCK_WAIT_SECONDS * 1000:.0f}")
            time.sleep(0.02)
        logger.warning(
            "%s is in use, so its files hold the erased text until the next erasure or its close.", self.name
        )

    def require_usable(self) -> None:
        if self._unusable:
            raise self._failure(self._unusable)

    def close(self) -> None:
        with self._writing, self._connecting:
            self._unusable = "its Context has been closed"
            self._dispose()

    @contextmanager
    def while_forking(self) -> Iterator[None]:
        """A child that inherits an open SQLite file believes that it holds the parent's locks, and loses writes."""
        parent, pool, busy = os.getpid(), self._engine.pool, False
        with self._writing, self._connecting:
            if self.is_sqlite and isinstance(pool, QueuePool):
                deadline = time.monotonic() + engines.LOCK_WAIT_SECONDS
                _close_all(self._spare)
                while (busy := pool.checkedout() > 0) and time.monotonic() < deadline:
                    time.sleep(0.001)
                    _close_all(self._spare)
                pool.dispose()
            yield
            if os.getpid() != parent and busy:
                self._unusable = "this process was forked in the middle of a read"
            elif os.getpid() != parent and not self.is_sqlite:
                self._engine.dispose(close=False)

    @contextmanager
    def _connect(self) -> Iterator[Connection]:
        """On SQLite one connection is kept at hand, since the pool takes longer to lend it than most statements run."""
        with self._connecting:
            self.require_usable()
            connection = self._spare.pop() if self._spare else self._engine.connect()
        is_kept = False
        try:
            yield connection
            connection.rollback()
            is_kept = self.is_sqlite and not (self._spare or self._unusable)
        finally:
            if is_kept:
                self._spare.append(connection)
            else:
                connection.close()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except _FAILURES as error:
            # SQLAlchemy's own text would quote the statement's parameters, which are the user's messages.
            original = getattr(error, "orig", None) or error
            cause, code = str(original).strip(), getattr(original, "sqlite_errorcode", 0) & 0xFF
            if code == sqlite3.SQLITE_BUSY:
                cause, self._locked_out = _locked(), time.monotonic()
            elif code == sqlite3.SQLITE_FULL and self.in_memory:
                cause = f"it holds its limit of {engines.MEMORY_BOUND_BYTES >> 20} MiB; pass store= to use a file"
            elif code == sqlite3.SQLITE_IOERR:
                cause += "; the disk may be full, or the file at a limit of size"
            elif isinstance(error, json.JSONDecodeError | UnicodeDecodeError):
                cause = "a stored record is damaged"
            raise self._failure(cause) from None

    def _failure(self, cause: str) -> StoreError:
        return StoreError(f"The store ({self.name}) failed: {cause}")


def _close_all(connections: list[Connection]) -> None:
    while connections:
        connections.pop().close()


def _dispose(engine: Engine, spare: list[Connection]) -> None:
    _close_all(spare)
    engine.dispose()


@lru_cache
def _for_sqlite(statement: UpdateBase, *columns: str) -> str:
    from sqlalchemy.dialects import sqlite

    return str(statement.compile(dialect=sqlite.dialect(paramstyle="named"), column_keys=columns))


def _locked() -> str:
    return f"another program has kept it locked for {engines.LOCK_WAIT_SECONDS} seconds"
