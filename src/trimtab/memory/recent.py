"""The user's latest conversations in brief, for a request that names nothing in them."""

from collections.abc import Callable
from itertools import groupby

from trimtab.memory.records import words_of
from trimtab.store.memory_records import MemoryRecords
from trimtab.store.memory_rows import MemoryRow
from trimtab.text.identifiers import names, numbers
from trimtab.text.passages import clip

_EXCERPTS = 96  # The latest requests and replies. It bounds the work.
_BYTES, _BRIEF_BYTES, _CLIPPED_CHARS = 1800, 600, 120
_FEW_TURNS = 2


def recent(
    records: MemoryRecords, outside: str, brief: bool, is_wanted: Callable[[list[MemoryRow]], bool]
) -> list[list[MemoryRow]]:
    """Requests with their replies, the newest first. Short conversations lead, since they can be shown whole.

    `brief` gives only a few short ones, beside a match that may be strong by chance.
    """
    rows = sorted(records.latest_dialogue(_EXCERPTS, _FEW_TURNS + 1), key=lambda row: row.place or 0)
    talks = [list(talk) for name, talk in groupby(rows, lambda row: row.conversation) if name != outside]
    outdated = records.outdated_in({row.message for row in rows})
    found, room = [], _BRIEF_BYTES if brief else _BYTES
    for talk in sorted(talks, key=lambda talk: (talk[-1].turn > _FEW_TURNS, -talk[-1].time, -talk[-1].row)):
        is_short = talk[-1].turn <= _FEW_TURNS
        turns = [list(turn) for _, turn in groupby(talk, lambda row: row.turn)]
        shown = []
        for turn in turns if is_short else turns[: not brief]:
            # Of a message that was cut between its authors, neither part makes sense alone.
            asked = [turn[0], *[row for row in turn[1:-1] if row.role not in (turn[0].role, "reply")][:1]]
            is_current = not any(
                old.message == r.message and words_of(old) in r.text for old in outdated for r in asked
            )
            if turn[0].role != "reply" and turn[-1].role == "reply" and is_current and is_wanted(turn):
                most = _CLIPPED_CHARS * (2 if is_short else 1)
                shown += [row._replace(text=clip(row.text, most)) for row in (*asked, turn[-1])]
        if shown and (size := sum(len(row.text.encode()) for row in shown)) <= room:
            found.append(shown)
            room -= size
    return found


def has_result(turn: list[MemoryRow]) -> bool:
    """Whether the reply gives a figure or an identifier that the request did not, as a mere assent never does."""
    asked, reply = " ".join(row.text for row in turn[:-1]), turn[-1].text
    return bool({*numbers(reply), *names(reply)} - {*numbers(asked), *names(asked)})
