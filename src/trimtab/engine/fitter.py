"""The path of one call: resume the branch, gather, plan, and commit, again from the top if the commit loses a race."""

import random
import time
from collections import OrderedDict
from contextlib import nullcontext
from itertools import chain

from trimtab.blocks import ZONES
from trimtab.engine.accounting import report_on
from trimtab.engine.branch import Branch
from trimtab.engine.branch_cache import BranchCache
from trimtab.engine.call import CallSpec, FinishedCall
from trimtab.engine.call_io import CallIO
from trimtab.engine.collecting import without_collecting
from trimtab.engine.committing import commit
from trimtab.engine.config import Config
from trimtab.engine.envelope import Envelope
from trimtab.engine.incoming import Incoming
from trimtab.engine.receiving import Receiver
from trimtab.engine.report import Report
from trimtab.engine.resume import Resumer
from trimtab.engine.routing import NOT_ROUTED, route_call
from trimtab.errors import InputError, NotFoundError
from trimtab.intake.counting import Calibration
from trimtab.messages import Json, Request
from trimtab.store.codec import from_stored
from trimtab.store.log import ConflictError, Owner
from trimtab.window.budget import budget_for
from trimtab.window.draft import Situation
from trimtab.window.planner import plan
from trimtab.window.provider_compaction import mark_unread
from trimtab.wire.base import Wire
from trimtab.wire.caching import cache_has_expired

MAX_MESSAGES = 200_000
"""It bounds the time and memory of one call."""
ATTEMPTS = 60
"""With `back_off`, about a second of losing races for one conversation."""
_LESSONS_KEPT = 4096
"""It bounds memory. A lesson that has left costs one more overflow."""


class Fitter:
    def __init__(self, config: Config) -> None:
        self.config, self.branches = config, BranchCache()
        self._resumer = Resumer(config, self.branches)
        self._learned: OrderedDict[tuple[str, str | None], Calibration] = OrderedDict()

    def fit(self, request: Request, wire: Wire, owner: Owner, spec: CallSpec) -> FinishedCall:
        if len(request.history) > MAX_MESSAGES:
            raise InputError(f"The request has {len(request.history):,} messages, and the limit is {MAX_MESSAGES:,}.")
        if request.remote or not request.history:
            return self._pass_through(request, wire, spec)
        now, history = self.config.clock(), request.history
        incoming = Incoming(owner, Receiver(wire, self.config.redact), history, len(request.lead))
        io, outdated = CallIO(self.config, now, spec.loop), None
        for attempt in range(ATTEMPTS):
            try:
                # An observed request is sent as it is, so the log must not add to it.
                branch, known, whole = self._resumer.resume(incoming, now, outdated, partial=not spec.observed)
                # If this attempt loses, its branch holds messages that the log does not.
                outdated = branch
                branch.extend(incoming, known, now)
                envelope = Envelope.of(request, wire, branch.envelope, branch.routed)
                return self.advance(branch, envelope, spec, now, io, request, history if whole else None)
            except (ConflictError, NotFoundError):
                if attempt == ATTEMPTS - 1:
                    raise
                back_off(attempt)
        raise AssertionError("the last attempt returns or raises")

    def advance(
        self,
        branch: Branch,
        envelope: Envelope,
        spec: CallSpec,
        now: float,
        io: CallIO,
        request: Request | None = None,
        history: list[Json] | None = None,
    ) -> FinishedCall:
        """Plan and commit a call on a branch that holds its messages, and give the branch back."""
        config, state = self.config, branch.row.state
        meaning = config.meaning(io.warnings)
        routing = route_call(config, branch, envelope, spec, meaning)
        # A tool that now comes into view may have been edited in place while it was hidden.
        rechosen = routing.routed.finder and routing.routed != branch.routed
        if request and rechosen and (checked := Envelope.of(request, envelope.wire, envelope)) is not envelope:
            envelope, routing = checked, route_call(config, branch, checked, spec, meaning)
        routed, memo = routing.routed, routing.memo
        previous, arrivals = mark_unread(routing.previous, routing.arrivals, envelope.wire)
        fixed = envelope.sizes(routed, config.count, chain(previous.entries, arrivals))
        calibration = self._calibration(branch, spec.model)
        budget = budget_for(spec.limits, calibration, fixed, spec.max_tokens, config.policy.caps)
        memories, found = io.consult(branch, memo.skills, spec.delegated)
        situation = Situation(
            archive=branch.archive,
            previous=previous,
            arrivals=arrivals,
            budget=budget,
            editor=branch.editor,
            sight=branch.sight,
            memo=memo,
            max_bytes=min(config.policy.max_request_bytes, calibration.max_bytes or config.policy.max_request_bytes),
            pins=[pin["text"] for pin in state.get("pins", ())],
            task=state["task"].get("text", "") if "task" in state else None,
            documents=[*spec.documents, *found],
            memories=memories,
            expandable=envelope.can_expand(routed),
            demand=spec.demand,
            prompt_changed=routing.change_from(branch),
            cache_expired=bool(request and cache_has_expired(request.body, now - branch.row.updated)),
            meaning=meaning,
        )
        # An embedder may wait on the network, and the collector must not wait with it.
        with nullcontext() if meaning else without_collecting():
            planned = plan(situation)
        if planned.evicted and config.before_compaction and not spec.preview:
            io.announce(report_on(branch, envelope, planned, budget, calibration, spec))
        if not spec.preview and (summarised := io.summarising.revised(branch.row.id, situation, planned)):
            planned = plan(summarised)
        report = report_on(branch, envelope, planned, budget, calibration, spec)
        report.decisions[:0] = routing.decisions
        report.warnings += io.warnings
        report.summarizer_tokens = io.summarising.tokens
        report.summarizer_cached_tokens = io.summarising.same_model.cached_tokens
        lowered = report.output_reserve if report.output_reserve < (spec.max_tokens or 0) else None
        entries = planned.view.entries
        body = envelope.assemble(branch.outgoing(entries, history), routed, lowered, request)
        if spec.preview:
            report.call, remember_reply = 0, None
        else:
            commit(config, branch, envelope, routed, planned, report, spec, now, lowered)
            remember_reply = io.remember(report)
            if config.vectors:
                config.vectors.prepare(branch.archive.index.texts(), branch.row)
                if routed.finder:
                    config.vectors.prepare(envelope.tools.catalogue.headlines, branch.row)
        ours = planned.tokens + sum(budget.fixed.values())
        finished = FinishedCall(
            body,
            report,
            branch.row,
            branch.is_opening,
            branch.tip,
            ours,
            calibration,
            entries,
            lowered or spec.max_tokens,
            branch.root,
            None
            if spec.observed
            else io.summarising.same_model.job(branch.row.id, situation, planned, report, envelope.wire, body),
            remember_reply,
        )
        # A preview may have taken in messages that the log will not have.
        if len(branch.transcript) == branch.logged_length:
            self.branches.put(branch)
        if planned.evicted and config.after_compaction and not spec.preview:
            config.after_compaction(report)
        return finished

    def _calibration(self, branch: Branch, model: str | None) -> Calibration:
        stored = branch.row.state.get("calibration")
        retry = self._learned.get((branch.tip, model))
        if retry or (stored is not None and stored.get("model") == model):
            return retry or from_stored(Calibration, stored or {})
        return self._learned.get((branch.row.owner.tenant, model)) or self.config.first_calibration(model)

    def learn(self, key: str, calibration: Calibration) -> None:
        """Keep what an overflow taught, under a tenant for new conversations or under a history for its retry."""
        self._learned[key, calibration.model] = calibration
        while len(self._learned) > _LESSONS_KEPT:
            self._learned.popitem(last=False)

    def _pass_through(self, request: Request, wire: Wire, spec: CallSpec) -> FinishedCall:
        if not (request.remote or request.lead or wire.prompt_texts(request.body)):
            raise InputError("There are no messages to fit.")
        fixed = Envelope.of(request, wire, None).sizes(NOT_ROUTED, self.config.count)
        budget = budget_for(spec.limits, Calibration(), fixed, spec.max_tokens, self.config.policy.caps)
        if budget.room < 0 and not request.remote:
            raise budget.error({})
        tokens = sum(fixed.values())
        report = Report(
            0, tokens, budget.window, budget.reserve, budget.limit, dict.fromkeys(ZONES, 0) | {"system": tokens}
        )
        if request.remote:
            report.warnings.append("Part of the history lives with the provider, so the request passes through.")
        return FinishedCall(dict(request.body), report, max_tokens=spec.max_tokens)


def back_off(attempt: int) -> None:
    """Wait at random for about as long as a few calls take, so that racing callers fall out of step."""
    if attempt > 1:
        time.sleep(random.uniform(0, min(0.002 * attempt, 0.05)))
