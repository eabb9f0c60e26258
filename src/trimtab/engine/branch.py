"""A branch of a conversation as one process holds it between calls, so that only new messages cost work.

Other modules read a branch's fields. Only its methods change them.
"""

import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress, count
from operator import ne
from typing import Any, NamedTuple, Self

from trimtab.engine.config import Config
from trimtab.engine.envelope import Envelope
from trimtab.engine.incoming import Incoming, ending_digest, next_link, seed_of
from trimtab.engine.logged_call import LoggedCall
from trimtab.engine.receiving import Received, Receiver
from trimtab.history.archive import Archive
from trimtab.history.transcript import Arrival, Record, Transcript
from trimtab.jsonio import plain
from trimtab.messages import Json
from trimtab.store.log import ConversationRow
from trimtab.store.relatives import has_documents
from trimtab.window.editor import Editor
from trimtab.window.sight import Sight
from trimtab.window.view import Entry, Routed, View, common_length
from trimtab.wire.base import Wire
from trimtab.wire.content import without_markers


class Earlier(NamedTuple):
    """How a branch stood before its newest messages, so that an edit of them need not read it back from the log."""

    state: "Branch"
    """A shallow copy. Its history has grown since."""
    last: Record


class Origin(NamedTuple):
    """The conversation that a fork parts from, and bodies that this one is known to own."""

    conversation: str
    stored: set[str]


@dataclass(eq=False)
class Branch:
    row: ConversationRow
    seed: str
    receiver: Receiver
    editor: Editor
    archive: Archive
    view: View = field(default_factory=View)
    number: int | None = None
    """The call that made the view, or None if the next call is the first on its branch."""
    root: int = 0
    """The first call on its branch, or 0 before that is logged."""
    earlier_version: int = 0
    """The version that the row had before this branch last changed it."""
    received: list[Any] = field(default_factory=list)
    """A snapshot of each message of the history."""
    envelope: Envelope | None = None
    """That of the last call, if this process made it."""
    logged_envelope: Envelope | None = None
    """That of the last call as the log has it, if the branch was read from there."""
    routed: Routed | None = None
    unsent_reason: str | None = None
    """Why the view was changed between calls, which the next call must report."""
    partial: bool = False
    """The caller's last request held only a part of the history."""
    had_documents: bool = False
    summaries_see_prompt: bool = False
    """The agent's own model writes them, and may repeat its system prompt."""
    sight: Sight = field(default_factory=Sight)
    unstored: dict[str, bytes] = field(default_factory=dict)
    respelled: dict[int, Arrival] = field(default_factory=dict)
    """The messages that the caller has spelt differently since the last observed call, which the next one logs."""
    stored: set[str] = field(default_factory=set)
    """The bodies that this conversation is known to own."""
    logged: list[Entry] = field(default_factory=list)
    """The entries as the log has them. The view's differ where the caller has since moved a cache marker."""
    logged_length: int = 0
    remembered: int = 0
    """Long-term memory is known to have the messages before this position."""
    chars: int = 0
    earlier: Earlier | None = None
    origin: Origin | None = None
    """Set until a fork's first call is logged."""
    _links: list[str] = field(default_factory=list)
    _linked: list[Entry] = field(default_factory=list)

    @classmethod
    def blank(cls, config: Config, row: ConversationRow, wire: Wire, records: list[Record] | None = None) -> Self:
        archive = Archive(Transcript(config.policy, wire.itemised, records))
        seed, receiver = seed_of(row.owner, wire.name), Receiver(wire, config.redact)
        return cls(row, seed, receiver, Editor(wire, config.count), archive, summaries_see_prompt=config.same_model)

    @classmethod
    def load(
        cls,
        config: Config,
        call: LoggedCall,
        history: list[Received] | None = None,
        donor: "Branch | None" = None,
        may_take: bool = False,
        links: Sequence[str] = (),
    ) -> Self:
        """As it was after a call. `history` is what the caller has just sent, and saves reading it from the log.

        `donor` lends what it has worked out. With `may_take`, nothing else uses it, so its archive can be taken over.
        `links` are the history's hash chain, if that is at hand.
        """
        history = logged_history(call) if history is None else history
        times, records = call.times(), donor.transcript.records if donor else []
        shared = 0
        for record, received, arrived in zip(records, history, times, strict=False):
            if record.arrival is not received.arrival or record.time != arrived:
                break
            shared += 1
        branch = cls.blank(config, call.conversation, call.wire, records[:shared])
        if donor and may_take and shared == len(records):
            branch.archive = donor.archive
        branch.received = [received.snapshot for received in history[:shared]]
        branch.chars = sum(received.chars for received in history[:shared])
        for seq, (received, arrived) in enumerate(zip(history[shared:], times[shared:], strict=True), shared):
            branch._append(received, arrived, links[seq] if links else "")
        digests = call.digests()
        if not call.manifest.observed:
            spellings = enumerate(zip(history, digests, strict=True))
            branch.respelled = {seq: now.arrival for seq, (now, (body, _)) in spellings if now.arrival.body != body}
        branch.view = call.view(branch.editor, donor.view.entries if donor else ())
        branch.routed, branch.logged_envelope = call.routed, call.envelope()
        branch.number, branch.root = call.number, call.ancestry[0].number
        branch.logged, branch.logged_length = branch.view.entries, call.length
        # The process that logged the call may have stopped before it wrote to memory.
        branch.remembered = call.length - len(call.ancestry[-1].added)
        branch.stored = {entry.body for entry in branch.logged} | {body for body, _ in digests}
        branch.unsent_reason = call.manifest.reason if call.manifest.unsent else None
        branch.had_documents = not branch.row.owner.session and has_documents(config.log.database, branch.row.id)
        return branch

    @property
    def transcript(self) -> Transcript:
        return self.archive.transcript

    @property
    def tip(self) -> str:
        return self.transcript[-1].link if self.transcript.records else self.seed

    @property
    def ending(self) -> str | None:
        last = [record.arrival.identity for record in self.transcript.records[-2:]]
        return ending_digest(self.seed, *last) if len(last) == 2 else None

    @property
    def is_opening(self) -> bool:
        """No model has answered yet, so any number of conversations may look like this."""
        transcript = self.transcript
        first = transcript.requests[0] if transcript.requests else len(transcript)
        return all(transcript[seq].message.role in ("user", "system") for seq in range(first, len(transcript)))

    @property
    def holds_private(self) -> bool:
        """Whether it has anything that the messages do not show: documents, pins, a task, or a prompt's words."""
        state, is_summed_up = self.row.state, self.summaries_see_prompt and self.view.memo.summarised_at is not None
        return self.had_documents or is_summed_up or bool(state.get("pins") or state.get("task"))

    def extend(self, incoming: Incoming, start: int, now: float) -> None:
        """Take in the request's messages from `start` on."""
        self.partial = self.partial and start < len(self.transcript)
        if start < len(incoming):
            self._keep_earlier()
        for at in range(start, len(incoming)):
            self._append(received := incoming.read(at), now)
            self.unstored[received.arrival.body] = received.data

    def _append(self, received: Received, time: float, link: str = "") -> None:
        self.transcript.append(received.arrival, link or next_link(self.tip, received.arrival.identity), time)
        self.received.append(received.snapshot)
        self.chars += received.chars

    def _keep_earlier(self) -> None:
        if self.number is not None and len(self.transcript) == self.logged_length:
            state = replace(self, earlier=None, unstored={}, respelled=dict(self.respelled))
            self.earlier = Earlier(state, self.transcript[-1])

    def rewound(self, incoming: Incoming) -> "Branch | None":
        """A branch as this one was before its newest messages, if the request goes on from there with a reply."""
        if not self.earlier:
            return None
        state, last = self.earlier
        length = last.seq + 1
        if self.transcript[last.seq] is not last or state.view.memo.past or not incoming.is_reply(length):
            return None
        branch = replace(
            state,
            archive=Archive(self.transcript.before(length)),
            received=self.received[:length],
            partial=False,
            sight=Sight(),
            unstored={},
            respelled=dict(state.respelled),
            _links=list(self._links),
            _linked=self._linked,
        )
        return branch if branch.match_history(incoming, 0, length, 0) else None

    def take_over(self, other: "Branch") -> None:
        """Take what another branch has worked out. Nothing else may be using it."""
        self.archive.take_over(other.archive)
        self.sight, other.sight = other.sight, Sight()

    def archive_past(self, past: list[Received], now: float) -> None:
        """Hold all of these messages, and show none: the client's own summary has replaced them."""
        for received in past[len(self.transcript) :]:
            self._append(received, now)
        length, memo = len(past), self.view.memo
        segments = tuple(segment for segment in memo.segments if segment.last < length)
        memo = replace(memo, past=length, horizon=length, compacted_at=length, floor=0, segments=segments)
        self.view, self.unsent_reason = View([], length, memo), None

    def without_last(self, config: Config, row: ConversationRow, kept: int) -> "Branch":
        """A new branch with this view and history, up to a last message that the caller has taken back."""
        branch = Branch.blank(config, row, self.receiver.wire, self.transcript.records[:kept])
        branch.received, branch.chars = self.received[:kept], self.chars
        branch.envelope, branch.routed = self.envelope, self.routed
        memo = replace(self.view.memo, compacted_at=min(self.view.memo.compacted_at, kept))
        branch.view = View([entry for entry in self.view.entries if entry.seq != kept], kept, memo)
        return branch

    def mark_partial(self) -> None:
        self.partial = True

    def mark_remembered(self) -> None:
        self.remembered = len(self.transcript)

    def update_row(self, row: ConversationRow) -> None:
        if self.earlier and self.earlier.state.row.version == self.row.version:
            self.earlier.state.row, self.earlier.state.had_documents = row, self.had_documents
        self.earlier_version, self.row = self.row.version, row

    def mark_committed(
        self, row: ConversationRow, view: View, envelope: Envelope, routed: Routed, bodies: Iterable[str], unsent: str
    ) -> None:
        """The log now has a call with this view. `unsent` is its reason, if no caller sends it."""
        self.stored.update(bodies)
        if not (self.had_documents or row.owner.session):
            added = view.entries[common_length(self.logged, view.entries) :]
            self.had_documents = any(block.kind == "document" for entry in added for block in entry.blocks)
        self.update_row(row)
        self.view, self.number, self.root = view, row.calls, self.root or row.calls
        self.envelope, self.logged_envelope, self.routed = envelope, None, routed
        self.logged, self.logged_length = view.entries, len(self.transcript)
        self.unsent_reason, self.unstored, self.origin = unsent or None, {}, None

    def take_respelled(self) -> dict[int, Arrival]:
        taken, self.respelled = self.respelled, {}
        return taken

    def fork(self, now: float, keeps_private: bool) -> None:
        """Become a conversation of its own. It may keep the pins and the task that were set before it parted."""
        state, parted = dict(self.row.state), len(self.transcript) if keeps_private else -1
        state["pins"] = [pin for pin in state.get("pins", ()) if pin["length"] <= parted]
        if state.get("task", {}).get("length", 0) > parted:
            state.pop("task", None)
        row = ConversationRow(uuid.uuid4().hex, self.row.owner, self.row.family, now, now, state, forked_at=self.tip)
        self._keep_earlier()
        self.origin = Origin(self.row.id, self.stored)
        self.row, self.number, self.root = row, None, 0
        self.logged, self.logged_length, self.stored = [], 0, set()

    def messages_only(self, config: Config, reason: str, as_logged: bool) -> "Branch":
        """A branch with this history and nothing made from it, since even a summary may repeat what was private.

        If the messages are `as_logged`, their cache markers are out of date, and are left out.
        """
        bare = Branch.blank(config, self.row, self.receiver.wire)
        bare.unsent_reason, bare.partial = reason, self.partial
        for record, snapshot in zip(self.transcript.records, self.received, strict=True):
            arrival = record.arrival
            if as_logged and (raw := without_markers(arrival.raw)) != arrival.raw:
                arrival, snapshot = replace(self.receiver.receive(raw, record.seq)[0], identity=arrival.identity), raw
            bare._append(Received(arrival, snapshot, self.chars // len(self.received)), record.time)
        return bare

    def identity(self, entry: Entry) -> str:
        if entry.seq is not None and entry.sent is entry.raw:
            return self.transcript[entry.seq].arrival.identity
        return self.receiver.identity(entry.sent)

    def output(self, entries: list[Entry]) -> str:
        """The hash chain over the messages sent, by which we know them if they come back."""
        del self._links[common_length(self._linked, entries) :]
        for entry in entries[len(self._links) :]:
            self._links.append(next_link(self._links[-1] if self._links else self.seed, self.identity(entry)))
        self._linked = entries
        return self._links[-1] if self._links else self.seed

    def match_history(self, incoming: Incoming, start: int, end: int, seq: int) -> bool:
        """Whether these messages of a request are ours from `seq` on. If so, the caller's spelling is taken over."""
        if end > len(incoming):
            return False
        known = self.received if end - start == len(self.received) else self.received[seq : seq + end - start]
        changed = {}
        for at in _differences(known, incoming.messages, start):
            if incoming.identity(start + at) != self.transcript[seq + at].arrival.identity:
                return False
            changed[seq + at] = incoming.read(start + at)
        self.respell({at: received.arrival for at, received in changed.items()})
        for at, received in changed.items():
            self.received[at], self.respelled[at] = received.snapshot, received.arrival
        return True

    def match_output(self, incoming: Incoming) -> bool:
        """Whether a request begins with the messages that we last sent. If so, the caller's spelling is taken over."""
        entries, changed = self.view.entries, {}
        if not 0 < len(entries) <= len(incoming):
            return False
        for at in _differences([entry.sent for entry in entries], incoming.messages, 0):
            if incoming.identity(at) != self.identity(entries[at]):
                return False
            changed[entries[at].seq] = incoming.read(at).arrival
        self.respell(changed)
        return True

    def respell(self, arrivals: Mapping[int | None, Arrival]) -> None:
        """Follow changes that leave a message the same message, such as a moved cache marker."""
        if not arrivals:
            return
        entries, self.earlier = list(self.view.entries), None
        for at, entry in enumerate(entries):
            arrival = arrivals.get(entry.seq)
            if entry.seq is None or arrival is None or arrival.raw in (entry.raw, entry.sent):
                continue
            # It came back with our edits in it, so it cannot stand for the original, whose markers are out of date.
            if arrival.identity != self.transcript[entry.seq].arrival.identity:
                arrival = self.receiver.receive(without_markers(entry.raw), at).arrival
            entries[at] = self.editor.respelled(entry, arrival.body, arrival.raw)
            self.received[entry.seq], self.respelled[entry.seq] = arrival.raw, arrival
        self.view = replace(self.view, entries=entries)

    def outgoing(self, entries: list[Entry], history: list[Any] | None) -> list[Json]:
        """The caller's own dict for each untouched message, and a copy for the rest: never an object of ours."""
        if history is None:
            return [plain(entry.sent) for entry in entries]
        received = self.received
        return [history[e.seq] if e.seq is not None and e.sent is received[e.seq] else plain(e.sent) for e in entries]


def _differences(known: Sequence[Any], messages: list[Any], start: int) -> Iterable[int]:
    """Where `messages`, from `start` on, differ from `known`. Values are compared, which finds edits made in place."""
    part = messages[start : start + len(known)]
    return () if known == part else compress(count(), map(ne, known, part))


def logged_history(call: LoggedCall) -> list[Received]:
    reader, history = Receiver(call.wire, None), []
    for at, (raw, (body, identity)) in enumerate(zip(call.history(), call.digests(), strict=True)):
        arrival, snapshot, chars, _ = reader.receive(raw, at)
        history.append(Received(replace(arrival, body=body, identity=identity or arrival.identity), snapshot, chars))
    return history
