"""Who may reach a server, and starting one under those rules."""

import hmac
import re
import socket
from collections.abc import Collection
from contextlib import suppress
from typing import Any
from urllib.parse import quote, unquote, unquote_plus

from trimtab.errors import ConfigError, needs_extra
from trimtab.jsonio import digest
from trimtab.llm.addresses import is_loopback

with needs_extra("server"):
    import uvicorn
    from starlette.datastructures import Headers
    from starlette.requests import cookie_parser
    from starlette.responses import RedirectResponse, Response
    from starlette.types import ASGIApp, Receive, Scope, Send

    from trimtab.server.responses import HttpError, refusal

_NOT_LOOPBACK = "The Host is not a loopback name. To be reached by another, set TRIMTAB_TOKEN."
_NO_TOKEN = "Send the access token in X-Trimtab-Token, or add ?token= to the address in a browser."
_TOKEN = re.compile(r"[!-~]{16,512}")
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([^:/@\[\]]+))(?::\d{1,5})?")
# Lets most replies finish, and matches the grace that Kubernetes gives by default.
_SHUTDOWN_SECONDS = 30
# Longer than the SDKs and common load balancers keep a connection, so that they never reuse one as it closes.
_KEEP_ALIVE_SECONDS = 75


class Access:
    """ASGI middleware that keeps out other sites' pages and, given a token, everyone who lacks it.

    Without a token the Host must be a loopback name, which defeats DNS rebinding. The token comes in
    `X-Trimtab-Token`, in place of an API key, or as the first part of the path; a browser trades `?token=` for a
    cookie. The app never sees it.
    """

    def __init__(self, app: ASGIApp, token: str | None = None, open_paths: Collection[str] = ()) -> None:
        self._app, self._token, self._open_paths = app, token or "", open_paths
        # Cookies ignore the port, so two servers on one host need different names.
        self._cookie = f"trimtab-{digest(f'name:{token}')[:8]}"
        self._cookie_value = digest(f"value:{token}")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan" and (answer := self._answer(scope)):
            await answer(scope, receive, send)
        else:
            await self._app(scope, receive, send)

    def _answer(self, scope: Scope) -> Response | None:
        """The response to give instead of the app's, if any."""
        headers = Headers(scope=scope)
        if _is_from_another_site(headers):
            return refusal(HttpError(403, "Requests from another site's pages are refused."))
        if not self._token:
            name = _HOST.fullmatch(headers.get("host", "").lower())
            if name and is_loopback(name[1] or name[2]):
                return None
            return refusal(HttpError(403, _NOT_LOOPBACK))
        in_header, in_query = self._take_from_headers(scope), self._take_from_query(scope)
        if in_header or self._take_from_path(scope):
            return None
        if in_query and scope.get("method") == "GET":
            return self._trade_for_cookie(scope)
        if _same(cookie_parser(headers.get("cookie", "")).get(self._cookie, ""), self._cookie_value):
            return None
        has_body = "transfer-encoding" in headers or headers.get("content-length", "0") != "0"
        return None if scope["path"] in self._open_paths and not has_body else refusal(HttpError(401, _NO_TOKEN))

    def _take_from_headers(self, scope: Scope) -> bool:
        given = scope["headers"]
        scope["headers"] = [
            (name, value) for name, value in given if not _same(value.decode("latin-1").rpartition(" ")[2], self._token)
        ]
        return len(scope["headers"]) < len(given)

    def _take_from_path(self, scope: Scope) -> bool:
        first, rest = split_path(scope)
        if found := _same(first, self._token):
            scope.update(rest)
        return found

    def _take_from_query(self, scope: Scope) -> bool:
        """Remove the token, and say whether it was there. The other parameters keep their spelling."""
        given = scope["query_string"].decode("latin-1").split("&")
        others = [part for part in given if not _same(unquote_plus(part), f"token={self._token}")]
        scope["query_string"] = "&".join(others).encode("latin-1")
        return len(others) < len(given)

    def _trade_for_cookie(self, scope: Scope) -> Response:
        """The redirect takes the token out of the address bar."""
        query = scope["query_string"].decode("latin-1")
        response = RedirectResponse("/" + quote(scope["path"].lstrip("/")) + (f"?{query}" if query else ""), 303)
        response.set_cookie(self._cookie, self._cookie_value, httponly=True, secure=scope["scheme"] == "https")
        return response


def split_path(scope: Scope) -> tuple[str, dict[str, Any]]:
    """The first part of the path, and the scope without it."""
    first, _, rest = scope["raw_path"].removeprefix(b"/").partition(b"/")
    path = unquote(f"/{rest.decode('latin-1')}")
    return unquote(first.decode("latin-1")), {**scope, "raw_path": b"/" + rest, "path": path}


def _is_from_another_site(headers: Headers) -> bool:
    host, origin = headers.get("host", "").lower(), headers.get("origin")
    if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
        return True
    # An image or a script tag sends no Origin. A link that the user follows is harmless.
    return headers.get("sec-fetch-site", "").endswith("-site") and headers.get("sec-fetch-dest") != "document"


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())


def listen(host: str, port: int, token: str | None) -> socket.socket:
    """A bound socket, unless that would open the server to others without a token. Port 0 takes any free one."""
    if token is not None and not _TOKEN.fullmatch(token):
        raise ConfigError("An access token is 16 to 512 ASCII characters, without spaces.")
    if token is None and not is_loopback(host):
        raise ConfigError(f"Listening on {host!r} needs an access token. Set TRIMTAB_TOKEN to a long random text.")
    try:
        bound = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise ConfigError(f"Cannot listen on {host}:{port}: {error}") from None
    bound.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return bound


def address(bound: socket.socket) -> str:
    host, port = bound.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def guarded(app: ASGIApp, token: str | None, open_paths: Collection[str] = ()) -> uvicorn.Server:
    """A server for the app behind `Access`. It keeps no access log, since addresses can hold credentials."""
    config = uvicorn.Config(
        Access(app, token, open_paths),
        log_level="warning",
        access_log=False,
        server_header=False,
        ws="none",
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    return uvicorn.Server(config)


def run(app: ASGIApp, host: str, port: int, token: str | None, open_paths: Collection[str] = ()) -> None:
    """Print the address, and serve until interrupted."""
    with listen(host, port, token) as bound, suppress(KeyboardInterrupt):
        print(f"Listening on {address(bound)}", flush=True)
        guarded(app, token, open_paths).run([bound])
