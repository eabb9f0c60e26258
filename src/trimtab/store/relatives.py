"""Questions about calls and conversations that hold the same messages."""

import json
from collections import defaultdict
from collections.abc import Collection
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, bindparam, func, select

from trimtab.jsonio import DIGEST_CHARS
from trimtab.store.codec import from_stored
from trimtab.store.database import Database
from trimtab.store.log import CallRow, Owner
from trimtab.store.manifest import Manifest
from trimtab.store.schema import calls, conversations

SHORTEST_DIALOGUE = 3
"""A request, a reply and what follows it. A branch that never got so far is a side request, such as for a title."""
_MOST_ENDINGS = 200
"""Rows read for one look-up. An ending such as "OK." and "Go on." may be in any number of calls."""
_LONE_CALLS = 3
"""A greeting or a menu may be answered without a call, so fewer calls than this do not show that a caller is alone."""
_ENDING_WITH = (
    select(calls.c.conversation, calls.c.number, calls.c.tip, calls.c.ending)
    .where(calls.c.ending.in_(bindparam("endings", expanding=True)))
    .order_by(calls.c.time.desc(), calls.c.number.desc())
    .limit(_MOST_ENDINGS)
)


class EndingRow(NamedTuple):
    conversation: str
    number: int
    tip: str
    ending: str


def heads_of(calls: dict[int, CallRow]) -> dict[int, tuple[int, int]]:
    """For each call without a parent: the latest call that descends from it, and their longest history's length."""
    known: dict[int, tuple[int, int]] = {}
    heads: dict[int, tuple[int, int]] = {}
    for number, call in calls.items():
        root, length = (number, 0) if call.parent is None else known[call.parent]
        known[number] = root, (length := length + len(call.added))
        heads[root] = number, max(length, heads.get(root, (0, 0))[1])
    return heads


def ending_with(database: Database, endings: Collection[str]) -> list[EndingRow]:
    """The calls whose history has one of these endings, the latest first."""
    with database.read() as connection:
        return [EndingRow(*row) for row in connection.execute(_ENDING_WITH, {"endings": list(endings)})]


def has_ending(database: Database, prefix: str) -> bool:
    """Whether any call's ending starts like this."""
    query = select(calls.c.number).where(calls.c.ending.between(prefix, prefix.ljust(DIGEST_CHARS, "f")))
    with database.read() as connection:
        return connection.execute(query.limit(1)).first() is not None


def was_repeated(database: Database, tip: str) -> bool:
    """Whether more than one request had exactly this history."""
    with database.read() as connection:
        return _any_repeated(connection, [tip])


def is_lone(database: Database, earlier: Collection[str]) -> bool:
    """Whether several of these earlier histories were sent only once. A second caller would have sent them too."""
    with database.read() as connection:
        return _is_lone(connection, list(earlier))


def _is_lone(connection: Connection, tips: Any) -> bool:
    other = calls.alias()
    once = select(other.c.tip).where(other.c.tip.in_(tips)).group_by(other.c.tip).having(func.count() == 1)
    return len(connection.execute(once.limit(_LONE_CALLS)).all()) == _LONE_CALLS


def is_shared(database: Database, conversation: str, number: int) -> bool:
    """Whether the history of this call, or of a later one, was continued in two ways or sent by a second caller."""
    own = select(calls.c.tip).where(calls.c.conversation == conversation, calls.c.number >= number)
    forks = select(conversations.c.id).where(conversations.c.forked_at.in_(own), conversations.c.id != conversation)
    with database.read() as connection:
        if connection.execute(forks.limit(1)).first():
            return True
        earlier = select(calls.c.tip).where(calls.c.conversation == conversation, calls.c.number < number)
        return _any_repeated(connection, own) and not _is_lone(connection, earlier)


def _any_repeated(connection: Connection, tips: Any) -> bool:
    other = calls.alias()
    twice = select(other.c.tip).where(other.c.tip.in_(tips)).group_by(other.c.tip).having(func.count() > 1)
    sent: set[str] = set()
    with connection.execute(select(calls.c.tip, calls.c.manifest).where(calls.c.tip.in_(twice))) as rows:
        for tip, data in rows:
            # `compact()` and rollbacks repeat a history, but no caller sent it.
            if not from_stored(Manifest, json.loads(data)).unsent:
                if tip in sent:
                    return True
                sent.add(tip)
    return False


def shows(connection: Connection, kind: str) -> ColumnElement[bool]:
    """The condition that a call adds a block of this kind."""
    position = func.instr if connection.dialect.name == "sqlite" else func.pg_catalog.position
    return position(calls.c.manifest, f'"kind":"{kind}"'.encode()) > 0


def has_documents(database: Database, conversation: str) -> bool:
    with database.read() as connection:
        query = select(calls.c.number).where(calls.c.conversation == conversation, shows(connection, "document"))
        return connection.execute(query.limit(1)).first() is not None


def copies_of(connection: Connection, conversation: str, owner: Owner) -> dict[str, bool]:
    """The owner's other conversations without a session that repeat this one, and whether each says more besides.

    A retry, an edit or a shortened history leaves such a copy. It holds this one's first message, or begins with one
    of its messages, or has half of its messages in common with it. A copy of a copy counts too.
    """
    columns = conversations.c
    query = (
        select(calls.c.conversation, calls.c.added)
        .join(conversations, columns.id == calls.c.conversation)
        .where(columns.tenant == owner.tenant, columns.user == owner.user, columns.session == "")
        .order_by(calls.c.number)
    )
    said: dict[str, list[str]] = defaultdict(list)
    for name, added in connection.execute(query):
        said[name] += (body[:DIGEST_CHARS] for body in added.split())
    if not (own := set(said.get(conversation, ()))):
        return {}
    family = select(columns.family).where(columns.id == conversation).scalar_subquery()
    found = set(connection.scalars(select(columns.id).where(columns.family == family)))
    for name, listed in said.items():
        if (common := len(own.intersection(listed))) > 1 and common * 2 >= min(len(own), len(set(listed))):
            found.add(name)
    return {name: not own.issuperset(said[name]) for name in _linked(found, said) - {conversation}}


def _linked(start: set[str], said: dict[str, list[str]]) -> set[str]:
    """These conversations and all that they lead to, where one holds the message that another begins with."""
    holding, beginning = defaultdict(list), defaultdict(list)
    for name, listed in said.items():
        for body in listed:
            holding[body].append(name)
        for body in listed[:1]:
            beginning[body].append(name)
    found, waiting = set(), list(start)
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            waiting += (other for body in said[name][:1] for other in holding.pop(body, ()))
            waiting += (other for body in said[name] for other in beginning.pop(body, ()))
    return found
