"""`session=`, `user=` and `documents=` on a wrapped client. They reach its `request` in the SDK's own extras."""

import logging
from collections.abc import Callable
from functools import cache, wraps
from inspect import iscoroutinefunction
from operator import attrgetter
from typing import Any

from trimtab.engine.arguments import read_documents
from trimtab.errors import InputError
from trimtab.integrations.wrap_calls import DOCUMENTS_FIELD, sdk_of
from trimtab.wire.http import SESSION_HEADER, USER_HEADER

logger = logging.getLogger("trimtab")
_RESOURCES = {"openai": ("chat.completions", "responses"), "anthropic": ("messages", "beta.messages")}
_METHODS = ("create", "parse", "stream")
_HOW_TO_NAME = "To name Trimtab's user, pass session= with it, even as None."


def accept_keywords(client: Any, default_user: str | None) -> None:
    sdk = sdk_of(client).__name__

    def moved(given: dict[str, Any]) -> dict[str, Any]:
        headers = dict(given.get("extra_headers") or {})
        if sdk == "anthropic" or "session" in given:
            names = {SESSION_HEADER: given.pop("session", None), USER_HEADER: given.pop("user", None)}
            given["extra_headers"] = headers | {header: name for header, name in names.items() if name is not None}
        elif isinstance(given.get("user"), str) and USER_HEADER not in map(str.lower, headers):
            _check_openai_user(given["user"], default_user)
        if documents := read_documents(given.pop("documents", None), None):
            given["extra_body"] = {**(given.get("extra_body") or {}), DOCUMENTS_FIELD: documents}
        return given

    for path in _RESOURCES[sdk]:
        resource = attrgetter(path)(client)
        for name in _METHODS:
            if hasattr(resource, name):
                setattr(resource, name, _with_arguments(resource, name, moved))


def _with_arguments(resource: Any, name: str, moved: Callable[[dict[str, Any]], dict[str, Any]]) -> Callable[..., Any]:
    def call(**given: Any) -> Any:
        # Looked up on each call, since tracing libraries patch the class, perhaps later.
        return getattr(type(resource), name).__get__(resource, type(resource))(**moved(given))

    async def awaited(**given: Any) -> Any:
        return await call(**given)

    method = getattr(resource, name)
    return wraps(method)(awaited if iscoroutinefunction(method) else call)


def _check_openai_user(user: str, default_user: str | None) -> None:
    """OpenAI's own `user` field never names our user: many programs send one constant there for everybody."""
    if default_user is None:
        _warn_once()
    elif user != default_user:
        raise InputError(
            f"user= alone is OpenAI's own field, and differs from the user given to wrap. {_HOW_TO_NAME} "
            "To send OpenAI's field, put it in extra_body."
        )


@cache
def _warn_once() -> None:
    logger.warning("user= alone is OpenAI's own field, and does not turn on Trimtab's memory. %s", _HOW_TO_NAME)
