"""Stress: one long conversation of many tasks, to see whether a policy holds up over time."""

from collections.abc import Iterable
from dataclasses import dataclass

from trimtab.errors import ConfigError
from trimtab.evaluation.baselines import StrategySource
from trimtab.evaluation.measures import MEASURES, CallScore, summarize
from trimtab.evaluation.replay_run import Replay, replay
from trimtab.evaluation.results import Report, Table
from trimtab.evaluation.runner import Progress
from trimtab.evaluation.synthetic import Language, conversation
from trimtab.llm.summarizer import SummarizerSource
from trimtab.messages import Json

DEFAULT_TASKS, MAX_TASKS, DEFAULT_WINDOW = 300, 5000, 8000
"""By default about a thousand calls and ten windows of text. The limit bounds a run's time and memory."""
_STRETCHES = 5
_COLUMNS = ("retention", "missed", "tokens", "cached", "fit_ms")


@dataclass
class Stress(Replay):
    @property
    def stretches(self) -> list[list[CallScore]]:
        """The calls in fifths."""
        size = -(-len(self.calls) // _STRETCHES)
        return [self.calls[start : start + size] for start in range(0, len(self.calls), size)]

    def details(self) -> Json:
        stretches = [{"first": run[0].number, "last": run[-1].number, **summarize(run)} for run in self.stretches]
        return {"stretches": stretches, **super().details()}

    def report(self) -> Report:
        rows = []
        for run in self.stretches:
            summary = summarize(run)
            figures = (MEASURES[name].show(summary[name]) for name in _COLUMNS)
            rows.append([f"{run[0].number:,} to {run[-1].number:,}", *figures])
        over_time = Table("Over time", ["Calls", *_COLUMNS], rows)
        whole = super().report()
        return whole._replace(title=f"Stress: {self.strategy}", tables=[over_time, *whole.tables])


def stress(
    policy: StrategySource = None,
    *,
    tasks: int = DEFAULT_TASKS,
    window: int | None = None,
    language: Language = "en",
    seed: int = 0,
    summarizer: SummarizerSource | None = None,
    require: str | Iterable[str] = (),
    progress: Progress | None = None,
) -> Stress:
    """Drive a made-up conversation through a policy. A task takes between three and four calls."""
    if type(tasks) is not int or not 0 < tasks <= MAX_TASKS:
        raise ConfigError(f"tasks is a whole number from 1 to {MAX_TASKS:,}, not {tasks!r}.")
    case, window = conversation(tasks, language, seed), DEFAULT_WINDOW if window is None else window
    done = replay(case, policy, window=window, summarizer=summarizer, require=require, progress=progress)
    return Stress(done.strategy, done.cases, done.requirements)
