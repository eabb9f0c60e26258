"""Taking in the caller's objects: a private copy, its digests, and a cheap way to see that it has not changed."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from pydantic import BaseModel
from pydantic_core import to_json

from trimtab.errors import InputError
from trimtab.history.transcript import Arrival
from trimtab.jsonio import canonical_digest, compact, digest, encode, mend, plain
from trimtab.text.redaction import Redact, redact_message
from trimtab.wire.base import Wire

MAX_MESSAGE_CHARS = 64_000_000


class Kept(NamedTuple):
    """A private copy of one of the caller's values."""

    value: Any
    """Plain JSON that encodes as UTF-8."""
    digest: str
    data: bytes
    """What the store gets."""
    snapshot: Any
    """Equal to the caller's object for as long as that is unchanged. It is `value` itself if they are equal."""


class Received(NamedTuple):
    """One message, taken in."""

    arrival: Arrival
    snapshot: Any
    chars: int
    data: bytes = b""
    """What the store gets, where it has just come from the caller."""


def keep(original: Any) -> Kept:
    value = plain(original)
    snapshot = value if value == original else _snapshot(original)
    try:
        data = to_json(value, inf_nan_mode="constants")
    except ValueError:  # It has half of a surrogate pair.
        text = compact(value)
        data, value = encode(text), json.loads(mend(text))
    if len(data) > MAX_MESSAGE_CHARS and (chars := len(compact(value))) > MAX_MESSAGE_CHARS:
        raise InputError(f"it has {chars:,} characters, and the limit is {MAX_MESSAGE_CHARS:,}")
    return Kept(value, digest(data), data, snapshot)


@dataclass(frozen=True, slots=True)
class Receiver:
    wire: Wire
    redact: Redact | None

    def receive(self, original: Any, position: int, identities: Mapping[str, str] = {}) -> Received:
        """`position` is the message's index in the caller's list, for errors. `identities` are known, by body."""
        try:
            raw, body, data, snapshot = keep(original)
            if not isinstance(raw, dict):
                raise InputError(f"a message must be a dict or an SDK object, not {type(original).__name__}")
            safe = self.redacted(raw)
            if changed := safe is not raw and safe != raw:
                data = encode(compact(safe))
            arrival = Arrival(raw, body, identities.get(body) or self.identity(raw), self.wire.read(safe), changed)
            return Received(arrival, snapshot, len(data), data)
        except InputError as error:
            raise InputError(f"Cannot read message {position}: {error}.") from None

    def identity(self, raw: Any) -> str:
        return canonical_digest(self.wire.identity(raw))

    def redacted(self, value: Any) -> Any:
        return value if self.redact is None else redact_message(value, self.redact)


class _ModelSnapshot:
    """Compares with an SDK object many times faster than dumping the object would."""

    __slots__ = ("extra", "fields")

    def __init__(self, model: BaseModel) -> None:
        self.fields, self.extra = _snapshot(model.__dict__), _snapshot(model.__pydantic_extra__)

    def __eq__(self, other: object) -> bool:
        return bool(
            self.fields == getattr(other, "__dict__", 0) and self.extra == getattr(other, "__pydantic_extra__", 0)
        )


def _snapshot(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _snapshot(child) for key, child in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_snapshot, value))
    return _ModelSnapshot(value) if isinstance(value, BaseModel) else plain(value)
