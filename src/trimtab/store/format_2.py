"""Migration 2."""

from sqlalchemy import Connection

_STATEMENTS = (
    "ALTER TABLE trimtab_calls ADD COLUMN ending TEXT",
    "CREATE INDEX ix_trimtab_calls_ending ON trimtab_calls (ending)",
    """CREATE TABLE trimtab_summaries (
        conversation TEXT NOT NULL, cycle TEXT NOT NULL, last INTEGER NOT NULL, tip TEXT NOT NULL,
        started {double} NOT NULL, text TEXT, warning TEXT NOT NULL, tokens BIGINT NOT NULL,
        cached_tokens BIGINT NOT NULL, reported INTEGER NOT NULL, PRIMARY KEY (conversation, cycle))""",
)


def upgrade(connection: Connection) -> None:
    double = "DOUBLE" if connection.dialect.name == "sqlite" else "DOUBLE PRECISION"
    for statement in _STATEMENTS:
        connection.exec_driver_sql(statement.format(double=double))
