"""The steps in which Trimtab answered its own tools. A client's history lacks them, so they are kept by its reply."""

import json
from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import bindparam, func, select, update

from trimtab.jsonio import compact, encode
from trimtab.messages import Json
from trimtab.store.database import Database
from trimtab.store.log import batches, hold
from trimtab.store.schema import hidden_steps


class Steps(NamedTuple):
    reply: str
    """A digest of the reply that the client got."""
    place: int
    """How many messages its request had."""
    follows: str
    """A digest of the last of them."""
    kept: Json
    heir: str | None = None
    """A digest of the first message that followed the reply, where only that caller may have the steps."""


_COLUMNS = hidden_steps.c
_PLACES = select(_COLUMNS.opening, _COLUMNS.place).where(_COLUMNS.scope == bindparam("scope")).distinct()
_BEHIND = select(_COLUMNS.reply, _COLUMNS.place, _COLUMNS.follows, _COLUMNS.json, _COLUMNS.heir).where(
    _COLUMNS.reply.in_(bindparam("replies", expanding=True))
)


def add(database: Database, conversation: str, scope: str, opening: str, steps: Steps) -> None:
    """The first steps that led to a reply stay, so that what is put back never changes."""
    row = {"reply": steps.reply, "place": steps.place, "follows": steps.follows, "json": encode(compact(steps.kept))}
    with database.write() as connection:
        if hold(connection, conversation):
            insert = database.insert(hidden_steps).on_conflict_do_nothing()
            connection.execute(insert, {**row, "conversation": conversation, "scope": scope, "opening": opening})


def places(database: Database, scope: str) -> list[tuple[str, int]]:
    """Where this scope's histories have hidden steps, each place with a digest of how that history opened."""
    with database.read() as connection:
        return [(opening, place) for opening, place in connection.execute(_PLACES, {"scope": scope})]


def behind(database: Database, replies: Collection[str]) -> list[Steps]:
    with database.read() as connection:
        rows = [row for batch in batches(replies) for row in connection.execute(_BEHIND, {"replies": batch})]
    return [Steps(reply, place, follows, json.loads(data), heir) for reply, place, follows, data, heir in rows]


def inherit(database: Database, steps: Steps, heir: str) -> bool:
    """True for the first heir only."""
    row = _COLUMNS.reply == steps.reply, _COLUMNS.place == steps.place, _COLUMNS.follows == steps.follows
    change = update(hidden_steps).where(*row).values(heir=func.coalesce(_COLUMNS.heir, heir))
    with database.write() as connection:
        return heir in connection.scalars(change.returning(_COLUMNS.heir)).all()
