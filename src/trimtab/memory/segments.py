"""Short accounts of the stretches that have left the view, rolled up so that together they stay under a cap."""

import time
from collections import Counter
from dataclasses import dataclass, replace

from trimtab.intake.counting import Count
from trimtab.intake.prose import sentence_spans
from trimtab.intake.secrets import has_secret
from trimtab.intake.terms import term_set
from trimtab.intake.transcript import Record, Transcript
from trimtab.memory.archive import Archive
from trimtab.memory.statements import LIKELY

_LINES, _TOPICS = 4, 3
_LINE_CHARS = range(8, 240)
_MESSAGES_SAMPLED = 120


@dataclass(frozen=True, slots=True)
class Segment:
    first: int
    last: int
    topics: tuple[str, ...]
    lines: tuple[str, ...]
    """The most telling first."""
    level: int = 0
    """How many times it has been rolled up."""
    by_model: bool = False

    def label(self, transcript: Transcript) -> str:
        first, last = transcript[self.first], transcript[self.last]
        start, end = (time.strftime("%m-%d %H:%M", time.gmtime(record.time)) for record in (first, last))
        times = start if start == end else f"{start} to {end}"
        return f"{transcript.range_handle(self.first, self.last)}, {self.last - self.first + 1} messages, {times}"

    @property
    def text(self) -> str:
        return " ".join(filter(None, (f"[{', '.join(self.topics)}]" if self.topics else "", *self.lines)))


def extract(archive: Archive, first: int, last: int) -> Segment:
    """What was asked and what was concluded, in the speakers' own sentences, without small talk or repeats."""
    transcript, statements = archive.transcript, archive.statements
    records = transcript.records[first : last + 1][-_MESSAGES_SAMPLED:]
    ranked: list[tuple[float, str]] = []
    for record in records:
        said = statements.by_turn.get(record.turn, [])
        # Rules and figures are carried by quotation, with their corrections. A copy here could outlive them.
        if record.message.role == "user":
            ranked += [
                (statement.scores.task + (record.seq in statements.task_starts), f'User: "{statement.text}"')
                for statement in said
                if statement.worth < LIKELY < 1 - statement.scores.small_talk
                and not statement.needs
                and not statement.one_off
            ]
        elif record.message.role == "assistant" and not any(s.needs or s.worth > LIKELY or s.one_off for s in said):
            ends_turn = not record.message.calls
            ranked += [(0.8 if ends_turn else 0.2, f'Assistant: "{line}"') for line in _conclusion(record, ends_turn)]
    lines: list[str] = []
    seen: frozenset[str] = frozenset()
    for _, line in sorted(ranked[::-1], key=lambda item: -item[0]):
        found = term_set(line)
        if len(line) in _LINE_CHARS and len(found - seen) * 2 > len(found) > 3 and not has_secret(line):
            lines.append(line)
            seen |= found
            if len(lines) == _LINES:
                break
    return Segment(first, last, _topics(records), tuple(lines))


def _conclusion(record: Record, ends_turn: bool) -> list[str]:
    """An answer leads with its point; reasoning before a call ends with it."""
    text = record.message.text[:600] if ends_turn else record.message.text[-600:]
    sentences = [text[start:end] for start, end in sentence_spans(text)]
    if len(record.message.text) > len(text):
        sentences = sentences[:-1] if ends_turn else sentences[1:]
    return [line for line in (sentences if ends_turn else sentences[::-1]) if len(term_set(line)) > 3][:1]


def _topics(records: list[Record]) -> tuple[str, ...]:
    counts: Counter[str] = Counter()
    for record in records:
        counts.update(call.name for call in record.message.calls)
        if record.message.role == "user" and (source := record.prose):
            words = source.own_words[:600]
            counts.update(
                sorted(_spelled(term, words) for term in term_set(words) if _is_topic(term) and not has_secret(words))
            )
    return tuple(topic for topic, _ in counts.most_common(_TOPICS))


def _is_topic(term: str) -> bool:
    return term.isalpha() and (len(term) > 4 or not term.isascii())


def _spelled(term: str, text: str) -> str:
    """A stem as the word that it came from."""
    return next(
        (
            w
            for word in text.lower().split()
            if (w := word.strip(".,?!:;\"'()")).startswith(term) and w.isascii() and w.isalpha()
        ),
        term,
    )


def roll_up(segments: list[Segment], transcript: Transcript, room: int, count: Count) -> list[Segment]:
    """Merge the oldest of the least merged, and at last drop lines, until all fit. No stretch loses its record."""
    segments = list(segments)
    while sum(count(s.label(transcript)) + count(s.text) + 3 for s in segments) > room:
        if len(segments) > 1:
            at = min(range(max(len(segments) - 2, 1)), key=lambda at: segments[at].level + segments[at + 1].level)
            segments[at : at + 2] = [_merged(segments[at], segments[at + 1])]
        elif segments[0].text:
            only = segments[0]
            segments[0] = replace(only, lines=only.lines[:-1]) if only.lines else replace(only, topics=())
        else:
            break
    return segments


def _merged(older: Segment, newer: Segment) -> Segment:
    def alternate(first: tuple[str, ...], second: tuple[str, ...], most: int) -> tuple[str, ...]:
        ranked = sorted([*enumerate(first), *enumerate(second)], key=lambda item: item[0])
        return tuple(dict.fromkeys(text for _, text in ranked))[:most]

    lines = alternate(newer.lines, older.lines, max(len(older.lines), len(newer.lines), _LINES))
    topics, level = alternate(newer.topics, older.topics, _TOPICS), max(older.level, newer.level) + 1
    return Segment(older.first, newer.last, topics, lines, level, older.by_model or newer.by_model)
