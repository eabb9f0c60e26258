"""Records that tools return whole, and what a call changed in one."""

from typing import Any

from trimtab.history.transcript import Source, Transcript
from trimtab.intake.reducers.tree import parse

_LONGEST_RECORD = 20_000
_MESSAGES_BACK = 100
"""A record that is about to be changed was looked up shortly before."""


def record_in(result: Source) -> dict[str, Any]:
    """The JSON object that a result is, or an empty one."""
    found = parse(result.original) if result.original[:1] == "{" and len(result.original) < _LONGEST_RECORD else None
    return found if isinstance(found, dict) else {}


def identity_of(result: Source) -> tuple[str, ...]:
    """For a record that its call names: its first value and its fields."""
    return result.derived(_identity)


def _identity(result: Source) -> tuple[str, ...]:
    record = record_in(result)
    first = str(next(iter(record.values()), ""))
    return (first, *record) if record and first in map(str, result.arguments.values()) else ()


def changes(transcript: Transcript, result: Source) -> dict[str, Any]:
    """The fields that differ from the record's last copy. A list that only grew gives its new items, as +name."""
    if not (identity := identity_of(result)):
        return {}
    earlier = (
        s for record in transcript.records[max(result.seq - _MESSAGES_BACK, 0) : result.seq] for s in record.results
    )
    if not (copies := [source for source in earlier if identity_of(source) == identity]):
        return {}
    before, changed = record_in(copies[-1]), {}
    for key, value in record_in(result).items():
        was = before[key]
        if isinstance(value, list) and isinstance(was, list) and 0 < len(was) < len(value) and value[: len(was)] == was:
            changed[f"+{key}"] = value[len(was) :]
        elif value != was:
            changed[key] = value
    return changed
