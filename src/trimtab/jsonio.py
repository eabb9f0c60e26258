"""JSON values as the engine needs them: private copies, compact text and digests."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from hashlib import blake2b
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_json

from trimtab.errors import InputError

MAX_DEPTH = 100
DIGEST_CHARS = 32
_SCALARS = frozenset({str, int, float, bool, type(None)})
_SURROGATE = re.compile("[\ud800-\udfff]")

compact: Callable[[Any], str] = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
canonical: Callable[[Any], str] = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), sort_keys=True).encode


def plain(value: Any, depth: int = MAX_DEPTH) -> Any:
    """A deep copy made of dicts, lists and scalars. SDK objects become what their SDK would send."""
    if type(value) in _SCALARS:
        return value
    if not depth:
        raise InputError(f"it is nested more than {MAX_DEPTH} levels deep")
    if isinstance(value, dict | Mapping):
        return {str(key): v if type(v) in _SCALARS else plain(v, depth - 1) for key, v in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, depth - 1) for item in value]
    if isinstance(value, BaseModel):
        hidden = getattr(value, "__api_exclude__", None)
        return value.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude=hidden, warnings=False)
    if isinstance(value, str | int | float):
        return json.loads(json.dumps(value))
    raise InputError(f"it holds a {type(value).__name__}, which is not JSON")


def parse_or_none(text: str | bytes | bytearray) -> Any:
    """The value of a JSON text, or None if it is malformed or nested too deep."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def as_text(value: Any) -> str:
    """A string as it is, and any other value as compact JSON."""
    return value if isinstance(value, str) else compact(value)


def strings_in(value: Any, depth: int = MAX_DEPTH) -> Iterator[str]:
    """Every string value down to that depth, without the keys."""
    if isinstance(value, str):
        yield value
    elif depth and isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from strings_in(child, depth - 1)


def mend(text: str) -> str:
    """The text with each half of a surrogate pair that stands alone replaced, so that it encodes as UTF-8."""
    if text.isascii() or not _SURROGATE.search(text):
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def encode(text: str) -> bytes:
    """Bytes that `json.loads` reads back exactly, lone surrogates included."""
    return text.encode("utf-8", "surrogatepass")


def to_bytes(value: object) -> bytes:
    """JSON in UTF-8, for the network. Half of a surrogate pair is written as its escape."""
    return compact(value).encode(errors="backslashreplace")


def digest(data: str | bytes) -> str:
    return blake2b(encode(data) if isinstance(data, str) else data, digest_size=DIGEST_CHARS // 2).hexdigest()


def canonical_digest(value: Any) -> str:
    """The digest of `canonical(value)`. Pydantic writes long strings several times faster."""
    try:
        return digest(to_json(_in_key_order(value)))
    except ValueError:  # Pydantic spells some fractions differently, and refuses half of a surrogate pair.
        return digest(canonical(value))


def _in_key_order(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: item if type(item) is str else _in_key_order(item) for key, item in sorted(value.items())}
    if isinstance(value, float):
        raise ValueError(value)
    return [*map(_in_key_order, value)] if isinstance(value, list | tuple) else value
