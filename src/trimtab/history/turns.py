"""A turn: what the user asked, the calls made for it, and the reply that closed it."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from trimtab.history.actions import action_of
from trimtab.history.authors import voices
from trimtab.history.transcript import Record, Source, Transcript

_UNANSWERED_KEPT = 4
_BRIEF_KEYS = ("prompt", "task", "instructions", "message", "question")
_BRIEF_CHARS, _REPORT_CHARS = 60, 200
_JSON = re.compile(r'\{|\[\s*[{\["]')
_INDENTED = re.compile(r"\[[^\n]*:\n((?:  [^\n]*+\n|\n)++)")


class Turn(NamedTuple):
    request: Source | None
    records: list[Record]

    @property
    def reply(self) -> Source | None:
        """The assistant's last words, if no call follows them."""
        last = next((record for record in reversed(self.records) if record.message.role != "system"), None)
        if last and last.message.role == "assistant" and last.message.text:
            return None if last.message.calls or last.message.sender else last.prose
        return None


def turns_backwards(transcript: Transcript) -> Iterator[Turn]:
    """The newest first."""
    end = len(transcript)
    while end:
        yield (turn := turn_holding(transcript, end - 1))
        end = turn.records[0].seq


def turn_holding(transcript: Transcript, seq: int) -> Turn:
    """A message that holds only the harness's words belongs to the turn that it interrupts."""
    requests, at = transcript.requests, bisect_right(transcript.requests, seq)
    first = next((requests[n] for n in range(at - 1, -1, -1) if _opens_turn(transcript, requests[n])), None)
    end = next((requests[n] for n in range(at, len(requests)) if _opens_turn(transcript, requests[n])), None)
    return Turn(None if first is None else transcript[first].prose, transcript.records[first:end])


def _opens_turn(transcript: Transcript, seq: int) -> bool:
    request = transcript[seq].prose
    return bool(request and (request.sentences or not seq or transcript[seq - 1].message.role == "assistant"))


def turn_at(transcript: Transcript, seq: int) -> Turn:
    """The turn that the user's message at this position opens."""
    following = bisect_right(transcript.requests, seq)
    end = transcript.requests[following] if following < len(transcript.requests) else len(transcript)
    return Turn(transcript[seq].prose, transcript.records[seq:end])


def unanswered(transcript: Transcript) -> list[Source]:
    """The user's latest messages, back to the last one that had a reply, in order."""
    found: list[Source] = []
    for turn in turns_backwards(transcript):
        # Some clients repeat all the user's requests ahead of their own summary, without the replies.
        is_summed_up = any(map(_is_summary, turn.records))
        if turn.reply or len(found) == _UNANSWERED_KEPT or (is_summed_up and found):
            break
        found += [turn.request] if turn.request else []
        if is_summed_up:
            break
    return found[::-1]


def is_the_harnesses(record: Record) -> bool:
    return all(span.voice == "harness" and span.purpose != "summary" for s in record.sources for span in voices(s))


def _is_summary(record: Record) -> bool:
    said = voices(record.prose) if record.prose and record.message.role == "user" else ()
    return record.message.anchored or any(span.purpose == "summary" for span in said)


def calls_of(record: Record, transcript: Transcript) -> list[Source]:
    """The results in a message, and the calls that were left without one when its step ended."""
    return [*(result for result in record.results if result.asked_by), *abandoned_in(record, transcript)]


def abandoned_in(record: Record, transcript: Transcript) -> tuple[Source, ...]:
    if not record.open_calls or record.seq + 1 == len(transcript):
        return ()
    return record.open_calls if transcript[record.seq + 1].step != record.step else ()


def result_of(transcript: Transcript, call: Source) -> Source | None:
    for seq in range(call.seq + 1, len(transcript)):
        if found := next((source for source in transcript[seq].sources if source.asked_by is call), None):
            return found
        if call not in transcript[seq].open_calls:
            break
    return None


def is_report(result: Source) -> bool:
    """Whether another agent wrote it: prose that answers a brief in prose."""
    action = action_of(result)
    if result.kind != "result" or action.is_on_workspace or len(result.original) < _REPORT_CHARS:
        return False
    briefs = (result.arguments.get(key) for key in _BRIEF_KEYS)
    return not _JSON.match(result.original) and any(isinstance(b, str) and len(b) >= _BRIEF_CHARS for b in briefs)


def report_span(result: Source) -> tuple[int, int]:
    """The other agent's own words. A harness may introduce them in a line, indent them, and add its figures."""
    return found.span(1) if (found := _INDENTED.match(result.text)) else (0, len(result.text))
