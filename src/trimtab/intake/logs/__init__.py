"""What agents and frameworks save, read as request bodies. A body's `recorded` field lists the calls that were made."""

from typing import Any

from trimtab.errors import InputError
from trimtab.intake.logs import ai_sdk, claude_code, codex, langchain
from trimtab.intake.logs.recording import RECORDED
from trimtab.messages import Json

__all__ = ["RECORDED", "bodies_in", "is_session"]

_SESSIONS = {"a Claude Code session": claude_code, "a Codex session": codex}
_READERS = {**_SESSIONS, "LangChain messages": langchain, "AI SDK messages": ai_sdk}


def is_session(entries: list[Any]) -> bool:
    """Whether these are lines of a file that a client appends to while it runs."""
    return any(reader.writes(entry) for reader in _SESSIONS.values() for entry in entries if isinstance(entry, dict))


def bodies_in(entries: list[Any]) -> list[Json] | None:
    """The conversations in a log's lines or an export's messages, the main one last. None if they are neither."""
    for name, reader in _READERS.items():
        if any(reader.writes(entry) for entry in entries if isinstance(entry, dict)):
            try:
                bodies: list[Json] = reader.read(entries)
            except KeyError as error:
                raise InputError(f"it looks like {name}, but an entry lacks {error}") from None
            except (TypeError, AttributeError, IndexError) as error:
                raise InputError(f"it looks like {name}, but a field has the wrong type ({error})") from None
            return bodies
    return None
