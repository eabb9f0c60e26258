"""Hidden steps in Pydantic AI: its messages as they are stored and joined, and its events as one stream."""

from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import reduce
from operator import add
from typing import Any, cast

from pydantic_ai.messages import (
    FinalResultEvent,
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    ModelResponseStreamEvent,
    PartDeltaEvent,
    PartEndEvent,
    PartStartEvent,
    ThinkingPart,
    ToolCallPart,
    ToolReturnPart,
)
from pydantic_ai.models import StreamedResponse
from pydantic_ai.usage import RequestUsage

from trimtab.engine.agent_tools import TOOL_NAMES
from trimtab.integrations.bridge import Reading
from trimtab.integrations.pydantic_ai_messages import read
from trimtab.integrations.steps import Steps
from trimtab.messages import Json

_NOT_FOR_THE_MODEL = {"timestamp", "request_timestamp", "duration", "usage", "failed_attempts"}


class PydanticSteps(Steps[ModelMessage]):
    def read(self, message: ModelMessage) -> Iterable[Reading]:
        return (piece.reading for piece in read([message]))

    def dump(self, message: ModelMessage) -> Json:
        [raw] = ModelMessagesTypeAdapter.dump_python([message], mode="json", exclude={0: _NOT_FOR_THE_MODEL})
        for part in raw["parts"]:
            part.pop("timestamp", None)
            part["type"] = part["part_kind"]  # Redaction spares the ids and signatures of what has a type.
        return cast(Json, raw)

    def load(self, raw: Json) -> ModelMessage:
        return ModelMessagesTypeAdapter.validate_python([raw])[0]

    def unsigned(self, message: ModelMessage) -> ModelMessage:
        if isinstance(message, ModelRequest):
            return message
        return replace(message, parts=[part for part in message.parts if not isinstance(part, ThinkingPart)])

    def answers(self, results: list[tuple[Json, str]]) -> list[ModelMessage]:
        return [ModelRequest([ToolReturnPart(call["name"], text, call["id"]) for call, text in results])]

    def joined(self) -> ModelMessage:
        return _joined(cast(list[ModelResponse], self.replies))

    def with_calls_of(self, shown: ModelMessage, said: ModelMessage) -> ModelMessage:
        assert isinstance(shown, ModelResponse) and isinstance(said, ModelResponse)
        theirs = {call.tool_call_id: call for call in shown.tool_calls}
        parts = [theirs.get(part.tool_call_id, part) if isinstance(part, ToolCallPart) else part for part in said.parts]
        return replace(said, parts=parts)


@dataclass
class JoinedStream(StreamedResponse):
    """The streams of several replies as one, without our calls."""

    current: StreamedResponse
    following: Callable[[ModelResponse], Awaitable[StreamedResponse | None]]
    """Takes a whole reply, and opens the next stream if there is to be one."""
    _earlier: list[ModelResponse] = field(default_factory=list, init=False)
    _events: AsyncGenerator[ModelResponseStreamEvent] | None = field(default=None, init=False)

    def __aiter__(self) -> AsyncIterator[ModelResponseStreamEvent]:
        """Each stream has the events that the base class would add."""
        self._events = self._events or self._get_event_iterator()
        return self._events

    async def _get_event_iterator(self) -> AsyncGenerator[ModelResponseStreamEvent]:
        shown, kind = 0, None
        while True:
            places: dict[int, int | None] = {}
            async for event in self.current:
                if isinstance(event, PartStartEvent) and event.index not in places:
                    places[event.index] = None if _is_ours(event.part) else shown
                    if not _is_ours(event.part):
                        event, shown, kind = replace(event, previous_part_kind=kind), shown + 1, event.part.part_kind
                if isinstance(event, PartStartEvent | PartDeltaEvent | PartEndEvent):
                    if (place := places.get(event.index)) is not None:
                        yield replace(event, index=place)
                elif not (isinstance(event, FinalResultEvent) and self.final_result_event):
                    self.final_result_event = event if isinstance(event, FinalResultEvent) else self.final_result_event
                    yield event
            reply = self.current.get()
            if self.current.cancelled or (stream := await self.following(reply)) is None:
                return
            self._earlier.append(reply)
            self.current = stream

    def get(self) -> ModelResponse:
        return _joined([*self._earlier, self.current.get()])

    async def close_stream(self) -> None:
        await self.current.cancel()

    async def aclose(self) -> None:
        if self._events:
            await self._events.aclose()

    @property
    def usage(self) -> RequestUsage:
        return reduce(add, [*(reply.usage for reply in self._earlier), self.current.usage])

    @property
    def model_name(self) -> str:
        return self.current.model_name

    @property
    def provider_name(self) -> str | None:
        return self.current.provider_name

    @property
    def provider_url(self) -> str | None:
        return self.current.provider_url

    @property
    def timestamp(self) -> datetime:
        return self.current.timestamp


def _is_ours(part: Any) -> bool:
    return isinstance(part, ToolCallPart) and part.tool_name in TOOL_NAMES


def _joined(replies: Sequence[ModelResponse]) -> ModelResponse:
    parts = [part for reply in replies for part in reply.parts if not _is_ours(part)]
    return replace(replies[-1], parts=parts, usage=reduce(add, [reply.usage for reply in replies]))
