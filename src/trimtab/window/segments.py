"""The stretches that have left the view, each with its range and a short account of it."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from trimtab.blocks import Block
from trimtab.history.archive import Archive
from trimtab.text.passages import clip
from trimtab.text.queries import is_bigram, query_terms
from trimtab.text.secrets import has_secret
from trimtab.text.terms import term_set

_MOST_SEGMENTS = 8
"""Every compaction logs them all, so the oldest are merged."""
_LINES, _LINE_CHARS, _TOPICS, _MESSAGES_SAMPLED = 4, 240, 3, 120
_WORD = re.compile(r"(?<![\w/.@-])[a-z]{5,24}(?![\w/@-])", re.ASCII)


@dataclass(frozen=True, slots=True)
class Segment:
    first: int
    last: int
    topics: tuple[str, ...]
    lines: tuple[str, ...]
    """A model's summary, which the note shows; or else a few lines of the ledger, for programs to read."""
    level: int = 0
    """How many times it has been merged."""
    by_model: bool = False


def described(archive: Archive, first: int, last: int, note: Sequence[Block]) -> Segment:
    """A stretch, by what the note's ledger says last of it."""
    told = sorted((b.span, b.text) for b in note if b.kind == "turn" and b.span and first <= b.span.seq <= last)
    lines = [clip(text, _LINE_CHARS) for _, text in told[-_LINES:] if not has_secret(text)]
    return Segment(first, last, topics(archive, first, last), tuple(lines))


def topics(archive: Archive, first: int, last: int) -> tuple[str, ...]:
    """The tools that ran and the user's words, the most frequent first."""
    counts: Counter[str] = Counter()
    for record in archive.transcript.records[first : last + 1][-_MESSAGES_SAMPLED:]:
        counts.update(result.tool for result in record.results if result.tool)
        for said in archive.rules.said_in(record.seq)[:_LINES]:
            if not (said.is_small_talk or has_secret(said.text)):
                counts.update(word for word in _WORD.findall(said.text.lower()) if term_set(word))
                counts.update(filter(is_bigram, () if said.text.isascii() else query_terms(said.text)))
    return tuple(topic for topic, _ in counts.most_common(_TOPICS))


def written(archive: Archive, last: int, summary: str) -> Segment:
    """A model's summary of the conversation from its start."""
    return Segment(0, last, topics(archive, 0, last), tuple(summary.splitlines()), by_model=True)


def opening_summary(segments: Sequence[Segment]) -> Segment | None:
    """The model's summary that the next one builds on."""
    return segments[0] if segments and segments[0].by_model else None


def with_summary(segments: Sequence[Segment], summary: Segment) -> tuple[Segment, ...]:
    return (summary, *(replace(s, first=max(s.first, summary.last + 1)) for s in segments if s.last > summary.last))


def bounded(segments: Sequence[Segment]) -> tuple[Segment, ...]:
    """With the oldest two merged if there are too many. A model's summary keeps the range that it was written for."""
    for at, (older, newer) in enumerate(pairwise(segments) if len(segments) > _MOST_SEGMENTS else ()):
        if not (older.by_model or newer.by_model):
            return (*segments[:at], replace(newer, first=older.first, level=older.level + 1), *segments[at + 2 :])
    return tuple(segments)
