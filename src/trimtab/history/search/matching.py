"""Finding the excerpts of a conversation that match some words."""

from collections.abc import Container, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from trimtab.history.archive import Archive
from trimtab.history.search._scores import REACH, Scores, in_order
from trimtab.history.search.index import Passage
from trimtab.lazy import lazy
from trimtab.text.meaning import Likeness, Meaning
from trimtab.text.queries import query_terms_without_folders

# The leaders are the best excerpts by their own words. The gate reads each with this many on either side.
_LEADERS, _BESIDE = 3, 2
_OPENINGS = 20  # The best excerpts, each of which is tried as the start of an exchange.
_RARE = 0.6  # Of a unique term's weight: one that is in about 20 of 1,000 excerpts, or 4 of 50.
# The share of a query that a match must newly explain. Several sentences share words with the past by chance.
_GAIN, _GAIN_OF_ONE_SENTENCE = 0.3, 0.15
_TERSE_BYTES, _SAMPLE = 100, 200  # About a sentence in either language, as the mean of so many messages.
_FADE = 0.85  # In an exchange, a term counts this much less with each message.
_EXCHANGES, _AS_GOOD = 3, 0.9  # More than one is given only where each might as well be the one meant.
_LATELY = 2  # Messages: the last exchange sets the present subject.
_BY_MEANING_ALONE = 0.5  # The score of a match that just passes the gate by its words.
GAP_BYTES = 2**40
"""The size of a message that stands for a gap in the dialogue. No score carries across it."""


class Match(NamedTuple):
    score: float
    run: list[Passage]


class Run(NamedTuple):
    score: float
    excerpts: range


class Search:
    """A search for some words, one sentence a line, among the messages before `end_seq`."""

    def __init__(self, archive: Archive, text: str, end_seq: int, meaning: Meaning | None = None) -> None:
        self._archive, self._text, self._meaning = archive, text, meaning
        self._transcript, self._words = archive.transcript, archive.index.words.covering(end_seq)
        query = self._words.ranker.query(query_terms_without_folders(text), self._words.firsts[end_seq])
        self._scores = Scores(self._words, query, end_seq)

    def strong_matches(self, skipped: Container[int]) -> Iterable[Match] | None:
        """`skipped` are the messages in view."""
        runs = self._matcher(skipped).strong_matches()
        return None if runs is None else map(self._match, runs)

    def matches(self) -> Iterator[Match]:
        return map(self._match, self._matcher(()).matches())

    def _matcher(self, skipped: Container[int]) -> "Matcher":
        # The last exchange has only just arrived. If it is in view, no search need wait for its vectors.
        lately = range(max(self._scores.end_seq - _LATELY, 0), self._scores.end_seq)
        end = self._words.firsts[lately.start if all(seq in skipped for seq in lately) else lately.stop]
        likeness = self._meaning(self._archive.index.texts(), end, self._text) if self._meaning and end else None
        return Matcher(self._scores, "\n" not in self._text, skipped, likeness)

    def _match(self, run: Run) -> Match:
        return Match(run.score, [*map(self._passage, run.excerpts)])

    def _passage(self, excerpt: int) -> Passage:
        part, start, end = self._words.places[excerpt]
        return Passage(self._transcript[self._words.seqs[excerpt]].sources[part], start, end)


class Matcher:
    """Ranks and gates numbered excerpts, whether of this conversation or of earlier ones."""

    def __init__(
        self, scores: Scores, one_sentence: bool, skipped: Container[int] = (), likeness: Likeness | None = None
    ) -> None:
        self._scores, self._one_sentence, self._skipped, self._likeness = scores, one_sentence, skipped, likeness
        self._words, self._query, self._end_seq, self._end = scores.words, scores.query, scores.end_seq, scores.end

    def strong_matches(self) -> Iterable[Run] | None:
        """The matches, best first, if they explain enough that the latest messages do not."""
        terse = self._is_terse()
        if self._gain(rare_only=terse) < (_GAIN_OF_ONE_SENTENCE if self._one_sentence and not terse else _GAIN):
            if (nearest := self._nearest()) is None:
                return None
            return [Run(1.0, range(nearest, self._answered(nearest) + 1))] if terse else self.matches()
        if not terse:
            return self.matches()
        best = self._exchanges()[:_EXCHANGES]
        return [match for match in best if match.score >= best[0].score * _AS_GOOD]

    def _nearest(self) -> int | None:
        """The excerpt most like the query in meaning, if it is strongly so and is not in view already."""
        if not self._likeness or not (strong := self._likeness.strong()):
            return None
        nearest = max(reversed(strong), key=self._likeness.cosines.item)
        return None if self._words.seqs[nearest] in self._skipped else nearest

    def _is_terse(self) -> bool:
        """Messages too short to be understood alone. They repeat their formulas, so only a rare word points back."""
        sample = slice(max(self._end_seq - _SAMPLE, 0), self._end_seq)
        sizes = [size for size in self._words.sizes[sample] if size < GAP_BYTES]
        return sum(sizes) < _TERSE_BYTES * len(sizes) and not any(self._words.has_calls[sample])

    def _gain(self, rare_only: bool) -> float:
        """The share of the query that a strong match explains and the latest messages in view do not."""
        query, ranker, firsts = self._query, self._words.ranker, self._words.firsts
        lately = (seq for seq in range(max(self._end_seq - _LATELY, 0), self._end_seq) if seq in self._skipped)
        new = {term for term, weight in query.weights.items() if not rare_only or weight >= _RARE * query.unique}
        new.difference_update(*(ranker.held(query, firsts[seq], firsts[seq + 1]) for seq in lately))
        if not new or not query.may_be_strong():
            return 0.0
        around = (ranker.held(query, at - _BESIDE, min(at + _BESIDE + 1, self._end)) for at in self._best[:_LEADERS])
        return max((query.share(t for t in held if t in new) for held in around if query.is_strong(held)), default=0.0)

    def matches(self) -> Iterator[Run]:
        """Single excerpts, the best first."""
        scores = self._scores.with_neighbours(self._skipped)
        # For the leaders, length is no handicap, so that one line of a long text is still found.
        scores |= {at: scores[at] * self._scores.shares(at) for at in self._best[:_LEADERS]}
        if self._likeness:
            scores = {at: scores[at] for at in self._unskipped(scores)}
            near = self._unskipped(self._likeness.strong())
            fused = self._likeness.fused(scores, self._end, among=[*scores, *near])
            # Callers weigh these against scores by words, so the best keeps about the score that words would give it.
            scale = max([_BY_MEANING_ALONE, *scores.values()]) / max([1.0, *fused.values()])
            return (Run(max(score, 0.0) * scale, range(at, at + 1)) for at, score in fused.items())
        return (Run(scores[at], range(at, at + 1)) for at in self._unskipped(in_order(scores)))

    def _exchanges(self) -> list[Run]:
        """The best first. Each runs from a match to the last message that adds to it, and on to the answer."""
        by_ending: dict[int, tuple[float, int]] = {}
        for first in self._best:
            last, score = self._run_from(first)
            by_ending[last] = max(by_ending.get(last, (0.0, 0)), (score, first))
        ranked = sorted(((score, first, last) for last, (score, first) in by_ending.items()), reverse=True)
        return [Run(score, range(first, last + 1)) for score, first, last in ranked]

    def _run_from(self, first: int) -> tuple[int, float]:
        """Its last excerpt and its score. Among such short messages, length and repeats say nothing."""
        query, seen, last, score = self._query, set[str](), first, 0.0
        for at in range(first, min(first + REACH + 1, self._end)):
            new = [term for term in self._words.ranker.held(query, at, at + 1) if term not in seen]
            seen.update(new)
            score += query.share(new) * _FADE ** (at - first)
            last = at if any(len(term) > 1 for term in new) else last
        return self._answered(last), score

    def _answered(self, last: int) -> int:
        """A run that ends in the user's words goes on to the answer."""
        return min(last + (self._words.kinds[self._words.seqs[last]] == "user"), self._end - 1)

    @lazy
    def _best(self) -> list[int]:
        """The first excerpts by their own words."""
        return list(islice(self._unskipped(self._scores.by_own_words), _OPENINGS))

    def _unskipped(self, excerpts: Iterable[int]) -> Iterator[int]:
        seqs, skipped = self._words.seqs, self._skipped
        return (at for at in excerpts if seqs[at] not in skipped)
