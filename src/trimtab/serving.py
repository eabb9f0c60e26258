"""Answering Trimtab's own tools and calling the model again, so that a client gets one ordinary reply.

Nothing here touches the network. A way in drives each `exchange` as usual, and passes what comes back through here.
"""

import asyncio
from contextlib import suppress
from typing import Any

from trimtab.context import CallOptions
from trimtab.engine.agent_tools import TOOL_NAMES, recall_tools
from trimtab.engine.conversation import Fitted
from trimtab.engine.hidden_steps import ClientHistory
from trimtab.errors import InputError
from trimtab.jsonio import parse_or_none, to_bytes
from trimtab.messages import Call, Json
from trimtab.recovery import Exchange, Recovery
from trimtab.wire import wire_named
from trimtab.wire.base import Wire, field
from trimtab.wire.http import error_body
from trimtab.wire.splicing import SPLICES
from trimtab.wire.splicing.stream import SplicedStream

MAX_STEPS = 8
"""For one reply. It is room for a search and a long original's pages, and bounds the bill of a model that loops."""
_ENOUGH = f"Error: these tools answer {MAX_STEPS} times for one reply. Go on with what you have."
_UNAVAILABLE = "Error: this tool is not available just now. Go on without it."


def answer(fitted: Fitted | None, name: str, arguments: Any, step: int = 1) -> str:
    """The result of a call to one of our tools, made in this step towards a reply."""
    if step > MAX_STEPS:
        return _ENOUGH
    return fitted.conversation.dispatch(name, arguments) if fitted else _UNAVAILABLE


def is_served(recovery: Recovery, body: Json, wire_name: str) -> bool:
    """What cannot be read passes through, as does a history that the provider holds unless we may have added to it."""
    if recovery.serve_tools and (splice := SPLICES[wire_name]).can_serve(body):
        with suppress(InputError):
            request = (wire := wire_named(wire_name)).parse(body)
            if recovery.for_agent and not (request.tools or any(wire.read(raw).defines for raw in request.lead)):
                return False
            if request.remote:
                return isinstance(body.get(splice.previous_key), str)
            return bool(request.history) and all(isinstance(tool, dict) for tool in request.tools or ())
    return False


class Serving:
    """One request of a client, and the calls to the model that it takes. All but `feed` and `failed` block."""

    def __init__(
        self,
        recovery: Recovery,
        body: Json,
        options: CallOptions,
        loop: asyncio.AbstractEventLoop | None = None,
        *,
        must_fit: bool = False,
        from_log: bool = False,
    ) -> None:
        """`from_log` is for a history that is read from the log, and so has its steps in it."""
        self._recovery, self._loop, self._must_fit = recovery, loop, must_fit
        self._options, self._from_log = options, from_log
        self._wire = wire = wire_named(options.get("wire", "chat"))
        request = wire.parse(body)
        self._splice = SPLICES[wire.name](body, () if request.remote else TOOL_NAMES)
        self._splice.sums_usage = not recovery.for_agent
        self._stream = SplicedStream(self._splice)
        self._body = body if request.remote else {**body, "tools": _with_our_tools(wire, request.tools or [])}
        self._messages, self._steps = request.lead + request.history, list[Json]()
        self._history: ClientHistory | None = None
        try:
            self._history = recovery.context.client_history(request, options)
            if request.remote:
                real, answers = self._history.linked(body[key := self._splice.previous_key])
                self._body, self._messages = {**body, key: real}, answers + self._messages
            elif not from_log:
                self._messages = request.lead + self._history.restored()
        except InputError:
            pass  # The fit reports it.
        except Exception as error:
            if recovery.on_error == "raise":
                raise
            recovery.log_failure("Hidden steps were not put back", error)
        self.is_over = False
        self.exchange = self._first = self._exchange()
        """The call to make next, or the last one."""

    def answered(self, content: bytes) -> bytes:
        """Take a whole reply that had status 200. If that makes it over, the result is the body for the client."""
        return to_bytes(self._splice.joined()) if self._took(parse_or_none(content)) and self.is_over else content

    def feed(self, chunk: bytes) -> bytes:
        """What the client gets of a stream's chunk."""
        return self._stream.feed(chunk)

    def ended(self) -> bytes:
        """The stream is over. If this is too, the result is the last that the client gets."""
        left = self._stream.end()
        if not self._took(self._splice.streamed()):
            return left + self._stream.closing([])
        return left + self._stream.closing(self._splice.closing()) if self.is_over else left

    def failed(self, content: bytes) -> bytes:
        """The event for a refusal that comes after the client's stream has begun."""
        error = field(parse_or_none(content), "error")
        if not isinstance(error, dict):
            error = error_body("The provider gave no stream after a hidden step.", 502)["error"]
        return self._stream.closing([self._splice.failure(error)], is_whole=False)

    @property
    def has_steps(self) -> bool:
        return bool(self._steps)

    @property
    def texts(self) -> list[str]:
        """What each reply said."""
        said = (self._splice.messages(reply) for reply in self._splice.replies)
        return ["".join(self._wire.read(message).text for message in messages) for messages in said]

    def _exchange(self) -> Exchange:
        body = self._wire.build(self._body, self._messages + self._steps)
        if len(self._splice.replies) > MAX_STEPS:
            body = self._wire.forbidding_tools(body)
        options: CallOptions = {**self._options, "served": len(self._splice.replies) + 1}
        return Exchange(self._recovery, body, options, self._loop, must_fit=self._must_fit)

    def _took(self, reply: Any) -> bool:
        """Answer our calls, and either prepare the next exchange or finish. False for what is no reply."""
        self.is_over, outcome = True, self.exchange.outcome
        try:
            if not isinstance(reply, dict) or reply.get("error") or not self._is_reply(reply):
                return False
            said = self._splice.messages(reply)
            calls = [call for message in said for call in self._wire.read(message).calls]
        except (InputError, LookupError, TypeError, AttributeError):
            return False
        self._splice.replies.append(reply)
        ours = [call for call in calls if call.name in self._splice.hidden]
        answers = [one for call in ours for one in self._wire.answers([call], said, self._answer(call))]
        step = said + self._splice.together(answers)
        may_go_on = len(self._splice.replies) <= MAX_STEPS + 1 and not (outcome and outcome.truncated)
        if ours and len(ours) == len(calls) and may_go_on:
            self._steps += self._history.safe(step) if self._history else step
            self.is_over, self.exchange = False, self._exchange()
        elif (ours or self._steps) and not self._from_log:
            self._keep(step, answers)
        return True

    def _is_reply(self, reply: Json) -> bool:
        return self._wire.reply.owns_whole(reply) or bool(self._steps and reply.get("usage"))

    def _answer(self, call: Call) -> str:
        self._recovery.count(served_calls=1)
        try:
            return answer(self.exchange.fitted, call.name, call.arguments, len(self._splice.replies))
        except Exception as error:
            self._recovery.log_failure("A tool call was not answered", error)
            return _UNAVAILABLE

    def _keep(self, last: list[Json], answers: list[Json]) -> None:
        """Before the client has the end of its reply, since its next request may reach another worker."""
        try:
            if self._history and (fitted := self.exchange.fitted) and (first := self._first.fitted):
                shown = self._splice.messages(self._splice.joined())
                self._history.keep(fitted.conversation.id, shown, self._steps, last, first.exposure())
                if (ids := self._splice.stored_ids()) and (answers or ids[0] != ids[1]):
                    self._history.link(fitted.conversation.id, *ids, answers)
        except Exception as error:  # The reply has been paid for, so the caller gets it whatever `on_error` says.
            self._recovery.log_failure("Hidden steps were not stored", error)


def _with_our_tools(wire: Wire, tools: list[Json]) -> list[Json]:
    declared = set(map(wire.tool_name, tools))
    return [*tools, *(tool for tool in recall_tools(wire.name) if wire.tool_name(tool) not in declared)]
