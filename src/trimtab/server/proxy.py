"""Fitting the requests that carry a history, and relaying all others."""

from starlette.types import Scope, Send

from trimtab.messages import Json
from trimtab.recovery import Exchange
from trimtab.server.bodies import ON_THE_LOOP_BYTES, decompressed, parsed
from trimtab.server.caller import Caller, end_to_end
from trimtab.server.gateway import Gateway, Reply
from trimtab.server.side_calls import side_call
from trimtab.server.upstream_serving import served
from trimtab.serving import Serving, is_served
from trimtab.wire import split_side_call, wire_at, wire_of_body, wire_of_client


async def proxy(gateway: Gateway, scope: Scope, content: bytes, send: Send) -> None:
    caller, path = Caller.of(scope), scope["raw_path"].decode("latin-1")
    url = gateway.upstream.url(path, scope["query_string"].decode("latin-1"), wire_of_client(caller.headers, path))
    main_path, action = split_side_call(scope["path"])
    wire = wire_at(main_path) if scope["method"] == "POST" else None
    if wire is None:
        async with gateway.upstream.send(scope["method"], url, caller.forwarded, content) as response:
            await _relay(Reply(response, response.content.iter_any()), [], send)
        return
    encoding = caller.headers.get("content-encoding", "")
    if encoding or len(content) > ON_THE_LOOP_BYTES:
        body: Json = await gateway.recovery.off_loop(lambda: parsed(decompressed(content, encoding)))
    else:
        body = parsed(content)
    wire = wire_of_body(wire, body)
    if action:
        await _relay(await side_call(gateway, caller, url, wire, body, compacts=action == "compact"), [], send)
        return
    options = await gateway.options(caller, caller.session, wire, body)
    if is_served(gateway.recovery, body, wire):
        serving = await gateway.recovery.off_loop(Serving, gateway.recovery, body, options)
        async with served(gateway, serving, caller, url, caller.forwarded) as reply:
            await _relay(reply, _fit_headers(serving.exchange), send)
        return
    exchange = Exchange(gateway.recovery, body, options)
    async with gateway.call(exchange, caller, url, caller.forwarded, content) as reply:
        await _relay(reply, _fit_headers(exchange), send)


def _fit_headers(exchange: Exchange) -> list[tuple[str, str]]:
    if not (fitted := exchange.fitted) or not fitted.report.call:
        return []
    told = {"conversation": fitted.conversation.id, "call": fitted.report.call, "tokens": fitted.tokens}
    return [(f"x-trimtab-{name}", str(value)) for name, value in told.items()]


async def _relay(reply: Reply, added: list[tuple[str, str]], send: Send) -> None:
    theirs = ((name.decode("latin-1").lower(), value.decode("latin-1")) for name, value in reply.response.raw_headers)
    headers = [*(pair for pair in end_to_end(theirs) if pair[0] != "content-encoding"), *added]
    if isinstance(reply.content, bytes):
        headers.append(("content-length", str(len(reply.content))))
    encoded = [(name.encode("latin-1"), value.encode("latin-1")) for name, value in headers]
    await send({"type": "http.response.start", "status": reply.response.status, "headers": encoded})
    if not isinstance(reply.content, bytes):
        async for chunk in reply.content:
            await send({"type": "http.response.body", "body": chunk, "more_body": True})
    await send({"type": "http.response.body", "body": reply.content if isinstance(reply.content, bytes) else b""})
