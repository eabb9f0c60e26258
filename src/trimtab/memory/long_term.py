"""Long-term memory: one user's profile, facts and earlier conversations, and the rules that a developer adds."""

import builtins
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from trimtab.errors import InputError, NotFoundError
from trimtab.history.facts import facts_in_sentence, fields_of
from trimtab.history.transcript import Transcript
from trimtab.jsonio import digest
from trimtab.memory import writing
from trimtab.memory.past import FindAlike, Hit, Past
from trimtab.memory.profile import given, in_order, profile, with_history
from trimtab.memory.records import DEVELOPER, GIVEN, Record, block_key, record_of, slot_of
from trimtab.store.database import Database
from trimtab.store.erasure import erase_copies
from trimtab.store.memories import owner_id
from trimtab.store.memory_records import MemoryRecords
from trimtab.store.memory_rows import MemoryRow, episode_shelf, index
from trimtab.store.search import Shelf, stocked, storable
from trimtab.text.private import mask_private
from trimtab.text.queries import query_terms
from trimtab.text.secrets import has_secret

MAX_MEMORY_CHARACTERS = 4_000
_NAMES_AN_ENTITY = 0.3  # The share of a query's weight that an entity's id or one of its values must match.


class Memory:
    """What is remembered of one user. Without a user: what the developer tells all of a tenant's conversations."""

    def __init__(
        self,
        database: Database,
        tenant: str,
        user: str,
        clock: Callable[[], float],
        redact: Callable[[str], str] | None = None,
        alike: FindAlike | None = None,
    ) -> None:
        self._alike = alike
        self._database, self._tenant, self._user, self._clock, self._redact = database, tenant, user, clock, redact
        self.owner, self.shared = owner_id(tenant, user), owner_id(tenant, "")
        self.shelves = self.owner, self.shared, episode_shelf(self.owner)

    def add(self, text: str, *, key: str | None = None) -> Record:
        """Remember a fact or a rule. A key that is in use corrects its fact, and the old value becomes history."""
        _check(text, key)
        if not key and self._user and len(facts := facts_in_sentence(text)) == 1:
            key = facts[0].key
        with self._writing() as records:
            return self._give(records, MemoryRow("fact" if key else "rule", key or "", text, DEVELOPER, self._clock()))

    def correct(self, id_or_key: str, text: str) -> Record:
        """Put this text in the place of a record, which becomes history."""
        _check(text, id_or_key)
        with self._writing() as records:
            old = self._named(records, id_or_key)[0]
            kind = "fact" if old.kind == "fact" else "rule"
            return self._give(records, MemoryRow(kind, old.key, text, DEVELOPER, self._clock()))  # type: ignore[arg-type]

    def profile(self) -> builtins.list[Record]:
        """What opens each new conversation: all that the developer added, and then the user's statements in order."""
        with self._reading() as records:
            said = in_order(row for bundle in profile(records) for row in bundle)
            return [record_of(row) for row in (*in_order(given(records)), *said)]

    def search(self, query: str, limit: int = 10) -> builtins.list[Record]:
        """The current facts, rules and excerpts of conversations that bear on the query, best first."""
        if not isinstance(query, str) or type(limit) is not int or limit < 0:
            raise InputError("A query is a string, and its limit a whole number.")
        with self._reading() as records:
            shelves = stocked(records.connection, self.owner)
            facts = [row for shelf in shelves for bundle in find_facts(records, shelf, query, limit) for row in bundle]
        excerpts: dict[str, MemoryRow] = {}
        hits, changed = self.recall(query)
        for row in (row for hit in hits for row in hit.rows if row.id not in changed):
            excerpts[row.id] = max(excerpts.get(row.id, row), row, key=lambda form: len(form.text))
        # Excerpts get up to half of the places, and whatever facts leave free.
        rows = [*facts[: limit - min(len(excerpts), limit // 2)], *excerpts.values()]
        return [record_of(row) for row in rows[:limit]]

    def recall(self, query: str, outside: str = "") -> tuple[builtins.list[Hit], set[str]]:
        """Excerpts of the user's conversations but the one with the id `outside`, and the ids of the outdated ones."""
        with self._reading() as records:
            if not (shelves := stocked(records.connection, episode_shelf(self.owner))):
                return [], set()
        alike = self._alike(self.owner, shelves[0], query) if self._alike else None
        with self._reading() as records:
            past = Past(records, shelves[0], query, self._clock(), outside, alike)
            return past.hits(), past.changed

    def get(self, id_or_key: str) -> Record:
        with self._reading() as records:
            return record_of(self._named(records, id_or_key)[-1])

    def list(self, history: bool = False) -> builtins.list[Record]:
        """The current records, oldest first; with `history`, the superseded ones too. Excerpts are left out."""
        with self._reading() as records:
            rows = records.listed("current", "superseded", "withdrawn") if history else records.listed("current")
        return [record_of(row) for row in rows]

    def forget(self, id_or_key: str) -> int:
        """Erase a record with its history, the episodes that quote it, and its copies. Returns the records erased."""
        with self._database.erasing() as connection:
            records = MemoryRecords(self._database, connection, self.owner)
            records.lock()
            named = records.in_slots({row.slot for row in self._named(records, id_or_key)})
            gone = {*named, *writing.quoting(records.learned(), named)}
            # Another fact that the same sentence states stays, but no longer quotes the sentence.
            for row in [row for row in gone if row.kind == "fact" and row not in named and row.context]:
                records.rate(row, row._replace(context=""))
            slots = {row.slot for row in gone if row.kind != "fact" or row in named or not row.context}
            records.erase(slots)
            records.mark_observed(writing.wording_of(row.conversation, row) for row in gone)
            keys = {block_key(row.slot, row.role == "sequel") for row in gone}
            erase_copies(connection, self._tenant, self._user, keys=keys)
        self._database.scrub()
        return sum(
            row.slot in slots and row.state != "repeated" and (row.place is None or row in named) for row in gone
        )

    def observe(
        self, conversation: str, rows: Iterable[MemoryRow], root: str, live: str = "", edited: Transcript | None = None
    ) -> None:
        """Remember what a conversation showed, oldest first, on the branch that starts with the message `root`.

        `live` is the hash of a message that the user has just sent. `edited` is the branch, if it is not the one
        that the conversation's last call had.
        """
        safe = [kept._replace(root=root) for row in rows if (kept := self._safe(row))]
        if self._user and (safe or edited):
            with self._writing() as records:
                if edited:
                    writing.realign(records, conversation, edited)
                if safe:
                    writing.observe(records, conversation, safe, live, bool(edited))

    def forgotten(self, rows: Sequence[MemoryRow]) -> builtins.list[MemoryRow]:
        """Those of the rows that were once observed, and of which nothing is left."""
        with self._reading() as records:
            known = records.observed_among(writing.mark_of(self.owner, row) for row in rows)
            seen = [row for row in rows if writing.mark_of(self.owner, row) in known]
            left = {row.slot for row in records.in_slots({slot_of(self.owner, row.key) for row in seen})}
        return [row for row in seen if slot_of(self.owner, row.key) not in left]

    def _give(self, records: MemoryRecords, row: MemoryRow) -> Record:
        if (safe := self._safe(row._replace(worth=GIVEN))) is None:
            raise InputError("This looks like a credential, or redaction left nothing of it, so it is not remembered.")
        return record_of(writing.put(records, [safe])[0])

    def _named(self, records: MemoryRecords, id_or_key: str) -> builtins.list[MemoryRow]:
        if rows := records.named(storable(id_or_key), slot_of(self.owner, storable(id_or_key))):
            return rows
        raise NotFoundError(f"No memory has the id or key {id_or_key!r}.")

    def _safe(self, row: MemoryRow) -> MemoryRow | None:
        """The row as it may be stored, or None. An excerpt comes redacted and masked."""
        key, text = row.key, row.text
        if self._redact and row.place is None:
            text = self._redact(row.text)
            # A key such as `order:ord-42` repeats its value in a form that the hook may not recognise.
            topic, colon, _ = key.partition(":")
            key = f"{topic}:{text}" if colon and text != row.text else key and self._redact(key)
            row = row._replace(context=row.context if text == row.text else "")
        text = storable(text).strip()
        whole = f"{key * (row.kind == 'fact')}: {text}\n{row.context}"
        # A shared rule may well have a figure near the word "PIN", and holds nobody's own.
        is_secret = row.place is None and (mask_private(whole) != whole if self._user else has_secret(whole))
        if not text or is_secret:
            return None
        text = text[:MAX_MEMORY_CHARACTERS]
        key = storable(key).strip() or f"{row.kind}:{digest(text)[:12]}"
        return row._replace(key=key, text=text, source=storable(row.source), context=storable(row.context))

    @contextmanager
    def _reading(self) -> Iterator[MemoryRecords]:
        with self._database.read() as connection:
            yield MemoryRecords(self._database, connection, self.owner)

    @contextmanager
    def _writing(self) -> Iterator[MemoryRecords]:
        with self._database.write() as connection:
            records = MemoryRecords(self._database, connection, self.owner)
            records.lock()
            yield records


def find_facts(records: MemoryRecords, shelf: Shelf, query: str, limit: int) -> list[list[MemoryRow]]:
    """The facts and rules that share a word with the query, best first. An entity comes with all its fields."""
    records = replace(records, owner=shelf.id)
    hits = index.search(records.connection, shelf, query_terms(query), limit)
    rows, found = records.by_row(hit.entry for hit in hits), dict[str, list[MemoryRow]]()
    for score, row in ((hit.score, rows[hit.entry]) for hit in hits if hit.entry in rows):
        if row.role != "entity":
            found[row.id] = with_history(records, row)
        elif score >= max(_NAMES_AN_ENTITY, hits[0].score / 2) and row.context not in found:
            fields = records.current(slot_of(shelf.id, key) for key in fields_of(row.context))
            found[row.context] = in_order({row, *fields.values()})
    return list(found.values())


def _check(text: str, key: str | None) -> None:
    if not isinstance(text, str) or not text.strip() or not isinstance(key, str | None):
        raise InputError("A memory needs some text, and its key, if any, is a string.")
    if len(text) + len(key or "") > MAX_MEMORY_CHARACTERS:
        raise InputError(f"A memory holds up to {MAX_MEMORY_CHARACTERS:,} characters. Add this as a document.")
