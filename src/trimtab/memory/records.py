"""How a stored row reads: to the developer as a record, and to the model as a block."""

import re
from dataclasses import dataclass, fields
from typing import Literal

from trimtab.blocks import Block
from trimtab.jsonio import digest
from trimtab.store.memory_rows import MemoryRow
from trimtab.text.dates import day_of, periods_in, spelt

DEVELOPER, MODEL = "developer", "summariser"
"""Sources. That of the user's own words starts with "user,", and that of a tool's is its name."""
RECORD_ID = re.compile("m[0-9a-f]{10}")
GIVEN = 2.0
"""The worth of what the developer adds, which outranks all that the user said."""
_BORROWED = "user, quoting or playing someone else"


@dataclass(frozen=True, slots=True)
class Record:
    id: str
    kind: Literal["fact", "episode", "rule"]
    key: str
    text: str
    source: str
    time: float
    confidence: float
    state: Literal["current", "superseded"] = "current"


def record_of(row: MemoryRow) -> Record:
    values = (getattr(row, field.name) for field in fields(Record)[:-1])
    return Record(*values, "current" if row.state in ("current", "repeated") else "superseded")  # type: ignore[call-arg]


def slot_of(owner: str, key: str) -> str:
    return digest(owner + key.strip().casefold())


def block_key(slot: str, is_sequel: bool = False) -> str:
    return f"memory:{slot[:16]}" + "+" * is_sequel


def is_users(row: MemoryRow) -> bool:
    return bool(row.conversation) and row.source.startswith("user,")


def sequel(at: MemoryRow, key: str, value: str, change: str) -> MemoryRow:
    return at._replace(kind="fact", key=key, text=f'{value}, then: "{change}"', role="sequel", context=change)


def voice_of(row: MemoryRow) -> str:
    """Of an excerpt: the kind of message that it stands in."""
    return "user" if is_users(row) or row.role == "pasted" else "result" if row.role == "result" else "assistant"


def words_of(row: MemoryRow) -> str:
    """The user's own sentence where there is one, and otherwise a fact with its name."""
    if row.context and row.role != "entity":
        return row.context
    name = row.key.partition(":")[0]
    return row.text if row.kind != "fact" or row.text.startswith(f"{name}:") else f"{name}: {row.text}"


def block_of(row: MemoryRow, text: str | None = None, remark: str = "") -> Block:
    """Labelled with its day and its author. Relative dates are resolved after the text."""
    text, day = words_of(row) if text is None else text, day_of(row.time)
    dates = {period.words: period.name for period in periods_in(text, day) if period.is_relative}
    notes = [f"{words} = {name}" for words, name in dates.items()] + [remark] * bool(remark)
    author = "user" if is_users(row) else _BORROWED if row.role == "pasted" else row.source.partition(", turn")[0]
    label = f"{spelt(day)}, {author}" if row.conversation else author
    text += f" [{'; '.join(notes)}]" if notes else ""
    return Block("memory", text, label, block_key(row.slot, row.role == "sequel"), origin=row.conversation)
