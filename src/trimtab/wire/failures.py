"""A provider's error. Gateways wrap one format's errors in another's, so one reader takes them all."""

import re
from dataclasses import replace
from typing import Any

from trimtab.messages import Outcome
from trimtab.wire.base import field
from trimtab.wire.overflow import read_overflow
from trimtab.wire.usage import whole_number

_ERROR_KEYS = ("type", "code", "status", "message", "detail", "n_ctx", "n_prompt_tokens", "error", "metadata", "raw")
# Words only, so that a key which a server echoes in this field is not kept.
_ERROR_NAME = re.compile(r"[A-Za-z_]{1,48}|\d{1,6}")
# Room for an error that two gateways have each wrapped.
_DEEPEST_ERROR = 6


def is_error(body: Any) -> bool:
    """Whether a body or an event is an error, whatever the status."""
    return bool(field(body, "error")) or "error" in (field(body, "type"), field(body, "object"))


def read_failure(error: Any, status: int | None, fallback_name: str = "error") -> Outcome:
    """The outcome of an error object or text."""
    code = field(error, "code")
    if (status or 0) < 400 and type(code) is int and 400 <= code < 600:
        status = code
    inner = field(error, "error")
    names = (str(field(holder, key) or "error") for holder in (inner, error) for key in ("code", "type", "status"))
    name = next((n for n in names if n not in ("error", str(status)) and _ERROR_NAME.fullmatch(n)), fallback_name)
    return Outcome(overflow=read_overflow(_wording(error), status), error=f"{status} {name}" if status else name)


def read_exception(error: BaseException, status: int | None) -> Outcome:
    status = status or whole_number(error, "status_code") or whole_number(field(error, "response"), "status_code")
    body = field(error, "body")
    failure = read_failure(body, status, type(error).__name__)
    return failure if _wording(body) else replace(failure, overflow=read_overflow(str(error), status))


def _wording(error: Any, depth: int = _DEEPEST_ERROR) -> str:
    """An error's own words, without any part of the request that it echoes."""
    if isinstance(error, str | int):
        return str(error)
    if isinstance(error, list):
        return _wording(error[0], depth - 1) if error and depth else ""
    values = ((key, field(error, key)) for key in _ERROR_KEYS if depth)
    return " ".join(f"{key}: {_wording(value, depth - 1)}" for key, value in values if value is not None)
