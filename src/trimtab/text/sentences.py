"""Splitting English and Chinese text into sentences."""

import re
from collections.abc import Iterator

Offsets = tuple[int, int]

_SENTENCE_END = re.compile(r"""\n|\r|[。！？]+[”’」』）)"']*|[.!?]+[”’)"'*]*""")
_ABBREVIATION = re.compile(
    r"(?:\b(?:e\.g|i\.e|vs|cf|mrs?|ms|dr|prof|st|approx|incl|excl|esp|fig|u\.s|u\.k)|(?-i:\b[A-HJ-Z]))\.\Z", re.I
)
_MAYBE_FINAL = re.compile(r"(?:\b(?:etc|[ap]\.m|inc|ltd|co|no|min|max|oz|lbs?|ft|hrs?|dept)|\.\.)\.\Z", re.I)
_LIST_MARKER = re.compile(r"\s*(?:(?:[-*+•·]|\d{1,3}[.)]|#{1,6})\s+|\d{1,2}(?:、|[.)）](?=[一-鿿]))|（\d{1,2}）)?\s*")
LETTER_OR_DIGIT = re.compile(r"[^\W_]")
_CHINESE = re.compile(r"[一-鿿]")


def sentence_spans(text: str) -> list[Offsets]:
    """Split text into sentences, without surrounding space or list markers."""
    return list(sentences_between(text, 0, len(text)))


def sentences_between(text: str, start: int, end: int) -> Iterator[Offsets]:
    start = _after_marker(text, start, end)
    for stop in _SENTENCE_END.finditer(text, start, end):
        if stop.end() > start and _ends_sentence(text, stop, end):
            yield from _trimmed(text, start, stop.end())
            start = _after_marker(text, stop.end(), end)
    yield from _trimmed(text, start, end)


def _after_marker(text: str, start: int, end: int) -> int:
    start += text.startswith("\ufeff", start, end)
    marker = _LIST_MARKER.match(text, start, end)
    return marker.end() if marker else start


def _trimmed(text: str, start: int, end: int) -> Iterator[Offsets]:
    if LETTER_OR_DIGIT.search(text, start, end):
        yield start, start + len(text[start:end].rstrip())


def _ends_sentence(text: str, stop: re.Match[str], end: int) -> bool:
    mark, after = stop[0], stop.end()
    if mark[0] not in ".!?" or after == end:
        return True
    if not text[after].isspace():
        # Chinese typed with ASCII punctuation has no space after it.
        return bool(_CHINESE.match(text, after) and _CHINESE.match(text, max(stop.start() - 1, 0)))
    if mark[-1] in '"”' and text[after + 1 : after + 2].islower():
        return False  # As in: "Keep out." says the sign.
    behind = max(after - 8, 0)
    if _ABBREVIATION.search(text, behind, after):
        return False
    return not _MAYBE_FINAL.search(text, behind, after) or text[after + 1 : after + 2].isupper()
