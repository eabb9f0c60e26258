"""The one validator: a request that breaks a promise never leaves the engine."""

from trimtab.blocks import Block
from trimtab.errors import TrimtabError
from trimtab.history.authors import voices
from trimtab.window.draft import Draft
from trimtab.window.system_messages import misplaced


class BrokenPromiseError(TrimtabError):
    """A fault in Trimtab itself, caught before the request was sent."""


def check(draft: Draft, unchanged: int) -> None:
    """The first `unchanged` entries were checked when they were first sent."""
    entries = draft.entries
    if draft.tokens > draft.budget.room:
        raise BrokenPromiseError(f"The plan takes {draft.tokens} tokens, and only {draft.budget.room} are free.")
    _check_pairs(draft, unchanged)
    if unchanged < len(draft.situation.previous.entries):
        if not draft.causes:
            raise BrokenPromiseError("The plan changes what was already sent, with no reason to.")
        live = draft.transcript.requests[-1:]
        if live and all(entry.seq != live[0] for entry in entries):
            raise BrokenPromiseError("The plan loses the live request.")
        for entry in entries if draft.memo.compacted_at != draft.situation.memo.compacted_at else ():
            for block in (block for insert in entry.before for block in insert.blocks):
                _check_quotation(draft, block)
        if draft.editor.wire.places_system_messages and misplaced(entries) and not _misplaced_by_caller(draft):
            raise BrokenPromiseError("The plan puts a system message where the format allows none.")


def _check_quotation(draft: Draft, block: Block) -> None:
    """An action stays with its outcome, and words keep their author."""
    if not block.span:
        return
    source = draft.transcript[block.span.seq].sources[block.span.part]
    if block.kind == "rule":
        own = (span for span in voices(source) if span.voice == "user")
        if not any(span.start < block.span.end and block.span.start < span.end for span in own):
            raise BrokenPromiseError(f"The plan gives words of {source.handle} to the user, who did not write them.")
    elif source.kind == "call" and block.kind not in ("action", "file", "referent"):
        raise BrokenPromiseError(f"The plan shows the call {source.handle} without its outcome.")


def _misplaced_by_caller(draft: Draft) -> bool:
    return misplaced(draft.situation.previous.entries + draft.situation.arrivals)


def _check_pairs(draft: Draft, unchanged: int) -> None:
    entries = draft.entries
    start = min(unchanged, len(entries) - 1)
    while start > 0 and entries[start - 1].step == entries[start].step:
        start -= 1
    waiting: list[str] = []
    previous_role = ""
    for at in range(max(start, 0), len(entries)):
        message = entries[at].message
        for result in message.results:
            if result.call_id in waiting:
                waiting.remove(result.call_id)
            elif not any(c.is_async and c.id == result.call_id for e in entries[:at] for c in e.message.calls):
                raise BrokenPromiseError(f"The plan parts the result {result.call_id!r} from its call.")
        same_turn = draft.transcript.itemised and message.role == previous_role
        if waiting and not (message.role == "tool" or message.aside or same_turn):
            break
        waiting += [call.id for call in message.calls if not call.is_async]
        previous_role = message.role
    if waiting:
        raise BrokenPromiseError(f"The plan leaves the call {waiting[0]!r} without its result.")
