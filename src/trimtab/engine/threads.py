"""Finding the thread that a request continues: in memory where possible, and otherwise from the log."""

import uuid
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate
from typing import Any

from trimtab.engine.manifest import LoggedCall
from trimtab.engine.receiving import Kept, Receiver
from trimtab.engine.setup import Setup
from trimtab.engine.thread import Thread, is_opening
from trimtab.engine.thread_cache import ThreadCache
from trimtab.intake.transcript import Arrival, Transcript
from trimtab.jsonio import compact, digest
from trimtab.memory.archive import Archive
from trimtab.store.log import ConversationRow, Owner
from trimtab.window.editor import Editor
from trimtab.wire.base import Wire

_NEW_MESSAGES_LOOKED_PAST = 200


def session_id(owner: Owner) -> str:
    return digest(compact(owner))


class Threads(ThreadCache):
    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self._setup = setup

    def resume(
        self, owner: Owner, wire: Wire, history: list[Any], offset: int, now: float, outdated: Thread | None
    ) -> tuple[Thread, int, bool]:
        """The thread, how many messages it already knows, and whether those are our own output.

        `outdated` is a thread that lost a race; the log decides then, and the thread only lends its work.
        """
        receiver, seed = Receiver(wire, self._setup.redact), digest(compact([owner, wire.name]))
        donor = outdated
        for thread in () if outdated else self._candidates(owner, seed, receiver, history, offset):
            followed = thread.follow(history, offset) if thread.seed == seed else None
            if followed and (owner.session or self._may_continue(thread, len(history) - followed[0])):
                return thread, *followed
            donor = thread
            if not owner.session:
                self.put(thread)
        if not donor and not owner.session:
            donor = self.latest_of(digest(seed + digest(seed + receiver.receive(history[0], offset)[0].identity)))
        return self._from_log(owner, seed, receiver, history, offset, now, donor)

    def _candidates(
        self, owner: Owner, seed: str, receiver: Receiver, history: list[Any], offset: int
    ) -> Iterator[Thread]:
        if owner.session:
            yield from filter(None, [self.take(session_id(owner))])
            return
        for length in range(len(history), max(len(history) - _NEW_MESSAGES_LOOKED_PAST, 0), -1):
            if self.has_length(seed, length):
                identity = receiver.receive(history[length - 1], offset + length - 1)[0].identity
                yield from self.take_by_ending(seed, length, identity)

    def _may_continue(self, thread: Thread, new_messages: int) -> bool:
        """Without a session, each opening starts a conversation, and documents on a shared one reach nobody else."""
        if not is_opening(thread.transcript, thread.view.length):
            return True
        private = any(block.kind == "document" for block in thread.view.blocks())
        return new_messages > 0 and not (private and self._setup.log.times_reached(thread.tip) > 1)

    def _from_log(
        self,
        owner: Owner,
        seed: str,
        receiver: Receiver,
        history: list[Any],
        offset: int,
        now: float,
        donor: Thread | None,
    ) -> tuple[Thread, int, bool]:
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
            thread = self.load(call, None if match.fed_back else arrivals[: match.length], donor)
            echoed = LoggedCall(log, matched, match.number, calls).entries if match.fed_back else None
            seqs = [entry["seq"] for entry in echoed] if echoed else range(match.length)
            thread.respell({seq: arrival for seq, (arrival, _, _) in zip(seqs, arrivals, strict=False)})
            if owner.session or self._may_continue(thread, len(history) - match.length):
                if not owner.session and call.number != matched.calls:
                    _fork(thread, now)
                return thread, match.length, match.fed_back
        row = row or new_row(owner, digest(seed + chain[0]), now)
        return (
            self._blank(row, seed, receiver, Archive(Transcript(self._setup.policy, receiver.wire.itemised))),
            0,
            False,
        )

    def load(
        self, call: LoggedCall, arrivals: list[tuple[Arrival, Any, int]] | None = None, donor: Thread | None = None
    ) -> Thread:
        """A thread as it was after a call. The history comes from the log unless the caller has just sent it."""
        row, receiver = call.conversation, Receiver(call.wire, self._setup.redact)
        thread = self._blank(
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
        if donor and donor.seed == thread.seed:
            for record, (arrival, _, _), arrived in zip(donor.transcript.records, arrivals, times, strict=False):
                if record.arrival is not arrival or record.time != arrived:
                    break
                shared += 1
            # A thread that went back into the cache may be growing under another call.
            if shared == len(donor.transcript) and donor.row.id not in self and row.owner.session:
                thread.archive = donor.archive
            else:
                thread.archive = Archive(
                    Transcript(self._setup.policy, call.wire.itemised, donor.transcript.records[:shared])
                )
        thread.received = [snapshot for _, snapshot, _ in arrivals[:shared]]
        thread.chars = sum(size for _, _, size in arrivals[:shared])
        for (arrival, snapshot, size), arrived in zip(arrivals[shared:], times[shared:], strict=True):
            thread.extend(arrival, snapshot, arrived, size)
        thread.view, thread.number, thread.routed = call.view(thread.editor), call.number, call.routed
        thread.logged, thread.logged_length = thread.view.entries, call.length
        thread.stored = {entry.body for entry in thread.logged}
        thread.unsent_reason = call.manifest.get("reason") if call.manifest.get("unsent") else None
        return thread

    def _blank(self, row: ConversationRow, seed: str, receiver: Receiver, archive: Archive) -> Thread:
        return Thread(row, seed, receiver, Editor(receiver.wire, self._setup.count), archive)


def new_row(owner: Owner, family: str, now: float) -> ConversationRow:
    if owner.session:
        return ConversationRow(session_id(owner), owner, session_id(owner), now, now, {})
    return ConversationRow(uuid.uuid4().hex, owner, family, now, now, {})


def _sized(arrival: Arrival, kept: Kept) -> tuple[Arrival, Any, int]:
    return arrival, kept.snapshot, len(kept.data)


def _fork(thread: Thread, now: float) -> None:
    """Another conversation has gone on from here, so this one becomes its own, with what was set before they parted."""
    state = dict(thread.row.state)
    state["pins"] = [pin for pin in state.get("pins", ()) if pin["length"] <= thread.view.length]
    if state.get("task", {}).get("length", 0) > thread.view.length:
        del state["task"]
    thread.row = replace(new_row(thread.row.owner, thread.row.family, now), state=state, forked_at=thread.tip)
    thread.number, thread.logged, thread.logged_length, thread.stored = None, [], 0, set()
