"""Cutting a document into chunks that follow its headings and keep its tables' headers."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

CHUNK_CHARACTERS = 1_000
LONGEST_HEADING = 120
_HEADER_ROWS, _LONGEST_HEADER = 3, 4_000

_HEADING = re.compile(r" {0,3}(#{1,6})\s+(\S.*)")
_UNDERLINE = re.compile(r"={3,}|-{3,}")
_FENCE = re.compile(r"\s*(`{3,}(?=[^`]*$)|~{3,})")
_TABLE_RULE = re.compile(r"(?=.*\|)[ |:]*+-[ |:-]*+")
_BORDER = re.compile(r"(?<!\\)\|")
# Where to cut a long section, best first.
_BREAKS = (("\n\n",), ("\n",), (". ", "? ", "! ", "。", "？", "！"), (" ", "，", "；"))


def plain(line: str) -> str:
    """The line, escaped if it would be taken for a heading or a fence."""
    return f"\\{line}" if _HEADING.match(line) or _UNDERLINE.fullmatch(line) or _FENCE.match(line) else line


def chunk(text: str) -> list[str]:
    """Distinct pieces of up to about 1,000 characters. None spans two sections, and each opens with its headings."""
    pieces = (
        f"{headings}\n{piece}".strip("\n")
        for headings, body in _sections(text.removeprefix("\ufeff"))
        for piece in list(_pieces(body)) or [""]
    )
    return list(dict.fromkeys(filter(None, pieces)))


def _sections(text: str) -> Iterator[tuple[str, str]]:
    trail: dict[int, str] = {}
    body: list[str] = []
    fence = ""
    for line in text.splitlines():
        line = line.rstrip()
        level, title = 0, ""
        if marker := _FENCE.match(line):
            fence = _fence_after(marker[1], fence)
        elif not fence and (heading := _HEADING.fullmatch(line)) and len(line) <= LONGEST_HEADING:
            level, title = len(heading[1]), heading[2]
        elif not fence and _UNDERLINE.fullmatch(line) and _ends_with_title(body):
            level, title = 1 if line[0] == "=" else 2, body.pop().strip()
        if not level:
            body.append(line)
            continue
        # An empty section still has its heading to say, unless a subsection carries that on.
        if any(body) or level <= max(trail, default=0):
            yield " > ".join(trail.values()), "\n".join(body)
        trail = {depth: name for depth, name in trail.items() if depth < level} | {level: title}
        body = []
    yield " > ".join(trail.values()), "\n".join(body)


def _ends_with_title(lines: Sequence[str]) -> bool:
    return bool(lines) and 0 < len(lines[-1]) <= LONGEST_HEADING and not any(lines[-2:-1])


def _fence_after(marker: str, fence: str) -> str:
    return marker if not fence else "" if marker.startswith(fence) else fence


def _pieces(body: str) -> Iterator[str]:
    """A table is cut between its rows, and is never cut as a part of the prose around it."""
    if len(body) <= CHUNK_CHARACTERS or "|" not in body:
        yield from _cut(body)
        return
    waiting = ""
    for is_table, lines in _blocks(body):
        for piece in _cut_table(lines) if is_table else _cut("\n".join(lines)):
            if waiting and len(waiting) + len(piece) + 2 > CHUNK_CHARACTERS:
                yield waiting
                waiting = ""
            waiting = f"{waiting}\n\n{piece}" if waiting else piece
    yield waiting


def _blocks(body: str) -> Iterator[tuple[bool, list[str]]]:
    """Runs of lines, and whether each is a table: by its rule, or by a first two rows of one width."""
    lines, fence, in_table = body.split("\n"), "", False
    marked = []
    for line, following in pairwise([*lines, ""]):
        if marker := _FENCE.match(line):
            fence = _fence_after(marker[1], fence)
        if fence or "|" not in line:
            in_table = False
        elif not in_table:
            in_table = bool(_TABLE_RULE.fullmatch(following)) or line.count(" | ") == following.count(" | ") > 0
        marked.append((in_table, line))
    for is_table, run in groupby(marked, key=lambda pair: pair[0]):
        yield is_table, [line for _, line in run]


def _cut_table(lines: Sequence[str]) -> Iterator[str]:
    size = 1
    if not _TABLE_RULE.fullmatch(lines[min(1, len(lines) - 1)]):
        while size < min(len(lines), _HEADER_ROWS) and _spans_columns(lines[size - 1]):
            size += 1
    size += size < len(lines) and bool(_TABLE_RULE.fullmatch(lines[size]))
    header = "\n".join(lines[:size])
    if len(header) > _LONGEST_HEADER or size == len(lines):
        yield from _cut("\n".join(lines))
        return
    # A wide table's header must not be most of what is stored.
    room, rows = max(CHUNK_CHARACTERS - len(header) - 1, len(header)), ""
    for row in lines[size:]:
        if rows and len(rows) + len(row) > room:
            yield header + rows
            rows = ""
        if len(row) <= max(room, 2 * CHUNK_CHARACTERS):
            rows += f"\n{row}"
        else:
            yield from _cut_row(lines[:size], row)
    if rows:
        yield header + rows


def _cut_row(header: Sequence[str], row: str) -> Iterator[str]:
    """A row too long for a chunk. Each piece has the row's first cell, and each cell its column's name."""
    columns = zip(*(_cells(line) for line in header if not _TABLE_RULE.fullmatch(line)), strict=False)
    names = (" ".join(dict.fromkeys(column)) for column in columns)
    cells = [(next(names, ""), cell) for cell in _cells(row)]
    key = f"{cells[0][0]}: {cells[0][1][:LONGEST_HEADING]}"
    labelled = "\n\n".join(f"{name}: {piece}" for name, cell in cells for piece in _cut(cell, CHUNK_CHARACTERS // 2))
    return (piece if piece.startswith(key) else f"{key}\n{piece}" for piece in _cut(labelled))


def _cells(row: str) -> list[str]:
    return [cell.strip() for cell in _BORDER.split(row.strip().removeprefix("|").removesuffix("|"))]


def _spans_columns(row: str) -> bool:
    """A merged cell is written once for each of its columns. In a header, the row below it says the rest."""
    return any(left and left == right for left, right in pairwise(_cells(row)))


def _cut(body: str, most: int = CHUNK_CHARACTERS) -> Iterator[str]:
    body = body.strip("\n")
    start = 0
    while start < len(body):
        end = start + most
        if end < len(body):
            floor = start + most // 3
            cuts = (max(body.rfind(mark, floor, end) + len(mark) for mark in marks) for marks in _BREAKS)
            end = next((cut for cut in cuts if cut > floor), end)
        if piece := body[start:end].rstrip().lstrip("\n"):
            yield piece
        start = end
