"""Anthropic Messages."""

import json
from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import Any

from trimtab.errors import InputError
from trimtab.jsonio import compact
from trimtab.lazy import lazy_pattern
from trimtab.messages import Call, Json, Message, Patch, Result, Role
from trimtab.wire.base import Wire, field, listed
from trimtab.wire.content import GAP, blocks_of, patch_content, string
from trimtab.wire.media import file_tokens, image_size, image_tokens
from trimtab.wire.reading import Reading, role_in
from trimtab.wire.replies.anthropic import AnthropicReply
from trimtab.wire.thinking import THINKING_MISSING, THINKING_TYPES, hidden_tokens, is_bound
from trimtab.wire.thinking_budget import thinking_within, without_thinking

_ROLES: dict[str, Role] = {"user": "user", "assistant": "assistant", "system": "system"}
# From Claude 4.5 on. Bedrock's names have a prefix, and need a header that only the caller can send.
_DEFERRING_MODEL = lazy_pattern(r"claude-[a-z]+-(?:4-[5-9]|[5-9])\b")
_MESSAGE_KEYS = frozenset({"clear_at", "model", "usage", "stop_reason", "stop_sequence"})
# Anthropic's limits on images: by the model's window, and where any is longer than `_LARGE_IMAGE_PIXELS`.
_STANDARD_WINDOW, _MOST_IMAGES, _MOST_IMAGES_IN_LONG_WINDOW = 200_000, 100, 600
_LARGE_IMAGE_PIXELS, _MOST_IMAGES_IF_ANY_LARGE = 2000, 20


class Anthropic(Wire):
    name = "anthropic"
    reply = AnthropicReply
    path = "messages"
    adds_version = True
    needs_max_tokens = True
    own_headers = MappingProxyType({"anthropic-version": "2023-06-01"})
    models_query = "limit=1000"
    system_key = "system"
    prompt_keys = ("system", "output_config", "output_format")
    # Neighbours of one role merge, so the calls of one turn may be spread over several messages.
    itemised = True
    places_system_messages = True

    def is_remote(self, body: Mapping[str, Any]) -> bool:
        # With the wait tool a result may come any number of turns after its call, so no step is safe to evict.
        waits = any(str(field(tool, "type")).startswith("wait_") for tool in listed(body, "tools"))
        return waits or field(body.get("thread"), "type") == "continue"

    def serves(self, path: str) -> bool:
        # OpenAI has paths that end in /messages too.
        return path == "/messages" or path.endswith("/v1/messages")

    def key_header(self, key: str) -> tuple[str, str]:
        return "x-api-key", key

    def build(self, body: Mapping[str, Any], messages: list[Json], max_tokens: int | None = None) -> Json:
        built = super().build(body, messages, max_tokens)
        return thinking_within(built, max_tokens) if max_tokens else built

    def forbidding_tools(self, body: Mapping[str, Any]) -> Json:
        return {**body, "tool_choice": {"type": "none"}}

    def repaired(self, body: Json, refusal: bytes) -> Json | None:
        # Manual thinking needs the open tool round to start with its thinking, which an edit may have removed.
        return without_thinking(body) if THINKING_MISSING.search(refusal) else None

    def instruct(self, body: Mapping[str, Any], text: str) -> Json:
        system = body.get("system")
        if isinstance(system, list | tuple):
            return {**body, "system": [*system, *blocks_of(text)]}
        return {**body, "system": f"{system}{GAP}{text}" if system else text}

    def prompt_texts(self, body: Mapping[str, Any]) -> list[Any]:
        system = [field(block, "text") for block in listed(body, "system")] or [body.get("system")]
        schemas = field(body.get("output_config"), "format"), body.get("output_format")
        return [value for value in (*system, *schemas) if value]

    def tools_read(self, tools: Sequence[Json], found: Container[str]) -> list[Json]:
        return [tool for tool in tools if not tool.get("defer_loading") or self.tool_name(tool) in found]

    def can_defer(self, model: str) -> bool:
        return bool(_DEFERRING_MODEL.match(model))

    def most_images(self, window: int, any_large: bool) -> int:
        if any_large:
            return _MOST_IMAGES_IF_ANY_LARGE
        return _MOST_IMAGES if window <= _STANDARD_WINDOW else _MOST_IMAGES_IN_LONG_WINDOW

    def read(self, raw: Json) -> Message:
        role, content = role_in(raw, _ROLES, "Anthropic"), raw.get("content")
        if isinstance(content, str) and len(raw) == len(("role", "content")):
            return Message(role, content)
        reading = Reading()
        reading.add_unknown_fields(raw, _MESSAGE_KEYS)
        defines: list[str] = []
        texts: list[str] = []
        calls: list[Call] = []
        results: list[Result] = []
        server_calls: set[str] = set()
        bound = glued = anchored = False
        for block in blocks_of(content):
            kind = string(block, "type", "a content block")
            if kind == "text":
                texts.append(string(block, "text", "a text block"))
                bound = bound or ("citations" in block and _cites_by_position(block))
            elif kind == "tool_use" and role == "assistant":
                call_id, name = string(block, "id", "a tool_use block"), string(block, "name", "a tool_use block")
                program = field(block["caller"], "tool_id") if "caller" in block else None
                calls.append(Call(call_id, name, compact(block.get("input", {})), by_code=bool(program)))
                glued = glued or bool(program and str(program) not in server_calls)
            elif kind == "tool_result" and role == "user":
                results.append(_read_result(block, reading))
                defines += _tools_referenced(block)
            elif kind in ("tool_use", "tool_result"):
                raise InputError(f"a {kind} block cannot be in a message from the {role}")
            elif kind in THINKING_TYPES:
                reading.fixed.append(str(block.get("thinking") or ""))
                reading.opaque_tokens += hidden_tokens(block)
                bound = bound or is_bound(block)
            else:
                defines += _tools_referenced(block)
                _read_other(block, reading)
                if kind.endswith("_tool_use"):
                    server_calls.add(str(block.get("id")))
                elif "tool_use_id" in block:
                    glued = glued or str(block["tool_use_id"]) not in server_calls
                elif kind == "compaction":
                    # One that is empty records a failed compaction, which the provider ignores.
                    anchored = anchored or any(map(block.get, ("content", "encrypted_content", "signature")))
        return reading.message(
            "tool" if results else role,
            "\n".join(texts),
            tuple(calls),
            tuple(results),
            bound_reasoning=bound,
            glued=glued,
            anchored=anchored,
            defines=tuple(defines),
            transient=raw.get("clear_at") == "next_user_message",
        )

    def patch(self, raw: Json, patch: Patch) -> Json | None:
        content = raw.get("content")
        if isinstance(content, list):
            content = _patch_blocks(content, patch)
        else:
            content = patch_content(content, patch.text, patch, _is_media)
        return {**raw, "content": content} if content else None if raw.get("content") else dict(raw)

    def asking(self, call: Call) -> Json:
        block = {"type": "tool_use", "id": call.id, "name": call.name, "input": json.loads(call.arguments)}
        return {"role": "assistant", "content": [block]}

    def answers(self, calls: Sequence[Call], asked_in: Sequence[Json], text: str) -> list[Json]:
        blocks = (block for raw in asked_in for block in listed(raw, "content") if block.get("toolset_name"))
        echoed = {block.get("id"): {"toolset_name": block["toolset_name"]} for block in blocks}
        results = [
            {"type": "tool_result", "tool_use_id": call.id, "content": text, **echoed.get(call.id, {})}
            for call in calls
        ]
        return [{"role": "user", "content": results}] if results else []

    def tool_definition(self, name: str, description: str, parameters: Json) -> Json:
        return {"name": name, "description": description, "input_schema": parameters}


def _is_media(block: Json) -> bool:
    return block.get("type") in ("image", "document")


def _tools_referenced(block: Json) -> list[str]:
    """The deferred tools that a search's result or a `tool_addition` loads."""
    if block["type"] == "tool_addition":
        return [str(name)] if (name := field(block.get("tool"), "name")) else []
    content = block.get("content")
    if isinstance(content, str):
        return []
    found = listed(block, "content") or listed(content, "tool_references")
    return [str(field(inner, "tool_name")) for inner in found if field(inner, "type") == "tool_reference"]


def _cites_by_position(block: Json) -> bool:
    """Such a citation counts documents from the start of the request, so an edit makes it point elsewhere."""
    cited = listed(block, "citations")
    return any(field(one, key) is not None for one in cited for key in ("document_index", "search_result_index"))


def _read_other(block: Json, reading: Reading) -> None:
    if not _is_media(block):
        reading.add_other(block)
        return
    source = block.get("source")
    data = str(field(source, "data") or " ")
    if field(source, "type") in ("text", "content"):
        reading.add_other(block)
        reading.add_media(0, len(reading.fixed[-1]))
    elif block["type"] == "image":
        reading.add_media(image_tokens(data), len(data), is_image=True)
        reading.has_large_image |= max(image_size(data) or (0,)) > _LARGE_IMAGE_PIXELS
    else:
        reading.add_media(file_tokens(data), len(data))
        reading.fixed += (str(block[key]) for key in ("title", "context") if block.get(key))


def _read_result(block: Json, reading: Reading) -> Result:
    call_id, content = string(block, "tool_use_id", "a tool_result block"), block.get("content")
    failed = bool(block.get("is_error")) or block.get("status") == "failed"
    if isinstance(content, str):
        return Result(call_id, content, failed)
    texts, editable = [], True
    for inner in blocks_of(content):
        if inner.get("type") == "text":
            texts.append(string(inner, "text", "a text block"))
        else:
            _read_other(inner, reading)
            # These are expanded into tool definitions and citable sources, which share a result with nothing else.
            editable = editable and inner.get("type") not in ("tool_reference", "search_result")
    # The result of a tab action must hold the browser's state and nothing else.
    only_state = [inner.get("type") for inner in blocks_of(content)] == ["browser_state"]
    return Result(call_id, "\n".join(texts), failed, editable and not only_state)


def _patch_blocks(blocks: list[Json], patch: Patch) -> list[Json]:
    results = [block for block in blocks if block["type"] == "tool_result"]
    rest = [block for block in blocks if block["type"] != "tool_result"]
    for index, names in patch.references.items():
        results[index] = {**results[index], "content": [{"type": "tool_reference", "tool_name": n} for n in names]}
    kept = [index for index in range(len(results)) if patch.results.get(index, "") is not None]
    # While a server tool is pending the message may hold results only, so the suffix goes inside the last.
    results = [
        results[index]
        if index in patch.references
        else _patch_result(results[index], patch.results.get(index), patch, patch.suffix if index == kept[-1] else "")
        for index in kept
    ]
    if patch.dropped_calls:
        left = [block for block in rest if block["type"] != "tool_use" or block["id"] not in patch.dropped_calls]
        rest = [] if len(left) < len(rest) and all(block["type"] in THINKING_TYPES for block in left) else left
    if patch.drop_reasoning:
        rest = [_without_citations(block) for block in rest if not is_bound(block)]
    # Thinking and compaction blocks open a message, whatever text is put into it.
    openers = (*THINKING_TYPES, "compaction")
    opening = next((at for at, block in enumerate(rest) if block["type"] not in openers), len(rest))
    prose = patch_content(rest[opening:], patch.text, replace(patch, suffix="") if results else patch, _is_media)
    return [*results, *rest[:opening], *prose]


def _without_citations(block: Json) -> Json:
    return {key: value for key, value in block.items() if key != "citations"} if _cites_by_position(block) else block


def _patch_result(block: Json, text: str | None, patch: Patch, suffix: str) -> Json:
    if text is None and not suffix and not (patch.media_marker and block.get("content")):
        return block
    inner = Patch(media_marker=patch.media_marker, suffix=suffix)
    return {**block, "content": patch_content(block.get("content"), text, inner, _is_media) or ""}
