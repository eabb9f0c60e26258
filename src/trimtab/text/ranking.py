"""The one ranking, BM25, and the one gate on the strength of a match.

`Query` scores and gates entries wherever they are kept. `Ranker` keeps them in memory. Scores are plain mappings from
an entry's number, so that others, such as those of vectors, can be added to them.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from heapq import nlargest
from math import log

from trimtab.text.queries import is_bigram

_K1, _B = 1.2, 0.75  # BM25's usual constants.
# A match is strong if it holds this share of the query's weight, or as much as this many terms that are unique to it.
_STRONG_SHARE, _ENOUGH_TERMS = 0.4, 2.5
_REPEATED = 1.6  # A term that an entry repeats is more likely its subject.


def rarity(holding: float, entries: int) -> float:
    """The weight of a term that some of the entries hold. Smoothed, so that it still counts among very few."""
    return log(1 + (entries + 4) / (holding + 1))


class Query:
    """Terms from `query_terms`, weighted by how many of a collection's entries hold each."""

    enough_terms = _ENOUGH_TERMS

    def __init__(self, terms: Mapping[str, float], holding: Mapping[str, int], entries: int, doubt: float = 1) -> None:
        self.weights = {term: terms[term] * rarity(holding[term], entries) for term in terms if holding.get(term)}
        self.unique = rarity(1, entries)
        """The weight of a term that one entry holds."""
        # A word that no entry has speaks against all of them. Half of all bigrams are no words.
        absent = sum(terms[term] / (4 if is_bigram(term) else 2) for term in terms if term not in self.weights)
        self.total = sum(self.weights.values()) + min(absent, _ENOUGH_TERMS) * doubt * self.unique

    def score(self, held: Mapping[str, int], relative_length: float) -> float:
        """BM25 for an entry with these counts of the terms, as a share of the query's weight."""
        return sum(self.weights[term] * _saturated(count, relative_length) for term, count in held.items()) / self.total

    def is_strong(self, held: Mapping[str, int], worth: float = 1) -> bool:
        """The gate: whether text with these counts of the terms is about what the query is about."""
        weight = worth * sum(self.weights[term] * min(count, _REPEATED) for term, count in held.items())
        return bool(held) and weight >= min(_STRONG_SHARE * self.total, self.enough_terms * self.unique)

    def share(self, terms: Iterable[str]) -> float:
        """How much of the query's weight these terms are."""
        return sum(self.weights[term] for term in terms) / (self.total or 1)

    def may_be_strong(self) -> bool:
        """Whether any entry could pass the gate."""
        return self.is_strong(dict.fromkeys(self.weights, 2))


class Ranker:
    """Entries in memory, numbered from 0. It only grows, and a search may keep to the entries before any `end`."""

    # Only the rarest terms and their latest uses are scored, so that a search costs the same at any size.
    terms_scored, uses_scored = 24, 500

    def __init__(self, entries: Iterable[Iterable[str]] = ()) -> None:
        # Most terms are used once. A list for each would be most of what the garbage collector has to walk.
        self._first_use: dict[str, int] = {}
        self._reused: dict[str, list[int]] = {}
        self._repeats: list[dict[str, int]] = []
        self._ends = [0]
        for terms in entries:
            self.add(terms)

    def __len__(self) -> int:
        return len(self._repeats)

    def add(self, terms: Iterable[str], length: int | None = None) -> None:
        """`length` is how many terms the entry has, where only some are given."""
        counts, entry, reused, first_use = Counter(terms), len(self), self._reused, self._first_use
        for term in counts:
            if term in reused:
                reused[term].append(entry)
            elif (first := first_use.setdefault(term, entry)) != entry:
                reused[term] = [first, entry]
        self._ends.append(self._ends[-1] + (counts.total() if length is None else length))
        self._repeats.append({term: count for term, count in counts.items() if count > 1})

    def _uses(self, term: str) -> Sequence[int]:
        return self._reused.get(term) or ((self._first_use[term],) if term in self._first_use else ())

    def before(self, end: int) -> "Ranker":
        """A copy of the first entries, to grow apart from this one."""
        copy = Ranker()
        copy._first_use = {term: first for term, first in self._first_use.items() if first < end}
        copy._reused = {term: uses[: bisect_left(uses, end)] for term, uses in self._reused.items() if uses[1] < end}
        copy._repeats, copy._ends = self._repeats[:end], self._ends[: end + 1]
        return copy

    def query(self, terms: Mapping[str, float], end: int) -> Query:
        return Query(terms, {term: bisect_left(self._uses(term), end) for term in terms}, end)

    def term_scores(self, query: Query, end: int) -> Iterator[dict[int, float]]:
        """For each of the query's rarest terms, what it adds to the score of each entry that holds it."""
        ends, repeats, per_term = self._ends, self._repeats, end / max(self._ends[end], 1)
        for term in nlargest(self.terms_scored, query.weights, key=query.weights.__getitem__):
            uses, share = self._uses(term), query.weights[term] / query.total
            last = bisect_left(uses, end)
            yield {
                at: share * _saturated(repeats[at].get(term, 1), (ends[at + 1] - ends[at]) * per_term)
                for at in uses[max(last - self.uses_scored, 0) : last]
            }

    def scores(self, query: Query, end: int) -> dict[int, float]:
        """`Query.score` for each entry that holds any of the terms."""
        return summed(self.term_scores(query, end))

    def held(self, query: Query, first: int, end: int) -> dict[str, int]:
        """How often the entries from `first` to `end` hold each of the query's terms."""
        held = {}
        for term in query.weights:
            uses = self._uses(term)
            if within := uses[bisect_left(uses, first) : bisect_left(uses, end)]:
                held[term] = sum([self._repeats[at].get(term, 1) for at in within])
        return held


def summed(scorings: Iterable[Mapping[int, float]]) -> dict[int, float]:
    total: dict[int, float] = {}
    for scores in scorings:
        both = {entry: total[entry] + scores[entry] for entry in total.keys() & scores.keys()}
        total.update(scores)
        total.update(both)
    return total


def _saturated(count: int, relative_length: float) -> float:
    return count * (_K1 + 1) / (count + _K1 * (1 - _B + _B * relative_length))
