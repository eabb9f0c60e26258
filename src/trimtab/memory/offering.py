"""What a user's turn is offered: the profile when a conversation opens, and then whatever bears on the request."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from trimtab.blocks import Block
from trimtab.memory.long_term import find_facts
from trimtab.memory.observing import ONLY_IF_NEEDED
from trimtab.memory.past import Past
from trimtab.memory.profile import given, profile, with_history
from trimtab.memory.records import block_of, words_of
from trimtab.store.memory_records import MemoryRecords
from trimtab.store.memory_rows import MemoryRow
from trimtab.store.search import Shelf
from trimtab.window.draft import Bundle


def opening(
    records: MemoryRecords, shared: str, conversation: str, restated: set[str]
) -> tuple[list[Bundle], list[Bundle]]:
    """What the developer added, and the user's statements, without the facts whose keys are `restated`."""
    owners = dict.fromkeys((records.owner, shared))
    rules = [[row] for owner in owners for row in given(replace(records, owner=owner))]
    said = profile(records, conversation) if records.owner != shared else []
    return _bundles(rules), _bundles([row for row in rows if row.key not in restated] for rows in said)


def news(
    records: MemoryRecords, owners: Iterable[str], is_own: Callable[[MemoryRow], bool], since: float, limit: int
) -> list[Bundle]:
    """What the profile has gained since this conversation's own was written."""
    rows = (row for owner in owners for row in replace(records, owner=owner).latest(limit, since))
    return _bundles(with_history(records, row) for row in rows if row.worth > ONLY_IF_NEEDED and not is_own(row))


def facts(records: MemoryRecords, shelf: Shelf, query: str, limit: int, skipped: set[str]) -> list[Bundle]:
    """`skipped` has the keys and the conversations whose facts are not wanted."""
    found = find_facts(records, shelf, query, limit)
    return _bundles([row for row in rows if skipped.isdisjoint((row.key, row.conversation))] for rows in found)


def excerpts(past: Past, replaced: Iterable[MemoryRow], in_view: Callable[[MemoryRow], bool]) -> Iterator[Bundle]:
    """Each conversation's stand together, in order."""
    hits, first = (
        [hit for hit in past.hits(replaced) if not any(map(in_view, hit.rows))],
        dict[str, tuple[float, int]](),
    )
    for row in sorted((row for hit in hits for row in hit.rows), key=lambda row: (row.time, row.row)):
        first.setdefault(row.conversation, (row.time, row.row))
    remarks = dict.fromkeys(past.unanswered, "no answer was recorded") | dict.fromkeys(past.changed, "since changed")
    for _, rows in hits:
        yield {(*first[row.conversation], row.row): block_of(row, remark=remarks.get(row.id, "")) for row in rows}


def _bundles(groups: Iterable[list[MemoryRow]]) -> list[Bundle]:
    return [{(row.time, row.row, 0): _block(row) for row in rows} for rows in groups if rows]


def _block(row: MemoryRow) -> Block:
    """A sentence that changes a fact says which, since what it replaces is not shown."""
    is_update = row.role == "update" and row.context
    return block_of(row, remark=words_of(row._replace(context="")) if is_update else "")
