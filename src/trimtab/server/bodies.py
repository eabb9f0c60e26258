"""Reading a request's body within the limits, and refusing a request in the providers' own shape."""

import gzip
import io
import json
import zlib

import zstandard
from starlette.responses import Response
from starlette.types import Receive

from trimtab.errors import (
    AmbiguousConversationError,
    BudgetError,
    ConfigError,
    InputError,
    NotFoundError,
    TrimtabError,
)
from trimtab.jsonio import MAX_DEPTH, compact
from trimtab.messages import Json
from trimtab.recovery import error_body

MAX_BODY_BYTES = 64 * 1024 * 1024
ON_THE_LOOP_BYTES = 512 * 1024
"""JSON up to this size is parsed on the event loop, in about the time that other work would wait for a thread."""
_STATUSES = {NotFoundError: 404, AmbiguousConversationError: 409, InputError: 400, ConfigError: 400, BudgetError: 400}


class HttpError(TrimtabError):
    """A refusal with a status of its own."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class ClientGoneError(Exception):
    """The client closed its connection."""


def to_bytes(value: object) -> bytes:
    """JSON in UTF-8. Half of a surrogate pair is written as its escape."""
    return compact(value).encode(errors="backslashreplace")


def json_response(value: object, status: int = 200) -> Response:
    return Response(to_bytes(value), status, media_type="application/json")


def refusal(error: Exception) -> Response:
    if not isinstance(error, TrimtabError):
        return json_response(error_body(f"It failed with {type(error).__name__}. Its log has the cause.", 500), 500)
    usual = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 503)
    status = error.status if isinstance(error, HttpError) else usual
    code = "context_length_exceeded" if isinstance(error, BudgetError) else None
    return json_response(error_body(str(error), status, code), status)


async def read_body(receive: Receive, declared_length: str) -> bytes:
    _check_size(int(declared_length) if declared_length.isdecimal() else 0)
    chunks, size = [], 0
    while True:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ClientGoneError
        chunks.append(message.get("body", b""))
        _check_size(size := size + len(chunks[-1]))
        if not message.get("more_body"):
            return b"".join(chunks)


def decompressed(content: bytes, encoding: str) -> bytes:
    most = MAX_BODY_BYTES + 1
    try:
        match encoding.strip().lower():
            case "" | "identity":
                return content
            case "gzip":
                content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(most)
            case "deflate":
                content = zlib.decompressobj().decompress(content, most)
            case "zstd":
                content = zstandard.ZstdDecompressor().stream_reader(content, read_across_frames=True).read(most)
            case _:
                raise HttpError(415, f"The Content-Encoding {encoding[:40]!r} is not one of gzip, deflate and zstd.")
    except (OSError, EOFError, zlib.error, zstandard.ZstdError) as error:
        raise InputError(f"The body is not valid {encoding}: {error}") from None
    _check_size(len(content))
    return content


def parsed(content: bytes) -> Json:
    try:
        body = json.loads(content)
    except RecursionError:
        raise InputError(f"The request is nested more than {MAX_DEPTH} levels deep.") from None
    except ValueError as error:
        raise InputError(f"The body is not JSON: {error}") from None
    if not isinstance(body, dict):
        raise InputError(f"A request body is a JSON object, not {type(body).__name__}.")
    return body


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise HttpError(413, f"The body is over the limit of {MAX_BODY_BYTES >> 20} MiB.")
