"""Driving a `Serving` against the upstream."""

from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, aclosing, asynccontextmanager

from yarl import URL

from trimtab.errors import TrimtabError
from trimtab.server.caller import Caller
from trimtab.server.gateway import Gateway, Reply
from trimtab.server.responses import refusal
from trimtab.server.upstream import Headers
from trimtab.serving import Serving
from trimtab.wire.aside import REPLAY_HEADERS


@asynccontextmanager
async def served(
    gateway: Gateway, serving: Serving, caller: Caller, url: URL, headers: Headers
) -> AsyncIterator[Reply]:
    """Like `Gateway.call`. Leaving early closes the call in progress, and no other is made."""
    async with AsyncExitStack() as open_call:

        async def call() -> Reply:
            await open_call.aclose()
            sent = [pair for pair in headers if not (serving.has_steps and pair[0] in REPLAY_HEADERS)]
            return await open_call.enter_async_context(gateway.call(serving.exchange, caller, url, sent))

        while isinstance((reply := await call()).content, bytes) and reply.response.status == 200:
            content = await gateway.recovery.off_loop(serving.answered, reply.content)
            if serving.is_over:
                reply = Reply(reply.response, content)
                break
        if isinstance(reply.content, bytes):
            yield reply
        else:
            async with aclosing(_chunks(gateway, serving, reply.content, call)) as chunks:
                yield Reply(reply.response, chunks)


async def _chunks(
    gateway: Gateway, serving: Serving, content: bytes | AsyncIterator[bytes], call: Callable[[], Awaitable[Reply]]
) -> AsyncGenerator[bytes]:
    while not isinstance(content, bytes):
        async for chunk in content:
            if passed := serving.feed(chunk):
                yield passed
        yield await gateway.recovery.off_loop(serving.ended)
        if serving.is_over:
            return
        try:
            content = (await call()).content
        except TrimtabError as error:
            content = bytes(refusal(error).body)
    yield serving.failed(content)
