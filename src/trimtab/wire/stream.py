"""The outcome of a streamed reply in any of the formats, from its bytes or its events."""

import io
import json
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from trimtab.messages import Json, Outcome
from trimtab.wire.base import field, listed
from trimtab.wire.outcome import finish, join_reply, read_failure, read_outcome, read_usage

MAX_EVENT_BYTES = 16 * 1024 * 1024
"""A larger event is skipped."""
MAX_REPLY_CHARS = 2_000_000
"""The rest of a longer reply is not kept."""
_BATCH_BYTES = 32 * 1024
_USAGE_KEYS = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "iterations")
_LAST_RESPONSE_EVENTS = ("response.completed", "response.incomplete", "response.failed")
_ARGUMENT_EVENTS = ("response.function_call_arguments.delta", "response.custom_tool_call_input.delta")


@dataclass(slots=True)
class _PartialCall:
    name: str
    arguments: io.StringIO
    default: Any = ""


class StreamReader:
    """Watches one stream. Nothing that a server sends makes it raise."""

    def __init__(self) -> None:
        self._unread = bytearray()
        self._data = bytearray()
        self._text = io.StringIO()
        self._room = MAX_REPLY_CHARS
        self._calls: dict[str, _PartialCall] = {}
        self._usage = Outcome()
        self._running_usage: Json = {}
        self._stop: Any = None
        self._ended = False
        self._final: Outcome | None = None
        self._failure: Outcome | None = None

    def feed_bytes(self, chunk: bytes) -> None:
        """Take server-sent events, split anywhere. They are parsed in batches, so most calls only append."""
        in_long_line = len(self._unread) >= _BATCH_BYTES and b"\n" not in chunk
        self._unread += chunk
        if len(self._unread) >= _BATCH_BYTES and not in_long_line:
            self._read_whole_lines()
        if len(self._unread) + len(self._data) > MAX_EVENT_BYTES:
            self._unread.clear()
            self._data.clear()

    def feed_for_text(self, chunk: bytes) -> str:
        """Like `feed_bytes`, but parsed at once. The result is what this chunk added to the reply's text."""
        start = self._text.tell()
        self.feed_bytes(chunk)
        if b"\n" in chunk:
            self._read_whole_lines()
        self._text.seek(start)
        return self._text.read()

    def feed_event(self, event: Any) -> None:
        """Take one parsed event: a dict or an SDK's object."""
        kind = field(event, "type")
        if kind == "error" or field(event, "error") or field(event, "object") == "error":
            self._failure = self._failure or read_failure(field(event, "error") or event, None)
        elif not isinstance(kind, str):
            self._read_chat(event)
        elif kind == "chunk":
            self._read_chat(field(event, "chunk"))
        elif kind.startswith("response."):
            self._read_responses(kind, event)
        else:
            self._read_anthropic(kind, event)

    def outcome(self) -> Outcome:
        """What the stream said. Call it once the stream is over: one that stopped early is an error."""
        rest, self._unread = bytes(self._unread), bytearray()
        if rest.lstrip().startswith((b"{", b"[")):
            self._final = read_outcome(rest)  # The server answered without streaming.
        else:
            self._read_lines(rest + b"\n\n")
        calls = [(call.name, call.arguments.getvalue() or call.default) for call in self._calls.values()]
        seen = finish(self._usage, join_reply(self._text.getvalue(), calls), self._stop)
        if self._final:
            seen = replace(self._final, reply=self._final.reply or seen.reply)
        if self._failure:
            return replace(seen, overflow=seen.overflow or self._failure.overflow, error=self._failure.error)
        return seen if self._final or self._ended or self._stop else replace(seen, error="incomplete_stream")

    def _read_whole_lines(self) -> None:
        end = self._unread.rfind(b"\n") + 1
        self._read_lines(bytes(self._unread[:end]))
        del self._unread[:end]

    def _read_lines(self, lines: bytes) -> None:
        for line in lines.splitlines():
            if line.startswith(b"data:"):
                self._data += line[5:]
            elif line.startswith(b"error:"):  # Older llama.cpp builds.
                self._failure = self._failure or read_outcome(b'{"error":%b}' % line[6:])
            elif not line and self._data:
                data, self._data = self._data.decode(errors="replace"), bytearray()
                self._ended = self._ended or data.strip() == "[DONE]"
                with suppress(ValueError, RecursionError):
                    self.feed_event(json.loads(data))

    def _write(self, target: io.StringIO, piece: Any) -> None:
        if isinstance(piece, str) and self._room > 0:
            self._room -= target.write(piece[: self._room])

    def _open_call(self, index: Any, name: Any, default: Any = "") -> None:
        if name and self._room > 0 and str(index) not in self._calls:
            self._room -= len(str(name))
            self._calls[str(index)] = _PartialCall(str(name), io.StringIO(), default)

    def _extend_call(self, index: Any, piece: Any) -> None:
        if call := self._calls.get(str(index)):
            self._write(call.arguments, piece)

    def _read_chat(self, chunk: Any) -> None:
        if field(chunk, "usage"):
            self._usage = read_usage(chunk)
        for choice in listed(chunk, "choices"):
            if field(choice, "index"):
                continue
            if error := field(choice, "error"):
                self._failure = self._failure or read_failure(error, None)
            delta = field(choice, "delta")
            self._stop = field(choice, "finish_reason") or self._stop
            self._write(self._text, field(delta, "content") or field(delta, "refusal"))
            for call in listed(delta, "tool_calls"):
                index, inner = field(call, "index"), field(call, "function") or field(call, "custom")
                index = field(call, "id") if index is None else index
                self._open_call(index, field(inner, "name"))
                self._extend_call(index, field(inner, "arguments") or field(inner, "input"))

    def _read_responses(self, kind: str, event: Any) -> None:
        if kind == "response.output_text.delta":
            self._write(self._text, field(event, "delta"))
        elif kind in _ARGUMENT_EVENTS:
            self._extend_call(field(event, "output_index"), field(event, "delta"))
        elif kind == "response.output_item.added" and field(item := field(event, "item"), "call_id"):
            self._open_call(field(event, "output_index"), field(item, "name"))
        elif kind in _LAST_RESPONSE_EVENTS:
            final = read_outcome(field(event, "response"))
            self._final = replace(final, error=final.error or "failed") if kind == "response.failed" else final

    def _read_anthropic(self, kind: str, event: Any) -> None:
        delta = field(event, "delta")
        if kind == "content_block_delta":
            self._write(self._text, field(delta, "text"))
            self._extend_call(field(event, "index"), field(delta, "partial_json"))
        elif kind == "content_block_start":
            block = field(event, "content_block")
            self._write(self._text, field(block, "text"))
            if field(block, "type") == "tool_use":
                self._open_call(field(event, "index"), field(block, "name"), field(block, "input"))
        elif kind in ("message_start", "message_delta"):
            # Later figures are cumulative and replace earlier ones; a missing or zero one replaces nothing.
            usage = field(field(event, "message") or event, "usage")
            for key in _USAGE_KEYS:
                self._running_usage[key] = field(usage, key) or self._running_usage.get(key, field(usage, key))
            self._usage = read_usage(self._running_usage)
            self._stop = field(delta, "stop_reason") or self._stop
        elif kind == "message_stop":
            self._ended = True
