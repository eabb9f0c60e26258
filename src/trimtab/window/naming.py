"""The identifiers and lines in pieces of a conversation. Each compaction meets much the same pieces as the last."""

from trimtab.history.transcript import Source, Transcript
from trimtab.lazy import remembering
from trimtab.text import identifiers

_PIECES_KEPT = 10_000
"""Several times what one compaction weighs."""


def names_in(piece: str) -> tuple[str, ...]:
    # Sorted, so that sums over them do not depend on the process's hash seed.
    return tuple(sorted(identifiers.names(piece)))


def _lines_in(piece: str) -> tuple[str, ...]:
    return tuple(sorted(identifiers.lines(piece)))


class Naming:
    def __init__(self, _: Source) -> None:
        self.names, self.lines = remembering(names_in, _PIECES_KEPT), remembering(_lines_in, _PIECES_KEPT)

    def names_and_lines(self, piece: str) -> tuple[str, ...]:
        return self.names(piece) + self.lines(piece)


def naming_of(transcript: Transcript) -> Naming:
    """Its branches share it through their first message."""
    return transcript[0].sources[0].derived(Naming)
