"""One sentence of the user's, and what it does."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from trimtab.blocks import Span
from trimtab.history.authors import sentences_in, voices
from trimtab.history.facts import Fact, facts_in_sentence
from trimtab.history.rules.reach import Reading, read, readable
from trimtab.history.scorer import LIKELY
from trimtab.history.transcript import Source
from trimtab.jsonio import mend
from trimtab.text.identifiers import numbers
from trimtab.text.queries import subject
from trimtab.text.terms import term_set

_LAST_CORRECTIONS = 3
_BARE_TERMS = 2  # a correction with no more, such as "make that 5,000", names no subject
RULE_WORTH = 0.3  # below even odds, since a lost rule costs more than a needless quotation


class Referent(NamedTuple):
    """The part of the assistant's message, or its call, that a sentence answers. Offsets are into `source.text`."""

    source: Source
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    @property
    def span(self) -> Span:
        return Span(self.source.seq, self.source.part, self.start, self.end)


@dataclass(eq=False, slots=True)
class Statement:
    source: Source
    start: int
    end: int
    text: str
    reading: Reading
    terms: frozenset[str]
    facts: list[Fact]
    turn: int
    worth: float
    """From 0 to 1: how much it deserves a place among the rules."""
    referent: Referent | None = None
    corrects: tuple["Statement", ...] = ()
    corrections: tuple["Statement", ...] = ()
    restated: "Statement | None" = None
    """The latest sentence on the same subject, which may give another value without saying so."""
    beside: tuple["Statement", ...] = ()
    """Neighbours in its message that make one thought with it."""
    changed_in: int | None = None
    """The turn that gave the same fact a new value."""
    may_be_pasted: bool = False
    """It reads as a rule, but in a text that the user's previous message said would follow."""

    @property
    def span(self) -> Span:
        return Span(self.source.seq, self.source.part, self.start, self.end)

    @property
    def one_off(self) -> bool:
        return self.reading.scores.one_off > LIKELY

    @property
    def is_rule(self) -> bool:
        return self.worth > RULE_WORTH

    @property
    def is_firm(self) -> bool:
        """More likely a rule than not."""
        return self.worth > LIKELY

    @property
    def is_correction(self) -> bool:
        return self.reading.scores.amendment > LIKELY

    @property
    def is_request(self) -> bool:
        """It asks for a new piece of work."""
        return self.reading.scores.task > LIKELY

    @property
    def is_small_talk(self) -> bool:
        """A greeting, thanks or a bare go-ahead."""
        return self.reading.scores.small_talk > LIKELY

    @property
    def needs(self) -> list["Statement"]:
        """Sentences without which it would mislead: what it corrects, and what corrects either.

        Links are followed a short way only. Followed to their end, they would tie a rule to half of a long
        conversation, and it could never be quoted.
        """
        if not (self.corrects or self.corrections or self.restated or self.beside):
            return []
        found = dict.fromkeys((self, *self.beside, *self.corrects))
        found |= dict.fromkeys(later for s in found for later in (*s.corrections, s.restated) if later)
        found |= dict.fromkeys(s.corrections[-1] for s in found if s.corrections)
        found |= dict.fromkeys(neighbour for s in found for neighbour in s.beside)
        return list(found)[1:]

    @property
    def clearly_corrects(self) -> list["Statement"]:
        """Those of `corrects` that share its subject, or whose figure it replaces straight away."""
        about = subject(self.text)
        is_bare_figure = len(about) <= _BARE_TERMS and numbers(self.text)
        return [
            old
            for old in self.corrects
            if about & old.terms or (is_bare_figure and numbers(old.text) and self.turn - old.turn <= 1)
        ]

    def correct_by(self, later: "Statement") -> None:
        """The first correction and the last few are kept."""
        if later not in self.corrections:
            self.corrections = (*self.corrections[:1], *self.corrections[1:][1 - _LAST_CORRECTIONS :], later)


_Sentence: TypeAlias = tuple[int, int, str, Reading, frozenset[str], list[Fact]]


def statements_of(source: Source, turn: int) -> list[Statement]:
    """New objects on each call, since links differ between branches. The reading is done once."""
    return [Statement(source, *found, turn, found[3].worth) for found in source.derived(_sentences)]


def _sentences(source: Source) -> Sequence[_Sentence]:
    if not (found := source.sentences if source.kind == "user" else sentences_in(source.original, voices(source))):
        return ()
    spans = readable(found)
    texts = [_as_typed(source, start, end) for start, end in spans]
    readings = read(texts, any(span.voice != "user" for span in voices(source)))
    return [
        (*span, text, reading, term_set(text), _own_facts(text, reading))
        for span, text, reading in zip(spans, texts, readings, strict=True)
    ]


def _own_facts(text: str, reading: Reading) -> list[Fact]:
    facts = facts_in_sentence(text)
    return [] if facts and reading.is_borrowed else facts


def _as_typed(source: Source, start: int, end: int) -> str:
    """An answer that a tool returned in JSON loses its escapes."""
    text = source.original[start:end]
    if source.kind != "result" or "\\" not in text or source.original.lstrip()[0] not in "{[":
        return text
    try:
        return mend(json.loads(f'"{text}"'))
    except ValueError:
        return text
