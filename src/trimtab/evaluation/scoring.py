"""Measuring the requests that were sent for one case."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple

from trimtab.engine.agent_tools import TOOL_NAMES
from trimtab.evaluation.bill import Bill, Charge
from trimtab.evaluation.cases import Case, ModelCall
from trimtab.evaluation.measures import CallScore, Summary, summarize
from trimtab.evaluation.parts import Part, Reader, Trail, flat, size_of
from trimtab.evaluation.truth import Truth
from trimtab.evaluation.visibility import Visibility
from trimtab.messages import Json, Outcome
from trimtab.policy import Prices
from trimtab.text.passages import clip
from trimtab.wire.caching import cache_has_expired

_LONG_IN_WINDOWS = 2
"""A case of more windows than this has to lose most of its history, and is of the kind `long`."""
_QUOTED_CHARS = 200
"""Enough of a text to recognise it in a report."""


class Sent(NamedTuple):
    """The request that a strategy made for one call."""

    call: ModelCall
    request: Json
    window: int
    fit_ms: float | None = None
    summarizer_tokens: int = 0
    outcome: Outcome | None = None
    problem: str | None = None
    """Why the strategy or the provider refused it."""
    counted_elsewhere: bool = False
    """It may have been fitted with another tokenizer, so its size is not checked against the window."""
    summarizer_cached_tokens: int = 0


@dataclass(slots=True)
class CaseResult:
    id: str
    kinds: list[str]
    window: int
    calls: list[CallScore]
    broken: list[str] = field(default_factory=list)
    """The regression checks that failed."""
    lost_rules: list[str] = field(default_factory=list)
    """The instructions that the last recorded call could not see."""

    @property
    def summary(self) -> Summary:
        return summarize(self.calls)


def score_case(case: Case, sent: Iterable[Sent], prices: Prices) -> CaseResult:
    return _Scorer(case, prices).run(sent)


class _Scorer:
    def __init__(self, case: Case, prices: Prices) -> None:
        self.case, reader = case, Reader(case.wire)
        self.transcript = [reader.hold(raw) for raw in case.messages]
        self.views, self.wholes = Trail(reader), Trail(reader)
        self.bill, self.full_bill = Bill(prices), Bill(prices)
        self.truth, self.visible, self.heard = Truth(case.labels.rules), Visibility(), 0
        self.recalls = _recall_steps(self.transcript)
        self.time: float | None = None

    def run(self, calls: Iterable[Sent]) -> CaseResult:
        result, labels = CaseResult(self.case.id, [], 0, []), self.case.labels
        for number, sent in enumerate(calls, 1):
            is_last = sent.call.length >= self.case.cuts[-1]
            if score := self._score(number, sent, is_last or sent.call.length >= labels.scored_from):
                result.calls.append(score)
            if is_last and not sent.call.probe:
                result.window, result.lost_rules = sent.window, list(self.visible.lost_rules)
                checks = (("is not", labels.must_see, False), ("is", labels.must_not_see, True))
                result.broken = [
                    f"{clip(text, _QUOTED_CHARS)!r} {verb} in view"
                    for verb, texts, wrong in checks
                    for text in texts
                    if self.visible.shows(flat(text)) == wrong
                ]
        total = size_of(self.transcript)
        found = {
            "long": total > _LONG_IN_WINDOWS * result.window,
            "tool-heavy": 2 * size_of([part for part in self.transcript if part.message.results]) > total,
            "conflicting": self.truth.has_conflict,
        }
        result.kinds = list(dict.fromkeys([*(kind for kind, holds in found.items() if holds), *labels.kinds]))
        return result

    def _uncached(self, charge: Charge) -> Charge:
        prices = self.bill.prices
        return charge._replace(cost=charge.cost + charge.cached * (prices.cache_write - prices.cache_read))

    def _score(self, number: int, sent: Sent, measured: bool) -> CallScore | None:
        call, truth, visible = sent.call, self.truth, self.visible
        for part in self.transcript[self.heard : call.length]:
            truth.add(part)
            visible.hear(part, number)
        self.heard, aside = max(self.heard, call.length), call.probe is not None
        view, whole = self.views.parts(sent.request), self.wholes.parts(call.body)
        charge = self.bill.charge(
            view,
            aside=aside,
            summarizer_tokens=sent.summarizer_tokens,
            summarizer_cached_tokens=sent.summarizer_cached_tokens,
        )
        # With everything in view an agent has no need to recall, so the full history is not charged for that.
        unmanaged = [part for part in whole if part not in self.recalls] if self.recalls else whole
        full = None if whole[-1] in self.recalls else self.full_bill.charge(unmanaged, aside=aside)
        idle, self.time = call.time - self.time if call.time and self.time else 0, call.time
        if cache_has_expired(call.body, idle):
            charge, full = self._uncached(charge), full and self._uncached(full)
        if not measured:
            return None
        visible.look(view, number, truth.rules)
        prompt = list(takewhile(lambda part: part.message.role == "system", whole))
        needs = self._needs(call, prompt)
        unseen = [clip(text, _QUOTED_CHARS) for text, seen in needs if not seen]
        outcome, answer = sent.outcome, call.probe and call.probe.answer
        return CallScore(
            number=number,
            tokens=charge.tokens,
            full_tokens=full.tokens if full else size_of(unmanaged),
            cached_tokens=charge.cached,
            summarizer_tokens=sent.summarizer_tokens,
            cost=charge.cost,
            full_cost=full.cost if full else 0,
            budget_use=charge.tokens / sent.window,
            density=_share(len(visible.runs), visible.tokens),
            retention=_share(len(truth.rules) - len(visible.lost_rules), len(truth.rules)),
            stale=_share(len(truth.stale & visible.words), len(truth.stale)),
            old=visible.old_share(number),
            missed=_share(len(unseen), len(needs)),
            unseen=unseen,
            problem=sent.problem or self._problem(sent, charge.tokens, prompt, whole[-1] if aside else truth.request),
            fit_ms=sent.fit_ms,
            model_ms=outcome.latency_ms if outcome else None,
            truncated=outcome.truncated if outcome and not outcome.error else None,
            accuracy=says(outcome.reply, answer) if outcome and answer else None,
            reply=outcome.reply if outcome and aside else None,
        )

    def _needs(self, call: ModelCall, prompt: Sequence[Part]) -> list[tuple[str, bool]]:
        if call.probe:
            return [(need.text, self.visible.meets(need)) for need in call.probe.needs]
        following = (self.case.said[at] for at in range(call.length, len(self.transcript)))
        reply = list(takewhile(lambda message: message.role == "assistant", following))
        return [(wanted.text, self.visible.has(wanted)) for wanted in self.truth.needed_by(reply, prompt)]

    def _problem(self, sent: Sent, tokens: int, prompt: Sequence[Part], request: Part | None) -> str | None:
        visible = self.visible
        if tokens > sent.window and not sent.counted_elsewhere:
            return "it is over the window"
        if not visible.is_paired:
            return "a tool call and its result are parted"
        opening = visible.parts[: len(prompt)]
        if not all(part in opening or visible.shows(flat(part.message.text)) for part in prompt):
            return "the system prompt is not whole"
        # A paste that takes much of the window may have to be cut.
        owed = request and 4 * request.tokens <= sent.window - size_of(prompt)
        if request and owed and not visible.shows(flat(request.message.text)):
            return "the user's latest message is not whole"
        return None


def says(reply: str, answer: str) -> bool:
    """Whether a reply holds the answer, in any case and not as part of a longer word or number."""
    reply, answer, at = flat(reply).casefold(), flat(answer).casefold(), -1
    while (at := reply.find(answer, at + 1)) >= 0:
        joins = (reply[at - 1 : at + 1] if at else "", reply[at + len(answer) - 1 : at + len(answer) + 1])
        if not any(len(pair) == 2 and pair.isascii() and pair.isalnum() for pair in joins):
            return True
    return False


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def _recall_steps(transcript: Sequence[Part]) -> set[Part]:
    """The messages in which an agent only calls Trimtab's recall tools, and their results."""
    found: set[Part] = set()
    asked: set[str] = set()
    for part in transcript:
        calls, results = part.message.calls, part.message.results
        if calls and all(call.name in TOOL_NAMES for call in calls):
            asked.update(call.id for call in calls)
            found.add(part)
        elif results and all(result.call_id in asked for result in results):
            asked.difference_update(result.call_id for result in results)
            found.add(part)
    return found
