"""Pydantic AI's messages as the engine reads them, and back. Each part of a request counts as one message."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

from pydantic_ai.messages import (
    MULTI_MODAL_CONTENT_TYPES,
    BinaryContent,
    CachePoint,
    CapabilityPart,
    CompactionPart,
    FilePart,
    InstructionCapabilityPart,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    SystemPromptPart,
    TextContent,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)

from trimtab.integrations.bridge import (
    Item,
    Reading,
    Sent,
    call_block,
    is_claude,
    jsonable,
    media_block,
    reasoning_block,
    text_block,
)
from trimtab.messages import Json
from trimtab.wire.base import field

_SETTINGS = ("-delta", "-baseline")


class Piece(NamedTuple):
    message: int
    part: Any
    """None for a whole response."""
    reading: Reading


def read(messages: Sequence[ModelMessage]) -> Iterator[Piece]:
    for at, message in enumerate(messages):
        if isinstance(message, ModelResponse):
            claude = is_claude(message.provider_name, message.model_name)
            yield Piece(at, None, Reading("assistant", [Item(_reply_block(p, claude), p) for p in message.parts]))
        else:
            pieces = [Piece(at, part, _read_part(part)) for part in message.parts]
            # As the providers' adapters do, since results must follow their calls at once.
            yield from sorted(pieces, key=lambda piece: piece.reading.answers is None)


def write(fitted: Iterable[Sent], pieces: Sequence[Piece], originals: Sequence[ModelMessage]) -> list[ModelMessage]:
    """Each original itself where it is untouched, and otherwise a copy that keeps its untouched parts."""
    messages: list[ModelMessage] = []
    for at, run in groupby(fitted, lambda sent: None if sent.at is None else pieces[sent.at].message):
        group = list(run)
        if at is None:
            messages.append(ModelRequest([_made_part(sent, messages) for sent in group]))
            continue
        original, content = originals[at], group[0].content
        if isinstance(original, ModelResponse):
            parts = [native or TextPart(block["text"]) for block, native in _items(content)]
            messages.append(original if content is None else replace(original, parts=parts))
        elif len(group) == len(original.parts) and all(sent.content is None for sent in group):
            messages.append(original)
        else:
            written = [part for sent in group for part in _write_part(pieces[sent.at or 0].part, sent.content)]
            messages.append(replace(original, parts=written))
    return messages


def merged(messages: Iterable[ModelMessage]) -> list[ModelMessage]:
    """With requests that follow each other made one, results first, as the framework sends them."""
    joined: list[ModelMessage] = []
    for message in messages:
        if joined and isinstance(last := joined[-1], ModelRequest) and isinstance(message, ModelRequest):
            parts = sorted([*last.parts, *message.parts], key=lambda part: not field(part, "tool_name"))
            joined[-1] = replace(message, parts=parts)
        else:
            joined.append(message)
    return joined


def _reply_block(part: Any, claude: bool) -> Json:
    if isinstance(part, TextPart):
        return text_block(part.content)
    if isinstance(part, ToolCallPart):
        return call_block(part.tool_call_id, part.tool_name, part.args_as_dict())
    if isinstance(part, ThinkingPart):
        return reasoning_block(part.content, part.signature, claude)
    return _content_block(part.content) if isinstance(part, FilePart) else _fixed_block(part)


def _read_part(part: Any) -> Reading:
    if isinstance(part, UserPromptPart):
        return Reading("user", part.content if isinstance(part.content, str) else _content_items(part.content))
    if _is_plain_result(part):
        text = part.model_response_str(wrap_if_error=False)
        content = _content_items([*filter(None, [text]), *part.files]) if part.files else text
        return Reading("user", content, part.tool_call_id, part.outcome in ("failed", "retried"))
    if field(part, "tool_name"):
        # The framework reads this result itself, so it takes the shape that the engine never edits.
        return Reading("user", [Item({**_fixed_block(part), "type": "tool_reference"}, part)], part.tool_call_id)
    lasting = isinstance(part, SystemPromptPart | InstructionCapabilityPart) and part.scope == "conversation"
    if lasting or part.part_kind.endswith(_SETTINGS):
        return Reading("system", str(field(part, "content") or ""))
    return Reading("user", [Item(_fixed_block(part), part)])


def _write_part(part: Any, content: str | list[Item] | None) -> list[Any]:
    if content is None:
        return [part]
    written = content if isinstance(content, str) else [native or block["text"] for block, native in content]
    if isinstance(part, UserPromptPart) or _is_plain_result(part):
        return [replace(part, content=written)]
    return [native or UserPromptPart(block["text"]) for block, native in _items(content)]


def _made_part(sent: Sent, before: list[ModelMessage]) -> UserPromptPart | ToolReturnPart:
    if sent.answers is None:
        return UserPromptPart(str(sent.content))
    calls = (call for message in reversed(before) if isinstance(message, ModelResponse) for call in message.tool_calls)
    name = next(call.tool_name for call in calls if call.tool_call_id == sent.answers)
    return ToolReturnPart(name, str(sent.content), sent.answers)


def _is_plain_result(part: Any) -> bool:
    return isinstance(part, ToolReturnPart) and part.tool_kind is None


def _items(content: str | list[Item] | None) -> list[Item]:
    return [Item(text_block(content))] if isinstance(content, str) else content or []


def _content_items(content: Iterable[Any]) -> list[Item]:
    return [Item(_content_block(item), item) for item in content]


def _content_block(item: Any) -> Json:
    if isinstance(item, str | TextContent):
        return text_block(item if isinstance(item, str) else item.content)
    if isinstance(item, BinaryContent):
        return media_block(item.base64, item.is_image)
    if isinstance(item, MULTI_MODAL_CONTENT_TYPES):
        return media_block(field(item, "url") or field(item, "file_id"), field(item, "kind") == "image-url")
    return {"type": "cache-point"} if isinstance(item, CachePoint) else _fixed_block(item)


def _fixed_block(part: Any) -> Json:
    """Counted, and never edited."""
    if isinstance(part, CompactionPart):
        sealed = part.encrypted_content or field(part.provider_details, "encrypted_content")
        return {"type": "compaction", "content": part.content, "encrypted_content": sealed}
    keys = ("args", "content", "transcript")
    content = part.model_content() if isinstance(part, CapabilityPart) else [field(part, key) for key in keys]
    return {"type": "other", "content": jsonable(content)}
