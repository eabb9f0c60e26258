"""A row of long-term memory, and its place in the search index. Only current rows are indexed."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import Any, Literal, NamedTuple, TypeAlias

from sqlalchemy import Connection, select, update

from trimtab.store.log import batches
from trimtab.store.search import SearchIndex
from trimtab.store.search_schema import memories, memory_tokens
from trimtab.text.dates import date_terms
from trimtab.text.queries import index_terms

index = SearchIndex(memory_tokens)

State: TypeAlias = Literal["current", "superseded", "repeated", "withdrawn"]
"""A repeated row says what a later one says too. A withdrawn one comes from a message that was edited out."""
Role: TypeAlias = Literal[
    "",
    # What the profile draws on. A change may be about something that another conversation said, and an update is
    # a fact that replaced another.
    "lasting",
    "change",
    "update",
    # A fact together with a later sentence that changes it. That sentence is its context.
    "sequel",
    # A field of something that a tool returned.
    "entity",
    # Excerpts of the user's messages.
    "user",
    "request",
    "passing",
    "for now",
    "others",
    "pasted",
    # Excerpts of the rest: words before a call, the start of a reply, the rest of one, and a call with its result.
    "step",
    "reply",
    "assistant",
    "result",
]


class MemoryRow(NamedTuple):
    """The columns are described in `search_schema`. `row` is 0 until it is stored."""

    kind: Literal["fact", "episode", "rule"]
    key: str
    text: str
    source: str
    time: float
    confidence: float = 1.0
    message: str = ""
    seq: int = 0
    turn: int = 0
    role: Role = ""
    worth: float = 0.0
    context: str = ""
    place: int | None = None
    id: str = ""
    state: State = "current"
    owner: str = ""
    slot: str = ""
    conversation: str = ""
    root: str = ""
    row: int = 0


SELECT = select(*(memories.c[name] for name in MemoryRow._fields))


def episode_shelf(owner: str) -> str:
    return f"{owner}-episodes"


def read(connection: Connection, query: Any, values: Mapping[str, Any] | None = None) -> list[MemoryRow]:
    return list(map(MemoryRow._make, connection.execute(query, values).all()))


def shelve(connection: Connection, rows: Iterable[MemoryRow]) -> None:
    shelves: dict[str, dict[int, list[str]]] = defaultdict(dict)
    for row in rows:
        if row.kind == "episode":
            shelves[episode_shelf(row.owner)][row.row] = index_terms(row.text) + date_terms(row.text, row.time)
        else:
            # An entity is found by its id and its values. The names of its fields are too common.
            key = row.context.rpartition(" ")[2] if row.role == "entity" else row.key * (row.kind == "fact")
            said = row.context * (row.role != "entity")
            shelves[row.owner][row.row] = index_terms(f"{key.replace('_', ' ')} {said or row.text}")
    for shelf, entries in shelves.items():
        index.add(connection, shelf, entries)


def set_state(connection: Connection, rows: Collection[MemoryRow], state: State) -> None:
    for batch in batches(row.row for row in rows):
        connection.execute(update(memories).where(memories.c.row.in_(batch)).values(state=state))
    index.remove(connection, [row.row for row in rows if row.state == "current"])
    if state == "current":
        shelve(connection, rows)


def settle(connection: Connection, slots: Iterable[str]) -> None:
    """After rows have gone or come back, make the latest that stands in each slot the current one."""
    for batch in batches(slots):
        standing = SELECT.where(memories.c.slot.in_(batch), memories.c.state != "withdrawn")
        rows = read(connection, standing.order_by(memories.c.time, memories.c.row))
        latest = {row.slot: row for row in rows}
        set_state(connection, [row for row in rows if row.state == "current" and row != latest[row.slot]], "superseded")
        set_state(connection, [row for row in latest.values() if row.state != "current"], "current")
