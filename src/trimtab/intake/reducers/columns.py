"""What a table's columns hold over all its rows, so that an excerpt does not pass for the whole."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from math import isfinite
from typing import Any, NamedTuple

from trimtab.intake.reducers.tree import Raw
from trimtab.text.structure import Header

_MOST_COLUMNS, _MOST_CATEGORIES, _LONGEST_VALUE = 40, 8, 40
_MOST_STRAYS = 3  # Spellings of "no value" that a column of numbers may have.
_PLAIN = re.compile(rf"[^\[\]\n\r\ud800-\udfff]{{1,{_LONGEST_VALUE}}}")
_ISO_DATE = re.compile(r"\d{4}[-/]\d\d[-/]\d\d")
_TOTAL = re.compile(r"(?i)\W*(?:(?:grand )?totals?|sum|合计|总计)\W*")
_NEGATIVE = re.compile(r"\((.+)\)|(.+)-|\u2212(.+)")
_UNITS = " $€£¥%\xa0\u202f'"
_WITHOUT_UNITS = str.maketrans("", "", _UNITS)
_GROUPED = re.compile(r"-?\d{1,3}(?:,\d{3})*(?:\.\d+)?|-?\d+(?:\.\d+)?")
_DECIMAL_COMMA = re.compile(r"-?(?:\d{1,3}(?:\.\d{3})*|\d+)(?:,\d+)?")


class Column(NamedTuple):
    summary: str
    extremes: tuple[int, ...]
    """The rows with its greatest and least value, or with its rarest."""


def remark(columns: list[Column], room: int) -> str:
    """For a marker: the summaries of as many columns as this many characters hold."""
    said = [column.summary for column in columns if (room := room - len(column.summary) - 2) >= 0]
    return f"; over all rows, {'; '.join(said)}" if said else ""


def extreme_rows(columns: list[Column]) -> list[int]:
    """The ends of the ranges, and then the rarest categories."""
    return [row for column in sorted(columns, key=lambda column: -len(column.extremes)) for row in column.extremes]


def of_lines(lines: list[str], header: Header) -> list[Column]:
    """Rows are known by their lines."""
    reader = csv.reader(islice(lines, header.line, None), delimiter=header.delimiter)
    try:
        names = next(reader)
        rows = {header.line + reader.line_num - 1: row for row in reader if len(row) == len(names)}  # noqa: B035
    except csv.Error:
        return []
    if set(lines[header.line + 1].strip()) <= set("|-: "):  # The rule under a Markdown header.
        rows.pop(header.line + 1, None)
    if rows and any(map(_TOTAL.fullmatch, rows[last := max(rows)][:2])):  # It would pass for the greatest value.
        del rows[last]
    return _summarised(zip(names, zip(*rows.values(), strict=True), strict=False), list(rows))


def of_records(records: list[Any]) -> list[Column]:
    records = [record[1] if type(record) is list and len(record) == 2 else record for record in records]  # Pairs.
    return _summarised(_cells(records, ""), range(len(records)))


def _cells(records: list[Any], prefix: str) -> Iterator[tuple[str, Sequence[str]]]:
    records = [record if type(record) is dict else {} for record in records]
    for key in islice(max(records[:20], key=len), _MOST_COLUMNS):
        values = [record.get(key) for record in records]
        if dict in (types := {*map(type, values)}) and not prefix:
            yield from _cells(values, f"{key}.")
        elif types & {str, Raw} and not types & {dict, list, bool}:
            yield prefix + key, [value or "" for value in values] if type(None) in types else values


def _summarised(columns: Iterable[tuple[str, Sequence[str]]], rows: Sequence[int]) -> list[Column]:
    found = []
    for name, cells in islice(columns, _MOST_COLUMNS):
        values = [value for value in dict.fromkeys(cells) if value.strip()]
        if order := len(values) > 1 and _order(values):
            shown = [min(order, key=order.__getitem__), max(order, key=order.__getitem__)]
            summary, extremes = " to ".join(map(str.strip, shown)), shown[::-1]
        elif 0 < len(values) <= min(_MOST_CATEGORIES, len(cells) // 4):
            times = Counter(cells)
            shown = sorted(values, key=lambda value: -times[value])
            summary, extremes = ", ".join(f"{value.strip()} ({times[value]})" for value in shown), shown[1:][-1:]
        else:
            continue
        if all(map(_PLAIN.fullmatch, [name := name.strip("\ufeff "), *shown])):
            found.append(Column(f"{name} is {summary}", tuple(rows[cells.index(value)] for value in extremes)))
    return found


def _order(values: list[str]) -> dict[str, Any]:
    """What each value is compared by, if they are numbers or dates that can be read in only one way."""
    if all(map(_ISO_DATE.match, map(str.strip, values))):
        return dict(zip(values, map(str.strip, values), strict=True))
    with suppress(ValueError):
        if isfinite(sum(numbers := list(map(float, values)))):
            return dict(zip(values, numbers, strict=True))
    readings: list[tuple[re.Pattern[str], Callable[[str], str]]] = [
        (_GROUPED, lambda value: value.replace(",", "")),
        (_DECIMAL_COMMA, lambda value: value.replace(".", "").replace(",", ".")),
    ]
    for pattern, plain in readings:
        order, strays = {}, 0
        for value in values:
            if negative := _NEGATIVE.fullmatch(bare := value.translate(_WITHOUT_UNITS)):
                bare = "-" + "".join(negative.groups(""))
            if pattern.fullmatch(bare):
                order[value] = float(plain(bare))
            elif (strays := strays + 1) > _MOST_STRAYS or any(map(str.isdigit, value)):
                break
        else:
            return order if len(order) > strays else {}
    return {}
