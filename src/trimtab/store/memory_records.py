"""Reading and writing one owner's long-term memory, inside a transaction."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import BindParameter, Connection, bindparam, func, insert, literal_column, or_, select, update

from trimtab.jsonio import digest
from trimtab.store.database import Database
from trimtab.store.log import batches
from trimtab.store.memories import erase
from trimtab.store.memory_rows import SELECT, MemoryRow, State, read, set_state, settle, shelve
from trimtab.store.search import lock
from trimtab.store.search_schema import memories, observed

_PLACES = 2**22  # For one conversation's excerpts. The 40 bits above them are a digest of its id.
_LONGEST_TURN = 2000  # Excerpts. It bounds the search for a turn's end.

_is = memories.c
_OWN = _is.owner == bindparam("owner")
_WANTED: BindParameter[Any] = bindparam("wanted", expanding=True)
# Spelt as in the partial indexes, or they would not be used.
_CURRENT, _SUPERSEDED = (_is.state == literal_column(f"'{state}'") for state in ("current", "superseded"))
_IN_PROFILE = SELECT.where(_OWN, _is.worth > literal_column("0"), _CURRENT).limit(bindparam("limit"))
_WORTHIEST = _IN_PROFILE.where(_is.worth >= bindparam("least")).order_by(_is.worth.desc(), _is.row.desc())
_LATEST = _IN_PROFILE.where(_is.time >= bindparam("since")).order_by(_is.time.desc(), _is.row.desc())
_BY_ROW = SELECT.where(_is.row.in_(_WANTED))
_BY_PLACE = SELECT.where(_is.place.in_(_WANTED), _is.state != "withdrawn")
_CURRENT_IN = SELECT.where(_is.slot.in_(_WANTED), _CURRENT)
_OUTDATED = SELECT.where(_is.message.in_(_WANTED), _SUPERSEDED)
_PLACES_OF = select(_is.row, _is.place, _is.role.in_(("reply", "assistant")))
_PLACES_OF = _PLACES_OF.where(_is.row.in_(_WANTED), _is.conversation != bindparam("outside"))
_BETWEEN = _is.place.between(bindparam("first"), bindparam("last"))
_LAST_PLACE = select(func.max(_is.place)).where(_BETWEEN)
_ENDING = SELECT.where(_BETWEEN, _is.turn == bindparam("turn"), _is.role.in_(("reply", "result")))
_ENDING = _ENDING.where(_is.state != "withdrawn").order_by(_is.place.desc()).limit(1)
_EXCERPTS = SELECT.where(_OWN, _is.place.is_not(None), _CURRENT, _is.row >= bindparam("first"))
_FOLLOWING = _EXCERPTS.order_by(_is.row).limit(bindparam("limit"))
_EXCERPTS = _EXCERPTS.order_by(_is.row.desc()).limit(bindparam("limit"))
_DIALOGUE = _EXCERPTS.where(_is.role.not_in(("step", "assistant", "result")), _is.turn <= bindparam("turns"))
_ADD = insert(memories).returning(_is.id, _is.row)


@dataclass(frozen=True, slots=True)
class MemoryRecords:
    database: Database
    connection: Connection
    owner: str

    def lock(self) -> None:
        """Call before reading what a write depends on."""
        lock(self.connection, self.owner)

    def listed(self, *states: State) -> list[MemoryRow]:
        """All but excerpts."""
        return self._own(_is.state.in_(states), _is.place.is_(None))

    def worthiest(self, limit: int, least: float = 0.0) -> list[MemoryRow]:
        return self._read(_WORTHIEST, limit=limit, least=least)

    def latest(self, limit: int, since: float = float("-inf")) -> list[MemoryRow]:
        """Of the rows that the profile draws on."""
        return self._read(_LATEST, limit=limit, since=since)

    def excerpts_from(self, row: int, limit: int) -> list[MemoryRow]:
        """The latest of those from this row number on, in order."""
        return self._read(_EXCERPTS, first=row, limit=limit)[::-1]

    def excerpts_after(self, row: int, limit: int) -> list[MemoryRow]:
        """The first of those after this row number."""
        return self._read(_FOLLOWING, first=row + 1, limit=limit)

    def latest_dialogue(self, limit: int, turns: int) -> list[MemoryRow]:
        """Excerpts of the user's messages and of the starts of replies, from each conversation's first turns."""
        return self._read(_DIALOGUE, first=0, limit=limit, turns=turns)

    def current(self, slots: Iterable[str]) -> dict[str, MemoryRow]:
        return {row.slot: row for row in self._each(_CURRENT_IN, slots)}

    def in_slots(self, slots: Iterable[str]) -> list[MemoryRow]:
        return self._each(SELECT.where(_is.slot.in_(_WANTED)).order_by(_is.row), slots)

    def named(self, id: str, slot: str) -> list[MemoryRow]:
        return self._own(or_(_is.id == id, _is.slot == slot))

    def learned(self) -> list[MemoryRow]:
        """All that came from conversations."""
        return self._own(_is.conversation != "")

    def by_row(self, rows: Iterable[int]) -> dict[int, MemoryRow]:
        return {row.row: row for row in self._each(_BY_ROW, rows)}

    def at_places(self, places: Iterable[int]) -> list[MemoryRow]:
        return self._each(_BY_PLACE, places)

    def places_of(self, rows: Sequence[int], outside: str) -> tuple[dict[int, int | None], set[int]]:
        """For those of the rows that are not from this conversation, and which of them are from replies."""
        found = self.connection.execute(_PLACES_OF, {"wanted": rows, "outside": outside}).all()
        return {row: place for row, place, _ in found}, {row for row, _, is_reply in found if is_reply}

    def outdated_in(self, messages: Iterable[str]) -> list[MemoryRow]:
        return self._each(_OUTDATED, messages)

    def ending(self, turn: int, place: int) -> MemoryRow | None:
        """The last reply or result of the turn that has an excerpt at this place."""
        found = self._read(_ENDING, first=place, last=place + _LONGEST_TURN, turn=turn)
        return next((row for row in found if row.owner == self.owner), None)

    def next_place(self, conversation: str) -> int:
        first = int(digest(conversation)[:10], 16) * _PLACES
        last = self.connection.scalar(_LAST_PLACE, {"first": first, "last": first + _PLACES - 1})
        return first if last is None else int(last) + 1

    def of_conversation(self, conversation: str) -> list[MemoryRow]:
        return read(self.connection, SELECT.where(_is.conversation == conversation).order_by(_is.row))

    def observed_among(self, digests: Iterable[str]) -> set[str]:
        queries = (select(observed.c.digest).where(observed.c.digest.in_(batch)) for batch in batches(digests))
        return {found for query in queries for found in self.connection.scalars(query)}

    def mark_observed(self, digests: Iterable[str]) -> set[str]:
        """Returns those that are new."""
        mark = self.database.insert(observed).on_conflict_do_nothing().returning(observed.c.digest)
        return set(self.connection.scalars(mark, [{"digest": each} for each in digests]))

    def add(self, new: Sequence[MemoryRow]) -> None:
        if new:
            numbers: dict[str, int] = dict(self.connection.execute(_ADD, list(map(_values, new))).all())
            shelve(self.connection, [row._replace(row=numbers[row.id]) for row in new if row.state == "current"])

    def rate(self, old: MemoryRow, new: MemoryRow) -> None:
        """Give a row that was stored before there was a profile its standing in it."""
        change = {name: getattr(new, name) for name in ("role", "worth", "context", "seq", "turn", "root")}
        self.connection.execute(update(memories).where(_is.row == old.row).values(change))

    def set_state(self, rows: Collection[MemoryRow], state: State) -> None:
        set_state(self.connection, rows, state)

    def settle(self, slots: Iterable[str]) -> None:
        settle(self.connection, slots)

    def erase(self, slots: Collection[str]) -> None:
        erase(self.connection, *(_is.slot.in_(batch) for batch in batches(slots)))

    def _own(self, *conditions: Any) -> list[MemoryRow]:
        return self._read(SELECT.where(_OWN, *conditions).order_by(_is.row))

    def _read(self, query: Any, **values: Any) -> list[MemoryRow]:
        return read(self.connection, query, {"owner": self.owner, **values})

    def _each(self, query: Any, wanted: Iterable[Any]) -> list[MemoryRow]:
        # The owner is checked here, since in the query it would tempt SQLite to the wrong index.
        found = (row for batch in batches(wanted) for row in self._read(query, wanted=batch))
        return [row for row in found if row.owner == self.owner]


def _values(row: MemoryRow) -> dict[str, Any]:
    return {name: value for name, value in row._asdict().items() if name != "row"}
