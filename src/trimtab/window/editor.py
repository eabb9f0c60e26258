"""Making and changing entries. Every count is taken from the message as it will be sent."""

from dataclasses import dataclass, replace
from typing import Any

from trimtab.blocks import Zone
from trimtab.history.transcript import Record
from trimtab.intake.counting import Count, message_tokens
from trimtab.jsonio import compact, digest
from trimtab.messages import Json, Message, Patch, Result
from trimtab.window.sections import BY_FENCE
from trimtab.window.view import UNEDITED, Entry, Insert
from trimtab.wire.base import Wire
from trimtab.wire.content import GAP


@dataclass(frozen=True, slots=True)
class Editor:
    wire: Wire
    count: Count

    def entry(self, record: Record) -> Entry:
        arrival = record.arrival
        message = self.wire.read(arrival.raw) if arrival.redacted else arrival.message
        for_code = tuple(source.call.id for source in record.results if source.call and source.call.by_code)
        patch = Patch(for_code=for_code) if for_code else UNEDITED
        return self._entry(record.seq, record.step, arrival.body, arrival.raw, patch, (), (), arrival.raw, message)

    def made(self, raw: Json, step: int) -> Entry:
        """A message that the caller never sent."""
        return self._entry(None, step, digest(compact(raw)), raw, UNEDITED, (), (), raw, self.wire.read(raw))

    def build(
        self,
        seq: int | None,
        step: int,
        body: str,
        raw: Json,
        patch: Patch,
        before: tuple[Insert, ...],
        after: tuple[Insert, ...],
        old: Entry | None = None,
    ) -> Entry | None:
        """None where the patch leaves nothing of the message. `old` is an earlier form of it, which saves counting."""
        sent: Json | None = raw
        if before or after or (patch is not UNEDITED and replace(patch, unread=False, for_code=()) != UNEDITED):
            prefix, suffix = (GAP.join(insert.text for insert in inserts) for inserts in (before, after))
            sent = self.wire.patch(raw, replace(patch, prefix=prefix, suffix=suffix))
        return (
            None
            if sent is None
            else self._entry(seq, step, body, raw, patch, before, after, sent, self.wire.read(sent), old)
        )

    def patched(self, entry: Entry, **changes: Any) -> Entry | None:
        """With more changes to its content. Changes to results add to those it has."""
        changes["results"] = {**entry.patch.results, **changes.get("results", {})}
        patch = replace(entry.patch, **changes)
        return self.build(entry.seq, entry.step, entry.body, entry.raw, patch, entry.before, entry.after, entry)

    def rewritten(self, entry: Entry, **changes: Any) -> Entry:
        """As `patched`, for changes that cannot empty the message."""
        return self.patched(entry, **changes) or entry

    def framed(self, entry: Entry, before: tuple[Insert, ...], after: tuple[Insert, ...]) -> Entry:
        """With these inserts in place of those it has."""
        if (before, after) == (entry.before, entry.after):
            return entry
        return self.build(entry.seq, entry.step, entry.body, entry.raw, entry.patch, before, after) or entry

    def respelled(self, entry: Entry, body: str, raw: Json) -> Entry:
        """The same message as the caller now writes it, with its cache markers moved, say."""
        return self.build(entry.seq, entry.step, body, raw, entry.patch, entry.before, entry.after) or entry

    def _entry(
        self,
        seq: int | None,
        step: int,
        body: str,
        raw: Json,
        patch: Patch,
        before: tuple[Insert, ...],
        after: tuple[Insert, ...],
        sent: Json,
        message: Message,
        old: Entry | None = None,
    ) -> Entry:
        if patch.for_code:
            results = (
                Result(r.call_id, "", editable=False) if r.call_id in patch.for_code else r for r in message.results
            )
            message = replace(message, results=tuple(results))
        tokens = 0 if patch.unread else self._tokens(message, old)
        added: dict[Zone, int] = {"system": tokens} if message.role == "system" else {}
        for insert in () if patch.unread else before + after:
            if (zone := BY_FENCE[insert.fence].zone) != "data":
                added[zone] = added.get(zone, 0) + self.count(insert.text) + 1
        if step < 0 and added:
            # The message is there only to carry the note, so none of it is data.
            added[list(added)[-1]] += tokens - sum(added.values())
        return Entry(
            seq=seq,
            step=step,
            body=body,
            raw=raw,
            patch=patch,
            before=before,
            after=after,
            sent=sent,
            message=message,
            tokens=tokens,
            added=added,
        )

    def _tokens(self, message: Message, old: Entry | None) -> int:
        if old is None or not 1 < len(message.results) == len(old.message.results):
            return message_tokens(message, self.count)
        # A message's results are shortened one by one, and counting all of them each time would be quadratic.
        changed = [at for at, result in enumerate(old.message.results) if result.text != message.results[at].text]
        was, now = (replace(m, results=tuple(m.results[at] for at in changed)) for m in (old.message, message))
        return old.tokens - message_tokens(was, self.count) + message_tokens(now, self.count)
