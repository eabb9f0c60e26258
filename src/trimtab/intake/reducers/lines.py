"""Exact excerpts of text: whole lines where they fit, ranges of characters where a line is enormous."""

import heapq
import io
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from trimtab.intake.reducers.kinds import OUTLINE, Kind, kind_of
from trimtab.intake.reducers.search import Parts
from trimtab.lazy import lazy

# About what a marker costs, in characters of ordinary text. A shorter gap is shown instead of marked.
MARKER_CHARS = 48
# A line up to this long is never split.
SHORT_LINE = 200

# A long line breaks after a sentence if it can, else after a word.
_PIECE = re.compile(r".{20,120}(?:[.!?] |[。！？])|.{20,80}[\s,，]|.{1,60}", re.DOTALL)
_CONTEXT_LINES = 40
_MISFITS = 20

_Pick = Sequence[int]
_Stream = tuple[float, Iterable[_Pick]]


def marker(what: str, handle: str, remark: str = "") -> str:
    return f"[… {what} omitted{remark}: {handle}]"


def split_lines(text: str) -> list[str]:
    """Lines with their endings. Only a line feed ends one, as in editors and grep."""
    return list(io.StringIO(text, newline="\n"))


class LineExcerpts:
    """Ranks the lines of a text once, then shows as many as each `render` has room for.

    Markers give ranges if the text is the stored original (`ranges`), and otherwise sizes.
    """

    def __init__(self, text: str, needles: list[str], handle: str, longest_line: int, ranges: bool = True) -> None:
        self._text, self._handle, self._ranges = text, handle, ranges
        lines = split_lines(text)
        self._kind = kind_of(lines)
        self._line_starts = None
        if max(map(len, lines), default=0) > longest_line:
            self._line_starts = Parts(lines).starts
            lines = [piece for line in lines for piece in (_pieces(line) if len(line) > longest_line else [line])]
        self._found = Parts(lines)
        self._parts = lines
        self.longest_part = max(map(len, lines), default=0)
        self._ranked: list[_Pick] = []
        self._unranked = self._interleave(self._streams(needles))

    def render(self, room: int) -> str:
        """An excerpt of about `room` characters."""
        shown: set[int] = set()
        room -= MARKER_CHARS
        misfits = 0
        for pick in self._picks():
            cost = self._cost(pick, shown)
            if cost <= room:
                shown.update(pick)
                room -= cost
            elif (misfits := misfits + 1) > _MISFITS:
                break
        if not shown and self._line_starts and self._line_starts[1] > len(self._parts[0]):
            return self._opening(max(room, 0))
        pieces, after = [], 0
        for index in [*sorted(shown), len(self._parts)]:
            if index > after:
                pieces.append(self._gap(after, index))
            pieces += self._parts[index : index + 1]
            after = index + 1
        return "".join(pieces)

    def _opening(self, room: int) -> str:
        """The start of an enormous first line, when not even one piece of it fits."""
        end = min(room, len(self._parts[0]))
        return self._text[:end] + self._chars_marker(end, len(self._text))

    def _chars_marker(self, start: int, end: int) -> str:
        what = f"chars {start}-{end}" if self._ranges else f"{end - start} of {len(self._text)} chars"
        return marker(what, self._handle)

    def _picks(self) -> Iterator[_Pick]:
        yield from self._ranked
        for pick in self._unranked:
            self._ranked.append(pick)
            yield pick

    def _cost(self, pick: _Pick, shown: set[int]) -> int:
        """The new characters, and a marker for each gap that the pick splits in two."""
        cost, previous = 0, -1
        for index in pick:
            if index not in shown:
                joins_above = index - 1 == previous or index - 1 in shown or index == 0
                joins_below = index + 1 in shown or index + 1 == len(self._parts)
                cost += len(self._parts[index]) + MARKER_CHARS * (1 - joins_above - joins_below)
                previous = index
        return cost

    def _gap(self, first: int, stop: int) -> str:
        start, end = self._found.starts[first], self._found.starts[stop]
        ends_line = self._text[end - 1] == "\n"
        whole_lines = (not start or self._text[start - 1] == "\n") and (ends_line or end == len(self._text))
        if self._ranges and whole_lines:
            low, high = first + 1, stop
            if self._line_starts:
                low, high = bisect_right(self._line_starts, start), bisect_right(self._line_starts, end - 1)
            mark = marker(f"lines {low}-{high}", self._handle, self._repeats(first, stop)) + "\n" * ends_line
        else:
            mark = self._chars_marker(start, end) + "\n" * (whole_lines and ends_line)
        return mark if end - start > len(mark) else self._text[start:end]

    def _repeats(self, first: int, stop: int) -> str:
        if (
            self._kind is not Kind.LOG
            or self._line_starts
            or not first
            or not (above := self._found.skeletons[first - 1])
        ):
            return ""
        alike = self._found.skeletons[first:stop].count(above)
        return f", {alike} like the line above" if alike > 1 else ""

    def _interleave(self, streams: list[_Stream]) -> Iterator[_Pick]:
        """Merge the streams so that each gets characters in proportion to its weight."""
        queue = [(0.0, order, weight, iter(picks)) for order, (weight, picks) in enumerate(streams)]
        seen: set[int] = set()
        while queue:
            spent, order, weight, picks = heapq.heappop(queue)
            for pick in picks:
                if not seen.issuperset(pick):
                    whole = self._with_headers(pick)
                    heapq.heappush(queue, (spent + max(self._cost(whole, seen), 1) / weight, order, weight, picks))
                    seen.update(whole)
                    yield whole
                    break

    def _streams(self, needles: list[str]) -> list[_Stream]:
        """What is worth showing, each sort best first. The order of the streams decides the first picks."""
        forwards = range(len(self._parts))
        head, tail = self._singly(forwards), self._singly(forwards[::-1])
        relevant = self._around(self._found.relevant(needles), 2 if self._kind is Kind.SOURCE else 1)
        if self._kind is Kind.DIFF:
            return [(6, relevant), (4, self._changes()), (1, head)]
        if self._kind is Kind.SOURCE:
            outline = sorted(self._outline, key=lambda index: _indent(self._parts[index]))
            return [(1.5, head), (6, relevant), (3, self._singly(outline)), (0.5, tail)]
        errors = self._found.errors()
        if self._kind is Kind.OTHER:
            return [(3, head), (2, tail), (5, relevant), (2, self._around(self._found.distinct(errors), 1))]
        rare = self._singly(self._found.distinct(forwards))
        failures = self._around(self._found.distinct(errors), 2)
        if self._kind is Kind.TABLE:
            return [(2, head), (6, relevant), (1, failures), (1, islice(rare, 10)), (0.5, tail)]
        ends = self._singly([forwards[-1], *self._changed(chain(forwards[:3], forwards[:-6:-1]))])
        fillers = [(0.3, self._singly(self._changed(order))) for order in (errors, forwards, forwards[::-1])]
        return [(6, failures), (5, relevant), (6, ends), (3, rare), *fillers]

    @staticmethod
    def _singly(indexes: Iterable[int]) -> Iterator[_Pick]:
        return ((index,) for index in indexes)

    def _changed(self, indexes: Iterable[int]) -> Iterator[int]:
        """Without exact repeats, which say nothing that their count does not."""
        return (index for index in indexes if not index or self._parts[index] != self._parts[index - 1])

    def _around(self, hits: list[int], after: int) -> Iterator[_Pick]:
        """Each hit, then ever more of its surroundings: `after` lines below for each one above."""
        reach = 0 if self._kind is Kind.TABLE else 6 if self._kind is Kind.LOG else _CONTEXT_LINES
        queue = [(float(rank), rank, 0) for rank in range(len(hits))]
        while queue:
            _, rank, radius = heapq.heappop(queue)
            hit = hits[rank]
            span = range(max(hit - radius, 0), min(hit + radius * after + 1, len(self._parts)))
            yield span if self._kind is not Kind.LOG or not radius else list(self._changed(span))
            if radius < reach:
                heapq.heappush(queue, ((rank + 1) * (radius + 1.5), rank, radius + 1))

    @lazy
    def _outline(self) -> list[int]:
        """Definitions and headings; in a diff, hunk headers."""
        if self._kind is Kind.DIFF:
            return [index for index, line in enumerate(self._parts) if line.startswith("@@")]
        return [index for index, line in enumerate(self._parts) if OUTLINE.match(line)]

    @lazy
    def _files(self) -> list[int]:
        """Where each file of a diff is named: at its `diff` line, or else at its `---` line."""
        named = [index for index, line in enumerate(self._parts) if line.startswith("diff ")]
        above_hunks = (hunk - 2 for hunk in self._outline if hunk > 1)
        return named or [index for index in above_hunks if self._parts[index].startswith("--- ")]

    def _changes(self) -> Iterator[_Pick]:
        """Every file's name, then each hunk with its first lines."""
        yield from self._singly(self._files)
        for hunk in self._outline:
            yield range(hunk, min(hunk + 8, len(self._parts)))

    def _with_headers(self, pick: _Pick) -> _Pick:
        """A line of a diff must never appear under another file's or hunk's header."""
        if self._kind is not Kind.DIFF:
            return pick
        needed = set(pick)
        for index in pick:
            file, hunk = _last_before(self._files, index), _last_before(self._outline, index)
            if file >= 0:
                needed.update((file, file + 1) if self._parts[file].startswith("--- ") else (file,))
            if hunk > file:
                needed.add(hunk)
        return sorted(needed)


def _pieces(line: str) -> list[str]:
    return [match[0] for match in _PIECE.finditer(line)]


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip("0123456789 \t#"))


def _last_before(indexes: list[int], index: int) -> int:
    position = bisect_right(indexes, index)
    return indexes[position - 1] if position else -1
