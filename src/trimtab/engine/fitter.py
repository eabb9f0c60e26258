"""The path of one call: resume the thread, gather, plan, and commit, again from the top if the commit loses a race."""

import asyncio
import random
import time
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from trimtab.blocks import ZONES, Document
from trimtab.engine.envelope import Envelope, Routed
from trimtab.engine.gathering import Gatherer
from trimtab.engine.manifest import dump_entry, dump_memo, sparse
from trimtab.engine.report import Report
from trimtab.engine.routing import NOT_ROUTED, apply_skills
from trimtab.engine.setup import Setup
from trimtab.engine.thread import Thread, is_opening
from trimtab.engine.threads import Threads
from trimtab.errors import InputError, NotFoundError
from trimtab.intake.counting import Calibration
from trimtab.intake.transcript import HANDLE, Transcript
from trimtab.jsonio import compact, encode
from trimtab.messages import Json, Request
from trimtab.store.log import CallRow, ConflictError, ConversationRow, Owner
from trimtab.window.budget import Budget, Limits, budget_for
from trimtab.window.draft import Situation
from trimtab.window.planner import Plan, common_length, plan
from trimtab.window.view import Entry, tokens_of, zones_of
from trimtab.wire.base import Wire

MAX_MESSAGES = 200_000
ATTEMPTS = 60
_LESSONS_KEPT = 4096


@dataclass(frozen=True, slots=True)
class Order:
    """What a call asks for, besides its messages."""

    limits: Limits
    model: str | None
    max_tokens: int | None
    documents: Sequence[Document] = ()
    demand: str = ""
    """A reason to compact now. The result is logged, but is not taken to have been sent."""
    preview: bool = False
    observed: bool = False
    """The caller will send its own request, and only wants the log to show what would have changed."""
    loop: asyncio.AbstractEventLoop | None = None


class Made(NamedTuple):
    """A finished call."""

    body: Json
    report: Report
    row: ConversationRow | None = None
    opening: bool = False
    tip: str = ""
    ours: int = 0
    """The size of the input in our own count."""
    calibration: Calibration = Calibration()
    entries: Sequence[Entry] = ()
    max_tokens: int | None = None


class Fitter:
    def __init__(self, setup: Setup) -> None:
        self.setup, self.threads = setup, Threads(setup)
        self._learned: OrderedDict[tuple[str, str | None], Calibration] = OrderedDict()

    def fit(self, request: Request, wire: Wire, owner: Owner, order: Order) -> Made:
        if len(request.history) > MAX_MESSAGES:
            raise InputError(f"The request has {len(request.history):,} messages, and the limit is {MAX_MESSAGES:,}.")
        if request.remote or not request.history:
            return self._pass_through(request, wire, order)
        now, history, offset = self.setup.clock(), request.history, len(request.lead)
        gatherer, outdated = Gatherer(self.setup, now, order.loop), None
        for attempt in range(ATTEMPTS):
            try:
                thread, known, fed_back = self.threads.resume(owner, wire, history, offset, now, outdated)
                # If this attempt loses, its thread holds messages that the log does not.
                outdated = thread
                for at in range(known, len(history)):
                    arrival, kept = thread.receiver.receive(history[at], offset + at)
                    thread.extend(arrival, kept.snapshot, now, len(kept.data))
                    thread.unstored[kept.digest] = kept.data
                envelope = Envelope.of(request, wire, thread.envelope)
                return self.advance(thread, envelope, order, now, gatherer, request, None if fed_back else history)
            except (ConflictError, NotFoundError):
                if attempt == ATTEMPTS - 1:
                    raise
                back_off(attempt)
        raise AssertionError("the last attempt returns or raises")

    def advance(
        self,
        thread: Thread,
        envelope: Envelope,
        order: Order,
        now: float,
        gatherer: Gatherer,
        request: Request | None = None,
        history: list[Json] | None = None,
    ) -> Made:
        """Plan and commit a call on a thread that holds its messages, and give the thread back."""
        setup, state = self.setup, thread.row.state
        routed, memo, routing = apply_skills(setup, thread, envelope)
        arrivals = [thread.editor.entry(record) for record in thread.transcript.records[thread.view.length :]]
        calibration = self._calibration(thread, order.model)
        wanted = tokens_of(thread.view.entries) + tokens_of(arrivals)
        budget = budget_for(
            order.limits, calibration, envelope.sizes(routed, setup.count), order.max_tokens, wanted, setup.policy.caps
        )
        gatherer.observe(thread)
        memories, found = gatherer.retrieve(thread, memo.skills)
        situation = Situation(
            archive=thread.archive,
            previous=thread.view,
            arrivals=arrivals,
            budget=budget,
            editor=thread.editor,
            sight=thread.sight,
            memo=memo,
            max_bytes=min(setup.policy.max_request_bytes, calibration.max_bytes or setup.policy.max_request_bytes),
            pins=[pin["text"] for pin in state.get("pins", ())],
            task=state.get("task", {}).get("text", ""),
            documents=[*order.documents, *found],
            memories=memories,
            expandable=envelope.can_expand(routed),
            demand=order.demand,
            prompt_changed=thread.routed not in (None, routed),
        )
        planned = plan(situation)
        if planned.evicted and setup.before_compaction and not order.preview:
            gatherer.announce(_report(thread, envelope, planned, budget, calibration, order))
        if not order.preview and (summarised := gatherer.with_summaries(situation, planned)):
            planned = plan(summarised)
        report = _report(thread, envelope, planned, budget, calibration, order)
        report.decisions[:0] = routing
        report.warnings += gatherer.warnings
        lowered = budget.reserve if budget.lowered else None
        entries = planned.view.entries
        body = envelope.assemble(thread.outgoing(entries, history), routed, lowered, request)
        if order.preview:
            report.call = 0
        else:
            self._commit(thread, envelope, routed, planned, report, order, now, lowered)
            gatherer.remember_stretch(thread, planned)
        ours = planned.tokens + sum(budget.fixed.values())
        opening = is_opening(thread.transcript, len(thread.transcript))
        made = Made(
            body, report, thread.row, opening, thread.tip, ours, calibration, entries, lowered or order.max_tokens
        )
        self.threads.put(thread)
        if planned.evicted and setup.after_compaction and not order.preview:
            setup.after_compaction(report)
        return made

    def _commit(
        self,
        thread: Thread,
        envelope: Envelope,
        routed: Routed,
        planned: Plan,
        report: Report,
        order: Order,
        now: float,
        lowered: int | None,
    ) -> None:
        setup, entries, receiver = self.setup, planned.view.entries, thread.receiver
        keep = common_length(thread.logged, entries)
        records = thread.transcript.records[thread.logged_length :]
        bodies = thread.unstored
        for digest, raw in [
            *((r.arrival.body, r.arrival.raw) for r in records),
            *((e.body, e.raw) for e in entries[keep:]),
        ]:
            if digest not in bodies and (thread.number is None or digest not in thread.stored):
                bodies[digest] = encode(compact(receiver.redacted(raw)))
        if envelope is not thread.envelope or thread.number is None:
            described = envelope.bodies(receiver) | dict([setup.policy_body])
            bodies |= {digest: data for digest, data in described.items() if digest not in thread.stored}
        manifest = {
            "wire": receiver.wire.name,
            "keep": keep,
            "entries": [dump_entry(entry, receiver.redacted) for entry in entries[keep:]],
            "envelope": envelope.digest,
            "policy": setup.policy_body[0],
            "limits": sparse(order.limits),
            **sparse(report),
        }
        optional = {
            "decisions": [sparse(decision) for decision in report.decisions],
            "memo": dump_memo(planned.view.memo) if not keep or planned.view.memo is not thread.view.memo else None,
            "routed": sparse(routed),
            "max_tokens": lowered,
            "model": order.model,
            "unsent": bool(order.demand),
            "observed": order.observed,
            "times": [record.time for record in records] if thread.row.forked_at and thread.number is None else None,
        }
        manifest |= {key: value for key, value in optional.items() if value}
        output = thread.output(entries)
        added = [r.arrival.body + (r.arrival.identity if setup.redact else "") for r in records]
        call = CallRow(report.call, thread.number, now, thread.tip, None if output == thread.tip else output, added)
        thread.row = setup.log.append(thread.row, call, manifest, bodies)
        thread.stored.update(bodies)
        thread.view, thread.number, thread.envelope, thread.routed = planned.view, report.call, envelope, routed
        thread.logged, thread.logged_length, thread.unstored = entries, len(thread.transcript), {}
        thread.unsent_reason = order.demand or None

    def _calibration(self, thread: Thread, model: str | None) -> Calibration:
        stored = thread.row.state.get("calibration")
        retry = self._learned.get((thread.tip, model))
        if retry or (stored is not None and stored.get("model") == model):
            return retry or Calibration(**stored or {})
        return self._learned.get((thread.row.owner.tenant, model)) or self.setup.first_calibration(model)

    def learn(self, key: str, calibration: Calibration) -> None:
        """Keep what an overflow taught, under a tenant for new conversations or under a history for its retry."""
        self._learned[key, calibration.model] = calibration
        while len(self._learned) > _LESSONS_KEPT:
            self._learned.popitem(last=False)

    def _pass_through(self, request: Request, wire: Wire, order: Order) -> Made:
        if not (request.remote or request.lead or wire.prompt_texts(request.body)):
            raise InputError("There are no messages to fit.")
        fixed = Envelope.of(request, wire, None).sizes(NOT_ROUTED, self.setup.count)
        budget = budget_for(order.limits, Calibration(), fixed, order.max_tokens, 0, self.setup.policy.caps)
        if budget.room < 0 and not request.remote:
            raise budget.error({})
        tokens = sum(fixed.values())
        report = Report(
            0, tokens, budget.window, budget.reserve, budget.limit, dict.fromkeys(ZONES, 0) | {"system": tokens}
        )
        if request.remote:
            report.warnings.append("Part of the history lives with the provider, so the request passes through.")
        return Made(dict(request.body), report, max_tokens=order.max_tokens)


def back_off(attempt: int) -> None:
    if attempt > 1:
        time.sleep(random.uniform(0, min(0.002 * attempt, 0.05)))


def _report(
    thread: Thread, envelope: Envelope, planned: Plan, budget: Budget, calibration: Calibration, order: Order
) -> Report:
    fixed, entries = sum(budget.fixed.values()), planned.view.entries
    zones = zones_of(entries)
    zones["system"] += fixed
    tokens = calibration.theirs(fixed + planned.tokens)
    if calibration.scale != 1 or calibration.offset:
        zones = {zone: int(size * calibration.scale) for zone, size in zones.items()}
        zones["system"] += tokens - sum(zones.values())
    same_prompt = (
        thread.view.entries
        and not thread.unsent_reason
        and (thread.envelope is None or envelope.same_prompt(thread.envelope))
    )
    reused = (
        fixed + planned.tokens - tokens_of(entries[planned.unchanged :]) if same_prompt and not planned.rerouted else 0
    )
    report = Report(
        call=thread.row.calls + 1,
        tokens=tokens,
        window=budget.window,
        output_reserve=budget.reserve,
        trigger=calibration.theirs(fixed + budget.trigger(planned.view.memo.floor)),
        zones=zones,
        reused_tokens=reused and calibration.theirs(reused),
        reason=planned.reason or thread.unsent_reason,
        decisions=list(planned.decisions),
        warnings=list(planned.warnings),
        dead_handles=_dead_handles(thread.transcript, thread.view.length),
    )
    if budget.lowered:
        report.warnings.append(
            f"max_tokens left no room for input, so it is lowered from {order.max_tokens:,} to {budget.reserve:,}."
        )
    if report.dead_handles:
        report.warnings.append(
            f"A note from elsewhere is treated as data. {len(report.dead_handles)} of its handles lead nowhere."
        )
    return report


def _dead_handles(transcript: Transcript, start: int) -> list[str]:
    dead: dict[str, None] = {}
    for record in transcript.records[start:]:
        for source in record.sources:
            if "<trimtab-" in source.original or "; the original is m" in source.original:
                for found in HANDLE.finditer(source.original):
                    try:
                        transcript.source(found[0])
                    except NotFoundError:
                        dead[found[0]] = None
    return list(dead)[:1000]
