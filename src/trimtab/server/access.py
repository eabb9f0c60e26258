"""Who may reach a server, and starting one under those rules."""

import hmac
import ipaddress
import re
import socket
from collections.abc import Collection
from contextlib import suppress
from functools import lru_cache
from urllib.parse import parse_qsl, quote, urlencode

from trimtab.errors import ConfigError, needs_extra
from trimtab.jsonio import digest

with needs_extra("server"):
    import uvicorn
    from starlette.datastructures import Headers
    from starlette.requests import cookie_parser
    from starlette.responses import JSONResponse, RedirectResponse, Response
    from starlette.types import ASGIApp, Receive, Scope, Send

TOKEN_HEADER = "x-trimtab-token"
_TOKEN = re.compile(r"[!-~]{16,512}")
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([^:/@\[\]]+))(?::\d{1,5})?")
_SHUTDOWN_SECONDS = 30
# Longer than the SDKs and common load balancers keep a connection, so that they never reuse one as it closes.
_KEEP_ALIVE_SECONDS = 75


@lru_cache(maxsize=64)
def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host.lower() == "localhost"


class Access:
    """ASGI middleware that keeps out other sites' pages and, given a token, everyone who lacks it.

    Without a token the Host must be a loopback name, which defeats DNS rebinding. The token comes in
    `X-Trimtab-Token` or in place of an API key; a browser trades `?token=` for a cookie. The app never sees it.
    """

    def __init__(self, app: ASGIApp, token: str | None = None, open_paths: Collection[str] = ()) -> None:
        self._app, self._token, self._open_paths = app, token, open_paths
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
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            return _refusal(403, "Requests from another site's pages are refused.")
        # An image or a script tag sends no Origin. A link that the user follows is harmless.
        if headers.get("sec-fetch-site", "").endswith("-site") and headers.get("sec-fetch-dest") != "document":
            return _refusal(403, "Requests from another site's pages are refused.")
        if not self._token:
            name = _HOST.fullmatch(host)
            if name and is_loopback(name[1] or name[2]):
                return None
            return _refusal(403, "The Host is not a loopback name. To be reached by another, set TRIMTAB_TOKEN.")
        others = [(name, value) for name, value in scope["headers"] if not self._holds_token(name, value)]
        if len(others) < len(scope["headers"]):
            scope["headers"] = others
            return None
        query = parse_qsl(scope["query_string"].decode("latin-1"), keep_blank_values=True)
        if scope.get("method") == "GET" and _same(dict(query).get("token", ""), self._token):
            return self._exchange(scope, [pair for pair in query if pair[0] != "token"])
        cookie = cookie_parser(headers.get("cookie", "")).get(self._cookie, "")
        if _same(cookie, self._cookie_value) or scope["path"] in self._open_paths:
            return None
        return _refusal(401, "Send the access token in X-Trimtab-Token, or add ?token= to the address in a browser.")

    def _holds_token(self, name: bytes, value: bytes) -> bool:
        if name not in (TOKEN_HEADER.encode(), b"authorization", b"x-api-key"):
            return False
        return _same(value.decode("latin-1").rpartition(" ")[2], self._token or "")

    def _exchange(self, scope: Scope, query: list[tuple[str, str]]) -> Response:
        """Take the token out of the address bar."""
        place = "/" + quote(scope["path"].lstrip("/")) + (f"?{urlencode(query)}" if query else "")
        response = RedirectResponse(place, 303)
        response.set_cookie(self._cookie, self._cookie_value, httponly=True, secure=scope["scheme"] == "https")
        return response


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())


def _refusal(status: int, message: str) -> Response:
    kind = "authentication_error" if status == 401 else "permission_error"
    return JSONResponse({"type": "error", "error": {"type": kind, "message": f"trimtab: {message}"}}, status)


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
