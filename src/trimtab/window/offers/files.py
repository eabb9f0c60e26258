"""Files in the note: their present text, with edits applied, cut into functions and paragraphs."""

from bisect import bisect_left
from collections.abc import Iterator
from functools import partial
from itertools import accumulate, groupby
from typing import NamedTuple

from trimtab.blocks import Block, Offer, Span
from trimtab.history.files import File, Line
from trimtab.history.transcript import Source
from trimtab.text import identifiers
from trimtab.text.structure import Unit, units
from trimtab.window.offers.scene import LABEL_TOKENS, Scene

UNIT_CHARS = 600
"""A function or record of up to this size is shown whole or not at all."""
_LIFETIMES_IN_USE = 3
_CHARS_A_TOKEN = 4
_SMALL, _LARGE = 0.15, 0.35
"""Shares of the room. A larger file is kept only for an agent that keeps fetching it."""
_MARK_TOKENS = 4


class Part(NamedTuple):
    """A unit of a text, with the identifiers in it."""

    unit: Unit
    names: tuple[str, ...]


def parts_of(text: str, with_lines: bool) -> list[Part]:
    def named(piece: str) -> tuple[str, ...]:
        # Sorted, so that sums over them do not depend on the process's hash seed.
        return tuple(sorted(identifiers.names(piece) | identifiers.lines(piece if with_lines else "")))

    return [Part(unit, named(text[unit.start : unit.end])) for unit in units(text, UNIT_CHARS)]


class Passage:
    """Consecutive lines of a file that are known, and that the request does not show already."""

    def __init__(self, scene: Scene, file: File, lines: list[Line]) -> None:
        self._scene, self._file, self._lines = scene, file, lines
        self.text = "".join([f"{line.text}\n" for line in lines])
        self._ends: list[int] = []

    @property
    def parts(self) -> list[Part]:
        """Cutting is done once for each version of the text."""
        known, place = self._lines[0].source.derived(_cuts), self._lines[0].start
        if place not in known or known[place][0] != hash(self.text):
            known[place] = hash(self.text), parts_of(self.text, with_lines=self._file.changed)
        return known[place][1]

    def line_at(self, offset: int) -> Line:
        return self._lines[bisect_left(self._line_ends(), offset + 1)]

    def last_written(self, unit: Unit) -> Source | None:
        """The latest call that wrote a line of this unit."""
        first, last = (bisect_left(self._line_ends(), at + 1) for at in (unit.start, unit.end - 1))
        calls = (line.source for line in self._lines[first : last + 1] if line.source.kind == "call")
        return max(calls, key=lambda call: call.seq, default=None)

    def _line_ends(self) -> list[int]:
        self._ends = self._ends or list(accumulate(len(line.text) + 1 for line in self._lines))
        return self._ends

    def offer(self, start: int, end: int, score: float) -> Offer:
        scene, first, last, text = self._scene, self.line_at(start), self.line_at(end - 1), self.text[start:end]
        label = f"{scene.transcript[self._file.last_use].handle} {self._file.name}"
        # Lines without numbers come from one source, and are placed by where they stand in it.
        span = Span(
            first.source.seq, first.source.part, first.start, first.end if first.number else max(first.end, last.end)
        )
        numbers = (first.number, last.number) if first.number and last.number else (0, 0)
        block = partial(Block, "file", text, label, span=span, lines=numbers)
        return Offer(block, scene.count(text) + _MARK_TOKENS, score, (), self._file, LABEL_TOKENS + len(label) // 3)


def _cuts(source: Source) -> dict[int, tuple[int, list[Part]]]:
    return {}


def passages(scene: Scene, file: File, by_source: bool = False) -> Iterator[Passage]:
    """`by_source` also cuts where the lines came from another message, which may turn out to stay in view."""
    used, whole = scene.archive.files.used_by, scene.whole
    # A search's hits are scattered lines, and stay with the search.
    lines = [line for line in file.lines() if line.source in used and line.source.seq not in whole]

    def run_of(placed: tuple[int, Line]) -> tuple[int | None, Source | None]:
        """Within a run, a line's number and its place in the list differ by the same amount."""
        at, line = placed
        return line.number and line.number - at, line.source if by_source or not line.number else None

    for _, run in groupby(enumerate(lines), run_of):
        yield Passage(scene, file, [line for _, line in run])


def offers(scene: Scene, room: int) -> list[Offer]:
    """The files that the agent is working on, each whole or not at all, so that it need not read them again.

    Fetching the same text again shows that a file is needed. Fetching it after a change may be only a check, so that
    protects a small file alone.
    """
    in_use = [
        file for file in scene.archive.files if file.last_use > scene.archive.hidden_before and _is_open(scene, file)
    ]
    # The file at hand, then a fixed order. By recency, an agent that goes round its files would find each just gone.
    latest = max((file.last_use for file in in_use), default=0)
    made = []
    for rank, file in enumerate(sorted(in_use, key=lambda file: file.last_use != latest)):
        if parts := [passage.offer(0, len(passage.text), 0.0) for passage in passages(scene, file, by_source=True)]:
            parts[0].score, parts[0].needs = 1 / (1 + rank), parts[1:]
            made.append(parts[0])
    return made


def _is_open(scene: Scene, file: File) -> bool:
    lifetimes = scene.draft.policy.lifetimes
    # A command that moves or changes many files says nothing of the need to read one.
    shown = max((source.seq for source in file.snapshots), default=0)
    if scene.age(shown) > lifetimes.tool_result_steps * _LIFETIMES_IN_USE:
        return False
    share = _chars(file) / _CHARS_A_TOKEN / scene.draft.span
    if file.rereads > 1 or (share <= _LARGE and (file.rereads or (lifetimes.keep_files and file.changed))):
        return True
    return file.fetches > 1 and share <= _SMALL


def _chars(file: File) -> int:
    return sum(len(source.text) for source in file.snapshots)
