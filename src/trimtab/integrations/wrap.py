"""`trimtab.wrap`: a copy of an OpenAI or Anthropic client whose calls are fitted."""

from collections import Counter
from dataclasses import dataclass, replace
from inspect import iscoroutinefunction
from typing import Any, Literal, TypeVar

from trimtab.context import CallOptions, Context
from trimtab.engine.arguments import checked_name, checked_size
from trimtab.engine.conversation import Conversation
from trimtab.errors import ConfigError
from trimtab.integrations import wrap_calls
from trimtab.integrations.wrap_keywords import accept_keywords
from trimtab.recovery import Recovery
from trimtab.wire.credentials import credential_headers, tenant_of
from trimtab.wire.http import SESSION_HEADER, USER_HEADER

Client = TypeVar("Client")
# OpenAI's SDK has no public way to read an Azure token, or to tell a fixed key from one that a callable refreshes.
_KEYS = ("api_key", "auth_token", "_azure_ad_token", "aws_access_key", "access_token")
_KEY_SOURCES = ("_api_key_provider", "_azure_ad_token_provider", "credentials", "workload_identity")


@dataclass(frozen=True)
class Wrapper:
    """The Context, counts and default names of a wrapped client."""

    _client: Any
    _recovery: Recovery
    _defaults: CallOptions
    _own_credentials: list[Any] | None
    """The credentials that the default tenant belongs to, where the Context was made for this client."""

    @property
    def context(self) -> Context:
        return self._recovery.context

    @property
    def counts(self) -> Counter[str]:
        """Calls, compactions, retries, failures and tokens so far."""
        return self._recovery.counts.copy()

    @property
    def tenant(self) -> str | None:
        return self._options({})["tenant"]

    def conversation(self, session: str | None = None, *, user: str | None = None) -> Conversation:
        options = self._options({SESSION_HEADER: session, USER_HEADER: user})
        return self.context.conversation(options["session"], user=options["user"], tenant=options["tenant"])

    def _options(self, call_headers: dict[str, Any]) -> CallOptions:
        headers = _lowered(self._client.default_headers) | _lowered(call_headers)
        options = self._defaults.copy()
        options["session"] = checked_name(headers.get(SESSION_HEADER, options["session"]), "session") or None
        options["user"] = checked_name(headers.get(USER_HEADER, options["user"]), "user") or None
        credentials = _credentials(self._client, headers)
        if options["tenant"] is None and credentials != self._own_credentials:
            if not credentials or not all(isinstance(one, str) for one in credentials):
                raise ConfigError("This client has no fixed API key to tell it from others by. Pass tenant= to wrap.")
            options["tenant"] = tenant_of(credentials)
        return options

    def _install(self) -> Any:
        """Every resource method, raw or beta, ends in `request`. The class stays as it is: the SDKs check it."""
        client, kind = self._client, type(self._client)
        hook = wrap_calls.async_request if iscoroutinefunction(kind.request) else wrap_calls.request
        client.request = hook(client, self._recovery, self._options)
        client.copy = client.with_options = lambda **given: replace(self, _client=kind.copy(client, **given))._install()
        client._trimtab = self
        accept_keywords(client, self._defaults["user"])
        return client


def wrap(
    client: Client,
    window: int | None = None,
    *,
    context: Context | None = None,
    session: str | None = None,
    user: str | None = None,
    tenant: str | None = None,
    observe: bool = False,
    on_error: Literal["pass", "raise"] = "pass",
    serve_tools: bool = False,
    **settings: Any,
) -> Client:
    """A copy of the client that fits each request, records each reply, and retries once after an overflow.

    `settings` go to a new `Context`, unless `context` is one to share. Its `create`, `parse` and `stream` also take
    `session=`, `user=` and `documents=`. With `serve_tools`, the model can search and read what has left its view, in
    steps that the caller never sees.
    """
    given: Any = client
    if not wrap_calls.sdk_of(client) or not hasattr(client, "request"):
        raise ConfigError(f"wrap takes an OpenAI or Anthropic client, sync or async, not {type(client).__name__}.")
    if context and settings:
        raise ConfigError(f"Give {min(settings)}= to the Context that is shared, not to wrap.")
    defaults: CallOptions = {
        "window": checked_size(window, "window", 1),
        "session": checked_name(session, "session") or None,
        "user": checked_name(user, "user") or None,
        "tenant": checked_name(tenant, "tenant") or None,
    }
    home = None if context else _credentials(client, _lowered(given.default_headers))
    context = context or Context(window, tenant=tenant, **settings)
    recovery = Recovery(context, observe=observe, on_error=on_error, serve_tools=serve_tools)
    wrapper = Wrapper(type(given).copy(given), recovery, defaults, home)
    wrapper._options({})
    wrapped: Client = wrapper._install()
    return wrapped


def wrapper_of(client: object) -> Wrapper:
    wrapper = getattr(client, "_trimtab", None)
    if not isinstance(wrapper, Wrapper):
        raise ConfigError("This client was not returned by trimtab.wrap.")
    return wrapper


def _lowered(headers: Any) -> dict[str, Any]:
    return {name.lower(): value for name, value in headers.items() if value is not None}


def _credentials(client: Any, headers: dict[str, Any]) -> list[Any]:
    """The client's keys. A key that is refreshed would keep changing the tenant, so its source stands in for it."""
    sources, keys = (
        [value for name in names if (value := getattr(client, name, None))] for names in (_KEY_SOURCES, _KEYS)
    )
    texts = [(name, value) for name, value in headers.items() if isinstance(value, str)]
    return [*(sources or keys), *(value for _, value in credential_headers(texts, has_key=True))]
