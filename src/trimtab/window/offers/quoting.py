"""Turning archived passages and statements into offers that carry their labels and their corrections."""

import re
from bisect import bisect_right
from collections.abc import Callable
from functools import partial

from trimtab.blocks import Block, Kind, Offer, Span
from trimtab.history.archive import Archive
from trimtab.history.rules import Statement
from trimtab.history.search.index import Passage, passages_of
from trimtab.history.transcript import Source
from trimtab.intake.counting import Count
from trimtab.text.identifiers import numbers
from trimtab.text.passages import clip

_GAP_TOKENS, _TURN_LABEL_TOKENS = 4, 6
_LABEL_CHARS = 48
_TABLE_HEADER = re.compile(r"\d+ rows\b")


def call_label(source: Source, chars: int = 80) -> str:
    """A call as `tool(value, value)`."""
    values = ", ".join(str(value)[: chars * 2] for value in source.arguments.values())
    if len(values) > chars and "/" in values[:chars] and " " not in values[:chars]:
        values = "…" + values[values.index("/", min(len(values) - chars, values.rindex("/"))) :]
    return f"{source.tool}({clip(values, chars)})"


def confidence_label(archive: Archive, result: Source) -> str:
    label = archive.transcript.policy.tool(result.tool).confidence
    return f" (confidence: {label})" if label else ""


def with_needs(offers: list[Offer]) -> list[Offer]:
    return list(dict.fromkeys([*offers, *(needed for offer in offers for needed in offer.needs)]))


def together(parts: list[Offer], score: float) -> Offer:
    """Neighbouring passages as one offer, taken whole or not at all."""
    for part in parts[1:]:
        part.tokens -= _GAP_TOKENS
    return Offer(
        parts[0].make, parts[0].tokens, score, (), parts[0].group, parts[0].label_tokens, with_needs(parts)[1:]
    )


class Quoter:
    """The one place that decides whether archived text may come back, and with what."""

    def __init__(self, archive: Archive, count: Count, kind: Kind, shown: Callable[[Source, str], bool]) -> None:
        self._archive, self._count, self._kind, self._shown = archive, count, kind, shown
        self._freshness, self._folded = archive.freshness, archive.lessons.by_source
        self._statements = archive.rules
        self._first = archive.hidden_before if kind == "passage" else 0
        self._offers: dict[Passage | Statement, Offer] = {}
        self._labels: dict[Source, tuple[str, int]] = {}
        self._corrections: dict[int, list[Statement]] = {}

    def holds(self, passage: Passage) -> bool:
        """It is neither outdated nor a mistake to imitate."""
        return passage.source not in self._folded and self._freshness.holds(passage.source, passage.start, passage.end)

    def may_quote(self, passage: Passage) -> bool:
        return (
            passage.source.seq >= self._first and self.holds(passage) and not self._shown(passage.source, passage.text)
        )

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
        make = partial(self._block, self._kind, text, label, Span(source.seq, source.part, start, end))
        return Offer(make, self._count(text) + _GAP_TOKENS, score, (), source, label_tokens)

    def statement(self, statement: Statement, kind: Kind) -> Offer:
        """One of the user's sentences, with every sentence that it must be read with."""
        offer = self._sentence(statement, kind)
        offer.needs = [self._sentence(other, kind) for other in self._unseen(statement.needs)]
        return offer

    def _sentence(self, statement: Statement, kind: Kind) -> Offer:
        if statement not in self._offers:
            source, text = statement.source, statement.text
            span = Span(source.seq, source.part, statement.start, statement.end)
            make = partial(self._block, kind, text, self._statement_label(statement, kind), span)
            self._offers[statement] = Offer(make, self._count(text) + 1, 0.0, (), source, _TURN_LABEL_TOKENS)
        return self._offers[statement]

    def _unseen(self, statements: list[Statement]) -> list[Statement]:
        # Recalled text stands last in a request, so its correction must come with it even if that is in view above.
        if self._kind == "recall":
            return statements
        return [statement for statement in statements if not self._shown(statement.source, statement.text)]

    def _block(self, kind: Kind, text: str, label: str, span: Span) -> Block:
        edited = self._archive.transcript[span.seq].sources[span.part] in self._freshness.fates
        return Block(kind, text, label, state="stale" if edited else "current", span=span)

    def _companions(self, passage: Passage) -> list[Offer]:
        source = passage.source
        if source.kind == "result" and source.text is not source.original:
            # A row of a table means nothing without its header.
            headers = source.derived(_table_headers)
            at = bisect_right(headers, passage.start, key=lambda header: header.start) - 1
            return [self.passage(headers[at])] if at >= 0 and headers[at] is not passage else []
        turn = self._archive.transcript[source.seq].turn
        if turn not in self._corrections:
            self._corrections[turn] = [said for said in self._statements.by_turn.get(turn, ()) if said.needs]
        needed = [
            later
            for said in self._corrections[turn]
            if (said.source is source and said.start < passage.end and passage.start < said.end)
            or (source.kind != "user" and self._echoes(passage, said))
            for later in said.needs
            if later.turn > turn or later.source is source
        ]
        if source.kind == "assistant":
            repeated = self._statements.outdated_in(passage.text, turn)
            needed += [later for said in repeated for later in said.needs if later.turn > turn]
        return [self._sentence(later, self._kind) for later in self._unseen(needed)]

    def _echoes(self, passage: Passage, said: Statement) -> bool:
        text = passage.text.lower()
        repeated = sum(term in text for term in said.terms) > len(said.terms) / 2
        return repeated or bool(numbers(said.text) & numbers(text))

    def _label(self, source: Source) -> tuple[str, int]:
        if source not in self._labels:
            label = f"{source.handle} {self._describe(source)}"
            self._labels[source] = label, self._count(label) + 2 + _GAP_TOKENS
        return self._labels[source]

    def _describe(self, source: Source) -> str:
        fate = self._freshness.fates.get(source)
        remark = " (stale lines omitted)" if fate and fate.by is not source else ""
        if source.kind == "result":
            return call_label(source, _LABEL_CHARS) + confidence_label(self._archive, source) + remark
        if source.kind == "call":
            return f"call to {source.tool}{remark}"
        if source.kind == "user":
            said = self._statements.by_turn.get(self._archive.transcript[source.seq].turn, [])
            return "user" + _remarks([statement for statement in said if statement.source is source])
        return source.kind

    def _statement_label(self, statement: Statement, kind: Kind) -> str:
        if kind != "rule":
            return self._label(statement.source)[0]
        return f"turn {statement.turn}" + _remarks([statement, *(other for other in statement.beside if other.one_off)])


def _table_headers(source: Source) -> list[Passage]:
    return [passage for passage in passages_of(source) if _TABLE_HEADER.search(passage.text)]


def _remarks(statements: list[Statement]) -> str:
    remarks = {"that one time only" for statement in statements if statement.one_off}
    remarks |= {f"superseded in turn {statement.changed_in}" for statement in statements if statement.changed_in}
    return f" ({'; '.join(sorted(remarks))})" if remarks else ""
