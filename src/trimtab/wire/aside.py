"""A question put to the model after a request, on that request's cached prefix, and its answer."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from trimtab.messages import Json, Outcome
from trimtab.wire.base import Wire, field
from trimtab.wire.outcome import read_outcome, read_reply
from trimtab.wire.server_side import SERVER_TOOL_FIELDS, adds_input
from trimtab.wire.stream import StreamReader

REPLAY_HEADERS = ("idempotency-key", "x-idempotency-key")
"""They would have a gateway answer with the reply to the request that the question follows."""
# These would cut, multiply or defer the answer, or force it into the shape of the agent's own.
_SHAPING = ("stop", "stop_sequences", "n", "background", "prediction", "response_format", "output_format")
_FORMAT_HOLDERS = ("text", "output_config")
_SETTINGS_HOLDERS = ("extra_body", "extra_args", "model_kwargs")


class Answer(NamedTuple):
    outcome: Outcome
    calls_a_tool: bool = False


def with_question(wire: Wire, body: Json, question: str, max_tokens: int | None) -> Json:
    """The body with one more user message. Its settings stay, unless they rule out plain text or let a tool run."""
    messages = wire.messages_of(body)
    at = len(messages)
    while wire.places_system_messages and at and field(messages[at - 1], "role") == "system":
        at -= 1
    asking = {key: value for key, value in body.items() if key not in _SHAPING}
    for key in _FORMAT_HOLDERS:
        if field(field(asking.get(key), "format"), "type") not in (None, "text"):
            asking[key] = {name: value for name, value in asking[key].items() if name != "format"}
    choice = body.get("tool_choice")
    if adds_input(body) or (field(choice, "type") or choice) not in (None, "auto", "none"):
        asking = {key: value for key, value in asking.items() if key not in SERVER_TOOL_FIELDS or key == "mcp_servers"}
        asking = wire.forbidding_tools(asking) if asking.get("tools") or asking.get("mcp_servers") else asking
    return wire.build(asking, [*messages[:at], wire.user_message(question), *messages[at:]], max_tokens)


def plain_settings(settings: Mapping[str, Any]) -> Json:
    """A framework's settings for the question: none that shapes the answer, forces a call or runs a hosted tool."""
    unwanted = (*_SHAPING, *SERVER_TOOL_FIELDS, "tools", "tool_choice", "timeout")
    return {
        key: plain_settings(value) if key in _SETTINGS_HOLDERS and value else value
        for key, value in settings.items()
        if key not in unwanted
    }


def read_answer(reply: Any, status: int = 200) -> Answer:
    """From an SDK's reply, or the bytes of a whole or a streamed one."""
    if status >= 400:
        return Answer(read_outcome(reply, status))
    if isinstance(reply, bytes):
        reader = StreamReader()
        reader.feed_bytes(reply)
        return Answer(reader.outcome(), reader.calls_a_tool)
    read = read_reply(reply)
    return Answer(read_outcome(reply), bool(read and read.calls_a_tool))
