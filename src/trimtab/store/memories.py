"""Erasing long-term memory, inside the caller's transaction. Each function returns how many records went."""

from typing import Any

from sqlalchemy import Connection, delete, select

from trimtab.jsonio import compact, digest
from trimtab.store.search import SearchIndex, lock
from trimtab.store.search_schema import memories, memory_tokens, shelves

index = SearchIndex(memory_tokens)


def owner_id(tenant: str, user: str) -> str:
    """Also the id of the shelf of this owner's facts and rules, whose lock covers all their records."""
    return digest(compact(["memory", tenant, user]))


def episode_shelf(owner: str) -> str:
    return f"{owner}-episodes"


def erase_conversation(connection: Connection, conversation: str) -> int:
    return erase(connection, memories.c.conversation == conversation, memories.c.conversation != "")


def erase_user(connection: Connection, tenant: str, user: str) -> int:
    owner = owner_id(tenant, user)
    lock(connection, owner)
    count = erase(connection, memories.c.owner == owner)
    connection.execute(delete(shelves).where(shelves.c.id.in_([owner, episode_shelf(owner)])))
    return count


def erase(connection: Connection, *conditions: Any) -> int:
    owners = connection.scalars(select(memories.c.owner).where(*conditions).distinct()).all()
    if not owners:
        return 0
    for owner in sorted(owners):
        lock(connection, owner)
    rows = connection.scalars(delete(memories).where(*conditions).returning(memories.c.row)).all()
    index.remove(connection, rows)
    index.purge(connection)
    return len(rows)
