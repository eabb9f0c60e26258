"""One call's dealings with the summariser."""

import asyncio
import logging
import time
from dataclasses import replace

from trimtab.engine.config import Config
from trimtab.engine.same_model import SameModel
from trimtab.errors import ModelError
from trimtab.history.archive import Archive
from trimtab.history.grounding import grounded
from trimtab.llm.summarizer import Summarizer
from trimtab.text.redaction import safe_text
from trimtab.window import segments
from trimtab.window.draft import Situation
from trimtab.window.planner import Plan
from trimtab.window.sections import SUMMARY

logger = logging.getLogger("trimtab")
_DESCRIPTION_SHARE, _LONGEST_DESCRIPTION = 0.1, 800
"""A description shares a shortened result's room with its excerpts, which must keep most of it."""
_SHORTEST_DESCRIPTION = 32


class Summarising:
    """A failed model call becomes a warning, never an error."""

    def __init__(self, config: Config, now: float, loop: asyncio.AbstractEventLoop | None, warnings: list[str]) -> None:
        self._config, self._now, self._loop, self._warnings = config, now, loop, warnings
        # Its own, so that it counts this call's tokens alone.
        self._summarizer = config.summarizer and Summarizer(config.summarizer.source, config.count)
        self.same_model = SameModel(config, now, warnings)
        self._end: float | None = None
        self._asked = False
        self._summary: segments.Segment | None = None
        self._summary_link = ""
        self._descriptions: dict[str, str] = {}
        self._facts: dict[str, list[tuple[str, str]]] = {}

    @property
    def tokens(self) -> int:
        return sum(self._summarizer.spent) if self._summarizer else self.same_model.tokens

    def facts_in(self, words: str) -> list[tuple[str, str]]:
        summarizer = self._summarizer
        if summarizer and self._config.policy.summaries.extract_facts and words not in self._facts:
            self._facts[words] = []
            try:
                self._facts[words] = summarizer.extract_facts(words, deadline=self._time_left(), loop=self._loop)
            except ModelError as error:
                self._warn("No facts were extracted by the summariser", error)
        return self._facts.get(words, [])

    def revised(self, conversation: str, situation: Situation, plan: Plan) -> Situation | None:
        """The situation with what the summariser wrote for this plan, or None if there was nothing to ask it."""
        if self._config.same_model:
            return self.same_model.revised(conversation, situation, plan)
        summarizer, settings, last = self._summarizer, self._config.policy.summaries, situation.memo.summarised_at
        if summarizer is None or (last is not None and self._now - last < settings.min_interval):
            return None
        reduced = [d.handle for d in plan.decisions if d.action == "reduced" and d.tool and settings.reduce_tool_output]
        if not plan.stretch and not reduced:
            return None
        # A call that lost a race plans again, and must not pay for the model twice.
        if not self._asked:
            self._asked = True
            try:
                if plan.stretch:
                    self._summarise(summarizer, situation)
                if reduced:
                    self._describe(summarizer, situation, reduced[0])
            except ModelError as error:
                self._warn("The extractive form stands in for the summariser", error)
        summary, records = self._summary, situation.archive.transcript.records
        if summary and (summary.last >= len(records) or records[summary.last].link != self._summary_link):
            summary = None
        memo = replace(situation.memo, summarised_at=self._now)
        return replace(situation, summary=summary, descriptions=self._descriptions, memo=memo)

    def _summarise(self, summarizer: Summarizer, situation: Situation) -> None:
        archive, goal = situation.archive, _goal(situation)
        earlier = segments.opening_summary(situation.memo.segments)
        passages = ["summary so far:", *earlier.lines] if earlier else []
        passages += _passages(archive, earlier.last + 1 if earlier else 0)
        size = SUMMARY.room(situation.budget.trigger())
        text = summarizer.summarize(passages, goal=goal, max_tokens=size, deadline=self._time_left(), loop=self._loop)
        text, warning = grounded(text, archive.transcript.records, goal)
        self._warnings += filter(None, [warning])
        if text:
            last, text = archive.transcript[-1], safe_text(text, self._config.redact)
            self._summary, self._summary_link = segments.written(archive, last.seq, text), last.link

    def _describe(self, summarizer: Summarizer, situation: Situation, handle: str) -> None:
        share = int(situation.budget.trigger() * _DESCRIPTION_SHARE)
        description = summarizer.describe_result(
            situation.archive.transcript.source(handle).original,
            query=_goal(situation),
            max_tokens=max(min(share, _LONGEST_DESCRIPTION), _SHORTEST_DESCRIPTION),
            deadline=self._time_left(),
            loop=self._loop,
        )
        self._descriptions[handle] = safe_text(description, self._config.redact)

    def _time_left(self) -> float:
        """One deadline covers all that a call asks of the summariser."""
        self._end = self._end or time.monotonic() + self._config.policy.summaries.deadline
        return max(self._end - time.monotonic(), 0)

    def _warn(self, what: str, error: ModelError) -> None:
        self._warnings.append(f"{what}: {error}")
        logger.warning("%s: %s", what, error)


def _goal(situation: Situation) -> str:
    starts = situation.archive.rules.task_starts
    opening = situation.archive.transcript[starts[-1]].prose if starts else None
    return situation.task or (opening.own_words if opening else "")


def _passages(archive: Archive, first: int) -> list[str]:
    """The history from this position on, without outdated results and corrected calls."""
    freshness, folded = archive.freshness, archive.lessons.by_source
    return [
        f"{f'{source.kind} of {source.tool}' if source.tool else source.kind}: {source.text}"
        for record in archive.transcript.records[first:]
        for source in record.sources
        if source.kind != "system"
        and source.text
        and source not in folded
        and (freshness.on_record(source) or freshness.fates[source].by is source)
    ]
