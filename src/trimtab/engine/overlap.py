"""Requests that continue a branch of which they show only a part, as from a client that sends its last N messages.

The branch goes on whole, so the model's view, the handles and memory carry on as if all had been sent.
"""

from dataclasses import dataclass

from trimtab.engine.branch import Branch
from trimtab.engine.config import Config
from trimtab.engine.incoming import Incoming, ending_digest, ending_prefix
from trimtab.engine.logged_call import LoggedCall
from trimtab.store.log import ConversationRow
from trimtab.store.relatives import EndingRow, ending_with, has_ending

_LONGEST_HEAD = 4
"""Clients keep the task and a few messages of context. Each possible length costs a comparison."""
_TELLING_MESSAGES, _TELLING_CHARS = 5, 400
"""Without a session, fewer different messages than this, with less text, may be two callers' small talk."""
_MOST_RIVALS = 8
"""Each is read from the log. An ending that more conversations share identifies none of them."""


@dataclass(frozen=True, slots=True)
class Overlap:
    """The request's messages from `start` to `end` are the branch's last. Those after are new.

    Those before are its head, which stands for the branch's messages before `seq`.
    """

    branch: Branch
    start: int
    end: int
    seq: int

    def hidden(self) -> list[str]:
        """The identities of the messages that the request lacks."""
        return [record.arrival.identity for record in self.branch.transcript.records[self.start : self.seq]]


def head_length(incoming: Incoming) -> int | None:
    """How many messages stand before the first reply, up to the longest head. None if there is no reply."""
    first = next((at for at in range(len(incoming)) if incoming.is_reply(at)), None)
    return None if first is None else min(first, _LONGEST_HEAD)


def find_in_memory(config: Config, branch: Branch, incoming: Incoming) -> Overlap | None:
    """The overlap with a branch that this process holds, if the log knows of no other that could be meant."""
    last = branch.transcript[-1].arrival.identity
    for end in incoming.recent_lengths():
        if incoming.identity(end - 1) == last and (found := _ending_at(branch, incoming, end)):
            if incoming.owner.session:
                return found
            calls = _calls_ending_in(config, incoming, min(end, _last_reply(incoming)))
            alone = all(call.conversation == branch.row.id for _, call in calls)
            return found if alone and _is_telling(found) else None
    return None


def find_in_log(config: Config, incoming: Incoming, session: ConversationRow | None) -> tuple[Overlap, bool] | None:
    """The overlap with a logged call, and whether the request could as well continue another conversation."""
    calls = _calls_ending_in(config, incoming, incoming.recent_lengths()[-1])
    if incoming.owner.session:
        found = session and _in_session(config, incoming, session, calls)
        return (found, False) if found else None
    # Whoever sent this request made a call for its last reply, so earlier endings are nobody's latest.
    shortest = min(calls[0][0], _last_reply(incoming)) if calls else 0
    rivals: dict[str, tuple[int, int]] = {}
    for end, call in calls:
        if end >= shortest:
            rivals.setdefault(call.conversation, (end, call.number))
    if len(rivals) > _MOST_RIVALS or not (overlaps := _overlaps(config, incoming, rivals)):
        return None
    # The model may be shown only what every caller who could have sent this request has said.
    best = min(overlaps, key=lambda overlap: overlap.seq - overlap.start)
    hidden = best.hidden()
    if _is_telling(best) and all(other.hidden()[-len(hidden) :] == hidden for other in overlaps):
        return best, any(other.hidden() != hidden for other in overlaps)
    return None


def may_continue_another(config: Config, incoming: Incoming, conversation: str) -> bool:
    """Whether a request that begins with this conversation's history may be the last messages of another."""
    if _last_reply(incoming) == 1 and has_ending(
        config.log.database, ending_prefix(incoming.seed, incoming.identity(0))
    ):
        return True
    calls = _calls_ending_in(config, incoming, _last_reply(incoming))
    rivals = {call.conversation: (end, call.number) for end, call in calls[::-1] if call.conversation != conversation}
    return len(rivals) > _MOST_RIVALS or bool(_overlaps(config, incoming, rivals))


def _overlaps(config: Config, incoming: Incoming, rivals: dict[str, tuple[int, int]]) -> list[Overlap]:
    """`rivals` has, for each conversation, where in the request a call of it may end, and that call's number."""
    overlaps = []
    for conversation, (end, number) in rivals.items():
        row = config.log.conversation(conversation)
        if row and (found := _ending_at(Branch.load(config, LoggedCall(config.log, row, number)), incoming, end)):
            overlaps.append(found)
    return overlaps


def _in_session(
    config: Config, incoming: Incoming, row: ConversationRow, calls: list[tuple[int, EndingRow]]
) -> Overlap | None:
    for end, call in calls[:_MOST_RIVALS]:
        if found := _ending_at(Branch.load(config, LoggedCall(config.log, row, call.number)), incoming, end):
            return found
    # An ending is two messages, and the shortest windows repeat only one.
    if row.calls and _last_reply(incoming) == 1:
        return _ending_at(Branch.load(config, LoggedCall(config.log, row, row.calls)), incoming, 1)
    return None


def _ending_at(branch: Branch, incoming: Incoming, end: int) -> Overlap | None:
    """The overlap in which the request's first `end` messages finish as the branch does."""
    skipped, head = len(branch.transcript) - end, head_length(incoming)
    if skipped <= 0 or head is None or branch.seed != incoming.seed:
        return None
    for start in range(min(head, end - 1) + 1):
        if not branch.match_history(incoming, 0, start, 0):
            break
        enough = end - start > 1 or incoming.is_reply(end)
        if enough and branch.match_history(incoming, start, end, start + skipped):
            return Overlap(branch, start, end, start + skipped)
    return None


def _calls_ending_in(config: Config, incoming: Incoming, shortest: int) -> list[tuple[int, EndingRow]]:
    """Calls that end as the request's first `shortest` or more messages do, with that number, the highest first."""
    ends = {
        ending_digest(incoming.seed, incoming.identity(end - 2), incoming.identity(end - 1)): end
        for end in range(max(shortest, 2), len(incoming) + 1)
    }
    found = [(ends[call.ending], call) for call in ending_with(config.log.database, ends)]
    return sorted(found, key=lambda pair: -pair[0])


def _last_reply(incoming: Incoming) -> int:
    """Where the last reply begins."""
    starts = (end - 1 for end in incoming.recent_lengths() if incoming.is_reply(end - 1))
    return next((at for at in starts if not (at and incoming.is_reply(at - 1))), len(incoming))


def _is_telling(overlap: Overlap) -> bool:
    """Whether the repeated messages are enough to know a caller by."""
    sizes: dict[str, int] = {}
    for record in overlap.branch.transcript.records[overlap.seq :]:
        sizes[record.arrival.identity] = sum(len(source.original) for source in record.sources)
        if len(sizes) >= _TELLING_MESSAGES:
            return True
    # One long message may be a form or a canned reply that every caller gets.
    return sum(sizes.values()) - max(sizes.values()) >= _TELLING_CHARS
