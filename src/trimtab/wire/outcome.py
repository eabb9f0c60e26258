"""What a reply, an error body or an SDK's exception says, in any of the formats."""

import json
from contextlib import suppress
from typing import Any

from trimtab.messages import Outcome
from trimtab.wire import WIRES
from trimtab.wire.base import field
from trimtab.wire.failures import is_error, read_exception, read_failure
from trimtab.wire.replies.base import Reply, with_failure
from trimtab.wire.usage import read_usage


def read_outcome(response: Any, status: int | None = None) -> Outcome:
    """Read a reply, its bare usage, an error body (parsed or not) or an exception. What is absent stays None."""
    if isinstance(response, BaseException):
        return read_exception(response, status)
    if isinstance(response, bytes | str):
        text = response.decode(errors="replace") if isinstance(response, bytes) else response
        response = text
        with suppress(ValueError, RecursionError):
            response = json.loads(text)
    if isinstance(response, list) and response:
        response = response[0]  # Gemini wraps an error in a list.
    if (status or 0) >= 400 or is_error(response):
        error = field(response, "error")
        failure = read_failure(error if error and not isinstance(error, str) else response, status)
        return with_failure(read_usage(response), failure)
    reply = read_reply(response)
    return reply.outcome() if reply else read_usage(response)


def read_reply(response: Any) -> Reply | None:
    """A whole reply, read by the format whose shape it has. A server may answer in another than it was asked in."""
    for wire in WIRES.values():
        if wire.reply.owns_whole(response):
            reply = wire.reply()
            reply.read_whole(response)
            return reply
    return None
