"""A span of a message, and whose words it holds."""

from typing import Literal, NamedTuple, TypeAlias

Voice: TypeAlias = Literal["user", "harness", "third party", "tool", "assistant"]
Purpose: TypeAlias = Literal["standing", "reminder", "summary", "attached"]


class Voiced(NamedTuple):
    """Offsets are into the source's `original`."""

    start: int
    end: int
    voice: Voice
    purpose: Purpose | None = None
    """For the harness: instructions in force, a passing reminder, its summary of earlier turns, or attached files."""
    key: str = ""
    """For standing text: a later span with the same key replaces this one."""
