"""The past that a client's own summary stands for.

After its own compaction, a client sends the summary in place of its earlier messages. The branch keeps those
messages ahead of the request's, so that the rules, recall and handles carry on. Only a session has a past: without one,
a summary does not show whose conversation it sums up.
"""

from trimtab.engine.branch import logged_history
from trimtab.engine.logged_call import LoggedCall
from trimtab.engine.receiving import Received
from trimtab.history.handovers import Handover, asks_for_summary, handover_in, is_attachment
from trimtab.store.log import ConversationRow, Log
from trimtab.store.relatives import SHORTEST_DIALOGUE, heads_of

_MOST_BRANCHES = 8
"""Each is read from the log. Sub-agents may have made the latest ones."""


def past_of(log: Log, row: ConversationRow, wire: str, history: list[Received]) -> list[Received]:
    """The session's messages that came before this history, if it opens with a summary."""
    if not (handover := handover_in(received.arrival.message for received in history)):
        return []
    calls = log.calls(row.id)
    heads = sorted((number for number, length in heads_of(calls).values() if length >= SHORTEST_DIALOGUE), reverse=True)
    dialogues = [LoggedCall(log, row, number, calls) for number in heads[:_MOST_BRANCHES]]
    dialogues = [call for call in dialogues if call.wire.name == wire]
    for call in dialogues:
        logged = logged_history(call)
        if (at := _position(handover, history[handover.at], logged)) is not None:
            return logged[: min(at, call.memo.past)]
    return _replaced(log, dialogues[0], history) if dialogues else []


def _position(handover: Handover, holder: Received, logged: list[Received]) -> int | None:
    """Where a branch has this summary already. A client may rewrite the rest of its message."""
    for at, (arrival, *_) in enumerate(logged):
        if arrival.identity == holder.arrival.identity or (handover.text and handover.text in arrival.message.text):
            return at
    return None


def _replaced(log: Log, call: LoggedCall, history: list[Received]) -> list[Received]:
    """The call's history, less the request for the summary and the last messages, which the client still sends."""
    past, resent = logged_history(call), {received.arrival.identity for received in history}
    last = past[-1].arrival
    if last.identity not in resent and asks_for_summary(last.message):
        # The request may have been added to the last message of the call before.
        before = LoggedCall(log, call.conversation, max(call.number - 1, 1), call.calls)
        plain = logged_history(before) if before.length == len(past) else past
        past = past[:-1] if asks_for_summary(plain[-1].arrival.message) else plain
    while past and ((last := past[-1].arrival).identity in resent or last.message.calls or is_attachment(last.message)):
        past.pop()
    return past
