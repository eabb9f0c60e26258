"""Deleting conversations and users, with everything that was derived or copied from them."""

import json
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from sqlalchemy import Connection, delete, select, update

from trimtab.blocks import Block
from trimtab.errors import AmbiguousConversationError
from trimtab.jsonio import DIGEST_CHARS
from trimtab.store import memories
from trimtab.store.codec import from_stored
from trimtab.store.database import Database
from trimtab.store.log import Owner, batches, new_version, stored_bytes
from trimtab.store.manifest import Manifest
from trimtab.store.relatives import copies_of, shows
from trimtab.store.schema import bodies, calls, conversations, events, hidden_steps, summaries, vectors

ERASED = "[erased]"


def erase_conversation(database: Database, conversation: str, owner: Owner, *, copies: bool = False) -> bool:
    """Erase it with the conversations that only repeat it. Returns whether there was anything.

    Those that repeat it and say more may be other callers'. They go too if `copies` is set; otherwise nothing does.
    """
    with database.erasing() as connection:
        # On SQLite this takes the write lock, so that no copy is added during the search for them.
        _touch(connection, conversations.c.id == conversation)
        related = {} if owner.session else copies_of(connection, conversation, owner)
        if any(related.values()) and not copies:
            raise AmbiguousConversationError(
                f"Nothing was erased: {sum(related.values()):,} more conversation(s) without a session hold some of "
                "these messages, and may be other callers'. forget(copies=True) erases them too."
            )
        found = sum(_erase(connection, conversations.c.id.in_(batch)) for batch in batches([conversation, *related]))
        # A call that is erased as it finishes can leave memories, though no conversation.
        if owner.user and memories.erase_conversation(connection, conversation):
            erase_copies(connection, owner.tenant, owner.user, origins=[conversation])
            found = 1
    database.scrub()
    return bool(found)


def erase_user(database: Database, tenant: str, user: str) -> int:
    with database.erasing() as connection:
        memories.erase_user(connection, tenant, user)
        count = _erase(connection, conversations.c.tenant == tenant, conversations.c.user == user)
    database.scrub()
    return count


def erase_idle(database: Database, since: float) -> int:
    """A few at a time, so that a large backlog does not keep other writers out."""
    idle, count = conversations.c.updated < since, 0
    with database.read() as connection:
        expired = connection.scalars(select(conversations.c.id).where(idle).order_by(conversations.c.family)).all()
        orphans = memories.orphans(connection, since)
    for batch in batches(expired):
        with database.erasing() as connection:
            count += _erase(connection, idle, conversations.c.id.in_(batch))
    for batch in batches(orphans):
        with database.erasing() as connection:
            memories.erase_conversation(connection, *batch)
    if count or orphans:
        database.scrub()
    return count


def _erase(connection: Connection, *conditions: Any) -> int:
    """Returns how many conversations went."""
    columns = conversations.c
    gone = connection.execute(
        delete(conversations).where(*conditions).returning(columns.id, columns.family, columns.tenant, columns.user)
    ).all()
    for batch in batches(row.id for row in gone):
        delete_log(connection, *batch)
        memories.erase_conversation(connection, *batch)
    for family in {row.family for row in gone}:
        erase_unowned_bodies(connection, family)
    by_user = defaultdict(set)
    for row in gone:
        if row.user:
            by_user[row.tenant, row.user].add(row.id)
    for (tenant, user), origins in by_user.items():
        erase_copies(connection, tenant, user, origins=origins)
    return len(gone)


def delete_log(connection: Connection, *ids: str) -> None:
    """The calls of these conversations, and all that is kept beside them."""
    for table in (calls, events, summaries, vectors, hidden_steps):
        connection.execute(delete(table).where(table.c.conversation.in_(ids)))


def erase_unowned_bodies(connection: Connection, family: str) -> None:
    """A body that conversations share goes with its last owner."""
    # Locking the relatives makes a call that is being added to one of them either finish first or retry.
    relatives = _touch(connection, conversations.c.family == family)
    owned: set[str] = set()
    for batch in batches(relatives):
        for added, uses in connection.execute(
            select(calls.c.added, calls.c.uses).where(calls.c.conversation.in_(batch))
        ):
            owned.update(digest[:DIGEST_CHARS] for digest in f"{added} {uses}".split())
    stored = set(connection.scalars(select(bodies.c.digest).where(bodies.c.family == family)))
    for batch in batches(stored - owned):
        connection.execute(delete(bodies).where(bodies.c.family == family, bodies.c.digest.in_(batch)))


def erase_copies(
    connection: Connection, tenant: str, user: str, keys: Collection[str] = (), origins: Collection[str] = ()
) -> None:
    """Blank the memories with these keys or origins wherever a user's calls showed them. No user means any."""

    def is_copy(block: Block) -> bool:
        return block.key in keys or block.origin in origins

    def blanked(block: Block) -> Block:
        return replace(block, text=ERASED, state="erased", key="", origin="") if is_copy(block) else block

    owner = [conversations.c.tenant == tenant, *([conversations.c.user == user] if user else [])]
    for batch in batches(_touch(connection, *owner)):
        shown = select(calls.c.conversation, calls.c.number, calls.c.manifest).where(
            calls.c.conversation.in_(batch), shows(connection, "memory")
        )
        for conversation, number, data in connection.execute(shown).all():
            manifest = from_stored(Manifest, json.loads(data))
            if any(is_copy(block) for entry in manifest.entries for block in entry.blocks):
                manifest.entries = [entry.with_blocks(blanked) for entry in manifest.entries]
                call = (calls.c.conversation == conversation, calls.c.number == number)
                connection.execute(update(calls).where(*call).values(manifest=stored_bytes(manifest)))


def _touch(connection: Connection, *conditions: Any) -> list[str]:
    """Make every process that holds these conversations in memory read them again."""
    change = update(conversations).where(*conditions).values(version=new_version())
    return list(connection.scalars(change.returning(conversations.c.id)))
