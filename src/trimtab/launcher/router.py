"""The proxy for one run. The first part of each path names the upstream, with commas for its slashes."""

import asyncio
import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, contextmanager

from trimtab.errors import TrimtabError, needs_extra
from trimtab.server import access
from trimtab.server.app import App
from trimtab.server.caller import ONE_TENANT, Caller
from trimtab.server.responses import refusal
from trimtab.wire.http import SESSION_HEADER, USER_HEADER

with needs_extra("server"):
    from starlette.types import Message, Receive, Scope, Send


class Router:
    """All its callers hold the run's token, so they are one tenant, whatever keys they bring."""

    def __init__(self, make_app: Callable[[str], App], user: str | None, session: str) -> None:
        """`session` is for an agent that names none."""
        self._make_app, self._user, self._session = make_app, user, session
        self._apps: dict[str, App] = {}
        self._starting, self._running = asyncio.Lock(), AsyncExitStack()
        self.first_calls: dict[str, int] = {}
        """The number of this run's first call in each conversation."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            async with self._running:
                await receive()
                await send({"type": "lifespan.startup.complete"})
                await receive()
            await send({"type": "lifespan.shutdown.complete"})
            return

        async def noting_calls(message: Message) -> None:
            if conversation := (told := dict(message.get("headers", ()))).get(b"x-trimtab-conversation"):
                name, number = conversation.decode(), int(told[b"x-trimtab-call"])
                self.first_calls[name] = min(number, self.first_calls.get(name, number))
            await send(message)

        upstream, inner = access.split_path(scope)
        try:
            app = await self._app(upstream.replace(",", "/"))
            inner |= {"headers": self._named(scope), ONE_TENANT: True}
        except TrimtabError as error:
            await refusal(error)(scope, receive, send)
        else:
            await app(inner, receive, noting_calls)

    async def _app(self, upstream: str) -> App:
        async with self._starting:
            if upstream not in self._apps:
                app = self._make_app(upstream)
                await self._running.enter_async_context(app.running())
                self._apps[upstream] = app
        return self._apps[upstream]

    def _named(self, scope: Scope) -> list[tuple[bytes, bytes]]:
        """The headers, with the session and the user."""
        added = {SESSION_HEADER: None if Caller.of(scope).session else self._session, USER_HEADER: self._user}
        return [*((name.encode(), value.encode()) for name, value in added.items() if value), *scope["headers"]]


@contextmanager
def running(router: Router, token: str) -> Iterator[str]:
    """Serve from a thread on a free port, and give the address."""
    with access.listen("127.0.0.1", 0, token) as bound:
        server = access.guarded(router, token)
        # The agent has the terminal.
        logging.getLogger("uvicorn").handlers.clear()
        logging.getLogger("uvicorn").propagate = True
        address, thread = access.address(bound), threading.Thread(target=server.run, args=([bound],), daemon=True)
        thread.start()
        try:
            yield address
        finally:
            server.should_exit = True
            thread.join()
