"""The profile: who the user is, and their lasting rules, limits and tastes, in their own words."""

from collections.abc import Iterable

from trimtab.memory.observing import ONLY_IF_NEEDED
from trimtab.memory.records import words_of
from trimtab.store.memory_records import MemoryRecords
from trimtab.store.memory_rows import MemoryRow
from trimtab.text.queries import subject

CANDIDATES = 200
"""Of the worthiest rows, and again of the latest. It bounds the work for a user with any past."""
_BYTES = 1300  # About 350 tokens in either language, which leaves room for labels and the heading.
_LABEL_BYTES = 20
# Added to a statement's worth: for a change, since what it changes would mislead without it, and for the newest.
_CHANGE, _RECENT = 0.1, 0.1


def profile(records: MemoryRecords, outside: str = "") -> list[list[MemoryRow]]:
    """The best first, each with the later statements that may change it. None is from the conversation `outside`."""
    rows = {*records.worthiest(CANDIDATES), *records.latest(CANDIDATES)}
    said = in_order(row for row in rows if row.conversation not in ("", outside))
    subjects = {row.id: subject(words_of(row)) for row in said}
    ranks = {
        row.id: row.worth + _CHANGE * (row.role == "change") + _RECENT * at / len(said) for at, row in enumerate(said)
    }
    bundles, shown, room = [], "", _BYTES
    for row in sorted((row for row in said if row.worth > ONLY_IF_NEEDED), key=lambda row: -ranks[row.id]):
        if _size(row) > room:
            continue
        later = [
            new for new in said[said.index(row) + 1 :] if new.role == "change" and subjects[row.id] & subjects[new.id]
        ]
        closest = sorted(later, key=lambda new: len(subjects[row.id] & subjects[new.id]))[-1:]
        bundle = [each for each in dict.fromkeys([row, *closest, *later[-1:]]) if words_of(each) not in shown]
        if bundle and (size := sum(map(_size, bundle))) <= room:
            bundles.append(bundle)
            shown += "\n".join(["", *map(words_of, bundle)])
            room -= size
    return bundles


def given(records: MemoryRecords) -> list[MemoryRow]:
    """What the developer has added, the newest first."""
    return [row for row in records.worthiest(CANDIDATES) if not row.conversation]


def in_order(rows: Iterable[MemoryRow]) -> list[MemoryRow]:
    return sorted(rows, key=lambda row: (row.time, row.row))


def _size(row: MemoryRow) -> int:
    return len(words_of(row).encode()) + _LABEL_BYTES
