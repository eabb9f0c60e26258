"""A client's own compaction: the summary that it puts in place of its history, and the request that asked for it."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

from trimtab.history.authors import harness_spans, voices
from trimtab.history.transcript import Record
from trimtab.messages import Message

_OPENING = 200
"""Messages. Some clients keep every request of the user's ahead of the summary."""
_ASKS_FOR_SUMMARY = re.compile(r"summar[yi]|snapshot|总结|摘要", re.I)


class Handover(NamedTuple):
    at: int
    """The position of its message."""
    start: int
    text: str
    """Empty for a provider's own block."""


def handover_in(messages: Iterable[Message], records: Sequence[Record] = ()) -> Handover | None:
    """The summary that a history opens with. It comes before any tool call.

    Give the messages' `records` if there are any, since those are read only once.
    """
    for at, (message, following) in enumerate(pairwise([*islice(messages, _OPENING), Message("user")])):
        if message.anchored:
            return Handover(at, 0, "")
        if message.calls:
            break
        if message.role != "user":
            continue
        for span in voices(prose) if records and (prose := records[at].prose) else harness_spans(message.text):
            if span.purpose == "summary":
                said = message.text[span.start : span.end]
                # Some harnesses make up a question, and give the summary as the assistant's answer.
                if said.endswith("?") and following.role == "assistant":
                    return Handover(at + 1, 0, following.text)
                return Handover(at, span.start, said)
    return None


def asks_for_summary(message: Message) -> bool:
    """Of the last message before a handover: whether it is the harness's request for it, and not the user's."""
    return message.role in ("user", "tool") and bool(_ASKS_FOR_SUMMARY.search(message.text))


def is_attachment(message: Message) -> bool:
    """Whether it only holds files that the harness sends as they are now."""
    return message.role == "user" and any(span.purpose == "attached" for span in harness_spans(message.text))
