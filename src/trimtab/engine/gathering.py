"""The I/O that planning needs done first: long-term memory, the knowledge base and the summariser."""

import asyncio
import logging
from collections.abc import Iterator
from dataclasses import replace

from trimtab.blocks import Block, Document
from trimtab.engine.memory import Observation
from trimtab.engine.setup import Setup
from trimtab.engine.thread import Thread
from trimtab.errors import ModelError
from trimtab.intake.prose import sentence_spans
from trimtab.jsonio import digest, mend
from trimtab.memory.archive import Archive
from trimtab.memory.facts import facts_in_result, facts_in_sentence
from trimtab.memory.statements import LIKELY, Statement
from trimtab.window.draft import Situation
from trimtab.window.planner import Plan

logger = logging.getLogger("trimtab")
_SUMMARY_SHARE, _LONGEST_SUMMARY = 0.1, 800
_MODEL_CONFIDENCE = 0.6


class Gatherer:
    """One call's dealings with memory and models. A failed model call becomes a warning, never an error."""

    def __init__(self, setup: Setup, now: float, loop: asyncio.AbstractEventLoop | None) -> None:
        self._setup, self._now, self._loop = setup, now, loop
        self._deadline = setup.policy.summaries.deadline
        self._written: dict[str, str] = {}
        self._asked = False
        self.warnings: list[str] = []

    def observe(self, thread: Thread) -> None:
        """Under an explicit user, remember what the new messages said."""
        tenant, user, _ = thread.row.owner
        if user and (observations := list(self._observations(thread.archive, thread.view.length))):
            self._setup.memory(tenant, user).observe(thread.row.id, observations, self._now)

    def _observations(self, archive: Archive, start: int) -> Iterator[Observation]:
        statements, setup = archive.statements, self._setup
        for record in archive.transcript.records[start:]:
            for result in record.results:
                for fact in () if result.failed or not result.tool else facts_in_result(result.tool, result.original):
                    yield Observation("fact", fact.key, fact.value, result.tool, fact.confidence, record.link)
            label = f"user, turn {record.turn}"
            said = [s for s in statements.by_turn.get(record.turn, ()) if s.source.seq == record.seq]
            for statement in said:
                facts = facts_in_sentence(statement.text)
                for fact in facts:
                    yield Observation("fact", fact.key, fact.value, label, fact.confidence, record.link)
                yield from (
                    () if facts else _episodes(statement, record.seq in statements.task_starts, label, record.link)
                )
            if (
                said
                and setup.summarizer
                and setup.policy.summaries.extract_facts
                and record.seq == len(archive.transcript) - 1
            ):
                try:
                    pairs = setup.summarizer.extract_facts(
                        said[0].source.own_words, deadline=self._deadline, loop=self._loop
                    )
                except ModelError as error:
                    self._warn("No facts were extracted by the summariser", error)
                else:
                    yield from (
                        Observation("fact", *pair, "summariser", _MODEL_CONFIDENCE, record.link) for pair in pairs
                    )

    def retrieve(self, thread: Thread, skills: tuple[str, ...]) -> tuple[list[Block], list[Document]]:
        """Memories and chunks for a user turn that has just arrived."""
        transcript, policy, (tenant, user, _) = thread.transcript, self._setup.policy, thread.row.owner
        request = transcript.live_request()
        if request is None or request.seq != len(transcript) - 1 or request.seq < thread.view.length:
            return [], []
        query, limits = request.own_words or request.original[:2000], policy.retrieval
        memories: list[Block] = []
        if limits.memories:
            new_task = bool(user) and thread.archive.statements.task_starts[-1:] == [request.seq]
            offered = self._setup.memory(tenant, user).offer(
                query, conversation=thread.row.id, new_task=new_task, limit=limits.memories
            )
            memories = [block for block in offered if thread.view.memo.horizon or block.origin != thread.row.id]
        collections = None
        if any(skill.knowledge for skill in policy.skills.values()):
            collections = ["", *(name for skill in skills for name in policy.skills[skill].knowledge)]
        try:
            found = limits.chunks and self._setup.knowledge(tenant).search(
                query, limit=limits.chunks, collections=collections
            )
        except ModelError as error:
            self._warn("The knowledge base was not searched", error)
            return memories, []
        return memories, found or []

    def with_summaries(self, situation: Situation, plan: Plan) -> Situation | None:
        """The situation with what the summariser wrote for this plan, or None if there was nothing to ask it."""
        summarizer, settings, archive = self._setup.summarizer, self._setup.policy.summaries, situation.archive
        last = situation.memo.summarised_at
        if summarizer is None or (last is not None and self._now - last < settings.min_interval):
            return None
        transcript = archive.transcript
        reduced = [d.handle for d in plan.decisions if d.action == "reduced" and d.tool and settings.reduce_tool_output]
        if not plan.stretch and not reduced:
            return None
        size = max(min(int(situation.budget.trigger() * _SUMMARY_SHARE), _LONGEST_SUMMARY), 32)
        starts = archive.statements.task_starts
        goal = prose.own_words[:1000] if starts and (prose := transcript[starts[-1]].prose) else ""
        try:
            # A call that lost a race plans again, and must not pay for the model twice.
            if plan.stretch and not self._asked:
                summary = summarizer.summarize(
                    _passages(archive, *plan.stretch),
                    goal=goal,
                    max_tokens=size,
                    deadline=self._deadline,
                    loop=self._loop,
                )
                lines = "\n".join(summary[start:end] for start, end in sentence_spans(summary))
                self._written[transcript.range_handle(*plan.stretch)] = self._safe(lines)
            for handle in () if self._asked else reduced[:1]:
                text = transcript.source(handle).original
                self._written[handle] = self._safe(
                    summarizer.describe_result(
                        text, query=goal, max_tokens=size, deadline=self._deadline, loop=self._loop
                    )
                )
        except ModelError as error:
            self._warn("The extractive form stands in for the summariser", error)
        self._asked = True
        return replace(situation, written=self._written, memo=replace(situation.memo, summarised_at=self._now))

    def remember_stretch(self, thread: Thread, plan: Plan) -> None:
        tenant, user, _ = thread.row.owner
        if user and plan.stretch and (text := self._written.get(thread.transcript.range_handle(*plan.stretch))):
            episode = Observation(
                "episode", "", text, "generated summary", _MODEL_CONFIDENCE, thread.transcript[plan.stretch[1]].link
            )
            self._setup.memory(tenant, user).observe(thread.row.id, [episode], self._now)

    def _safe(self, text: str) -> str:
        return mend(self._setup.redact(text) if self._setup.redact else text)

    def _warn(self, what: str, error: ModelError) -> None:
        self.warnings.append(f"{what}: {error}")
        logger.warning("%s: %s", what, error)


def _episodes(statement: Statement, opens_task: bool, label: str, link: str) -> Iterator[Observation]:
    """A task's opening or a rule. A correction replaces the episode that it corrects, and quotes it."""
    if statement.one_off or any(other.one_off for other in statement.needs):
        return
    if statement.scores.amendment > LIKELY:
        for old in statement.needs:
            if old.turn < statement.turn and old.worth > LIKELY:
                text = f'"{old.text}", then: "{statement.text}"'
                yield Observation(
                    "episode", f"said:{digest(old.text)[:12]}", text, label, statement.scores.amendment, link
                )
    elif statement.worth > LIKELY or (opens_task and statement.scores.task > LIKELY):
        key, confidence = f"said:{digest(statement.text)[:12]}", max(statement.worth, statement.scores.task)
        yield Observation("episode", key, statement.text, label, confidence, link)


def _passages(archive: Archive, first: int, last: int) -> list[str]:
    """A stretch for the summariser, without outdated results and corrected calls."""
    fates, folded = archive.freshness.fates, archive.lessons.by_source
    return [
        f"{f'{source.kind} of {source.tool}' if source.tool else source.kind}: {source.text}"
        for record in archive.transcript.records[first : last + 1]
        for source in record.sources
        if source.kind != "system"
        and source.text
        and source not in folded
        and (source not in fates or fates[source].kind == "repeated" or fates[source].by is source)
    ]
