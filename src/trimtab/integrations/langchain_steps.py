"""Hidden steps in LangChain: its messages as they are stored and joined, and its chunks as one stream."""

from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any, cast

from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, ToolMessage, messages_from_dict
from langchain_core.messages.ai import add_usage

from trimtab.engine.agent_tools import TOOL_NAMES
from trimtab.integrations.bridge import Item, Reading, Sent, jsonable, text_block
from trimtab.integrations.langchain_messages import read, write
from trimtab.integrations.steps import Steps
from trimtab.messages import Json
from trimtab.wire.base import field
from trimtab.wire.content import GAP

_CALL_LISTS = ("tool_calls", "invalid_tool_calls")
_RAW_CALLS = ("tool_calls", "function_call")
_OF_EVERY_CHUNK = ("model_provider", "output_version")  # They say how to read its blocks.


class LangChainSteps(Steps[BaseMessage]):
    def read(self, message: BaseMessage) -> Iterable[Reading]:
        return [read(message)]

    def dump(self, message: BaseMessage) -> Json:
        return cast(Json, jsonable(message.model_dump(exclude={"usage_metadata"})))

    def load(self, raw: Json) -> BaseMessage:
        return messages_from_dict([{"type": raw["type"], "data": raw}])[0]

    def unsigned(self, message: BaseMessage) -> BaseMessage:
        return _without(message, lambda block: block["type"] in ("thinking", "redacted_thinking"))

    def answers(self, results: list[tuple[Json, str]]) -> list[BaseMessage]:
        return [ToolMessage(text, tool_call_id=call["id"]) for call, text in results]

    def joined(self) -> BaseMessage:
        shown = [
            _without(reply, lambda b: b["type"] == "tool_use" and b["name"] in TOOL_NAMES) for reply in self.replies
        ]
        said = [reply.content for reply in shown if reply.content]
        texts = [content for content in said if isinstance(content, str)]
        blocks = [block for content in said for block in ([text_block(content)] if content in texts else content)]
        changes = {
            "content": GAP.join(texts) if texts == said else blocks,
            "additional_kwargs": _without_raw_calls(shown[-1]),
            "usage_metadata": _usage(self.replies),
        }
        return shown[-1].model_copy(update=changes)

    def with_calls_of(self, shown: BaseMessage, said: BaseMessage) -> BaseMessage:
        calls = {}
        for name in _CALL_LISTS:
            theirs = {call["id"]: call for call in getattr(shown, name, ())}
            calls[name] = [theirs.get(call["id"], call) for call in getattr(said, name)]
        return said.model_copy(update=calls)


class JoinedChunks:
    """Makes the chunks of several replies into those of one, without our calls."""

    def __init__(self) -> None:
        self._replies: list[BaseMessage] = []
        self._hidden: set[tuple[str, Any]] = set()
        self._first_index = self._next_index = 0
        self._has_text = self._needs_gap = False

    def passed(self, chunk: AIMessageChunk) -> AIMessageChunk | None:
        """Usage and metadata are held, since those of two replies would be run together."""
        content, calls = chunk.content, self._shown("calls", chunk.tool_call_chunks)
        if not isinstance(content, str):
            content = self._shown("content", content)
        elif content:
            content, self._has_text, self._needs_gap = GAP * self._needs_gap + content, True, False
        if not (content or calls or _without_raw_calls(chunk)):
            return None
        return AIMessageChunk(
            content=content,
            id=self._replies[0].id if self._replies else chunk.id,
            tool_call_chunks=calls,
            additional_kwargs=_without_raw_calls(chunk),
            response_metadata={key: value for key, value in chunk.response_metadata.items() if key in _OF_EVERY_CHUNK},
        )

    def ended(self, reply: BaseMessage) -> None:
        self._replies.append(reply)
        self._hidden, self._first_index, self._needs_gap = set(), self._next_index, self._has_text

    def closing(self) -> AIMessageChunk:
        return AIMessageChunk(
            content="",
            id=self._replies[0].id,
            response_metadata=self._replies[-1].response_metadata,
            usage_metadata=_usage(self._replies),
            chunk_position="last",
        )

    def _shown(self, kind: str, pieces: Iterable[Any]) -> list[Any]:
        """Pieces with one index are merged, and only the first of a call's has its name."""
        shown = []
        for piece in pieces:
            index = field(piece, "index") if isinstance(piece, dict) else None
            if field(piece, "name") in TOOL_NAMES or (kind, index) in self._hidden:
                self._hidden |= {(kind, index)} - {(kind, None)}
            elif isinstance(index, int):
                self._next_index = max(self._next_index, self._first_index + index + 1)
                shown.append({**piece, "index": self._first_index + index})
            else:
                shown.append({**piece, "index": f"{index}_{len(self._replies)}"} if index and self._replies else piece)
        return shown


def as_chunk(message: BaseMessage) -> AIMessageChunk:
    """A model that cannot stream gives its whole reply."""
    if isinstance(message, AIMessageChunk):
        return message
    return AIMessageChunk(**{name: value for name, value in message if name != "type"})


def _without(message: BaseMessage, is_dropped: Callable[[Json], bool]) -> BaseMessage:
    items = cast(list[Item], read(message).content) if isinstance(message, AIMessage) else []
    kept = [item for item in items if not is_dropped(item.block)]
    return message if len(kept) == len(items) else write(Sent(0, kept), [message])


def _without_raw_calls(message: BaseMessage) -> Json:
    return {key: value for key, value in message.additional_kwargs.items() if key not in _RAW_CALLS}


def _usage(replies: Iterable[BaseMessage]) -> Any:
    usages = [usage for reply in replies if (usage := field(reply, "usage_metadata"))]
    return reduce(add_usage, usages) if usages else None
