"""Served tools for the frameworks that have messages of their own. Steps are stored in the framework's own form."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Generic, TypeVar

from trimtab.context import CallOptions, Context
from trimtab.engine.agent_tools import TOOL_NAMES
from trimtab.engine.conversation import Fitted
from trimtab.integrations.bridge import WIRE, Reading, message_of
from trimtab.messages import Json
from trimtab.serving import MAX_STEPS, answer
from trimtab.wire import wire_named
from trimtab.wire.thinking import THINKING_UNBOUND

M = TypeVar("M")
logger = logging.getLogger("trimtab")


class Steps(ABC, Generic[M]):
    """The calls to a model on the way to one reply. `M` is the framework's message. It blocks."""

    def __init__(self, context: Context, options: CallOptions, messages: Sequence[M], fields: Json) -> None:
        """`fields` are the request's others, in the format of the bridge."""
        self.replies: list[M] = []
        self._stored: list[Json] = []
        self._first: Fitted | None = None
        readings = [(at, reading) for at, message in enumerate(messages) for reading in self.read(message)]
        body = {key: value for key, value in fields.items() if value}
        request = wire_named(WIRE).parse({**body, "messages": [message_of(reading) for _, reading in readings]})
        self._history = context.client_history(request, options)
        self._history.unsign = lambda raw: self.dump(self.unsigned(self.load(raw)))
        self.messages: list[M] = []
        """The history with its earlier steps put back, and then this reply's."""
        done = 0
        for place, _, kept in self._history.replies_with_steps():
            at = readings[len(request.lead) + place][0]
            whole = list(map(self.load, self._history.whole(kept, [self.dump(messages[at])])))
            last = len(kept["steps"])
            whole[last] = self.with_calls_of(messages[at], whole[last])
            self.messages += [*messages[done:at], *whole]
            done = at + 1
        self.messages += messages[done:]

    @property
    def number(self) -> int:
        """Of the next call, from 1."""
        return len(self.replies) + 1

    def took(self, reply: M, fitted: Fitted, *, is_cut: bool, is_paused: bool = False) -> M | None:
        """Answer our calls. The result is the reply for the caller, or None if the model is to be called again."""
        self._first = self._first or fitted
        self.replies.append(reply)
        calls = list(self._calls(reply))
        ours = [call for call in calls if call["name"] in TOOL_NAMES]
        if not (ours or is_paused or self._stored):
            return reply
        answers = self.answers([(call, self._answer(fitted, call)) for call in ours]) if ours else []
        step = list(map(self.dump, [reply, *answers]))
        if (ours or is_paused) and len(ours) == len(calls) and len(self.replies) <= MAX_STEPS + 1 and not is_cut:
            self._stored += (safe := self._history.safe(step))
            self.messages += map(self.load, safe)
            return None
        shown = self.joined()
        try:
            readings = list(map(message_of, self.read(shown)))
            self._history.keep(fitted.conversation.id, readings, self._stored, step, self._first.exposure())
        except Exception:  # The reply has been paid for.
            logger.exception("Hidden steps were not stored")
        return shown

    def refused_thinking(self, error: Exception) -> bool:
        """Thinking is void where the steps before it were erased. If that is the error, it is taken out."""
        if is_void := bool(THINKING_UNBOUND.search(str(error).encode(errors="replace"))):
            self.messages = list(map(self.unsigned, self.messages))
        return is_void

    def _calls(self, message: M) -> Iterator[Json]:
        for reading in self.read(message):
            items = () if isinstance(reading.content, str) else reading.content
            yield from (item.block for item in items if item.block["type"] == "tool_use")

    def _answer(self, fitted: Fitted, call: Json) -> str:
        return answer(fitted, call["name"], call["input"], len(self.replies))

    @abstractmethod
    def read(self, message: M) -> Iterable[Reading]: ...

    @abstractmethod
    def dump(self, message: M) -> Json:
        """All that its provider needs of it."""

    @abstractmethod
    def load(self, raw: Json) -> M: ...

    @abstractmethod
    def unsigned(self, message: M) -> M:
        """Without its signed thinking."""

    @abstractmethod
    def answers(self, results: list[tuple[Json, str]]) -> list[M]:
        """For these `tool_use` blocks."""

    @abstractmethod
    def joined(self) -> M:
        """All the replies as one, without our calls."""

    @abstractmethod
    def with_calls_of(self, shown: M, said: M) -> M:
        """The caller's own calls come from its copy of a reply, since it may have edited them."""
