"""Reading a request's body within the limits."""

import gzip
import io
import json
import zlib

import zstandard
from starlette.types import Receive

from trimtab.errors import InputError
from trimtab.jsonio import MAX_DEPTH
from trimtab.messages import Json
from trimtab.server.responses import HttpError

# Twice the 32 MB that Anthropic accepts, since a history is larger before it is fitted.
MAX_BODY_BYTES = 64 * 1024 * 1024
ON_THE_LOOP_BYTES = 512 * 1024
"""JSON up to this size is parsed on the event loop, in about the time that other work would wait for a thread."""


class ClientGoneError(Exception):
    """The client closed its connection."""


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
