"""How long a provider keeps a request in its cache. Gateways mix the formats' fields, so one reader takes them all."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from trimtab.wire.base import field, listed

_SHORTEST = 300
"""Seconds. It is also the lifetime of a `cache_control` that names none."""
_GRACE = 60
"""Seconds. Lifetimes are minimums: a five-minute cache has been seen to answer after 324 s."""
_DURATION = re.compile(r"(\d{1,6})([mh])")
_IN_MEMORY = "60m"
"""OpenAI's short retention lasts five to ten minutes, but up to an hour when its servers are quiet."""
_GPT = re.compile(r"gpt-(\d)(?:\.(\d{1,3}))?\b")
_FIRST_WITH_FIXED_LIFETIME, _FIXED_LIFETIME = (5, 6), "30m"


def cache_has_expired(body: Mapping[str, Any], idle_seconds: float) -> bool:
    """True only where the request says how long its cache lasts, and all of it is sure to be gone."""
    idle_seconds -= _GRACE
    if idle_seconds <= _SHORTEST:
        return False
    lifetimes = [_DURATION.fullmatch(str(lifetime)) for lifetime in _lifetimes(body)]
    return bool(lifetimes) and all(
        found and int(found[1]) * (60 if found[2] == "m" else 3600) < idle_seconds for found in lifetimes
    )


def _lifetimes(body: Mapping[str, Any]) -> Iterator[object]:
    yield from _marked(body)
    if retention := body.get("prompt_cache_retention"):
        yield _IN_MEMORY if retention in ("in_memory", "in-memory") else retention
    gpt = _GPT.search(str(body.get("model")))
    if asked := field(body.get("prompt_cache_options"), "ttl"):
        yield asked
    elif gpt and (int(gpt[1]), int(gpt[2] or 0)) >= _FIRST_WITH_FIXED_LIFETIME:
        yield _FIXED_LIFETIME


def _marked(holder: Any) -> Iterator[object]:
    if marker := field(holder, "cache_control"):
        yield field(marker, "ttl") or "5m"
    for key in ("tools", "system", "messages", "content"):
        for part in listed(holder, key):
            is_plain = key == "messages" and type(part) is dict and type(part.get("content")) is str
            if not is_plain or "cache_control" in part:
                yield from _marked(part)
