"""The ASGI application: the server's own endpoints, and the proxy for every other path."""

import asyncio
import logging
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from trimtab.context import Context
from trimtab.errors import TrimtabError, needs_extra
from trimtab.recovery import Recovery
from trimtab.wire import wire_at

with needs_extra("server"):
    from starlette.datastructures import Headers
    from starlette.types import Message, Receive, Scope, Send

    from trimtab.server.api import create_api
    from trimtab.server.bodies import ClientGoneError, decompressed, read_body
    from trimtab.server.gateway import Gateway
    from trimtab.server.monitoring import start_exporting
    from trimtab.server.proxy import proxy
    from trimtab.server.responses import refusal
    from trimtab.server.upstream import Upstream

logger = logging.getLogger("trimtab")
OPEN_PATHS = ("/health",)
# Short beside the 15 idle minutes after which a conversation leaves memory.
CLEANUP_SECONDS = 60
_OWN_PATH = re.compile(
    r"/chat/[^/]+(?:/(?:pins|recall|expand))?/?|/memory(?:/[^/]+)?|/(?:fit|health|metrics|docs|openapi\.json)"
)


class App:
    """It has no access rules of its own: serve it behind `trimtab.server.access.Access`."""

    def __init__(
        self,
        upstream: str,
        context: Context,
        *,
        model: str | None = None,
        upstream_key: str | None = None,
        observe: bool = False,
        on_error: str = "pass",
        serve_tools: bool = False,
        for_agent: bool = False,
    ) -> None:
        self._recovery = Recovery(context, observe=observe, on_error=on_error, serve_tools=serve_tools)
        self._recovery.for_agent = for_agent
        self._gateway = Gateway(self._recovery, Upstream(upstream, upstream_key), model)
        self._api = create_api(self._gateway, lambda api: self.running())
        self._stop_exporting = start_exporting()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Its lifespan, for a host that does not send it lifespan events."""
        async with self._gateway.upstream.connected():
            cleaning = asyncio.create_task(self._clean_up())
            yield
            cleaning.cancel()
        self._stop_exporting()

    async def _clean_up(self) -> None:
        while True:
            await asyncio.sleep(CLEANUP_SECONDS)
            try:
                await self._recovery.off_loop(self._recovery.context.cleanup)
            except TrimtabError as error:
                logger.error("Idle conversations were not erased: %s", error)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._api(scope, receive, send)
            return
        started = False

        async def noting_start(message: Message) -> None:
            nonlocal started
            started = True
            await send(message)

        try:
            headers = Headers(scope=scope)
            content = await read_body(receive, headers.get("content-length", ""))
            async with _until_disconnect(receive):
                if _OWN_PATH.fullmatch(scope["path"]) and not wire_at(scope["path"]):
                    await self._serve_own(scope, content, headers.get("content-encoding", ""), noting_start)
                else:
                    await proxy(self._gateway, scope, content, noting_start)
        except ClientGoneError:
            pass
        except Exception as error:
            if started or not isinstance(error, TrimtabError):
                logger.error("A request failed: %s", error, exc_info=not isinstance(error, TrimtabError))
            # A response that is left unfinished drops the connection, so a broken stream never looks complete.
            if not started:
                await refusal(error)(scope, receive, send)

    async def _serve_own(self, scope: Scope, content: bytes, encoding: str, send: Send) -> None:
        body = await self._recovery.off_loop(decompressed, content, encoding) if encoding else content

        async def replay() -> Message:
            return {"type": "http.request", "body": body}

        # `curl -d` calls its JSON a form.
        others = [pair for pair in scope["headers"] if pair[0] != b"content-type"]
        await self._api({**scope, "headers": [*others, (b"content-type", b"application/json")]}, replay, send)


@asynccontextmanager
async def _until_disconnect(receive: Receive) -> AsyncIterator[None]:
    """Cancel the work inside when the client goes, which closes the upstream call."""

    async def listen() -> None:
        await receive()
        deadline.reschedule(0)

    deadline = asyncio.timeout(None)
    try:
        async with deadline:
            listening = asyncio.create_task(listen())
            try:
                yield
            finally:
                listening.cancel()
    except TimeoutError:
        if not deadline.expired():
            raise
