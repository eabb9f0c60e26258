"""Migration 2."""

from sqlalchemy import Connection, LargeBinary

_STATEMENTS = (
    """CREATE TABLE trimtab_hidden_steps (
        reply TEXT NOT NULL, place INTEGER NOT NULL, follows TEXT NOT NULL, conversation TEXT NOT NULL,
        scope TEXT NOT NULL, opening TEXT NOT NULL, heir TEXT, json {bytes} NOT NULL,
        PRIMARY KEY (reply, place, follows))""",
    "CREATE INDEX ix_trimtab_hidden_steps_conversation ON trimtab_hidden_steps (conversation)",
    "CREATE INDEX ix_trimtab_hidden_steps_scope ON trimtab_hidden_steps (scope)",
    "ALTER TABLE trimtab_calls ADD COLUMN ending TEXT",
    "CREATE INDEX ix_trimtab_calls_ending ON trimtab_calls (ending)",
    """CREATE TABLE trimtab_summaries (
        conversation TEXT NOT NULL, cycle TEXT NOT NULL, last INTEGER NOT NULL, tip TEXT NOT NULL,
        started {double} NOT NULL, text TEXT, warning TEXT NOT NULL, tokens BIGINT NOT NULL,
        cached_tokens BIGINT NOT NULL, reported INTEGER NOT NULL, PRIMARY KEY (conversation, cycle))""",
    'CREATE TABLE trimtab_vectors ("key" TEXT NOT NULL PRIMARY KEY, conversation TEXT NOT NULL,'
    " vector {bytes} NOT NULL)",
    "CREATE INDEX ix_trimtab_vectors_conversation ON trimtab_vectors (conversation)",
)


def upgrade(connection: Connection) -> None:
    double = "DOUBLE" if connection.dialect.name == "sqlite" else "DOUBLE PRECISION"
    binary = LargeBinary().compile(dialect=connection.dialect)
    for statement in _STATEMENTS:
        connection.exec_driver_sql(statement.format(double=double, bytes=binary))
