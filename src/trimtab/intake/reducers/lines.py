"""Exact excerpts of text: whole lines where they fit, ranges of characters where a line is enormous."""

import heapq
import io
import re
from bisect import bisect_right
from collections.abc import Iterator

from trimtab.intake.reducers import columns
from trimtab.intake.reducers.blobs import blobs
from trimtab.intake.reducers.kinds import Kind, kind_of, table_header
from trimtab.intake.reducers.ranking import Pick, Ranking, Stream
from trimtab.intake.reducers.search import Parts
from trimtab.text.structure import is_markup

# About what a marker costs, in characters of ordinary text. A shorter gap is shown instead of marked.
MARKER_CHARS = 48
# A line up to this long is never split.
SHORT_LINE = 200

# A long line breaks after a sentence if it can, else after a word.
_PIECE = re.compile(r".{20,120}(?:[.!?] |[。！？])|.{20,80}[\s,，]|.{1,60}", re.DOTALL)
_MARKUP_PIECE = re.compile(r"(?:<[^<>]{1,200}>)?[^<]{1,200}(?:</[^<>]{1,60}>)?|<[^<]{0,200}")
_MISFITS = 20
_SUMMARY_SHARE = 1 / 3  # The most of the room that a table's ranges may take.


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
        self._kind, self._line_starts, self._parts = kind_of(lines), None, lines
        longest = max(map(len, lines), default=0)
        hidden = list(blobs(text)) if longest > SHORT_LINE else []
        if hidden or longest > longest_line:
            self._line_starts, self._parts = Parts(lines).starts, _cut(text, hidden, longest_line)
        self._found = Parts(self._parts)
        self._hidden = {self._found.index_at(start) for start, _ in hidden}
        if hidden:  # Any short word occurs somewhere in base64.
            self._found.parts = [" " * len(part) if at in self._hidden else part for at, part in enumerate(self._parts)]
        self.has_long_lines = longest > SHORT_LINE
        header = table_header(lines) if self._kind is Kind.TABLE else None
        self._columns = columns.of_lines(lines, header) if header else []
        if self._line_starts:  # Rows are known by their lines, which are now in pieces.
            header, self._columns = None, [column._replace(extremes=()) for column in self._columns]
        self._ranking = Ranking(self._found, self._kind, header, self._columns)
        self._ranked: list[Pick] = []
        self._unranked = self._interleave(self._ranking.streams(needles))

    def render(self, room: int) -> str:
        """An excerpt of about `room` characters."""
        shown: set[int] = set()
        summary = columns.remark(self._columns, int(room * _SUMMARY_SHARE))
        room -= MARKER_CHARS + len(summary)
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
                pieces.append(self._gap(after, index, summary))
                summary *= summary not in pieces[-1]
            pieces += self._parts[index : index + 1]
            after = index + 1
        return "".join(pieces)

    def _opening(self, room: int) -> str:
        """The start of an enormous first line, when not even one piece of it fits."""
        end = min(room, len(self._parts[0]))
        return self._text[:end] + self._chars_marker(end, len(self._text))

    def _chars_marker(self, start: int, end: int, remark: str = "") -> str:
        what = f"chars {start}-{end}" if self._ranges else f"{end - start} of {len(self._text)} chars"
        return marker(what, self._handle, remark)

    def _picks(self) -> Iterator[Pick]:
        yield from self._ranked
        for pick in self._unranked:
            self._ranked.append(pick)
            yield pick

    def _cost(self, pick: Pick, shown: set[int]) -> int:
        """The new characters, and a marker for each gap that the pick splits in two."""
        cost, previous = 0, -1
        for index in pick:
            if index not in shown:
                joins_above = index - 1 == previous or index - 1 in shown or index == 0
                joins_below = index + 1 in shown or index + 1 == len(self._parts)
                cost += len(self._parts[index]) + MARKER_CHARS * (1 - joins_above - joins_below)
                previous = index
        return cost

    def _gap(self, first: int, stop: int, summary: str) -> str:
        start, end = self._found.starts[first], self._found.starts[stop]
        ends_line = self._text[end - 1] == "\n"
        whole_lines = (not start or self._text[start - 1] == "\n") and (ends_line or end == len(self._text))
        if self._ranges and whole_lines:
            low, high = first + 1, stop
            if self._line_starts:
                low, high = bisect_right(self._line_starts, start), bisect_right(self._line_starts, end - 1)
            mark = marker(f"lines {low}-{high}", self._handle, summary or self._repeats(first, stop)) + "\n" * ends_line
        else:
            mark = self._chars_marker(start, end, summary) + "\n" * (whole_lines and ends_line)
        return mark if end - start > len(mark) - len(summary) else self._text[start:end]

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

    def _interleave(self, streams: list[Stream]) -> Iterator[Pick]:
        """Merge the streams so that each gets characters in proportion to its weight."""
        queue = [(0.0, order, weight, iter(picks)) for order, (weight, picks) in enumerate(streams)]
        seen: set[int] = set()
        while queue:
            spent, order, weight, picks = heapq.heappop(queue)
            for pick in picks:
                if self._hidden:
                    pick = [index for index in pick if index not in self._hidden]
                if not seen.issuperset(pick):
                    whole = self._ranking.placed(pick)
                    heapq.heappush(queue, (spent + max(self._cost(whole, seen), 1) / weight, order, weight, picks))
                    seen.update(whole)
                    yield whole
                    break


def _cut(text: str, hidden: list[tuple[int, int]], longest_line: int) -> list[str]:
    """Lines, with long ones in pieces. Each hidden span is a part of its own."""
    pieces = _MARKUP_PIECE if is_markup(text) else _PIECE
    parts, after = list[str](), 0
    for start, end in [*hidden, (len(text), len(text))]:
        for line in split_lines(text[after:start]):
            parts += pieces.findall(line) if len(line) > longest_line else [line]
        parts += [text[start:end]] * (start < end)
        after = end
    return parts
