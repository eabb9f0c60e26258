"""Driving a `Serving` through an SDK client. `send` makes one exchange, with the SDK's options for a request."""

import copy
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from trimtab.recovery import Exchange, Recovery
from trimtab.serving import Serving
from trimtab.wire.aside import REPLAY_HEADERS

Sent = tuple[Any, Any]
"""The SDK's result, and its HTTP response."""
_RAW = "X-Stainless-Raw-Response"
_BODY_HEADERS = (b"content-encoding", b"content-length", b"transfer-encoding")


def served(serving: Serving, send: Callable[[Exchange, Any], Sent], options: Any, how: Mapping[str, Any]) -> Any:
    """What the SDK would give for the one reply that the caller is to see."""
    first, later = _options(options, how)
    result, response = send(serving.exchange, first)
    if how.get("stream"):
        _splice(serving, lambda: send(serving.exchange, later)[1], response)
        return result
    while (content := serving.answered(response.read())) and not serving.is_over:
        result, response = send(serving.exchange, later)
    result.http_response = _holding(response, content)
    return result if first is options else result.parse()


async def async_served(
    recovery: Recovery,
    serving: Serving,
    send: Callable[[Exchange, Any], Awaitable[Sent]],
    options: Any,
    how: Mapping[str, Any],
) -> Any:
    first, later = _options(options, how)
    result, response = await send(serving.exchange, first)
    if how.get("stream"):
        _async_splice(recovery, serving, lambda: send(serving.exchange, later), response)
        return result
    while (content := await recovery.off_loop(serving.answered, await response.aread())) and not serving.is_over:
        result, response = await send(serving.exchange, later)
    result.http_response = _holding(response, content)
    return result if first is options else await result.parse()


def _holding(response: Any, content: bytes) -> Any:
    """A response like this one, with another body."""
    headers = [(name, value) for name, value in response.headers.raw if name.lower() not in _BODY_HEADERS]
    joined = type(response)(response.status_code, headers=headers, content=content, request=response.request)
    joined.extensions, joined.history = response.extensions, response.history
    with suppress(RuntimeError):  # A mock transport is not timed.
        joined.elapsed = response.elapsed
    return joined


def _options(options: Any, how: Mapping[str, Any]) -> tuple[Any, Any]:
    """For the first call and the later ones. The SDK is to parse only the joined reply, so each is asked for raw."""
    first, headers = options, dict(options.headers or {})
    if not (how.get("stream") or headers.get(_RAW)):
        first = copy.copy(options)
        first.headers = headers = {**headers, _RAW: "raw"}
    later = copy.copy(first)
    later.headers = {name: value for name, value in headers.items() if name.lower() not in REPLAY_HEADERS}
    later.idempotency_key = None
    return first, later


def _splice(serving: Serving, again: Callable[[], Any], first: Any) -> None:
    """Have the first response go on with the later ones. Each is asked for only when the caller reads that far."""
    read, close = first.iter_bytes, first.close

    def chunks() -> Iterator[bytes]:
        nonlocal read, close
        while True:
            yield from map(serving.feed, read())
            yield serving.ended()
            if serving.is_over:
                return
            response = again()
            read, close = response.iter_bytes, response.close

    first.iter_bytes, first.close = type(first)(200, content=chunks()).iter_bytes, lambda: close()


def _async_splice(recovery: Recovery, serving: Serving, again: Callable[[], Awaitable[Sent]], first: Any) -> None:
    read, close = first.aiter_bytes, first.aclose

    async def chunks() -> AsyncIterator[bytes]:
        nonlocal read, close
        while True:
            async for chunk in read():
                yield serving.feed(chunk)
            yield await recovery.off_loop(serving.ended)
            if serving.is_over:
                return
            _, response = await again()
            read, close = response.aiter_bytes, response.aclose

    first.aiter_bytes, first.aclose = type(first)(200, content=chunks()).aiter_bytes, lambda: close()
