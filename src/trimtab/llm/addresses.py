"""Checks on a server's address and key."""

import ipaddress
from contextlib import suppress
from functools import lru_cache

from trimtab.errors import ConfigError


@lru_cache(maxsize=64)
def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host.lower() == "localhost"


def checked_key(key: str | None, what: str) -> str:
    key = (key or "").strip()
    if not (key.isascii() and key.isprintable()):
        raise ConfigError(f"{what} holds a character that an HTTP header cannot.")
    return key
