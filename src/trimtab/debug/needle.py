"""Finding a text as a person would type it."""

import json
import re
import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import suppress

from trimtab.jsonio import compact

AROUND_CHARS = 60
"""On each side of what an excerpt points at, so that it takes about one line."""
_LOOK_ALIKES = (("‘", "'"), ("’", "'"), ("“", '"'), ("”", '"'), ("\ufeff", ""), ("\u200b", ""))
_ESCAPES = (("\\\\", "\0"), ("\\n", " "), ("\\t", " "), ("\\r", " "), ('\\"', '"'), ("\0", "\\"))
_SPACE = re.compile(r"\s+")


class Needle:
    """Matches whatever the case, the spacing, the width of characters and JSON's escapes."""

    def __init__(self, text: str, find: Callable[[str, str], int]) -> None:
        self.text, self._find = _folded(text), find
        self._word = max(re.findall(r"\w+", self.text), key=len, default="")

    def is_in(self, text: str) -> bool:
        # Folding changes no word of such a text, and most of a history is ruled out this way.
        if text.isascii() and self._word not in text.lower() and "\\u" not in text:
            return False
        return any(self._find(fold(form), self.text) >= 0 for form, fold in _forms(text))

    def locate(self, text: str) -> tuple[str, int, int]:
        """The text, with JSON's \\u escapes undone if the match needs that, and the match's start and end in it."""
        if len(lower := text.lower()) == len(text) and (at := self._find(lower, self.text)) >= 0:
            return text, at, at + len(self.text)
        for form, fold in _forms(text):
            if (at := self._find(fold(form), self.text)) >= 0:
                return form, _reaching(form, fold, at + 1) - 1, _reaching(form, fold, at + len(self.text))
        return text, 0, 0

    def excerpt(self, text: str) -> tuple[str, tuple[int, int]]:
        """A line of the text's own characters around the match, and the match's start and end in that line."""
        text, start, end = self.locate(text)
        first, last = max(start - AROUND_CHARS, 0), end + AROUND_CHARS
        before, match, after = (_SPACE.sub(" ", part) for part in (text[first:start], text[start:end], text[end:last]))
        before, after = "…" * (first > 0) + before.lstrip(), after.rstrip() + "…" * (last < len(text))
        return before + match + after, (len(before), len(before + match))


def normalized(text: str) -> str:
    text = unicodedata.normalize("NFKC", text)
    for fancy, simple in () if text.isascii() else _LOOK_ALIKES:
        text = text.replace(fancy, simple)
    return " ".join(text.split())


def _folded(text: str) -> str:
    return normalized(text).lower()


def _unescaped(text: str) -> str:
    for escape, meaning in _ESCAPES:
        text = text.replace(escape, meaning)
    return _folded(text)


def _forms(text: str) -> Iterator[tuple[str, Callable[[str], str]]]:
    yield text, _folded
    if "\\" in text:
        yield text, _unescaped
    if "\\u" in text or "\\/" in text:
        with suppress(ValueError, RecursionError):
            yield compact(json.loads(text)), _unescaped


def _reaching(text: str, fold: Callable[[str], str], length: int) -> int:
    """How many of the text's characters it takes to make this many folded ones."""
    most = length
    while most < len(text) and len(fold(text[:most])) < length:
        most *= 2
    return bisect_left(range(min(most, len(text))), length, key=lambda end: len(fold(text[:end])))
