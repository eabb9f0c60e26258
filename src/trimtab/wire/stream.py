"""The outcome of a streamed reply in any of the formats, from its bytes or its events."""

import json
from contextlib import suppress
from dataclasses import replace
from typing import Any

from trimtab.messages import Outcome
from trimtab.wire import WIRES
from trimtab.wire.base import field
from trimtab.wire.failures import is_error, read_failure
from trimtab.wire.framing import MAX_EVENT_BYTES, AwsFrames, ServerSentEvents, framing_of
from trimtab.wire.outcome import read_outcome, read_reply
from trimtab.wire.replies.base import Reply, with_failure

# Parsing waits for this much, so that relaying a chunk usually costs one append.
_BATCH_BYTES = 32 * 1024


class StreamReader:
    """Watches one stream, in the format that its events show. Nothing that a server sends makes it raise."""

    def __init__(self) -> None:
        self.begun = False
        """More than a preamble has been read."""
        self._unread = bytearray()
        self._framing: ServerSentEvents | AwsFrames | None = None
        self._reply: Reply | None = None
        self._failure: Outcome | None = None
        self._done = False

    def feed_bytes(self, chunk: bytes) -> None:
        """Take server-sent events or Bedrock's frames, split anywhere."""
        self._unread += chunk
        if len(self._unread) >= _BATCH_BYTES:
            self._parse(chunk)

    def feed_for_text(self, chunk: bytes) -> str:
        """Like `feed_bytes`, but parsed at once. The result is what this chunk added to the reply's text."""
        start = self._reply.text.tell() if self._reply else 0
        self._unread += chunk
        self._parse(chunk)
        if not self._reply:
            return ""
        self._reply.text.seek(start)
        return self._reply.text.read()

    def feed_event(self, event: Any) -> None:
        """Take one parsed event: a dict or an SDK's object."""
        if is_error(event):
            self._failure = self._failure or read_failure(field(event, "error") or event, None)
            return
        if not self._reply:
            self._reply = next((wire.reply() for wire in WIRES.values() if wire.reply.owns_event(event)), None)
        if self._reply:
            self._reply.read_event(event)

    @property
    def calls_a_tool(self) -> bool:
        """Ask it after `outcome`."""
        reply = self._reply
        with suppress(ValueError, RecursionError):
            reply = reply or read_reply(json.loads(self._unread))
        return bool(reply and reply.calls_a_tool)

    def outcome(self) -> Outcome:
        """What the stream said. Call it once the stream is over: one that stopped early is an error."""
        if not self._reply and self._unread.lstrip().startswith((b"{", b"[")):
            return read_outcome(bytes(self._unread))  # The server answered without streaming.
        self.feed_for_text(b"\n\n")
        reply = self._reply
        seen = with_failure(reply.outcome() if reply else Outcome(), self._failure)
        if seen.error or self._done or (reply and (reply.ended or reply.stop)):
            return seen
        return replace(seen, error="incomplete_stream")

    def _parse(self, newest: bytes) -> None:
        if not self._unread:
            return
        if not self._framing and self._unread.startswith((b"{", b"[")) and len(self._unread) <= MAX_EVENT_BYTES:
            return  # A whole reply, for `outcome` to read.
        self._framing = self._framing or framing_of(self._unread)
        # A long line is searched once, when it ends, and not again for each of its chunks.
        in_line = isinstance(self._framing, ServerSentEvents) and b"\n" not in newest
        if in_line and len(self._unread) <= MAX_EVENT_BYTES:
            return
        for data in self._framing.take(self._unread):
            event = None
            self._done = self._done or data.strip() == b"[DONE]"
            with suppress(ValueError, RecursionError):
                self.feed_event(event := json.loads(data.decode(errors="replace")))
            self.begun = self.begun or not (self._reply and self._reply.is_preamble(event))
