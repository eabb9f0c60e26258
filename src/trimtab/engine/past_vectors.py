"""The vectors of each user's latest excerpts, as one process holds them between searches."""

from collections import OrderedDict
from dataclasses import dataclass, field
from threading import Lock

from trimtab.engine.vectors import Vectors
from trimtab.memory.past import Alike
from trimtab.store.database import Database
from trimtab.store.memory_records import MemoryRecords
from trimtab.store.memory_rows import MemoryRow
from trimtab.store.search import Shelf
from trimtab.text.meaning import Texts

LATEST = 2_000
"""Excerpts. It bounds what a new process reads. Older ones are found by their words."""
_USERS = 32  # Each takes up to 15 MB with vectors of 384 numbers.


@dataclass
class _Held:
    texts: Texts = field(default_factory=lambda: Texts([]))
    conversations: list[str] = field(default_factory=list)
    positions: dict[int, int] = field(default_factory=dict)
    last: MemoryRow | None = None
    entries: int = 0
    """How many the shelf had."""


class PastVectors:
    def __init__(self, vectors: Vectors, database: Database) -> None:
        self._vectors, self._database = vectors, database
        self._held: OrderedDict[str, _Held] = OrderedDict()
        self._lock = Lock()

    def alike(self, owner: str, shelf: Shelf, query: str, warnings: list[str] | None = None) -> Alike | None:
        with self._lock:
            held = self._held[owner] = self._updated(self._held.pop(owner, _Held()), owner, shelf)
            positions = dict(held.positions)
            if len(self._held) > _USERS:
                self._held.popitem(last=False)
        likeness = self._vectors.likeness(held.texts, len(positions), query, [] if warnings is None else warnings)
        self._vectors.share_out(held.texts, held.conversations)
        return Alike(positions, likeness) if likeness else None

    def release(self) -> None:
        with self._lock:
            self._held.clear()

    def _updated(self, held: _Held, owner: str, shelf: Shelf) -> _Held:
        with self._database.read() as connection:
            records = MemoryRecords(self._database, connection, owner)
            rows = records.excerpts_from(held.last.row if held.last else 0, LATEST)
            if held.last:
                has_only_grown = rows[:1] == [held.last] and shelf.entries >= held.entries + len(rows) - 1
                is_kept = has_only_grown and len(held.positions) + len(rows) < 2 * LATEST
                held, rows = (held, rows[1:]) if is_kept else (_Held(), records.excerpts_from(0, LATEST))
        for row in rows:
            held.positions[row.row], held.last = len(held.positions), row
            held.texts.texts.append(row.text)
            held.conversations.append(row.conversation)
        held.entries = shelf.entries
        return held
