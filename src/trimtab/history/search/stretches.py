"""Searching stretches of dialogue that were fetched from a store, just as a conversation's own archive is searched."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from trimtab.blocks import Span
from trimtab.history.search._words import Words
from trimtab.history.search.matching import GAP_BYTES, Matcher
from trimtab.text.ranking import Query

REACH = 5
"""How many excerpts on either side of a match the ranking reads."""


class Excerpt(NamedTuple):
    entry: int
    """The caller's number for it."""
    held: dict[str, int]
    """How often it has each of the query's terms."""
    length: int
    """In terms."""


class Message(NamedTuple):
    kind: str
    size: int
    """In bytes."""
    excerpts: list[Excerpt]


def search_stretches(
    stretches: Iterable[Sequence[Message]], query: Query, one_sentence: bool, gated: bool
) -> list[tuple[float, list[int]]]:
    """Scores with their runs of entries, the best first. If `gated`, there are none unless a match is strong."""
    words, entries = Words(), list[int | None]()
    gap = Message("system", GAP_BYTES, [])
    for stretch in stretches:
        for message in (*stretch, gap):
            span = Span(len(words.sizes), 0, 0, 0)
            for entry, held, length in message.excerpts:
                words.add_excerpt(span, held, length)
                entries.append(entry)
            # Empty excerpts keep an exchange from running on into the next stretch.
            for _ in range(REACH if message is gap else 0):
                words.add_excerpt(span, (), stretch[-1].excerpts[-1].length)
                entries.append(None)
            words.end_message(message.kind, message.size, message.kind == "result")
    matcher = Matcher(words, query, one_sentence, len(words.sizes))
    runs = (matcher.strong_matches() or ()) if gated else matcher.matches()
    found = ((score, [kept for at in run if (kept := entries[at]) is not None]) for score, run in runs)
    return [(score, run) for score, run in found if run]
