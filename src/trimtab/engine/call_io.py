"""The I/O that planning needs done first: long-term memory, the knowledge base and the summariser."""

import asyncio
from collections.abc import Callable

from trimtab.blocks import Document
from trimtab.engine.agent_tools import recall_queries
from trimtab.engine.branch import Branch
from trimtab.engine.config import Config
from trimtab.engine.remembering import Remembering
from trimtab.engine.report import Report
from trimtab.engine.summarising import Summarising
from trimtab.store.search import stocked
from trimtab.window.draft import Memories


class CallIO:
    """One call's dealings with memory and models. A failed model call becomes a warning, never an error."""

    def __init__(self, config: Config, now: float, loop: asyncio.AbstractEventLoop | None) -> None:
        self._config, self._now = config, now
        self._remembering: Remembering | None = None
        self._announced = False
        self.warnings: list[str] = []
        self.summarising = Summarising(config, now, loop, self.warnings)

    def consult(self, branch: Branch, skills: tuple[str, ...], delegated: bool) -> tuple[Memories, list[Document]]:
        """Memories and chunks for a user turn that has just arrived, and memories for a call of the recall tool."""
        config, request = self._config, branch.transcript.live_request()
        remembering = Remembering(config, branch, self._now, self.summarising, self.warnings, delegated)
        self._remembering = remembering
        is_new = request and request.seq == len(branch.transcript) - 1 >= branch.view.length
        query = (request.own_words or request.original[:2000]) if request and is_new else ""
        records = branch.transcript.records
        asked = recall_queries(records[max(branch.view.length, records[-1].step) :]) if branch.row.owner.user else ""
        if branch.view.length and not (is_new or asked):
            return Memories(), []
        knowledge, policy = config.knowledge(branch.row.owner.tenant), config.policy
        # Most stores hold neither, and one query says so.
        with config.log.database.read() as connection:
            shelves = {shelf.id: shelf for shelf in stocked(connection, knowledge.shelf, *remembering.memory.shelves)}
        memories = remembering.offer(asked or query, shelves, is_asked=bool(asked))
        if not (query and policy.retrieval.chunks and knowledge.shelf in shelves):
            return memories, []
        collections = None
        if any(skill.knowledge for skill in policy.skills.values()):
            collections = ["", *(name for skill in skills for name in policy.skills[skill].knowledge)]
        return memories, knowledge.search(query, limit=policy.retrieval.chunks, collections=collections)

    def remember(self, report: Report) -> Callable[[str], object] | None:
        """Once the call is committed, store what its messages said. Returns what does the same for its reply."""
        return self._remembering.store(report.warnings) if self._remembering else None

    def announce(self, report: Report) -> None:
        """Run the hook once, though it may itself cause a retry, by pinning something."""
        if self._config.before_compaction and not self._announced:
            self._announced = True
            self._config.before_compaction(report)
