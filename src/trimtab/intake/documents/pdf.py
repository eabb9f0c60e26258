"""The text of a PDF, page by page."""

import re
from collections import Counter
from io import BytesIO
from itertools import pairwise
from statistics import median_low
from typing import TYPE_CHECKING, Any, NamedTuple

from trimtab.errors import InputError, needs_extra
from trimtab.intake.documents.chunks import plain

if TYPE_CHECKING:
    from pypdf import PageObject

_PAGE_NUMBER = re.compile(r"[-– ]*(?:page |第 ?)?(\d{1,5})(?: ?(?:of|/) ?\d+)?[-– 页]*", re.IGNORECASE)
_MARGIN = 0.1  # Of a page's height.
_APART = 1.8  # Of the distance between a page's lines.
_FEWEST_PAGES = 3  # On fewer, a repeat may be chance.
UNREAD_PAGE = "[This page is a picture, which was not read.]"


class _Page(NamedTuple):
    lines: list[str]
    margins: set[str]
    """The text that stands apart at its top and at its foot, without spaces."""


def pdf_text(data: bytes) -> str:
    """Each page is a section, so that one page's total is never read as the next one's."""
    with needs_extra("pdf"):
        from pypdf import PdfReader
        from pypdf.errors import FileNotDecryptedError
    try:
        pages = [_read(page) for page in PdfReader(BytesIO(data)).pages]
    except FileNotDecryptedError:
        raise InputError("the PDF has a password. Save a copy without it.") from None
    if all(page.lines in ([], [UNREAD_PAGE]) for page in pages):
        raise InputError("the PDF holds no text. If it is a scan, run OCR on it first.")
    if len(pages) > 1:
        _drop_page_numbers(pages)
        _drop_running_lines(pages)
    return "\n".join(
        "\n".join([f"# Page {number}"] * (len(pages) > 1) + [*map(plain, page.lines)])
        for number, page in enumerate(pages, 1)
        if page.lines
    )


def _read(page: "PageObject") -> _Page:
    by_height: dict[int, str] = {}

    def note(text: str, outer: list[float], inner: list[float], *_: Any) -> None:
        if text.strip():
            height = round(inner[4] * outer[1] + inner[5] * outer[3] + outer[5])
            by_height[height] = by_height.get(height, "") + _squeezed(text)

    lines = [line for line in page.extract_text(visitor_text=note).splitlines() if line.strip()]
    if not lines and page.images:
        lines = [UNREAD_PAGE]
    heights, margins = sorted(by_height), set()
    if gaps := [upper - lower for lower, upper in pairwise(heights)]:
        box, apart = page.mediabox, _APART * median_low(gaps)
        for height, gap, edge in ((heights[0], gaps[0], box.bottom), (heights[-1], gaps[-1], box.top)):
            if gap > apart and abs(height - edge) < _MARGIN * box.height:
                margins.add(by_height[height])
    return _Page(lines, margins)


def _drop_page_numbers(pages: list[_Page]) -> None:
    for edge in (-1, 0):
        numbered = [
            page
            for number, page in enumerate(pages, 1)
            if page.lines and (found := _PAGE_NUMBER.fullmatch(page.lines[edge].strip())) and int(found[1]) == number
        ]
        if len(numbered) > len(pages) / 2:
            for page in numbered:
                del page.lines[edge]
            return


def _drop_running_lines(pages: list[_Page]) -> None:
    """Keep once what stands in the margin of every page after the first. It says nothing of any one page."""
    seen = Counter(text for page in pages[1:] for text in page.margins)
    for running in (text for text, count in seen.items() if count == len(pages) - 1 >= _FEWEST_PAGES - 1):
        for page in [page for page in pages if running in page.margins][1:]:
            if len(places := [at for at, line in enumerate(page.lines) if _squeezed(line) == running]) == 1:
                del page.lines[places[0]]


def _squeezed(text: str) -> str:
    return "".join(text.split())
