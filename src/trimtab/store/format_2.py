"""Migration 2."""

from sqlalchemy import Connection

_STATEMENTS = (
    "ALTER TABLE trimtab_calls ADD COLUMN ending TEXT",
    "CREATE INDEX ix_trimtab_calls_ending ON trimtab_calls (ending)",
)


def upgrade(connection: Connection) -> None:
    for statement in _STATEMENTS:
        connection.exec_driver_sql(statement)
