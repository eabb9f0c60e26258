"""Making a case's calls: through a strategy, and for closing questions on to a model."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from trimtab.engine.arguments import checked_size
from trimtab.errors import BudgetError, ConfigError, InputError
from trimtab.evaluation.baselines import Strategy
from trimtab.evaluation.cases import Case, CaseSource, read_cases
from trimtab.evaluation.scoring import Sent
from trimtab.intake.models import model_limits
from trimtab.llm.endpoint import Endpoint, ModelOverflowError
from trimtab.llm.replies import JunkReplyError, without_reasoning
from trimtab.messages import Json, Outcome, Overflow
from trimtab.wire.base import Wire
from trimtab.wire.outcome import read_outcome

Progress = Callable[[int, int], object]
"""Told how many calls are done, and how many there are."""
Cases = CaseSource | Iterable[CaseSource]

REPLY_TOKENS = 1024
"""For a question that sets no limit: room for a short answer, without paying for an essay."""
TIMEOUT_SECONDS = 300.0
"""A local model may take minutes to read a full window."""


class Ticker:
    """Counts calls, and reports each to `progress`."""

    def __init__(self, progress: Progress | None, total: int) -> None:
        self._progress, self._total, self._done = progress, total, 0

    def __call__(self) -> None:
        self._done += 1
        if self._progress:
            self._progress(self._done, self._total)


def gather(cases: Cases) -> list[Case]:
    found = read_cases(*cases) if isinstance(cases, Iterable) and not isinstance(cases, str) else read_cases(cases)
    if not found:
        raise InputError("There are no cases to run.")
    return found


def call_count(cases: Iterable[Case]) -> int:
    return sum(len(case.cuts) + len(case.labels.probes) for case in cases)


def window_for(case: Case, window: int | None) -> int:
    if given := checked_size(window, "window", 1) or case.labels.budget:
        return given
    if isinstance(model := case.body.get("model"), str):
        return model_limits(model).input_limit
    raise ConfigError(f"The case {case.id} names no budget and no model. Give a window, such as --window 8k.")


def run(case: Case, strategy: Strategy, window: int, tick: Ticker, upstream: Endpoint | None = None) -> Iterator[Sent]:
    wire = case.wire
    # The call before the first that is measured fills the provider's cache.
    first_needed = max((cut for cut in case.cuts[:-1] if cut < case.labels.scored_from), default=0)
    with strategy.start(wire, window) as manager:
        for call in case.calls():
            tick()
            if manager.stateless and call.length < first_needed:
                continue
            summarised, overhead, start = manager.summarizer_tokens, manager.overhead, time.perf_counter()
            try:
                request, problem = manager.fit_call(call), None
            except BudgetError as error:
                request, problem = wire.build(call.body, []), f"it was refused. {error}".rstrip(".")
            except InputError as error:
                raise InputError(f"Cannot replay the case {case.id}: {error}") from None
            fit_ms = (time.perf_counter() - start - (manager.overhead - overhead)) * 1000
            outcome = None
            if upstream and call.probe and call.probe.answer:
                outcome = Outcome(error="refused") if problem else ask(upstream, wire, request)
            problem = "the model found it too long" if outcome and outcome.overflow else problem
            yield Sent(call, request, window, fit_ms, manager.summarizer_tokens - summarised, outcome, problem)


def ask(upstream: Endpoint, wire: Wire, request: Json) -> Outcome:
    """Send a request in its own format, for an answer in words. Any failure but an overflow is raised."""
    body = dict(request)
    if wire.parse(body).max_tokens is None:
        body[wire.max_tokens_keys[0]] = REPLY_TOKENS
    if body.get("tools"):
        body = wire.forbidding_tools(body)
    start = time.perf_counter()
    try:
        outcome = read_outcome(upstream.ask(body, wire.name, TIMEOUT_SECONDS))
    except ModelOverflowError:
        return Outcome(overflow=Overflow(), error="overflow")
    try:
        reply = without_reasoning(outcome.reply)
    except JunkReplyError:
        reply = ""
    return replace(outcome, reply=reply, latency_ms=(time.perf_counter() - start) * 1000)
