"""Driving an `Exchange` through an SDK client's own `request`, which keeps its retries, signing and types."""

import asyncio
import copy
import sys
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import Any

from trimtab.context import CallOptions
from trimtab.engine.same_model import PATIENCE_SECONDS
from trimtab.errors import BudgetError
from trimtab.integrations.wrap_body import body_of
from trimtab.integrations.wrap_serving import Sent, async_served, served
from trimtab.messages import Json
from trimtab.recovery import Exchange, Recovery
from trimtab.serving import Serving, is_served
from trimtab.wire import wire_at
from trimtab.wire.aside import REPLAY_HEADERS, Answer, read_answer
from trimtab.wire.http import SESSION_HEADER, USER_HEADER, error_body

OptionsFor = Callable[[dict[str, Any]], CallOptions]
DOCUMENTS_FIELD = "trimtab_documents"


def request(client: Any, recovery: Recovery, options_for: OptionsFor) -> Callable[..., Any]:
    def fitted_request(cast_to: Any, options: Any, **how: Any) -> Any:
        if not (wire := _wire_of(options)):
            return type(client).request(client, cast_to, _without_our_headers(client, options), **how)
        options, documents = _without_documents(options)
        given = body_of(options, sdk_of(client).__name__)
        call: CallOptions = {**options_for(options.headers or {}), "wire": wire, "documents": documents}

        def ask(body: Json) -> Answer:
            result = type(client).request(client, cast_to, _aside(client, options, body), **how)
            response = _http_response(result, how)
            return read_answer(result if response is None else response.read())

        def send(exchange: Exchange, own: Any) -> Sent:
            exchange.summarise_through(ask)
            with _refusal_as_400(client):
                body: Json | None = exchange.begin()
            while body is not None:
                try:
                    result = type(client).request(client, cast_to, _with_body(client, own, body), **how)
                except Exception as error:
                    if (body := exchange.answered(*failure_of(error))) is None:
                        raise
                    continue
                response = _http_response(result, how)
                if response is None or response.is_closed or not how.get("stream"):
                    body = exchange.answered(result if response is None else response.read())
                else:
                    body = _watch(exchange, response)
            return result, response

        if is_served(recovery, given, wire):
            return served(Serving(recovery, given, call, must_fit=bool(documents)), send, options, how)
        return send(Exchange(recovery, given, call, must_fit=bool(documents)), options)[0]

    return fitted_request


def async_request(client: Any, recovery: Recovery, options_for: OptionsFor) -> Callable[..., Any]:
    async def fitted_request(cast_to: Any, options: Any, **how: Any) -> Any:
        if not (wire := _wire_of(options)):
            return await type(client).request(client, cast_to, _without_our_headers(client, options), **how)
        options, documents = _without_documents(options)
        given = await recovery.off_loop(body_of, options, sdk_of(client).__name__)
        call: CallOptions = {**options_for(options.headers or {}), "wire": wire, "documents": documents}
        loop = asyncio.get_running_loop()

        async def ask(body: Json) -> Answer:
            result = await type(client).request(client, cast_to, _aside(client, options, body), **how)
            response = _http_response(result, how)
            return read_answer(result if response is None else await response.aread())

        async def send(exchange: Exchange, own: Any) -> Sent:
            exchange.summarise_through(ask, loop)
            with _refusal_as_400(client):
                body: Json | None = await recovery.off_loop(exchange.begin)
            while body is not None:
                try:
                    result = await type(client).request(client, cast_to, _with_body(client, own, body), **how)
                except Exception as error:
                    if (body := await recovery.off_loop(exchange.answered, *failure_of(error))) is None:
                        raise
                    continue
                response = _http_response(result, how)
                if response is None or response.is_closed or not how.get("stream"):
                    body = await recovery.off_loop(
                        exchange.answered, result if response is None else await response.aread()
                    )
                else:
                    body = await _async_watch(recovery, exchange, response)
            return result, response

        if is_served(recovery, given, wire):
            serving = await recovery.off_loop(partial(Serving, recovery, given, call, loop, must_fit=bool(documents)))
            return await async_served(recovery, serving, send, options, how)
        return (await send(Exchange(recovery, given, call, loop, must_fit=bool(documents)), options))[0]

    return fitted_request


def _watch(exchange: Exchange, response: Any) -> Json | None:
    """Have the exchange see the stream as the caller reads it, unless it opens with an overflow."""
    chunks, close, failure = response.iter_bytes(), response.close, None
    try:
        while exchange.holding:
            exchange.hold(next(chunks, b""))
    except Exception as error:  # Raised where the SDK expects it, and turns it into its own.
        failure = error
    if (body := exchange.opened()) is not None:
        close()
        return body

    def watched() -> Iterator[bytes]:
        del response.iter_bytes
        yield bytes(exchange.held)
        if failure:
            raise failure
        for chunk in chunks:
            exchange.watch(chunk)
            yield chunk
        exchange.ended()

    def close_and_record() -> None:
        close()
        exchange.ended()

    response.iter_bytes = type(response)(200, content=watched()).iter_bytes
    response.close = close_and_record
    return None


async def _async_watch(recovery: Recovery, exchange: Exchange, response: Any) -> Json | None:
    chunks, close, failure = response.aiter_bytes(), response.aclose, None
    try:
        while exchange.holding:
            exchange.hold(await anext(chunks, b""))
    except Exception as error:
        failure = error
    if exchange.held and (body := await recovery.off_loop(exchange.opened)) is not None:
        await close()
        return body

    async def watched() -> AsyncIterator[bytes]:
        del response.aiter_bytes
        yield bytes(exchange.held)
        if failure:
            raise failure
        async for chunk in chunks:
            exchange.watch(chunk)
            yield chunk
        await close_and_record()

    async def close_and_record() -> None:
        await close()
        if exchange.outcome is None:
            with suppress(RuntimeError):  # A stream that was dropped may be closed as the program exits.
                await recovery.off_loop(exchange.ended)

    response.aiter_bytes = type(response)(200, content=watched()).aiter_bytes
    response.aclose = close_and_record
    return None


def _wire_of(options: Any) -> str | None:
    is_json_post = options.method.lower() == "post" and isinstance(options.json_data, Mapping)
    return wire_at(options.url.partition("?")[0]) if is_json_post else None


def _without_documents(options: Any) -> tuple[Any, Any]:
    options = copy.copy(options)
    options.extra_json = dict(options.extra_json or {})
    return options, options.extra_json.pop(DOCUMENTS_FIELD, None)


def _without_our_headers(client: Any, options: Any) -> Any:
    """The session and user headers are for Trimtab, and are not sent to the provider."""
    headers = dict(options.headers or {})
    if ours := [name for name in (*client.default_headers, *headers) if name.lower() in (SESSION_HEADER, USER_HEADER)]:
        options = copy.copy(options)
        options.headers = headers | dict.fromkeys(ours, sdk_of(client).Omit())
    return options


def _with_body(client: Any, options: Any, body: Json) -> Any:
    options = copy.copy(_without_our_headers(client, options))
    options.json_data, options.extra_json = body, None
    return options


def _aside(client: Any, options: Any, body: Json) -> Any:
    """Options for a request of our own, without the caller's parser, time limit, retries and idempotency key."""
    options = _with_body(client, options, body)
    options.headers = {k: v for k, v in (options.headers or {}).items() if k.lower() not in REPLAY_HEADERS}
    options.post_parser, options.idempotency_key, options.timeout = sdk_of(client).NOT_GIVEN, None, PATIENCE_SECONDS
    options.max_retries = 0
    return options


def _http_response(result: Any, how: Mapping[str, Any]) -> Any:
    """The HTTP response behind a stream or a raw response; None for a parsed reply."""
    return getattr(result, "http_response", None) or (getattr(result, "response", None) if how.get("stream") else None)


def failure_of(error: Exception) -> tuple[Any, int | None]:
    status = getattr(error, "status_code", None)
    with suppress(AttributeError, RuntimeError):  # There is no response, or it was never read.
        return error.response.content, status  # type: ignore[attr-defined]
    return error, status


def sdk_of(client: Any) -> Any:
    names = (kind.__module__.partition(".")[0] for kind in type(client).__mro__)
    return next((sys.modules[name] for name in names if name in ("openai", "anthropic")), None)


@cache
def _budget_error_class(bad_request: type[Exception]) -> type[Exception]:
    return type("BudgetError", (BudgetError, bad_request), {"__module__": "trimtab"})


@contextmanager
def _refusal_as_400(client: Any) -> Iterator[None]:
    """A BudgetError is also the SDK's BadRequestError, which code written for the provider already handles."""
    try:
        yield
    except BudgetError as error:
        import httpx2

        body = error_body(str(error), 400, "context_length_exceeded")
        response = httpx2.Response(400, json=body, request=httpx2.Request("POST", str(client.base_url)))
        sdk = sdk_of(client)
        # OpenAI's errors hold the inner object, and Anthropic's the whole body.
        held = body["error"] if sdk.__name__ == "openai" else body
        refusal = sdk.BadRequestError(str(error), response=response, body=held)
        refusal.__class__, refusal.args = _budget_error_class(sdk.BadRequestError), error.args
        vars(refusal).update(vars(error))
        raise refusal from None
