"""Identifiers, distinctive lines and figures: what a later call may have to repeat exactly."""

import re
from functools import cache
from sys import intern

from trimtab.text.runs import RunReader, blanking
from trimtab.text.terms import CJK

_LONGEST_NAME = 200  # Anything longer is data, such as base64.
_NAME_LIKE = re.compile(r"[\d_./@]|[a-z][A-Z]|[A-Z]{2}")
_COMPOUND = r"\b\w++(?:(?:[-./@{}]\w++)+|\+\+|#)"
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_FIGURES = blanking(b"0123456789.,".__contains__)
_CJK_NUMBER = re.compile(rf"[一二两三四五六七八九十][十百千万亿]+(?=[{CJK}]|$|\W)")


def _names_in(token: str) -> tuple[str, ...]:
    token = token.strip("./@-")[:_LONGEST_NAME]
    if len(token) < 4 or not _NAME_LIKE.search(token):
        return ()
    if "/" not in token and "." not in token:
        return (token,)
    pieces = token.split("/")[-1:] if "/" in token else token.split(".")
    return (token, *(p for p in pieces if p != token and len(p) > 3 and not p.isdigit() and _NAME_LIKE.search(p)))


_NAMES = RunReader(lambda byte: byte < 128 and (chr(byte).isalnum() or chr(byte) in "_./@-"), _names_in)


def names(text: str) -> frozenset[str]:
    """Identifiers: paths, symbols, codes, dates and other things that a later call might have to repeat."""
    return frozenset(_NAMES.found_in(text))


def compounds(text: str, also_joined_by: str = "") -> list[str]:
    """What says more whole than word by word, in lower case: `ord-42`, `src/a.py`, `c++`. Stored indexes hold these."""
    return _compound(also_joined_by).findall(text.lower())


@cache
def _compound(also_joined_by: str) -> re.Pattern[str]:
    return re.compile(_COMPOUND.format(also_joined_by), re.ASCII)


def lines(text: str) -> frozenset[str]:
    """Lines that are long enough to tell apart and short enough to be written again. Each ends in a newline."""
    return frozenset([intern(f"{line}\n") for line in map(str.strip, text.split("\n")) if 20 < len(line) < 160])


def numbers(text: str) -> frozenset[str]:
    """Figures, without their thousands separators."""
    if text.isascii():
        # Blanking the rest is several times faster than passing over it with the pattern.
        found = _NUMBER.findall(" ".join(text.encode().translate(_FIGURES).decode().split()))
    else:
        found = _NUMBER.findall(text) + _CJK_NUMBER.findall(text)
    return frozenset([number.replace(",", "") for number in found])
