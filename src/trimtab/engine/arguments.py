"""Checking what callers pass, so that a mistake is named where it is made."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from trimtab.blocks import Document
from trimtab.engine.receiving import MAX_MESSAGE_CHARS
from trimtab.errors import ConfigError, InputError
from trimtab.jsonio import mend
from trimtab.wire.base import field

MAX_NAME_CHARS, MAX_DOCUMENTS = 512, 1000


def checked_size(value: Any, what: str, least: int) -> int | None:
    if value is not None and (type(value) is not int or value < least):
        raise ConfigError(f"{what} is a whole number of tokens, at least {least}, not {value!r}.")
    return value


def checked_name(value: Any, what: str) -> str:
    """An empty name is refused, since taking it for no name would put many callers in one place."""
    if value is None:
        return ""
    if not isinstance(value, str) or not 0 < len(value) <= MAX_NAME_CHARS or "\0" in value or mend(value) != value:
        raise InputError(f"{what} must be a string of 1 to {MAX_NAME_CHARS} characters, not {repr(value)[:40]}.")
    return value


def read_documents(given: Iterable[Any] | None, redact: Callable[[str], str] | None) -> list[Document]:
    """A source becomes part of labels and keys, so it is redacted here; a text is redacted as it is stored."""
    if given is None:
        return []
    if isinstance(given, str | Mapping) or not isinstance(given, Iterable):
        raise InputError("documents must be a list of chunks, each with an id and a text.")
    documents, chars = [], 0
    for at, chunk in enumerate(given):
        if at == MAX_DOCUMENTS:
            raise InputError(f"A call takes up to {MAX_DOCUMENTS:,} documents.")
        chunk_id, text, score = field(chunk, "id"), field(chunk, "text"), field(chunk, "score")
        if not isinstance(chunk_id, str | int) or chunk_id == "" or not isinstance(text, str):
            raise InputError(f'Document {at} needs an id and a text, as in {{"id": "faq-3", "text": "..."}}.')
        if (chars := chars + len(text)) > MAX_MESSAGE_CHARS:
            raise InputError(f"A call's documents hold up to {MAX_MESSAGE_CHARS:,} characters in all.")
        source, date, version = (
            "" if (value := field(chunk, key)) is None else mend(str(value)) for key in ("source", "date", "version")
        )
        source = mend(redact(source)) if redact and source else source
        documents.append(Document(mend(str(chunk_id)), mend(text), source, date, version, score))
    return documents
