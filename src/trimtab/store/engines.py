"""Connecting to each kind of database."""

import sqlite3
import time
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Engine, QueuePool, StaticPool, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError

from trimtab.errors import ConfigError, needs_extra

IN_MEMORY = ":memory:"
# Room for thousands of long conversations, and little enough for a small server.
MEMORY_BOUND_BYTES = 1 << 30
# Outlasts another process's large write, and ends well before a client's own timeout.
LOCK_WAIT_SECONDS = 15
_PAGE_BYTES = 4096  # SQLite's default


def sqlite_engine(target: str) -> Engine:
    if target != IN_MEMORY:
        path = Path(target).expanduser().absolute()
        if path.is_dir():
            raise ConfigError(f"A store is a file, and {path} is a folder.")
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        # Closing any descriptor on an open database would drop this process's locks on it.
        if not path.exists():
            path.touch(mode=0o600)
        target = str(path)

    def connect() -> sqlite3.Connection:
        connection = sqlite3.connect(
            target, timeout=LOCK_WAIT_SECONDS, isolation_level="IMMEDIATE", check_same_thread=False
        )
        connection.execute("PRAGMA secure_delete = ON")
        if target == IN_MEMORY:
            connection.execute(f"PRAGMA max_page_count = {MEMORY_BOUND_BYTES // _PAGE_BYTES}")
        else:
            _use_wal(connection)
        return connection

    if target == IN_MEMORY:
        return create_engine("sqlite://", creator=connect, poolclass=StaticPool, hide_parameters=True)
    return create_engine("sqlite://", creator=connect, poolclass=QueuePool, max_overflow=-1, hide_parameters=True)


def share_used(connection: Connection) -> float:
    """How full the store in memory is, from 0 to 1. It asks the driver directly, since every write does this."""
    driver: Any = connection.connection.driver_connection
    pages: int = driver.execute("PRAGMA page_count").fetchone()[0]
    free: int = driver.execute("PRAGMA freelist_count").fetchone()[0]
    return (pages - free) * _PAGE_BYTES / MEMORY_BOUND_BYTES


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


def postgres_engine(target: str) -> Engine:
    if not target.startswith(("postgresql://", "postgres://", "postgresql+psycopg://")):
        raise ConfigError(f"A store is a file's path or a postgresql:// URL, not {target.partition('://')[0]}://.")
    try:
        url = make_url(target).set(drivername="postgresql+psycopg")
    except (ValueError, ArgumentError):
        # The parser's own text may quote a piece of the password.
        raise ConfigError("The store's URL is not of the form postgresql://user:password@host:port/name.") from None
    # Without the last two, a call would wait for hours on a server whose machine has gone.
    patience = {"connect_timeout": LOCK_WAIT_SECONDS, "keepalives_idle": 15, "tcp_user_timeout": 30_000}
    url = url.update_query_dict({key: f"{value:.0f}" for key, value in patience.items()} | dict(url.query))
    with needs_extra("postgres"):
        engine = create_engine(url, pool_pre_ping=True, pool_size=10, hide_parameters=True)
    event.listen(engine, "connect", _limit_lock_waits)
    return engine


def _limit_lock_waits(connection: Any, _: object) -> None:
    connection.execute(
        "SELECT set_config('lock_timeout', %s, false) WHERE current_setting('lock_timeout') = '0'",
        [f"{LOCK_WAIT_SECONDS}s"],
    )
    connection.commit()
