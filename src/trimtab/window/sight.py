"""What a view already shows, so that nothing is added to it twice."""

from collections.abc import Callable, Iterator
from itertools import repeat
from operator import contains

from trimtab.blocks import Span
from trimtab.history.archive import Archive
from trimtab.history.transcript import Source
from trimtab.window.naming import names_in, naming_of
from trimtab.window.view import Entry

_NEARLY_ALL = 0.95


class Sight:
    """It follows a growing view without reading it again."""

    def __init__(self) -> None:
        self._names_in: Callable[[str], tuple[str, ...]] = names_in
        self._forget()

    def _forget(self) -> None:
        self._entries: list[Entry] = []
        self._texts: list[str] = []
        self._names: set[str] = set()
        self._unnamed: list[Source | str] = []
        """What has not been read for identifiers yet. Most chat turns never ask for them."""
        self.whole: set[int] = set()
        self.quoted: dict[tuple[int, int], list[Span]] = {}
        """What the fences quote, by the position and part of its source."""
        self.shortened_until = 0
        """The position after the last message that is shown only in part."""

    def look_at(self, entries: list[Entry], archive: Archive) -> "Sight":
        self._names_in = naming_of(archive.transcript).names
        if entries[: len(self._entries)] != self._entries:
            self._forget()
        for entry in entries[len(self._entries) :]:
            if entry.patch.unread:
                self.shortened_until = self.shortened_until if entry.seq is None else entry.seq + 1
                continue
            message = entry.message
            texts = [message.text, *(result.text for result in message.results)]
            if entry.seq is not None and is_whole(entry, archive):
                sources = archive.transcript[entry.seq].sources
                self.whole.add(entry.seq)
                self._unnamed += (*sources, *_added_to(entry))
                texts += [source.text for source in sources if source.kind == "call"]
            else:
                self._unnamed += _added_to(entry) if entry.step < 0 else texts
                self.shortened_until = self.shortened_until if entry.seq is None else entry.seq + 1
            for span in (block.span for insert in entry.inserts for block in insert.blocks if block.span):
                self.quoted.setdefault(span[:2], []).append(span)
            self._texts += filter(None, texts)
        self._entries = entries
        return self

    @property
    def names(self) -> set[str]:
        self._names.update(*(self._names_in(each) if isinstance(each, str) else each.names for each in self._unnamed))
        self._unnamed.clear()
        return self._names

    def quotes(self, source: Source, start: int, end: int) -> bool:
        """Whether the fences hold nearly all of these characters, though perhaps in other cuts."""
        if not (spans := self.quoted.get((source.seq, source.part))):
            return False
        return sum(max(min(end, span.end) - max(start, span.start), 0) for span in spans) >= (end - start) * _NEARLY_ALL

    def shows(self, source: Source, text: str) -> bool:
        return source.seq in self.whole or any(map(contains, self._texts, repeat(text.strip())))


def _added_to(entry: Entry) -> Iterator[str]:
    """Block by block, since most blocks have been read before, and then the text between them."""
    for insert in entry.inserts:
        yield from (block.text for block in insert.blocks)
        yield "\n".join([piece for piece in insert.pieces if isinstance(piece, str)])


def is_whole(entry: Entry, archive: Archive) -> bool:
    """Whether every word of the original is in it."""
    if entry.seq is None or entry.patch.text is not None or entry.patch.dropped_calls or entry.patch.unread:
        return False
    sources = archive.transcript[entry.seq].sources
    return all(text is not None and text.endswith(sources[at].text) for at, text in entry.patch.results.items())
