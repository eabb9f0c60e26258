"""The one validator: a request that breaks a promise never leaves the engine."""

from trimtab.errors import TrimtabError
from trimtab.window.draft import Draft


class BrokenPromiseError(TrimtabError):
    """A fault in Trimtab itself, caught before the request was sent."""


def check(draft: Draft, unchanged: int) -> None:
    """The first `unchanged` entries were checked when they were first sent."""
    entries = draft.entries
    if draft.tokens > draft.budget.room:
        raise BrokenPromiseError(f"The plan takes {draft.tokens} tokens, and only {draft.budget.room} are free.")
    start = min(unchanged, len(entries) - 1)
    while start > 0 and entries[start - 1].step == entries[start].step:
        start -= 1
    waiting: list[str] = []
    previous_role = ""
    for entry in entries[max(start, 0) :]:
        message = entry.message
        for result in message.results:
            if result.call_id not in waiting:
                raise BrokenPromiseError(f"The plan parts the result {result.call_id!r} from its call.")
            waiting.remove(result.call_id)
        if waiting and message.role != "tool" and not (draft.transcript.itemised and message.role == previous_role):
            break
        waiting += [call.id for call in message.calls]
        previous_role = message.role
    if waiting:
        raise BrokenPromiseError(f"The plan leaves the call {waiting[0]!r} without its result.")
    if unchanged < len(draft.situation.previous.entries):
        if not draft.causes:
            raise BrokenPromiseError("The plan changes what was already sent, with no reason to.")
        live = draft.transcript.requests[-1:]
        if live and all(entry.seq != live[0] for entry in entries):
            raise BrokenPromiseError("The plan loses the live request.")
