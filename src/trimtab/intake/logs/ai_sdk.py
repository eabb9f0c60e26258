"""The AI SDK's model messages and UI messages, from version 4 on."""

from collections.abc import Iterator
from itertools import groupby

from trimtab.intake.logs.recording import Recording, call, media, result, text
from trimtab.jsonio import as_text
from trimtab.messages import Json
from trimtab.wire.base import field, listed

_OWN_KEYS = ("toolCallId", "mediaType", "mimeType", "image")
_DENIED = "The user denied this tool call."


def writes(entry: Json) -> bool:
    has_parts = any(field(part, "type") for part in listed(entry, "parts"))
    has_own_content = any(field(part, key) for part in listed(entry, "content") for key in _OWN_KEYS)
    return "role" in entry and (has_parts or has_own_content)


def read(entries: list[Json]) -> list[Json]:
    recording = Recording()
    for entry in entries:
        role, parts = entry["role"], entry.get("parts") or entry.get("content") or ""
        # One UI message holds all the steps of a turn, with each result inside its call.
        for _, step in groupby(text(parts) if isinstance(parts, str) else parts, lambda p: p["type"] == "step-start"):
            blocks = [block for part in step for block in _blocks(part.get("toolInvocation", {}) | part)]
            said = [block for block in blocks if block["type"] != "tool_result"]
            recording.add("user" if role == "tool" else role, said)
            recording.add("user", [block for block in blocks if block["type"] == "tool_result"])
    return [recording.body()]


def _blocks(part: Json) -> Iterator[Json]:
    """Reasoning, sources and the application's own data parts are not sent to a model."""
    kind = part["type"]
    if kind == "text":
        yield from text(part["text"])
    elif kind == "tool-result":
        yield _result(part["toolCallId"], part.get("output") or {"value": part.get("result")}, part.get("isError"))
    elif "toolCallId" in part and not kind.startswith("tool-approval"):
        call_id, state = part["toolCallId"], part.get("state")
        yield call(call_id, part.get("toolName") or kind.removeprefix("tool-"), part.get("input", part.get("args")))
        if state in ("output-available", "result"):
            yield result(call_id, as_text(part.get("output", part.get("result"))), False)
        elif state == "output-error":
            yield result(call_id, part["errorText"], True)
        elif state == "output-denied":
            yield _result(call_id, {**part.get("approval", {}), "type": "execution-denied"})
    elif kind.startswith(("image", "file", "media")):
        data = part.get("image") or part.get("url") or part.get("data")
        yield media(data, part.get("mediaType") or part.get("mimeType"), kind.startswith("image"))


def _result(call_id: str, output: Json, failed: bool | None = None) -> Json:
    kind = output.get("type", "")
    if kind == "execution-denied":
        return result(call_id, f"{_DENIED} {output.get('reason') or ''}".rstrip(), True)
    if kind == "content":
        return result(call_id, [block for part in output["value"] for block in _blocks(part)], False)
    return result(call_id, as_text(output["value"]), bool(failed) or kind.startswith("error"))
