"""A call's dealings with long-term memory, and the indexing of conversations that were logged before there was any."""

import logging
from collections.abc import Callable, Mapping
from contextlib import suppress

from trimtab.engine.branch import Branch
from trimtab.engine.config import Config
from trimtab.engine.logged_call import LoggedCall
from trimtab.engine.summarising import Summarising
from trimtab.errors import NotFoundError, StoreError
from trimtab.history.transcript import Transcript
from trimtab.lazy import lazy
from trimtab.memory import offering
from trimtab.memory.long_term import Memory
from trimtab.memory.observing import observations, private_near, reply_excerpts, said_key
from trimtab.memory.past import Past
from trimtab.memory.records import MODEL, slot_of, words_of
from trimtab.memory.writing import quoting
from trimtab.store import memories
from trimtab.store.log import ConflictError
from trimtab.store.memory_records import MemoryRecords
from trimtab.store.memory_rows import MemoryRow, episode_shelf
from trimtab.store.search import Shelf
from trimtab.text.dates import day_of, spelt
from trimtab.text.interest import Interest, interest_of
from trimtab.text.meaning import Texts
from trimtab.window.draft import Bundle, Memories

logger = logging.getLogger("trimtab")
_MODEL_CONFIDENCE = 0.6
"""Only a little better than even, since nothing checks what a model wrote against the user's words."""


class Remembering:
    """Made before a call is planned. What the new messages say is noted then, and stored only by `store`."""

    def __init__(
        self, config: Config, branch: Branch, now: float, summarising: Summarising, warnings: list[str], delegated: bool
    ) -> None:
        self._config, self._branch, self._now, self._warnings = config, branch, now, warnings
        self._observed: list[MemoryRow] = []
        is_replaced = 0 < branch.view.memo.past == branch.view.length
        self._is_edit = is_replaced or (bool(branch.row.calls) and branch.number != branch.row.calls)
        self._learns = bool(branch.row.owner.user) and not delegated
        if self._learns:
            self._observed = list(observations(branch.archive, branch.remembered))
        if self._learns and branch.view.length < len(branch.transcript):
            last = branch.transcript[-1]
            words = last.prose.own_words if last.prose else ""
            at = MemoryRow("fact", "", "", MODEL, now, _MODEL_CONFIDENCE, last.link, last.seq, last.turn)
            for key, value in summarising.facts_in(words) if words else ():
                self._observed.append(at._replace(key=key, text=value, role="change", worth=_MODEL_CONFIDENCE))

    @lazy
    def memory(self) -> Memory:
        return self._config.memory(*self._branch.row.owner[:2])

    def offer(self, query: str, shelves: Mapping[str, Shelf], is_asked: bool) -> Memories:
        """`query` is the user's new turn, or if `is_asked` the model's search. Each of `shelves` holds something."""
        branch, memory, database = self._branch, self.memory, self._config.log.database
        limit, row = self._config.policy.retrieval.memories, branch.row
        if not limit or shelves.keys().isdisjoint(memory.shelves):
            return Memories()
        past, vectors = shelves.get(episode_shelf(memory.owner)), self._config.past_vectors
        interest: Interest = "the past" if is_asked else interest_of(query)
        alike = vectors.alike(memory.owner, past, query, self._warnings) if vectors and past and query else None
        with database.read() as connection:
            records = MemoryRecords(database, connection, memory.owner)
            given, profile, news, found = (list[Bundle]() for _ in range(4))
            # A fact that this turn states anew is out of date, and one from this conversation is still in view.
            restated = {seen.key for seen in self._observed if seen.message == branch.tip and seen.place is None}
            skipped = restated | (set() if branch.view.memo.horizon else {row.id})
            if not branch.view.length:
                given, profile = offering.opening(records, memory.shared, row.id, restated)
            else:
                news = offering.news(records, dict.fromkeys(memory.shelves[:2]), self._is_own, row.created, limit)
            for shelf in (shelves[name] for name in dict.fromkeys(memory.shelves) if query and name in shelves):
                if shelf is past:
                    replaced = records.current(slot_of(memory.owner, key) for key in restated).values()
                    wish, opens = None if is_asked else interest, not branch.view.length
                    search = Past(records, shelf, query, self._now, row.id, alike, wish, opens)
                    found += offering.excerpts(search, replaced, self._holds)
                    interest = search.interest or interest
                else:
                    found += offering.facts(records, shelf, query, limit, skipped)
        return Memories(given, profile, news, found, spelt(day_of(self._now)), interest)

    def _holds(self, seen: MemoryRow) -> bool:
        """Without a session, a retry or an edit makes another conversation that has the same messages."""
        transcript = self._branch.transcript
        return seen.seq < len(transcript) - 1 and transcript[seen.seq].link == seen.message

    def _is_own(self, seen: MemoryRow) -> bool:
        """Whether this conversation has said it too."""
        branch = self._branch
        said = (statement.text for statement in branch.archive.rules.all)
        return seen.conversation == branch.row.id or (bool(seen.conversation) and words_of(seen) in said)

    def store(self, warnings: list[str]) -> Callable[[str], object] | None:
        """Returns what stores the call's reply. That of a conversation's last call comes in no later request."""
        if not self._learns:
            return None
        branch, transcript, memory, now = self._branch, self._branch.transcript, self.memory, self._now
        conversation, root, last = branch.row.id, transcript[0].link, transcript[-1]
        live = last.link if last.message.role == "user" else ""
        private, vectors, owner = private_near(transcript, last.seq), self._config.vectors, branch.row

        def write(rows: list[MemoryRow], edited: Transcript | None = None) -> bool:
            # The call is logged, so it must be answered.
            try:
                memory.observe(conversation, rows, root, live, edited)
            except StoreError as error:
                warnings.append(f"Long-term memory is not up to date; the next call makes up for it. {error}")
                logger.warning(warnings[-1])
                return False
            if vectors and (texts := [seen.text for seen in rows if seen.place is not None]):
                vectors.prepare(Texts(texts), owner)
            return True

        if write(self._observed, transcript if self._is_edit else None):
            branch.mark_remembered()
        return lambda reply: write(list(reply_excerpts(reply, last, now, private)))


def index_old_conversations(config: Config) -> None:
    """Once, after the upgrade from format 1. It can be interrupted, and several processes may share the work."""
    database = config.log.database
    with database.read() as connection:
        waiting = memories.unread_conversations(connection)
    for conversation in waiting:
        with suppress(NotFoundError, ConflictError):  # It has been erased meanwhile.
            _index(config, conversation)
        with database.write() as connection:
            memories.mark_read(connection, conversation)


def _index(config: Config, conversation: str) -> None:
    if (row := config.log.conversation(conversation)) is None:
        return
    calls, memory = config.log.calls(conversation), config.memory(*row.owner[:2])
    roots: dict[int, int] = {}
    for number, each in calls.items():
        roots[number] = number if each.parent is None else roots[each.parent]
    for number in {root: number for number, root in roots.items()}.values():
        call = LoggedCall(config.log, row, number, calls)
        branch = Branch.load(config, call)
        transcript, rows = branch.transcript, list(observations(branch.archive, 0))
        if (outcome := call.outcome()) and outcome.reply:
            last, private = transcript[-1], private_near(transcript, len(transcript) - 1)
            rows += reply_excerpts(outcome.reply, last, last.time, private)
        # What `forget` erased stays in its conversation, and must not come back from there.
        said = [
            MemoryRow("episode", said_key(s.text), s.text, "", 0, message=transcript[s.source.seq].link)
            for s in branch.archive.rules.all
        ]
        rows = [seen._replace(conversation=conversation) for seen in rows]
        gone = set(quoting(rows, memory.forgotten([seen for seen in rows + said if seen.place is None])))
        memory.observe(conversation, [seen for seen in rows if seen not in gone], transcript[0].link)
