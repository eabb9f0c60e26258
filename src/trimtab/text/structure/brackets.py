"""Where the objects, lists and fields of JSON stand in its text, in the usual or the dense form."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

_JSON_MARK = re.compile(r'(?<![^\[{,:\s])"(?:[^"\\\n]|\\.)*+"(?=\s*+[,:\]}]|\r?\n)|[\[\]{},\n]')
_KEY = re.compile(r'\s*+(?:"((?:[^"\\]|\\.)*+)"|([^:,"\[{]++)):')
_NULL = re.compile(r"null[,}]")
_TABLE = re.compile(r"\d+ (?:rows|pairs)\b")


class Field(NamedTuple):
    """A member of an object or a cell of a table, with the comma before it."""

    keys: tuple[str, ...]
    """Its key, or the steps of its column's dotted name."""
    start: int
    end: int
    is_null: bool = False
    """Never said of a cell, which cannot go without its column."""


@dataclass(slots=True)
class Container:
    start: int
    end: int
    commas: list[int] = field(default_factory=list)
    breaks: list[int] = field(default_factory=list)
    children: list["Container"] = field(default_factory=list)


def containers(text: str) -> Container | None:
    """The objects and lists of JSON, in its usual or its dense form. Those left open end with the text."""
    stack: list[Container] = []
    for found in _JSON_MARK.finditer(text):
        mark = found[0]
        if mark in "[{":
            opened = Container(found.start(), len(text))
            if stack:
                stack[-1].children.append(opened)
            stack.append(opened)
        elif mark in "]}":
            closed = stack.pop()
            closed.end = found.end()
            if not stack:
                return closed
        elif mark in ",\n":
            (stack[-1].commas if mark == "," else stack[-1].breaks).append(found.end())
    return stack[0] if stack else None


def fields(text: str, within: int) -> Iterator[Field]:
    """The fields in about the first `within` characters. A header's names are cells too.

    The first of each record is left out, since it says what the record is.
    """
    if len(text) > within:
        text = text[: text.find("\n", within, 2 * within) + 1 or within]
    pending = [root] if text[:1] in ("[", "{") and (root := containers(text)) else []
    while pending:
        node = pending.pop()
        pending += node.children
        if node.breaks and _TABLE.match(text, node.start + 1):
            yield from _cells(text, node)
        elif text[node.start] == "{":
            for start, end in pairwise([*node.commas, node.end]):
                if key := _KEY.match(text, start, end):
                    yield Field((key[1] or key[2] or "",), start - 1, end - 1, bool(_NULL.match(text, key.end())))


def _cells(text: str, table: Container) -> list[Field]:
    rows: list[list[tuple[int, int]]] = [[]]
    breaks = set(table.breaks)
    for start, end in pairwise([*sorted(table.commas + table.breaks), table.end]):
        if start not in breaks:
            rows[-1].append((start - 1, end - 1))
        elif start < end:
            rows.append([])
    columns = [tuple(text[start + 1 : end].split(".")) for start, end in rows[0]]
    # A stray quote in a bare string can hide a comma, and a cell must never be taken for its neighbour.
    if any(len(row) != len(columns) for row in rows):
        return []
    return [Field(keys, *span) for row in rows for keys, span in zip(columns, row, strict=True)]
