"""Replay: one strategy on a set of cases."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property

from trimtab.errors import InputError
from trimtab.evaluation.baselines import StrategySource, load_strategy
from trimtab.evaluation.cases import Case
from trimtab.evaluation.measures import MEASURES, CallScore, Requirement, Summary, read_requirements, summarize, unmet
from trimtab.evaluation.money import Spend, money_table, spend_by_model
from trimtab.evaluation.plots import Lines
from trimtab.evaluation.results import Report, Result, Table
from trimtab.evaluation.runner import Cases, Progress, Ticker, call_count, gather, run, window_for
from trimtab.evaluation.scoring import CaseResult, score_case
from trimtab.llm.endpoint import Endpoint
from trimtab.llm.summarizer import SummarizerSource
from trimtab.messages import Json

ESTIMATE = "The bill is an estimate from token counts and the policy's cache prices. 100% is the full history, cached."
MONEY = "Dollars follow the logs' own usage and cache expiry. A smaller --window saves more, and misses more."
_CASE_COLUMNS = ("missed", "retention", "stale", "budget_use", "bill")


@dataclass
class Replay(Result):
    strategy: str
    cases: list[CaseResult]
    requirements: Sequence[Requirement] = ()
    spend: Sequence[Spend] = ()
    """For each model, where the cases are logs with usage."""

    @cached_property
    def calls(self) -> list[CallScore]:
        return [call for case in self.cases for call in case.calls]

    @cached_property
    def summary(self) -> Summary:
        return summarize(self.calls)

    @property
    def saving(self) -> float:
        """Estimated, in tokens at the price of ordinary input. It is below zero where doing nothing is cheaper."""
        return sum(call.full_cost - call.cost for call in self.calls)

    @property
    def failures(self) -> list[str]:
        return [*(line for case in self.cases for line in _failures(case)), *unmet(self.requirements, self.summary)]

    def details(self) -> Json:
        return {
            "strategy": self.strategy,
            "summary": self.summary,
            "estimated_saving": self.saving,
            "spend": list(map(asdict, self.spend)),
            "cases": [{**asdict(case), "summary": case.summary} for case in self.cases],
        }

    def report(self) -> Report:
        shown = [(MEASURES[name], value) for name, value in self.summary.items() if value is not None]
        overall = Table("Measures", ["Measure", "Value"], [[measure.label, measure.show(v)] for measure, v in shown])
        summaries = sorted(((case, case.summary) for case in self.cases), key=lambda pair: -(pair[1]["missed"] or 0))
        by_case = Table(
            "Cases, most missed first",
            ["Case", "Calls", *_CASE_COLUMNS],
            [
                [case.id, f"{len(case.calls):,}", *(MEASURES[name].show(summary[name]) for name in _CASE_COLUMNS)]
                for case, summary in summaries
            ],
        )
        unseen = [[case.id, str(call.number), text] for case, call in self._pairs() for text in call.unseen]
        lost = [[case.id, rule] for case in self.cases for rule in case.lost_rules]
        longest = max(self.cases, key=lambda case: len(case.calls))
        notes = [f"Cases: {len(self.cases):,}. Calls: {len(self.calls):,}.", ESTIMATE]
        if summarised := sum(call.summarizer_tokens for call in self.calls):
            notes.append(f"It includes {summarised:,} tokens to and from the summariser.")
        if round(self.saving) < 0:
            notes.append(f"Here it is higher than doing nothing, by the price of {-self.saving:,.0f} input tokens.")
        if self.spend:
            notes.append(MONEY)
        tables = [
            money_table(self.spend, self.strategy),
            overall,
            *([by_case] if len(self.cases) > 1 else []),
            Table("Needed but not in view", ["Case", "Call", "Text"], unseen, prose=("Text",)),
            Table("Instructions lost by the last call", ["Case", "Text"], lost, prose=("Text",)),
        ]
        return Report(f"Replay: {self.strategy}", notes, tables, timelines(longest), f"Over the calls of {longest.id}")

    def _pairs(self) -> Iterator[tuple[CaseResult, CallScore]]:
        return ((case, call) for case in self.cases for call in case.calls)


def replay(
    cases: Cases,
    policy: StrategySource = None,
    *,
    window: int | None = None,
    summarizer: SummarizerSource | None = None,
    upstream: Endpoint | None = None,
    require: str | Iterable[str] = (),
    progress: Progress | None = None,
) -> Replay:
    """Make each case's calls through a policy or a baseline, and measure what the model would have seen."""
    strategy, requirements, found = load_strategy(policy, summarizer), read_requirements(require), gather(cases)
    windows = [window_for(case, window) for case in found]
    require_answers(found, upstream)
    tick = Ticker(progress, call_count(found))
    results = [
        score_case(case, run(case, strategy, size, tick, upstream), strategy.prices)
        for case, size in zip(found, windows, strict=True)
    ]
    return Replay(strategy.name, results, requirements, spend_by_model(found, results))


def require_answers(cases: Sequence[Case], upstream: Endpoint | None) -> None:
    if upstream and not any(probe.answer for case in cases for probe in case.labels.probes):
        raise InputError("There is nothing to ask the model: no case has a probe with an answer.")


def timelines(case: CaseResult) -> list[Lines]:
    def series(name: str) -> list[tuple[float, float]]:
        return [(call.number, value) for call in case.calls if (value := getattr(call, name)) is not None]

    def running_total(name: str) -> list[tuple[float, float]]:
        total = 0.0
        return [(number, total := total + value) for number, value in series(name)]

    limit = [(float(call.number), float(case.window)) for call in (case.calls[0], case.calls[-1])]
    bills = {"this policy": running_total("cost"), "full history": running_total("full_cost")}
    return [
        Lines("Size of the request", "tokens", {"sent": series("tokens"), "window": limit}),
        Lines("Instructions and outdated values in view", "share", {n: series(n) for n in ("retention", "stale")}),
        Lines("Density and age of the view", "share", {name: series(name) for name in ("density", "old")}),
        Lines("Needed but not in view", "share", {"missed": series("missed")}),
        Lines("Estimated bill so far", "tokens", bills),
        Lines("Latency", "ms", {"fit": series("fit_ms"), "model": series("model_ms")}),
    ]


def _failures(case: CaseResult) -> Iterator[str]:
    yield from (f"{case.id}: {check}." for check in case.broken)
    invalid = [call for call in case.calls if call.problem]
    if invalid:
        problem, _ = Counter(call.problem for call in invalid).most_common(1)[0]
        first = next(call.number for call in invalid if call.problem == problem)
        yield f"{case.id}: {len(invalid):,} of {len(case.calls):,} requests are invalid. At call {first}, {problem}."
