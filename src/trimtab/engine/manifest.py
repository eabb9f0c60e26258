"""A call's manifest: what was sent, as a change to the call before it. This is the stored format."""

from collections.abc import Callable, Iterator
from dataclasses import MISSING, fields
from functools import cache
from typing import Any

from trimtab.blocks import Block, Span
from trimtab.engine.envelope import Envelope, Routed
from trimtab.engine.receiving import keep
from trimtab.errors import NotFoundError
from trimtab.jsonio import DIGEST_CHARS
from trimtab.messages import Json, Patch
from trimtab.store.log import CallRow, ConversationRow, Log
from trimtab.window.editor import Editor
from trimtab.window.segments import Segment
from trimtab.window.view import UNEDITED, Entry, Insert, Memo, View
from trimtab.wire import wire_named

_READ_AHEAD = 128


@cache
def _defaults(kind: Any) -> list[tuple[str, Any]]:
    return [(f.name, f.default if f.default_factory is MISSING else f.default_factory()) for f in fields(kind)]


def sparse(value: Any) -> Json:
    """A dataclass without the fields that have their default."""
    return {name: held for name, default in _defaults(value.__class__) if (held := getattr(value, name)) != default}


def dump_entry(entry: Entry, redacted: Callable[[Any], Any]) -> Json:
    data: Json = {"seq": entry.seq, "step": entry.step, "body": entry.body, "tokens": entry.tokens}
    if entry.patch is not UNEDITED:
        data["patch"] = sparse(entry.patch)
    if entry.added:
        data["added"] = entry.added
    for side, inserts in (("before", entry.before), ("after", entry.after)):
        if inserts:
            data[side] = [{"fence": i.fence, "pieces": [_dump_piece(p, redacted) for p in i.pieces]} for i in inserts]
    return data


def _dump_piece(piece: str | Block, redacted: Callable[[Any], Any]) -> Any:
    if isinstance(piece, str):
        return piece
    # Quotations were cut from text that is already redacted; a retrieved chunk comes as the caller gave it.
    return {**sparse(piece), "text": redacted(piece.text)} if piece.kind == "document" else sparse(piece)


def dump_memo(memo: Memo) -> Json:
    return {**sparse(memo), "segments": [sparse(segment) for segment in memo.segments]}


def _tuples(data: Json) -> Any:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in data.items()}


def load_inserts(data: Json, side: str) -> tuple[Insert, ...]:
    def piece(stored: str | Json) -> str | Block:
        if isinstance(stored, str):
            return stored
        return Block(**_tuples(stored) | ({"span": Span(*stored["span"])} if "span" in stored else {}))

    return tuple(Insert(insert["fence"], tuple(map(piece, insert["pieces"]))) for insert in data.get(side, ()))


def load_entry(data: Json, raw: Json, editor: Editor) -> Entry:
    patch = UNEDITED
    if stored := data.get("patch"):
        patch = Patch(
            **_tuples(stored) | {"results": {int(at): text for at, text in stored.get("results", {}).items()}}
        )
    before, after = (load_inserts(data, side) for side in ("before", "after"))
    entry = editor.build(data["seq"], data["step"], data["body"], keep(raw).value, patch, before, after)
    assert entry, "an entry that was sent is not empty"
    return entry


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
            if not manifest["keep"]:
                break
        self.manifest = deltas[0]
        self.wire = wire_named(self.manifest["wire"])
        self.entries: list[Json] = []
        for manifest in reversed(deltas):
            self.entries[manifest["keep"] :] = manifest["entries"]
        memo = _tuples(next(manifest["memo"] for manifest in deltas if "memo" in manifest))
        self.memo = Memo(**memo | {"segments": tuple(Segment(**_tuples(segment)) for segment in memo["segments"])})
        self.routed = Routed(**_tuples(self.manifest.get("routed", {})))
        self.length = sum(len(call.added) for call in self.ancestry)

    def manifests(self) -> Iterator[Json]:
        """Of this call and its ancestors, the newest first."""
        for end in range(len(self.ancestry), 0, -_READ_AHEAD):
            numbers = [call.number for call in self.ancestry[max(end - _READ_AHEAD, 0) : end]]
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
        """Each message's body digest, with its identity where redaction left that impossible to work out again."""
        return [(added[:DIGEST_CHARS], added[DIGEST_CHARS:]) for call in self.ancestry for added in call.added]

    def times(self) -> list[float]:
        """When each message of the history arrived."""
        arrived = [call.time for call in self.ancestry for _ in call.added]
        # A fork's first call repeats messages that arrived earlier.
        inherited: list[float] = (
            self._log.manifests(self.conversation.id, [1])[1].get("times", []) if self.conversation.forked_at else []
        )
        return inherited + arrived[len(inherited) :]

    def view(self, editor: Editor) -> View:
        raws = self._bodies([entry["body"] for entry in self.entries])
        return View(
            [load_entry(*pair, editor) for pair in zip(self.entries, raws, strict=True)], self.length, self.memo
        )

    def envelope(self) -> Envelope:
        (index,) = self._bodies([self.manifest["envelope"]])
        return Envelope.restored(self.wire, dict(zip(index, self._bodies(list(index.values())), strict=True)))

    def policy(self) -> Json:
        policy: Json = self._bodies([self.manifest["policy"]])[0]
        return policy

    def request(self) -> Json:
        """The body as it was sent."""
        sent = [entry.sent for entry in self.view(Editor(self.wire, len)).entries]
        return self.envelope().assemble(sent, self.routed, self.manifest.get("max_tokens"))
