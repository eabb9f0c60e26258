"""Storing observations: each counts once, the latest value stands, and what was edited out is withdrawn."""

import secrets
from collections.abc import Iterable, Iterator, Sequence

from trimtab.history.transcript import Transcript
from trimtab.jsonio import compact, digest
from trimtab.memory.profile import CANDIDATES
from trimtab.memory.records import MODEL, is_users, sequel, slot_of, words_of
from trimtab.store.memory_records import MemoryRecords
from trimtab.store.memory_rows import MemoryRow, State
from trimtab.text.terms import find_whole, term_set

_ALIKE = 1 / 3  # An edit keeps at least this share of the words that the two openings have between them.
_TELLING_BYTES = 4  # A value no longer than this, such as an age, also turns up by chance in other conversations.


def mark_of(owner: str, row: MemoryRow) -> str:
    """The digest by which an observation is known again. Stores hold these, so it never changes."""
    return digest(compact([owner, row.message, row.key]))


def wording_of(conversation: str, row: MemoryRow) -> str:
    """The digest by which an observation is known again in its own conversation, wherever its message now stands."""
    return digest(compact([conversation, row.key if row.place is None else "", row.text]))


def observe(records: MemoryRecords, conversation: str, rows: Sequence[MemoryRow], live: str, is_edit: bool) -> None:
    """`live` is the hash of the message that the user has just sent.

    That one is news even if another conversation opened with the same words. Any other that has been observed before
    is resent history: it keeps its first time, and what has since been erased stays so.
    """
    fresh = {mark_of(records.owner, row): row for row in (*rows, *_changed_facts(records, rows))}
    here = {digest(mark + conversation): mark for mark, row in fresh.items() if row.message == live}
    new = records.mark_observed([*fresh, *here])
    new |= {mark for local, mark in here.items() if local in new}
    if is_edit:
        fresh = _as_first_said(records, conversation, fresh, live)
    twins: dict[str, list[MemoryRow]] = {}
    for old in records.in_slots({slot_of(records.owner, row.key) for mark, row in fresh.items() if mark not in new}):
        twins.setdefault(mark_of(records.owner, old), []).append(old)
    # What comes before an observation that is already known is older than it, even if it looks new.
    known = {row.key: at for at, (mark, row) in enumerate(fresh.items()) if mark not in new}
    taken = []
    for at, (mark, row) in enumerate(fresh.items()):
        if at > known.get(row.key, -1):
            taken.append(row)
        elif own := next((old for old in twins.get(mark, ()) if old.conversation == conversation), None):
            if not own.root and own.text == row.text:
                records.rate(own, row)
        elif mark in twins:
            taken.append(row._replace(time=twins[mark][0].time, state="repeated"))
    put(records, [row._replace(conversation=conversation) for row in taken])


def _as_first_said(
    records: MemoryRecords, conversation: str, rows: dict[str, MemoryRow], live: str
) -> dict[str, MemoryRow]:
    """After an edit or the client's own compaction, old messages come again under new hashes. They are no news."""
    wordings = {mark: wording_of(conversation, row) for mark, row in rows.items() if row.message != live}
    if not wordings:
        return rows
    forgotten = records.observed_among(wordings.values())
    times = {wording_of(conversation, old): old.time for old in records.of_conversation(conversation)}
    return {
        mark: row._replace(time=times.get(wording, row.time))
        for mark, row in rows.items()
        if (wording := wordings.get(mark, "")) in times or wording not in forgotten
    }


def put(records: MemoryRecords, rows: Sequence[MemoryRow]) -> list[MemoryRow]:
    """Store rows of one conversation, or the developer's, oldest first. Returns what is then current in their slots."""
    rows = [row._replace(id=f"m{secrets.token_hex(5)}", slot=slot_of(records.owner, row.key)) for row in rows]
    current = records.current({row.slot for row in rows})
    place = records.next_place(rows[0].conversation) if any(row.place is not None for row in rows) else 0
    added: dict[str, MemoryRow] = {}
    replaced: dict[State, list[MemoryRow]] = {"repeated": [], "superseded": []}
    for row in rows:
        row = row._replace(owner=records.owner, place=None if row.place is None else (place := place + 1))
        if (old := current.get(row.slot)) and row.state == "current":
            state: State = "repeated" if old.text.casefold() == row.text.casefold() else "superseded"
            if not _may_replace(row, old) or (state == "repeated" and row.conversation == old.conversation == ""):
                continue
            if row.conversation and row.time < old.time:
                row = row._replace(state=state)
            elif old.id in added:
                added[old.id] = old._replace(state=state)
            else:
                replaced[state].append(old)
            if state == "superseded" and row.context and is_users(row) and row.role != "sequel":
                row = row._replace(role="update")
        added[row.id] = row
        if row.state == "current":
            current[row.slot] = row
    for state, olds in replaced.items():
        records.set_state(olds, state)
    records.add(list(added.values()))
    return list(current.values())


def _may_replace(new: MemoryRow, old: MemoryRow) -> bool:
    """A tool never overrides a person. A model may update what the user said in an earlier message."""
    if not new.conversation or is_users(new) or new.place is not None:
        return True
    if is_users(old):
        return new.source == MODEL and new.message != old.message and new.text.casefold() != old.text.casefold()
    return bool(old.conversation)


def _changed_facts(records: MemoryRecords, rows: Sequence[MemoryRow]) -> Iterator[MemoryRow]:
    """A change that names a fact's value, as "I quit Deloitte" does, joins that fact."""
    if not (changes := [row for row in rows if row.role == "change" and row.kind == "episode"]):
        return
    stated = {row.key for row in rows if row.kind == "fact"}
    for fact in records.worthiest(CANDIDATES):
        for change in changes if fact.kind == "fact" and fact.key not in stated and is_users(fact) else ():
            if change.time >= fact.time and find_whole(change.text.casefold(), _value(fact)) >= 0:
                yield sequel(change._replace(worth=max(fact.worth, change.worth)), fact.key, fact.text, change.text)


def realign(records: MemoryRecords, conversation: str, transcript: Transcript) -> None:
    """Withdraw what came from messages that this branch has replaced, and restore what it holds.

    A branch that opens with other words may be a side request or a sub-agent's. It replaces an opening only if the
    two are alike, and then only what it no longer says.
    """
    rows, root, opening = records.of_conversation(conversation), transcript[0].link, transcript[0].message.text
    openings: dict[str, frozenset[str]] = {}
    for row in (row for row in rows if not row.seq and is_users(row)):
        openings[row.root] = openings.get(row.root, frozenset()) | term_set(words_of(row))
    terms = term_set(opening)
    edited = {other for other, old in openings.items() if len(old & terms) >= _ALIKE * len(old | terms) > 0}

    def stands(row: MemoryRow) -> bool:
        if row.root == root:
            return row.seq < len(transcript) and transcript[row.seq].link == row.message
        is_gone = row.root in edited and not row.seq and is_users(row) and words_of(row) not in opening
        return row.state != "withdrawn" and not is_gone

    moved = [row for row in rows if row.root and stands(row) == (row.state == "withdrawn")]
    records.set_state([row for row in moved if row.state != "withdrawn"], "withdrawn")
    records.set_state([row for row in moved if row.state == "withdrawn"], "superseded")
    records.settle({row.slot for row in moved})


def quoting(rows: Iterable[MemoryRow], originals: Sequence[MemoryRow]) -> list[MemoryRow]:
    """The rows that would give away what the originals say."""
    return [row for row in rows if any(_quotes(row, original) for original in originals)]


def _quotes(row: MemoryRow, original: MemoryRow) -> bool:
    value, words = _value(original), words_of(row).casefold()
    if row.message == original.message and (row.role in ("reply", "assistant", "step") or words in value):
        return True
    is_near = row.conversation == original.conversation or len(value.encode()) > _TELLING_BYTES
    # Another fact with the same value, such as a second town called Perth, is a fact of its own.
    return is_near and value in words and (row.kind != "fact" or row.message == original.message)


def _value(row: MemoryRow) -> str:
    return ((row.kind == "fact" and row.key.partition(":")[2]) or row.text).casefold()
