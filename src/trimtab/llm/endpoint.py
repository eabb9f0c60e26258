"""A model behind an OpenAI-compatible or Anthropic URL."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from trimtab.errors import ConfigError, ModelError
from trimtab.jsonio import compact, mend, parse_or_none
from trimtab.llm.addresses import checked_key, is_loopback
from trimtab.llm.replies import JunkReplyError, without_reasoning
from trimtab.messages import Json
from trimtab.wire import WIRES, wire_named
from trimtab.wire.base import Wire
from trimtab.wire.base import field as field_of
from trimtab.wire.outcome import read_outcome, read_reply

if TYPE_CHECKING:
    import ssl

DEFAULT_WINDOW = 8192
"""Small enough for nearly any local model."""
MAX_REPLY_BYTES = 64 * 1024 * 1024
# Their reasoning models refuse `max_tokens`, while several compatible servers ignore the newer name.
_OPENAI_HOSTS = (".openai.com", ".openai.azure.com")


class ModelRefusalError(ModelError):
    """The model's server found fault with the request itself."""


class ModelOverflowError(ModelRefusalError):
    """The model refused a request as too big."""


@dataclass(frozen=True)
class Endpoint:
    """`url` is the base URL that the provider's own SDK takes, such as `http://localhost:11434/v1`."""

    url: str
    model: str
    api_key: str | None = field(default=None, repr=False)
    api: str = "openai"
    window: int = DEFAULT_WINDOW

    def __post_init__(self) -> None:
        try:
            parts = urlsplit(self.url)
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        if not usable:
            raise ConfigError("An endpoint's url must look like http://localhost:11434/v1.")
        if "@" in parts.netloc:
            raise ConfigError("An endpoint's url may not hold a credential. Pass it as api_key.")
        if self.api not in ("openai", *WIRES):
            raise ConfigError(f'An endpoint\'s api must be "openai" or "anthropic", not {self.api!r}.')
        if type(self.window) is not int or self.window <= 0:
            raise ConfigError(f"An endpoint's window must be a positive number of tokens, not {self.window!r}.")
        checked_key(self.api_key, "The api_key")

    @property
    def _key(self) -> str:
        return (self.api_key or "").strip()

    def complete(self, prompt: str, *, max_tokens: int, timeout: float) -> str:
        """The reply's text without reasoning. One that is empty, cut short or a tool call raises ModelError."""
        wire = self.wire_for("chat")
        is_openai = str(urlsplit(self.url).hostname).endswith(_OPENAI_HOSTS)
        # A format lists its newest name for the limit first.
        limit = wire.max_tokens_keys[0 if is_openai else -1]
        body = {wire.history_key: [wire.user_message(prompt)], limit: max_tokens}
        return _text_of(self.ask(body, wire.name, timeout))

    def ask(self, request: Mapping[str, Any], wire: str, timeout: float) -> Json:
        """Send a request body in the named format to this model, for a whole reply."""
        body = {key: value for key, value in request.items() if key not in ("stream", "stream_options")}
        spoken = self.wire_for(wire)
        needs_version = spoken.adds_version and not urlsplit(self.url).path.rstrip("/").endswith("/v1")
        path = f"v1/{spoken.path}" if needs_version else spoken.path
        return self.post(path, {**body, "model": self.model}, timeout, wire)

    def wire_for(self, wire: str) -> Wire:
        """An `api` that names a format decides the URL and the headers. Otherwise the request's format does."""
        return WIRES.get(self.api) or wire_named(wire)

    def post(self, path: str, body: Mapping[str, Any], timeout: float, wire: str = "chat") -> Json:
        """Send JSON to a path under the URL. Redirects are not followed, and no error quotes the server or the key."""
        try:
            status, content = self._exchange(path, mend(compact(body)).encode(), self._headers(wire), timeout)
        except TimeoutError:
            raise ModelError(f"{self._label} did not answer within {timeout:.3g} s.") from None
        reply = parse_or_none(content)
        if status >= 300 or field_of(reply, "error"):
            outcome = read_outcome(reply or content, status)
            problem = outcome.error or f"{status}, a redirect"
            message = f"{self._label} answered {problem.replace(self._key or '...', '...')}."
            if outcome.overflow:
                raise ModelOverflowError(f"{message} The request overflowed: lower the endpoint's window.")
            raise (ModelRefusalError if status in (400, 413, 422) else ModelError)(message)
        if not isinstance(reply, dict):
            raise ModelError(f"{self._label} did not answer with a JSON object.")
        return reply

    @property
    def _label(self) -> str:
        return f"The model {self.model!r} at {urlsplit(self.url).netloc}"

    def _exchange(self, path: str, content: bytes, headers: dict[str, str], timeout: float) -> tuple[int, bytes]:
        import httpx2

        end, parts = time.monotonic() + timeout, urlsplit(self.url)
        url = parts._replace(path=f"{parts.path.rstrip('/')}/{path.lstrip('/')}").geturl()
        received = bytearray()
        try:
            # A client for each call shares no cookies, and a proxy setting never diverts a local model's traffic.
            with (
                httpx2.Client(timeout=timeout, verify=_tls(), trust_env=not is_loopback(str(parts.hostname))) as client,
                client.stream("POST", url, content=content, headers=headers, follow_redirects=False) as reply,
            ):
                for chunk in reply.iter_bytes():
                    received += chunk
                    if time.monotonic() > end:
                        raise TimeoutError
                    if len(received) > MAX_REPLY_BYTES:
                        raise ModelError(f"{self._label} sent more than {MAX_REPLY_BYTES:,} bytes.")
                return reply.status_code, bytes(received)
        except httpx2.TimeoutException:
            raise TimeoutError from None
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise ModelError(f"{self._label} cannot be reached: {type(error).__name__}.") from None

    def _headers(self, wire: str) -> dict[str, str]:
        spoken = self.wire_for(wire)
        headers = {"content-type": "application/json", **spoken.own_headers}
        return headers | dict([spoken.key_header(self._key)]) if self._key else headers


@cache
def _tls() -> "ssl.SSLContext":
    import httpx2

    return httpx2.create_ssl_context()


def _text_of(reply: Json) -> str:
    outcome = read_outcome(reply)
    if outcome.truncated:
        raise JunkReplyError("it stopped at the length limit")
    if (read := read_reply(reply)) and read.calls_a_tool:
        raise JunkReplyError("it is a tool call")
    return without_reasoning(outcome.reply)
