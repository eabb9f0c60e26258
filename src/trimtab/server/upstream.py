"""The connection to the model provider."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from urllib.parse import unquote
from urllib.request import getproxies, proxy_bypass

import aiohttp
from yarl import URL

from trimtab.errors import ConfigError, InputError
from trimtab.llm.addresses import checked_key, is_loopback
from trimtab.server.responses import HttpError
from trimtab.wire import wire_of_client
from trimtab.wire.base import Wire
from trimtab.wire.credentials import is_api_key

Headers = list[tuple[str, str]]
# Only connecting is timed, at aiohttp's own default. A reply may take as long as the client will wait.
_CONNECT_SECONDS = 30
# Servers differ: some decode a path twice, take a backslash for a slash, or drop what follows a semicolon.
_PARENT = re.compile(r"[/\\]\.\.(?:[/\\;]|$)")


class Upstream:
    def __init__(self, url: str, key: str | None = None) -> None:
        """`key` is for requests that bring no credential of their own."""
        try:
            base = URL(url.strip())
            usable = base.scheme in ("http", "https") and base.host and base.port
        except ValueError:
            usable = False
        if not usable:
            raise ConfigError("The upstream is the base URL that the client used, such as https://api.openai.com/v1.")
        if base.user or base.password or base.query_string:
            raise ConfigError("The upstream's URL may not hold a credential or a query. Clients send their own.")
        self._key = checked_key(key, "The upstream's key")
        self.origin, self._path, host = str(base.origin()), base.raw_path.rstrip("/"), str(base.host)
        # aiohttp's own `trust_env` would also take credentials from .netrc.
        self._proxy = None if is_loopback(host) or proxy_bypass(host) else getproxies().get(base.scheme)

    @property
    def is_whole_server(self) -> bool:
        """Whether the base URL names a server, rather than one of the things that a gateway serves."""
        return self._path in ("", "/v1")

    def url(self, path: str, query: str = "", client: Wire | None = None) -> URL:
        """Where a request to this path would have gone, had the client kept its base URL.

        Where a client's base URL ends in the version, the `/v1` that it was given here stands for the whole of the
        upstream's path. Other clients add `/v1` themselves.
        """
        if not path.startswith("/") or _PARENT.search(unquote(unquote(path))):
            raise InputError("A path must start with / and may not hold '..'.")
        if (
            path.startswith("/v1/")
            and self._path
            and (self._path.endswith("/v1") or not (client and client.adds_version))
        ):
            path = path.removeprefix("/v1")
        return URL(self.origin + self._path + path + (f"?{query}" if query else ""), encoded=True)

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("Content-Type",),
            max_field_size=1 << 16,
            proxy=self._proxy,
        ) as self._session:
            yield

    @asynccontextmanager
    async def send(
        self, method: str, url: URL, headers: Headers, content: bytes = b""
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Leaving before the reply has been read closes the connection. Redirects are not followed."""
        if self._key and not any(is_api_key(name) and value for name, value in headers):
            headers = [*headers, wire_of_client(dict(headers)).key_header(self._key)]
        try:
            async with self._session.request(
                method,
                url,
                headers=[*headers, ("accept-encoding", "identity")],
                data=content or None,
                allow_redirects=False,
            ) as response:
                yield response
        except aiohttp.ClientError as error:
            # aiohttp's own text may quote the URL, and so a key in its query.
            status = 504 if isinstance(error, TimeoutError) else 502
            raise HttpError(status, f"The upstream at {self.origin} failed: {type(error).__name__}.") from None
