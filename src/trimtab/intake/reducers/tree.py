"""JSON read into a tree that forgets nothing: numbers keep their spelling and objects their order."""

import json
import re
from collections.abc import Callable
from json.encoder import encode_basestring
from typing import Any

MAX_DEPTH = 64

_OPENING = re.compile(r"\ufeff?\s*(?=[\[{])")
# Lone surrogates cannot be encoded, and the others would look like line breaks.
_NEEDS_ESCAPE = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff]")


class Raw(str):
    """Text that is written as it stands: a number's spelling, or a marker."""

    __slots__ = ()


class TooDeepError(Exception):
    """The tree nests deeper than MAX_DEPTH. Never leaves this package."""


def parse(text: str, number: Callable[[str], Any] = Raw) -> dict[str, Any] | list[Any] | None:
    """Read a JSON object or array. None for anything else, and for duplicate keys, which a dict would lose."""
    opening = _OPENING.match(text)
    if not opening:
        return None
    try:
        tree: dict[str, Any] | list[Any] = json.loads(
            text[opening.end() :],
            object_pairs_hook=_unique_keys,
            parse_int=number,
            parse_float=number,
            parse_constant=number,
        )
    except (ValueError, RecursionError):
        return None
    return tree


def quote(text: str) -> str:
    """A JSON string literal that escapes only what it must."""
    return _NEEDS_ESCAPE.sub(lambda match: f"\\u{ord(match[0]):04x}", encode_basestring(text))


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise ValueError("duplicate key")
    return members
