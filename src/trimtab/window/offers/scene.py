"""What a section of the note is chosen against: the steps that stay, and what higher sections have taken."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from operator import attrgetter

from trimtab.blocks import Block, Kind, Offer, Span
from trimtab.history.files import File
from trimtab.history.rules import Statement
from trimtab.history.transcript import Record, Source
from trimtab.lazy import lazy
from trimtab.window.draft import Draft
from trimtab.window.offers.heat import unshown_heat, used_names
from trimtab.window.sight import is_whole
from trimtab.window.view import Entry

LABEL_TOKENS = 7
"""A handle and its punctuation."""
GAP_TOKENS = 3
"""About half of the quotations follow an omission, whose mark takes six."""
_BIG_RESULT = 20_000
_FRESH_STEPS, _FADING = 20, 0.35
"""Worth falls slowly with age: to four fifths in 20 steps, and to a quarter in 1,000."""
_LAST_USE, _STEP_NUMBER = attrgetter("last_use"), attrgetter("step_number")


class Scene:
    def __init__(self, draft: Draft, kept: list[Entry], taken: Sequence[Block] = ()) -> None:
        self.draft, self.archive, self.transcript, self.count = draft, draft.archive, draft.transcript, draft.count
        self.kept, self.taken = kept, taken
        self._records, self._now = self.transcript.records, self.transcript[-1].step_number
        self.in_view = {entry.seq for entry in kept if entry.seq is not None}
        self.whole = {entry.seq for entry in kept if entry.seq is not None and is_whole(entry, draft.archive)}
        """The messages that stay with every word."""
        newest = self.transcript[-1].step
        self.just_cut = {
            entry.seq
            for entry in kept
            if entry.seq is not None and entry.step == newest and entry.seq not in self.whole
            if sum(len(result.text) for result in self.transcript[entry.seq].results) > _BIG_RESULT
        }
        """Big results of this step, whose excerpts were chosen a moment ago. The note need not read them again."""
        self._excerpts = [entry.message.text for entry in kept if entry.patch.text] + list(draft.situation.pins)
        self.sentences: dict[Statement, Offer] = {}
        self.first_offered: dict[str, tuple[Source, int]] = {}
        self._summarised = max((segment.last for segment in draft.memo.segments if segment.by_model), default=-1)

    @lazy
    def told(self) -> set[Source]:
        """The results that have a line in the ledger."""
        lines = (block.span for block in self.taken if block.span and block.kind == "action")
        return {self._records[span.seq].sources[span.part] for span in lines}

    @lazy
    def _quoted(self) -> dict[Source, list[Span]]:
        quoted = defaultdict(list)
        for span in (block.span for block in self.taken if block.span and block.kind != "action"):
            quoted[self._records[span.seq].sources[span.part]].append(span)
        return quoted

    @lazy
    def worth(self) -> dict[str, float]:
        """What it is worth to show each identifier."""
        return unshown_heat(self.archive, self.kept, self.taken, self.just_cut)

    @lazy
    def used(self) -> set[str]:
        return used_names(self.archive)

    @lazy
    def recent_files(self) -> list[File]:
        """Those of the steps that are not hidden, the latest used first."""
        first = self.archive.hidden_before
        return sorted([file for file in self.archive.files if file.last_use > first], key=_LAST_USE, reverse=True)

    def recent_records(self, steps: int) -> list[Record]:
        """The messages that are not hidden and are at most this many steps old, the newest first."""
        return self.transcript.records[max(self.first_within(steps), self.archive.hidden_before) :][::-1]

    def first_within(self, steps: int) -> int:
        """The position of the first message that is at most this many steps old."""
        return bisect_left(self._records, self._now - steps, key=_STEP_NUMBER)

    def age(self, seq: int) -> int:
        """In steps."""
        return self._now - self._records[seq].step_number

    def freshness(self, seq: int) -> float:
        """From 1 for the newest step towards 0."""
        return float((1 + self.age(seq) / _FRESH_STEPS) ** -_FADING)

    def is_summarised(self, seq: int) -> bool:
        return seq <= self._summarised

    def quotes(self, source: Source) -> bool:
        """Whether a higher section has taken any of its text."""
        return source in self._quoted

    def shows(self, source: Source, start: int, end: int) -> bool:
        """Whether the request will have these characters anyway."""
        if source.seq in self.whole:
            return True
        if source in self._quoted and any(span.start <= start and end <= span.end for span in self._quoted[source]):
            return True
        return source.kind == "user" and any(source.text[start:end].strip() in shown for shown in self._excerpts)

    def quote(
        self, kind: Kind, source: Source, start: int, end: int, label: str, score: float, text: str | None = None
    ) -> Offer:
        """An offer of part of a source, under its handle and this label. `text` replaces its exact characters."""
        text = source.text[start:end] if text is None else text
        span = Span(source.seq, source.part, start, end)
        make = partial(Block, kind, text, f"{source.handle} {label}".rstrip(), span=span)
        label_tokens = LABEL_TOKENS + len(label) // 3
        return Offer(make, self.count(text) + GAP_TOKENS, score, (), (source, label), label_tokens)
