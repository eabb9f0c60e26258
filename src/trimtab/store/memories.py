"""Erasing long-term memory, inside the caller's transaction. Each erasure returns how many records went."""

from typing import Any

from sqlalchemy import Connection, delete, func, select

from trimtab.jsonio import compact, digest
from trimtab.store.schema import conversations
from trimtab.store.search import SearchIndex, lock
from trimtab.store.search_schema import memories, memory_tokens, shelves

index = SearchIndex(memory_tokens)


def owner_id(tenant: str, user: str) -> str:
    """Also the id of the shelf of this owner's facts and rules, whose lock covers all their records."""
    return digest(compact(["memory", tenant, user]))


def episode_shelf(owner: str) -> str:
    return f"{owner}-episodes"


def erase_conversation(connection: Connection, *ids: str) -> int:
    return erase(connection, memories.c.conversation.in_(ids), memories.c.conversation != "")


def orphans(connection: Connection, before: float) -> list[str]:
    """The conversations that left memories before this time, and were refused before their first call was logged."""
    logged = select(conversations.c.id).where(conversations.c.id == memories.c.conversation).exists()
    origins = select(memories.c.conversation).where(memories.c.conversation != "", ~logged)
    return list(
        connection.scalars(origins.group_by(memories.c.conversation).having(func.max(memories.c.time) < before))
    )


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
