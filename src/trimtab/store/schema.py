"""The tables of the log, as the latest migration leaves them."""

from sqlalchemy import BigInteger, Column, Double, Index, Integer, LargeBinary, MetaData, Table, Text

metadata = MetaData()

migrations = Table("trimtab_migrations", metadata, Column("version", Integer, primary_key=True, autoincrement=False))

conversations = Table(
    "trimtab_conversations",
    metadata,
    Column("id", Text, primary_key=True),
    Column("tenant", Text, nullable=False),
    Column("user", Text, nullable=False),
    Column("session", Text, nullable=False),
    # Conversations without a session that open alike are one family, and share their bodies.
    Column("family", Text, nullable=False),
    # Without a session, a history that parts from a known one becomes a conversation of its own at this link.
    Column("forked_at", Text, index=True),
    # A fresh random number at each change, so that a deleted and restarted conversation never looks unchanged.
    Column("version", BigInteger, nullable=False),
    Column("calls", Integer, nullable=False),
    Column("state", LargeBinary, nullable=False),
    Column("created", Double, nullable=False),
    Column("updated", Double, nullable=False),
    Index("trimtab_conversations_owner", "tenant", "user"),
    Index("trimtab_conversations_family", "family"),
)

bodies = Table(
    "trimtab_bodies",
    metadata,
    Column("family", Text, primary_key=True),
    Column("digest", Text, primary_key=True),
    Column("json", LargeBinary, nullable=False),
)

calls = Table(
    "trimtab_calls",
    metadata,
    Column("conversation", Text, primary_key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("parent", Integer),
    Column("time", Double, nullable=False),
    # Hash chains over the history and over the messages sent; `output` is null where they are the same.
    Column("tip", Text, nullable=False, index=True),
    Column("output", Text, index=True),
    # Digests of the messages that are new since the parent, and of every other body that this call first used.
    Column("added", Text, nullable=False),
    Column("uses", Text, nullable=False),
    Column("outcome", LargeBinary),
    Column("manifest", LargeBinary, nullable=False),
    # A digest of the history's last two messages, by which a request that lacks its start finds the call.
    Column("ending", Text, index=True),
)

vectors = Table(
    "trimtab_vectors",
    metadata,
    # A digest of the embedder's name and the text.
    Column("key", Text, primary_key=True),
    Column("conversation", Text, nullable=False, index=True),
    Column("vector", LargeBinary, nullable=False),
)

hidden_steps = Table(
    "trimtab_hidden_steps",
    metadata,
    Column("reply", Text, primary_key=True),
    Column("place", Integer, primary_key=True, autoincrement=False),
    Column("follows", Text, primary_key=True),
    Column("conversation", Text, nullable=False, index=True),
    # Digests of the session, or else of the owner and the opening; and of the opening, its first few messages.
    Column("scope", Text, nullable=False, index=True),
    Column("opening", Text, nullable=False),
    Column("heir", Text),
    Column("json", LargeBinary, nullable=False),
)

events = Table(
    "trimtab_events",
    metadata,
    Column("conversation", Text, nullable=False, index=True),
    Column("time", Double, nullable=False),
    Column("json", LargeBinary, nullable=False),
)

summaries = Table(
    "trimtab_summaries",
    metadata,
    Column("conversation", Text, primary_key=True),
    Column("cycle", Text, primary_key=True),
    Column("last", Integer, nullable=False),
    Column("tip", Text, nullable=False),
    Column("started", Double, nullable=False),
    Column("text", Text),
    Column("warning", Text, nullable=False),
    Column("tokens", BigInteger, nullable=False),
    Column("cached_tokens", BigInteger, nullable=False),
    Column("reported", Integer, nullable=False),
)
