"""Counting what a summariser is sent and what it writes, so that the bill can include it."""

import inspect
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from trimtab.intake.counting import load_tokenizer, value_tokens
from trimtab.llm.endpoint import DEFAULT_WINDOW, Endpoint

Ask = Callable[[str], str | Awaitable[str]]


class Meter:
    def __init__(self) -> None:
        self._count = load_tokenizer(None)
        # Parts of one summary are written by several threads, and appending needs no lock.
        self._sizes: list[int] = []

    @property
    def tokens(self) -> int:
        return sum(self._sizes)

    def add(self, text: Any) -> Any:
        self._sizes.append(value_tokens(text, self._count) if isinstance(text, str | list) else 0)
        return text

    def around(self, source: Ask | Endpoint) -> Ask | Endpoint:
        if isinstance(source, Endpoint):
            return _MeteredEndpoint(**asdict(source), meter=self)
        return _MeteredFunction(source, self, getattr(source, "window", DEFAULT_WINDOW))


@dataclass(frozen=True)
class _MeteredEndpoint(Endpoint):
    meter: Meter = field(default_factory=Meter)

    def complete(
        self, messages_or_prompt: str | Sequence[Mapping[str, Any]], *, max_tokens: int, timeout: float
    ) -> str:
        reply = super().complete(self.meter.add(messages_or_prompt), max_tokens=max_tokens, timeout=timeout)
        return str(self.meter.add(reply))


@dataclass(frozen=True)
class _MeteredFunction:
    ask: Ask
    meter: Meter
    window: int

    def __call__(self, prompt: str) -> Any:
        reply = self.ask(self.meter.add(prompt))
        return self._awaited(reply) if inspect.isawaitable(reply) else self.meter.add(reply)

    async def _awaited(self, reply: Awaitable[str]) -> Any:
        return self.meter.add(await reply)
