"""A splice, applied to the bytes of streams."""

import json

from trimtab.jsonio import to_bytes
from trimtab.messages import Json
from trimtab.wire.framing import AwsFrames, ServerSentEvents, framing_of
from trimtab.wire.splicing.base import Splice

_DONE = b"[DONE]"


class SplicedStream:
    """Takes the chunks of one stream after another, and gives those of a single stream in the same framing."""

    def __init__(self, splice: Splice) -> None:
        self._splice, self._unread = splice, bytearray()
        self._framing: ServerSentEvents | AwsFrames | None = None
        self._says_done = self._last_said_done = self._is_foreign = False

    def feed(self, chunk: bytes) -> bytes:
        if chunk and not self._framing:
            self._framing, self._is_foreign = framing_of(chunk), chunk.startswith((b"{", b"["))
        if self._is_foreign or not self._framing:
            return chunk  # A whole reply, though a stream was asked for.
        self._unread += chunk
        # A long line is searched once, when it ends.
        if isinstance(self._framing, ServerSentEvents) and b"\n" not in chunk:
            return b""
        return b"".join(map(self._passed, self._framing.take(self._unread)))

    def end(self) -> bytes:
        """What is left of a stream that is over, if its last event lacks its blank line."""
        left = self.feed(b"\n\n") if isinstance(self._framing, ServerSentEvents) and not self._is_foreign else b""
        self._last_said_done, self._says_done = self._says_done, False
        return left if b"data:" in left else b""

    def closing(self, events: list[Json], is_whole: bool = True) -> bytes:
        self._framing = self._framing or ServerSentEvents()
        return self._framed(events) + (self._framing.frame(_DONE) if self._last_said_done and is_whole else b"")

    def _passed(self, data: bytes) -> bytes:
        assert self._framing
        if not data.strip():
            return self._framing.keep_alive
        if data.strip() == _DONE:
            self._says_done = True
            self._splice.done()
            return b""
        try:
            return self._framed(self._splice.passed(json.loads(data)))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            return self._framing.frame(data.strip())  # What only the client may understand.

    def _framed(self, events: list[Json]) -> bytes:
        assert self._framing
        return b"".join(self._framing.frame(to_bytes(event), event.get("type")) for event in events)
