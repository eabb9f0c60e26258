"""Reading a transcript file: messages, request bodies or an agent's log, as JSON or JSON Lines, gzipped or not."""

import gzip
import io
import json
import os
import sys
import zlib
from pathlib import Path
from typing import Any

from trimtab.errors import InputError
from trimtab.intake import logs
from trimtab.messages import Json
from trimtab.wire import detect
from trimtab.wire.base import listed

MAX_FILE_BYTES = 256 << 20
_GZIP, _SQLITE = b"\x1f\x8b", b"SQLite format 3\0"
_SUFFIXES = (".json", ".jsonl", ".json.gz", ".jsonl.gz")


class NoConversationError(InputError):
    """The file is sound JSON of some other kind."""


def files_in(folder: Path) -> list[Path]:
    """The files at any depth that may be transcripts. A Mac leaves a `._` twin beside each file that it copies."""
    named = (path for path in folder.rglob("*") if path.name.lower().endswith(_SUFFIXES))
    return sorted(path for path in named if path.is_file() and not path.name.startswith("._"))


def read_requests(path: str | Path) -> list[Json]:
    """The request bodies in a file, or on standard input for "-". Lines that are messages make one body."""
    name = "standard input" if str(path) == "-" else str(path)
    try:
        with sys.stdin.buffer if str(path) == "-" else Path(path).expanduser().open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if data.startswith(_SQLITE):
            raise InputError("it is a store, not a transcript. Name it with --store")
        if data.startswith(_GZIP) and len(data) <= MAX_FILE_BYTES:
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise InputError(f"it is over the limit of {MAX_FILE_BYTES >> 20} MiB")
        bodies = _bodies(_values(data.decode(json.detect_encoding(data))))
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InputError(f"Cannot read {name}: the gzip data is damaged or cut short.") from None
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}.") from None
    except RecursionError:
        raise InputError(f"Cannot read {name}: it is nested too deeply.") from None
    except UnicodeDecodeError as error:
        raise InputError(f"Cannot read {name}: byte {error.start} is not {error.encoding}. Save it as UTF-8.") from None
    except ValueError as error:
        raise InputError(f"Cannot read {name}: {error}.") from None
    if not bodies or not all(map(_has_history, bodies)):
        raise NoConversationError(
            f"{name} must hold a JSON array of messages, a request body, JSON Lines of either kind, or a session log."
        )
    return bodies


def _bodies(values: list[Any]) -> list[Any]:
    if len(values) == 1 and isinstance(values[0], list) and _are_bodies(values[0]):
        values = values[0]
    if values and (all(map(_is_message, values)) or logs.is_session(values)):
        values = [values]
    return [body for value in values for body in _bodies_in(value)]


def _bodies_in(value: Any) -> list[Any]:
    if isinstance(value, list):
        if (read := logs.bodies_in(value)) is not None:
            return read
        is_talk = not value or any(isinstance(item, dict) and "role" in item for item in value)
        return [{detect(value).history_key: value}] if is_talk else []
    # An export may keep its messages beside other state.
    read = logs.bodies_in(list(listed(value, "messages")))
    return [value] if read is None else [value | body for body in read]


def write_text(path: str | os.PathLike[str], text: str) -> None:
    """Half a surrogate pair is written as its escape, which JSON reads back."""
    try:
        Path(path).expanduser().write_text(text, encoding="utf-8", errors="backslashreplace")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def _has_history(value: Any) -> bool:
    return isinstance(value, dict) and ("messages" in value or "input" in value)


def _are_bodies(values: list[Any]) -> bool:
    return bool(values) and all(_has_history(value) and not _is_message(value) for value in values)


def _is_message(value: Any) -> bool:
    return isinstance(value, dict) and ("role" in value or "type" in value) and "messages" not in value


def _values(text: str) -> list[Any]:
    decoder, values, at = json.JSONDecoder(), list[Any](), 0
    while (at := json.decoder.WHITESPACE.match(text, at).end()) < len(text):  # type: ignore[attr-defined]
        try:
            value, at = decoder.raw_decode(text, at)
        except json.JSONDecodeError:
            # A session that is still running may end in half a line.
            if text.find("\n", at) < 0 and logs.is_session(values):
                break
            raise
        values.append(value)
    return values
