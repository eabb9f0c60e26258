"""Erasing long-term memory, inside the caller's transaction. Each erasure returns how many records went."""

from collections.abc import Collection

from sqlalchemy import ColumnElement, Connection, delete, func, select

from trimtab.jsonio import compact, digest
from trimtab.store.log import batches
from trimtab.store.memory_rows import episode_shelf, index, settle
from trimtab.store.schema import conversations
from trimtab.store.search import lock
from trimtab.store.search_schema import memories, shelves, unread


def owner_id(tenant: str, user: str) -> str:
    """Also the id of the shelf of this owner's facts and rules, whose lock covers all their records."""
    return digest(compact(["memory", tenant, user]))


def erase_conversation(connection: Connection, *ids: str) -> int:
    return erase(connection, memories.c.conversation.in_(ids) & (memories.c.conversation != ""))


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


def drop_excerpts(connection: Connection, ids: Collection[str]) -> None:
    """To make room. Facts and the profile stay."""
    erase(connection, *(memories.c.conversation.in_(batch) & memories.c.place.is_not(None) for batch in batches(ids)))


def erase(connection: Connection, *selections: ColumnElement[bool]) -> int:
    """The rows that meet any of the conditions. What they replaced or repeated stands again."""
    owners = {owner for which in selections for owner in connection.scalars(select(memories.c.owner).where(which))}
    if not owners:
        return 0
    for owner in sorted(owners):
        lock(connection, owner)
    deletion = delete(memories).returning(memories.c.row, memories.c.slot)
    gone = [row for which in selections for row in connection.execute(deletion.where(which))]
    index.remove(connection, [row for row, _ in gone])
    settle(connection, {slot for _, slot in gone})
    index.purge(connection)
    return len(gone)


def unread_conversations(connection: Connection) -> list[str]:
    """Those that were logged before conversations were indexed, and still wait for it, the oldest first."""
    return list(connection.scalars(select(unread.c.conversation).order_by(unread.c.updated)))


def mark_read(connection: Connection, conversation: str) -> None:
    connection.execute(delete(unread).where(unread.c.conversation == conversation))
