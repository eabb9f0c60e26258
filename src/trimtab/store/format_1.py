"""Migration 1. Stores in use were made by these statements, so they never change: add a migration instead."""

from sqlalchemy import Connection

_TABLES = """
CREATE TABLE trimtab_migrations (version INTEGER NOT NULL PRIMARY KEY);

CREATE TABLE trimtab_conversations (
    id TEXT NOT NULL PRIMARY KEY, tenant TEXT NOT NULL, "user" TEXT NOT NULL, session TEXT NOT NULL,
    family TEXT NOT NULL, forked_at TEXT, version BIGINT NOT NULL, calls INTEGER NOT NULL, state {bytes} NOT NULL,
    created {double} NOT NULL, updated {double} NOT NULL);
CREATE INDEX trimtab_conversations_owner ON trimtab_conversations (tenant, "user");
CREATE INDEX trimtab_conversations_family ON trimtab_conversations (family);
CREATE INDEX ix_trimtab_conversations_forked_at ON trimtab_conversations (forked_at);

CREATE TABLE trimtab_bodies (
    family TEXT NOT NULL, digest TEXT NOT NULL, json {bytes} NOT NULL, PRIMARY KEY (family, digest));

CREATE TABLE trimtab_calls (
    conversation TEXT NOT NULL, number INTEGER NOT NULL, parent INTEGER, time {double} NOT NULL, tip TEXT NOT NULL,
    output TEXT, added TEXT NOT NULL, uses TEXT NOT NULL, outcome {bytes}, manifest {bytes} NOT NULL,
    PRIMARY KEY (conversation, number));
CREATE INDEX ix_trimtab_calls_tip ON trimtab_calls (tip);
CREATE INDEX ix_trimtab_calls_output ON trimtab_calls (output);

CREATE TABLE trimtab_events (conversation TEXT NOT NULL, time {double} NOT NULL, json {bytes} NOT NULL);
CREATE INDEX ix_trimtab_events_conversation ON trimtab_events (conversation);

CREATE TABLE trimtab_memories (
    "row" {serial} NOT NULL PRIMARY KEY, id TEXT NOT NULL, owner TEXT NOT NULL,
    slot TEXT NOT NULL, kind TEXT NOT NULL, "key" TEXT NOT NULL, text TEXT NOT NULL, source TEXT NOT NULL,
    time {double} NOT NULL, confidence {double} NOT NULL, state TEXT NOT NULL, conversation TEXT NOT NULL,
    message TEXT NOT NULL);
CREATE INDEX trimtab_memories_owner ON trimtab_memories (owner, id);
CREATE INDEX ix_trimtab_memories_slot ON trimtab_memories (slot);
CREATE INDEX ix_trimtab_memories_conversation ON trimtab_memories (conversation);

CREATE TABLE trimtab_observed (digest TEXT NOT NULL PRIMARY KEY) {keyed};

CREATE TABLE trimtab_sources (
    id TEXT NOT NULL PRIMARY KEY, shelf TEXT NOT NULL, source TEXT NOT NULL, collection TEXT NOT NULL,
    date TEXT NOT NULL, version INTEGER NOT NULL, digest TEXT NOT NULL, chunks INTEGER NOT NULL,
    embedder TEXT NOT NULL);
CREATE INDEX ix_trimtab_sources_shelf ON trimtab_sources (shelf);

CREATE TABLE trimtab_chunks (
    "row" {serial} NOT NULL PRIMARY KEY, source TEXT NOT NULL, text TEXT NOT NULL, vector {bytes});
CREATE INDEX ix_trimtab_chunks_source ON trimtab_chunks (source);

CREATE TABLE trimtab_shelves (
    id TEXT NOT NULL PRIMARY KEY, entries BIGINT NOT NULL, length BIGINT NOT NULL, version BIGINT NOT NULL);

CREATE TABLE trimtab_frequencies (token TEXT NOT NULL PRIMARY KEY, entries INTEGER NOT NULL) {keyed};

CREATE TABLE trimtab_memory_tokens (entry {row} NOT NULL PRIMARY KEY, shelf TEXT NOT NULL, tokens TEXT NOT NULL);
CREATE TABLE trimtab_chunk_tokens (entry {row} NOT NULL PRIMARY KEY, shelf TEXT NOT NULL, tokens TEXT NOT NULL)
"""
_WORDS = {
    "sqlite": {"bytes": "BLOB", "double": "DOUBLE", "serial": "INTEGER", "row": "INTEGER", "keyed": "WITHOUT ROWID"},
    "postgresql": {"bytes": "BYTEA", "double": "DOUBLE PRECISION", "serial": "BIGSERIAL", "row": "BIGINT", "keyed": ""},
}
_TOKEN_INDEX = {
    "sqlite": (
        "CREATE VIRTUAL TABLE {0}_fts USING fts5(tokens, content='', detail=none, columnsize=0, tokenize=ascii)",
        "CREATE TRIGGER {0}_added AFTER INSERT ON {0} BEGIN "
        "INSERT INTO {0}_fts(rowid, tokens) VALUES (new.entry, new.tokens); END",
        "CREATE TRIGGER {0}_removed AFTER DELETE ON {0} BEGIN "
        "INSERT INTO {0}_fts({0}_fts, rowid, tokens) VALUES ('delete', old.entry, old.tokens); END",
    ),
    "postgresql": (
        "CREATE INDEX {0}_gin ON {0} USING gin ((string_to_array(tokens, ' ') COLLATE \"C\")) "
        "WITH (gin_pending_list_limit = 1024)",
    ),
}


def create_tables(connection: Connection) -> None:
    dialect = connection.dialect.name
    for statement in _TABLES.format(**_WORDS[dialect]).split(";"):
        connection.exec_driver_sql(statement)
    for table in ("trimtab_memory_tokens", "trimtab_chunk_tokens"):
        for statement in _TOKEN_INDEX[dialect]:
            connection.exec_driver_sql(statement.format(table))
