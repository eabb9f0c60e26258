"""The result of a fit."""

import logging
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from trimtab.engine.calibrating import after_overflow, after_usage
from trimtab.engine.fitter import Fitter
from trimtab.engine.order import Made
from trimtab.engine.reference import Reference
from trimtab.engine.report import Report
from trimtab.errors import NotFoundError
from trimtab.intake.counting import Calibration
from trimtab.messages import Json, Outcome
from trimtab.store.codec import from_stored, to_stored
from trimtab.store.log import ConversationRow
from trimtab.store.manifest import LoggedOutcome
from trimtab.wire.base import Wire
from trimtab.wire.outcome import read_outcome

if TYPE_CHECKING:
    from trimtab.engine.conversation import Conversation

logger = logging.getLogger("trimtab")
_REPLY_CHARS = 20_000


class Fitted:
    """A request that is ready to send."""

    def __init__(self, fitter: Fitter, wire: Wire, made: Made) -> None:
        self._fitter, self._wire, self._made = fitter, wire, made
        self.request: Json = made.body
        """The whole body."""
        self.report: Report = made.report
        self.tokens = made.report.tokens
        self.max_tokens = made.max_tokens
        """The request's own, unless that had to be lowered."""

    @property
    def messages(self) -> list[Any]:
        return self._wire.messages_of(self.request)

    @property
    def tools(self) -> Any:
        return self.request.get("tools")

    @property
    def conversation(self) -> "Conversation":
        from trimtab.engine.conversation import Conversation

        return Conversation(self._reference())

    def _reference(self) -> Reference:
        made = self._made
        if made.row is None:
            raise NotFoundError("This request passed through, so it belongs to no conversation.")
        return Reference(self._fitter, made.row.id, made.row.owner, made.row.calls, made.opening, made.root)

    def record(self, response: Any, *, status: int | None = None, latency_ms: float | None = None) -> Outcome:
        """Log a reply, a usage object or an error. Usage corrects the count; after an overflow, fit again."""
        outcome = response if isinstance(response, Outcome) else read_outcome(response, status)
        outcome = outcome if latency_ms is None else replace(outcome, latency_ms=latency_ms)
        made, setup = self._made, self._fitter.setup
        if made.row is None or not made.report.call:
            return outcome
        learned, warning = self._learn(made.row, outcome)
        if warning:
            self.report.warnings.append(warning)
            logger.warning(warning)
        reply = setup.redact(outcome.reply) if setup.redact else outcome.reply
        stored = LoggedOutcome.of(outcome, reply[:_REPLY_CHARS], warning)
        setup.log.set_outcome(made.row.id, made.report.call, made.tip, stored)
        if learned != made.calibration:
            with suppress(NotFoundError):
                self._reference().update(lambda state: {**state, "calibration": to_stored(learned)}, create=False)
        return outcome

    def teaches(self, outcome: Outcome) -> bool:
        """Whether recording this outcome may change the next fit. It does not touch the store."""
        return bool(outcome.overflow) or self._after_usage(outcome)[0] != self._made.calibration

    def _after_usage(self, outcome: Outcome) -> tuple[Calibration, str | None]:
        made = self._made
        guessed = sum(entry.message.opaque_tokens for entry in made.entries)
        return after_usage(made.calibration, made.ours, guessed, self.report.window, self.request, outcome)

    def _learn(self, row: ConversationRow, outcome: Outcome) -> tuple[Calibration, str | None]:
        """The calibration that the conversation should keep, and a warning."""
        made, known = self._made, self._made.calibration
        if outcome.overflow:
            if self._was_observed(row):
                return known, None
            media = sum(entry.message.media_bytes for entry in made.entries)
            learned, retry = after_overflow(known, made.ours, media, self.max_tokens, outcome.overflow)
            self._fitter.learn(made.tip, retry)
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
        return any(m.observed for m in self._fitter.setup.log.manifests(row.id, [self.report.call]).values())

    def __repr__(self) -> str:
        return f"Fitted(call={self.report.call}, messages={len(self.messages)}, tokens={self.tokens})"
