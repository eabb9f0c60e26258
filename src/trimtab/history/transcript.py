"""One branch of a conversation, read once: its messages, steps, turns, and the texts that handles point to."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self, TypeAlias, TypeVar

from trimtab.errors import NotFoundError
from trimtab.history.authors import sentences_in, voices
from trimtab.intake.reducers import densify
from trimtab.jsonio import compact, mend, parse_or_none
from trimtab.lazy import lazy
from trimtab.messages import Call, Json, Message
from trimtab.policy import UNDECLARED, Policy, ToolPolicy
from trimtab.text.identifiers import names
from trimtab.values import value_class

T = TypeVar("T")
SourceKind: TypeAlias = Literal["system", "user", "assistant", "call", "result"]

HANDLE = re.compile(r"\bm(\d{1,9})(?:\.(\d{1,4}))?-\d{3}\b")
NAMED_CHARS = 200_000
"""Identifiers are read from this much of a text. A search by terms covers all of it."""
_UNMADE = object()
_DENSE_CHARS = range(80, 2_000_000)  # Shorter JSON has nothing to save, and longer would hold up the call.


def handle_of(seq: int, part: int, link: str) -> str:
    """Its last digits come from the history's hash, so that another conversation's handle seldom fits."""
    return f"m{seq}{f'.{part}' if part else ''}-{int(link[:8], 16) % 1000:03}"


@value_class(eq=False)
class Arrival:
    """A message as it was received, before it has a place in a transcript."""

    raw: Json
    """Our private copy, with any lone surrogates mended."""
    body: str
    """The digest under which it is stored."""
    identity: str
    """The digest of what makes it this message and no other."""
    message: Message
    """Its reading, after the redaction hook."""
    redacted: bool = False


@dataclass(eq=False)
class Source:
    """A text that a handle points to: a message's prose, one result, or one call."""

    seq: int
    part: int
    kind: SourceKind
    original: str
    link: str
    """That of its record."""
    call: Call | None = None
    asked_by: "Source | None" = None
    """For a result, the source of its call."""
    flagged: bool = False
    """The provider's own error flag."""
    declared: ToolPolicy = UNDECLARED
    """What the policy says of its tool."""
    may_densify: bool = False
    _derived: dict[Any, Any] = field(default_factory=dict)

    def derived(self, make: Callable[["Source"], T]) -> T:
        """What a function makes of this text, worked out once for all the branches that share it."""
        made: T = self._derived.get(make, _UNMADE)
        if made is _UNMADE:
            made = self._derived[make] = make(self)
        return made

    @lazy
    def handle(self) -> str:
        return handle_of(self.seq, self.part, self.link)

    @property
    def tool(self) -> str:
        return self.call.name if self.call else ""

    @lazy
    def text(self) -> str:
        """The form that is quoted: dense JSON where that is lossless, and a call's strings without their escapes."""
        if self.kind == "call" and self.arguments:
            return mend("\n".join(f"{k}: {v if isinstance(v, str) else compact(v)}" for k, v in self.arguments.items()))
        return (self.may_densify and len(self.original) in _DENSE_CHARS and densify(self.original)) or self.original

    @lazy
    def arguments(self) -> dict[str, Any]:
        if self.asked_by:
            return self.asked_by.arguments
        parsed = parse_or_none(self.call.arguments) if self.call else None
        return parsed if isinstance(parsed, dict) else {}

    @lazy
    def names(self) -> tuple[str, ...]:
        return tuple(names(self.text[:NAMED_CHARS]))

    @lazy
    def sentences(self) -> list[tuple[int, int]]:
        """The user's own sentences in it."""
        return sentences_in(self.original, voices(self)) if self.kind == "user" else []

    @property
    def own_words(self) -> str:
        return "\n".join(self.original[start:end] for start, end in self.sentences)


@dataclass(eq=False, slots=True)
class Record:
    """A message in its place. It depends on its ancestors alone, so branches share it."""

    seq: int
    arrival: Arrival
    message: Message
    link: str
    """The hash of this message and all before it."""
    time: float
    turn: int
    step: int
    """The position of its step's first message. A step stays or goes whole."""
    step_number: int
    open_calls: tuple[Source, ...] = ()
    """Calls that are still unanswered after it, and that must be answered before anything else is said."""
    awaited: tuple[Source, ...] = ()
    """Async calls that are still unanswered after it."""
    sources: tuple[Source, ...] = ()
    results: tuple[Source, ...] = ()
    """The first of `sources`, in the order of the message's results."""
    prose: Source | None = None

    @property
    def handle(self) -> str:
        return self.sources[0].handle


class Transcript:
    def __init__(self, policy: Policy, itemised: bool, records: list[Record] | None = None) -> None:
        self.policy, self.itemised = policy, itemised
        self.records = records or []
        self.requests = [record.seq for record in self.records if record.message.role == "user"]
        """The position of each user turn."""

    @classmethod
    def of(cls, policy: Policy, itemised: bool, messages: Iterable[tuple[Json, Message]]) -> Self:
        """Steps and sources for a list of messages. Its handles are no conversation's."""
        transcript = cls(policy, itemised)
        for raw, message in messages:
            transcript.append(Arrival(raw, "", "", message), "0", 0)
        return transcript

    def before(self, seq: int) -> "Transcript":
        """Its first messages, to go on from in another way."""
        start = Transcript(self.policy, self.itemised)
        start.records, start.requests = self.records[:seq], self.requests[: bisect_left(self.requests, seq)]
        return start

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, seq: int) -> Record:
        return self.records[seq]

    def continues_turn(self, record: Record) -> bool:
        """Whether it is one more item of the assistant turn before it."""
        return (
            self.itemised and record.seq > 0 and record.message.role == self[record.seq - 1].message.role == "assistant"
        )

    def keeps_calls_open(self, record: Record) -> bool:
        """Whether the calls before it can still be answered. No result may follow the user's own words."""
        if record.seq and record.message.aside:
            return bool(self[record.seq - 1].open_calls)
        if not record.seq or record.message.role != "tool":
            return self.continues_turn(record)
        last = self[record.seq - 1].message
        return not (last.role == "tool" and last.text)

    def append(self, arrival: Arrival, link: str, time: float) -> None:
        message, seq = arrival.message, len(self.records)
        last = self.records[-1] if self.records else None
        if message.role == "user":
            self.requests.append(seq)
        record = Record(seq, arrival, message, link, time, len(self.requests), seq, last.step_number + 1 if last else 0)
        waiting: list[Source] = []
        if last and self.keeps_calls_open(record):
            waiting = list(last.open_calls)
        if last and (waiting or message.role == "tool" or message.glued or self.continues_turn(record)):
            record.step, record.step_number = last.step, last.step_number
        if message.glued and last and (self.continues_turn(record) or last.message.role == "system"):
            self._join_earlier_step(record)
        waiting += last.awaited if last else ()
        sources: list[Source] = []
        for result in message.results:
            sources.append(source := Source(seq, len(sources), "result", result.text, link, flagged=result.failed))
            if asked_by := _take(waiting, result.call_id):
                source.asked_by, source.call, source.declared = asked_by, asked_by.call, asked_by.declared
            source.may_densify = self.policy.dense_json and source.declared.reduce
        if message.text or not (message.results or message.calls):
            kind = "user" if message.role == "tool" else message.role
            record.prose = Source(seq, len(sources), kind, message.text, link)
            sources.append(record.prose)
        for call in message.calls:
            declared = self.policy.tool(call.name)
            waiting.append(Source(seq, len(sources), "call", call.arguments, link, call, declared=declared))
            sources.append(waiting[-1])
        record.sources = tuple(sources)
        record.results = record.sources[: len(message.results)]
        if waiting:
            record.awaited = tuple([source for source in waiting if source.call and source.call.is_async])
            record.open_calls = tuple([s for s in waiting if s not in record.awaited] if record.awaited else waiting)
        self.records.append(record)

    def _join_earlier_step(self, record: Record) -> None:
        """An item that needs the step before ties its whole turn to that step, with any system messages between."""
        start = record.seq
        while self.continues_turn(record if start == record.seq else self[start]):
            start -= 1
        while start and self[start - 1].message.role == "system":
            start -= 1
        if 0 < start <= record.step:
            earlier = self[start - 1]
            record.step, record.step_number = earlier.step, earlier.step_number
            # Other branches may share these records, so they are replaced rather than changed.
            self.records[start:] = [
                replace(r, step=earlier.step, step_number=earlier.step_number) for r in self.records[start:]
            ]

    def source(self, handle: str) -> Source:
        if found := HANDLE.fullmatch(handle):
            seq, part = int(found[1]), int(found[2] or 0)
            if seq < len(self) and part < len(self[seq].sources) and self[seq].sources[part].handle == handle:
                return self[seq].sources[part]
        raise NotFoundError(f"The handle {handle[:60]!r} does not belong to this conversation.")

    def range_handle(self, first: int, last: int) -> str:
        return f"{self[first].handle}..{self[last].handle}"

    def live_request(self) -> Source | None:
        """The latest user message."""
        return self[self.requests[-1]].prose if self.requests else None


def _take(calls: list[Source], call_id: str) -> Source | None:
    for at, source in enumerate(calls):
        if source.call and source.call.id == call_id:
            return calls.pop(at)
    return None


class Reader:
    """Works something out from a transcript, reading each message once."""

    def __init__(self, transcript: Transcript) -> None:
        self._transcript, self._read = transcript, 0

    def move_to(self, other: Transcript, shared: int) -> bool:
        """Go on with a transcript that starts with `shared` of the same messages, if what followed can be unread."""
        if not self._unread(self._transcript.records[shared : self._read]):
            return False
        self._transcript, self._read = other, min(self._read, shared)
        return True

    def _unread(self, records: list[Record]) -> bool:
        """A reader of results has taken nothing from other messages."""
        return not any(record.message.results for record in records)
