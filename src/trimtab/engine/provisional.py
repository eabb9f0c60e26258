"""Clients that end each request with a reminder, and take it back before the next.

No request of theirs extends an earlier one. Planned afresh, each would be a compaction and would forfeit the cache.
"""

from trimtab.engine.branch import Branch
from trimtab.engine.incoming import Incoming


def lasting_length(branch: Branch, incoming: Incoming) -> int:
    """How much of the branch stands, if the request goes on from it less a closing reminder; and otherwise 0."""
    view, records = branch.view, branch.transcript.records
    kept = view.length - 1
    at = kept - view.memo.past
    if branch.unsent_reason or branch.seed != incoming.seed or not 0 < at < len(incoming) or view.memo.horizon > kept:
        return 0
    last, now = records[kept].message, incoming.read(at)[0].message
    if last.role == "system":
        is_taken_back = now.role == "assistant"
    else:
        # It was added to the user's words. An edit of those would have no reply after it.
        is_cut = bool(now.text) and last.text.startswith(f"{now.text}\n")
        is_taken_back = last.role == now.role == "user" and is_cut and incoming.is_reply(at + 1)
    *entries, closing = view.entries
    spans = (block.span for entry in entries for block in entry.blocks if block.span)
    if not is_taken_back or closing.seq != kept or closing.before or any(span.seq == kept for span in spans):
        return 0
    pairs = zip(records[view.memo.past : kept], branch.received[view.memo.past :], incoming.messages, strict=False)
    differing = ((n, record) for n, (record, known, sent) in enumerate(pairs) if known != sent)
    return kept if all(incoming.identity(n) == record.arrival.identity for n, record in differing) else 0
