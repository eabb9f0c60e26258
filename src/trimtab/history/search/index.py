"""The passages of a transcript, and where each identifier stands."""

from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from operator import itemgetter

from trimtab.history.rules import LONGEST_SENTENCE
from trimtab.history.search._words import SharedWords
from trimtab.history.transcript import NAMED_CHARS, Reader, Record, Source, Transcript
from trimtab.text.identifiers import names
from trimtab.text.meaning import Texts
from trimtab.text.passages import passage_spans

# Excerpts. Each costs milliseconds, so a tool's output and the rest of a pasted book are left to their words.
_EMBEDDED_OF_PROSE = 8
EXCERPT_CHARS = 600  # A paragraph: enough to be understood alone, and most chat messages whole.
_INDEXED_AT_ONCE = 200  # Messages: about what a compaction archives in a window of 64k.
_RUN = 16  # Messages. Longer runs take longer to look through, and shorter ones to find.
_SCANNED_CHARS = 10 * NAMED_CHARS  # JSON is several times as long as its quoted form.
_END = itemgetter(1)
_MOST_SCANS = 100  # So many scans of a text for one identifier cost about as much as indexing it.


class Passage:
    __slots__ = ("_names", "end", "source", "start")

    def __init__(self, source: Source, start: int, end: int) -> None:
        self.source, self.start, self.end = source, start, end
        self._names: tuple[str, ...] | None = None

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    @property
    def place(self) -> tuple[int, int, int]:
        return self.source.seq, self.source.part, self.start

    @property
    def names(self) -> tuple[str, ...]:
        if self._names is None:
            self._names = tuple(names(self.text))
        return self._names


def passages_of(source: Source) -> list[Passage]:
    return source.derived(_all_passages)


def _all_passages(source: Source) -> list[Passage]:
    return [_passage(source, at) for at in range(len(source.derived(_spans)))]


def _passage(source: Source, at: int) -> Passage:
    """Most are never asked for, so each is made on first use. It is then always the same object."""
    made = source.derived(_made)
    return made.get(at) or made.setdefault(at, Passage(source, *source.derived(_spans)[at]))


def _made(_: Source) -> dict[int, Passage]:
    return {}


def _spans(source: Source) -> tuple[tuple[int, int], ...]:
    if source.kind == "system":
        return ()
    return tuple(_tiled(source) if source.kind == "user" else passage_spans(source.text))


def _excerpts(source: Source) -> list[tuple[int, int]]:
    """What a search by words finds: a whole text if it is short, and otherwise runs of its passages."""
    if len(source.text) <= EXCERPT_CHARS:
        return [(0, len(source.text))] if source.kind != "system" and source.text.strip() else []
    spans: list[tuple[int, int]] = []
    for start, end in source.derived(_spans):
        if spans and end - spans[-1][0] <= EXCERPT_CHARS:
            spans[-1] = (spans[-1][0], end)
        else:
            spans.append((start, end))
    return spans


class Index:
    def __init__(self, transcript: Transcript) -> None:
        self._transcript = transcript
        self._listed = 0
        self.mentioned = Mentioned(transcript)
        self._texts = Texts([])
        self.words = SharedWords(transcript, _excerpts)

    def between(self, first_seq: int, end_seq: int) -> list[Passage]:
        """The passages of these messages, in order."""
        records = self._transcript.records[first_seq:end_seq]
        return [passage for record in records for source in record.sources for passage in passages_of(source)]

    def texts(self) -> Texts:
        """What to embed for each excerpt of `words`."""
        for record in self._transcript.records[self._listed :]:
            for source in record.sources:
                most = _EMBEDDED_OF_PROSE if source.kind in ("user", "assistant") else 1
                spans = enumerate(_excerpts(source))
                self._texts.texts += [source.text[start:end] if at < most else "" for at, (start, end) in spans]
        self._listed = len(self._transcript)
        return self._texts


class Mentioned(Reader):
    """Where each identifier stands. It knows which runs of messages have one, and looks only through those."""

    def __init__(self, transcript: Transcript) -> None:
        super().__init__(transcript)
        # Unlike a set, a dict of strings costs the garbage collector nothing.
        self._runs: list[dict[str, None]] = []

    def places(self, wanted: Collection[str], end_seq: int, most: int) -> Iterator[tuple[str, list[Passage]]]:
        """Each identifier's first places before `end_seq`, in order."""
        if not wanted:
            return
        # A process that reopens a long conversation indexes it over many calls, and meanwhile scans the rest.
        self._read_until(end_seq if len(wanted) > _MOST_SCANS else min(end_seq, self._read + _INDEXED_AT_ONCE))
        records, indexed = self._transcript.records, min(self._read, end_seq)
        found: dict[str, list[Passage]] = {name: [] for name in wanted}
        sought = set(wanted)
        for start, run in zip(range(0, indexed, _RUN), self._runs, strict=False):
            if here := set(filter(run.__contains__, sought)):
                for source in _sources_of(records[start : min(start + _RUN, indexed)]):
                    for name in here.intersection(source.names):
                        found[name] += islice(_naming(source, name), most - len(found[name]))
                sought.difference_update([name for name in here if len(found[name]) == most])
        unindexed = _sources_of(records[indexed:end_seq])
        for name, places in found.items():
            yield name, [*islice(chain(places, _places_in(unindexed, name)), most)]

    def _read_until(self, end_seq: int) -> None:
        for record in self._transcript.records[self._read : end_seq]:
            if record.seq == len(self._runs) * _RUN:
                self._runs.append({})
            for source in record.sources:
                self._runs[-1].update(dict.fromkeys(source.names))
            self._read = record.seq + 1

    def _unread(self, records: list[Record]) -> bool:
        return not records


def _sources_of(records: list[Record]) -> list[Source]:
    return [source for record in records for source in record.sources]


def _places_in(sources: Iterable[Source], name: str) -> Iterator[Passage]:
    # The original is searched first, since making the quoted form takes far longer. In JSON, a slash may be escaped,
    # and a dot may stand for nesting.
    piece = max(name.replace("/", ".").split("."), key=len)
    for source in sources:
        if source.original.find(piece, 0, _SCANNED_CHARS) >= 0 and name in source.text and name in source.names:
            yield from _naming(source, name)


def _naming(source: Source, name: str) -> Iterator[Passage]:
    spans, made, text, start = source.derived(_spans), source.derived(_made), source.text, 0
    while (start := text.find(name, start, NAMED_CHARS)) >= 0:
        if (at := bisect_right(spans, start, key=_END)) == len(spans):
            return
        if name in (passage := made.get(at) or _passage(source, at)).names:
            yield passage
        start = passage.end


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
