"""A request that is ready to send, and the recording of its reply."""

import logging
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from trimtab.engine.calibrating import after_overflow, after_usage
from trimtab.engine.call import FinishedCall
from trimtab.engine.fitter import Fitter
from trimtab.engine.incoming import LOOKED_PAST
from trimtab.engine.reference import Reference
from trimtab.engine.report import Report
from trimtab.errors import NotFoundError
from trimtab.intake.counting import Calibration
from trimtab.messages import Json, Outcome
from trimtab.store.codec import from_stored, to_stored
from trimtab.store.log import ConversationRow
from trimtab.store.manifest import LoggedOutcome
from trimtab.store.relatives import is_lone
from trimtab.wire.base import Wire
from trimtab.wire.outcome import read_outcome

logger = logging.getLogger("trimtab")
_REPLY_CHARS = 20_000
"""Enough to inspect a reply. The whole of it comes back in the next history."""


class Exposure(NamedTuple):
    """How far what comes of a call might reach another caller."""

    tip: str = ""
    """The hash of its history, if another caller may send the same."""
    holds_private: bool = False


class FittedRequest:
    """All of `Fitted` that does not depend on `Conversation`."""

    def __init__(self, fitter: Fitter, wire: Wire, finished: FinishedCall) -> None:
        self._fitter, self._wire, self._finished = fitter, wire, finished
        self.request: Json = finished.body
        """The whole body."""
        self.report: Report = finished.report
        self.tokens = finished.report.tokens
        self.max_tokens = finished.max_tokens
        """The request's own, unless that had to be lowered."""
        self.summary_job = finished.summary_job
        """For the ways in that hold a client, with `summarizer="same"`."""

    @property
    def messages(self) -> list[Any]:
        return self._wire.messages_of(self.request)

    @property
    def tools(self) -> Any:
        return self.request.get("tools")

    def _reference(self) -> Reference:
        finished = self._finished
        if finished.row is None:
            raise NotFoundError("This request passed through, so it belongs to no conversation.")
        return Reference(
            self._fitter, finished.row.id, finished.row.owner, finished.row.calls, finished.opening, finished.root
        )

    def record(self, response: Any, *, status: int | None = None, latency_ms: float | None = None) -> Outcome:
        """Log a reply, a usage object or an error. Usage corrects the count; after an overflow, fit again."""
        outcome = response if isinstance(response, Outcome) else read_outcome(response, status)
        outcome = outcome if latency_ms is None else replace(outcome, latency_ms=latency_ms)
        finished, config = self._finished, self._fitter.config
        if finished.row is None or not finished.report.call:
            return outcome
        learned, warning = self._learn(finished.row, outcome)
        if warning:
            self.report.warnings.append(warning)
            logger.warning(warning)
        reply = config.redact(outcome.reply) if config.redact else outcome.reply
        stored = LoggedOutcome.of(outcome, reply[:_REPLY_CHARS], warning)
        is_logged = config.log.set_outcome(finished.row.id, finished.report.call, finished.tip, stored)
        # A reply that calls tools comes back in the next history.
        if is_logged and reply and not outcome.has_calls and finished.remember_reply:
            finished.remember_reply(reply)
        if learned != finished.calibration:
            with suppress(NotFoundError):
                self._reference().update(lambda state: {**state, "calibration": to_stored(learned)}, create=False)
        return outcome

    def teaches(self, outcome: Outcome) -> bool:
        """Whether recording this outcome may change the next fit. It does not touch the store."""
        if self._finished.row is None:
            return False
        return bool(outcome.overflow) or self._after_usage(outcome)[0] != self._finished.calibration

    def exposure(self) -> Exposure:
        if (reference := self._reference()).owner.session:
            return Exposure()
        with reference.borrowed() as branch:
            links = [record.link for record in branch.transcript.records[-LOOKED_PAST:]]
            holds_private, tip = branch.holds_private, self._finished.tip
        earlier = links[: links.index(tip)] if tip in links else []
        return Exposure() if is_lone(self._fitter.config.log.database, earlier) else Exposure(tip, holds_private)

    def _after_usage(self, outcome: Outcome) -> tuple[Calibration, str | None]:
        finished = self._finished
        guessed = sum(entry.message.opaque_tokens for entry in finished.entries)
        return after_usage(finished.calibration, finished.ours, guessed, self.report.window, self.request, outcome)

    def _learn(self, row: ConversationRow, outcome: Outcome) -> tuple[Calibration, str | None]:
        """The calibration that the conversation should keep, and a warning."""
        finished, known = self._finished, self._finished.calibration
        if outcome.overflow:
            if self._was_observed(row):
                return known, None
            media = sum(entry.message.media_bytes for entry in finished.entries)
            learned, retry = after_overflow(known, finished.ours, media, self.max_tokens, outcome.overflow)
            self._fitter.learn(finished.tip, retry)
            self._fitter.learn(row.owner.tenant, replace(learned, ceiling=None))
            return learned, None
        learned, warning = self._after_usage(outcome)
        if learned == known or self._was_observed(row):
            return known, warning
        # A ceiling that only made one retry smaller is not kept.
        lasting = learned.ceiling == from_stored(Calibration, row.state.get("calibration", {})).ceiling
        return learned if lasting else replace(learned, ceiling=None), warning

    def _was_observed(self, row: ConversationRow) -> bool:
        """If so the provider saw another request than this, and its figures teach nothing about this one."""
        return any(m.observed for m in self._fitter.config.log.manifests(row.id, [self.report.call]).values())

    def __repr__(self) -> str:
        return f"Fitted(call={self.report.call}, messages={len(self.messages)}, tokens={self.tokens})"
