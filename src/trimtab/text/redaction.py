"""Applying the user's redaction hook wherever text can be: behind JSON's escapes, and anywhere in a tool's data."""

import json
import re
from collections.abc import Callable
from typing import Any

from trimtab.jsonio import mend

Redact = Callable[[str], str]

# The longest stretch that could be the inside of a JSON string. Quotes are not paired, so cut-off JSON works too.
_STRING_BODY = re.compile(r'(?:[^"\\\x00-\x1f]++|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})++')
# JSON inside JSON doubles its backslashes at each level, so real data stays far below this.
_MOST_NESTINGS = 8
# What ties a message's parts together, and the provider checks.
_PROTOCOL_FIELDS = frozenset({"role", "type", "id", "call_id", "tool_call_id", "tool_use_id", "signature"})
_PROTOCOL_MARKS = frozenset({"role", "type", "function", "call_id"})
# Below these, the names are a tool's or a user's own, even where they are spelt like the protocol's.
_DATA_FIELDS = frozenset({"input", "arguments", "args", "json", "result", "metadata", "variables", "input_examples"})


def through_escapes(redact: Redact) -> Redact:
    """The hook, made to see escaped text as it reads. What it leaves alone keeps its spelling."""

    def redact_text(text: str, nestings: int = _MOST_NESTINGS) -> str:
        def redact_body(match: re.Match[str]) -> str:
            if "\\" not in (body := match[0]):
                return body
            decoded = json.loads(f'"{body}"')
            safe = redact_text(decoded, nestings - 1)
            return body if safe == decoded else json.dumps(safe, ensure_ascii=body.isascii())[1:-1]

        return redact(_STRING_BODY.sub(redact_body, text) if nestings and "\\" in text else text)

    return redact_text


def safe_text(text: str, redact: Redact | None) -> str:
    """The text as it may be stored or sent to another model: redacted if there is a hook, and valid Unicode."""
    return mend(redact(text) if redact else text)


def redact_message(value: Any, redact: Redact) -> Any:
    """A copy of a message, or a part of one, with all but the protocol's own fields redacted."""
    if isinstance(value, list):
        return [redact_message(item, redact) for item in value]
    if not isinstance(value, dict):
        return mend(redact(value)) if isinstance(value, str) else value
    exempt = () if _PROTOCOL_MARKS.isdisjoint(value) else _PROTOCOL_FIELDS
    return {
        key: child
        if key in exempt and isinstance(child, str)
        else (_redact_data if _holds_data(key, child) else redact_message)(child, redact)
        for key, child in value.items()
    }


def _holds_data(key: str, value: Any) -> bool:
    is_bare_result = key in ("content", "output") and isinstance(value, dict) and "type" not in value
    return is_bare_result or key in _DATA_FIELDS


def _redact_data(value: Any, redact: Redact) -> Any:
    """Names and numbers too: a table may be keyed by e-mail address, and a phone number may be an integer."""
    if isinstance(value, list):
        return [_redact_data(item, redact) for item in value]
    if isinstance(value, dict):
        safe: dict[str, Any] = {}
        for at, (key, child) in enumerate(value.items()):
            name = mend(redact(key))
            safe[f"{name} {at}" if name in safe else name] = _redact_data(child, redact)
        return safe
    if value is None or isinstance(value, bool):
        return value
    redacted = mend(redact(str(value)))
    return value if redacted == str(value) else redacted
