"""Splitting text into passages, and clipping it to one line."""

import re
from functools import lru_cache

PASSAGE_CHARS = 135  # A sentence, or a few lines of code.
_LARGE_TEXT = 100_000  # Characters: more than any view shows of one text.


@lru_cache(maxsize=8)
def _passage_pattern(size: int) -> re.Pattern[str]:
    # Whole lines where they are short enough, else sentences, clauses, words, and last of all characters.
    # Possessive repeats spare the engine from trying each shorter length.
    least, most = size // 3, size * 3 // 2
    return re.compile(
        rf"(?s).{{1,{size + least}}}+\Z|.{{{least},{size}}}\n|.{{{least}}}[^\n]{{0,{most - least}}}+\n"
        rf"|.{{{least},{size * 2}}}?[.!?。！？](?:(?<![.!?])| )|.{{{least},{size * 2}}}+\Z"
        rf"|.{{{least},{size}}}[,;，；]|.{{{least},{size}}} |.{{1,{size}}}"
    )


def passage_spans(text: str) -> list[tuple[int, int]]:
    """Spans that tile the text. A very large text gets longer ones, which bounds its share of the index."""
    size = PASSAGE_CHARS if len(text) < _LARGE_TEXT else PASSAGE_CHARS * 4
    return [found.span() for found in _passage_pattern(size).finditer(text)]


def clip(text: str, chars: int) -> str:
    """The text on one line, cut with an ellipsis where it is longer, and never inside a figure or a word."""
    line = " ".join(text[: chars * 4].split())
    if len(line) <= chars and len(text) <= chars * 4:
        return line
    return re.sub(r"[\w.,]{1,20}$", "", line[:chars], flags=re.ASCII) + "…"
