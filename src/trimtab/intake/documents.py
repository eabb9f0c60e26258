"""Reading Markdown, text, HTML and PDF files, and cutting them into chunks that follow their headings."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from trimtab.errors import InputError, needs_extra
from trimtab.intake.reducers import html_text

SUFFIXES = (".md", ".markdown", ".txt", ".html", ".htm", ".pdf")
MAX_DOCUMENT_SIZE = 100_000_000
CHUNK_CHARACTERS = 1_000
_LONGEST_HEADING = 120
_EDGE_LINES = 3

_HEADING = re.compile(r" {0,3}(#{1,6})\s+(\S.*)")
_UNDERLINE = re.compile(r"={3,}|-{3,}")
_FENCE = re.compile(r"\s*(`{3,}(?=[^`]*$)|~{3,})")
# Where to cut a long section, best first.
_BREAKS = (("\n\n",), ("\n",), (". ", "? ", "! ", "。", "？", "！"), (" ", "，", "；"))
_NUMBER = re.compile(r"\d{1,5}")
_PAGE_NUMBER = re.compile(r"[-– ]*(?:page |第 ?)?(\d{1,5})(?: ?(?:of|/) ?\d+)?[-– 页]*", re.IGNORECASE)


def document_paths(path: Path) -> list[Path]:
    """A file, or the documents under a folder, without hidden ones and links that lead out of it."""
    if not path.is_dir():
        return [path]
    found = [
        file
        for file in sorted(path.rglob("*"))
        if file.suffix.lower() in SUFFIXES
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
        and file.is_file()
        and file.resolve() == file
    ]
    if not found:
        raise InputError(f"{path} holds no documents ({', '.join(SUFFIXES)}).")
    return found


def read_document(path: Path) -> str:
    suffix = path.suffix.lower()
    try:
        if path.stat().st_size > MAX_DOCUMENT_SIZE:
            raise InputError(f"it is larger than {MAX_DOCUMENT_SIZE // 10**6} MB")
        text = _pdf_text(path) if suffix == ".pdf" else path.read_text(encoding="utf-8-sig")
        if "\0" in text and suffix != ".pdf":
            raise InputError("it holds NUL bytes, so it is not UTF-8 text.")
        return html_text(text) if suffix in (".html", ".htm") else text
    except UnicodeError:
        raise InputError(f"Cannot read {path}: it is not UTF-8 text. Save it as UTF-8.") from None
    except (OSError, InputError) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


def _pdf_text(path: Path) -> str:
    with needs_extra("pdf"):
        from pypdf import PdfReader
    try:
        pages = [page.extract_text() for page in PdfReader(path).pages]
    except Exception as error:  # A damaged file raises errors of many kinds.
        raise InputError(f"the PDF is damaged or encrypted ({error})") from None
    if not any(map(str.strip, pages)):
        raise InputError("the PDF holds no text. If it is a scan, run OCR on it first.")
    return "\n".join(_without_margins([[line for line in page.splitlines() if line.strip()] for page in pages]))


def _without_margins(pages: Sequence[list[str]]) -> Iterator[str]:
    """The lines of all pages, without the headers, footers and page numbers at their edges."""
    seen: Counter[str] = Counter()
    for number, lines in enumerate(pages, 1):
        seen.update({form for line in lines[:_EDGE_LINES] + lines[-_EDGE_LINES:] for form in _forms(line, number)})
    # Under half, because odd and even pages often have different headers.
    often = max(2, 0.4 * len(pages))

    def is_margin(line: str, number: int) -> bool:
        numbered = _PAGE_NUMBER.fullmatch(line.strip())
        return bool(numbered and int(numbered[1]) == number) or any(
            seen[form] >= often for form in _forms(line, number)
        )

    for number, lines in enumerate(pages, 1):
        start, end = 0, len(lines)
        while start < min(end, _EDGE_LINES) and is_margin(lines[start], number):
            start += 1
        while end > max(start, len(lines) - _EDGE_LINES) and is_margin(lines[end - 1], number):
            end -= 1
        yield from lines[start:end] or lines


def _forms(line: str, page: int) -> Iterator[str]:
    """The line, and the line with each number in turn counted from the page's own."""
    line = " ".join(line.split())
    if len(line) <= _LONGEST_HEADING:
        yield line
        for number in _NUMBER.finditer(line):
            yield f"{line[: number.start()]}\0{int(number[0]) - page}\0{line[number.end() :]}"


def chunk(text: str) -> list[str]:
    """Distinct pieces of up to about 1,000 characters. None spans two sections, and each opens with its headings."""
    pieces = (
        f"{headings}\n{piece}".strip("\n")
        for headings, body in _sections(text.removeprefix("\ufeff"))
        for piece in list(_cut(body)) or [""]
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
            fence = marker[1] if not fence else "" if marker[1].startswith(fence) else fence
        elif not fence and (heading := _HEADING.fullmatch(line)) and len(line) <= _LONGEST_HEADING:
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
    return bool(lines) and 0 < len(lines[-1]) <= _LONGEST_HEADING and not any(lines[-2:-1])


def _cut(body: str) -> Iterator[str]:
    body = body.strip("\n")
    start = 0
    while start < len(body):
        end = start + CHUNK_CHARACTERS
        if end < len(body):
            floor = start + CHUNK_CHARACTERS // 3
            cuts = (max(body.rfind(mark, floor, end) + len(mark) for mark in marks) for marks in _BREAKS)
            end = next((cut for cut in cuts if cut > floor), end)
        if piece := body[start:end].rstrip().lstrip("\n"):
            yield piece
        start = end
