"""Turning archived passages and statements into offers that carry their labels and their corrections."""

import re
from bisect import bisect_right
from collections.abc import Callable
from functools import partial

from trimtab.blocks import Block, Offer, Span
from trimtab.history.archive import Archive
from trimtab.history.authors import has_paste
from trimtab.history.freshness import Freshness
from trimtab.history.rules import Rules, Statement
from trimtab.history.search.index import Passage, passages_of
from trimtab.history.transcript import Source
from trimtab.history.turns import result_of, turn_at
from trimtab.intake.counting import Count
from trimtab.lazy import lazy
from trimtab.text.identifiers import numbers
from trimtab.window.offers.labels import remarks, result_label, status_word

_GAP_TOKENS, _TURN_LABEL_TOKENS = 4, 6
_ANSWER_CHARS = 200
_TABLE_HEADER = re.compile(r"\d+ rows\b")


def with_needs(offers: list[Offer]) -> list[Offer]:
    return list(dict.fromkeys([*offers, *(needed for offer in offers for needed in offer.needs)]))


class Quoter:
    """Decides whether archived text may be recalled, and what must come with it."""

    def __init__(self, archive: Archive, count: Count, shown: Callable[[Passage], bool]) -> None:
        self._archive, self._count, self._shown = archive, count, shown
        self._offers: dict[Passage | Statement, Offer] = {}
        self._labels: dict[Source, tuple[str, int]] = {}
        self._corrections: dict[int, list[Statement]] = {}
        self._holding: dict[Passage, bool] = {}

    @lazy
    def _rules(self) -> Rules:
        return self._archive.rules

    @lazy
    def _freshness(self) -> Freshness:
        return self._archive.freshness

    def holds(self, passage: Passage) -> bool:
        """It is neither outdated nor a mistake to imitate."""
        if passage not in self._holding:
            source = passage.source
            is_current = self._freshness.holds(source, passage.start, passage.end)
            self._holding[passage] = is_current and not self._archive.is_mistake(source)
        return self._holding[passage]

    def may_quote(self, passage: Passage) -> bool:
        return self.holds(passage) and not self._shown(passage)

    def passage(self, passage: Passage, score: float = 0.0) -> Offer:
        offer = self._offers.get(passage)
        if offer is None:
            offer = self._offers[passage] = self.excerpt(passage.source, passage.start, passage.end, 0.0)
            offer.needs = self._companions(passage)
        offer.score = max(offer.score, score)
        return offer

    def excerpt(self, source: Source, start: int, end: int, score: float) -> Offer:
        label, label_tokens = self._label(source)
        text = source.text[start:end]
        make = self._block(source, text, label, Span(source.seq, source.part, start, end))
        return Offer(make, self._count(text) + _GAP_TOKENS, score, (), source, label_tokens)

    def _sentence(self, statement: Statement) -> Offer:
        if statement not in self._offers:
            source, text = statement.source, statement.text
            span = Span(source.seq, source.part, statement.start, statement.end)
            label = self._label(source)[0] if source.kind == "user" else f"{source.handle} user"
            make = self._block(source, text, label, span)
            self._offers[statement] = Offer(make, self._count(text) + 1, 0.0, (), source, _TURN_LABEL_TOKENS)
        return self._offers[statement]

    def _block(self, source: Source, text: str, label: str, span: Span) -> Callable[[], Block]:
        edited = self._freshness.fate(source)
        return partial(Block, "recall", text, label, state="stale" if edited else "current", span=span)

    def _companions(self, passage: Passage) -> list[Offer]:
        source = passage.source
        if source.kind == "result" and source.text is not source.original:
            # A row of a table means nothing without its header.
            headers = source.derived(_table_headers)
            at = bisect_right(headers, passage.start, key=lambda header: header.start) - 1
            return [self.passage(headers[at])] if at >= 0 and headers[at] is not passage else []
        turn = self._archive.transcript[source.seq].turn
        # Most calls and results repeat nothing that the user said, which is told without reading all that they said.
        if source.call and not any(self._repeats(passage, said) for said in self._archive.said_in_turn(turn)):
            return []
        if turn not in self._corrections:
            self._corrections[turn] = [said for said in self._rules.by_turn.get(turn, ()) if said.needs]
        needed = [
            later
            for said in self._corrections[turn]
            if self._repeats(passage, said)
            for later in said.needs
            if later.turn > turn or later.source is source
        ]
        if source.kind == "assistant":
            repeated = self._rules.outdated_in(passage.text, turn)
            needed += [later for said in repeated for later in said.needs if later.turn > turn]
        # Recalled text stands last in a request, so its correction must come with it even if that is in view above.
        return [*map(self._sentence, needed), *map(self.passage, self._answer_to_paste(passage))]

    def _answer_to_paste(self, passage: Passage) -> list[Passage]:
        """The start of what the assistant made of pasted text, such as that it is a scam."""
        if not has_paste(passage.source, passage.start, passage.end):
            return []
        reply = turn_at(self._archive.transcript, passage.source.seq).reply
        opening = [part for part in passages_of(reply) if part.start < _ANSWER_CHARS] if reply else []
        return list(filter(self.holds, opening))

    def _repeats(self, passage: Passage, said: Statement) -> bool:
        if said.source is passage.source and said.start < passage.end and passage.start < said.end:
            return True
        if passage.source.kind == "user":
            return False
        text = passage.text.lower()
        repeated = sum(term in text for term in said.terms) > len(said.terms) / 2
        return repeated or bool(numbers(said.text) & numbers(text))

    def _label(self, source: Source) -> tuple[str, int]:
        if source not in self._labels:
            label = f"{source.handle} {self._describe(source)}"
            self._labels[source] = label, self._count(label) + 2 + _GAP_TOKENS
        return self._labels[source]

    def _describe(self, source: Source) -> str:
        if source.kind == "result":
            return result_label(self._archive, source)
        if source.kind == "call":
            result, fate = result_of(self._archive.transcript, source), self._freshness.fate(source)
            remark = " (stale lines omitted)" if fate and fate.by is not source else ""
            return f"call to {source.tool}{remark} → {status_word(result or source)}"
        if source.kind == "user":
            said = self._rules.said_by(source)
            who = "user, with pasted text that is not their words" if has_paste(source, 0, len(source.text)) else "user"
            return who + remarks(said, self._archive.transcript)
        return source.kind


def _table_headers(source: Source) -> list[Passage]:
    return [passage for passage in passages_of(source) if _TABLE_HEADER.search(passage.text)]
