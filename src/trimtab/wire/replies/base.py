"""What a format's reply must provide."""

import io
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from trimtab.jsonio import compact
from trimtab.messages import Outcome, Overflow
from trimtab.wire.failures import read_failure

MAX_REPLY_CHARS = 2_000_000
"""Several times what any model may write. The rest of a longer reply is not kept."""
_WINDOW_FULL = "model_context_window_exceeded"
_LENGTH_STOPS = ("length", "model_length", "max_tokens", "max_output_tokens", _WINDOW_FULL)


@dataclass(slots=True)
class _ToolCall:
    name: str
    pieces: io.StringIO
    opened_with: Any
    """The arguments, unless pieces follow."""


class Reply(ABC):
    """One reply, built up by `read_whole` or by `read_event`. Both take JSON or SDK objects, and never raise."""

    def __init__(self) -> None:
        self.text = io.StringIO()
        self.calls: dict[str, _ToolCall] = {}
        """The tool calls, by their place in the reply."""
        self.calls_a_tool = False
        """True even where the call has no name, and so is not in `calls`."""
        self.usage = Outcome()
        self.stop: Any = None
        """Why the model stopped, in the provider's word."""
        self.ended = False
        """The stream's last event has come."""
        self.failure: Outcome | None = None
        self._room = MAX_REPLY_CHARS

    @staticmethod
    @abstractmethod
    def owns_whole(response: Any) -> bool:
        """Whether a whole reply has this format's shape."""

    @staticmethod
    @abstractmethod
    def owns_event(event: Any) -> bool:
        """Whether an event has this format's shape."""

    @staticmethod
    def is_preamble(event: Any) -> bool:
        """Whether an event says nothing yet, so that a refusal may still follow it."""
        return False

    @abstractmethod
    def read_whole(self, response: Any) -> None: ...

    @abstractmethod
    def read_event(self, event: Any) -> None: ...

    def outcome(self) -> Outcome:
        calls = [(call.name, call.pieces.getvalue() or call.opened_with) for call in self.calls.values()]
        outcome = finish(self.usage, join_reply(self.text.getvalue(), calls), self.stop)
        return with_failure(replace(outcome, has_calls=True) if calls else outcome, self.failure)

    def add_text(self, piece: Any) -> None:
        self._write(self.text, piece)

    def open_call(self, place: Any, name: Any, arguments: Any = "") -> None:
        self.calls_a_tool = True
        if name and self._room > 0 and str(place) not in self.calls:
            self._room -= len(str(name))
            self.calls[str(place)] = _ToolCall(str(name), io.StringIO(), arguments)

    def extend_call(self, place: Any, piece: Any) -> None:
        if call := self.calls.get(str(place)):
            self._write(call.pieces, piece)

    def fail(self, error: Any) -> None:
        """Note an error, if there is one. The first is the cause of any others."""
        if error and not self.failure:
            self.failure = read_failure(error, None)

    def _write(self, target: io.StringIO, piece: Any) -> None:
        if isinstance(piece, str) and self._room > 0:
            self._room -= target.write(piece[: self._room])


def finish(usage: Outcome, reply: str, stop: Any) -> Outcome:
    """The outcome of a call that was accepted. A full window is a refusal only if it left room for no reply."""
    overflow = Overflow(input_tokens=usage.input_tokens) if stop == _WINDOW_FULL and not reply else None
    return replace(usage, reply=reply, truncated=stop in _LENGTH_STOPS, overflow=overflow)


def with_failure(seen: Outcome, failure: Outcome | None) -> Outcome:
    return replace(seen, overflow=seen.overflow or failure.overflow, error=failure.error) if failure else seen


def join_reply(text: str, calls: list[tuple[Any, Any]]) -> str:
    """The text, then each tool call as `name(arguments)`."""
    shown = (f"{name}({given if isinstance(given, str) else _json(given)})" for name, given in calls)
    return "\n".join(filter(None, (text, *shown)))


def _json(value: Any) -> str:
    return compact(value) if isinstance(value, Mapping | list) else ""
