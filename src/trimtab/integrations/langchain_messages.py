"""LangChain's messages as the engine reads them, and back."""

from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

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
from trimtab.wire.content import GAP

_ROLES = {"system": "system", "developer": "system", "ai": "assistant", "assistant": "assistant"}
_CALLS = ("tool_use", "tool_call", "invalid_tool_call", "function_call", "custom_tool_call")
_REASONING = ("thinking", "reasoning", "reasoning_content")
_IMAGES = ("image", "image_url", "input_image")
_FILES = ("file", "input_file", "audio", "input_audio", "video", "media")
_DATA_KEYS = ("base64", "data", "file_data", "url", "image_url", "file_id")


def read(message: BaseMessage) -> Reading:
    content: str | list[Item]
    if isinstance(message, AIMessage):
        return Reading("assistant", _reply_items(message))
    content = message.content if isinstance(message.content, str) else [Item(_block(b), b) for b in message.content]
    if isinstance(message, ToolMessage):
        return Reading("user", content, message.tool_call_id, message.status == "error")
    if message.type == "function":
        return Reading("user", content, message.name)
    return Reading(_ROLES.get(getattr(message, "role", message.type), "user"), content)


def write(sent: Sent, originals: list[BaseMessage]) -> BaseMessage:
    """The original itself where it is untouched, and otherwise a copy that differs only in what the engine changed."""
    if sent.at is None:
        text = str(sent.content)
        return HumanMessage(text) if sent.answers is None else ToolMessage(text, tool_call_id=sent.answers)
    original = originals[sent.at]
    if sent.content is None:
        return original
    if isinstance(sent.content, str):
        return original.model_copy(update={"content": sent.content})
    changes: Json = {}
    if isinstance(original.content, str):
        changes["content"] = GAP.join(item.block["text"] for item in sent.content if item.block["type"] == "text")
    else:
        changes["content"] = [
            block if native is None else native
            for block, native in sent.content
            if native is not None or block["type"] == "text"
        ]
    if isinstance(original, AIMessage):
        kept = {item.block["id"] for item in sent.content if item.block["type"] == "tool_use"}
        for name in ("tool_calls", "invalid_tool_calls"):
            changes[name] = [call for call in getattr(original, name) if call["id"] in kept]
        # OpenAI's adapter falls back on this raw copy when the parsed calls are empty.
        extras = original.additional_kwargs
        changes["additional_kwargs"] = {key: extras[key] for key in extras if kept or key != "tool_calls"}
    return original.model_copy(update=changes)


def _reply_items(message: AIMessage) -> list[Item]:
    metadata, content = message.response_metadata, message.content
    calls = {
        call["id"]: call_block(call["id"] or "", call["name"] or "", call["args"])
        for call in (*message.tool_calls, *message.invalid_tool_calls)
    }
    thought = message.additional_kwargs.get("reasoning_content")
    items = [Item(reasoning_block(thought, None, bound=False))] if isinstance(thought, str) else []
    for native in ([content] if content else []) if isinstance(content, str) else content:
        kind = field(native, "type")
        if kind in _CALLS and (call := calls.pop(field(native, "call_id") or field(native, "id"), None)):
            items.append(Item(call, native))
        elif kind in _REASONING:
            maker = [metadata[key] for key in ("model_provider", "model_name", "model") if key in metadata]
            items.append(Item(_reasoning(native, is_claude(*maker) if maker else kind == "thinking"), native))
        else:
            items.append(Item(_block(native), native))
    return items + [Item(call) for call in calls.values()]


def _reasoning(block: Any, bound: bool) -> Json:
    inner = block.get("reasoning_content") or block
    signature = field(inner, "signature") or field(block.get("extras"), "signature")
    if not (bound and signature):
        return {**jsonable(block), "type": "reasoning"}
    return reasoning_block(
        str(block.get("thinking") or block.get("reasoning") or inner.get("text", "")), signature, True
    )


def _block(native: str | Json) -> Json:
    if isinstance(native, str):
        return text_block(native)
    block: Json = jsonable(native)
    kind = block.get("type")
    if kind in _IMAGES + _FILES and "source" not in block:
        inner = block.get(kind)
        holder = inner if isinstance(inner, dict) else block
        data = next(filter(None, map(holder.get, _DATA_KEYS)), None) or field(holder.get("source"), "bytes")
        return media_block(str(data), kind in _IMAGES)
    return block if isinstance(kind, str) and kind not in _CALLS else {**block, "type": "other"}
