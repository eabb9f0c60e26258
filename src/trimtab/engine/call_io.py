"""The I/O that planning needs done first: long-term memory, the knowledge base and the summariser."""

import asyncio
from collections.abc import Iterator

from trimtab.blocks import Block, Document
from trimtab.engine.branch import Branch
from trimtab.engine.config import Config
from trimtab.engine.report import Report
from trimtab.engine.summarising import Summarising
from trimtab.history.archive import Archive
from trimtab.history.facts import facts_in_result
from trimtab.history.outcomes import ending_of
from trimtab.history.rules import Statement
from trimtab.jsonio import digest
from trimtab.memory.long_term import CHANGE, Observation
from trimtab.store.search import stocked
from trimtab.text.identifiers import numbers
from trimtab.text.queries import subject

_MODEL_CONFIDENCE = 0.6
"""Only a little better than even, since nothing checks what a model wrote against the user's words."""


class CallIO:
    """One call's dealings with memory and models. A failed model call becomes a warning, never an error."""

    def __init__(self, config: Config, now: float, loop: asyncio.AbstractEventLoop | None) -> None:
        self._config, self._now = config, now
        self._observed: list[Observation] = []
        self._announced = False
        self.warnings: list[str] = []
        self.summarising = Summarising(config, now, loop, self.warnings)

    def consult(self, branch: Branch, skills: tuple[str, ...]) -> tuple[list[Block], list[Document]]:
        """Fetch what bears on a new turn. What the new messages say is noted, and stored only by `remember`."""
        self._observed = list(self._observations(branch.archive, branch.view.length)) if branch.row.owner.user else []
        return self._retrieve(branch, skills)

    def remember(self, branch: Branch) -> None:
        """Once the call is committed, store what its messages said."""
        tenant, user, _ = branch.row.owner
        observed = sorted(self._observed, key=lambda seen: seen.kind != "fact")
        if user and observed:
            self._config.memory(tenant, user).observe(branch.row.id, observed, self._now, _live_link(branch))

    def announce(self, report: Report) -> None:
        """Run the hook once, though it may itself cause a retry, by pinning something."""
        if self._config.before_compaction and not self._announced:
            self._announced = True
            self._config.before_compaction(report)

    def _observations(self, archive: Archive, start: int) -> Iterator[Observation]:
        statements = archive.rules
        for record in archive.transcript.records[start:]:
            for result in record.results:
                is_answer = result.tool and not ending_of(result).went_wrong
                for fact in facts_in_result(result.tool, result.original) if is_answer else ():
                    yield Observation("fact", fact.key, fact.value, result.tool, fact.confidence, record.link)
            label = f"user, turn {record.turn}"
            said = [s for s in statements.by_turn.get(record.turn, ()) if s.source.seq == record.seq]
            for statement in said:
                facts = statement.facts
                for fact in facts:
                    yield Observation("fact", fact.key, fact.value, label, fact.confidence, record.link)
                yield from (
                    () if facts else _episodes(statement, record.seq in statements.task_starts, label, record.link)
                )
            if said and record.seq == len(archive.transcript) - 1:
                for pair in self.summarising.facts_in(said[0].source.own_words):
                    yield Observation("fact", *pair, "summariser", _MODEL_CONFIDENCE, record.link)

    def _retrieve(self, branch: Branch, skills: tuple[str, ...]) -> tuple[list[Block], list[Document]]:
        """Memories and chunks for a user turn that has just arrived."""
        transcript, policy, (tenant, user, _) = branch.transcript, self._config.policy, branch.row.owner
        request = transcript.live_request()
        if request is None or request.seq != len(transcript) - 1 or request.seq < branch.view.length:
            return [], []
        query, limits = request.own_words or request.original[:2000], policy.retrieval
        memory, knowledge = self._config.memory(tenant, user), self._config.knowledge(tenant)
        # Most stores hold neither, and one query says so.
        with self._config.log.database.read() as connection:
            filled = {shelf.id for shelf in stocked(connection, knowledge.shelf, *memory.shelves)}
        memories: list[Block] = []
        if limits.memories and not filled.isdisjoint(memory.shelves):
            new_task = bool(user) and branch.archive.rules.task_starts[-1:] == [request.seq]
            offered = memory.offer(query, conversation=branch.row.id, new_task=new_task, limit=limits.memories)
            memories = [block for block in offered if branch.view.memo.horizon or block.origin != branch.row.id]
            if memories and (facts := [seen for seen in self._observed if seen.kind == "fact"]):
                restated = memory.restated(branch.row.id, facts, _live_link(branch))
                memories = [block for block in memories if block.key not in restated]
        if not limits.chunks or knowledge.shelf not in filled:
            return memories, []
        collections = None
        if any(skill.knowledge for skill in policy.skills.values()):
            collections = ["", *(name for skill in skills for name in policy.skills[skill].knowledge)]
        return memories, knowledge.search(query, limit=limits.chunks, collections=collections)


def _live_link(branch: Branch) -> str:
    """The hash of the message that the user has just sent, if the history ends with one."""
    return branch.tip if branch.transcript[-1].message.role == "user" else ""


def _episodes(statement: Statement, opens_task: bool, label: str, link: str) -> Iterator[Observation]:
    """A task's opening or a rule. A correction replaces the episode that it corrects, and quotes it."""
    if statement.one_off or any(other.one_off for other in statement.needs):
        return
    if statement.is_correction:
        yield from _changes(statement, label, link)
        for old in statement.needs:
            if old.turn < statement.turn and old.is_firm:
                text = f'"{old.text}", then: "{statement.text}"'
                yield Observation("episode", f"said:{digest(old.text)[:12]}", text, label, statement.worth, link)
    elif statement.is_firm or (opens_task and statement.is_request):
        key, confidence = f"said:{digest(statement.text)[:12]}", max(statement.worth, _MODEL_CONFIDENCE)
        yield Observation("episode", key, statement.text, label, confidence, link)


def _changes(statement: Statement, label: str, link: str) -> Iterator[Observation]:
    """A correction joins the figure that it corrects. One about nothing said here may be about another conversation."""
    corrected = statement.clearly_corrects
    for old in corrected:
        for fact in old.facts:
            if numbers(fact.value) and not old.changed_in:
                text = f'{fact.value}, then: "{statement.text}"'
                yield Observation("fact", fact.key, text, label, fact.confidence, link)
    if subject(statement.text) and not corrected:
        key = f"{CHANGE}{digest(statement.text)[:12]}"
        yield Observation("episode", key, statement.text, label, statement.worth, link)
