"""The best matches in a fixed collection, found without scoring every entry that holds a common term."""

import sys
from collections.abc import Iterable, Sequence
from heapq import heappush, heappushpop, nlargest
from itertools import accumulate
from typing import NamedTuple

from trimtab.text.ranking import Query, Ranker, summed

_FEW = 4  # Entries. To score them costs less than to divide them further.
_ROUNDING = 1e-9
_TERMS_KEPT = 500


class Term(NamedTuple):
    share: float
    """Of the query's weight."""
    worths: dict[int, float]
    """What the term alone scores in each entry that holds it."""
    most: float


class EvenRanker(Ranker):
    """A tool's place in the list says nothing, so no use of a term is passed over. A word makes several pieces."""

    terms_scored, uses_scored = 100, sys.maxsize

    def __init__(self, entries: Iterable[Iterable[str]]) -> None:
        super().__init__(entries)
        self._worths: dict[str, tuple[dict[int, float], float]] = {}

    def terms(self, query: Query) -> list[Term]:
        rarest = nlargest(self.terms_scored, query.weights, key=query.weights.__getitem__)
        return [Term(query.weights[term] / query.total, *self._worth(term)) for term in rarest]

    def _worth(self, term: str) -> tuple[dict[int, float], float]:
        if (known := self._worths.get(term)) is None:
            if len(self._worths) >= _TERMS_KEPT:
                self._worths.clear()
            worths = self.scores(self.query({term: 1}, len(self)), len(self))
            known = self._worths[term] = worths, max(worths.values())
        return known


def all_scores(terms: Sequence[Term]) -> dict[int, float]:
    return summed({entry: share * worth for entry, worth in worths.items()} for share, worths, _ in terms)


def leaders(terms: Sequence[Term], limit: int) -> list[int]:
    """Exactly the first of `all_scores`, the earlier of equals first.

    The entries are divided by the terms that they hold, and a group that could not reach the best so far is dropped.
    """
    order = sorted(terms, key=lambda term: -term.share * term.most)
    to_come = list(accumulate(term.share * term.most for term in reversed(order)))[::-1]
    best: list[tuple[float, int]] = []

    def is_hopeless(bound: float) -> bool:
        return len(best) == limit and bound + _ROUNDING < best[0][0]

    def among(entries: set[int], bound: float, at: int) -> None:
        """The terms before `at` give each of these no more than `bound`. The set is used up."""
        while at < len(order) and len(entries) > _FEW:
            if is_hopeless(bound + to_come[at]):
                return
            share, worths, most = order[at]
            holders, at = worths.keys() & entries, at + 1
            if len(holders) == len(entries):
                bound += share * most
            elif holders:
                entries -= holders
                among(holders, bound + share * most, at)
        for entry in () if is_hopeless(bound + sum(to_come[at : at + 1])) else entries:
            score = sum([share * worths.get(entry, 0) for share, worths, _ in order])
            (heappush if len(best) < limit else heappushpop)(best, (score, -entry))

    seen: set[int] = set()
    for at, (share, worths, most) in enumerate(order):
        if is_hopeless(to_come[at]):
            break
        among(worths.keys() - seen, share * most, at + 1)
        seen.update(worths)
    return [-entry for _, entry in sorted(best, reverse=True)]
