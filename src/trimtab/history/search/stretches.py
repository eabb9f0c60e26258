"""Searching stretches of dialogue that were fetched from a store, just as a conversation's own archive is searched."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from trimtab.history.search._scores import Scores
from trimtab.history.search._words import Words
from trimtab.history.search.matching import GAP_BYTES, Matcher
from trimtab.text.meaning import Likeness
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
    vector: int | None = None
    """Its position in the likeness."""


class Message(NamedTuple):
    kind: str
    size: int
    """In bytes."""
    excerpts: list[Excerpt]


def search_stretches(
    stretches: Iterable[Sequence[Message]], query: Query, one_sentence: bool, gated: bool, likeness: Likeness | None
) -> tuple[list[tuple[float, list[int]]], bool]:
    """Scores with their runs of entries, the best first, and whether any is strong. If `gated`, one must be."""
    words, entries, vectors = Words(), list[int | None](), dict[int, int]()
    gap = Message("system", GAP_BYTES, [])
    for stretch in stretches:
        for message in (*stretch, gap):
            for entry, held, length, vector in message.excerpts:
                if vector is not None:
                    vectors[len(entries)] = vector
                words.add_excerpt(held, length)
                entries.append(entry)
            # Empty excerpts keep an exchange from running on into the next stretch.
            for _ in range(REACH if message is gap else 0):
                words.add_excerpt((), stretch[-1].excerpts[-1].length)
                entries.append(None)
            words.end_message(message.kind, message.size, message.kind == "result")
    likeness = likeness and likeness.rearranged(vectors, len(entries))
    matcher = Matcher(Scores(words, query, len(words.sizes)), one_sentence, likeness=likeness)
    strong = matcher.strong_matches()
    runs = list(strong or ())
    # Among terse messages the strong matches are a few whole exchanges, and otherwise they are all the matches.
    runs += matcher.matches() if not gated and (strong is None or isinstance(strong, list)) else ()
    found = ((score, [kept for at in run if (kept := entries[at]) is not None]) for score, run in runs)
    return [(score, run) for score, run in found if run], strong is not None
