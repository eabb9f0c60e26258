"""What a reply, an error body or an SDK's exception says, in any of the formats."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from trimtab.jsonio import compact
from trimtab.messages import Outcome, Overflow
from trimtab.wire.base import field, listed
from trimtab.wire.overflow import read_overflow

_WINDOW_FULL = "model_context_window_exceeded"
_LENGTH_STOPS = ("length", "model_length", "max_tokens", "max_output_tokens", _WINDOW_FULL)
_ERROR_KEYS = ("type", "code", "status", "message", "detail", "n_ctx", "n_prompt_tokens", "error", "metadata", "raw")
# Words only, so that a key which a server echoes in this field is not kept.
_ERROR_NAME = re.compile(r"[A-Za-z_]{1,48}|\d{1,6}")
_DEEPEST_ERROR = 6


def read_outcome(response: Any, status: int | None = None) -> Outcome:
    """Read a reply, its bare usage, an error body (parsed or not) or an exception. What is absent stays None."""
    if isinstance(response, BaseException):
        return _read_exception(response, status)
    if isinstance(response, bytes | str):
        text = response.decode(errors="replace") if isinstance(response, bytes) else response
        response = text
        with suppress(ValueError, RecursionError):
            response = json.loads(text)
    if isinstance(response, list) and response:
        response = response[0]  # Gemini wraps an error in a list.
    choice = next(iter(listed(response, "choices")), None)
    error = field(response, "error") or field(choice, "error")
    if error or (status or 0) >= 400 or field(response, "object") == "error":
        failure = read_failure(error if error and not isinstance(error, str) else response, status)
        return replace(read_usage(response), overflow=failure.overflow, error=failure.error)
    if choice is not None:
        return finish(read_usage(response), _chat_reply(field(choice, "message")), field(choice, "finish_reason"))
    stop = field(response, "stop_reason") or field(field(response, "incomplete_details"), "reason")
    return finish(read_usage(response), _reply([*listed(response, "content"), *listed(response, "output")]), stop)


def finish(usage: Outcome, reply: str, stop: Any) -> Outcome:
    """The outcome of a call that was accepted. A full window is a refusal only if it left room for no reply."""
    overflow = Overflow(input_tokens=usage.input_tokens) if stop == _WINDOW_FULL and not reply else None
    return replace(usage, reply=reply, truncated=stop in _LENGTH_STOPS, overflow=overflow)


def join_reply(text: str, calls: list[tuple[Any, Any]]) -> str:
    shown = (f"{name}({given if isinstance(given, str) else _json(given)})" for name, given in calls)
    return "\n".join(filter(None, (text, *shown)))


def read_usage(response: Any) -> Outcome:
    usage = field(response, "usage") or response
    output = _count(usage, "completion_tokens", "output_tokens")
    # The top level sums a server-side loop; its last turn has the size of the context.
    turns = [turn for turn in listed(usage, "iterations") if field(turn, "type") in ("message", "fallback_message")]
    usage = turns[-1] if turns else usage
    total = _count(usage, "prompt_tokens", "input_tokens")
    details = field(usage, "prompt_tokens_details") or field(usage, "input_tokens_details")
    if total is not None and details is None and field(usage, "prompt_tokens") is None:
        total += sum(_count(usage, key) or 0 for key in ("cache_read_input_tokens", "cache_creation_input_tokens"))
    cached = (
        _count(details, "cached_tokens"),
        _count(usage, "prompt_cache_hit_tokens", "cache_read_input_tokens", "cached_tokens"),
        _count(field(response, "timings"), "cache_n"),
    )
    # No request is empty: a server that reports zero did not count.
    return Outcome(total or None, max((n for n in cached if n is not None), default=None), output)


def read_failure(error: Any, status: int | None, fallback_name: str = "error") -> Outcome:
    """The outcome of an error object or text."""
    code = field(error, "code")
    if (status or 0) < 400 and type(code) is int and 400 <= code < 600:
        status = code
    inner = field(error, "error")
    names = (str(field(holder, key) or "error") for holder in (inner, error) for key in ("code", "type", "status"))
    name = next((n for n in names if n not in ("error", str(status)) and _ERROR_NAME.fullmatch(n)), fallback_name)
    return Outcome(overflow=read_overflow(_wording(error), status), error=f"{status} {name}" if status else name)


def _read_exception(error: BaseException, status: int | None) -> Outcome:
    status = status or _count(error, "status_code") or _count(field(error, "response"), "status_code")
    body = field(error, "body")
    failure = read_failure(body, status, type(error).__name__)
    return failure if _wording(body) else replace(failure, overflow=read_overflow(str(error), status))


def _wording(error: Any, depth: int = _DEEPEST_ERROR) -> str:
    """An error's own words, without any part of the request that it echoes."""
    if isinstance(error, str | int):
        return str(error)
    if isinstance(error, list):
        return _wording(error[0], depth - 1) if error and depth else ""
    values = ((key, field(error, key)) for key in _ERROR_KEYS if depth)
    return " ".join(f"{key}: {_wording(value, depth - 1)}" for key, value in values if value is not None)


def _count(holder: Any, *keys: str) -> int | None:
    return next((value for key in keys if type(value := field(holder, key)) is int and value >= 0), None)


def _json(value: Any) -> str:
    return compact(value) if isinstance(value, Mapping | list) else ""


def _chat_reply(message: Any) -> str:
    content = field(message, "content") or field(message, "refusal")
    calls = [field(call, "function") or field(call, "custom") for call in listed(message, "tool_calls")]
    named = [_named(call) for call in calls or [field(message, "function_call")] if call]
    return join_reply(content if isinstance(content, str) else _reply(list(listed(message, "content"))), named)


def _reply(parts: list[Any]) -> str:
    """The reply in Anthropic's blocks or in Responses items."""
    texts, calls = [], []
    for part in parts:
        kind = field(part, "type")
        if kind == "text":
            texts.append(str(field(part, "text") or ""))
        elif kind == "message":
            texts += (str(field(one, "text") or field(one, "refusal") or "") for one in listed(part, "content"))
        elif kind in ("tool_use", "function_call", "custom_tool_call"):
            calls.append(_named(part))
    return join_reply("".join(texts), calls)


def _named(call: Any) -> tuple[Any, Any]:
    return field(call, "name"), field(call, "arguments") or field(call, "input")
