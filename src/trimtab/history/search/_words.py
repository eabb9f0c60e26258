"""A transcript's excerpts by search term, in an index that its branches share."""

from bisect import bisect_left
from collections.abc import Callable, Iterable
from threading import Lock

from trimtab.history.transcript import Record, Source, Transcript
from trimtab.text.queries import index_terms, unordered_index_terms
from trimtab.text.ranking import Ranker

Splitter = Callable[[Source], list[tuple[int, int]]]
_HALVING_BYTES = 700  # A paragraph.
_DUMP_CHARS = 100_000  # A longer text is mostly data, whose codes never come again.


class Words:
    """It only grows, so a branch reads the part that it has in common while another adds to it."""

    def __init__(self) -> None:
        self.ranker = Ranker()
        self.seqs: list[int] = []
        """The message of each of the ranker's entries."""
        self.places: list[tuple[int, int, int]] = []
        """And its source, start and end there."""
        self.firsts = [0]
        """For each message, the number of entries before it."""
        self.sizes: list[int] = []
        """Of each message, in bytes, which unlike characters are a fair measure in both languages."""
        self.fades: list[float] = []
        """How much of a score carries across each message."""
        self.kinds: list[str] = []
        """Of each message: that of its first source."""
        self.has_calls: list[bool] = []
        self.links: list[str] = []
        self.growing = Lock()
        self.torn = False
        """An addition was interrupted, so it holds part of a message after its last link."""

    def add(self, record: Record, split: Splitter) -> None:
        for source in record.sources:
            terms_in = index_terms if len(source.text) > _DUMP_CHARS else unordered_index_terms
            for start, end in split(source):
                self.add_excerpt(terms_in(source.text[start:end]), place=(source.part, start, end))
        size = sum([len(source.text.encode(errors="replace")) for source in record.sources])
        self.end_message(record.sources[0].kind, size, bool(record.message.calls))
        self.links.append(record.link)

    def add_excerpt(
        self, terms: Iterable[str], length: int | None = None, place: tuple[int, int, int] = (0, 0, 0)
    ) -> None:
        self.ranker.add(terms, length)
        self.seqs.append(len(self.sizes))
        self.places.append(place)

    def end_message(self, kind: str, size: int, has_calls: bool) -> None:
        self.kinds.append(kind)
        self.sizes.append(size)
        self.fades.append(_HALVING_BYTES / (_HALVING_BYTES + size))
        self.has_calls.append(has_calls)
        self.firsts.append(len(self.seqs))

    def before(self, seq: int) -> "Words":
        copy, entries = Words(), self.firsts[seq]
        copy.ranker, copy.seqs, copy.places = self.ranker.before(entries), self.seqs[:entries], self.places[:entries]
        copy.firsts, copy.sizes, copy.links = self.firsts[: seq + 1], self.sizes[:seq], self.links[:seq]
        copy.kinds, copy.has_calls, copy.fades = self.kinds[:seq], self.has_calls[:seq], self.fades[:seq]
        return copy


class SharedWords:
    """One branch's way to the index. Branches find it through their first message, and copy it where they part."""

    def __init__(self, transcript: Transcript, split: Splitter) -> None:
        self._transcript, self._split = transcript, split
        self._words: Words | None = None

    def covering(self, end_seq: int) -> Words:
        """An index whose first `end_seq` messages are this branch's."""
        if not end_seq:
            return Words()
        latest = self._transcript[0].sources[0].derived(_latest)
        words = self._words or latest[0]
        if self._common(words, end_seq) < end_seq:
            words = latest[0] = self._grown(words, end_seq)
        self._words = words
        return words

    def _common(self, words: Words, end_seq: int) -> int:
        # A link is a hash of all that came before, so once two differ all later ones do.
        both = range(min(len(words.links), end_seq))
        return bisect_left(both, True, key=lambda seq: words.links[seq] != self._transcript[seq].link)

    def _grown(self, words: Words, end_seq: int) -> Words:
        # Never wait: in a forked process, the thread that holds the lock is gone.
        if not words.growing.acquire(blocking=False):
            return self._grown(Words(), end_seq)
        try:
            common = self._common(words, end_seq)
            grown = words if common == len(words.links) and not words.torn else words.before(common)
            grown.torn = True
            for record in self._transcript.records[common:end_seq]:
                grown.add(record, self._split)
            grown.torn = False
            return grown
        finally:
            words.growing.release()


def _latest(_: Source) -> list[Words]:
    return [Words()]
