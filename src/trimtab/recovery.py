"""One call to a provider, as `wrap` and the server both make it: fit, fail open, record, and retry once.

Nothing here touches the network. A way in sends what an `Exchange` gives it, and tells it what came back.
"""

import asyncio
import logging
import threading
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any, TypeVar

from trimtab.context import CallOptions, Context
from trimtab.engine.conversation import Fitted
from trimtab.engine.workers import Workers
from trimtab.errors import BudgetError, ConfigError, InputError, TrimtabError
from trimtab.jsonio import MAX_DEPTH, compact, plain
from trimtab.messages import Json, Outcome, Patch
from trimtab.wire import wire_named
from trimtab.wire.aside import Answer, with_question
from trimtab.wire.outcome import read_outcome
from trimtab.wire.stream import StreamReader
from trimtab.wire.thinking import THINKING_UNBOUND

T = TypeVar("T")
Ask = Callable[[Json], Answer | Awaitable[Answer]]
logger = logging.getLogger("trimtab")

# A smaller request hardly ever overflows, so its stream is passed on at once.
_SMALLEST_HELD_TOKENS = 1000
# A preamble echoes the request's instructions and tools, and no more.
_MOST_HELD_BYTES = 1 << 20


class Recovery:
    """What all the calls of one client or server share."""

    def __init__(
        self, context: Context, *, observe: bool = False, on_error: str = "pass", serve_tools: bool = False
    ) -> None:
        if on_error not in ("pass", "raise"):
            raise ConfigError(f'on_error is "pass" or "raise", not {on_error!r}.')
        self.context, self.observe, self.on_error = context, observe, on_error
        context.attach_client()
        self.serve_tools = (serve_tools or context.policy.tools_on_demand) and not observe
        self.for_agent = False
        """The client is a coding agent. It takes a reply's usage for the size of its context, and a request of its
        without tools is for a title or a summary, or goes to a model that takes none."""
        self.counts: Counter[str] = Counter()
        self._workers = Workers("trimtab-call")
        self._lock = threading.RLock()

    def count(self, **amounts: int | None) -> None:
        with self._lock:
            for name, amount in amounts.items():
                self.counts[name] += amount or 0

    def log_failure(self, consequence: str, error: Exception) -> None:
        self.count(failures=1)
        logger.error("%s: %s", consequence, error, exc_info=None if isinstance(error, TrimtabError) else error)

    def off_loop(self, work: Callable[..., T], *arguments: Any) -> "asyncio.Future[T]":
        return self._workers.run(work, *arguments)


class Exchange:
    """`begin`, `answered`, `store`, `opened` and `ended` block. Each body that they return is the next to send."""

    def __init__(
        self,
        recovery: Recovery,
        body: Json,
        options: CallOptions,
        loop: asyncio.AbstractEventLoop | None = None,
        *,
        must_fit: bool = False,
    ) -> None:
        """`loop` is where an async summariser must run. `must_fit` is for a request that may never pass through."""
        self._recovery, self._loop, self._must_fit, self.body = recovery, loop, must_fit, body
        self._options: CallOptions = {**options, "observe": recovery.observe}
        self._wire = options.get("wire", "chat")
        self.fitted: Fitted | None = None
        self.outcome: Outcome | None = None
        """That of the latest attempt, once it is over."""
        self.retried = False
        self._ask: tuple[Ask, asyncio.AbstractEventLoop | None] | None = None
        self._ending = threading.Lock()
        self._send(body)

    def summarise_through(self, ask: Ask, loop: asyncio.AbstractEventLoop | None = None) -> None:
        """Say how to send one more body to the same model, unseen by the caller. An async `ask` runs on `loop`."""
        self._ask = ask, loop

    def begin(self) -> Json:
        """The body to send first. It is the caller's own object if nothing in it changes."""
        recovery = self._recovery
        recovery.count(calls=1)
        try:
            self.fitted = self._fit()
        except Exception as error:
            if self._must_fit or not self._may_pass(error):
                recovery.count(refusals=1)
                raise
            self._recovery.log_failure("The request passes through unfitted", error)
            return self._send(self.body)
        changed = self.fitted.request != self.body
        if changed and recovery.observe:
            report = self.fitted.report
            logger.info("Call %d would have been %d tokens: %s.", report.call, report.tokens, report.reason or "edited")
        recovery.count(changed=changed)
        return self._send(self.fitted.request if changed and not recovery.observe else self.body)

    def answered(self, reply: Any, status: int | None = None) -> Json | None:
        """Record a whole reply or an exception. A body comes back if the call deserves a second attempt."""
        outcome = reply if isinstance(reply, Outcome) else read_outcome(reply, status)
        self._record(outcome)
        is_refused = status == 400 and isinstance(reply, bytes) and not outcome.overflow
        if is_refused and self._options.get("served") and THINKING_UNBOUND.search(reply):
            return self._retry(self._unsigned)
        if is_refused and self._sent is not self.body:
            return self._retry(lambda: wire_named(self._wire).repaired(self._sent, reply))
        return self._retry(self._smaller) if outcome.overflow else None

    def accepted(self, outcome: Outcome) -> bool:
        """Take a reply without blocking, unless the next call depends on it. If true, call `store` once it is sent."""
        if self.fitted and self.fitted.teaches(outcome):
            return False
        self._note(outcome)
        return True

    def store(self) -> None:
        if self.fitted:
            try:
                self.fitted.record(self.outcome)
            except Exception as error:  # The reply has been paid for, so the caller gets it whatever `on_error` says.
                self._recovery.log_failure("The reply was not recorded", error)
            try:
                self._start_summary(self.fitted)
            except Exception as error:
                self._recovery.log_failure("No summary was started", error)

    def _start_summary(self, fitted: Fitted) -> None:
        """Once the reply has come, the provider has the request in its cache."""
        job, outcome = fitted.summary_job, self.outcome
        if job and self._ask and outcome and not (outcome.error or outcome.overflow):
            ask, loop = self._ask
            # A copy, since the caller may change its messages as soon as it has the reply.
            body = with_question(wire_named(self._wire), plain(self._sent), job.question, job.max_tokens)
            job.start(lambda: ask(body), loop)

    def hold(self, chunk: bytes) -> None:
        """While `holding`, the stream has said nothing, and may yet turn out to be an overflow under status 200."""
        self.held += chunk
        self._opening.feed_for_text(chunk)
        self.holding = bool(chunk) and not self._opening.begun and len(self.held) < _MOST_HELD_BYTES

    def opened(self) -> Json | None:
        """Judge what is held. Unless a body comes back, pass that on, and `watch` the rest."""
        self._reader.feed_bytes(bytes(self.held))
        outcome = self._opening.outcome()
        if not outcome.overflow or outcome.reply:
            return None
        self._record(outcome)
        return self._retry(self._smaller)

    def watch(self, chunk: bytes) -> None:
        self._reader.feed_bytes(chunk)

    def ended(self) -> None:
        """The stream is over, or was closed."""
        if self._ending.acquire(blocking=False) and self.outcome is None:
            self._record(self._reader.outcome())

    def _send(self, body: Json) -> Json:
        self._sent, self._started, self.outcome = body, time.perf_counter(), None
        self._opening, self._reader, self.held = StreamReader(), StreamReader(), bytearray()
        self.holding = self._may_retry and bool(self.fitted and self.fitted.tokens >= _SMALLEST_HELD_TOKENS)
        return body

    @property
    def _may_retry(self) -> bool:
        return bool(self.fitted and self.fitted.report.call) and not self.retried and not self._recovery.observe

    def _fit(self) -> Fitted:
        context = self._recovery.context
        if self._loop:
            fitting = context.afit_request(self.body, **self._options)
            fitted = asyncio.run_coroutine_threadsafe(fitting, self._loop).result()
        else:
            fitted = context.fit_request(self.body, **self._options)
        self._recovery.count(compactions=fitted.report.compacted, fitted_tokens=fitted.tokens)
        return fitted

    def _retry(self, make: Callable[[], Json | None]) -> Json | None:
        try:
            body = make() if self._may_retry else None
        except BudgetError as error:
            logger.warning("The provider's refusal stands. %s", error)
            return None
        except Exception as error:
            self._recovery.log_failure("The provider's refusal stands", error)
            return None
        if body is None:
            return None
        self.retried = True
        self._recovery.count(retries=1)
        return self._send(body)

    def _unsigned(self) -> Json:
        """The client's thinking is void where the hidden steps before it were erased or withheld."""
        wire = wire_named(self._wire)
        patched = (wire.patch(raw, Patch(drop_reasoning=True)) for raw in plain(wire.messages_of(self._sent)))
        return wire.build(self._sent, list(filter(None, patched)))

    def _smaller(self) -> Json | None:
        assert self.fitted
        fitted = self._fit()
        before = len(compact(self._sent)), self.fitted.max_tokens or 0
        if (len(compact(fitted.request)), fitted.max_tokens or 0) >= before:
            return None
        self.fitted = fitted
        return fitted.request

    def _record(self, outcome: Outcome) -> None:
        self._note(outcome)
        self.store()

    def _note(self, outcome: Outcome) -> None:
        self.outcome = replace(outcome, latency_ms=round((time.perf_counter() - self._started) * 1000, 1))
        self._recovery.count(
            input_tokens=outcome.input_tokens,
            cached_tokens=outcome.cached_tokens,
            output_tokens=outcome.output_tokens,
            overflows=bool(outcome.overflow),
            provider_errors=bool(outcome.error),
        )

    def _may_pass(self, error: Exception) -> bool:
        recovery = self._recovery
        if _too_deep(self.body):
            raise InputError(f"The request is nested more than {MAX_DEPTH} levels deep.") from None
        if isinstance(error, BudgetError | ConfigError):
            return recovery.observe
        return recovery.on_error == "pass" and (recovery.observe or self._fits_as_it_is())

    def _fits_as_it_is(self) -> bool:
        """What cannot be read is for the provider to judge."""
        try:
            return self._recovery.context.has_room_for(self.body, wire=self._wire, window=self._options.get("window"))
        except Exception:
            return True


def _too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        children = (held.values() if isinstance(held, dict) else held for held in level)
        level = [child for some in children for child in some if isinstance(child, dict | list)]
    return bool(level)
