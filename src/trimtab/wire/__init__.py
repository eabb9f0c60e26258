"""Provider formats, each whole: requests, replies, streams and paths. A new one is a `Wire` listed in `WIRES`."""

from collections.abc import Container, Mapping, Sequence
from typing import Any

from trimtab.errors import InputError
from trimtab.wire.anthropic import Anthropic
from trimtab.wire.base import Wire, field, listed
from trimtab.wire.chat import Chat
from trimtab.wire.responses import Responses

WIRES: dict[str, Wire] = {wire.name: wire for wire in (Chat(), Anthropic(), Responses())}

_ANTHROPIC_KEYS = ("system", "anthropic_version", "stop_sequences", "output_config", "mcp_servers", "thread")
_ANTHROPIC_BLOCK_TYPES = ("tool_use", "tool_result", "redacted_thinking", "compaction", "container_upload")
_ANTHROPIC_BLOCK_KEYS = ("source", "signature")


def wire_named(name: str) -> Wire:
    if name not in WIRES:
        raise InputError(f"Unknown wire format {name!r}. Use one of: {', '.join(WIRES)}.")
    return WIRES[name]


def wire_at(path: str) -> str | None:
    """The format of the requests that are posted to this path, if it is one that is fitted."""
    return next((name for name, wire in WIRES.items() if wire.serves(path.rstrip("/"))), None)


def split_side_call(path: str) -> tuple[str, str]:
    """A path without the ending that asks to count or compact its history, and that ending, if it has one."""
    main, _, action = path.rstrip("/").rpartition("/")
    return (main, action) if action in ("count_tokens", "input_tokens", "compact") else (path, "")


def wire_of_body(expected: str, body: Mapping[str, Any]) -> str:
    """The format that was expected, unless the body keeps its history elsewhere: Cursor mixes up paths and formats."""
    if WIRES[expected].history_key in body or (likely := detect(body)).history_key not in body:
        return expected
    return likely.name


def wire_of_client(headers: Container[str], path: str = "") -> Wire:
    """The format whose conventions for keys and URLs a client follows. Header names are in lower case."""
    for wire in WIRES.values():
        if any(name in headers for name in wire.own_headers) or path.startswith(f"/v1/{wire.path}"):
            return wire
    return WIRES["chat"]


def detect(body_or_messages: Mapping[str, Any] | Sequence[Any]) -> Wire:
    """The format of a request body or a list of messages: Chat Completions unless something says otherwise."""
    body = body_or_messages if isinstance(body_or_messages, Mapping) else {"messages": body_or_messages}
    if "messages" not in body and any(key in body for key in ("input", "previous_response_id", "conversation")):
        return WIRES["responses"]
    if "messages" not in body and (own := next((wire for wire in WIRES.values() if wire.history_key in body), None)):
        return own
    if name := next(filter(None, map(_format_shown_by, listed(body, "messages"))), None):
        return WIRES[name]
    has_anthropic_tools = any(field(tool, "input_schema") is not None for tool in listed(body, "tools"))
    return WIRES["anthropic" if has_anthropic_tools or any(map(body.get, _ANTHROPIC_KEYS)) else "chat"]


def _format_shown_by(message: Any) -> str | None:
    role, kind = field(message, "role"), field(message, "type")
    if role in ("tool", "function") or field(message, "tool_calls"):
        return "chat"
    if kind == "additional_tools" or (kind and not role):
        return "responses"
    for block in listed(message, "content"):
        block_type = str(field(block, "type"))
        if block_type in ("input_text", "output_text", "input_image", "input_file"):
            return "responses"
        if block_type.endswith(_ANTHROPIC_BLOCK_TYPES) or any(field(block, key) for key in _ANTHROPIC_BLOCK_KEYS):
            return "anthropic"
    return None
