"""Spreadsheets and CSV as Markdown tables."""

import csv
import datetime
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from html import unescape
from io import BytesIO, StringIO
from itertools import accumulate, chain, islice, pairwise, product, zip_longest
from typing import Any
from zipfile import ZipFile

from trimtab.errors import InputError, needs_extra
from trimtab.intake.documents.chunks import LONGEST_HEADING, plain

_MOST_CELLS = 20_000_000
_SAMPLE_ROWS = 50
_FIGURE = re.compile(r"[^\w]*+\d[\d\W]*+")
_SEPARATOR_HINT = re.compile(r"sep=(.)\r?\n")
_MERGED = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
_UNCALCULATED = re.compile(rb'<c r="([A-Z]+\d+)"(?![^<>]*t="str")[^<>]*+><f>([^<]++)</f>(?:<v ?/>|<v></v>)?</c>')
_FORMAT_TEXT = re.compile(r'"([^"]*)"|\[\$([^\]-]*)[^\]]*\]|\[[^\]]*\]|[_*].|\\(.)|([$€£¥￥])')


def table(rows: Sequence[Sequence[str]]) -> str:
    """The first row is the header. Columns that hold nothing are left out."""
    columns = [column for column in zip_longest(*rows, fillvalue="") if any(column)]
    lines = [
        "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in row) + " |"
        for row in zip(*columns, strict=True)
    ]
    return "\n".join([lines[0], "|" + "-|" * len(columns), *lines[1:], ""]) if lines else ""


def csv_text(text: str) -> str:
    if hint := _SEPARATOR_HINT.match(text):
        text = text[hint.end() :]
    separator = hint[1] if hint else max("\t;,|", key=lambda mark: _evenness(text, mark))
    # An open quotation mark would swallow every row after it, and this last one with them.
    lines = chain(StringIO(text, newline=""), ["", "\0"])
    reader, rows = csv.reader(lines, delimiter=separator, skipinitialspace=True), []
    try:
        for row in reader:
            rows.append([cell.strip() for cell in row])
    except csv.Error as error:
        raise InputError(f"line {reader.line_num} is not CSV ({error}). Is a quotation mark left open?") from None
    if rows.pop() != ["\0"]:
        raise InputError(f"a quotation mark in row {len(rows) + 1} is never closed.")
    _check_size(len(rows) * max(map(len, rows), default=0))
    return "\n".join(_tables(rows))


def _evenness(text: str, separator: str) -> int:
    """How many of the first rows it cuts into the same number of cells. `csv.Sniffer` fails on a title row."""
    rows = csv.reader(StringIO(text[:100_000], newline=""), delimiter=separator, skipinitialspace=True)
    return max(Counter(len(row) for row in islice(rows, _SAMPLE_ROWS) if len(row) > 1).values(), default=0)


def workbook_text(file: BytesIO) -> str:
    with needs_extra("office"):
        from openpyxl import load_workbook
    parts = []
    # It warns of each feature that it could not save again.
    with warnings.catch_warnings(action="ignore"), closing(load_workbook(file, read_only=True, data_only=True)) as book:
        for sheet in book.worksheets:
            if sheet.sheet_state == "visible":
                tables = list(_tables(_grid(sheet, ZipFile(file).read(sheet._worksheet_path))))
                parts += [f"# {sheet.title}", *tables] if tables else []
    return "\n".join(parts)


def _grid(sheet: Any, xml: bytes) -> list[list[str]]:
    """The cells as text. The streaming reader gives neither merged cells nor formulas, so they come from the XML."""
    from openpyxl.utils.cell import coordinate_to_tuple, range_boundaries

    sheet.reset_dimensions()  # Many programs write them wrong.
    rows, widest = [], 0
    for cells in sheet.iter_rows():
        row = ["" if cell.value is None else _shown(cell.value, cell.number_format or "") for cell in cells]
        while row and not row[-1]:
            row.pop()
        rows.append(row)
        widest = max(widest, len(row))
        _check_size(len(rows) * widest * bool(row))

    def put(row: int, column: int, text: str) -> None:
        rows[row - 1] += [""] * (column - len(rows[row - 1]))
        rows[row - 1][column - 1] = text

    for place, formula in _UNCALCULATED.findall(xml) if b"<f>" in xml else ():
        number, column = coordinate_to_tuple(place.decode())
        put(number, column, f"={unescape(formula.decode())}")
    for area in _MERGED.findall(xml):
        left, top, right, bottom = range_boundaries(area.decode())
        if top <= len(rows) and left <= len(rows[top - 1]):
            text = rows[top - 1][left - 1]
            for number, column in product(range(top, min(bottom, len(rows)) + 1), range(left, min(right, widest) + 1)):
                # A figure that is written again would be counted again.
                is_repeat = (number, column) != (top, left) and _FIGURE.fullmatch(text)
                put(number, column, f"(merged: {text})" if is_repeat else text)
    return rows


def _shown(value: object, form: str) -> str:
    """A value with what its format says of its meaning: a percentage, leading zeros, a currency or a unit."""
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value).strip()
    if form == "General":
        return f"{value:.15g}" if isinstance(value, float) else str(value)
    form = form.partition(";")[0]
    digits = _FORMAT_TEXT.sub("", form).strip()
    if "%" in digits:
        return f"{value * 100:.13g}%"
    figure = f"{value:.15g}".zfill(digits.count("0") if not digits.strip("0-") else 0)
    # A comma at the end scales the figure, so the unit is not this value's.
    unit = "" if digits.endswith(",") else "".join(map("".join, _FORMAT_TEXT.findall(form))).strip(" -()")
    return f"{figure} {unit}" if unit and "." not in unit and "!" not in unit else figure


def _check_size(cells: int) -> None:
    if cells > _MOST_CELLS:
        raise InputError(f"a table spans more than {_MOST_CELLS:,} cells.")


def _tables(rows: Iterable[list[str]]) -> Iterator[str]:
    for block in _blocks(rows):
        widest = max(len(row) - row.count("") for row in block)
        first = next((at for at, row in enumerate(block) if not _is_title(row, widest)), 0)
        if titles := [" ".join(" ".join(dict.fromkeys(row)).split()) for row in block[:first]]:
            heading = f"## {' / '.join(titles)}"
            yield heading if len(heading) <= LONGEST_HEADING else "\n".join(["## …", *map(plain, titles), ""])
        header, *body = block[first:]
        # Under a heading that is merged across columns stand their own names.
        if len(body) > 1 and _groups_columns(header, body[0]) and not _has_figure(body[0]) and _has_figure(body[1]):
            pairs = zip_longest(accumulate(header, _carried), body.pop(0), fillvalue="")
            header = [" ".join(dict.fromkeys(pair)).strip() for pair in pairs]
        yield table([header, *body])


def _carried(left: str, cell: str) -> str:
    return cell or left


def _is_title(row: Sequence[str], widest: int) -> bool:
    """It says one thing, or gives a label and its value above a much wider table."""
    return len(set(row) - {""}) == 1 or (widest > 3 and not any(row[2:]))


def _groups_columns(upper: Sequence[str], lower: Sequence[str]) -> bool:
    """A merged cell is repeated in a workbook, and followed by empty ones in CSV."""
    return any(
        left and right in (left, "") and below for (left, right), below in zip(pairwise(upper), lower[1:], strict=False)
    )


def _blocks(rows: Iterable[list[str]]) -> Iterator[list[list[str]]]:
    """After an empty row, a new table starts where words alone follow figures."""
    block: list[list[str]] = []
    after_gap = False
    for row in rows:
        if any(row):
            if after_gap and len(block) > 1 and _has_figure(block[-1]) and not _has_figure(row):
                yield block
                block = []
            block.append(row)
        after_gap = not any(row)
    if block:
        yield block


def _has_figure(row: Iterable[str]) -> bool:
    return any(cell.lstrip("-+$€£¥￥(")[:1].isdigit() for cell in row)
