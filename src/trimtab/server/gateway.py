"""Driving an `Exchange` against the upstream, for the proxy and the chat API alike."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial

import aiohttp
from yarl import URL

from trimtab.context import CallOptions
from trimtab.jsonio import to_bytes
from trimtab.messages import Json, Outcome
from trimtab.recovery import Exchange, Recovery
from trimtab.server.bodies import ON_THE_LOOP_BYTES
from trimtab.server.caller import Caller
from trimtab.server.models import Models
from trimtab.server.monitoring import Monitor
from trimtab.server.responses import HttpError
from trimtab.server.upstream import Headers, Upstream
from trimtab.wire.aside import REPLAY_HEADERS, Answer, read_answer
from trimtab.wire.outcome import read_outcome

# A stream is held back in case it opens with an overflow. That comes at once, so the client need not wait longer.
_LONGEST_HOLD_SECONDS = 1


@dataclass(frozen=True, slots=True)
class Reply:
    response: aiohttp.ClientResponse
    content: bytes | AsyncIterator[bytes]
    """The whole body, or a stream's chunks as they arrive."""


class Gateway:
    def __init__(self, recovery: Recovery, upstream: Upstream, model: str | None) -> None:
        self.recovery, self.upstream, self.model = recovery, upstream, model
        self.models, self.monitor = Models(upstream), Monitor(recovery)

    async def options(
        self, caller: Caller, session: str | None, wire: str, body: Json, window: int | None = None
    ) -> CallOptions:
        if window is None and self.recovery.context.window is None:
            window = await self.models.window(caller, str(body.get("model") or ""))
        owner: CallOptions = {"session": session, "user": caller.user, "tenant": caller.tenant}
        return {**owner, "wire": wire, "window": window, "delegated": caller.is_subagent}

    @asynccontextmanager
    async def call(
        self, exchange: Exchange, caller: Caller, url: URL, headers: Headers, original: bytes | None = None
    ) -> AsyncIterator[Reply]:
        """The reply to pass on. `original` is the body as it came, which is sent if the fit changes nothing."""

        def encoded(step: Callable[..., Json | None], *arguments: object) -> bytes | None:
            body = step(*arguments)
            return None if body is None else original if body is exchange.body and original else to_bytes(body)

        exchange.summarise_through(partial(self._ask, url, headers), asyncio.get_running_loop())
        off_loop, streaming, unstored = self.recovery.off_loop, False, False
        with self.monitor.call(exchange, caller.headers):
            with self.monitor.fit_seconds.time():
                content = await off_loop(encoded, exchange.begin)
            try:
                while content is not None:
                    sent = [pair for pair in headers if content is original or pair[0] != "content-encoding"]
                    async with self.upstream.send("POST", url, sent, content) as response:
                        if _is_stream(response, exchange.body):
                            await _hold(exchange, response)
                            content = await off_loop(encoded, exchange.opened) if exchange.held else None
                            if streaming := content is None:
                                yield Reply(response, self._chunks(exchange, response))
                            continue
                        whole, status = await response.read(), response.status
                        said = read_outcome(whole) if status == 200 and len(whole) < ON_THE_LOOP_BYTES else whole
                        unstored = isinstance(said, Outcome) and exchange.accepted(said)
                        content = None if unstored else await off_loop(encoded, exchange.answered, said, status)
                        if content is None:
                            yield Reply(response, whole)
            except BaseException as error:
                if exchange.outcome is None and streaming:
                    await off_loop(exchange.ended)
                elif exchange.outcome is None and isinstance(error, HttpError):
                    await off_loop(exchange.answered, error, error.status)
                raise
            finally:
                if unstored:
                    await asyncio.shield(off_loop(exchange.store))

    async def _ask(self, url: URL, headers: Headers, body: Json) -> Answer:
        sent = [pair for pair in headers if pair[0] not in ("content-encoding", *REPLAY_HEADERS)]
        content = await self.recovery.off_loop(to_bytes, body)
        async with self.upstream.send("POST", url, sent, content) as response:
            return await self.recovery.off_loop(read_answer, await response.read(), response.status)

    async def _chunks(self, exchange: Exchange, response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
        if exchange.held:
            yield bytes(exchange.held)
        while chunk := await response.content.readany():
            exchange.watch(chunk)
            yield chunk
        await asyncio.shield(self.recovery.off_loop(exchange.ended))


def _is_stream(response: aiohttp.ClientResponse, body: Json) -> bool:
    """Some servers give a stream no type, and some answer a request for one with a whole reply."""
    asked = body.get("stream") is True and response.content_type != "application/json"
    return response.status == 200 and (asked or response.content_type == "text/event-stream")


async def _hold(exchange: Exchange, response: aiohttp.ClientResponse) -> None:
    if exchange.holding:
        with suppress(TimeoutError):
            async with asyncio.timeout(_LONGEST_HOLD_SECONDS):
                while exchange.holding:
                    exchange.hold(await response.content.readany())
