"""Compare: two strategies on the same cases, as paired differences."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import sqrt
from statistics import fmean, stdev
from typing import NamedTuple

from trimtab.evaluation.baselines import BASELINES, Strategy, StrategySource, load_strategy
from trimtab.evaluation.measures import MEASURES, Summary
from trimtab.evaluation.plots import Intervals
from trimtab.evaluation.replay_run import ESTIMATE, Replay, replay
from trimtab.evaluation.results import Report, Result, Table
from trimtab.evaluation.runner import Cases, Progress, gather
from trimtab.llm.endpoint import Endpoint
from trimtab.llm.summarizer import SummarizerSource
from trimtab.messages import Json

QUALITY = ("missed", "retention", "accuracy", "invalid")
"""B fails where it is clearly worse on one of these. The others are trade-offs for the reader to weigh."""
_BY_KIND = (*QUALITY, "stale", "bill")
_T_95 = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228)
"""Student's t, two-sided at 95%, for 1 to 10 degrees of freedom."""
_ROUNDING = 1e-9
"""Smaller differences are floating-point error."""


class Difference(NamedTuple):
    """B less A, as a mean over cases, with its 95% interval. One case gives no interval."""

    cases: int
    a: float
    b: float
    change: float
    low: float | None
    high: float | None
    verdict: str
    """Whether B is "better" or "worse", where the interval leaves out zero; otherwise empty."""


class Regression(NamedTuple):
    case: str
    measure: str
    a: float
    b: float


@dataclass
class Comparison(Result):
    a: Replay
    b: Replay

    @cached_property
    def _pairs(self) -> list[tuple[Summary, Summary]]:
        return [(a.summary, b.summary) for a, b in zip(self.a.cases, self.b.cases, strict=True)]

    @cached_property
    def differences(self) -> dict[str, Difference]:
        return _differences(self._pairs)

    @cached_property
    def by_kind(self) -> dict[str, dict[str, Difference]]:
        kinds: dict[str, list[tuple[Summary, Summary]]] = {}
        for case, pair in zip(self.a.cases, self._pairs, strict=True):
            for kind in case.kinds or ["other"]:
                kinds.setdefault(kind, []).append(pair)
        return {kind: _differences(kinds[kind]) for kind in sorted(kinds)}

    @cached_property
    def regressions(self) -> list[Regression]:
        """Where B did worse than A on a case: failed checks first, then by the size of the loss, then the bill."""
        ranked = []
        for old, new, (before, after) in zip(self.a.cases, self.b.cases, self._pairs, strict=True):
            if set(new.broken) - set(old.broken):
                ranked.append(((0, 0.0), Regression(new.id, "failed checks", len(old.broken), len(new.broken))))
            for name in (*QUALITY, "bill"):
                a, b = before[name], after[name]
                if a is not None and b is not None and (gain := (b - a) * MEASURES[name].better) < -_ROUNDING:
                    ranked.append(((1 if name in QUALITY else 2, gain), Regression(new.id, name, a, b)))
        return [regression for _, regression in sorted(ranked)]

    @property
    def fixed(self) -> list[str]:
        """The regression checks that A fails and B passes."""
        pairs = zip(self.a.cases, self.b.cases, strict=True)
        return [f"{old.id}: {check}" for old, new in pairs for check in old.broken if check not in new.broken]

    @property
    def failures(self) -> list[str]:
        worse = [name for name, found in self.differences.items() if name in QUALITY and found.verdict == "worse"]
        return [*self.b.failures, *(f"{self.b.strategy} is worse than {self.a.strategy} on {name}." for name in worse)]

    def details(self) -> Json:
        def dumped(differences: dict[str, Difference]) -> Json:
            return {name: difference._asdict() for name, difference in differences.items()}

        return {
            "differences": dumped(self.differences),
            "by_kind": {kind: dumped(differences) for kind, differences in self.by_kind.items()},
            "regressions": [regression._asdict() for regression in self.regressions],
            "fixed": self.fixed,
            "a": self.a.to_json(),
            "b": self.b.to_json(),
        }

    def report(self) -> Report:
        names = [f"A: {self.a.strategy}", f"B: {self.b.strategy}"]
        columns = ["Cases", *names, "B − A", "95% interval", "B is"]
        overall = [[MEASURES[name].label, *_cells(name, found)] for name, found in self.differences.items()]
        kinds = [
            [kind, name, *_cells(name, found)]
            for kind, differences in self.by_kind.items()
            for name, found in differences.items()
            if name in _BY_KIND and (name != "invalid" or found.a or found.b)
        ]
        worst = [
            [case, name, *(MEASURES[name].show(value) if name in MEASURES else str(value) for value in values)]
            for case, name, *values in self.regressions
        ]
        tables = [
            Table("All cases", ["Measure", *columns], overall),
            Table("Regressions, worst first", ["Case", "Measure", *names], worst, prose=("Measure",)),
            Table("Fixed: these checks fail under A only", ["Check"], [[check] for check in self.fixed]),
            Table("By kind of case", ["Kind", "Measure", *columns], kinds, prose=("Measure",), brief=40),
        ]
        notes = [f"Cases: {len(self.a.cases):,}. Each counts once, whatever its length.", ESTIMATE]
        title = f"Compare: {self.a.strategy} (A) and {self.b.strategy} (B)"
        return Report(title, notes, tables, list(self._charts()), "B − A, with 95% intervals")

    def _charts(self) -> Iterator[Intervals]:
        groups = {"all": self.differences, **self.by_kind}
        for name in _BY_KIND:
            rows = {kind: found[name][3:] for kind, found in groups.items() if name in found}
            if any(row[0] for row in rows.values()):
                yield Intervals(MEASURES[name].label, rows)


def compare(
    a: StrategySource,
    b: StrategySource,
    cases: Cases,
    *,
    window: int | None = None,
    summarizer: SummarizerSource | None = None,
    upstream: Endpoint | None = None,
    require: str | Iterable[str] = (),
    progress: Progress | None = None,
) -> Comparison:
    """Run the present policy `a` and the proposed one `b` on the same cases. Both are billed at `b`'s prices."""
    first, second, found = load_strategy(a, summarizer), load_strategy(b, summarizer), gather(cases)
    # A baseline has no prices of its own, and two bills at different prices would not be comparable.
    prices = first.prices if isinstance(b, str) and b in BASELINES else second.prices

    def side(strategy: Strategy, place: int, bounds: str | Iterable[str]) -> Replay:
        halved = progress and (lambda done, total: progress(place * total + done, 2 * total))
        priced = replace(strategy, prices=prices)
        return replay(found, priced, window=window, upstream=upstream, require=bounds, progress=halved)

    proposed = side(second, 0, require)
    return Comparison(side(first, 1, ()), proposed)


def _differences(pairs: Sequence[tuple[Summary, Summary]]) -> dict[str, Difference]:
    found = {}
    for name, measure in MEASURES.items():
        values = [(a, b) for one, other in pairs if (a := one[name]) is not None and (b := other[name]) is not None]
        if not values:
            continue
        changes = [b - a for a, b in values]
        change, low, high, verdict = fmean(changes), None, None, ""
        if len(changes) > 1:
            margin = _critical_t(len(changes) - 1) * stdev(changes) / sqrt(len(changes))
            low, high = change - margin, change + margin
            if measure.better and abs(change) > margin + _ROUNDING:
                verdict = "better" if change * measure.better > 0 else "worse"
        a, b = map(fmean, zip(*values, strict=True))
        found[name] = Difference(len(values), a, b, change, low, high, verdict)
    return found


def _critical_t(freedom: int) -> float:
    """Past the table, the series in 1/freedom is right to two decimals."""
    return _T_95[freedom - 1] if freedom <= len(_T_95) else 1.95996 + 2.3723 / freedom + 2.8225 / freedom**2


def _cells(name: str, found: Difference) -> list[str]:
    show = MEASURES[name].show
    interval = "–" if found.low is None else f"{show(found.low, '+')} to {show(found.high, '+')}"
    return [str(found.cases), show(found.a), show(found.b), show(found.change, "+"), interval, found.verdict]
