"""Making room in the store in memory, by dropping what callers send again anyway."""

import json
from collections.abc import Callable

from sqlalchemy import Connection, delete, select, update

from trimtab.store.erasure import delete_log, erase_unowned_bodies
from trimtab.store.log import new_version
from trimtab.store.memories import drop_excerpts
from trimtab.store.schema import conversations

# Relatives share their bodies, and finding which of those can go reads the whole family. So go in batches: small
# beside the number of conversations, so that little more is dropped than is needed.
_BATCHES = 16


def drop_least_recent(connection: Connection, has_room: Callable[[], bool]) -> None:
    """Drop conversations' logs, the least recently used first. Pins, tasks, chat histories and profiles stay."""
    columns = conversations.c
    logged = select(columns.id, columns.family, columns.session, columns.state).where(columns.calls > 0)
    droppable = []
    for row in connection.execute(logged.order_by(columns.updated)).all():
        state = json.loads(row.state)
        has_settings = bool(state.get("pins") or state.get("task"))
        # Without a session, only its log leads back to a conversation's pins and task.
        if not state.get("chat") and (row.session or not has_settings):
            droppable.append((row, has_settings))
    size = len(droppable) // _BATCHES + 1
    for start in range(0, len(droppable), size):
        if has_room():
            return
        batch = droppable[start : start + size]
        for row, has_settings in batch:
            delete_log(connection, row.id)
            emptied = update(conversations).values(calls=0, version=new_version())
            connection.execute((emptied if has_settings else delete(conversations)).where(columns.id == row.id))
        for family in {row.family for row, _ in batch}:
            erase_unowned_bodies(connection, family)
        drop_excerpts(connection, [row.id for row, _ in batch])
