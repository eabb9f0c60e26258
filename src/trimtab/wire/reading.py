"""Reading one message: its role, and the running totals of its blocks."""

from collections.abc import Mapping

from trimtab.errors import InputError
from trimtab.messages import Call, Json, Message, Result, Role
from trimtab.wire.content import string
from trimtab.wire.media import readable


def role_in(raw: Json, roles: Mapping[str, Role], format_name: str) -> Role:
    """The role of a message that is not in Chat Completions' format, which is the usual mistake."""
    role = roles.get(string(raw, "role", "a message"))
    if role is None or raw.get("tool_calls"):
        what = "tool_calls" if role else f"the role {raw['role']!r}"
        raise InputError(f'the {format_name} format does not have {what}; for Chat Completions pass wire="chat"')
    return role


class Reading:
    __slots__ = ("fixed", "media_bytes", "opaque_tokens")

    def __init__(self) -> None:
        self.fixed: list[str] = []
        self.opaque_tokens = self.media_bytes = 0

    def add_media(self, tokens: int, size: int) -> None:
        self.opaque_tokens += tokens
        self.media_bytes += size

    def add_other(self, block: Json) -> None:
        """A block that is counted and never edited."""
        visible, tokens = readable(block)
        self.fixed.append(visible)
        self.opaque_tokens += tokens

    def message(
        self,
        role: Role,
        text: str = "",
        calls: tuple[Call, ...] = (),
        results: tuple[Result, ...] = (),
        *,
        bound: bool = False,
        glued: bool = False,
        anchored: bool = False,
    ) -> Message:
        fixed = tuple(self.fixed)
        return Message(role, text, calls, results, fixed, self.opaque_tokens, self.media_bytes, bound, glued, anchored)
