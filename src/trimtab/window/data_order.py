"""The order in which the note shows the files and results that were chosen for it."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from trimtab.blocks import Block, Span


def by_file(blocks: list[Block]) -> list[Block]:
    """Lists and latest values, results in the order in which they came, and then one entry for each file."""
    results = sorted((b for b in blocks if b.span and b.kind != "file"), key=_place)
    lines = sorted(
        (b for b in blocks if b.kind == "file"), key=lambda b: (b.source, not b.lines[0], _lines(b), _place(b))
    )
    entries = [block for _, group in groupby(lines, lambda block: block.source) for block in _marked(list(group))]
    return [*(block for block in blocks if not block.span), *results, *entries]


def _place(block: Block) -> tuple[int, ...]:
    return (*block.span[:3], -block.span.end, -len(block.text)) if block.span else ()


def _lines(block: Block) -> tuple[int, int]:
    return block.lines[0], -block.lines[1]


def _adjoins(before: Span | None, after: Span | None) -> bool:
    return bool(before and after and before[:2] == after[:2] and 0 <= after.start - before.end <= 1)


def _marked(blocks: list[Block]) -> Iterator[Block]:
    """A file's parts, with the line number wherever the text does not run straight on."""
    previous = None
    for block in blocks:
        first, last = block.lines
        if previous and last <= previous.lines[1] and block.text in previous.text:
            continue
        runs_on = previous and (first - previous.lines[1] in (0, 1) if first else _adjoins(previous.span, block.span))
        mark = "" if runs_on else f"[line {first}]\n" if first else "[…]\n"
        yield replace(block, text=mark + block.text) if mark else block
        previous = block
