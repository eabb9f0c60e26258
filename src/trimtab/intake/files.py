"""Reading a transcript file: a JSON array of messages, a request body, or JSON Lines."""

import json
import sys
from pathlib import Path
from typing import Any

from trimtab.errors import InputError
from trimtab.messages import Json
from trimtab.wire import detect

MAX_FILE_BYTES = 256 << 20


def read_requests(path: str | Path) -> list[Json]:
    """The request bodies in a file, or on standard input for "-". Lines that are messages make one body."""
    name = "standard input" if str(path) == "-" else str(path)
    try:
        with sys.stdin.buffer if str(path) == "-" else Path(path).expanduser().open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise InputError(f"it is over the limit of {MAX_FILE_BYTES >> 20} MiB")
        values = _values(data.decode(json.detect_encoding(data)))
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}.") from None
    except RecursionError:
        raise InputError(f"Cannot read {name}: it is nested too deeply.") from None
    except UnicodeDecodeError as error:
        raise InputError(f"Cannot read {name}: byte {error.start} is not {error.encoding}. Save it as UTF-8.") from None
    except ValueError as error:
        raise InputError(f"Cannot read {name}: {error}.") from None
    if values and all(isinstance(value, dict) and ("role" in value or "type" in value) for value in values):
        values = [values]
    bodies = [{detect(value).history_key: value} if isinstance(value, list) else value for value in values]
    if not bodies or not all(isinstance(body, dict) and ("messages" in body or "input" in body) for body in bodies):
        raise InputError(f"{name} must hold a JSON array of messages, a request body, or JSON Lines of either kind.")
    return bodies


def _values(text: str) -> list[Any]:
    decoder, values, at = json.JSONDecoder(), [], 0
    while (at := json.decoder.WHITESPACE.match(text, at).end()) < len(text):  # type: ignore[attr-defined]
        value, at = decoder.raw_decode(text, at)
        values.append(value)
    return values
