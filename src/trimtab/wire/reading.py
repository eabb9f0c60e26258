"""The running totals of one message while its blocks are read."""

from trimtab.messages import Call, Json, Message, Result, Role
from trimtab.wire.media import readable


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
