"""The passages of a transcript, by search term and by identifier."""

from collections import defaultdict
from collections.abc import Iterable
from math import log

from trimtab.history.rules.statements import LONGEST_SENTENCE
from trimtab.history.transcript import NAMED_CHARS, Source, Transcript
from trimtab.text.identifiers import lines, names
from trimtab.text.passages import passage_spans
from trimtab.text.terms import term_set

# Scanning only a term's latest uses keeps a search's cost the same however long the history grows.
_POSTINGS_SCANNED = 200
_RAREST_TERMS = 32
_LENGTH_WEIGHT = 0.3


class Passage:
    __slots__ = ("_names", "end", "source", "start", "term_count", "terms")

    def __init__(self, source: Source, start: int, end: int) -> None:
        self.source, self.start, self.end = source, start, end
        self.term_count = 0
        self.terms: tuple[str, ...] = ()
        self._names: tuple[str, ...] | None = None

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    @property
    def place(self) -> tuple[int, int, int]:
        return self.source.seq, self.source.part, self.start

    @property
    def names(self) -> tuple[str, ...]:
        """Its identifiers, and its lines if the agent wrote them."""
        if self._names is None:
            # Sorted, so that sums over them do not depend on the process's hash seed.
            self._names = tuple(sorted(names(self.text) | lines(self.text if self.source.kind == "call" else "")))
        return self._names


def passages_of(source: Source) -> list[Passage]:
    return source.derived(_split)


def _split(source: Source) -> list[Passage]:
    spans = [] if source.kind == "system" else _tiled(source) if source.kind == "user" else passage_spans(source.text)
    return [Passage(source, start, end) for start, end in spans]


class Index:
    def __init__(self, transcript: Transcript) -> None:
        self._transcript = transcript
        self._by_term: dict[str, list[Passage]] = defaultdict(list)
        self._by_name: dict[str, list[Passage]] = defaultdict(list)
        self._termed = self._named = self._term_total = self._passage_total = 0

    def between(self, first_seq: int, end_seq: int) -> list[Passage]:
        """The passages of these messages, in order."""
        records = self._transcript.records[first_seq:end_seq]
        return [passage for record in records for source in record.sources for passage in passages_of(source)]

    def by_name(self, end_seq: int) -> dict[str, list[Passage]]:
        """Each identifier's places, in order. It covers at least the messages before `end_seq`."""
        for passage in self.between(self._named, end_seq):
            for name in passage.names if passage.start < NAMED_CHARS else ():
                self._by_name[name].append(passage)
        self._named = max(self._named, end_seq)
        return self._by_name

    def rarities(self, terms: Iterable[str], before_seq: int) -> dict[str, float]:
        """From 0 to 1, the inverse frequency of the rarest of these terms that occur before a message."""
        for passage in self.between(self._termed, len(self._transcript)):
            found = passage.terms or term_set(passage.text)
            # A branch reuses the terms of prose. Those of tool text, the bulk, are not worth the memory.
            passage.terms, passage.term_count = () if passage.source.call else tuple(found), len(found)
            self._term_total += len(found)
            self._passage_total += 1
            for term in found:
                self._by_term[term].append(passage)
        self._termed, total = len(self._transcript), self._passage_total
        postings = ((term, self._by_term.get(term)) for term in terms)
        counts = sorted((len(uses), term) for term, uses in postings if uses and uses[0].source.seq < before_seq)
        most = log(1 + (total + 0.5) / 1.5)
        return {term: log(1 + (total - uses + 0.5) / (uses + 0.5)) / most for uses, term in counts[:_RAREST_TERMS]}

    def messages_with(self, term: str) -> set[int]:
        return {passage.source.seq for passage in self._by_term[term][-_POSTINGS_SCANNED:]}

    def search(self, weights: dict[str, float], user_weight: float) -> dict[Passage, float]:
        """BM25, with each term counted once in a passage."""
        scores: dict[Passage, float] = {}
        known = scores.get
        for term, weight in weights.items():
            for passage in self._by_term[term][-_POSTINGS_SCANNED:]:
                scores[passage] = known(passage, 0.0) + weight
        per_term = _LENGTH_WEIGHT * self._passage_total / max(self._term_total, 1)
        return {
            p: score * (user_weight if p.source.kind == "user" else 1) / (1 - _LENGTH_WEIGHT + per_term * p.term_count)
            for p, score in scores.items()
        }


def _tiled(source: Source) -> list[tuple[int, int]]:
    """A user's message, cut so that none of their sentences is split."""
    text, spans, at = source.text, [], 0
    for start, end in [*source.sentences, (len(text), len(text))]:
        if text[at:start].strip():
            spans += [(at + first, at + last) for first, last in passage_spans(text[at:start])]
            at = start
        if end - at > LONGEST_SENTENCE:
            spans += [(at + first, at + last) for first, last in passage_spans(text[at:end])]
        elif end > start:
            spans.append((at, end))
        at = end
    return spans
