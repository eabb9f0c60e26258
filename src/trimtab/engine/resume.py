"""Finding the branch that a request continues: in memory where possible, and otherwise from the log.

Without a session, two callers with equal histories look like one. So documents, pins and the task pass only to the
first request that extends a history, and only if that history was sent once. A retry or an edit gets them too
if the earlier calls show that the caller is alone.
"""

import uuid
from collections.abc import Iterator
from typing import NamedTuple

from trimtab.engine import overlap
from trimtab.engine.branch import Branch
from trimtab.engine.branch_cache import ANY_LENGTH, BranchCache
from trimtab.engine.collecting import without_collecting
from trimtab.engine.config import Config
from trimtab.engine.incoming import LOOKED_PAST, Incoming, chain_of
from trimtab.engine.logged_call import LoggedCall
from trimtab.engine.past import past_of
from trimtab.engine.provisional import lasting_length
from trimtab.engine.receiving import Received
from trimtab.jsonio import compact, digest
from trimtab.store.log import ConversationRow, Match, Owner
from trimtab.store.relatives import is_lone, was_repeated

WITHHELD = (
    "this history may be another caller's, so earlier documents, pins and the task are left out; "
    "pass session= to keep them"
)


class Resumed(NamedTuple):
    branch: Branch
    known: int
    """How many of the request's messages the branch already has."""
    whole: bool
    """The request holds the branch's own history, and neither our output nor only a part."""


def session_id(owner: Owner) -> str:
    return digest(compact(owner))


def new_row(owner: Owner, family: str, now: float) -> ConversationRow:
    if owner.session:
        return ConversationRow(session_id(owner), owner, session_id(owner), now, now, {})
    return ConversationRow(uuid.uuid4().hex, owner, family, now, now, {})


class Resumer:
    def __init__(self, config: Config, cache: BranchCache) -> None:
        self._config, self._cache = config, cache

    def resume(self, incoming: Incoming, now: float, outdated: Branch | None, *, partial: bool) -> Resumed:
        """`outdated` is a branch that lost a race: the log decides then, and the branch only lends its work.

        `partial` allows the request to show only a part of its branch.
        """
        donor, session, passed = outdated, incoming.owner.session, list[Branch]()
        for branch in () if outdated else self._candidates(incoming):
            resumed = self._follow(branch, incoming, partial)
            if resumed and (session or self._is_sole_heir(resumed, incoming)):
                return resumed
            self._cache.put(branch)
            donor = donor or branch
            passed.append(branch)
        if not donor and not session:
            donor = self._cache.latest_of(_family(incoming))
            passed += [donor] if donor else []
        for branch in passed:
            if (session or not branch.holds_private) and (kept := lasting_length(branch, incoming)):
                return self._without_reminder(branch, kept, incoming, now)
        if donor and not outdated and (edited := self._edited(donor, incoming, partial)):
            return self._as_heir_or_fork(edited, incoming, now)
        with without_collecting():
            return self._from_log(incoming, now, donor, partial, may_take=donor is outdated)

    def _candidates(self, incoming: Incoming) -> Iterator[Branch]:
        cache, seed = self._cache, incoming.seed
        if incoming.owner.session:
            yield from cache.take_each(session_id(incoming.owner))
            return
        for length in incoming.recent_lengths():
            if cache.has_length(seed, length):
                known = cache.identity_of(seed, length, incoming.messages[length - 1])
                yield from cache.take_by_ending(seed, length, known or incoming.identity(length - 1))
        for length in incoming.recent_lengths() if cache.has_length(seed, ANY_LENGTH) else ():
            yield from cache.take_by_ending(seed, ANY_LENGTH, incoming.identity(length - 1))

    def _follow(self, branch: Branch, incoming: Incoming, partial: bool) -> Resumed | None:
        # After an unsent change the caller does not have this view, so only the log can tell our messages from theirs.
        if branch.unsent_reason or branch.seed != incoming.seed:
            return None
        past = branch.view.memo.past
        sent, received = len(branch.view.entries), len(branch.received) - past
        # The longer reading first: a placeholder that we added must not be taken for a new message.
        if sent > received and branch.match_output(incoming):
            return Resumed(branch, sent, whole=False)
        if branch.match_history(incoming, 0, received, past):
            return Resumed(branch, received, whole=not past)
        if sent <= received and branch.match_output(incoming):
            return Resumed(branch, sent, whole=False)
        if partial and branch.partial and (found := overlap.find_in_memory(self._config, branch, incoming)):
            return Resumed(branch, found.end, whole=False)
        return None

    def _without_reminder(self, earlier: Branch, kept: int, incoming: Incoming, now: float) -> Resumed:
        row = earlier.row if incoming.owner.session else new_row(incoming.owner, earlier.row.family, now)
        branch, past = earlier.without_last(self._config, row, kept), earlier.view.memo.past
        branch.match_history(incoming, 0, kept - past, past)
        return Resumed(branch, kept - past, whole=not past)

    def _edited(self, donor: Branch, incoming: Incoming, partial: bool) -> Resumed | None:
        """The branch before the donor's newest messages, if the log agrees that the request goes on from there."""
        if donor.seed != incoming.seed or not (held := self._cache.take(donor.row.id, donor.root)):
            return None
        try:
            if not (branch := held.rewound(incoming)):
                return None
            log, row, known = self._config.log, branch.row, len(branch.transcript)
            if partial and known <= (overlap.head_length(incoming) or 0):
                return None
            rest = chain_of(branch.tip, [incoming.identity(at) for at in range(known, len(incoming))])
            if log.conversation(row.id) != row:
                return None
            if log.deepest_match([branch.tip, *rest]) != (row.id, branch.number, 1, False):
                return None
            branch.take_over(held)
            return Resumed(branch, known, whole=True)
        finally:
            self._cache.put(held)

    def _is_sole_heir(self, resumed: Resumed, incoming: Incoming) -> bool:
        """Whether a request without a session may go on in the branch's conversation, with all that this holds."""
        branch, repeats = resumed.branch, resumed.known == len(incoming)
        if branch.number != branch.row.calls or (repeats and branch.is_opening):
            return False
        return not branch.holds_private or self._is_owner(branch, incoming, repeats)

    def _is_owner(self, branch: Branch, incoming: Incoming, is_second: bool) -> bool:
        """Whether no other caller can have sent this request. `is_second` if it is a retry or an edit."""
        database = self._config.log.database
        if is_second or was_repeated(database, branch.tip):
            earlier = [record.link for record in branch.transcript.records[-LOOKED_PAST:-1]]
            if not is_lone(database, earlier):
                return False
        return not overlap.may_continue_another(self._config, incoming, branch.row.id)

    def _from_log(self, incoming: Incoming, now: float, donor: Branch | None, partial: bool, may_take: bool) -> Resumed:
        config, owner = self._config, incoming.owner
        # A session's row is read first, so that any call added after the look-up makes the commit fail.
        row = config.log.conversation(session_id(owner)) if owner.session else None
        donor = donor if donor and donor.seed == incoming.seed else None
        latest = LoggedCall(config.log, row, row.calls) if row and row.calls and not donor else None
        if latest and latest.wire is incoming.receiver.wire:
            incoming.identities = dict(latest.digests())
        history = _read_all(incoming, donor)
        links = _links(incoming, history)
        match = config.log.deepest_match(links)
        goes_on = match and (match.length == len(incoming) or incoming.is_reply(match.length))
        if row and partial and not goes_on and (past := past_of(config.log, row, incoming.receiver.wire.name, history)):
            return self._after(past, row, incoming, history, now)
        resumed, contested = None, False
        head = overlap.head_length(incoming) if partial and (row or not owner.session) else None
        # A match that ends before the first reply may be no more than the head that a client keeps.
        if head is not None and (match.length if match else 0) <= head:
            found = overlap.find_in_log(config, incoming, row)
            if found and found[0].end > (match.length if match else 0):
                resumed, contested = Resumed(found[0].branch, found[0].end, whole=False), found[1]
                resumed.branch.mark_partial()
        if match and not resumed and (matched := row if owner.session else config.log.conversation(match.conversation)):
            resumed = self._load(self._call_at(matched, match, latest), match, history, links, donor, may_take)
        return self._as_heir_or_fork(resumed, incoming, now, contested) if resumed else self._afresh(row, incoming, now)

    def _as_heir_or_fork(self, resumed: Resumed, incoming: Incoming, now: float, contested: bool = False) -> Resumed:
        """`contested` if the request could as well continue another conversation."""
        branch = resumed.branch
        if incoming.owner.session or (not contested and self._is_sole_heir(resumed, incoming)):
            return resumed
        if branch.is_opening and resumed.known == len(incoming):
            return self._afresh(None, incoming, now)
        keeps = branch.holds_private and not contested and self._is_owner(branch, incoming, is_second=True)
        if branch.holds_private and not keeps:
            branch = branch.messages_only(self._config, WITHHELD, as_logged=not resumed.whole)
        branch.fork(now, keeps)
        return resumed._replace(branch=branch)

    def _afresh(self, row: ConversationRow | None, incoming: Incoming, now: float) -> Resumed:
        row = row or new_row(incoming.owner, _family(incoming), now)
        return Resumed(Branch.blank(self._config, row, incoming.receiver.wire), 0, whole=True)

    def _after(
        self, past: list[Received], row: ConversationRow, incoming: Incoming, history: list[Received], now: float
    ) -> Resumed:
        """The branch on which the request's messages follow this past."""
        links = _links(incoming, past + history)
        match = self._config.log.deepest_match(links)
        if match and not match.fed_back:
            branch = self._load(self._call_at(row, match), match, past + history, links, None, may_take=False).branch
        else:
            branch = Branch.blank(self._config, row, incoming.receiver.wire)
        if len(branch.transcript) <= len(past):
            branch.archive_past(past, now)
        return Resumed(branch, len(branch.transcript) - len(past), whole=False)

    def _call_at(self, row: ConversationRow, match: Match, latest: LoggedCall | None = None) -> LoggedCall:
        """The call to extend. `compact()` and retries add calls with the same history, and it is the last of them."""
        calls = latest.calls if latest else self._config.log.calls(row.id)
        tip = calls[match.number].tip if match.number in calls else None
        number = max((n for n in calls if calls[n].tip == tip), default=0)
        return latest if latest and latest.number == number else LoggedCall(self._config.log, row, number, calls)

    def _load(
        self,
        call: LoggedCall,
        match: Match,
        history: list[Received],
        links: list[str],
        donor: Branch | None,
        may_take: bool,
    ) -> Resumed:
        row = call.conversation
        if donor and row.owner.session and donor.root == call.ancestry[0].number:
            may_take = may_take or self._cache.take(row.id, donor.root) is donor
        if match.fed_back:
            branch = Branch.load(self._config, call, None, donor, may_take)
        else:
            branch = Branch.load(self._config, call, history[: match.length], donor, may_take, links)
        # An edit leaves the donor behind, so its work is of more use here.
        if donor and donor.archive is not branch.archive and match.length * 2 > len(donor.transcript):
            if may_take:
                branch.archive.take_over(donor.archive)
            elif held := self._cache.take(donor.row.id, donor.root):
                branch.archive.take_over(held.archive)
                self._cache.put(held)
        echoed = LoggedCall(self._config.log, row, match.number, call.calls).entries if match.fed_back else None
        seqs = [entry.seq for entry in echoed] if echoed else range(match.length)
        branch.respell({seq: received.arrival for seq, received in zip(seqs, history, strict=False)})
        return Resumed(branch, match.length, whole=not match.fed_back)


def _family(incoming: Incoming) -> str:
    return digest(incoming.seed + digest(incoming.seed + incoming.identity(0)))


def _links(incoming: Incoming, history: list[Received]) -> list[str]:
    return chain_of(incoming.seed, [received.arrival.identity for received in history])


def _read_all(incoming: Incoming, donor: Branch | None) -> list[Received]:
    known, history = donor.received if donor else [], []
    for at, message in enumerate(incoming.messages):
        if donor and at < len(known) and known[at] == message and known[at] is donor.transcript[at].arrival.raw:
            history.append(Received(donor.transcript[at].arrival, known[at], donor.chars // len(known)))
        else:
            history.append(incoming.read(at))
    return history
