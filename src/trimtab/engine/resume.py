"""Finding the branch that a request continues: in memory where possible, and otherwise from the log."""

import uuid
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate
from typing import Any

from trimtab.engine.branch import Branch, is_opening
from trimtab.engine.branch_cache import BranchCache
from trimtab.engine.logged_call import LoggedCall
from trimtab.engine.receiving import Kept, Receiver
from trimtab.engine.setup import Setup
from trimtab.history.archive import Archive
from trimtab.history.transcript import Arrival, Transcript
from trimtab.jsonio import compact, digest
from trimtab.store.log import ConversationRow, Owner
from trimtab.window.editor import Editor
from trimtab.wire.base import Wire

_NEW_MESSAGES_LOOKED_PAST = 200


def session_id(owner: Owner) -> str:
    return digest(compact(owner))


class Resumer(BranchCache):
    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self._setup = setup

    def resume(
        self, owner: Owner, wire: Wire, history: list[Any], offset: int, now: float, outdated: Branch | None
    ) -> tuple[Branch, int, bool]:
        """The branch, how many messages it already knows, and whether those are our own output.

        `outdated` is a branch that lost a race; the log decides then, and the branch only lends its work.
        """
        receiver, seed = Receiver(wire, self._setup.redact), digest(compact([owner, wire.name]))
        donor = outdated
        for branch in () if outdated else self._candidates(owner, seed, receiver, history, offset):
            followed = branch.follow(history, offset) if branch.seed == seed else None
            if followed and (owner.session or self._may_continue(branch, len(history) - followed[0])):
                return branch, *followed
            donor = branch
            if not owner.session:
                self.put(branch)
        if not donor and not owner.session:
            donor = self.latest_of(digest(seed + digest(seed + receiver.receive(history[0], offset)[0].identity)))
        return self._from_log(owner, seed, receiver, history, offset, now, donor)

    def _candidates(
        self, owner: Owner, seed: str, receiver: Receiver, history: list[Any], offset: int
    ) -> Iterator[Branch]:
        if owner.session:
            yield from filter(None, [self.take(session_id(owner))])
            return
        for length in range(len(history), max(len(history) - _NEW_MESSAGES_LOOKED_PAST, 0), -1):
            if self.has_length(seed, length):
                identity = receiver.receive(history[length - 1], offset + length - 1)[0].identity
                yield from self.take_by_ending(seed, length, identity)

    def _may_continue(self, branch: Branch, new_messages: int) -> bool:
        """Without a session, each opening starts a conversation, and documents on a shared one reach nobody else."""
        if not is_opening(branch.transcript, branch.view.length):
            return True
        private = any(block.kind == "document" for block in branch.view.blocks())
        return new_messages > 0 and not (private and self._setup.log.times_reached(branch.tip) > 1)

    def _from_log(
        self,
        owner: Owner,
        seed: str,
        receiver: Receiver,
        history: list[Any],
        offset: int,
        now: float,
        donor: Branch | None,
    ) -> tuple[Branch, int, bool]:
        log = self._setup.log
        # A session's row is read first, so that any call added after the look-up makes the commit fail.
        row = log.conversation(session_id(owner)) if owner.session else None
        known = donor.received if donor and donor.seed == seed else []
        arrivals: list[tuple[Arrival, Any, int]] = []
        for at, message in enumerate(history):
            if donor and at < len(known) and known[at] == message and known[at] is donor.transcript[at].arrival.raw:
                arrivals.append((donor.transcript[at].arrival, known[at], donor.chars // len(known)))
            else:
                arrivals.append(_sized(*receiver.receive(message, offset + at)))
        chain = list(
            accumulate((a.identity for a, _, _ in arrivals), lambda link, own: digest(link + own), initial=seed)
        )[1:]
        match = log.deepest_match(chain)
        matched = row if owner.session else log.conversation(match.conversation) if match else None
        if match and matched:
            calls = log.calls(matched.id)
            # `compact()` and retries add calls with the same history, and the latest of them is the one to extend.
            tip = calls[match.number].tip if match.number in calls else None
            call = LoggedCall(log, matched, max((n for n in calls if calls[n].tip == tip), default=0), calls)
            branch = self.load(call, None if match.fed_back else arrivals[: match.length], donor)
            echoed = LoggedCall(log, matched, match.number, calls).entries if match.fed_back else None
            seqs = [entry.seq for entry in echoed] if echoed else range(match.length)
            branch.respell({seq: arrival for seq, (arrival, _, _) in zip(seqs, arrivals, strict=False)})
            if owner.session or self._may_continue(branch, len(history) - match.length):
                if not owner.session and call.number != matched.calls:
                    _fork(branch, now)
                return branch, match.length, match.fed_back
        row = row or new_row(owner, digest(seed + chain[0]), now)
        return (
            self._blank(row, seed, receiver, Archive(Transcript(self._setup.policy, receiver.wire.itemised))),
            0,
            False,
        )

    def load(
        self, call: LoggedCall, arrivals: list[tuple[Arrival, Any, int]] | None = None, donor: Branch | None = None
    ) -> Branch:
        """A branch as it was after a call. The history comes from the log unless the caller has just sent it."""
        row, receiver = call.conversation, Receiver(call.wire, self._setup.redact)
        branch = self._blank(
            row,
            digest(compact([row.owner, call.wire.name])),
            receiver,
            Archive(Transcript(self._setup.policy, call.wire.itemised)),
        )
        if arrivals is None:
            arrivals = []
            for at, (raw, (body, identity)) in enumerate(zip(call.history(), call.digests(), strict=True)):
                arrival, kept = Receiver(call.wire, None).receive(raw, at)
                arrivals.append(_sized(replace(arrival, body=body, identity=identity or arrival.identity), kept))
        times, shared = call.times(), 0
        if donor and donor.seed == branch.seed:
            for record, (arrival, _, _), arrived in zip(donor.transcript.records, arrivals, times, strict=False):
                if record.arrival is not arrival or record.time != arrived:
                    break
                shared += 1
            # A branch that went back into the cache may be growing under another call.
            if shared == len(donor.transcript) and donor.row.id not in self and row.owner.session:
                branch.archive = donor.archive
            else:
                branch.archive = Archive(
                    Transcript(self._setup.policy, call.wire.itemised, donor.transcript.records[:shared])
                )
        branch.received = [snapshot for _, snapshot, _ in arrivals[:shared]]
        branch.chars = sum(size for _, _, size in arrivals[:shared])
        for (arrival, snapshot, size), arrived in zip(arrivals[shared:], times[shared:], strict=True):
            branch.extend(arrival, snapshot, arrived, size)
        branch.view, branch.number, branch.routed = call.view(branch.editor), call.number, call.routed
        branch.logged, branch.logged_length = branch.view.entries, call.length
        branch.stored = {entry.body for entry in branch.logged}
        branch.unsent_reason = call.manifest.reason if call.manifest.unsent else None
        return branch

    def _blank(self, row: ConversationRow, seed: str, receiver: Receiver, archive: Archive) -> Branch:
        return Branch(row, seed, receiver, Editor(receiver.wire, self._setup.count), archive)


def new_row(owner: Owner, family: str, now: float) -> ConversationRow:
    if owner.session:
        return ConversationRow(session_id(owner), owner, session_id(owner), now, now, {})
    return ConversationRow(uuid.uuid4().hex, owner, family, now, now, {})


def _sized(arrival: Arrival, kept: Kept) -> tuple[Arrival, Any, int]:
    return arrival, kept.snapshot, len(kept.data)


def _fork(branch: Branch, now: float) -> None:
    """Another conversation has gone on from here, so this one becomes its own, with what was set before they parted."""
    state = dict(branch.row.state)
    state["pins"] = [pin for pin in state.get("pins", ()) if pin["length"] <= branch.view.length]
    if state.get("task", {}).get("length", 0) > branch.view.length:
        del state["task"]
    branch.row = replace(new_row(branch.row.owner, branch.row.family, now), state=state, forked_at=branch.tip)
    branch.number, branch.logged, branch.logged_length, branch.stored = None, [], 0, set()
