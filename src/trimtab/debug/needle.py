"""Finding a text as a person would type it."""

import json
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import suppress

from trimtab.jsonio import compact

AROUND_CHARS = 60
"""On each side of what an excerpt points at, so that it takes about one line."""
_LOOK_ALIKES = (("‘", "'"), ("’", "'"), ("“", '"'), ("”", '"'), ("\ufeff", ""), ("\u200b", ""))
_ESCAPES = (("\\\\", "\0"), ("\\n", " "), ("\\t", " "), ("\\r", " "), ('\\"', '"'), ("\0", "\\"))


class Needle:
    """Matches whatever the case, the spacing, the width of characters and JSON's escapes."""

    def __init__(self, text: str, find: Callable[[str, str], int]) -> None:
        self.text, self._find = normalized(text).lower(), find

    def find(self, text: str) -> str:
        """An excerpt around the match, or nothing."""
        for form in _forms(text):
            if (at := self._find(form.lower(), self.text)) >= 0:
                start, end = max(at - AROUND_CHARS, 0), at + len(self.text) + AROUND_CHARS
                return "…" * (start > 0) + form[start:end] + "…" * (end < len(form))
        return ""


def normalized(text: str) -> str:
    text = unicodedata.normalize("NFKC", text)
    for fancy, simple in () if text.isascii() else _LOOK_ALIKES:
        text = text.replace(fancy, simple)
    return " ".join(text.split())


def _forms(text: str) -> Iterator[str]:
    yield normalized(text)
    if "\\" in text:
        with suppress(ValueError, RecursionError):
            text = compact(json.loads(text))
        for escape, meaning in _ESCAPES:
            text = text.replace(escape, meaning)
        yield normalized(text)
