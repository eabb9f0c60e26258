"""Long-term memory: one user's facts and episodes, and the rules that a developer adds."""

import builtins
import secrets
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, fields
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from trimtab.blocks import Block
from trimtab.errors import InputError, NotFoundError
from trimtab.history.facts import facts_in_sentence, topics
from trimtab.jsonio import compact, digest
from trimtab.store.database import Database
from trimtab.store.erasure import erase_copies
from trimtab.store.memories import episode_shelf, index, owner_id
from trimtab.store.memory_records import MemoryRecords, MemoryRow
from trimtab.store.search import Hit, stocked, storable
from trimtab.text.queries import gist, index_terms, query_terms, subject
from trimtab.text.secrets import has_secret

MAX_MEMORY_CHARACTERS = 4_000
CHANGE = "changed:"
"""Starts the key of an episode that changes something which its own conversation did not say."""
_DEVELOPER = "developer"
# Bounds the work of a turn. Older changes than these are rarely still news.
_CHANGES_READ = 200


class Observation(NamedTuple):
    kind: Literal["fact", "episode"]
    key: str
    """An episode without one is known by its text."""
    text: str
    """A fact's value, or an episode's words."""
    source: str
    """Starts with "user," for the user's own words. Anything else ranks below the user and the developer."""
    confidence: float
    message: str
    """The hash of the message that it came from."""


@dataclass(frozen=True, slots=True)
class Record:
    id: str
    kind: Literal["fact", "episode", "rule"]
    key: str
    text: str
    source: str
    time: float
    confidence: float
    state: Literal["current", "superseded"] = "current"


class Memory:
    """What is remembered of one user. Without a user: what the developer tells all of a tenant's conversations."""

    def __init__(
        self,
        database: Database,
        tenant: str,
        user: str,
        clock: Callable[[], float],
        redact: Callable[[str], str] | None = None,
    ) -> None:
        self._database, self._tenant, self._user, self._clock, self._redact = database, tenant, user, clock, redact
        self._owner = owner_id(tenant, user)
        self._shared = owner_id(tenant, "")
        self.shelves = self._owner, self._shared, episode_shelf(self._owner)

    def add(self, text: str, *, key: str | None = None) -> Record:
        """Remember a fact or a rule. A key that is in use corrects its fact, and the old value becomes history."""
        if not isinstance(text, str) or not text.strip() or not isinstance(key, str | None):
            raise InputError("A memory needs some text, and its key, if any, is a string.")
        if len(text) + len(key or "") > MAX_MEMORY_CHARACTERS:
            raise InputError(f"A memory holds up to {MAX_MEMORY_CHARACTERS:,} characters. Add this as a document.")
        if not key and self._user and len(facts := facts_in_sentence(text)) == 1:
            key = facts[0].key
        record = self._record("fact" if key else "rule", key or "", text, _DEVELOPER, self._clock(), 1.0)
        if record is None:
            raise InputError("This looks like a credential, or redaction left nothing of it, so it is not remembered.")
        with self._database.write() as connection:
            records = MemoryRecords(self._database, connection, self._owner)
            records.lock()
            return self._put(records, record, "", "")

    def search(self, query: str, limit: int = 10) -> builtins.list[Record]:
        """The current records that bear on the query, best first."""
        return [_record(row) for _, row in self._find(query, limit, self._owner, episode_shelf(self._owner))]

    def list(self, history: bool = False) -> builtins.list[Record]:
        """The current records, oldest first; with `history`, the superseded ones too."""
        with self._database.read() as connection:
            return [_record(row) for row in MemoryRecords(self._database, connection, self._owner).all(history)]

    def forget(self, id_or_key: str) -> int:
        """Erase a record with its history, the episodes that quote it, and its copies. Returns the records erased."""
        with self._database.erasing() as connection:
            records = MemoryRecords(self._database, connection, self._owner)
            records.lock()
            slots = records.slots_named(storable(id_or_key), self._slot(storable(id_or_key)))
            if not slots:
                raise NotFoundError(f"No memory has the id or key {id_or_key!r}.")
            values = records.facts_in(slots)
            episodes = records.episodes() if values else []
            slots |= {episode.slot for episode in episodes if any(_quotes(episode, value) for value in values)}
            count = records.erase(slots)
            erase_copies(connection, self._tenant, self._user, keys=[_block_key(slot) for slot in sorted(slots)])
        self._database.scrub()
        return count

    def observe(self, conversation: str, observations: Sequence[Observation], now: float, live: str = "") -> None:
        """Remember what a conversation showed, oldest first. Each observation counts once, however often resent.

        `live` is the hash of the message that the user has just sent. That one is no resent history, even if
        another conversation opened with the same words.
        """
        if not self._user:
            return
        fresh: dict[str, tuple[Record, str]] = {}
        for kind, key, text, source, confidence, message in observations:
            if record := self._record(kind, key, text, source, now, confidence):
                fresh[self._mark(message, record)] = record, message
        if not fresh:
            return
        with self._database.write() as connection:
            records = MemoryRecords(self._database, connection, self._owner)
            records.lock()
            here = {digest(seen + conversation): seen for seen in fresh}
            new = records.mark_observed([*fresh, *here])
            new |= {seen for local, seen in here.items() if local in new and fresh[seen][1] == live}
            # What comes before an observation that is already known is older than it, even if it looks new.
            known = {record.key: at for at, (seen, (record, _)) in enumerate(fresh.items()) if seen not in new}
            for at, (record, message) in enumerate(fresh.values()):
                if at > known.get(record.key, -1):
                    self._put(records, record, conversation, message)

    def restated(self, conversation: str, observations: Sequence[Observation], live: str) -> set[str]:
        """The keys of the offered blocks that `observe` would replace or repeat. Nothing is written."""
        latest: dict[str, tuple[str, int]] = {}
        for kind, key, text, source, confidence, message in observations:
            if record := self._record(kind, key, text, source, 0, confidence):
                mark = self._mark(message, record)
                mark = digest(mark + conversation) if message == live else mark
                latest[self._slot(record.key)] = mark, _rank(source, conversation)
        with self._database.read() as connection:
            records = MemoryRecords(self._database, connection, self._owner)
            known = records.observed_among(mark for mark, _ in latest.values())
            new = [(records.current(slot), rank) for slot, (mark, rank) in latest.items() if mark not in known]
        return {_block_key(old.slot) for old, rank in new if old and (rank or not _rank(old.source, old.conversation))}

    def _mark(self, message: str, record: Record) -> str:
        return digest(compact([self._owner, message, record.key]))

    def offer(self, query: str, *, conversation: str, new_task: bool, limit: int) -> builtins.list[Block]:
        """The facts and rules that bear on a turn, and at the start of a task, episodes of other conversations."""
        episodes = [episode_shelf(self._owner)] if new_task and self._user else []
        found = self._find(query, limit, self._owner, self._shared, *episodes, outside=conversation)
        return [
            Block("memory", _terse(row), _label(row), _block_key(row.slot), score=score, origin=row.conversation)
            for score, row in self._with_changes(found)
        ]

    def _with_changes(self, found: builtins.list[tuple[float, MemoryRow]]) -> builtins.list[tuple[float, MemoryRow]]:
        """These, then what the user later changed about them. A change scores higher, so it is admitted first."""
        found = [(score, row) for score, row in found if not row.key.startswith(CHANGE)]
        said = [(score, row) for score, row in found if row.source.startswith("user,")]
        if not said:
            return found
        with self._database.read() as connection:
            rows = MemoryRecords(self._database, connection, self._owner).latest(CHANGE, _CHANGES_READ)
        changes = [(row, subject(row.text).union(topics(row.text))) for row in rows]
        needed: dict[int, MemoryRow] = {}
        for _, old in said:
            about = subject(_terse(old))
            later = [
                (shared, new)
                for new, terms in changes
                if (new.time, new.row) > (old.time, old.row) and (shared := len(about & terms))
            ]
            if later:
                needed |= {new.row: new for _, new in (later[0], max(later, key=lambda pair: pair[0]))}
        top = 2 * max(score for score, _ in said)
        return found + [(top, row) for row in sorted(needed.values(), key=lambda row: (row.time, row.row))]

    def _find(self, query: str, limit: int, *shelves: str, outside: str = "") -> builtins.list[tuple[float, MemoryRow]]:
        with self._database.read() as connection:
            if not (filled := stocked(connection, *shelves)):
                return []
            records, terms = MemoryRecords(self._database, connection, self._owner), query_terms(query)
            with_topics = terms | dict.fromkeys(map(_topic_term, topics(gist(query))), 1.0)
            facts: builtins.list[Hit] = []
            episodes: builtins.list[Hit] = []
            for shelf in filled:
                if shelf.id == episode_shelf(self._owner):
                    episodes = index.search(connection, shelf, terms, limit, skip=records.rows_from(outside))
                else:
                    facts += index.search(connection, shelf, with_topics, limit, any_word=True)
            # Episodes get up to a third of the places, and whatever facts leave free.
            hits = (sorted(facts, reverse=True)[: limit - min(len(episodes), limit // 3)] + episodes)[:limit]
            rows = records.by_row((hit.entry for hit in hits), self._shared)
        return [(score, rows[entry]) for score, entry in hits if entry in rows]

    def _record(self, kind: Any, key: str, text: str, source: str, now: float, confidence: float) -> Record | None:
        """A record that is safe to store, or None."""
        if self._redact:
            redacted = self._redact(text)
            # A key such as `order:ord-42` repeats its value in a form that the hook may not recognise.
            topic, colon, _ = key.partition(":")
            key = f"{topic}:{redacted}" if colon and redacted != text else key and self._redact(key)
            text = redacted
        text = storable(text).strip()
        if not text or has_secret(f"{key}: {text}"):
            return None
        text = text[:MAX_MEMORY_CHARACTERS]
        key = storable(key).strip() or f"{kind}:{digest(text)[:12]}"
        return Record(f"m{secrets.token_hex(5)}", kind, key, text, storable(source), now, confidence)

    def _put(self, records: MemoryRecords, record: Record, conversation: str, message: str) -> Record:
        slot = self._slot(record.key)
        if old := records.current(slot):
            rank, old_rank = _rank(record.source, conversation), _rank(old.source, old.conversation)
            if (old_rank and not rank) or (conversation and record.time < old.time):
                return _record(old)
            if old.text.casefold() == record.text.casefold():
                repeated = old._replace(time=record.time)
                # A repeat belongs to the latest conversation that made it, and so lasts as long as that does.
                if rank > old_rank or (rank == old_rank and conversation != old.conversation):
                    repeated = repeated._replace(
                        source=record.source, confidence=record.confidence, conversation=conversation, message=message
                    )
                records.update(repeated)
                return _record(repeated)
            records.supersede(old)
        terms = index_terms(record.text)
        if record.kind == "fact":
            terms += [*index_terms(record.key.replace("_", " ")), _topic_term(record.key.partition(":")[0])]
        row = MemoryRow(**asdict(record), owner=self._owner, slot=slot, conversation=conversation, message=message)
        records.add(row, terms)
        return record

    def _slot(self, key: str) -> str:
        return digest(self._owner + key.strip().casefold())


def _record(row: MemoryRow) -> Record:
    return Record(*(getattr(row, field.name) for field in fields(Record)))


def _rank(source: str, conversation: str) -> int:
    """2 for the developer, 1 for the user, 0 for a tool or a model."""
    return int(source.startswith("user,")) if conversation else 2


def _quotes(episode: MemoryRow, fact: MemoryRow) -> bool:
    value = (fact.key.partition(":")[2] or fact.text).casefold()
    # A short value, such as an age, also turns up by chance in other conversations.
    near = episode.conversation == fact.conversation or len(value.encode()) > 4
    return bool(episode.message == fact.message or (near and value in episode.text.casefold()))


def _topic_term(topic: str) -> str:
    return f"topic {topic.casefold()}"


def _block_key(slot: str) -> str:
    return f"memory:{slot[:16]}"


def _terse(row: MemoryRow) -> str:
    name = row.key.partition(":")[0]
    return row.text if row.kind != "fact" or row.text.startswith(f"{name}:") else f"{name}: {row.text}"


def _label(row: MemoryRow) -> str:
    remark = " (a later change)" if row.key.startswith(CHANGE) else ""
    return f"{row.source}, {datetime.fromtimestamp(row.time, UTC):%Y-%m-%d}{remark}"
