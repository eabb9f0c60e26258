"""Which parts of an HTTP request may identify its sender, and the tenant that they make.

A gateway can take its key in a header of any name, so a header counts unless it is known to be something else.
A wrong guess then parts a caller from their own data, and never gives them another's.
"""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal

from trimtab.jsonio import compact, digest

Pairs = Iterable[tuple[str, str]]

_API_KEY = re.compile(
    r"authorization|secret|password|^(?:key|token)$"
    r"|(?:api|access|auth|security|session|subscription|virtual)[-_]?(?:key|token)",
    re.IGNORECASE,
)
_SECRET_WORD = re.compile(r"(?:key|token|auth|authentication|credentials?|jwt|bearer|passwd|passcode)\b")
# Keys and tokens that belong to one request.
_SINGLE_USE_WORD = re.compile(r"\b(?:idempotency|page|next|continuation|cache|csrf|xsrf|websocket)\b")
# Headers that describe the request, its route or the client's software, by how their names start.
_DESCRIPTIVE_FAMILY = re.compile(
    r"(?:accept|content|if|sec|cf|cdn|fly|anthropic|openai|helicone|langsmith|sentry|b3|baggage|tracestate|traceparent"
    r"|user-agent|(?:http-)?referer|originator|cache|pragma|range|priority|dnt|upgrade|via|forwarded|newrelic"
    r"|chatgpt|x-(?:trimtab|stainless|claude|codex|openai|opencode|b3|datadog|envoy|vercel|app|title|initiator"
    r"|requested-with|forwarded-(?:for|host|port|proto|scheme|server|prefix|ssl)))\b"
)
# The same, by a word anywhere in the name. Most of these change during a conversation.
_DESCRIPTIVE_WORD = re.compile(
    r"\b(?:req|request|trace|tracing|span|correlation|transaction|invocation|operation|call|run|turn|message|event"
    r"|session|thread|conversation|chat|task|nonce|signature|digest|sha256|checksum|time|timestamp|date|deadline"
    r"|timeout|retry|attempt|count|max|ip|version|model|beta)(?:id)?\b"
)
# Generated keys are one word, and 16 characters is about the least that holds enough randomness.
_OPAQUE_VALUE = re.compile(r"(?:\w+ )?[\w.~+/=:|-]{16,}")


def is_api_key(name: str) -> bool:
    """Whether a header has one of the usual names for a provider's key."""
    return bool(_API_KEY.search(name))


def credential_headers(headers: Pairs, *, has_key: bool = False) -> list[tuple[str, str]]:
    """Those named like a secret, and the unknown ones. Beside a key, an unknown one must also look like a key."""
    sorted_out = [(_kind(name), name, value) for name, value in headers if value]
    has_key = has_key or any(kind == "secret" for kind, _, _ in sorted_out)
    return [
        (name, value)
        for kind, name, value in sorted_out
        if kind == "secret" or (kind == "unknown" and (not has_key or _OPAQUE_VALUE.fullmatch(value)))
    ]


def credential_parameters(query: Pairs) -> list[tuple[str, str]]:
    """A query mostly holds arguments, so only its names decide. Azure Functions takes its key as `code`."""
    return [(name, value) for name, value in query if name == "code" or _kind(name) == "secret"]


def tenant_of(credentials: Iterable[str]) -> str | None:
    """A digest of a caller's credentials, which is the same whichever header carries them."""
    keys = {re.sub(r"(?i)^bearer(?: +|$)", "", value.strip()) for value in credentials} - {""}
    return digest(compact(["tenant", *sorted(keys)])) if keys else None


@lru_cache
def _kind(name: str) -> Literal["secret", "descriptive", "unknown"]:
    words = name.lower().replace("_", "-")
    if is_api_key(name):
        return "secret"
    if _SINGLE_USE_WORD.search(words) or words == "postman-token":
        return "descriptive"
    if _SECRET_WORD.search(words):
        return "secret"
    return "descriptive" if _DESCRIPTIVE_FAMILY.match(words) or _DESCRIPTIVE_WORD.search(words) else "unknown"
