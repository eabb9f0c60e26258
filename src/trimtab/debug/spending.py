"""What logged calls have cost in input, beside the cost of sending the whole history each time."""

from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from trimtab.debug.timeline import Timeline
from trimtab.engine.logged_call import LoggedCall
from trimtab.evaluation.cases import Recorded
from trimtab.evaluation.money import dollars_of
from trimtab.intake.counting import Count, load_tokenizer, message_tokens
from trimtab.jsonio import mend
from trimtab.policy import Prices
from trimtab.store.manifest import Manifest
from trimtab.window.view import UNEDITED, EntryForm, Routed
from trimtab.wire import wire_named

_PRICED_TOKENS = 1000
"""Rates are read from a request this small, below any surcharge for long contexts."""


@dataclass(slots=True)
class Spent:
    calls: int = 0
    tokens: int = 0
    cached: int = 0
    cost: float = 0.0
    """In tokens at the price of ordinary input."""
    dollars: float | None = 0.0
    """At list prices. None if some call's model has none."""

    def add(self, tokens: int, cached: int, cost: float, dollars: float | None) -> None:
        self.calls, self.tokens, self.cached = self.calls + 1, self.tokens + tokens, self.cached + cached
        self.cost += cost
        self.dollars = None if dollars is None or self.dollars is None else self.dollars + dollars


@dataclass(frozen=True, slots=True)
class Spending:
    """Estimates, for a cache that never expires."""

    fitted: Spent = field(default_factory=Spent)
    """The caller's calls. Observed ones count as the policy would have sent them."""
    hidden: Spent = field(default_factory=Spent)
    """The calls that Trimtab made after answering its own tools."""
    summaries: Spent = field(default_factory=Spent)
    """Input and output together. Dollars are at the agent's own model's price for input."""
    whole: Spent = field(default_factory=Spent)
    """The caller's calls with nothing cut."""


@dataclass(frozen=True, slots=True)
class _Uncut:
    """What a call would have sent with nothing cut."""

    length: int = 0
    past: int = 0
    """How many of its messages the client's own compaction has dropped."""
    history: int = 0
    """The size of the others."""
    shown: Sequence[EntryForm] = ()
    """What was sent instead."""
    tokens: int = 0
    cached: int = 0
    opening: tuple[str, int] | None = None
    """The envelope and the past of the request that those two describe."""


def spending(timeline: Timeline, numbers: Collection[int]) -> Spending:
    """Of these calls, such as a branch or a run."""
    log, found, wanted = timeline.log, Spending(), set(numbers)
    policy = timeline.manifests[max(wanted)].policy
    prices = Prices(**log.bodies(timeline.row.family, [policy])[policy].get("prices", {}))

    def charge(spent: Spent, tokens: int, cached: int, is_summary: bool = False) -> None:
        rates, fresh = _rates(manifest.model or ""), tokens - cached
        cost = prices.summary_cost(tokens, cached) if is_summary else prices.cost(tokens, cached)
        spent.add(tokens, cached, cost, rates and cached * rates[0] + fresh * rates[1 if is_summary else 2])

    for manifest, uncut in _uncut_calls(timeline, max(wanted)):
        if manifest.call not in wanted:
            continue
        if manifest.summarizer_tokens:
            charge(found.summaries, manifest.summarizer_tokens, manifest.summarizer_cached_tokens, is_summary=True)
        if _is_the_callers(manifest):
            charge(found.fitted, manifest.tokens, _reused(manifest))
            charge(found.whole, uncut.tokens, uncut.cached)
        elif not manifest.unsent:
            charge(found.hidden, manifest.tokens, _reused(manifest))
    return found


def _uncut_calls(timeline: Timeline, last: int) -> Iterator[tuple[Manifest, _Uncut]]:
    """Every call up to this one, on any branch."""
    log, row, count = timeline.log, timeline.row, _counter()
    calls = [timeline.calls[number] for number in range(1, last + 1)]
    bodies = log.bodies(row.family, {body for call in calls for body in call.bodies})
    last_child = {call.parent: call.number for call in calls}
    parents: dict[int | None, _Uncut] = {None: _Uncut()}
    prompts: dict[str, int] = {}
    latest = deque[int](maxlen=2)
    for call in calls:
        manifest = timeline.manifests[call.number]
        parent = parents.pop(call.parent) if last_child[call.parent] == call.number else parents[call.parent]
        past, shown = manifest.memo.past if manifest.memo else parent.past, list(parent.shown)
        manifest.apply(shown, manifest.entries)
        # As the log has them, so that an uncut request comes out at its logged size. The rest are counted.
        logged = {e.seq: e.tokens for e in manifest.entries if e.patch == UNEDITED and not e.inserts}
        history = parent.history * (past == parent.past) + sum(
            logged.get(seq) or message_tokens(wire_named(manifest.wire).read(bodies[body]), count)
            for seq, body in enumerate(call.bodies, parent.length)
            if seq >= past
        )
        uncut = replace(parent, length=parent.length + len(call.added), past=past, history=history, shown=shown)
        if _is_the_callers(manifest):
            sent = sum([entry.tokens for entry in shown])
            scale = _scale(manifest, sent - sum([entry.added.get("system", 0) for entry in shown if entry.added]))
            if manifest.routed.hides_any and manifest.envelope not in prompts:
                envelope = LoggedCall(log, row, call.number, timeline.calls).envelope()
                prompts[manifest.envelope] = sum(envelope.sizes(Routed(), count).values())
            if manifest.routed.hides_any:
                tokens = round((prompts[manifest.envelope] + history) * scale)
            else:
                tokens = manifest.tokens + round((history - sent) * scale)
            cached = min(_cached(manifest, tokens, past, parent, latest), tokens)
            uncut = replace(uncut, tokens=tokens, cached=cached, opening=(manifest.envelope, past))
            latest.append(tokens)
        if call.number in last_child:
            parents[call.number] = uncut
        yield manifest, uncut


def _scale(manifest: Manifest, ours: int) -> float:
    """The provider's tokens for each of ours, at this call. `ours` is our count of all but its system zone."""
    return (manifest.tokens - manifest.zones["system"]) / ours if ours else 1.0


def _cached(manifest: Manifest, tokens: int, past: int, parent: _Uncut, latest: Iterable[int]) -> int:
    """How much of an uncut request of this size the provider would have had."""
    reused = _reused(manifest)
    if tokens == manifest.tokens:
        return reused
    if parent.opening is None:
        # It went on from a call that is not its parent: one less its closing reminder, or one before a fork.
        return reused and max(latest, default=tokens - (manifest.tokens - reused))
    # The client's own compaction, or a new prompt, would have cost the uncut request its cache too.
    if past != parent.opening[1]:
        return reused
    return parent.tokens if reused or manifest.envelope == parent.opening[0] else 0


def _is_the_callers(manifest: Manifest) -> bool:
    return not manifest.unsent and manifest.served <= 1


def _reused(manifest: Manifest) -> int:
    return min(manifest.reused_tokens, manifest.tokens)


def _counter() -> Count:
    count = load_tokenizer(None)
    return lambda text: count(mend(text))


@cache
def _rates(model: str) -> tuple[float, float, float] | None:
    """Dollars for a token that is read from the cache, that is ordinary, and that is written to the cache."""
    usages: tuple[dict[str, int], ...] = ({"cached": _PRICED_TOKENS}, {}, {"written": _PRICED_TOKENS})
    call = Recorded(length=1, model=model, tokens=_PRICED_TOKENS)
    read, plain, written = ((dollars_of(call.model_copy(update=usage)) or 0) / _PRICED_TOKENS for usage in usages)
    return (read, plain, written) if plain else None
