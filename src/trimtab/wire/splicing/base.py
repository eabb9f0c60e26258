"""What a format's splice must provide."""

import json
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

from trimtab.messages import Json
from trimtab.wire.base import field, listed
from trimtab.wire.content import CACHE_MARKERS, blocks_of
from trimtab.wire.thinking import THINKING_TYPES

# The fields whose text arrives in pieces. Any other, such as an id or a type, is repeated whole if at all.
_IN_PIECES = frozenset(
    {"content", "text", "refusal", "arguments", "input", "partial_json"}
    | {"thinking", "reasoning", "reasoning_content", "summary"}
)


class Splice(ABC):
    """Takes each reply, whole or event by event, and gives what the client may see of them."""

    previous_key = ""
    """The field by which a request goes on from a reply that the provider keeps."""
    sums_usage = True
    """False gives the last reply's alone, for a client that takes it for the size of its context."""

    def __init__(self, request: Json, hidden: Collection[str]) -> None:
        """`request` is the client's own, and `hidden` names the tools whose calls it never sees."""
        self.request, self.hidden = request, hidden
        self.replies: list[Json] = []
        """Those that are over, each as a whole body."""

    @staticmethod
    def can_serve(request: Json) -> bool:
        """Whether the answer to this request is one reply, to which tools can be added."""
        return True

    @abstractmethod
    def passed(self, event: Json) -> list[Json]:
        """The events to send now for this one. Those that end a reply are held."""

    @abstractmethod
    def streamed(self) -> Json | None:
        """The reply that the events since the last one make, or None if it failed or was cut off."""

    @abstractmethod
    def closing(self) -> list[Json]:
        """The events that end the stream."""

    @abstractmethod
    def messages(self, reply: Json) -> list[Json]:
        """A whole reply as it stands in a history."""

    @abstractmethod
    def joined(self) -> Json:
        """All the replies as one body."""

    def done(self) -> None:  # noqa: B027
        """The stream has said `[DONE]`."""

    def stored_ids(self) -> tuple[str, str] | None:
        """Where the provider keeps replies: the id that the client gets, and that of the last reply."""
        return None

    def _sendable(self, function: Any) -> Any:
        """Local servers refuse a history with arguments that are no object, and the client cannot take ours out."""
        if field(function, "name") not in self.hidden:
            return function
        with suppress(ValueError, TypeError, RecursionError):
            given = function.get("arguments")
            if isinstance(given, dict) or isinstance(json.loads(given), dict):
                return function
        return {**function, "arguments": "{}"}

    def together(self, answers: list[Json]) -> list[Json]:
        """The messages that each answer one call of a reply, as they stand in a history."""
        return answers

    def failure(self, error: Json) -> Json:
        """The event that reports an error object."""
        return {"type": "error", "error": error}

    def usage(self) -> Any:
        return summed([reply.get("usage") for reply in self.replies[0 if self.sums_usage else -1 :]])


def with_markers_of(shown: Sequence[Json], message: Json) -> Json:
    """The message, ending in the cache marker that the client put on its own copy of the reply."""
    blocks = [block for raw in shown for block in listed(raw, "content")]
    markers = {key: block[key] for block in blocks for key in CACHE_MARKERS if field(block, key)}
    content = blocks_of(message.get("content")) if markers else []
    if not content or content[-1].get("type") in THINKING_TYPES:
        return message
    return {**message, "content": [*content[:-1], content[-1] | markers]}


def summed(values: Sequence[Any]) -> Any:
    """Numbers added and lists joined, at any depth. Of anything else, the last."""
    known = [value for value in values if value is not None]
    kinds = set(map(type, known))
    if kinds == {dict}:
        return {key: summed([value.get(key) for value in known]) for key in _keys(known)}
    if kinds == {list}:
        return [item for value in known for item in value]
    return None if not known else sum(known) if kinds <= {int, float} else known[-1]


def folded(deltas: Sequence[Json]) -> Json:
    """The object that a stream sent in these pieces."""
    return {key: _folded(key, [delta[key] for delta in deltas if delta.get(key) is not None]) for key in _keys(deltas)}


def _folded(key: str, values: list[Any]) -> Any:
    kinds = set(map(type, values))
    if kinds == {dict}:
        return folded(values)
    if kinds == {str} and key in _IN_PIECES:
        return "".join(values)
    if kinds == {list}:
        parts: dict[Any, list[Any]] = {}
        for at, item in enumerate(summed(values)):
            is_piece = isinstance(item, dict) and "index" in item
            parts.setdefault((item["index"], item.get("format") and item.get("type")) if is_piece else at, []).append(
                item
            )
        return [_folded("", pieces) for pieces in parts.values()]
    return next(filter(None, reversed(values)), values[-1] if values else None)


def _keys(objects: Sequence[Json]) -> list[str]:
    return list(dict.fromkeys(key for one in objects for key in one))
