"""A transcript file, replayed call by call into a log in memory."""

from collections import defaultdict

from trimtab.blocks import ZONES, Action, Decision
from trimtab.engine.envelope import Envelope
from trimtab.engine.receiving import Receiver, keep
from trimtab.engine.resume import new_row
from trimtab.evaluation.baselines import MASK, Engine, Manager
from trimtab.evaluation.cases import Case
from trimtab.evaluation.parts import Reader, step_starts
from trimtab.jsonio import digest
from trimtab.messages import Json, Message, Patch
from trimtab.store.database import Database
from trimtab.store.log import CallRow, Log, Owner
from trimtab.store.manifest import Manifest
from trimtab.window.budget import Limits
from trimtab.window.editor import Editor
from trimtab.window.view import UNEDITED, Entry, Memo, Routed, common_length

_CLIPPED_START = 10
"""Characters that a baseline's clipping always leaves at the start of a text, by which it is recognised."""


def replay(case: Case, manager: Manager, name: str) -> Log:
    """The log of a case's calls. A baseline keeps none, so its manifests are worked out from what it sends."""
    calls = (call for call in case.calls() if call.probe is None)
    if isinstance(manager, Engine):
        for call in calls:
            manager.fit_call(call)
        return manager.context.log
    writer = _BaselineLog(case, name, manager.window)
    for call in calls:
        writer.append(call.length, case.wire.messages_of(manager.fit_call(call)), call.time or 0)
    return writer.log


class _BaselineLog:
    def __init__(self, case: Case, name: str, window: int) -> None:
        request, self.wire = case.wire.parse(case.body), case.wire
        self.log, self._row = Log(Database(None)), new_row(Owner(session="replay"), "", 0)
        self._name, self._window, self._lead = name, window, len(request.lead)
        self._editor = Editor(self.wire, Reader(self.wire).count)
        self._history, self._said = [keep(raw) for raw in request.history], case.said[self._lead :]
        self._seqs = {id(raw): seq for seq, raw in enumerate(request.history)}
        self._steps, starts = list[int](), set(step_starts(self._said))
        for seq in range(len(self._said)):
            self._steps.append(seq if seq in starts else self._steps[-1])
        self._envelope, self._policy = Envelope.of(request, self.wire, None), keep({"name": name})
        self._fixed = sum(self._envelope.sizes(Routed(), self._editor.count).values())
        self._sent: list[Json] = []
        self._entries: list[Entry] = []
        self._length = self._tokens = 0

    def append(self, length: int, sent: list[Json], time: float) -> None:
        length, sent, number = length - self._lead, sent[self._lead :], self._row.calls + 1
        kept = common_length(self._sent, sent)
        old, new = self._entries[kept:], self._read(sent[kept:], length)
        reused = self._tokens - sum(entry.tokens for entry in old)
        self._tokens = reused + sum(entry.tokens for entry in new)
        decisions = self._decisions(old, new, length)
        manifest = Manifest(
            wire=self.wire.name,
            keep=kept,
            entries=new,
            envelope=self._envelope.digest,
            policy=self._policy.digest,
            limits=Limits(self._window, self._window, output_reserve=0, watermark=1),
            memo=Memo(),
            call=number,
            tokens=self._fixed + self._tokens,
            window=self._window,
            output_reserve=0,
            trigger=self._window,
            zones=dict.fromkeys(ZONES, 0) | {"system": self._fixed, "data": self._tokens},
            reused_tokens=self._fixed + reused if number > 1 else 0,
            reason="the window was full" if decisions else None,
            decisions=decisions,
        )
        arrived = self._history[self._length : length]
        bodies = {message.digest: message.data for message in arrived}
        if number == 1:
            bodies |= self._envelope.bodies(Receiver(self.wire, None)) | {self._policy.digest: self._policy.data}
        added = [message.digest for message in arrived]
        call = CallRow(number, number - 1 or None, time, digest(str(number)), None, added)
        self._row = self.log.append(self._row, call, manifest, bodies)
        manifest.apply(self._entries, new)
        self._sent, self._length = sent, length

    def _read(self, sent: list[Json], seq: int) -> list[Entry]:
        """Entries for what a baseline sent. An edited message is matched to the nearest earlier one like it."""
        entries = []
        for raw in reversed(sent):
            patch = UNEDITED
            if id(raw) in self._seqs:
                seq = self._seqs[id(raw)]
            else:
                edited = self.wire.read(raw)
                seq = next(at for at in reversed(range(seq)) if _outline(self._said[at]) == _outline(edited))
                patch = _patch(self._said[seq], edited)
            original = self._history[seq]
            entries.append(self._editor.build(seq, self._steps[seq], original.digest, original.value, patch, (), ()))
        return [entry for entry in reversed(entries) if entry]

    def _decisions(self, old: list[Entry], new: list[Entry], length: int) -> tuple[Decision, ...]:
        before = dict.fromkeys(range(self._length, length), UNEDITED) | {entry.seq or 0: entry.patch for entry in old}
        after = {entry.seq: entry.patch for entry in new}
        seqs: dict[tuple[Action, str], list[int]] = defaultdict(list)
        for seq, patch in sorted(before.items()):
            if seq not in after:
                seqs["dropped", "removes the oldest steps"].append(seq)
            elif MASK in after[seq].results.values() and after[seq] != patch:
                seqs["masked", "blanks all but the newest tool results"].append(seq)
            elif after[seq] != patch:
                seqs["reduced", "cuts the middle out of the longest text"].append(seq)
        return tuple(
            Decision(action, f"{self._name} {what} when the window is full", tuple(members))
            for (action, what), members in seqs.items()
        )


def _outline(message: Message) -> object:
    return message.role, message.text[:_CLIPPED_START], message.calls, [result.call_id for result in message.results]


def _patch(original: Message, edited: Message) -> Patch:
    pairs = enumerate(zip(original.results, edited.results, strict=True))
    results = {at: now.text for at, (was, now) in pairs if was.text != now.text}
    return Patch(None if edited.text == original.text else edited.text, results)
