"""Stored vectors. Each belongs to the conversation that first had its text, and is erased with it."""

from collections.abc import Iterable, Mapping

from sqlalchemy import select

from trimtab.store.database import Database
from trimtab.store.log import ConversationRow, batches
from trimtab.store.schema import conversations, vectors


def read_vectors(database: Database, keys: Iterable[str]) -> dict[str, bytes]:
    with database.read() as connection:
        queries = (select(vectors.c.key, vectors.c.vector).where(vectors.c.key.in_(batch)) for batch in batches(keys))
        return {key: vector for query in queries for key, vector in connection.execute(query)}


def write_vectors(database: Database, owner: ConversationRow, made: Mapping[str, bytes]) -> bool:
    """False, with nothing written, if the conversation was erased while they were being made."""
    rows = [{"key": key, "conversation": owner.id, "vector": made[key]} for key in sorted(made)]
    with database.write() as connection:
        database.hold_off_erasure(connection)
        connection.execute(database.insert(vectors).on_conflict_do_nothing(), rows)
        alive = connection.scalar(select(conversations.c.created).where(conversations.c.id == owner.id))
        if alive != owner.created:
            connection.rollback()
    return bool(alive == owner.created)
