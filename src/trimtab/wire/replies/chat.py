"""A reply in the Chat Completions format. Only the first choice is read."""

from typing import Any

from trimtab.wire.base import field, listed
from trimtab.wire.replies.base import Reply
from trimtab.wire.usage import read_usage


class ChatReply(Reply):
    @staticmethod
    def owns_whole(response: Any) -> bool:
        return bool(listed(response, "choices"))

    @staticmethod
    def owns_event(event: Any) -> bool:
        # The SDK's `stream` helper wraps each chunk in an event of its own.
        kind = field(event, "type")
        return kind == "chunk" or bool(listed(event, "choices") or (kind is None and field(event, "usage")))

    def read_whole(self, response: Any) -> None:
        self.usage = read_usage(response)
        choice = listed(response, "choices")[0]
        message = self._read_choice(choice, "message")
        calls = [_function(call) for call in listed(message, "tool_calls")]
        if not calls and (legacy := field(message, "function_call")):
            calls = [legacy]
        for place, function in enumerate(calls):
            self.open_call(place, field(function, "name"), _arguments(function))

    def read_event(self, event: Any) -> None:
        chunk = field(event, "chunk") or event
        if field(chunk, "usage"):
            self.usage = read_usage(chunk)
        for choice in listed(chunk, "choices"):
            if field(choice, "index"):
                continue
            for call in listed(self._read_choice(choice, "delta"), "tool_calls"):
                place = field(call, "id") if field(call, "index") is None else field(call, "index")
                self.open_call(place, field(_function(call), "name"))
                self.extend_call(place, _arguments(_function(call)))

    def _read_choice(self, choice: Any, key: str) -> Any:
        """Take all but the tool calls, and return the message that has them."""
        self.fail(field(choice, "error"))
        self.stop = field(choice, "finish_reason") or self.stop
        message = field(choice, key)
        content = field(message, "content") or field(message, "refusal")
        self.add_text(content)
        for part in content if isinstance(content, list) else ():
            if field(part, "type") == "text":
                self.add_text(field(part, "text"))
        return message


def _function(call: Any) -> Any:
    return field(call, "function") or field(call, "custom")


def _arguments(function: Any) -> Any:
    return field(function, "arguments") or field(function, "input")
