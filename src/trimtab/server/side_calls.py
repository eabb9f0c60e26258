"""Requests that carry a history but ask for no reply: a count of its tokens, or the provider's own compaction."""

import json
from contextlib import suppress

from yarl import URL

from trimtab.errors import TrimtabError
from trimtab.jsonio import to_bytes
from trimtab.messages import Json, Patch
from trimtab.server.caller import Caller
from trimtab.server.gateway import Gateway, Reply
from trimtab.serving import Serving, is_served
from trimtab.window.render import without_fences
from trimtab.wire import wire_named
from trimtab.wire.base import Wire, listed


async def side_call(gateway: Gateway, caller: Caller, url: URL, wire: str, body: Json, compacts: bool) -> Reply:
    """Send the request as it would be fitted. What cannot be fitted is for the provider to judge."""
    recovery, reader = gateway.recovery, wire_named(wire)
    with suppress(TrimtabError):
        # Clients count a single message to measure a file or a prompt, and must get its true size.
        if not recovery.observe and (compacts or len(reader.parse(body).history) > 1):
            options = await gateway.options(caller, caller.session, wire, body)
            if is_served(recovery, body, wire):
                body = (await recovery.off_loop(Serving, recovery, body, options)).exchange.body
            options["preview"] = not compacts
            body = (await recovery.context.afit_request(body, **options)).request
    headers = [pair for pair in caller.forwarded if pair[0] != "content-encoding"]
    async with gateway.upstream.send("POST", url, headers, await recovery.off_loop(to_bytes, body)) as response:
        content = await response.read()
    return Reply(response, await recovery.off_loop(_without_notes, reader, content) if compacts else content)


def _without_notes(wire: Wire, content: bytes) -> bytes:
    """A compaction returns the user's messages, for the client to keep. Our notes in them would go out of date."""
    if b"<trimtab-" not in content:
        return content

    def bare(item: Json) -> Json | None:
        text = wire.read(item).text
        return wire.patch(item, Patch(text=without_fences(text))) if "<trimtab-" in text else item

    with suppress(ValueError):
        reply = json.loads(content)
        if output := listed(reply, "output"):
            return to_bytes({**reply, "output": list(filter(None, map(bare, output)))})
    return content
