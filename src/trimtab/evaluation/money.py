"""What logged calls cost in dollars, and what they would have cost under a strategy."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from trimtab.evaluation.cases import Case, Recorded
from trimtab.evaluation.measures import CallScore
from trimtab.evaluation.results import Table
from trimtab.evaluation.scoring import CaseResult


@dataclass(slots=True)
class Spend:
    """The input of one model's calls. The dollars are None where its prices are not known."""

    model: str
    calls: int = 0
    paid: float | None = None
    estimated: float | None = None


def spend_by_model(cases: Sequence[Case], results: Sequence[CaseResult]) -> list[Spend]:
    spends: dict[str, Spend] = {}
    seen: set[str | None] = set()
    for case, result in zip(cases, results, strict=True):
        for logged, estimated in _estimates(case, result.calls):
            # A forked session repeats the calls that came before the fork.
            if logged.id and logged.id in seen:
                continue
            seen.add(logged.id)
            spend = spends.setdefault(logged.model, Spend(logged.model))
            spend.calls += 1
            if (paid := dollars_of(logged)) is not None:
                spend.paid = (spend.paid or 0) + paid
                spend.estimated = (spend.estimated or 0) + (dollars_of(estimated) or 0)
    return list(spends.values())


def money_table(spends: Sequence[Spend], strategy: str) -> Table:
    priced = [spend for spend in spends if spend.paid]
    paid, estimated = (sum(getattr(spend, name) for spend in priced) for name in ("paid", "estimated"))
    total = [Spend("All with a price", sum(spend.calls for spend in priced), paid, estimated)] * (len(priced) > 1)
    rows = [[spend.model or "not named", f"{spend.calls:,}", *_cells(spend)] for spend in (*spends, *total)]
    return Table("Input, at list prices", ["Model", "Calls", "As logged", f"With {strategy}", "Saved"], rows)


def _cells(spend: Spend) -> list[str]:
    if not spend.paid or spend.estimated is None:
        return ["no price", "–", "–"]
    saved = spend.paid - spend.estimated
    change = f"{'−' * (saved < 0)}${abs(saved):,.2f} ({saved / spend.paid:.0%})"
    return [f"${spend.paid:,.2f}", f"${spend.estimated:,.2f}", change]


def _estimates(case: Case, scores: Sequence[CallScore]) -> Iterator[tuple[Recorded, Recorded]]:
    """Each logged call, and its usage had the strategy's request been sent. An unchanged request costs the same."""
    logged = {call.length: call for call in case.labels.recorded if call.tokens}
    lengths = dict(enumerate(case.cuts, 1))
    writes = any(call.written for call in logged.values())
    unlogged = last_tokens = last_full = 0
    for score in scores:
        if call := logged.get(lengths.get(score.number, 0)):
            # The system prompt and the tools are seldom in a log. No strategy changes them.
            unlogged = min(unlogged if last_tokens else max(call.tokens - score.full_tokens, 0), call.tokens)
            tokens = unlogged + round((call.tokens - unlogged) * score.tokens / score.full_tokens)
            reusable = max(last_tokens, call.cached) - unlogged
            reused = unlogged + round(reusable * (score.cached_tokens / last_full if last_full else 1))
            # Where the provider's cache had expired, it would have done so for the strategy too.
            cached = min(call.cached, reused, tokens)
            written = max(call.written + (tokens - cached) - (call.tokens - call.cached), 0) if writes else 0
            for_an_hour = written * call.written_for_an_hour // call.written if call.written else 0
            usage = {"tokens": tokens, "cached": cached, "written": written, "written_for_an_hour": for_an_hour}
            yield call, call.model_copy(update=usage)
            last_tokens = call.tokens
        last_full = score.full_tokens


def dollars_of(call: Recorded) -> float | None:
    from genai_prices import Usage, calc_price

    usage = Usage(
        input_tokens=call.tokens,
        cache_read_tokens=call.cached,
        cache_write_tokens=call.written,
        cache_write_1h_tokens=call.written_for_an_hour,
    )
    when = datetime.fromtimestamp(call.time, UTC) if call.time else None
    try:
        return float(calc_price(usage, call.model.rpartition("/")[2], genai_request_timestamp=when).total_price)
    except (LookupError, ValueError):
        return None
