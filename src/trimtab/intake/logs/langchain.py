"""LangChain messages, as `messages_to_dict`, `dumpd`, `model_dump` or LangChain.js save them."""

from typing import Any

from trimtab.intake.logs.recording import Recording, call, media, result, text
from trimtab.messages import Json

_ROLES = {"human": "user", "ai": "assistant", "system": "system", "developer": "system", "assistant": "assistant"}
_LEFT_OUT = ("tool_use", "tool_call", "tool_call_chunk", "function_call", "reasoning", "reasoning_content")
"""Calls are read from `tool_calls`, and unsigned reasoning is not sent again."""


def writes(entry: Json) -> bool:
    return "role" not in entry and (entry.get("type") in ("human", "ai") or ("lc" in entry and "kwargs" in entry))


def read(entries: list[Json]) -> list[Json]:
    recording = Recording()
    for entry in entries:
        message = entry.get("kwargs") or entry.get("data") or entry
        named = entry["id"][-1] if "lc" in entry else entry["type"]
        kind = message.get("role") or named.removesuffix("Chunk").removesuffix("Message").lower()
        content = message.get("content") or ""
        blocks = text(content) if isinstance(content, str) else [b for part in content for b in _blocks(part)]
        if kind == "tool":
            failed = message.get("status") == "error"
            blocks = [result(message["tool_call_id"], content if isinstance(content, str) else blocks, failed)]
        role = _ROLES.get(kind, "user")
        if role == "assistant":
            asked = (*message.get("tool_calls", ()), *message.get("invalid_tool_calls", ()))
            blocks += [call(each["id"], each["name"], each["args"]) for each in asked]
            _record_call(recording, message)
        recording.add(role, blocks)
    return [recording.body()]


def _blocks(part: Any) -> list[Json]:
    if isinstance(part, str) or part["type"] == "text":
        return text(part if isinstance(part, str) else part["text"])
    if part["type"] == "image_url":
        image = part["image_url"]
        return [media(image if isinstance(image, str) else image["url"], None, is_image=True)]
    if part["type"] in ("image", "file") and (data := part.get("url") or part.get("base64") or part.get("data")):
        return [media(data, part.get("mime_type"), part["type"] == "image")]
    return [] if part["type"] in _LEFT_OUT else [part]


def _record_call(recording: Recording, message: Json) -> None:
    about, usage = message.get("response_metadata") or {}, message.get("usage_metadata") or {}
    cache = usage.get("input_token_details") or {}
    recording.called(
        model=about.get("model_name") or about.get("model"),
        tokens=usage.get("input_tokens"),
        cached=cache.get("cache_read"),
        written=cache.get("cache_creation"),
    )
