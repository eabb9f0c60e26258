"""How lines are laid out: their numbers, their indentation, and the header of a table."""

import re
from typing import NamedTuple

LINE_NUMBER = re.compile(r"(?m)^ *(\d{1,7})(?:→|\t|\| ?|: )")
"""What file readers put before each line."""
_DELIMITERS = "|\t,;"
_QUOTED_CELL = re.compile(r'"[^"]*"')
_OPEN_CELL = re.compile(r'(?:^|[,;\t])"')


class Header(NamedTuple):
    line: int
    delimiter: str


def unnumbered(lines: list[str]) -> list[str]:
    """Without their numbers, if it is a listing: three lines near its start count upwards, one under the other."""
    numbers = [int(found[1]) if (found := LINE_NUMBER.match(line)) else -9 for line in lines[:9]]
    if not any(b == a + 1 and c == b + 1 for a, b, c in zip(numbers, numbers[1:], numbers[2:], strict=False)):
        return lines
    return [line[found.end() :] if (found := LINE_NUMBER.match(line)) else line for line in lines]


def indents(lines: list[str]) -> list[int | None]:
    """None for a blank line."""
    return [len(line) - len(body) if (body := line.lstrip()) else None for line in lines]


def cell_count(line: str, delimiter: str) -> int:
    return (_QUOTED_CELL.sub("", line) if '"' in line else line).count(delimiter) + 1


def header_of(lines: list[str]) -> Header | None:
    """The first of the opening lines that has as many cells as the lines after it, and is not a padded title."""
    opening: list[tuple[int, str]] = []
    for at, line in enumerate(unnumbered(lines[:8])):
        if opening and _OPEN_CELL.search(opening[-1][1]) and opening[-1][1].count('"') % 2:
            opening[-1] = opening[-1][0], opening[-1][1] + line
        elif line.strip():
            opening.append((at, line))
    for (at, header), (_, row), (_, other) in zip(opening, opening[1:], opening[2:], strict=False):
        for delimiter in _DELIMITERS:
            cells = cell_count(header, delimiter)
            if cells > 1 and cells == cell_count(row, delimiter) == cell_count(other, delimiter):
                is_title = sum(bool(cell.strip()) for cell in header.split(delimiter)) < max(2, cells // 2)
                if not is_title:
                    return Header(at, delimiter)
    return None
