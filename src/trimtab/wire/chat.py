"""OpenAI Chat Completions, and the many servers that copy it."""

from collections.abc import Sequence
from typing import Any

from trimtab.errors import InputError
from trimtab.jsonio import as_text
from trimtab.messages import Call, Json, Message, Patch, Result, Role
from trimtab.wire.base import Wire, field
from trimtab.wire.content import blocks_of, patch_content, string, without_noise
from trimtab.wire.media import LOW_DETAIL_TOKENS, file_tokens, image_tokens
from trimtab.wire.reading import Reading
from trimtab.wire.replies.chat import ChatReply
from trimtab.wire.thinking import GATEWAY_KEYS, PLAIN_KEYS, THINKING_MISSING, carried, hidden_tokens, is_bound

_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
    "tool": "tool",
    "function": "tool",
}
_MEDIA_TYPES = ("image_url", "input_audio", "file", "video_url", "audio_url")
_READ_BY_MODEL = ("name", "refusal", *PLAIN_KEYS)
_THINKING_SWITCHES = ("thinking", "reasoning", "reasoning_effort")
_USUAL_KEYS = frozenset({"role", "content", "tool_calls", "tool_call_id"})
_MESSAGE_KEYS = frozenset(
    {*_READ_BY_MODEL, *GATEWAY_KEYS, "tool_calls", "tool_call_id", "function_call", "audio", "provider_specific_fields"}
)


class Chat(Wire):
    name = "chat"
    reply = ChatReply
    path = "chat/completions"
    max_tokens_keys = ("max_completion_tokens", "max_tokens")
    prompt_keys = ("response_format", "functions")

    def read(self, raw: Json) -> Message:
        role = _ROLES.get(string(raw, "role", "a message"))
        if role is None:
            raise InputError(f"the role {raw['role']!r} is not one of {', '.join(_ROLES)}")
        reading, text, reasoning = Reading(), raw.get("content"), []
        if not _USUAL_KEYS.issuperset(raw):
            reading.fixed += (as_text(value) for value in map(raw.get, _READ_BY_MODEL) if value)
            reading.add_unknown_fields(raw, _MESSAGE_KEYS)
            reasoning = carried(raw) if role == "assistant" else []
        if not isinstance(text, str):
            text = _read_blocks(blocks_of(text), reading)
        if role == "tool":
            call_id = string(raw, "name" if raw["role"] == "function" else "tool_call_id", "a tool message")
            return reading.message(role, "", (), (Result(call_id, text),))
        calls = _calls(raw, reasoning) if role == "assistant" else ()
        if not (reasoning and (bound := list(filter(is_bound, reasoning)))):
            return reading.message(role, text, calls)
        reading.opaque_tokens += sum(map(hidden_tokens, bound))
        return reading.message(role, text, calls, bound_reasoning=True)

    def patch(self, raw: Json, patch: Patch) -> Json | None:
        if patch.results.get(0, "") is None:
            return None
        patched, text = dict(raw), patch.results.get(0, patch.text)
        if text is not None or patch.prefix or patch.suffix or patch.media_marker:
            patched["content"] = patch_content(raw.get("content"), text, patch, _is_media)
            patched["content"] = patched["content"] or ""
        if patch.dropped_calls and raw.get("tool_calls"):
            patched["tool_calls"] = [call for call in raw["tool_calls"] if call["id"] not in patch.dropped_calls]
            if not patched["tool_calls"]:
                return None
        if patch.drop_reasoning and any(map(is_bound, carried(raw))):
            patched = {key: value for key, value in patched.items() if key not in (*GATEWAY_KEYS, *PLAIN_KEYS)}
            return patched if patched.get("content") or patched.get("tool_calls") else None
        return patched

    def repaired(self, body: Json, refusal: bytes) -> Json | None:
        unthinking = {key: value for key, value in body.items() if key not in _THINKING_SWITCHES}
        return unthinking if unthinking != body and THINKING_MISSING.search(refusal) else None

    def identity(self, raw: Json) -> Json:
        bare = super().identity(raw)
        if isinstance(bare.get("tool_calls"), list):
            bare["tool_calls"] = list(map(_bare_call, bare["tool_calls"]))
            if bare.get("content") == "":
                del bare["content"]
        return bare

    def asking(self, call: Call) -> Json:
        made = {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        return {"role": "assistant", "content": None, "tool_calls": [made]}

    def answers(self, calls: Sequence[Call], asked_in: Sequence[Json], text: str) -> list[Json]:
        if not any(raw.get("tool_calls") for raw in asked_in):
            return [{"role": "function", "name": call.name, "content": text} for call in calls]
        return [{"role": "tool", "tool_call_id": call.id, "content": text} for call in calls]

    def tool_name(self, tool: Json) -> str:
        inner = tool.get("function") or tool.get("custom")
        return super().tool_name(inner if isinstance(inner, dict) else tool)

    def function_of(self, tool: Json) -> Json | None:
        inner = tool.get("function") or tool.get("custom")
        return super().function_of(inner if isinstance(inner, dict) else tool)

    def tool_definition(self, name: str, description: str, parameters: Json) -> Json:
        return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


def _read_blocks(blocks: list[Json], reading: Reading) -> str:
    """Gives their text, and adds all else to the reading."""
    texts = []
    for block in blocks:
        if block.get("type") == "text":
            texts.append(string(block, "text", "a text part"))
        elif _is_media(block):
            reading.add_media(*_measure(block), is_image=block["type"] == "image_url")
        elif block.get("type") in ("tool_use", "tool_result"):
            raise InputError(f'{block["type"]} blocks belong to the Anthropic format; pass wire="anthropic"')
        else:
            reading.add_other(block)
    return "\n".join(texts)


def _calls(raw: Json, reasoning: list[Any]) -> tuple[Call, ...]:
    listed = raw.get("tool_calls")
    if not listed and (legacy := raw.get("function_call")):
        listed = [{"id": string(legacy, "name", "a function call"), "function": legacy}]
    if not isinstance(listed or [], list):
        raise InputError("tool_calls must be a list")
    calls = []
    for call in listed or ():
        call_id, inner = string(call, "id", "a tool call"), call.get("function") or call.get("custom")
        name, arguments = string(inner, "name", "a tool call"), inner.get("arguments", inner.get("input", ""))
        calls.append(Call(call_id, name, as_text(arguments), signed=_is_signed(call, reasoning)))
    return tuple(calls)


def _is_signed(call: Json, reasoning: list[Any]) -> bool:
    """Whether it has Gemini's thought signature, where Google, LiteLLM or OpenRouter puts that."""
    if call.get("extra_content") or call.get("provider_specific_fields") or "__thought__" in call["id"]:
        return True
    return bool(reasoning) and any(field(block, "id") == call["id"] for block in reasoning)


def _bare_call(call: Any) -> Any:
    if not isinstance(call, dict):
        return call
    bare = without_noise(call)
    bare.pop("index", None)  # Streaming helpers leave it behind.
    if isinstance(function := bare.get("function"), dict):
        bare["function"] = without_noise(function)
    return bare


def _is_media(block: Json) -> bool:
    return block.get("type") in _MEDIA_TYPES


def _measure(block: Json) -> tuple[int, int]:
    inner: Any = block.get(block["type"])
    details = inner if isinstance(inner, dict) else {"url": inner}
    data = str(details.get("url") or details.get("data") or details.get("file_data") or " ")
    if block["type"] != "image_url":
        return file_tokens(data), len(data)
    return LOW_DETAIL_TOKENS if details.get("detail") == "low" else image_tokens(data), len(data)
