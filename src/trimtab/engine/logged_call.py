"""A logged call, rebuilt from its manifest and those of its ancestors."""

from collections.abc import Iterable, Iterator
from itertools import takewhile
from operator import attrgetter
from typing import Any

from trimtab.engine.envelope import Envelope
from trimtab.engine.receiving import keep
from trimtab.errors import NotFoundError
from trimtab.jsonio import DIGEST_CHARS
from trimtab.messages import Json
from trimtab.store.log import CallRow, ConversationRow, Log
from trimtab.store.manifest import LoggedOutcome, Manifest
from trimtab.window.editor import Editor
from trimtab.window.view import UNEDITED, Entry, EntryForm, View
from trimtab.wire import wire_named

_FIRST_READ = 4  # Manifests. Most readers stop at the last compaction, so later batches double.
_FORM = attrgetter("seq", "step", "body", "patch", "before", "after")


def restore(form: EntryForm, raw: Json, editor: Editor) -> Entry:
    """A logged entry, made whole again from its message."""
    patch = UNEDITED if form.patch == UNEDITED else form.patch
    entry = editor.build(form.seq, form.step, form.body, keep(raw).value, patch, form.before, form.after)
    assert entry, "an entry that was sent is not empty"
    return entry


def _is_same(pair: tuple[Entry, EntryForm]) -> bool:
    return _FORM(pair[0]) == _FORM(pair[1])


class LoggedCall:
    """One call, read back from the log. No policy runs."""

    def __init__(self, log: Log, row: ConversationRow, number: int, calls: dict[int, CallRow] | None = None) -> None:
        self._log, self.conversation, self.number = log, row, number
        self.calls = calls or log.calls(row.id)
        if number not in self.calls:
            raise NotFoundError(f"The conversation has no call {number}; its calls are 1 to {len(self.calls)}.")
        self.ancestry = [self.calls[number]]
        """This call's branch, from its first call to this one."""
        while (parent := self.ancestry[-1].parent) is not None:
            self.ancestry.append(self.calls[parent])
        self.ancestry.reverse()
        deltas = []
        for manifest in self.manifests():
            deltas.append(manifest)
            if not manifest.keep:
                break
        self.manifest = deltas[0]
        self.wire = wire_named(self.manifest.wire)
        self.entries: list[EntryForm] = []
        for manifest in reversed(deltas):
            manifest.apply(self.entries, manifest.entries)
        self.memo = next(manifest.memo for manifest in deltas if manifest.memo)
        self.routed = self.manifest.routed
        self.length = sum(len(call.added) for call in self.ancestry)

    def manifests(self) -> Iterator[Manifest]:
        """Of this call and its ancestors, the newest first."""
        end, batch = len(self.ancestry), _FIRST_READ
        while end > 0:
            numbers = [call.number for call in self.ancestry[max(end - batch, 0) : end]]
            end, batch = end - batch, batch * 2
            found = self._log.manifests(self.conversation.id, numbers)
            if len(found) < len(numbers):
                raise NotFoundError("The conversation was erased while it was being read.")
            yield from (found[number] for number in reversed(numbers))

    def _bodies(self, digests: list[str]) -> list[Any]:
        found = self._log.bodies(self.conversation.family, digests)
        return [found[digest] for digest in digests]

    def history(self) -> list[Json]:
        """The messages as received, after the system prompt."""
        return self._bodies([body for body, _ in self.digests()])

    def digests(self) -> list[tuple[str, str]]:
        """Each message's body digest, with its identity where that was logged."""
        return [(added[:DIGEST_CHARS], added[DIGEST_CHARS:]) for call in self.ancestry for added in call.added]

    def times(self) -> list[float]:
        """When each message of the history arrived."""
        arrived = [call.time for call in self.ancestry for _ in call.added]
        # A fork's first call repeats messages that arrived earlier.
        inherited = self._log.manifests(self.conversation.id, [1])[1].times if self.conversation.forked_at else ()
        return [*inherited, *arrived[len(inherited) :]]

    def view(self, editor: Editor, known: Iterable[Entry] = ()) -> View:
        """`known` entries are used where they are the same, which saves reading and counting them."""
        same = [entry for entry, _ in takewhile(_is_same, zip(known, self.entries, strict=False))]
        forms = self.entries[len(same) :]
        restored = (restore(*pair, editor) for pair in zip(forms, self._bodies([f.body for f in forms]), strict=True))
        return View([*same, *restored], self.length, self.memo)

    def envelope(self) -> Envelope:
        (index,) = self._bodies([self.manifest.envelope])
        return Envelope.restored(self.wire, dict(zip(index, self._bodies(list(index.values())), strict=True)))

    def outcome(self) -> LoggedOutcome | None:
        return self._log.outcomes(self.conversation.id, [self.number]).get(self.number)

    def policy(self) -> Json:
        policy: Json = self._bodies([self.manifest.policy])[0]
        return policy

    def request(self) -> Json:
        """The body as it was sent."""
        sent = [entry.sent for entry in self.view(Editor(self.wire, len)).entries]
        return self.envelope().assemble(sent, self.routed, self.manifest.max_tokens)
