"""The measures, the record of one call, and how calls add up. docs/evaluation.md defines each measure."""

import operator
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal, NamedTuple

from trimtab.errors import ConfigError

Summary = dict[str, float | None]


class Measure(NamedTuple):
    label: str
    better: Literal[1, -1, 0]
    """1 where more is better, -1 where less is, and 0 where neither is."""
    unit: Literal["share", "tokens", "ms"] = "share"

    def show(self, value: float | None, sign: str = "") -> str:
        if value is None:
            return "–"
        return {"share": f"{value:{sign}.1%}", "tokens": f"{value:{sign},.0f}", "ms": f"{value:{sign},.2f} ms"}[
            self.unit
        ]


MEASURES = {
    "missed": Measure("Needed but not in view", -1),
    "retention": Measure("Instruction retention", 1),
    "accuracy": Measure("Right answers", 1),
    "density": Measure("Information density", 1),
    "stale": Measure("Time decay: stale", -1),
    "old": Measure("Time decay: old", 0),
    "budget_use": Measure("Budget use", 0),
    "truncated": Measure("Truncated replies", -1),
    "invalid": Measure("Invalid requests", -1),
    "tokens": Measure("Tokens a call", 0, "tokens"),
    "cached": Measure("Served from cache", 1),
    "bill": Measure("Estimated bill, against full", -1),
    "fit_ms": Measure("Time to fit", -1, "ms"),
    "model_ms": Measure("Time in the model", -1, "ms"),
}
_RATIOS = {"bill": ("cost", "full_cost"), "cached": ("cached_tokens", "tokens")}
_REQUIREMENT = re.compile(r"\s*(\w+)\s*(<=|>=)\s*(\d+(?:\.\d+)?|\.\d+)\s*(%?)\s*")


@dataclass(slots=True)
class CallScore:
    """A measure is None where it does not apply to this call."""

    number: int
    tokens: int
    full_tokens: int
    cached_tokens: int
    summarizer_tokens: int
    cost: float
    full_cost: float
    budget_use: float
    density: float | None
    retention: float | None
    stale: float | None
    old: float | None
    missed: float | None
    unseen: list[str]
    """What it needed and could not see."""
    problem: str | None
    """Why the request is invalid."""
    fit_ms: float | None = None
    model_ms: float | None = None
    truncated: bool | None = None
    accuracy: bool | None = None
    reply: str | None = None

    @property
    def invalid(self) -> bool:
        return self.problem is not None


def summarize(calls: Sequence[CallScore]) -> Summary:
    """Each measure's mean over the calls to which it applies; the bill and the cached share are ratios of sums."""
    summary: Summary = {}
    for name in MEASURES:
        if name in _RATIOS:
            part, whole = (sum(map(operator.attrgetter(field), calls)) for field in _RATIOS[name])
            summary[name] = part / whole if whole else None
        else:
            values = [value for value in map(operator.attrgetter(name), calls) if value is not None]
            summary[name] = fmean(values) if values else None
    return summary


class Requirement(NamedTuple):
    """A bound on one measure, written as `retention>=95%` or `fit_ms<=5`."""

    name: str
    sign: str
    bound: float


def read_requirements(texts: str | Iterable[str]) -> list[Requirement]:
    read = []
    for text in [texts] if isinstance(texts, str) else texts:
        found = _REQUIREMENT.fullmatch(text)
        if not found or found[1] not in MEASURES:
            raise ConfigError(f"{text!r} is not a bound such as retention>=95% on one of: {', '.join(MEASURES)}.")
        name, sign, number, percent = found.groups()
        if bool(percent) != (MEASURES[name].unit == "share") and float(number):
            raise ConfigError(f"Write the bound on {name} {'without' if percent else 'with'} a % sign.")
        read.append(Requirement(name, sign, float(number) / (100 if percent else 1)))
    return read


def unmet(requirements: Iterable[Requirement], summary: Mapping[str, float | None]) -> Iterator[str]:
    for name, sign, bound in requirements:
        value, measure = summary[name], MEASURES[name]
        if value is None:
            yield f"{name} has a bound, but these cases give nothing to measure it on."
        elif not (operator.le if sign == "<=" else operator.ge)(round(value, 9), round(bound, 9)):
            yield f"{name} is {measure.show(value)}, and must be {sign} {measure.show(bound)}."
