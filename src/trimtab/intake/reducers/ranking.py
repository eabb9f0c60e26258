"""Which lines of a text deserve room first, for each kind of text."""

import heapq
import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain

from trimtab.intake.reducers.columns import Column, extreme_rows
from trimtab.intake.reducers.kinds import OUTLINE, Kind
from trimtab.intake.reducers.search import Parts
from trimtab.intake.reducers.severity import Severities, Severity
from trimtab.lazy import lazy
from trimtab.text.structure import Header, Nesting

_CONTEXT_LINES, _LOG_CONTEXT_LINES, _BLOCK_LINES = 40, 6, 60
# Beside this weight the other streams get their first picks and little more, until every kind of error is shown.
_URGENT = 200
_CELL_SOURCE = re.compile(r'\s*+(?:\d+[\t→|:]\s*+)?"source": ')

Pick = Sequence[int]
"""Lines that are shown together or not at all."""
Stream = tuple[float, Iterable[Pick]]
"""A weight, which is a share of the room, and picks with the best first."""


class Ranking:
    def __init__(self, found: Parts, kind: Kind, header: Header | None, columns: list[Column]) -> None:
        self._found, self._parts, self._kind = found, found.parts, kind
        self._header, self._columns = header, columns
        self._severities = Severities(found)

    def streams(self, needles: list[str]) -> list[Stream]:
        """What is worth showing. The order of the streams decides the first picks."""
        forwards = range(len(self._parts))
        head, tail = _singly(forwards), _singly(forwards[::-1])
        hits = self._found.relevant(needles)
        relevant = self._around(hits, 2 if self._kind is Kind.SOURCE else 1)
        if self._kind is Kind.DIFF:
            return [(6, relevant), (4, self._changes()), (1, head)]
        if self._kind is Kind.SOURCE:
            outline = sorted(self._outline, key=lambda index: _indent(self._parts[index]))
            return [(1.5, head), (6, self._blocks(hits)), (1, relevant), (3, _singly(outline)), (0.5, tail)]
        kinds, between = self._severities.kinds, self._severities.between
        errors, worded = kinds(between(Severity.ERROR)), kinds(between(Severity.WORDED, Severity.WORDED))
        failures = errors.distinct + worded.distinct + errors.lookalikes + worded.lookalikes
        if self._kind is Kind.NESTED:
            cells = [index for index, line in enumerate(self._parts) if _CELL_SOURCE.match(line)]
            return [
                (1, head),
                (30, self._blocks(errors.distinct + errors.lookalikes)),
                (6, self._blocks(hits)),
                (30, self._blocks(cells)),
                (1, self._blocks(worded.distinct)),
                (3, _later(self._nesting.outline)),
                (0.3, tail),
            ]
        if self._kind is Kind.OTHER:
            urgent = _singly(errors.distinct)
            return [(3, head), (2, tail), (5, relevant), (20, urgent), (2, self._around(failures, 1))]
        if self._kind is Kind.TABLE:
            extremes = _singly(extreme_rows(self._columns))
            return [(2, head), (6, relevant), (6, extremes), (3, _singly(failures)), (0.5, tail)]
        ends = _singly([forwards[-1], *self._changed(chain(forwards[:3], forwards[:-6:-1]))])
        warnings = _later(lambda: chain(*kinds(between(Severity.WARNING, Severity.WARNING))))
        rare = _later(lambda: chain(*kinds(forwards)))
        fillers = [_singly(self._changed(order)) for order in (between(Severity.WORDED), forwards, forwards[::-1])]
        return [
            (_URGENT, _singly(errors.distinct)),
            (6, relevant),
            (3, ends),
            (_URGENT / 10, _singly(errors.lookalikes)),
            (8, _singly(worded.distinct)),
            (5, self._around(failures, 2)),
            (3, warnings),
            (2, rare),
            *((0.2, filler) for filler in fillers),
        ]

    def placed(self, pick: Pick) -> Pick:
        """With the lines that say where it stands, so that none appears under the wrong heading."""
        if self._kind is Kind.DIFF:
            return sorted({*pick, *(header for index in pick for header in self._diff_headers(index))})
        if self._kind in (Kind.SOURCE, Kind.NESTED):
            parents = self._nesting.parents
            outermost = {parents[index]: index for index in pick if parents[index] < pick[0]}
            return sorted({*pick, *(line for index in outermost.values() for line in self._nesting.path(index))})
        return sorted({self._header.line, *pick}) if self._header else pick

    @lazy
    def _nesting(self) -> Nesting:
        return Nesting(self._parts)

    def _blocks(self, hits: list[int]) -> Iterator[Pick]:
        """Each hit, and then its whole function, element or cell."""
        for hit in hits:
            yield (hit,)
            block = self._nesting.around(hit, _BLOCK_LINES)
            yield block if len(block) > 1 else self._nesting.block(hit, _BLOCK_LINES // 4)

    def _changed(self, indexes: Iterable[int]) -> Iterator[int]:
        """Without exact repeats, which say nothing that their count does not."""
        return (index for index in indexes if not index or self._parts[index] != self._parts[index - 1])

    def _around(self, hits: list[int], after: int) -> Iterator[Pick]:
        """Each hit, then ever more of its surroundings: `after` lines below for each one above."""
        reach = 0 if self._kind is Kind.TABLE else _LOG_CONTEXT_LINES if self._kind is Kind.LOG else _CONTEXT_LINES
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

    def _changes(self) -> Iterator[Pick]:
        """Every file's name, then each hunk with its first lines."""
        yield from _singly(self._files)
        for hunk in self._outline:
            yield range(hunk, min(hunk + 8, len(self._parts)))

    def _diff_headers(self, index: int) -> Iterator[int]:
        file, hunk = _last_before(self._files, index), _last_before(self._outline, index)
        if file >= 0:
            yield from (file, file + 1) if self._parts[file].startswith("--- ") else (file,)
        if hunk > file:
            yield hunk


def _singly(indexes: Iterable[int]) -> Iterator[Pick]:
    return ((index,) for index in indexes)


def _later(find: Callable[[], Iterable[int]]) -> Iterator[Pick]:
    """Lines that are not looked for until one is wanted."""
    yield from _singly(find())


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip("0123456789 \t#"))


def _last_before(indexes: list[int], index: int) -> int:
    position = bisect_right(indexes, index)
    return indexes[position - 1] if position else -1
