"""The tables of long-term memory and the knowledge base."""

from sqlalchemy import BigInteger, Column, Double, Index, Integer, LargeBinary, Table, Text

from trimtab.store.schema import metadata

# SQLite numbers rows by itself only in a column declared INTEGER.
_RowId = BigInteger().with_variant(Integer, "sqlite")

memories = Table(
    "trimtab_memories",
    metadata,
    Column("row", _RowId, primary_key=True),
    Column("id", Text, nullable=False),
    # A digest of the tenant and the user.
    Column("owner", Text, nullable=False),
    # A digest of the owner and the key: all the values of one fact share it.
    Column("slot", Text, nullable=False, index=True),
    Column("kind", Text, nullable=False),
    Column("key", Text, nullable=False),
    Column("text", Text, nullable=False),
    Column("source", Text, nullable=False),
    Column("time", Double, nullable=False),
    Column("confidence", Double, nullable=False),
    Column("state", Text, nullable=False),
    # Both are empty for what a developer added.
    Column("conversation", Text, nullable=False, index=True),
    Column("message", Text, nullable=False),
    # The position of that message, its turn, and the hash of the first message on its branch.
    Column("seq", Integer, nullable=False),
    Column("turn", Integer, nullable=False),
    Column("root", Text, nullable=False),
    Column("role", Text, nullable=False),
    # Its claim to a place in the profile, or 0.
    Column("worth", Double, nullable=False),
    # For a fact: the sentence that states it, or the entity that it belongs to.
    Column("context", Text, nullable=False),
    # For an excerpt. Neighbours in a conversation have consecutive places.
    Column("place", BigInteger),
    Index("trimtab_memories_owner", "owner", "id"),
    # These five are partial.
    Index("trimtab_memories_place", "place"),
    Index("trimtab_memories_worth", "owner", "worth", "row"),
    Index("trimtab_memories_time", "owner", "time", "row"),
    Index("trimtab_memories_excerpts", "owner", "row"),
    Index("trimtab_memories_outdated", "message"),
)

# Conversations of format 1 that have yet to be indexed.
unread = Table(
    "trimtab_unread",
    metadata,
    Column("conversation", Text, primary_key=True),
    Column("updated", Double, nullable=False),
)

# A digest of each observation ever made. They outlive the records, so that resent history brings nothing back.
observed = Table("trimtab_observed", metadata, Column("digest", Text, primary_key=True), sqlite_with_rowid=False)

sources = Table(
    "trimtab_sources",
    metadata,
    Column("id", Text, primary_key=True),
    Column("shelf", Text, nullable=False, index=True),
    Column("source", Text, nullable=False),
    Column("collection", Text, nullable=False),
    Column("date", Text, nullable=False),
    Column("version", Integer, nullable=False),
    Column("digest", Text, nullable=False),
    Column("chunks", Integer, nullable=False),
    # The name of the model that made its chunks' vectors, or empty.
    Column("embedder", Text, nullable=False),
    # What the model is shown in place of a file's path, or empty.
    Column("name", Text, nullable=False, server_default="", index=True),
)

chunks = Table(
    "trimtab_chunks",
    metadata,
    Column("row", _RowId, primary_key=True),
    Column("source", Text, nullable=False, index=True),
    Column("text", Text, nullable=False),
    Column("vector", LargeBinary),
)

# A shelf is a set of entries that are searched together, such as one user's facts.
shelves = Table(
    "trimtab_shelves",
    metadata,
    Column("id", Text, primary_key=True),
    Column("entries", BigInteger, nullable=False),
    Column("length", BigInteger, nullable=False),
    # A fresh random number at each change.
    Column("version", BigInteger, nullable=False),
)

frequencies = Table(
    "trimtab_frequencies",
    metadata,
    Column("token", Text, primary_key=True),
    Column("entries", Integer, nullable=False),
    sqlite_with_rowid=False,
)


def _tokens_table(name: str) -> Table:
    return Table(
        name,
        metadata,
        Column("entry", _RowId, primary_key=True, autoincrement=False),
        Column("shelf", Text, nullable=False),
        Column("tokens", Text, nullable=False),
    )


# Apart, so that erasing a memory never rewrites the far larger index of documents.
memory_tokens = _tokens_table("trimtab_memory_tokens")
chunk_tokens = _tokens_table("trimtab_chunk_tokens")
