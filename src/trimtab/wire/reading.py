"""Reading one message: its role, and the running totals of its blocks."""

from collections.abc import Mapping
from typing import Any

from trimtab.errors import InputError
from trimtab.messages import Call, Json, Message, Result, Role
from trimtab.wire.content import ADDED_BY_CLIENTS, string
from trimtab.wire.media import readable

# Fields that SDKs and gateways put on a message for their own use. No model reads them.
_BOOKKEEPING = ADDED_BY_CLIENTS | {"role", "content", "type", "id", "status", "phase", "annotations"}


def role_in(raw: Json, roles: Mapping[str, Role], format_name: str) -> Role:
    """The role of a message that is not in Chat Completions' format, which is the usual mistake."""
    role = roles.get(string(raw, "role", "a message"))
    if role is None or raw.get("tool_calls"):
        what = "tool_calls" if role else f"the role {raw['role']!r}"
        raise InputError(f'the {format_name} format does not have {what}; for Chat Completions pass wire="chat"')
    return role


class Reading:
    __slots__ = ("fixed", "has_large_image", "images", "media_bytes", "opaque_tokens")

    def __init__(self) -> None:
        self.fixed: list[str] = []
        self.opaque_tokens = self.media_bytes = self.images = 0
        self.has_large_image = False

    def add_media(self, tokens: int, size: int, is_image: bool = False) -> None:
        self.images += is_image
        self.opaque_tokens += tokens
        self.media_bytes += size

    def add_other(self, block: Json) -> None:
        """A block that is counted and never edited."""
        visible, tokens = readable(block)
        self.fixed.append(visible)
        self.opaque_tokens += tokens

    def add_unknown_fields(self, raw: Json, known: frozenset[str] = frozenset()) -> None:
        """Count the fields that the format does not have, since a compatible server may show them to its model."""
        if unknown := {key: raw[key] for key in raw if key not in _BOOKKEEPING and key not in known and raw[key]}:
            self.add_other(unknown)

    def message(
        self,
        role: Role,
        text: str = "",
        calls: tuple[Call, ...] = (),
        results: tuple[Result, ...] = (),
        **traits: Any,
    ) -> Message:
        if not (traits or self.fixed or self.opaque_tokens or self.media_bytes or self.images):
            return Message(role, text, calls, results)
        media = self.media_bytes, self.images, self.has_large_image
        return Message(role, text, calls, results, tuple(self.fixed), self.opaque_tokens, *media, **traits)
