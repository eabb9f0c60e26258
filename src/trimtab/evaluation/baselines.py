"""The ways of managing a context that can be compared: three plain baselines, and any Trimtab policy."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import ClassVar, Self

from trimtab.context import Context
from trimtab.errors import ConfigError
from trimtab.evaluation.cases import ModelCall
from trimtab.evaluation.parts import Reader, step_starts
from trimtab.intake.counting import BUNDLED
from trimtab.llm.summarizer import SummarizerSource
from trimtab.messages import Json, Patch
from trimtab.policy import PRESETS, Policy, PolicySource, Prices
from trimtab.wire.base import Wire

LOW_WATER = 0.6
"""A cut leaves this share of the room in use, so that many calls pass before the next one breaks the cache."""
UNMASKED_RESULTS = 3
"""The newest results, which the step in hand is likely to be using."""
MASK = "[old result removed]"
_SHORTEST_CLIP = 40
"""Clipping a shorter text would save less than its marker adds."""
# Where a transcript holds no times, a steady clock makes replays agree, and lets a policy's intervals pass.
_START, _SECONDS_A_CALL = 1_750_000_000, 30


class Manager:
    """Manages one conversation. This base class is the `full` baseline: it sends everything."""

    stateless: ClassVar[bool] = False
    """What it sends depends on that call's history alone, so calls that are not measured can be skipped."""
    overhead = 0.0
    """Seconds that `fit` has spent so far on work that is not the strategy's own, such as converting formats."""
    now: float = _START
    """The time of the call that is being fitted."""

    def __init__(self, wire: Wire, window: int) -> None:
        self.wire, self.window = wire, window
        """`window` is the tokens of input that a request may take."""

    def fit(self, body: Json, *, aside: bool = False) -> Json:
        """The request to send. Each body's history extends that of the last body that was not an `aside`."""
        return body

    def fit_call(self, call: ModelCall) -> Json:
        self.now = call.time or self.now + _SECONDS_A_CALL
        return self.fit(call.body, aside=call.probe is not None)

    @property
    def summarizer_tokens(self) -> int:
        """Sent to and received from a summariser so far."""
        return 0

    def close(self) -> None:
        """Release what it holds."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class KeepLast(Manager):
    """When the window is full, drops the oldest steps down to a low-water mark, so that the prefix holds a while."""

    keeps_opening: ClassVar[bool] = False

    def __init__(self, wire: Wire, window: int) -> None:
        super().__init__(wire, window)
        self.reader = Reader(wire)
        self._view: list[Json] = []
        self._seen = self._tokens = 0

    def fit(self, body: Json, *, aside: bool = False) -> Json:
        request = self.wire.parse(body)
        room = self.window - self.reader.head(body).tokens - self.size(request.lead)
        new = request.history[self._seen :]
        view, tokens = self._view + new, self._tokens + self.size(new)
        if tokens > room:
            view = self.shrink(view, room)
            tokens = self.size(view)
        if not aside:
            self._view, self._tokens, self._seen = view, tokens, len(request.history)
        return self.wire.build(body, request.lead + view)

    def size(self, messages: Sequence[Json]) -> int:
        return sum(self.reader.hold(raw).tokens for raw in messages)

    def shrink(self, view: list[Json], room: int) -> list[Json]:
        return self.cut(view, int(room * LOW_WATER), room)

    def cut(self, view: list[Json], target: int, room: int) -> list[Json]:
        """The newest steps that fit `target`, after their user message. A step too big is clipped to `room`."""
        said = [self.reader.hold(raw).message for raw in view]
        bounds = [*step_starts(said), len(view)]
        steps = [view[start:end] for start, end in pairwise(bounds)]
        asked = [at for at, start in enumerate(bounds[:-1]) if said[start].role == "user"]
        opening = asked[:1] if self.keeps_opening else []
        kept: list[int] = []
        tail = 0
        for at in reversed(range(len(steps))):
            while asked and asked[-1] > at:
                asked.pop()
            tail += self.size(steps[at])
            earlier = sorted({place for place in (*opening, *asked[-1:]) if place < at})
            if kept and tail + sum(self.size(steps[place]) for place in earlier) > target:
                break
            kept = [*earlier, at]
        chosen = [*(steps[at] for at in kept[:-1]), *steps[kept[-1] :]] if kept else []
        return self._clipped([raw for step in chosen for raw in step], room)

    def _clipped(self, view: list[Json], room: int) -> list[Json]:
        """Takes the middle out of the longest text until the view fits."""
        while self.size(view) > room:
            texts = [
                (text, at, index)
                for at, message in enumerate(self.reader.hold(raw).message for raw in view)
                for index, text in enumerate((message.text, *(result.text for result in message.results)), -1)
            ]
            text, at, index = max(texts, key=lambda found: len(found[0]), default=("", 0, 0))
            if len(text) < _SHORTEST_CLIP:
                break
            edge = len(text) * 3 // 8  # Each round takes a quarter, so little more goes than must.
            short = f"{text[:edge]}\n[…]\n{text[-edge:]}"
            patched = self.wire.patch(view[at], Patch(text=short) if index < 0 else Patch(results={index: short}))
            if patched is None or patched == view[at]:
                break
            view[at] = patched
        return view


class Mask(KeepLast):
    """When the window is full, blanks all but the newest tool results, and then does as keep-last does."""

    def shrink(self, view: list[Json], room: int) -> list[Json]:
        answers = [(at, results) for at, raw in enumerate(view) if (results := self.reader.hold(raw).message.results)]
        for at, results in answers[:-UNMASKED_RESULTS]:
            if masks := {i: MASK for i, result in enumerate(results) if result.editable and result.text != MASK}:
                view[at] = self.wire.patch(view[at], Patch(results=masks)) or view[at]
        return super().shrink(view, room)


class Engine(Manager):
    """Trimtab, with the same room for input as the baselines have."""

    def __init__(self, wire: Wire, window: int, policy: Policy, summarizer: SummarizerSource | None = None) -> None:
        super().__init__(wire, window)
        self._summarizer_tokens = 0
        self.context = Context(
            window,
            output_reserve=0,
            watermark=1.0,
            # Naming the tokenizer switches off the allowance for a model's own, which the baselines do not make.
            tokenizer=BUNDLED[0],
            policy=policy,
            summarizer=summarizer,
            session="replay",
            clock=lambda: self.now,
        )

    def fit(self, body: Json, *, aside: bool = False) -> Json:
        window = self.window + (self.wire.parse(body).max_tokens or 0)
        fitted = self.context.fit_request(body, wire=self.wire.name, window=window)
        self._summarizer_tokens += fitted.report.summarizer_tokens
        return fitted.request

    @property
    def summarizer_tokens(self) -> int:
        return self._summarizer_tokens

    def close(self) -> None:
        self.context.close()


@dataclass(frozen=True, slots=True)
class Strategy:
    """`with strategy.start(wire, window) as manager: manager.fit(body)`, once for each conversation."""

    name: str
    start: Callable[[Wire, int], Manager]
    prices: Prices = field(default_factory=Prices)


StrategySource = Strategy | PolicySource
BASELINES: Mapping[str, Callable[[Wire, int], Manager]] = {"full": Manager, "keep-last": KeepLast, "mask": Mask}


def load_strategy(source: StrategySource, summarizer: SummarizerSource | None = None) -> Strategy:
    """From a baseline's name, or anything that `Policy.load` reads. Only a Trimtab policy uses the summariser."""
    if isinstance(source, Strategy):
        return source
    if isinstance(source, str) and source in BASELINES:
        return Strategy(source, BASELINES[source])
    if isinstance(source, str) and source not in PRESETS and not Path(source).expanduser().exists():
        raise ConfigError(
            f"{source} is not a file, a preset ({', '.join(PRESETS)}) or a baseline ({', '.join(BASELINES)})."
        )
    policy = Policy.load(source)
    return Strategy(policy.name, partial(Engine, policy=policy, summarizer=summarizer), policy.prices)
