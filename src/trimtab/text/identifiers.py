"""Identifiers, distinctive lines and figures: what a later call may have to repeat exactly."""

import re
from functools import lru_cache
from sys import intern

from trimtab.text.terms import CJK

_TOKEN = re.compile(r"\w[\w./@-]{2,200}", re.ASCII)
_NAME_LIKE = re.compile(r"[\d_./@]|[a-z][A-Z]|[A-Z]{2}")
_COMPOUND = r"\b\w++(?:(?:[-./@{}]\w++)+|\+\+|#)"
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_CJK_NUMBER = re.compile(rf"[一二两三四五六七八九十][十百千万亿]+(?=[{CJK}]|$|\W)")


@lru_cache(maxsize=100_000)
def _names_in(token: str) -> tuple[str, ...]:
    token = token.rstrip("./@-")
    if len(token) < 4 or not _NAME_LIKE.search(token):
        return ()
    pieces = token.split("/")[-1:] if "/" in token else token.split(".")
    return (token, *(p for p in pieces if p != token and len(p) > 3 and not p.isdigit() and _NAME_LIKE.search(p)))


def names(text: str) -> frozenset[str]:
    """Identifiers: paths, symbols, codes, dates and other things that a later call might have to repeat."""
    return frozenset().union(*map(_names_in, set(_TOKEN.findall(text))))


def compounds(text: str, also_joined_by: str = "") -> list[str]:
    """What says more whole than word by word, in lower case: `ord-42`, `src/a.py`, `c++`. Stored indexes hold these."""
    return re.findall(_COMPOUND.format(also_joined_by), text.lower(), re.ASCII)


def lines(text: str) -> frozenset[str]:
    """Lines that are long enough to tell apart and short enough to be written again. Each ends in a newline."""
    return frozenset(intern(f"{line}\n") for line in map(str.strip, text.split("\n")) if 20 < len(line) < 160)


def numbers(text: str) -> frozenset[str]:
    """Figures, without their thousands separators."""
    return frozenset([number.replace(",", "") for number in _NUMBER.findall(text)] + _CJK_NUMBER.findall(text))
