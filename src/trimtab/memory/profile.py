"""The profile: who the user is, and their lasting rules, limits and tastes, in their own words."""

from collections.abc import Iterable
from functools import cache

from trimtab.memory.observing import ONLY_IF_NEEDED
from trimtab.memory.records import GIVEN, words_of
from trimtab.store.memory_records import MemoryRecords
from trimtab.store.memory_rows import MemoryRow
from trimtab.text.queries import subject

CANDIDATES = 100
"""Of the worthiest rows, and again of the latest. It bounds the work for a user with any past."""
_MOST_GIVEN = 200
_BYTES = 1300  # About 350 tokens in either language, which leaves room for labels and the heading.
_LABEL_BYTES = 20
# Added to a statement's worth: for a change, since what it changes would mislead without it, and for the newest.
_CHANGE, _RECENT = 0.1, 0.1
_OPENING = 0.3  # What opens a conversation is volunteered. Later sentences mostly react to a reply.
_PER_BYTE = 0.002  # Taken from it: a long sentence must be surer than the two that it would displace.


def profile(records: MemoryRecords, outside: str = "") -> list[list[MemoryRow]]:
    """The best first, each with the later statements that may change it. None is from the conversation `outside`."""
    rows = {*records.worthiest(CANDIDATES), *records.latest(CANDIDATES)}
    said = in_order(row for row in rows if row.conversation not in ("", outside))
    about = cache(lambda row: subject(words_of(row)))
    changes = [row for row in said if row.role == "change"]
    ranks = {row.id: _rank(row) + _RECENT * at / len(said) for at, row in enumerate(said)}
    bundles, shown, room = [], "", _BYTES
    for row in sorted((row for row in said if row.worth > ONLY_IF_NEEDED), key=lambda row: -ranks[row.id]):
        if _size(row) > room:
            continue
        later = [new for new in changes if (new.time, new.row) > (row.time, row.row) and about(row) & about(new)]
        closest = sorted(later, key=lambda new: len(about(row) & about(new)))[-1:]
        told = dict.fromkeys([*with_history(records, row), *closest, *later[-1:]])
        bundle = [each for each in {words_of(each): each for each in told}.values() if words_of(each) not in shown]
        if bundle and (size := sum(map(_size, bundle))) <= room:
            bundles.append(bundle)
            shown += "\n".join(["", *map(words_of, bundle)])
            room -= size
    return bundles


def with_history(records: MemoryRecords, row: MemoryRow) -> list[MemoryRow]:
    """A sequel comes after the statement that it changes."""
    older = records.in_slots([row.slot]) if row.role == "sequel" else []
    return [*in_order(old for old in older if old.role != "sequel" and old.state == "superseded")[-1:], row]


def given(records: MemoryRecords) -> list[MemoryRow]:
    """What the developer has added, the newest first."""
    return records.worthiest(_MOST_GIVEN, GIVEN)


def in_order(rows: Iterable[MemoryRow]) -> list[MemoryRow]:
    return sorted(rows, key=lambda row: (row.time, row.row))


def _rank(row: MemoryRow) -> float:
    return row.worth + _CHANGE * (row.role == "change") + _OPENING * (row.turn <= 1) - _PER_BYTE * _size(row)


def _size(row: MemoryRow) -> int:
    return len(words_of(row).encode()) + _LABEL_BYTES
