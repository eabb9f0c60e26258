"""A reply in the OpenAI Responses format."""

from dataclasses import replace
from typing import Any

from trimtab.messages import Outcome
from trimtab.wire.base import field, listed
from trimtab.wire.replies.base import Reply
from trimtab.wire.usage import read_usage

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")
_ARGUMENT_EVENTS = ("response.function_call_arguments.delta", "response.custom_tool_call_input.delta")


class ResponsesReply(Reply):
    def __init__(self) -> None:
        super().__init__()
        self._final: Outcome | None = None
        """What a stream's last event says. It repeats the whole reply, though some servers leave its output empty."""

    @staticmethod
    def owns_whole(response: Any) -> bool:
        return bool(listed(response, "output") or field(response, "incomplete_details"))

    @staticmethod
    def owns_event(event: Any) -> bool:
        return str(field(event, "type")).startswith("response.")

    @staticmethod
    def is_preamble(event: Any) -> bool:
        return field(event, "type") in ("response.created", "response.in_progress")

    def read_whole(self, response: Any) -> None:
        self.usage, self.stop = read_usage(response), field(field(response, "incomplete_details"), "reason")
        self.fail(field(response, "error"))
        for place, item in enumerate(listed(response, "output")):
            if field(item, "type") == "message":
                for part in listed(item, "content"):
                    self.add_text(field(part, "text") or field(part, "refusal"))
            elif field(item, "type") in ("function_call", "custom_tool_call"):
                self.open_call(place, field(item, "name"), field(item, "arguments") or field(item, "input"))

    def read_event(self, event: Any) -> None:
        kind = field(event, "type")
        if kind == "response.output_text.delta":
            self.add_text(field(event, "delta"))
        elif kind in _ARGUMENT_EVENTS:
            self.extend_call(field(event, "output_index"), field(event, "delta"))
        elif kind == "response.output_item.added" and field(item := field(event, "item"), "call_id"):
            self.open_call(field(event, "output_index"), field(item, "name"))
        elif kind in _LAST_EVENTS:
            whole = ResponsesReply()
            whole.read_whole(field(event, "response"))
            if kind == "response.failed" and not whole.failure:
                whole.failure = Outcome(error="failed")
            self._final, self.ended = whole.outcome(), True

    def outcome(self) -> Outcome:
        seen = super().outcome()
        return replace(self._final, reply=self._final.reply or seen.reply) if self._final else seen
