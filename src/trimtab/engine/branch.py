"""A branch of a conversation as one process holds it between calls, so that only new messages cost work."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import compress, count
from operator import ne
from typing import Any

from trimtab.engine.envelope import Envelope
from trimtab.engine.receiving import Receiver
from trimtab.history.archive import Archive
from trimtab.history.transcript import Arrival, Transcript
from trimtab.jsonio import digest, plain
from trimtab.messages import Json
from trimtab.store.log import ConflictError, ConversationRow
from trimtab.window.editor import Editor
from trimtab.window.planner import Plan
from trimtab.window.sight import Sight
from trimtab.window.view import Entry, Routed, View, common_length
from trimtab.wire.content import without_markers

_ALWAYS_READ_WHOLE, _READ_IN_TURN = 2000, 200


@dataclass(eq=False)
class Branch:
    row: ConversationRow
    seed: str
    """Where its hash chains start. It holds the owner and the format, so no chain matches across them."""
    receiver: Receiver
    editor: Editor
    archive: Archive
    view: View = field(default_factory=View)
    number: int | None = None
    """The call that made the view, or None if the next call is the first on its branch."""
    received: list[Any] = field(default_factory=list)
    """A snapshot of each message of the history."""
    envelope: Envelope | None = None
    routed: Routed | None = None
    unsent_reason: str | None = None
    """The view was changed between calls, which the next call must report."""
    sight: Sight = field(default_factory=Sight)
    unstored: dict[str, bytes] = field(default_factory=dict)
    respelled: dict[int, Arrival] = field(default_factory=dict)
    """The messages that the caller has spelt differently since the last call."""
    stored: set[str] = field(default_factory=set)
    """The bodies besides new messages that this conversation is known to own."""
    logged: list[Entry] = field(default_factory=list)
    """The entries as the log has them. The view's differ where the caller has since moved a cache marker."""
    logged_length: int = 0
    chars: int = 0
    _objects: list[Any] | None = None
    _links: list[str] = field(default_factory=list)
    _linked: list[Entry] = field(default_factory=list)

    @property
    def transcript(self) -> Transcript:
        return self.archive.transcript

    @property
    def tip(self) -> str:
        return self.transcript[-1].link if self.transcript.records else self.seed

    def extend(self, arrival: Arrival, snapshot: Any, time: float, size: int) -> None:
        self.transcript.append(arrival, digest(self.tip + arrival.identity), time)
        self.received.append(snapshot)
        self.chars += size

    def identity(self, entry: Entry) -> str:
        if entry.seq is not None and entry.sent is entry.raw:
            return self.transcript[entry.seq].arrival.identity
        return self.receiver.identity(entry.sent)

    def output(self, entries: list[Entry]) -> str:
        """The hash chain over the messages sent, by which we know them if they come back."""
        del self._links[common_length(self._linked, entries) :]
        for entry in entries[len(self._links) :]:
            self._links.append(digest((self._links[-1] if self._links else self.seed) + self.identity(entry)))
        self._linked = entries
        return self._links[-1] if self._links else self.seed

    def follow(self, history: list[Any], offset: int) -> tuple[int, bool] | None:
        """How much of a request is this branch, and whether as our own output; None if it is something else."""
        # What the caller last got is not this view, so only the log can tell our messages from theirs.
        if self.unsent_reason:
            return None
        entries = self.view.entries
        # The longer reading first: a placeholder that we added must not be taken for a new message.
        for fed_back in (len(entries) > len(self.received), len(entries) <= len(self.received)):
            known = [entry.sent for entry in entries] if fed_back else self.received
            if len(known) <= len(history) and (known or not fed_back) and self._same(history, known, fed_back, offset):
                return len(known), fed_back
        return None

    def _same(self, history: list[Any], known: list[Any], fed_back: bool, offset: int) -> bool:
        # Comparing in full, not by identity, catches a message that was edited in place.
        fresh = history[len(known) :]
        del history[len(known) :]
        equal = (not fed_back and self._same_objects(history)) or known == history
        history += fresh
        if equal:
            return True
        changed = []
        for at in compress(count(), map(ne, known, history)):
            arrival, kept = self.receiver.receive(history[at], offset + at)
            expected = self.identity(self.view.entries[at]) if fed_back else self.transcript[at].arrival.identity
            if arrival.identity != expected:
                return False
            changed.append((at, arrival, kept.snapshot))
        seqs = [entry.seq for entry in self.view.entries] if fed_back else range(len(known))
        self.respell({seqs[at]: arrival for at, arrival, _ in changed})
        for at, arrival, snapshot in () if fed_back else changed:
            self.received[at], self.respelled[at] = snapshot, arrival
        return True

    def _same_objects(self, history: list[Any]) -> bool:
        """A short cut for a long history made of the very objects that the last call got.

        It reads each message that the view shows or quotes, and the others a slice a call. `confirm` reads those
        that a plan is about to quote.
        """
        if not self._objects or len(self.view.entries) * 4 > len(history) or self._objects != history:
            return False
        start = self.row.calls * _READ_IN_TURN % len(history)
        shown = [entry.seq for entry in self.view.entries if entry.seq is not None]
        quoted = {block.span.seq for block in self.view.blocks() if block.span}
        turn = slice(start, start + _READ_IN_TURN)
        return self.received[turn] == history[turn] and self._unedited(history, (*shown, *quoted))

    def _unedited(self, history: list[Any], seqs: Iterable[int]) -> bool:
        return all(self.received[seq] == history[seq] for seq in seqs)

    def confirm(self, history: list[Any] | None, planned: Plan) -> None:
        """Refuse a plan that draws on a message edited in place, which the short cut had not come to."""
        if self._objects and history:
            recalled = (seq for decision in planned.decisions if decision.action == "recalled" for seq in decision.seqs)
            if not (self.received == history if planned.evicted else self._unedited(history, recalled)):
                raise ConflictError("The history was changed while it was being fitted.")
        self._objects = history if history and len(history) > _ALWAYS_READ_WHOLE else None

    def respell(self, arrivals: Mapping[int | None, Arrival]) -> None:
        """Follow changes that leave a message the same message, such as a moved cache marker."""
        entries = list(self.view.entries)
        for at, entry in enumerate(entries):
            arrival = arrivals.get(entry.seq)
            if entry.seq is None or arrival is None or arrival.raw in (entry.raw, entry.sent):
                continue
            # It came back with our edits in it, so it cannot stand for the original, whose markers are out of date.
            if arrival.identity != self.transcript[entry.seq].arrival.identity:
                arrival, _ = self.receiver.receive(without_markers(entry.raw), at)
            entries[at] = self.editor.respelled(entry, arrival.body, arrival.raw)
            self.received[entry.seq], self.respelled[entry.seq] = arrival.raw, arrival
        self.view = View(entries, self.view.length, self.view.memo)

    def outgoing(self, entries: list[Entry], history: list[Any] | None) -> list[Json]:
        """The caller's own dict for each untouched message, and a copy for the rest: never an object of ours."""
        if history is None:
            return [plain(entry.sent) for entry in entries]
        received = self.received
        return [history[e.seq] if e.seq is not None and e.sent is received[e.seq] else plain(e.sent) for e in entries]


def is_opening(transcript: Transcript, length: int) -> bool:
    """No model has answered yet, so any number of conversations may look like this."""
    first = transcript.requests[0] if transcript.requests else length
    return all(transcript[seq].message.role in ("user", "system") for seq in range(first, length))
