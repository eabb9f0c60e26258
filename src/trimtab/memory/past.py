"""Searching a user's earlier conversations. The store proposes excerpts, and the archive's own ranking judges them."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple, TypeAlias

from trimtab.history.search.index import EXCERPT_CHARS
from trimtab.history.search.stretches import REACH, Excerpt, Message, search_stretches
from trimtab.memory.recent import has_result, recent
from trimtab.memory.records import voice_of, words_of
from trimtab.memory.wanted import Wanted, introduction_of
from trimtab.store.memory_records import MemoryRecords
from trimtab.store.memory_rows import MemoryRow, index
from trimtab.store.search import Shelf
from trimtab.text.dates import day_of, periods_in
from trimtab.text.interest import Interest, is_about_speaker, names_known
from trimtab.text.meaning import Likeness
from trimtab.text.passages import clip
from trimtab.text.queries import gist, query_terms
from trimtab.text.ranking import Query

# These bound a search's cost for a user with any past: excerpts proposed, of which some are the present
# conversation's; those that are read with their neighbours, for a question and for a task; and hits.
_PROPOSED, _READ, _MOST_HITS = 200, 32, 60
_READ_FOR: dict[Interest | None, int] = {"a task": 4, "an errand": 8}
_NEAR_BEST, _NEAR_BEST_FOR_A_TASK = 0.2, 0.5  # Matches below this share of the best score seldom hold the answer.
_ENDING_CHARS = 240  # Enough of a reply to say how a request ended.
_BEST = 4  # These hits come with the other half of their exchange, whatever they are.
_PAUSE_SECONDS = 1800  # A conversation that begins so soon after another may go on with its subject.
_HEARSAY = 0.5  # What a reply counts for in a question about the user, who is the better witness.
_RESOLVED = 0.3  # The weight of the words "last Tuesday", once the day itself is sought.
_BEFORE_RECENT = 6  # Weak matches that rank above the latest conversations.


class Alike(NamedTuple):
    """How like a query some excerpts are in meaning."""

    positions: Mapping[int, int]
    """In `likeness`, by row number."""
    likeness: Likeness


FindAlike: TypeAlias = Callable[[str, Shelf, str], Alike | None]
"""For an owner, the shelf of their excerpts and a query."""


class Hit(NamedTuple):
    score: float
    rows: list[MemoryRow]
    """Excerpts that stay together, such as a request and how it ended."""


@dataclass
class Past:
    """One search. Unless the past is what the text asks about, it finds less, and only strong matches."""

    records: MemoryRecords
    shelf: Shelf
    text: str
    now: float
    outside: str
    """The conversation that is left out."""
    alike: Alike | None = None
    interest: Interest | None = None
    """None if the search was asked for. The search may refine it."""
    opens: bool = False
    """Whether the text is its conversation's first."""
    changed: set[str] = field(default_factory=set)
    """The ids of the excerpts found that say something which has since been replaced."""
    unanswered: set[str] = field(default_factory=set)

    def hits(self, replaced: Iterable[MemoryRow] = ()) -> list[Hit]:
        """The best first. `replaced` are facts that are about to be superseded."""
        query, stretches = self._candidates()
        if self.interest == "a subject" and names_known(self.text, query.weights):
            self.interest = "a known name"
        rows = [row for stretch in stretches for row in stretch]
        by_number = {row.row: row for row in rows}
        ranked, is_strong = self._ranked(query, stretches) if rows else ([], False)
        runs = [Hit(score, [by_number[number] for number in run]) for score, run in ranked[:_MOST_HITS]]
        if self._is_about_speaker:
            runs = [Hit(score * _HEARSAY ** (voice_of(run[0]) == "assistant"), run) for score, run in runs]
            runs.sort(key=lambda hit: -hit.score)
        near = _NEAR_BEST_FOR_A_TASK if self.interest == "a task" else _NEAR_BEST
        runs = [hit for hit in runs if hit.score >= runs[0].score * near]
        if self.alike and not self._is_gated:
            # A question about the past may share no word with its answer, and be only faintly like it.
            nearest = [by_number[number] for number in _nearest(self.alike, _BEST) if number in by_number]
            runs[1:1] = [Hit(runs[0].score if runs else 0.0, [row]) for row in nearest]
        rows = rows if runs else []  # With no match, none of them needs judging.
        outdated = [*replaced, *self.records.outdated_in({row.message for row in rows})]
        by_place, hits = {row.place: row for row in rows}, list[Hit]()
        wanted = Wanted(self.text, self.interest, query)
        introduced = {row: own for row in rows if (own := introduction_of(row, by_place))}
        unwanted = {row for row in rows if not wanted(row, introduced.get(row))}
        # A paste and the words that introduce it each bring the other.
        partners = {own: row for row, own in reversed(introduced.items())} | introduced
        partners = {row: other for row, other in partners.items() if other not in unwanted}
        # A reply repeats what it answers.
        answered = {row.message for row in unwanted}
        unwanted.update(row for row in rows if row.message in answered and voice_of(row) == "assistant")
        for score, run in runs:
            if kept := [row for row in run if row not in unwanted and self._adds(row, outdated)]:
                is_best = len(hits) < _BEST * (2 if self.alike else 1)
                asked = by_place.get((kept[0].place or 0) - 1) if is_best and kept[0].role == "reply" else None
                if asked and voice_of(asked) == "user" and self._adds(asked, outdated):
                    kept.insert(0, _clipped(asked))
                ending = [] if kept[-1].message in answered else self._ending(kept[-1], by_place, is_best)
                beside = [_clipped(other) for row in kept if (other := partners.get(row)) and other not in kept]
                kept += [row for row in dict.fromkeys(beside + ending) if self._adds(row, outdated)]
                hits.append(Hit(score, sorted(kept, key=lambda row: row.row)))
        # A short opening has no context of its own, so it may well go on from where the user left off.
        if self.interest in (None, "a task") or (self._is_gated and not self.opens):
            return hits

        def is_wanted(turn: list[MemoryRow]) -> bool:
            return all(map(wanted, turn)) and (not self._is_gated or has_result(turn))

        lately = [Hit(0.0, rows) for rows in recent(self.records, self.outside, is_strong or self._is_gated, is_wanted)]
        return hits[:_BEFORE_RECENT] + lately + hits[_BEFORE_RECENT:]

    def _candidates(self) -> tuple[Query, list[list[MemoryRow]]]:
        """The excerpts that promise most and their neighbours, as unbroken stretches of dialogue."""
        records, most = self.records, _READ_FOR.get(self.interest, _READ)
        query, proposed = index.propose(
            records.connection, self.shelf, self._terms(), _PROPOSED, any_word=not self._is_gated
        )
        nearest = _nearest(self.alike, most // 2) if self.alike else []
        places, replies = records.places_of(proposed + nearest, self.outside) if proposed or nearest else ({}, set())
        proposed = [row for row in proposed if row in places]
        if self._is_about_speaker:
            passed_over = set([row for row in proposed if row in replies][int(most * _HEARSAY / 2) :])
            proposed.sort(key=passed_over.__contains__)
        best = [*proposed[:most], *filter(places.__contains__, nearest)]
        around = {at + step for row in best if (at := places[row]) is not None for step in range(-REACH, REACH + 1)}
        alone = records.by_row(number for number in best if places[number] is None).values()
        excerpts = sorted(records.at_places(around), key=lambda row: row.place or 0)
        # A statement is found on its own only where its message has no excerpts.
        messages = {row.message for row in excerpts}
        runs = groupby(enumerate(excerpts), lambda pair: (pair[1].place or 0) - pair[0])
        stretches = self._joined([[row for _, row in run] for _, run in runs], best[:_BEST])
        return query, stretches + [[row] for row in alone if row.message not in messages]

    def _terms(self) -> dict[str, float]:
        periods = list(periods_in(gist(self.text), day_of(self.now)))
        resolved = query_terms(" ".join(period.words for period in periods if period.is_relative))
        terms = {term: _RESOLVED if term in resolved else weight for term, weight in query_terms(self.text).items()}
        return terms | {period.name: 1.0 for period in periods}

    def _joined(self, stretches: list[list[MemoryRow]], best: list[int]) -> list[list[MemoryRow]]:
        """Where one of the best ends a conversation, its stretch runs on into the one that the user began next."""
        by_first = {stretch[0].row: stretch for stretch in stretches}
        for stretch in stretches:
            if stretch[0].row not in by_first or not any(row.row in best for row in stretch[-REACH:]):
                continue
            last, following = stretch[-1], self.records.excerpts_after(stretch[-1].row, REACH)
            if not following or (first := following[0]).seq or first.conversation in (last.conversation, self.outside):
                continue
            if 0 <= first.time - last.time <= _PAUSE_SECONDS:
                read = {row.row for each in by_first.values() for row in each}
                unread = [row for row in following if row.conversation == first.conversation and row.row not in read]
                stretch += by_first.pop(first.row, unread)
        return list(by_first.values())

    @property
    def _is_gated(self) -> bool:
        return self.interest not in (None, "the past", "themself")

    @property
    def _is_about_speaker(self) -> bool:
        return not self._is_gated and is_about_speaker(self.text)

    def _ranked(self, query: Query, stretches: list[list[MemoryRow]]) -> tuple[list[tuple[float, list[int]]], bool]:
        """Scores with their runs of row numbers."""
        held = index.held(self.records.connection, self.shelf, query, (row.row for each in stretches for row in each))
        usual: tuple[dict[str, int], int] = {}, self.shelf.length // self.shelf.entries
        positions, joined = self.alike.positions if self.alike else {}, dict[int, list[int]]()

        def messages(stretch: list[MemoryRow]) -> Iterator[Message]:
            for (_, kind), group in groupby(stretch, lambda row: (row.message, voice_of(row))):
                parts = list(group)
                excerpts = [Excerpt(row.row, *held.get(row.row, usual), positions.get(row.row)) for row in parts]
                # A short message that was cut between its authors still ranks as one.
                if parts[1:] and sum(len(row.text) for row in parts) <= EXCERPT_CHARS:
                    joined[parts[0].row], excerpts = [row.row for row in parts], [self._as_one(excerpts)]
                yield Message(kind, sum(len(row.text.encode()) for row in parts), excerpts)

        listed = [list(messages(stretch)) for stretch in stretches]
        likeness = self.alike.likeness if self.alike else None
        runs, is_strong = search_stretches(listed, query, "\n" not in self.text, self._is_gated, likeness)
        return [
            (score, [row for first in run for row in joined.get(first, (first,))]) for score, run in runs
        ], is_strong

    def _as_one(self, parts: list[Excerpt]) -> Excerpt:
        held = sum((Counter(part.held) for part in parts), Counter[str]())
        vectors = [part.vector for part in parts if part.vector is not None]
        nearest = max(vectors, key=self.alike.likeness.cosines.item) if self.alike and vectors else None
        return Excerpt(parts[0].entry, held, sum(part.length for part in parts), nearest)

    def _adds(self, row: MemoryRow, outdated: list[MemoryRow]) -> bool:
        if row.text == self.text.strip() and row.text[-1] in "?？":
            return False
        replaced = [_as_said(old) for old in outdated if old.message == row.message and _as_said(old) in row.text]
        self.changed.update([row.id] if replaced else [])
        return self.interest in (None, "the past") or row.text not in replaced

    def _ending(self, row: MemoryRow, by_place: dict[int | None, MemoryRow], is_best: bool) -> list[MemoryRow]:
        """How the turn ended. Only a remark that led to no call, and is not among the best hits, goes without."""
        if row.place is None or row.role in ("reply", "assistant"):
            return []
        following = by_place.get(row.place + 1)
        is_remark = voice_of(row) == "user" and row.role != "request"
        if is_remark and not is_best and following and following.role not in ("step", "result"):
            return []
        ending = None
        for place in range(row.place + 1, row.place + REACH + 1):
            if (later := by_place.get(place)) is None or later.turn != row.turn:
                break
            ending = later if later.role == "reply" else ending
        if not (ending := ending or self.records.ending(row.turn, row.place)):
            self.unanswered.add(row.id)
        return [_clipped(ending)] if ending and ending != row else []


def _clipped(row: MemoryRow) -> MemoryRow:
    return row._replace(text=clip(row.text, _ENDING_CHARS))


def _as_said(row: MemoryRow) -> str:
    return row.text if row.role == "entity" else words_of(row)


def _nearest(alike: Alike, many: int) -> list[int]:
    rows = list(alike.positions)
    return [rows[at] for at in (-alike.likeness.cosines).argsort()[:many]]
