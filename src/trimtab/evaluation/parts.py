"""A request as the list of parts that a model reads, each read and counted once."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from trimtab.intake.counting import PER_REQUEST, Count, load_tokenizer, message_tokens, value_tokens
from trimtab.jsonio import canonical, compact, mend
from trimtab.messages import Json, Message
from trimtab.text.terms import CJK
from trimtab.wire.base import Wire

_ESCAPE = re.compile(r'\\(?:u([0-9a-fA-F]{4})|[nrt]|(["/\\]))')
_WORD = re.compile(rf"[{CJK}]|[^\W{CJK}]+")


def flat(text: str) -> str:
    """The form in which texts are compared: JSON escapes undone, and each run of white space one space."""
    if "\\" in text:
        text = mend(_ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else found[2] or " ", text))
    return " ".join(text.split())


def words_in(text: str) -> list[str]:
    """Each CJK character counts as a word."""
    return _WORD.findall(text)


def runs_in(words: Sequence[str]) -> frozenset[int]:
    """Every three words in a row, hashed."""
    return frozenset(map(hash, zip(words, words[1:], words[2:], strict=False)))


@dataclass(eq=False)
class Part:
    """One message, or the tools and prompt fields together. A reader gives equal content the same Part."""

    message: Message
    tokens: int

    @cached_property
    def text(self) -> str:
        said = self.message
        calls = (f"{call.name} {call.arguments}" for call in said.calls)
        return flat(" ".join((*(result.text for result in said.results), *said.fixed, said.text, *calls)))

    @cached_property
    def marks(self) -> tuple[frozenset[str], frozenset[int]]:
        """Its distinct words, and its distinct runs of three."""
        words = words_in(self.text)
        return frozenset(words), runs_in(words)


class Reader:
    """Reads the requests of one conversation."""

    def __init__(self, wire: Wire, count: Count | None = None) -> None:
        self.wire = wire
        counter = count or load_tokenizer(None)
        self.count: Count = lambda text: counter(mend(text))
        self._by_content: dict[str, Part] = {}
        self._by_object: dict[int, Part] = {}
        self._alive: list[Json] = []
        self._last_head: tuple[Any, Part] | None = None

    def hold(self, raw: Json) -> Part:
        """As `part`, but cached by identity. The message must not be changed afterwards."""
        if id(raw) not in self._by_object:
            self._by_object[id(raw)] = self.part(raw)
            self._alive.append(raw)
        return self._by_object[id(raw)]

    def part(self, raw: Json) -> Part:
        if known := self._by_object.get(id(raw)):
            return known
        message = self.wire.read(raw)
        key = canonical(self.wire.identity(raw))
        if key not in self._by_content:
            self._by_content[key] = Part(message, message_tokens(message, self.count))
        return self._by_content[key]

    def head(self, body: Mapping[str, Any]) -> Part:
        """What the model reads before the messages: the tools, and a system prompt that has its own field."""
        values = [value for value in (body.get("tools"), *self.wire.prompt_texts(body)) if value]
        if self._last_head is None or self._last_head[0] != values:
            prompt = "\n".join(value for value in values if isinstance(value, str))
            schemas = tuple(compact(value) for value in values if not isinstance(value, str))
            tokens = PER_REQUEST + sum(value_tokens(value, self.count) for value in values)
            part = Part(Message("system", prompt, fixed=schemas), tokens)
            self._last_head = values, self._by_content.setdefault(compact(values), part)
        return self._last_head[1]

    def parts(self, body: Mapping[str, Any]) -> list[Part]:
        """The head, then each message."""
        held = self._by_object.get
        return [self.head(body), *[held(id(raw)) or self.part(raw) for raw in self.wire.messages_of(body)]]


class Trail:
    """Reads a run of requests. Where one extends the last, only its new messages cost work."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._messages: list[Json] = []
        self._parts: list[Part] = []

    def parts(self, body: Mapping[str, Any]) -> list[Part]:
        messages = self._reader.wire.messages_of(body)
        if self._messages and messages[: len(self._messages)] == self._messages:
            new = map(self._reader.part, messages[len(self._messages) :])
            self._parts = [self._reader.head(body), *self._parts[1:], *new]
        else:
            self._parts = self._reader.parts(body)
        self._messages = list(messages)
        return self._parts


def size_of(parts: Sequence[Part]) -> int:
    return sum([part.tokens for part in parts])


def shared_length(one: Sequence[Part], other: Sequence[Part]) -> int:
    """How many parts two requests open with in common."""
    shortest = min(len(one), len(other))
    if one[:shortest] == other[:shortest]:
        return shortest
    return next((at for at in range(shortest) if one[at] is not other[at]), shortest)


def step_starts(messages: Sequence[Message]) -> Iterator[int]:
    """Where a history can be cut without parting a call from its result or its reasoning."""
    for at, message in enumerate(messages):
        continues = at and message.role == messages[at - 1].role == "assistant"
        if not at or not (continues or message.role == "tool" or message.glued):
            yield at
