"""What a branch's input has cost, beside the cost of sending the whole history each time."""

from dataclasses import dataclass, field
from functools import cache
from itertools import accumulate

from trimtab.debug.version import Version
from trimtab.engine.logged_call import LoggedCall
from trimtab.evaluation.cases import Recorded
from trimtab.evaluation.money import dollars_of
from trimtab.intake.counting import message_tokens
from trimtab.policy import Prices
from trimtab.window.view import UNEDITED, Routed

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


def spending(version: Version) -> Spending:
    """Of the branch up to this call."""
    timeline, prices, found = version.timeline, Prices(**version.policy.get("prices", {})), Spending()

    def charge(spent: Spent, tokens: int, cached: int, is_summary: bool = False) -> None:
        rates, fresh = _rates(manifest.model or ""), tokens - cached
        cost = prices.summary_cost(tokens, cached) if is_summary else prices.cost(tokens, cached)
        spent.add(tokens, cached, cost, rates and cached * rates[0] + fresh * rates[1 if is_summary else 2])

    before = [0, *accumulate(_message_sizes(version))]
    prompts: dict[str, int] = {}
    shown: list[int] = []
    length = past = previous = 0
    opening = None
    for delta in timeline.deltas(version.branch):
        manifest = delta.manifest
        manifest.apply(shown, (entry.tokens for entry in manifest.entries))
        length += len(timeline.calls[delta.number].added)
        past = manifest.memo.past if manifest.memo else past
        if manifest.summarizer_tokens:
            charge(found.summaries, manifest.summarizer_tokens, manifest.summarizer_cached_tokens, is_summary=True)
        if manifest.unsent:
            continue
        reused = min(manifest.reused_tokens, manifest.tokens)
        charge(found.hidden if manifest.served > 1 else found.fitted, manifest.tokens, reused)
        if manifest.served > 1:
            continue
        if manifest.routed.hides_any and manifest.envelope not in prompts:
            envelope = LoggedCall(timeline.log, timeline.row, delta.number, timeline.calls).envelope()
            prompts[manifest.envelope] = sum(envelope.sizes(Routed(), version.editor.count).values())
        whole = prompts.get(manifest.envelope, manifest.tokens - sum(shown)) + before[length] - before[past]
        # A new prompt, or the client's own compaction, would have cost the uncut request its cache too.
        is_cached = reused or opening == (manifest.envelope, past)
        charge(found.whole, whole, min(reused if whole == manifest.tokens else previous, whole) if is_cached else 0)
        previous, opening = whole, (manifest.envelope, past)
    return found


def _message_sizes(version: Version) -> list[int]:
    """As the log has them, so that an uncut request comes out at its logged size. The rest are counted."""
    entries = (entry for number in version.branch for entry in version.timeline.manifests[number].entries)
    logged = {entry.seq: entry.tokens for entry in entries if entry.patch == UNEDITED and not entry.inserts}
    records = version.transcript.records
    return [logged.get(record.seq) or message_tokens(record.message, version.editor.count) for record in records]


@cache
def _rates(model: str) -> tuple[float, float, float] | None:
    """Dollars for a token that is read from the cache, that is ordinary, and that is written to the cache."""
    usages: tuple[dict[str, int], ...] = ({"cached": _PRICED_TOKENS}, {}, {"written": _PRICED_TOKENS})
    call = Recorded(length=1, model=model, tokens=_PRICED_TOKENS)
    read, plain, written = ((dollars_of(call.model_copy(update=usage)) or 0) / _PRICED_TOKENS for usage in usages)
    return (read, plain, written) if plain else None
