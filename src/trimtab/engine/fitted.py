"""The result of a fit."""

import logging
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from trimtab.engine.calibrating import after_overflow, after_usage
from trimtab.engine.fitter import Fitter, Made
from trimtab.engine.handle import Handle
from trimtab.engine.manifest import sparse
from trimtab.engine.report import Report
from trimtab.errors import NotFoundError
from trimtab.messages import Json, Outcome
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

        return Conversation(self._handle())

    def _handle(self) -> Handle:
        made = self._made
        if made.row is None:
            raise NotFoundError("This request passed through, so it belongs to no conversation.")
        return Handle(self._fitter, made.row.id, made.row.owner, made.row.calls, made.opening)

    def record(self, response: Any, *, status: int | None = None, latency_ms: float | None = None) -> Outcome:
        """Log a reply, a usage object or an error. Usage corrects the count; after an overflow, fit again."""
        outcome = response if isinstance(response, Outcome) else read_outcome(response, status)
        outcome = outcome if latency_ms is None else replace(outcome, latency_ms=latency_ms)
        made, setup = self._made, self._fitter.setup
        if made.row is None or not made.report.call:
            return outcome
        messages = [entry.message for entry in made.entries]
        warning = None
        if outcome.overflow:
            media = sum(message.media_bytes for message in messages)
            learned, retry = after_overflow(made.calibration, made.ours, media, outcome.overflow)
            self._fitter.learn(made.tip, retry)
            self._fitter.learn(made.row.owner.tenant, replace(learned, ceiling=None))
        else:
            guessed = sum(message.opaque_tokens for message in messages)
            learned, warning = after_usage(made.calibration, made.ours, guessed, made.report.window, outcome)
        if warning:
            self.report.warnings.append(warning)
            logger.warning(warning)
        reply = outcome.reply[:_REPLY_CHARS]
        stored = sparse(replace(outcome, reply=setup.redact(outcome.reply)[:_REPLY_CHARS] if setup.redact else reply))
        stored |= {"overflow": sparse(outcome.overflow)} if outcome.overflow else {}
        setup.log.set_outcome(made.row.id, made.report.call, stored | ({"warning": warning} if warning else {}))
        if made.report.call and learned != made.calibration:
            if (
                not outcome.overflow
                and learned.ceiling
                and learned.ceiling != made.row.state.get("calibration", {}).get("ceiling")
            ):
                learned = replace(learned, ceiling=None)
            with suppress(NotFoundError):
                self._handle().update(lambda state: {**state, "calibration": sparse(learned)}, create=False)
        return outcome

    def __repr__(self) -> str:
        return f"Fitted(call={self.report.call}, messages={len(self.messages)}, tokens={self.tokens})"
