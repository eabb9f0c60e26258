"""Identifiers, distinctive lines and figures: what a later call may have to repeat exactly."""

import re
from sys import intern

from trimtab.text.terms import CJK, splitter

_tokens = splitter(lambda byte: byte < 128 and (chr(byte).isalnum() or chr(byte) in "_./@-"))
_LONGEST_NAME = 200  # Anything longer is data, such as base64.
_TOKENS_KEPT = 100_000
_NAME_LIKE = re.compile(r"[\d_./@]|[a-z][A-Z]|[A-Z]{2}")
_COMPOUND = r"\b\w++(?:(?:[-./@{}]\w++)+|\+\+|#)"
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_CJK_NUMBER = re.compile(rf"[一二两三四五六七八九十][十百千万亿]+(?=[{CJK}]|$|\W)")


def _names_in(token: str) -> tuple[str, ...]:
    token = token.strip("./@-")[:_LONGEST_NAME]
    if len(token) < 4 or not _NAME_LIKE.search(token):
        return ()
    pieces = token.split("/")[-1:] if "/" in token else token.split(".")
    return (token, *(p for p in pieces if p != token and len(p) > 3 and not p.isdigit() and _NAME_LIKE.search(p)))


class _Names(dict[str, tuple[str, ...]]):
    """The names in each token. A plain look-up is twice as fast as `lru_cache`."""

    def __missing__(self, token: str) -> tuple[str, ...]:
        found = _names_in(token)
        if len(self) > _TOKENS_KEPT:
            self.clear()
        if len(token) <= _LONGEST_NAME:
            self[token] = found
        return found


_known = _Names()


def names(text: str) -> frozenset[str]:
    """Identifiers: paths, symbols, codes, dates and other things that a later call might have to repeat."""
    return frozenset().union(*filter(None, map(_known.__getitem__, _tokens(text))))


def compounds(text: str, also_joined_by: str = "") -> list[str]:
    """What says more whole than word by word, in lower case: `ord-42`, `src/a.py`, `c++`. Stored indexes hold these."""
    return re.findall(_COMPOUND.format(also_joined_by), text.lower(), re.ASCII)


def lines(text: str) -> frozenset[str]:
    """Lines that are long enough to tell apart and short enough to be written again. Each ends in a newline."""
    return frozenset(intern(f"{line}\n") for line in map(str.strip, text.split("\n")) if 20 < len(line) < 160)


def numbers(text: str) -> frozenset[str]:
    """Figures, without their thousands separators."""
    return frozenset([number.replace(",", "") for number in _NUMBER.findall(text)] + _CJK_NUMBER.findall(text))
