"""Reading and writing one owner's long-term memory, inside a transaction."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from sqlalchemy import Connection, insert, or_, select, update

from trimtab.store.database import Database
from trimtab.store.log import batches
from trimtab.store.memories import episode_shelf, erase, index
from trimtab.store.search import lock
from trimtab.store.search_schema import memories, observed


class MemoryRow(NamedTuple):
    """The columns are described in `search_schema`. `row` is 0 until it is stored."""

    id: str
    kind: Literal["fact", "episode", "rule"]
    key: str
    text: str
    source: str
    time: float
    confidence: float
    state: Literal["current", "superseded"]
    owner: str
    slot: str
    conversation: str
    message: str
    row: int = 0


_SELECT = select(*(memories.c[name] for name in MemoryRow._fields))
_CURRENT = memories.c.state == "current"


@dataclass(frozen=True, slots=True)
class MemoryRecords:
    database: Database
    connection: Connection
    owner: str

    def lock(self) -> None:
        """Call before reading what a write depends on."""
        lock(self.connection, self.owner)

    def all(self, history: bool) -> list[MemoryRow]:
        return self._own() if history else self._own(_CURRENT)

    def current(self, slot: str) -> MemoryRow | None:
        return next(iter(self._read(_SELECT.where(memories.c.slot == slot, _CURRENT))), None)

    def slots_named(self, id: str, slot: str) -> set[str]:
        return {row.slot for row in self._own(or_(memories.c.id == id, memories.c.slot == slot))}

    def facts_in(self, slots: Collection[str]) -> list[MemoryRow]:
        return self._own(memories.c.slot.in_(slots), memories.c.kind == "fact")

    def episodes(self) -> list[MemoryRow]:
        return self._own(memories.c.kind == "episode")

    def latest(self, key_prefix: str, limit: int) -> list[MemoryRow]:
        """Current records, the newest first."""
        query = _SELECT.where(memories.c.owner == self.owner, _CURRENT, memories.c.key.startswith(key_prefix))
        return self._read(query.order_by(memories.c.time.desc(), memories.c.row.desc()).limit(limit))

    def rows_from(self, conversation: str) -> set[int]:
        return set(self.connection.scalars(select(memories.c.row).where(memories.c.conversation == conversation)))

    def by_row(self, rows: Iterable[int], shared_owner: str) -> dict[int, MemoryRow]:
        found = (row for batch in batches(rows) for row in self._read(_SELECT.where(memories.c.row.in_(batch))))
        return {row.row: row for row in found if row.owner in (self.owner, shared_owner)}

    def observed_among(self, digests: Iterable[str]) -> set[str]:
        queries = (select(observed.c.digest).where(observed.c.digest.in_(batch)) for batch in batches(digests))
        return {digest for query in queries for digest in self.connection.scalars(query)}

    def mark_observed(self, digests: Iterable[str]) -> set[str]:
        """Returns those that are new."""
        mark = self.database.insert(observed).on_conflict_do_nothing().returning(observed.c.digest)
        return set(self.connection.scalars(mark, [{"digest": digest} for digest in digests]))

    def add(self, new: MemoryRow, terms: Sequence[str]) -> None:
        row = self.connection.execute(insert(memories).returning(memories.c.row), _values(new)).scalar_one()
        index.add(self.connection, episode_shelf(self.owner) if new.kind == "episode" else self.owner, {row: terms})

    def update(self, changed: MemoryRow) -> None:
        """Its key and text must be as they were, since the index is left alone."""
        self.connection.execute(update(memories).where(memories.c.row == changed.row).values(_values(changed)))

    def supersede(self, old: MemoryRow) -> None:
        self.update(old._replace(state="superseded"))
        index.remove(self.connection, [old.row])

    def erase(self, slots: Collection[str]) -> int:
        return erase(self.connection, memories.c.slot.in_(slots))

    def _own(self, *conditions: Any) -> list[MemoryRow]:
        return self._read(_SELECT.where(memories.c.owner == self.owner, *conditions).order_by(memories.c.row))

    def _read(self, query: Any) -> list[MemoryRow]:
        return list(map(MemoryRow._make, self.connection.execute(query)))


def _values(row: MemoryRow) -> dict[str, Any]:
    return {name: value for name, value in row._asdict().items() if name != "row"}
