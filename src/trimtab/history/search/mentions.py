"""Finding the passages about identifiers that a step brings up."""

from collections.abc import Container
from heapq import nlargest

from trimtab.history.archive import Archive
from trimtab.history.authors import voices
from trimtab.history.search.index import Passage
from trimtab.history.search.matching import Match
from trimtab.history.transcript import Source
from trimtab.text.identifiers import names

# Who brought it up. A passage must score 1, so a tool's mention recalls only what stood in a single place.
_WEIGHTS = {"user": 4.0, "call": 2.0, "assistant": 2.0, "result": 1.0}
_COMMON = 30  # An identifier in more places than this points to none of them.
_LISTING = 12  # A result with more identifiers than this is a listing, and brings up none of its rows.
_OPENING = 2000
_MOST = 10  # More passages than the room for them holds.


def mentions(archive: Archive, step: list[Source], end_seq: int, in_view: Container[str]) -> list[Match]:
    """Passages before `end_seq` about identifiers that the view knows nothing of, the best first.

    An identifier that the user names is looked up even if it is in view, for the others that stand beside it.
    """
    step = [source for source in step if source.kind != "result" or not _is_listing(source)]
    weights = {name: _WEIGHTS.get(source.kind, 0.0) for source in reversed(step) for name in _brought_up(source)}
    asked = {name for source in step if source.kind == "user" for name in _brought_up(source)}
    scores: dict[Passage, float] = {}
    wanted = sorted(name for name in weights if name in asked or name not in in_view)
    for name, places in archive.index.mentioned.places(wanted, end_seq, _COMMON + 1):
        for passage in places if len(places) <= _COMMON else ():
            adds = any(other not in in_view and other not in weights for other in passage.names)
            if adds or name not in in_view:
                worth = (1 + adds * (name in asked)) * weights[name] / len(places) ** 0.5
                scores[passage] = scores.get(passage, 0.0) + worth
    best = nlargest(_MOST, scores, key=lambda passage: (scores[passage], passage.place))
    return [Match(scores[passage], [passage]) for passage in best if scores[passage] >= 1]


def _is_listing(result: Source) -> bool:
    """The opening of a big result is usually enough to tell."""
    is_big = len(result.text) > 4 * _OPENING
    return (is_big and len(names(result.text[:_OPENING])) > _LISTING) or len(result.names) > _LISTING


def _brought_up(source: Source) -> tuple[str, ...]:
    """A harness's reminders list files and tools that nobody has asked about."""
    if source.kind != "user" or all(span.voice != "harness" for span in voices(source)):
        return source.names
    said = "\n".join(source.original[span.start : span.end] for span in voices(source) if span.voice != "harness")
    return tuple(name for name in source.names if name in said)
