"""Files in the note: their present text, with edits applied, cut into functions and paragraphs."""

from bisect import bisect_right
from collections.abc import Callable, Container, Hashable
from functools import partial
from itertools import accumulate, compress, count, pairwise
from operator import attrgetter, ne
from typing import NamedTuple

from trimtab.blocks import Block, Offer, Span
from trimtab.history.archive import Archive
from trimtab.history.files import File, Line
from trimtab.history.transcript import Source
from trimtab.lazy import lazy
from trimtab.text.structure import Unit, units
from trimtab.window.naming import Naming, naming_of
from trimtab.window.offers.scene import LABEL_TOKENS, Scene

UNIT_CHARS = 600
"""A function or record of up to this size is shown whole or not at all."""
_LIFETIMES_IN_USE = 3
_CHARS_A_TOKEN = 4
_SMALL, _LARGE = 0.15, 0.35
"""Shares of the room. A larger file is kept only for an agent that keeps fetching it."""
_MARK_TOKENS = 4
_VAST_CHARS = 4_000_000
"""More than any window holds. Cutting such a listing would hold up the call for seconds, so it is left to recall."""


class Part(NamedTuple):
    """A unit of a text, with the identifiers in it."""

    unit: Unit
    names: tuple[str, ...]


def parts_of(text: str, name: Callable[[str], tuple[str, ...]]) -> list[Part]:
    return [Part(unit, name(text[unit.start : unit.end])) for unit in units(text, UNIT_CHARS)]


def _cuttings(_: Source) -> dict[int, tuple[tuple[int, bool], list[Part]]]:
    """The parts of each stretch of a file that starts in this source, with the version that they were cut from."""
    return {}


class Passage:
    """Consecutive lines of a file that are known, and that the request does not show already."""

    def __init__(self, lines: list[Line], is_changed: bool, naming: Naming) -> None:
        self._lines, self._is_changed, self._naming = lines, is_changed, naming
        self.text = "\n".join([line.text for line in lines]) + "\n"
        self._origins: dict[int, Source] = {}

    @lazy
    def parts(self) -> list[Part]:
        first, version = self._lines[0], (hash(self.text), self._is_changed)
        known = first.source.derived(_cuttings)
        # Read once, since a branch in another thread may have another version of the file.
        if not (cut := known.get(first.start)) or cut[0] != version:
            name = self._naming.names_and_lines if self._is_changed else self._naming.names
            cut = known[first.start] = version, parts_of(self.text, name)
        return cut[1]

    def line_at(self, offset: int) -> Line:
        return self._lines[bisect_right(self._ends, offset)]

    def origin(self, unit: Unit) -> Source:
        """The latest call that wrote a line of this unit, or else the result that its first line is known from."""
        if unit.start not in self._origins:
            lines = self._lines[bisect_right(self._ends, unit.start) : bisect_right(self._ends, unit.end - 1) + 1]
            calls = [line.source for line in lines if line.source.kind == "call"]
            self._origins[unit.start] = max(calls, key=attrgetter("seq")) if calls else lines[0].source
        return self._origins[unit.start]

    @lazy
    def _ends(self) -> tuple[int, ...]:
        return tuple(accumulate([len(line.text) + 1 for line in self._lines]))

    def offer(self, scene: Scene, file: File, start: int, end: int, score: float) -> Offer:
        first, last, text = self.line_at(start), self.line_at(end - 1), self.text[start:end]
        label = f"{scene.transcript[file.last_use].handle} {file.name}"
        # Lines without numbers come from one source, and are placed by where they stand in it.
        span = Span(
            first.source.seq, first.source.part, first.start, first.end if first.number else max(first.end, last.end)
        )
        numbers = (first.number, last.number) if first.number and last.number else (0, 0)
        block = partial(Block, "file", text, label, span=span, lines=numbers)
        return Offer(block, scene.count(text) + _MARK_TOKENS, score, (), file, LABEL_TOKENS + len(label) // 3)


class _Passages:
    """Those of one version of a file's text, as they were last asked for."""

    def __init__(self, file: File) -> None:
        self.sources = {line.source for line in file.lines()}
        self.asked: Hashable = None
        self.made: list[Passage] = []


def passages(archive: Archive, file: File, shown: Container[int], by_source: bool = False) -> list[Passage]:
    """Without the lines of the messages `shown`.

    `by_source` also cuts where the lines came from another message, which may turn out to stay in view.
    """
    if is_only_vast(file):
        return []
    known, used = file.derived(_Passages), archive.files.used_by
    # A search's hits are scattered lines, and stay with the search.
    sources = frozenset(s for s in known.sources if s in used and s.seq not in shown and not _is_vast(s))
    if (asked := (sources, by_source and len(sources) > 1, file.changed)) != known.asked:
        lines = [line for line in file.lines() if line.source in sources]
        # Within a run, a line's number and its place in the list differ by the same amount.
        runs = [
            (line.number and line.number - at, line.source if by_source or not line.number else None)
            for at, line in enumerate(lines)
        ]
        starts = [*compress(count(), map(ne, runs, [None, *runs])), len(lines)]
        naming = naming_of(archive.transcript)
        known.made = [Passage(lines[start:end], file.changed, naming) for start, end in pairwise(starts)]
        known.asked = asked
    return known.made


def is_only_vast(file: File) -> bool:
    """Whether all that was read of it is too long to split into lines, and nothing has been written to it."""
    return bool(file.snapshots) and not file.changed and all(map(_is_vast, file.snapshots))


def _is_vast(source: Source) -> bool:
    return len(source.text) > _VAST_CHARS


def offers(scene: Scene, room: int) -> list[Offer]:
    """The files that the agent is working on, each whole or not at all, so that it need not read them again.

    Fetching the same text again shows that a file is needed. Fetching it after a change may be only a check, so that
    protects a small file alone.
    """
    opened = scene.first_within(scene.draft.policy.lifetimes.tool_result_steps * _LIFETIMES_IN_USE)
    first = max(opened, scene.archive.hidden_before + 1)
    in_use = [file for file in scene.archive.files if file.last_use >= first and _is_open(scene, file, opened)]
    # The file at hand, then a fixed order. By recency, an agent that goes round its files would find each just gone.
    latest = max((file.last_use for file in in_use), default=0)
    made = []
    for rank, file in enumerate(sorted(in_use, key=lambda file: file.last_use != latest)):
        unshown = passages(scene.archive, file, scene.whole, by_source=True)
        if parts := [passage.offer(scene, file, 0, len(passage.text), 0.0) for passage in unshown]:
            parts[0].score, parts[0].needs = 1 / (1 + rank), parts[1:]
            made.append(parts[0])
    return made


def _is_open(scene: Scene, file: File, since: int) -> bool:
    lifetimes = scene.draft.policy.lifetimes
    # A command that moves or changes many files says nothing of the need to read one.
    if max((source.seq for source in file.snapshots), default=0) < since:
        return False
    share = _chars(file) / _CHARS_A_TOKEN / scene.draft.span
    if file.rereads > 1 or (share <= _LARGE and (file.rereads or (lifetimes.keep_files and file.changed))):
        return True
    return file.fetches > 1 and share <= _SMALL


def _chars(file: File) -> int:
    return sum(len(source.text) for source in file.snapshots)
