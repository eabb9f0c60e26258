"""The append-only log of conversations, message bodies and calls."""

import json
import secrets
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple, TypeVar

from pydantic_core import to_json
from sqlalchemy import Column, Connection, Executable, Row, bindparam, insert, or_, select, update

from trimtab.errors import NotFoundError, StoreError
from trimtab.jsonio import DIGEST_CHARS, compact, encode
from trimtab.messages import Json
from trimtab.store.codec import from_stored, to_stored
from trimtab.store.database import Database
from trimtab.store.manifest import LoggedOutcome, Manifest
from trimtab.store.schema import bodies, calls, conversations, events
from trimtab.values import value_class

T = TypeVar("T")
_BATCH = 400


class Owner(NamedTuple):
    """Whose rows these are. An empty string means that none was given."""

    tenant: str = ""
    user: str = ""
    session: str = ""


@value_class()
class ConversationRow:
    id: str
    owner: Owner
    family: str
    created: float
    updated: float
    state: Json
    """What is set through the API rather than said in a message: pins, the task, count corrections."""
    calls: int = 0
    version: int = 0
    """0 until it is stored."""
    forked_at: str | None = None


class CallRow(NamedTuple):
    number: int
    parent: int | None
    time: float
    tip: str
    output: str | None
    added: list[str]

    @property
    def bodies(self) -> list[str]:
        """The digests of the added messages. In `added`, a message's identity may follow its digest."""
        return [added[:DIGEST_CHARS] for added in self.added]


class Match(NamedTuple):
    """A logged call whose history or output a request begins with."""

    conversation: str
    number: int
    length: int
    fed_back: bool


class ConflictError(StoreError):
    """Someone else changed the conversation first."""

    def __init__(self, message: str = "The conversation keeps being changed by other callers.") -> None:
        super().__init__(message)


_SWAP = update(conversations).where(conversations.c.id == bindparam("key"), conversations.c.version == bindparam("was"))
_ADD_CALL = insert(calls)
_SET_OUTCOME = update(calls).where(
    calls.c.conversation == bindparam("key"), calls.c.number == bindparam("call"), calls.c.tip == bindparam("history")
)
_CONVERSATION = select(conversations).where(conversations.c.id == bindparam("key"))
_CALL_COUNT = select(conversations.c.calls).where(conversations.c.id == bindparam("key"))
_CALLS = (
    select(*(calls.c[name] for name in CallRow._fields))
    .where(calls.c.conversation == bindparam("key"))
    .order_by(calls.c.number)
)
_MATCHING = (
    select(calls.c.conversation, calls.c.number, calls.c.tip, calls.c.output, calls.c.time, conversations.c.calls)
    .join(conversations, conversations.c.id == calls.c.conversation)
    .where(or_(calls.c.tip.in_(bindparam("links")), calls.c.output.in_(bindparam("links"))))
)


class Log:
    def __init__(self, database: Database) -> None:
        self.database = database
        self._add_bodies = database.insert(bodies).on_conflict_do_nothing()
        self._create = database.insert(conversations).on_conflict_do_nothing().returning(conversations.c.id)

    def append(
        self,
        row: ConversationRow,
        call: CallRow,
        manifest: Manifest,
        new_bodies: Mapping[str, bytes],
        ending: str | None = None,
        lender: str | None = None,
    ) -> ConversationRow:
        """Store a call with its bodies, all or nothing, if the conversation is still as `row` has it.

        A fork's first call may leave out the bodies of a `lender`, which must then still have its log.
        """
        record = {
            "conversation": row.id,
            **call._asdict(),
            "added": " ".join(call.added),
            "uses": " ".join(new_bodies.keys() - call.bodies),
            "manifest": stored_bytes(manifest),
            "ending": ending,
        }
        with self.database.write() as connection:
            # An erasure cannot see a relative that is still being added, and would take the bodies that they share.
            if not row.version and not row.owner.session:
                self.database.hold_off_erasure(connection)
            row = self._swap(connection, row, row.state, call.number, call.time)
            if lender and not connection.scalar(_CALL_COUNT, {"key": lender}):
                raise ConflictError
            if new_bodies:
                # In one order, so that relatives which add the same bodies cannot deadlock.
                rows = [{"family": row.family, "digest": key, "json": new_bodies[key]} for key in sorted(new_bodies)]
                self.database.change(connection, self._add_bodies, *rows)
            self.database.change(connection, _ADD_CALL, record)
        return row

    def set_state(self, row: ConversationRow, state: Json, now: float) -> ConversationRow:
        with self.database.write() as connection:
            return self._swap(connection, row, state, row.calls, now)

    def set_outcome(self, conversation: str, number: int, tip: str, outcome: LoggedOutcome) -> bool:
        """The tip keeps a late reply out of a session that has since been erased and begun again. Then it is False."""
        call = {"key": conversation, "call": number, "history": tip}
        with self.database.write() as connection:
            return bool(self.database.change(connection, _SET_OUTCOME, {**call, "outcome": stored_bytes(outcome)}))

    def _swap(
        self, connection: Connection, row: ConversationRow, state: Json, count: int, now: float
    ) -> ConversationRow:
        changes: Json = {"version": new_version(), "calls": count, "updated": now}
        values = changes if row.version and state is row.state else {**changes, "state": encode(compact(state))}
        if row.version:
            swapped = bool(self.database.change(connection, _SWAP, {"key": row.id, "was": row.version, **values}))
        else:
            fixed = {"id": row.id, **row.owner._asdict(), "family": row.family, "created": row.created}
            fixed["forked_at"] = row.forked_at
            swapped = connection.scalar(self._create, fixed | values) is not None
        if not swapped:
            raise ConflictError
        return replace(row, state=state, **changes)

    def conversation(self, conversation: str) -> ConversationRow | None:
        with self.database.read() as connection:
            row = connection.execute(_CONVERSATION, {"key": conversation}).first()
            return _conversation_row(row) if row else None

    def conversations(self, tenant: str | None = None, user: str | None = None) -> list[ConversationRow]:
        """The most recently used first. None matches any."""
        wanted = {"tenant": tenant, "user": user}
        conditions = (conversations.c[key] == value for key, value in wanted.items() if value is not None)
        with self.database.read() as connection:
            rows = connection.execute(select(conversations).where(*conditions).order_by(conversations.c.updated.desc()))
            return [_conversation_row(row) for row in rows]

    def deepest_match(self, chain: Sequence[str]) -> Match | None:
        """The call that covers most of a history, given as its hash chain: one still at its head, then the latest."""
        with self.database.read() as connection:
            end, size = len(chain), 16
            while end > 0:
                start = max(end - size, 0)
                lengths = {link: length for length, link in enumerate(chain[start:end], start + 1)}
                rows = connection.execute(_MATCHING, {"links": list(lengths)})
                found = [
                    (lengths[link], link == tip, number == count, time, number, conversation)
                    for conversation, number, tip, output, time, count in rows
                    for link in (tip, output)
                    if link in lengths
                ]
                if found:
                    length, direct, _, _, number, conversation = max(found)
                    return Match(conversation, number, length, fed_back=not direct)
                end, size = start, _BATCH
        return None

    def add_event(self, conversation: str, time: float, event: Json) -> None:
        with self.database.write() as connection:
            if not hold(connection, conversation):
                raise NotFoundError("This conversation has been forgotten.")
            connection.execute(
                insert(events), {"conversation": conversation, "time": time, "json": encode(compact(event))}
            )

    def events(self, conversation: str) -> list[Json]:
        """What happened between calls, oldest first: each scope that was handed out, with what it saw."""
        query = (
            select(events.c.time, events.c.json).where(events.c.conversation == conversation).order_by(events.c.time)
        )
        with self.database.read() as connection:
            return [{"time": time, **json.loads(data)} for time, data in connection.execute(query)]

    def calls(self, conversation: str) -> dict[int, CallRow]:
        with self.database.read() as connection:
            rows = connection.execute(_CALLS, {"key": conversation}).all()
        return {
            number: CallRow(number, parent, time, tip, output, added.split())
            for number, parent, time, tip, output, added in rows
        }

    def manifests(self, conversation: str, numbers: Collection[int], *, brief: bool = False) -> dict[int, Manifest]:
        """`brief` ones lack their entries and memo, and have decisions only where the call was a rewrite."""
        load = _load_brief if brief else json.loads
        found = self._json(calls.c.manifest, conversation, numbers, load)
        return {number: from_stored(Manifest, data) for number, data in found.items()}

    def outcomes(self, conversation: str, numbers: Collection[int]) -> dict[int, LoggedOutcome]:
        found = self._json(calls.c.outcome, conversation, numbers)
        return {number: from_stored(LoggedOutcome, data) for number, data in found.items()}

    def bodies(self, family: str, digests: Collection[str]) -> dict[str, Any]:
        found = self._json(bodies.c.json, family, set(digests))
        if not found.keys() >= set(digests):
            raise ConflictError("The conversation was erased while it was being read.")
        return found

    def _json(
        self, column: Column[Any], within: str, wanted: Iterable[T], load: Callable[[bytes], Any] = json.loads
    ) -> dict[T, Any]:
        found: dict[T, Any] = {}
        # A list of keys takes longer to bind than its rows take to fetch.
        if isinstance(wanted, range):
            keys: list[Json] = [{"start": wanted.start, "stop": wanted.stop}]
        else:
            keys = [{"keys": batch} for batch in batches(wanted)]
        query = _by_key(column, isinstance(wanted, range))
        with self.database.read() as connection:
            for batch in keys:
                rows = connection.execute(query, {"within": within, **batch}).all()
                found |= {name: load(data) for name, data in rows}
        return found


@cache
def _by_key(column: Column[Any], is_range: bool) -> Executable:
    """Selects a column by the two parts of its table's key."""
    within, key = column.table.primary_key
    wanted = (key >= bindparam("start")) & (key < bindparam("stop")) if is_range else key.in_(bindparam("keys"))
    return select(key, column).where(within == bindparam("within"), wanted, column.is_not(None))


def _load_brief(stored: bytes) -> Json:
    # The entries are most of the bytes, so they are cut out unparsed. Inside a string these quotes would be escaped.
    head, _, rest = stored.partition(b'"entries":[')
    _, follows, tail = rest.partition(b'],"envelope":')
    data: Json = json.loads(head + b'"envelope":' + tail if follows else stored)
    return data | {"entries": (), "memo": None} | ({} if data.get("reason") else {"decisions": ()})


def new_version() -> int:
    """Random, so that a conversation that is erased and begun again never repeats one. Never 0."""
    return secrets.randbits(62) + 1


def hold(connection: Connection, conversation: str) -> bool:
    """Lock its row, so that an erasure comes wholly before this transaction or wholly after. False if it is gone."""
    touch = update(conversations).where(conversations.c.id == conversation).values(calls=conversations.c.calls)
    return bool(connection.execute(touch).rowcount)


def stored_bytes(value: Manifest | LoggedOutcome) -> bytes:
    data = to_stored(value)
    try:
        # Many times faster over a note than the standard library, but it refuses half of a surrogate pair.
        return to_json(data, inf_nan_mode="constants")
    except ValueError:
        return encode(compact(data))


def batches(values: Iterable[T]) -> Iterator[list[T]]:
    """Lists short enough for one IN clause."""
    listed = list(values)
    return (listed[start : start + _BATCH] for start in range(0, len(listed), _BATCH))


def _conversation_row(row: Row[Any]) -> ConversationRow:
    owner = Owner(row.tenant, row.user, row.session)
    return ConversationRow(
        row.id,
        owner,
        row.family,
        row.created,
        row.updated,
        json.loads(row.state),
        row.calls,
        row.version,
        row.forked_at,
    )
