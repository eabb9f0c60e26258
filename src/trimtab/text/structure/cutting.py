"""Cutting a text along its structure: into functions, paragraphs, rows and objects, each with what it belongs to."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate, compress, count, pairwise
from typing import NamedTuple

from trimtab.text.passages import passage_spans
from trimtab.text.sentences import Offsets
from trimtab.text.structure.brackets import Container, containers
from trimtab.text.structure.layout import header_of, indents, unnumbered

_WORD = re.compile(r"\w")
_INTRODUCES = re.compile(r"#{1,6} |.*[:：]\**\s*\Z")
_LONGEST_HEAD = 400
_DEEPEST = 12
"""Structure nested further than this is cut as plain text."""
_HEADS_KEPT = 2
"""A class and its method, or a record and its table, place a part well enough."""


class Unit(NamedTuple):
    start: int
    end: int
    heads: tuple[Offsets, ...] = ()
    """What it must be read with: its table's header, its record's first field, or its function's signature."""
    is_row: bool = False
    """It is an item of a list or a row of a table."""

    def moved(self, by: int) -> "Unit":
        if not by:
            return self
        heads = tuple((start + by, end + by) for start, end in self.heads)
        return Unit(self.start + by, self.end + by, heads, self.is_row)


def units(text: str, size: int) -> list[Unit]:
    """Parts that tile the text. Anything of up to `size` characters stays whole."""
    if len(text) <= size:
        return [Unit(0, len(text))]
    if text[0] in "[{" and (root := containers(text)) and not text[root.end :].strip():
        return list(_members(text, 0, len(text), root, (), size))
    return list(_Lines(text, size).units())


def _plain(text: str, start: int, end: int, heads: tuple[Offsets, ...], size: int) -> Iterator[Unit]:
    """Runs of sentences, for a text without structure."""
    cuts = [start + first for first, _ in passage_spans(text[start:end])]
    return (Unit(first, last, heads) for first, last in _grouped([*cuts, end], size // 2))


def _grouped(cuts: list[int], least: int) -> Iterator[Offsets]:
    """The spans between cuts, each run on until it has `least` characters."""
    start = cuts[0]
    for cut in cuts[1:]:
        if cut - start >= least or cut == cuts[-1]:
            yield start, cut
            start = cut


def _members(text: str, start: int, end: int, node: Container, heads: tuple[Offsets, ...], size: int) -> Iterator[Unit]:
    """The parts of `text[start:end]`, which is a container with its key."""
    # Rows, and the members of indented JSON, stand on lines of their own.
    cuts = [cut for cut in node.breaks or node.commas if cut > node.start + 2 and cut < end]
    spans = list(pairwise([start, *cuts, end]))
    is_list = text[node.start] == "["
    is_table = bool(node.breaks) and node.breaks[0] > node.start + 2
    is_named = is_table or not is_list
    head = spans[0] if is_named and spans[0][1] - start <= _LONGEST_HEAD else (start, node.start + 1)
    inner = (*heads, head)[-_HEADS_KEPT:] if _WORD.search(text, *head) and head[1] - start <= _LONGEST_HEAD else heads
    # An item is a unit by itself, but a field is not.
    least = size // 8 if is_list or is_table else size // 2
    big = [child for child in reversed(node.children) if child.end - child.start > size // 2]
    run = start
    for first, last in spans:
        if last - first > size:
            if run < first:
                yield Unit(run, first, inner if run > start else heads)
            while big and big[-1].start < first:
                big.pop()
            under = inner if first > start else heads
            if big and big[-1].start < last and _depth(big[-1]) <= _DEEPEST:
                yield from _members(text, first, last, big[-1], under, size)
            else:
                yield from _plain(text, first, last, under, size)
            run = last
        elif (last - run >= least and end - last >= size // 4) or last == end:
            yield Unit(run, last, inner if run > start else heads, is_list or is_table)
            run = last


def _depth(node: Container) -> int:
    """How deep it goes, counted no further than is needed to know that it is too deep."""
    level, depth = [node], 0
    while level and depth <= _DEEPEST:
        level, depth = [child for parent in level for child in parent.children], depth + 1
    return depth


def _within(ordered: list[int], first: int, end: int) -> list[int]:
    return ordered[bisect_left(ordered, first) : bisect_left(ordered, end)]


class _Lines:
    """Code and prose, cut at blank lines and by indentation."""

    def __init__(self, text: str, size: int) -> None:
        self._text, self._size = text, size
        lines = text.split("\n")
        self._starts = starts = [0, *accumulate([len(line) + 1 for line in lines[:-1]]), len(text)]
        self._indents = levels = indents(unnumbered(lines))
        self._worded = [at for at in compress(count(), map(_WORD.search, lines)) if levels[at] is not None]
        # A paragraph is not parted from the heading or the words that introduce it.
        self._openings = [
            at
            for at in self._worded
            if at and levels[at - 1] is None and not _INTRODUCES.match(text, starts[max(at - 2, 0)], starts[at - 1])
        ]

    def units(self) -> Iterator[Unit]:
        return (unit for unit in self._cut(0, len(self._indents), (), 0) if unit.start < unit.end)

    def _cut(self, first: int, last: int, heads: tuple[Offsets, ...], depth: int) -> list[Unit]:
        starts, size = self._starts, self._size
        if starts[last] - starts[first] <= size:
            return [Unit(starts[first], starts[last], heads)]
        cuts, level, is_flat = self._best_cuts(first, last)
        if not cuts or depth > _DEEPEST:
            return list(_plain(self._text, starts[first], starts[last], heads, size))
        head = self._head(first, cuts[0], level)
        is_table = head is None and is_flat and (head := self._table_header(first, last)) is not None
        inner = (*heads, (starts[head], starts[head + 1]))[-_HEADS_KEPT:] if head is not None else heads
        run, least, parts = first, size // (4 if is_flat else 6), list[Unit]()
        for cut in (*cuts, last):
            if cut == last or starts[cut] - starts[run] >= least or (cut == cuts[-1] and run == first):
                parts += self._cut(run, cut, heads if head is None or run <= head else inner, depth + 1)
                run = cut
        return [part._replace(is_row=True) for part in parts] if is_table else parts

    def _best_cuts(self, first: int, last: int) -> tuple[list[int], int, bool]:
        """The least indented lines that open a paragraph, or else any. Also their indent, and if it came to that."""
        far_enough = max(bisect_left(self._starts, self._starts[first] + self._size // 6), first + 1)
        paragraphs = _within(self._openings, far_enough, last)
        lines, levels = paragraphs or _within(self._worded, first + 1, last), self._indents
        level = min([levels[at] or 0 for at in lines], default=0)
        return [at for at in lines if levels[at] == level], level, not paragraphs

    def _head(self, first: int, cut: int, level: int) -> int | None:
        """The last line before the first cut that is indented less than the cuts."""
        for at in range(cut - 1, first - 1, -1):
            indent = self._indents[at]
            if indent is not None and indent < level and self._starts[at + 1] - self._starts[at] <= _LONGEST_HEAD:
                return at
        return None

    def _table_header(self, first: int, last: int) -> int | None:
        lines = [self._text[self._starts[at] : self._starts[at + 1]] for at in range(first, min(first + 8, last))]
        header = header_of(lines)
        return first + header.line if header and len(lines[header.line]) <= _LONGEST_HEAD else None
