"""A reply in the Anthropic Messages format."""

from typing import Any

from trimtab.messages import Json
from trimtab.wire.base import field, listed
from trimtab.wire.replies.base import Reply
from trimtab.wire.usage import read_usage

_USAGE_KEYS = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "iterations")


class AnthropicReply(Reply):
    def __init__(self) -> None:
        super().__init__()
        self._running_usage: Json = {}

    @staticmethod
    def owns_whole(response: Any) -> bool:
        return bool(listed(response, "content") or field(response, "stop_reason"))

    @staticmethod
    def owns_event(event: Any) -> bool:
        return str(field(event, "type")).startswith(("message_", "content_block_"))

    def read_whole(self, response: Any) -> None:
        self.usage, self.stop = read_usage(response), field(response, "stop_reason")
        for place, block in enumerate(listed(response, "content")):
            self._open_block(place, block)

    def read_event(self, event: Any) -> None:
        kind, delta = field(event, "type"), field(event, "delta")
        if kind == "content_block_delta":
            self.add_text(field(delta, "text"))
            self.extend_call(field(event, "index"), field(delta, "partial_json"))
        elif kind == "content_block_start":
            self._open_block(field(event, "index"), field(event, "content_block"))
        elif kind in ("message_start", "message_delta"):
            # Later figures are cumulative and replace earlier ones; a missing or zero one replaces nothing.
            usage = field(field(event, "message") or event, "usage")
            for key in _USAGE_KEYS:
                self._running_usage[key] = field(usage, key) or self._running_usage.get(key, field(usage, key))
            self.usage = read_usage(self._running_usage)
            self.stop = field(delta, "stop_reason") or self.stop
        elif kind == "message_stop":
            self.ended = True

    def _open_block(self, place: Any, block: Any) -> None:
        if field(block, "type") == "text":
            self.add_text(field(block, "text"))
        elif field(block, "type") == "tool_use":
            self.open_call(place, field(block, "name"), field(block, "input"))
