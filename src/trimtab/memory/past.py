"""Searching a user's earlier conversations. The store proposes excerpts, and the archive's own ranking judges them."""

from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from typing import NamedTuple

from trimtab.history.search.stretches import REACH, Excerpt, Message, search_stretches
from trimtab.memory.records import is_users, words_of
from trimtab.store.memory_records import MemoryRecords
from trimtab.store.memory_rows import MemoryRow, index
from trimtab.store.search import Shelf
from trimtab.text.dates import day_of, periods_in
from trimtab.text.passages import clip
from trimtab.text.queries import gist, query_terms
from trimtab.text.ranking import Query

# These bound a search's cost for a user with any past: excerpts proposed, of which some are the present
# conversation's; those that are read with their neighbours; and hits.
_PROPOSED, _READ, _MOST_HITS = 200, 32, 60
_NEAR_BEST = 0.2  # Matches below this share of the best score seldom hold the answer.
_ENDING_CHARS = 160  # Enough of a reply to say how a request ended.
_ENDINGS_SOUGHT = 4  # For the best hits, whose turns are too long to have been read with them.
_NOT_VOLUNTEERED = ("pasted", "passing")


class Hit(NamedTuple):
    score: float
    rows: list[MemoryRow]
    """Excerpts that stay together, such as a request and how it ended."""


class Past:
    """One search. It is `volunteered` if nobody asked for it, and then it finds only strong matches."""

    def __init__(self, records: MemoryRecords, shelf: Shelf, text: str, now: float, outside: str, volunteered: bool):
        self._records, self._shelf, self._text = records, shelf, text
        self._outside, self._volunteered = outside, volunteered
        self._terms = query_terms(text) | {period.name: 1.0 for period in periods_in(gist(text), day_of(now))}
        self.changed: set[str] = set()
        """The ids of the excerpts found that say something which has since been replaced."""

    def hits(self, replaced: Iterable[MemoryRow] = ()) -> list[Hit]:
        """The best first. `replaced` are facts that are about to be superseded."""
        query, rows = self._candidates()
        by_number = {row.row: row for row in rows}
        ranked = self._ranked(query, rows) if rows else []
        runs = [Hit(score, [by_number[number] for number in run]) for score, run in ranked[:_MOST_HITS]]
        runs = [hit for hit in runs if hit.score >= runs[0].score * _NEAR_BEST]
        outdated = [*replaced, *self._records.outdated_in({row.message for hit in runs for row in hit.rows})]
        by_place, hits = {row.place: row for row in rows}, list[Hit]()
        for score, run in runs:
            if kept := [row for row in run if self._adds(row, outdated)]:
                hits.append(Hit(score, kept + self._ending(kept[-1], by_place, len(hits) < _ENDINGS_SOUGHT)))
        return hits

    def _candidates(self) -> tuple[Query, list[MemoryRow]]:
        """The excerpts that promise most and their neighbours, in their conversations' order."""
        records = self._records
        query, proposed = index.propose(records.connection, self._shelf, self._terms, _PROPOSED)
        places = records.places_of(proposed, self._outside) if proposed else {}
        best = list(islice((number for number in proposed if number in places), _READ))
        around = {at + step for row in best if (at := places[row]) is not None for step in range(-REACH, REACH + 1)}
        alone = records.by_row(number for number in best if places[number] is None).values()
        excerpts = sorted(records.at_places(around), key=lambda row: row.place or 0)
        # A statement is found on its own only where its message has no excerpts.
        messages = {row.message for row in excerpts}
        return query, excerpts + [row for row in alone if row.message not in messages]

    def _ranked(self, query: Query, rows: list[MemoryRow]) -> list[tuple[float, list[int]]]:
        """Scores with their runs of row numbers."""
        held = index.held(self._records.connection, self._shelf, query, (row.row for row in rows))
        usual: tuple[dict[str, int], int] = {}, self._shelf.length // self._shelf.entries

        def messages(stretch: Iterator[tuple[int, MemoryRow]]) -> Iterator[Message]:
            for (_, kind), group in groupby((row for _, row in stretch), lambda row: (row.message, _kind(row))):
                parts = list(group)
                excerpts = [Excerpt(row.row, *held.get(row.row, usual)) for row in parts]
                yield Message(kind, sum(len(row.text.encode()) for row in parts), excerpts)

        stretches = groupby(enumerate(rows), lambda pair: pair[1].place - pair[0] if pair[1].place else pair[1].id)
        listed = [list(messages(stretch)) for _, stretch in stretches]
        return search_stretches(listed, query, "\n" not in self._text, self._volunteered)

    def _adds(self, row: MemoryRow, outdated: list[MemoryRow]) -> bool:
        if row.text == self._text.strip() and row.text[-1] in "?？":
            return False
        replaced = [words_of(old) for old in outdated if old.message == row.message and words_of(old) in row.text]
        self.changed.update([row.id] if replaced else [])
        return not self._volunteered or not (row.role in _NOT_VOLUNTEERED or row.text in replaced)

    def _ending(self, row: MemoryRow, by_place: dict[int | None, MemoryRow], may_seek: bool) -> list[MemoryRow]:
        """How the turn ended, for a request or the announcement of a call."""
        if row.role not in ("request", "step") or row.place is None:
            return []
        ending = None
        for place in range(row.place + 1, row.place + REACH + 1):
            if (later := by_place.get(place)) is None or later.turn != row.turn:
                break
            ending = later if later.role in ("reply", "result") else ending
        if may_seek and not (ending and ending.role == "reply"):
            ending = self._records.ending(row.turn, row.place)
        return [ending._replace(text=clip(ending.text, _ENDING_CHARS))] if ending else []


def _kind(row: MemoryRow) -> str:
    return "user" if is_users(row) or row.role == "pasted" else "result" if row.role == "result" else "assistant"
