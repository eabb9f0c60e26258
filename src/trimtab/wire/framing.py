"""Cutting a stream's bytes into events. Chunks may be split anywhere, and no bytes make these raise."""

import base64
import json
import zlib
from collections.abc import Iterator
from contextlib import suppress

MAX_EVENT_BYTES = 16 * 1024 * 1024
"""A larger event is skipped. This is also the most that an AWS frame may hold."""
# An AWS frame is its length, its headers' length and a checksum; then headers, payload and another checksum.
_AWS_PRELUDE, _AWS_CHECKSUM = 12, 4
# Each is its name's length, its name, 7 for a string, its value's length, and its value.
_AWS_HEADERS = b"\x0b:event-type\x07\x00\x05chunk\x0d:message-type\x07\x00\x05event"


class ServerSentEvents:
    keep_alive = b":\n\n"

    def __init__(self) -> None:
        self._data = bytearray()

    def take(self, unread: bytearray) -> Iterator[bytes]:
        """Remove the whole lines, and give the data of each event that they end. A keep-alive has none."""
        end = unread.rfind(b"\n") + 1
        lines = bytes(unread[:end]).splitlines()
        del unread[:end]
        for line in lines:
            if line.startswith(b"data:"):
                self._data += line[5:]
            elif line.startswith(b"error:"):  # Older llama.cpp builds.
                yield b'{"error":%b}' % line[6:]
            elif not line:
                yield bytes(self._data)
                self._data.clear()
        if len(unread) + len(self._data) > MAX_EVENT_BYTES:
            unread.clear()
            self._data.clear()

    @staticmethod
    def frame(data: bytes, name: str | None = None) -> bytes:
        return (b"event: %b\n" % name.encode() if name else b"") + b"data: %b\n\n" % data


class AwsFrames:
    """Bedrock's binary frames, each with one event in base64."""

    keep_alive = b""

    def take(self, unread: bytearray) -> Iterator[bytes]:
        """Remove the whole frames, and give the data of each."""
        while len(unread) >= _AWS_PRELUDE:
            size, headers = int.from_bytes(unread[:4]), int.from_bytes(unread[4:8])
            if not _AWS_PRELUDE + _AWS_CHECKSUM <= size <= MAX_EVENT_BYTES:
                unread.clear()
                yield b""
                return
            if len(unread) < size:
                return
            payload = bytes(unread[_AWS_PRELUDE + headers : size - _AWS_CHECKSUM])
            del unread[:size]
            data = b'{"error":%b}' % payload  # A frame that carries no event is an exception.
            with suppress(ValueError, RecursionError, KeyError, TypeError):
                data = base64.b64decode(json.loads(payload)["bytes"])
            yield data

    @staticmethod
    def frame(data: bytes, name: str | None = None) -> bytes:
        payload = b'{"bytes":"%b"}' % base64.b64encode(data)
        size = _AWS_PRELUDE + len(_AWS_HEADERS) + len(payload) + _AWS_CHECKSUM
        return _checked(_checked(size.to_bytes(4) + len(_AWS_HEADERS).to_bytes(4)) + _AWS_HEADERS + payload)


def _checked(data: bytes) -> bytes:
    return data + zlib.crc32(data).to_bytes(_AWS_CHECKSUM)


def framing_of(opening: bytes | bytearray) -> ServerSentEvents | AwsFrames:
    """An AWS frame opens with its length, whose first byte is zero. No text does."""
    return AwsFrames() if opening.startswith(b"\0") else ServerSentEvents()
