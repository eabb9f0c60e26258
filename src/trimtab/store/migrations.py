"""Numbered migrations. The number of the last one applied is the store's format version."""

from collections.abc import Callable

from sqlalchemy import Connection, func, insert, inspect, select

from trimtab.errors import StoreError
from trimtab.store import format_1, format_2, schema

_POSTGRES_LOCK = 0x7472696D
MIGRATIONS: tuple[Callable[[Connection], None], ...] = (format_1.create_tables, format_2.upgrade)
FORMAT_VERSION = len(MIGRATIONS)


def stored_version(connection: Connection) -> int:
    if not inspect(connection).has_table(schema.migrations.name):
        return 0
    version = connection.scalar(select(func.max(schema.migrations.c.version))) or 0
    if version > FORMAT_VERSION:
        raise StoreError(
            f"The store has format {version}, and this Trimtab reads up to {FORMAT_VERSION}. Upgrade Trimtab."
        )
    return version


def migrate(connection: Connection) -> None:
    """Apply what is missing, in the caller's transaction, while other processes wait."""
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("BEGIN IMMEDIATE")
    else:
        connection.execute(select(func.pg_advisory_xact_lock(_POSTGRES_LOCK)))
    for version in range(stored_version(connection) + 1, FORMAT_VERSION + 1):
        MIGRATIONS[version - 1](connection)
        connection.execute(insert(schema.migrations).values(version=version))
