"""The passages of a transcript, and where each identifier stands."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice

from trimtab.history.rules import LONGEST_SENTENCE
from trimtab.history.search._words import SharedWords
from trimtab.history.transcript import NAMED_CHARS, Reader, Record, Source, Transcript
from trimtab.text.identifiers import lines, names
from trimtab.text.meaning import Texts
from trimtab.text.passages import passage_spans

# Excerpts. Each costs milliseconds, so a tool's output and the rest of a pasted book are left to their words.
_EMBEDDED_OF_PROSE = 8
EXCERPT_CHARS = 600  # A paragraph: enough to be understood alone, and most chat messages whole.
_INDEXED_AT_ONCE = 200  # Messages: about what a compaction archives in a window of 64k.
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


def _excerpts(source: Source) -> list[tuple[int, int]]:
    """What a search by words finds: a whole text if it is short, and otherwise runs of its passages."""
    if len(source.text) <= EXCERPT_CHARS:
        return [(0, len(source.text))] if source.kind != "system" and source.text.strip() else []
    spans: list[tuple[int, int]] = []
    for passage in passages_of(source):
        if spans and passage.end - spans[-1][0] <= EXCERPT_CHARS:
            spans[-1] = (spans[-1][0], passage.end)
        else:
            spans.append((passage.start, passage.end))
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
    """Where each identifier stands."""

    def __init__(self, transcript: Transcript) -> None:
        super().__init__(transcript)
        self._places: dict[str, list[Passage]] = defaultdict(list)

    def places(self, wanted: Collection[str], end_seq: int, most: int) -> Iterator[tuple[str, list[Passage]]]:
        """Each identifier's first places before `end_seq`, in order."""
        if not wanted:
            return
        # A process that reopens a long conversation indexes it over many calls, and meanwhile scans the rest.
        until = end_seq if len(wanted) > _MOST_SCANS else min(end_seq, self._read + _INDEXED_AT_ONCE)
        for passage in _named(self._sources(until)):
            for name in passage.names:
                self._places[name].append(passage)
        self._read = max(self._read, until)
        rest = self._sources(end_seq)
        for name in wanted:
            indexed = [passage for passage in self._places.get(name, [])[:most] if passage.source.seq < end_seq]
            text = name.strip()
            holders = _named(source for source in rest if text in source.text)
            scanned = (passage for passage in holders if text in passage.text and name in passage.names)
            yield name, [*islice(chain(indexed, scanned), most)]

    def _sources(self, end_seq: int) -> list[Source]:
        return [source for record in self._transcript.records[self._read : end_seq] for source in record.sources]

    def _unread(self, records: list[Record]) -> bool:
        return not records


def _named(sources: Iterable[Source]) -> Iterator[Passage]:
    return (passage for source in sources for passage in passages_of(source) if passage.start < NAMED_CHARS)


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
