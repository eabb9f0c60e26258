"""Migration 2."""

from sqlalchemy import Connection, LargeBinary

from trimtab.store.file_names import name_files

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
    *(
        f"ALTER TABLE trimtab_memories ADD COLUMN {column}"
        for column in (
            "seq INTEGER NOT NULL DEFAULT 0",
            "turn INTEGER NOT NULL DEFAULT 0",
            "root TEXT NOT NULL DEFAULT ''",
            "role TEXT NOT NULL DEFAULT ''",
            "worth {double} NOT NULL DEFAULT 0",
            "context TEXT NOT NULL DEFAULT ''",
            "place BIGINT",
        )
    ),
    "UPDATE trimtab_memories SET worth = 2 WHERE conversation = ''",
    "CREATE INDEX trimtab_memories_place ON trimtab_memories (place) WHERE place IS NOT NULL",
    """CREATE INDEX trimtab_memories_worth ON trimtab_memories (owner, worth, "row")
        WHERE worth > 0 AND state = 'current'""",
    """CREATE INDEX trimtab_memories_time ON trimtab_memories (owner, time, "row")
        WHERE worth > 0 AND state = 'current'""",
    'CREATE INDEX trimtab_memories_excerpts ON trimtab_memories (owner, "row") WHERE place IS NOT NULL',
    "CREATE INDEX trimtab_memories_outdated ON trimtab_memories (message) WHERE state = 'superseded'",
    "CREATE TABLE trimtab_unread (conversation TEXT NOT NULL PRIMARY KEY, updated {double} NOT NULL)",
    """INSERT INTO trimtab_unread SELECT id, updated FROM trimtab_conversations WHERE "user" <> '' AND calls > 0""",
    "ALTER TABLE trimtab_sources ADD COLUMN name TEXT NOT NULL DEFAULT ''",
    "CREATE INDEX ix_trimtab_sources_name ON trimtab_sources (name)",
)


def upgrade(connection: Connection) -> None:
    double = "DOUBLE" if connection.dialect.name == "sqlite" else "DOUBLE PRECISION"
    binary = LargeBinary().compile(dialect=connection.dialect)
    for statement in _STATEMENTS:
        connection.exec_driver_sql(statement.format(double=double, bytes=binary))
    name_files(connection)
