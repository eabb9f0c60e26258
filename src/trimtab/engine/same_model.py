"""Summaries by the agent's own model: written between calls, and taken in at the next compaction."""

import asyncio
import contextvars
import inspect
import logging
import threading
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace

from trimtab.blocks import Block
from trimtab.engine.config import Config
from trimtab.engine.report import Report
from trimtab.errors import ModelError
from trimtab.history.grounding import grounded
from trimtab.history.transcript import Record
from trimtab.jsonio import compact, mend, plain
from trimtab.llm import prompts
from trimtab.llm.replies import JunkReplyError, handover_in, trimmed
from trimtab.llm.running import wait_for
from trimtab.messages import Json
from trimtab.store import summaries
from trimtab.store.summaries import SummaryRow
from trimtab.text.redaction import safe_text
from trimtab.text.secrets import mask_secrets
from trimtab.text.terms import term_set
from trimtab.window import segments
from trimtab.window.draft import Draft, Situation
from trimtab.window.planner import Plan
from trimtab.window.sections import SUMMARY
from trimtab.window.view import Entry
from trimtab.wire.aside import Answer
from trimtab.wire.base import Wire

Ask = Callable[[], Answer | Awaitable[Answer]]
logger = logging.getLogger("trimtab")

THREAD_NAME = "trimtab-summary"
PATIENCE_SECONDS = 300
"""A summary that takes longer is given up, and another worker may write it."""
_LONGEST_ASKED = 4000
"""Tokens. Every model may write this many, and more would seldom be ready in time."""
_SHORTEST_ASKED = 100
_LEAST_SHARED = 0.25
"""Of a summary's words. A good one shares three quarters or more with the conversation."""
_SAFE_SHARE = 0.9  # Of the window that is left, since the provider may count more than we do.


@dataclass(frozen=True)
class SummaryJob:
    """A summary that is due. Whoever holds the client adds `question` to the request, once that has been answered."""

    question: str
    max_tokens: int | None
    """Set where the request has a limit, to one that suits the answer."""
    _config: Config
    _row: SummaryRow
    _records: Sequence[Record]
    _size: int
    _input_tokens: int
    _prompt: list[object]
    _memories: str

    def start(self, ask: Ask, loop: asyncio.AbstractEventLoop | None = None) -> None:
        """Returns at once. `loop` is where an async `ask` must run."""
        # An empty context carries none of the agent's streaming callbacks.
        run = contextvars.Context().run
        threading.Thread(target=run, args=(self._run, ask, loop), name=THREAD_NAME, daemon=True).start()

    def _run(self, ask: Ask, loop: asyncio.AbstractEventLoop | None) -> None:
        database, row = self._config.log.database, self._row._replace(started=self._config.clock())
        try:
            if summaries.claim(database, row, row.started - PATIENCE_SECONDS):
                summaries.finish(database, self._written(row, ask, loop))
        except Exception as error:
            logger.warning("A summary was not stored: %s.", type(error).__name__)

    def _written(self, row: SummaryRow, ask: Ask, loop: asyncio.AbstractEventLoop | None) -> SummaryRow:
        try:
            answer = ask()
            if inspect.isawaitable(answer):
                answer = wait_for(answer, time.monotonic() + PATIENCE_SECONDS, loop)
        except Exception as error:  # Its text may quote a credential.
            return _failed(row, f"The call raised {type(error).__name__}.")
        outcome = answer.outcome
        sent = outcome.input_tokens or (0 if outcome.error else self._input_tokens)
        tokens = sent + (outcome.output_tokens or self._config.count(mend(outcome.reply)))
        row = row._replace(tokens=tokens, cached_tokens=min(outcome.cached_tokens or 0, sent))
        try:
            text, warning = grounded(self._text_of(answer), self._records, compact(self._prompt), self._memories)
        except ModelError as error:
            return _failed(row, str(error))
        return row._replace(text=mask_secrets(safe_text(text, self._config.redact)), warning=warning)

    def _text_of(self, answer: Answer) -> str:
        if answer.outcome.error:
            raise ModelError(f"The model answered {answer.outcome.error}.")
        if answer.calls_a_tool:
            raise JunkReplyError("it is a tool call")
        text = handover_in(mend(answer.outcome.reply).replace("\0", ""), answer.outcome.truncated)
        # Idle talk has no figure to check, and would take the ledger's room.
        own = term_set(text) - term_set(self.question)
        said = term_set("\n".join(source.text for record in self._records for source in record.sources))
        if len(own & said) <= len(own) * _LEAST_SHARED:
            raise JunkReplyError("it is not about the conversation")
        return trimmed(text, self._size, self._config.count)


class SameModel:
    """One call's part. It reads the store only when a compaction is near, and never waits for the model."""

    def __init__(self, config: Config, now: float, warnings: list[str]) -> None:
        self._config, self._now, self._warnings = config, now, warnings
        self._is_due = False
        self.tokens = self.cached_tokens = 0
        """Of the summaries that this call is the first to find finished."""

    def revised(self, conversation: str, situation: Situation, plan: Plan) -> Situation | None:
        """The situation with the newest summary, if this plan compacts and there is one, or marked as summed up."""
        floor, records = situation.memo.floor, situation.archive.transcript.records
        self._is_due = False
        if not plan.evicted and not situation.budget.is_near_trigger(plan.tokens, floor):
            return None
        shown = segments.opening_summary(situation.memo.segments)
        rows = summaries.since(self._config.log.database, conversation, shown.last if shown else 0)
        for row in rows:
            self._report(row)
        if not plan.evicted:
            self._is_due = not any(self._stands_in_the_way(row, _cycle(situation)) for row in rows)
            # Logged with this call, before any summary exists, so that every worker knows the branch to be private.
            is_first = self._is_due and situation.memo.summarised_at is None
            return replace(situation, memo=replace(situation.memo, summarised_at=self._now)) if is_first else None
        ready = [row for row in rows if row.text and row.last < len(records) and records[row.last].link == row.tip]
        newest = max(ready, key=lambda row: row.last, default=None)
        if newest is None or (shown and newest.last <= shown.last):
            return None
        return replace(situation, summary=segments.written(situation.archive, newest.last, newest.text or ""))

    def job(
        self, conversation: str, situation: Situation, plan: Plan, report: Report, wire: Wire, body: Json
    ) -> SummaryJob | None:
        """The summary to write after this call, if one is due and the window has room for it."""
        if not self._is_due:
            return None
        size, chinese, request = SUMMARY.room(situation.budget.trigger()), Draft(situation).chinese, wire.parse(body)
        input_tokens = report.tokens + self._config.count(prompts.question(size, chinese))
        room = int((report.window - input_tokens) * _SAFE_SHARE)
        if (asked := min(size, _LONGEST_ASKED, room)) < _SHORTEST_ASKED:
            return None
        records = list(situation.archive.transcript.records)
        memories = [block.text for entry in plan.view.entries for block in _remembered(entry)]
        return SummaryJob(
            prompts.question(asked, chinese),
            request.max_tokens and min(max(request.max_tokens, asked), room),
            self._config,
            SummaryRow(conversation, _cycle(situation), records[-1].seq, records[-1].link, self._now),
            records,
            size,
            input_tokens,
            plain([wire.prompt_texts(body), request.lead, request.tools, list(situation.pins), situation.task]),
            "\n".join(memories),
        )

    def _stands_in_the_way(self, row: SummaryRow, cycle: str) -> bool:
        age = self._now - row.started
        if row.cycle == cycle:
            return row.text is not None or age <= PATIENCE_SECONDS
        return age < self._config.policy.summaries.min_interval

    def _report(self, row: SummaryRow) -> None:
        if row.text is not None and not row.reported and summaries.mark_reported(self._config.log.database, row):
            self.tokens += row.tokens
            self.cached_tokens += row.cached_tokens
            self._warnings += filter(None, [row.warning])


def _remembered(entry: Entry) -> list[Block]:
    return [block for insert in entry.inserts if insert.fence in ("profile", "memory") for block in insert.blocks]


def _cycle(situation: Situation) -> str:
    return situation.archive.transcript[max(situation.memo.compacted_at - 1, 0)].link


def _failed(row: SummaryRow, reason: str) -> SummaryRow:
    warning = f"The extractive form stands in for the summariser: {reason}"
    logger.warning(warning)
    return row._replace(text="", warning=warning)
