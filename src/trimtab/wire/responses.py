"""OpenAI Responses, where a turn is a run of items."""

from collections.abc import Container, Mapping, Sequence
from typing import Any

from trimtab.errors import InputError
from trimtab.jsonio import as_text, compact
from trimtab.messages import Call, Json, Message, Patch, Result, Role
from trimtab.wire.base import Wire, field, listed
from trimtab.wire.content import GAP, TEXT_TYPES, blocks_of, patch_content, simplest, string
from trimtab.wire.media import LOW_DETAIL_TOKENS, file_tokens, image_tokens, sealed_tokens
from trimtab.wire.reading import Reading, role_in
from trimtab.wire.replies.responses import ResponsesReply

_ROLES: dict[str, Role] = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}
_MEDIA_TYPES = ("input_image", "input_file", "input_audio")
_NAMED_CALLS = ("function_call", "custom_tool_call")
_TEXT_OUTPUTS = (
    "function_call_output",
    "custom_tool_call_output",
    "local_shell_call_output",
    "apply_patch_call_output",
)
_SETTINGS = ("additional_tools", "configuration_update")
_HOSTED = ("multi_agent_call", "multi_agent_call_output", "program_output")
_ARGUMENT_KEYS = ("arguments", "input", "action", "actions", "operation")
_STATUS_IS_OPTIONAL = ("message", "reasoning", "function_call", "function_call_output", "custom_tool_call")
_BLANK_SCREEN = (
    "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
)


class Responses(Wire):
    name = "responses"
    reply = ResponsesReply
    path = "responses"
    history_key = "input"
    max_tokens_keys = ("max_output_tokens",)
    system_key = "instructions"
    prompt_keys = ("instructions", "text")
    itemised = True
    # The compaction endpoint returns these ahead of its item, to be sent again.
    read_before_compaction = ("user", "system")

    def messages_of(self, body: Mapping[str, Any]) -> list[Any]:
        given = body.get("input")
        if isinstance(given, str):
            return [self.user_message(given)]
        if given is None and any(map(body.get, ("prompt", "previous_response_id", "conversation"))):
            return []
        return super().messages_of(body)

    def is_remote(self, body: Mapping[str, Any]) -> bool:
        if body.get("previous_response_id") or body.get("conversation"):
            return True
        return any(_kind(item) == "item_reference" for item in listed(body, "input"))

    def build(self, body: Mapping[str, Any], messages: list[Json], max_tokens: int | None = None) -> Json:
        built = super().build(body, messages, max_tokens)
        if not isinstance(body.get("input"), list | tuple) and messages == self.messages_of(body):
            return {key: body[key] if key == "input" else built[key] for key in body}
        return built

    def instruct(self, body: Mapping[str, Any], text: str) -> Json:
        return {**body, "instructions": f"{body['instructions']}{GAP}{text}" if body.get("instructions") else text}

    def prompt_texts(self, body: Mapping[str, Any]) -> list[Any]:
        return [value for value in (body.get("instructions"), field(body.get("text"), "format")) if value]

    def tools_read(self, tools: Sequence[Json], found: Container[str]) -> list[Json]:
        # A search's output holds the definitions that it loads, and they are counted there.
        return list(map(_outline, tools))

    def identity(self, raw: Json) -> Json:
        bare = super().identity(raw)
        bare["type"] = kind = _kind(raw)
        if kind in _STATUS_IS_OPTIONAL and bare.get("status") == "completed":
            del bare["status"]
        if kind == "reasoning" and bare.get("content") == []:
            del bare["content"]
        if kind in _TEXT_OUTPUTS and isinstance(bare.get("output"), list):
            bare["output"] = simplest(bare["output"])
        return bare

    def read(self, raw: Json) -> Message:
        kind, reading = _kind(raw), Reading()
        if kind == "message":
            role = role_in(raw, _ROLES, "Responses")
            reading.add_unknown_fields(raw)
            return reading.message(role, _read_content(raw.get("content"), reading))
        if not isinstance(kind, str):
            raise InputError(f"an item needs a string in 'type', not {type(kind).__name__}")
        if kind == "reasoning":
            reading.fixed += (
                str(field(part, "text") or "") for part in (*listed(raw, "summary"), *listed(raw, "content"))
            )
            reading.opaque_tokens = sealed_tokens(raw.get("encrypted_content"))
            return reading.message("assistant")
        if call := _call(raw, kind):
            return Message("assistant", calls=(call,), glued=call.by_code)
        defines = tuple(_tools_defined(raw)) if kind in ("tool_search_output", "additional_tools") else ()
        if call_id := _answered_id(raw, kind):
            return reading.message("tool", results=(_read_result(raw, kind, call_id, reading),), defines=defines)
        if kind == "agent_message" and isinstance(sender := raw.get("author"), str):
            is_brief = str(raw.get("recipient")).startswith(f"{sender}/")
            return reading.message(
                "assistant", _read_content(raw.get("content"), reading), sender=sender, brief=is_brief
            )
        reading.add_other(raw)
        glued = kind in ("program_output", "compaction_trigger") or bool(raw.get("approval_request_id"))
        if kind in _SETTINGS:
            return reading.message("system", defines=defines, aside=True)
        return reading.message("assistant", glued=glued, anchored=kind == "compaction", defines=defines)

    def patch(self, raw: Json, patch: Patch) -> Json | None:
        kind = _kind(raw)
        if kind == "message" or (kind == "agent_message" and patch.text):
            return _patch_message(raw, patch)
        if call := _call(raw, kind):
            return None if call.id in patch.dropped_calls else dict(raw)
        if not _answered_id(raw, kind):
            return dict(raw)
        if patch.results.get(0, "") is None:
            return None
        text = patch.results.get(0)
        if kind == "shell_call_output" and listed(raw, "output"):
            return {**raw, "output": _patch_shell(raw["output"], text, patch.suffix)}
        if kind in _TEXT_OUTPUTS and (text is not None or patch.suffix or (patch.media_marker and raw.get("output"))):
            return {**raw, "output": patch_content(raw.get("output"), text, patch, _is_media, "input_text") or ""}
        return dict(raw)

    def assistant_message(self, text: str) -> Json:
        return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}

    def asking(self, call: Call) -> Json:
        return {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}

    def answers(self, calls: Sequence[Call], asked_in: Sequence[Json], text: str) -> list[Json]:
        asked = {call.id: raw for raw in asked_in if (call := _call(raw, _kind(raw)))}
        return [_answer(asked.get(call.id, {"type": "function_call"}), call.id, text) for call in calls]

    def tool_definition(self, name: str, description: str, parameters: Json) -> Json:
        # This API makes a schema strict by default, which would turn optional parameters into required ones.
        return {"type": "function", "name": name, "description": description, "parameters": parameters, "strict": False}


def _kind(item: Any) -> Any:
    """An item's type, which messages and references may leave out."""
    return field(item, "type") or ("item_reference" if field(item, "id") and not field(item, "role") else "message")


def _is_media(block: Json) -> bool:
    return block.get("type") in _MEDIA_TYPES


def _outline(tool: Any) -> Any:
    """A tool as it is shown before a search: a deferred one has no schema, and a namespace hides those within it."""
    if field(tool, "defer_loading"):
        return {key: tool[key] for key in ("type", "name", "description", "server_label") if key in tool}
    members = listed(tool, "tools")
    return {**tool, "tools": [one for one in members if not field(one, "defer_loading")]} if members else tool


def _tools_defined(item: Json) -> list[str]:
    tools = (member for tool in listed(item, "tools") for member in listed(tool, "tools") or [tool])
    return [str(name) for tool in tools if (name := field(tool, "name"))]


def _call(raw: Json, kind: str) -> Call | None:
    """The call that the client must answer. One that the provider runs itself is none."""
    if kind in _NAMED_CALLS:
        call_id, name = string(raw, "call_id", f"a {kind}"), string(raw, "name", f"a {kind}")
    elif kind == "mcp_approval_request":
        call_id, name = string(raw, "id", f"an {kind}"), string(raw, "name", f"an {kind}")
    elif kind.endswith("_call") and raw.get("call_id") and not _is_hosted(raw, kind):
        call_id, name = string(raw, "call_id", f"a {kind}"), kind.removesuffix("_call")
    else:
        return None
    arguments = next((raw[key] for key in _ARGUMENT_KEYS if raw.get(key) is not None), "")
    by_code = "caller" in raw and field(raw["caller"], "type") == "program"
    return Call(call_id, name, as_text(arguments), by_code, is_async=bool(raw.get("async") or raw.get("async_")))


def _is_hosted(raw: Json, kind: str) -> bool:
    return kind in _HOSTED or raw.get("execution") == "server"


def _answered_id(raw: Json, kind: str) -> str | None:
    """The id of the client's call that this item answers."""
    if kind == "mcp_approval_response":
        return string(raw, "approval_request_id", f"an {kind}")
    if not kind.endswith("_output") or _is_hosted(raw, kind):
        return None
    if kind == "local_shell_call_output" and not raw.get("call_id"):
        return string(raw, "id", f"a {kind}")
    needs_id = kind in _TEXT_OUTPUTS and not raw.get("name")
    return string(raw, "call_id", f"a {kind}") if needs_id or raw.get("call_id") else None


def _read_content(content: Any, reading: Reading) -> str:
    if isinstance(content, str):
        return content
    texts = []
    for block in blocks_of(content):
        if block.get("type") in TEXT_TYPES:
            texts.append(string(block, "text", "a text part"))
        elif _is_media(block):
            reading.add_media(*_measure(block), is_image=block["type"] == "input_image")
        else:
            reading.add_other(block)
    return "\n".join(texts)


def _measure(block: Any) -> tuple[int, int]:
    places = field(block, "image_url"), field(block, "file_data"), field(block, "audio_url")
    data = str(next(filter(None, places), None) or field(field(block, "input_audio"), "data") or " ")
    if field(block, "type") in ("input_file", "input_audio"):
        return file_tokens(data), len(data)
    return LOW_DETAIL_TOKENS if field(block, "detail") == "low" else image_tokens(data), len(data)


def _read_result(raw: Json, kind: str, call_id: str, reading: Reading) -> Result:
    if kind in _TEXT_OUTPUTS:
        return Result(call_id, _read_content(raw.get("output"), reading), raw.get("status") == "failed")
    if kind == "shell_call_output" and listed(raw, "output"):
        chunks = blocks_of(raw["output"])
        text = "\n".join(str(chunk[key]) for chunk in chunks for key in ("stdout", "stderr") if chunk.get(key))
        reading.fixed += (compact(chunk.get("outcome")) for chunk in chunks)
        return Result(call_id, text, any(map(_failed, chunks)))
    if kind == "computer_call_output":
        # The screenshot is required, so it is not media that a marker could replace.
        reading.opaque_tokens += _measure(raw.get("output"))[0]
    else:
        reading.add_other(raw)
    return Result(call_id, "", editable=False)


def _failed(chunk: Json) -> bool:
    return bool(field(chunk.get("outcome"), "exit_code")) or field(chunk.get("outcome"), "type") == "timeout"


def _patch_message(raw: Json, patch: Patch) -> Json | None:
    if patch.text is None and not (patch.prefix or patch.suffix or patch.media_marker):
        return dict(raw)
    text_type = "output_text" if raw.get("role") == "assistant" else "input_text"
    content = patch_content(raw.get("content"), patch.text, patch, _is_media, text_type)
    if isinstance(content, list) and patch.text is not None:
        content = [{**block, "annotations": []} if block.get("type") == "output_text" else block for block in content]
    # An emptied assistant item stays, since the reasoning before it needs an item to follow.
    return {**raw, "content": content or ""} if content or raw.get("role") == "assistant" else None


def _patch_shell(chunks: list[Json], text: str | None, suffix: str) -> list[Json]:
    """Every command keeps its outcome; new text goes into the first one's output."""
    chunks = [dict(chunk) if text is None else {**chunk, "stdout": "", "stderr": ""} for chunk in chunks]
    if text is not None:
        chunks[0]["stdout"] = text
    if suffix:
        last = "stderr" if chunks[-1].get("stderr") else "stdout"
        chunks[-1][last] = GAP.join(filter(None, (chunks[-1].get(last), suffix)))
    return chunks


def _answer(asked: Json, call_id: str, text: str) -> Json:
    answer: Json = {"type": f"{asked['type']}_output", "call_id": call_id, "output": text}
    if asked.get("caller"):
        answer["caller"] = asked["caller"]
    match asked["type"]:
        case "mcp_approval_request":
            return {"type": "mcp_approval_response", "approval_request_id": call_id, "approve": False, "reason": text}
        case "tool_search_call":
            return {"type": "tool_search_output", "call_id": call_id, "execution": "client", "tools": []}
        case "computer_call":
            answer["output"] = {"type": "computer_screenshot", "image_url": _BLANK_SCREEN}
        case "shell_call":
            answer["output"] = [{"stdout": "", "stderr": text, "outcome": {"type": "timeout"}}]
        case "apply_patch_call":
            answer["status"] = "failed"
        case "local_shell_call":
            answer["id"] = call_id
    return answer
