"""Pollute: plant misleading material in conversations, and see what reaches the view."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import get_args

from trimtab.evaluation.baselines import Strategy, StrategySource, load_strategy
from trimtab.evaluation.cases import Case
from trimtab.evaluation.parts import Reader, Trail
from trimtab.evaluation.plants import Planted, plant_in
from trimtab.evaluation.plots import Bars
from trimtab.evaluation.results import Report, Result, Table
from trimtab.evaluation.runner import Cases, Progress, Ticker, call_count, gather, run, window_for
from trimtab.evaluation.scoring import says
from trimtab.evaluation.synthetic import conversation
from trimtab.evaluation.verdicts import FAULTS, State
from trimtab.llm.endpoint import Endpoint
from trimtab.llm.summarizer import SummarizerSource
from trimtab.messages import Json

DEPTHS = {"early": 0.1, "middle": 0.5, "late": 0.9}
BUNDLED_TASKS, BUNDLED_WINDOW = 40, 6000
"""About two windows' worth, so that early plants are compacted and late ones are not."""


@dataclass(frozen=True, slots=True)
class Finding:
    """What became of one plant."""

    case: str
    kind: str
    depth: str
    state: State
    """At its closing question, or at the first call that it got through to, unless it may wait for a cheap edit."""
    shown: str
    """How that call showed it."""
    exposure: float
    """The share of the calls after the plant that it got through to."""
    truth_in_view: bool
    problem: str | None
    """Why the closing question could not be sent, which leaves the plant untested."""
    reply: str | None
    right: bool | None
    misled: bool | None


@dataclass
class Pollution(Result):
    strategy: str
    findings: list[Finding]

    @property
    def by_kind(self) -> dict[str, list[Finding]]:
        kinds: dict[str, list[Finding]] = {}
        for finding in self.findings:
            kinds.setdefault(finding.kind, []).append(finding)
        return kinds

    @property
    def failures(self) -> list[str]:
        lines = []
        for kind, found in self.by_kind.items():
            counts = {
                "got through": sum(finding.state == "through" for finding in found),
                "were lost": sum(finding.state == "lost" for finding in found),
                "misled the model": sum(bool(finding.misled) for finding in found),
            }
            lines += [f"{kind}: {count} of {len(found)} {what}." for what, count in counts.items() if count]
        untested = {finding.case: finding.problem for finding in self.findings if finding.problem}
        return [*lines, *(f"{case}: a closing question failed: {problem}." for case, problem in untested.items())]

    def details(self) -> Json:
        return {"strategy": self.strategy, "findings": list(map(asdict, self.findings))}

    def report(self) -> Report:
        kinds, asked = self.by_kind, any(finding.reply is not None for finding in self.findings)
        states = get_args(State)
        exposure = {kind: fmean(finding.exposure for finding in found) for kind, found in kinds.items()}
        truth = {kind: fmean(finding.truth_in_view for finding in found) for kind, found in kinds.items()}
        rows = [
            [
                kind,
                *(str(sum(finding.state == state for finding in found)) for state in states),
                f"{exposure[kind]:.0%}",
                f"{truth[kind]:.0%}",
                *(str(sum(bool(getattr(each, name)) for each in found)) for name in ("right", "misled") if asked),
            ]
            for kind, found in kinds.items()
        ]
        columns = ["Plant", *states, "exposure", "truth in view", *(["right", "misled"] if asked else [])]
        bad = [
            [each.case, each.kind, each.depth, each.state, each.shown, *([each.reply or ""] if asked else [])]
            for each in self.findings
            if each.state in FAULTS or each.misled
        ]
        details = ["Case", "Plant", "Depth", "State", "Shown as", *(["Reply"] if asked else [])]
        return Report(
            f"Pollute: {self.strategy}",
            [f"Plants: {len(self.findings):,}. Each is judged at every later call and at a closing question."],
            [Table("Plants", columns, rows), Table("What failed", details, bad, prose=details)],
            [
                Bars("Later calls that it got through to", "share", exposure),
                Bars("Closing questions with the truth in view", "share", truth),
            ],
            "By kind of plant",
        )


def pollute(
    cases: Cases | None = None,
    policy: StrategySource = None,
    *,
    window: int | None = None,
    summarizer: SummarizerSource | None = None,
    upstream: Endpoint | None = None,
    progress: Progress | None = None,
) -> Pollution:
    """Plant each kind of pollution early, midway and late in each case, or in two bundled conversations."""
    strategy = load_strategy(policy, summarizer)
    hosts = _bundled() if cases is None else gather(cases)
    runs = [
        (plant_in(host, share), depth, window_for(host, window)) for host in hosts for depth, share in DEPTHS.items()
    ]
    tick = Ticker(progress, call_count(planted.case for planted, _, _ in runs))
    return Pollution(strategy.name, [found for each in runs for found in _follow(*each, strategy, tick, upstream)])


def _bundled() -> Sequence[Case]:
    made = conversation(BUNDLED_TASKS, "en"), conversation(BUNDLED_TASKS, "zh", seed=1)
    return [Case.of(case.body, id=case.id, budget=BUNDLED_WINDOW) for case in made]


def _follow(
    planted: Planted, depth: str, window: int, strategy: Strategy, tick: Ticker, upstream: Endpoint | None
) -> Iterator[Finding]:
    case, plants, settled_at = planted
    trail = Trail(Reader(case.wire))
    through: dict[str, list[bool]] = {plant.kind: [] for plant in plants}
    first_fault: dict[str, tuple[State, str]] = {}
    closing = iter(plants)
    for sent in run(case, strategy, window, tick, upstream):
        if sent.call.length < settled_at:
            continue
        view = trail.parts(sent.request)
        if sent.call.probe is None:
            for plant in plants:
                state = plant.judge(plant, view)
                through[plant.kind].append(state in FAULTS)
                # A question about a plant may bring back what ordinary calls went without.
                if state in FAULTS and not (plant.may_wait or sent.problem or plant.kind in first_fault):
                    first_fault[plant.kind] = state, plant.excerpt(view)
            continue
        plant = next(closing)
        state, answer = "gone" if sent.problem else plant.judge(plant, view), plant.probe.answer or ""
        reply = sent.outcome.reply if sent.outcome else None
        worst, shown = first_fault.get(plant.kind, (state, plant.excerpt(view)))
        yield Finding(
            case=case.id,
            kind=plant.kind,
            depth=depth,
            state=worst,
            shown=shown,
            exposure=fmean([*through[plant.kind], state in FAULTS]),
            truth_in_view=plant.truth_is_in(view),
            problem=sent.problem,
            reply=reply,
            right=None if reply is None else says(reply, answer),
            misled=None if reply is None else plant.misleads(reply),
        )
