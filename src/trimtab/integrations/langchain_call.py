"""One call to a LangChain model."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, TypeVar, cast

from langchain.agents.middleware import ModelResponse
from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage
from langchain_core.runnables import Runnable, RunnableLambda
from langchain_core.utils.function_calling import convert_to_openai_tool

from trimtab.context import CallOptions, Context
from trimtab.engine.agent_tools import TOOL_NAMES, recall_tools
from trimtab.engine.conversation import Fitted
from trimtab.engine.same_model import SummaryJob
from trimtab.integrations.bridge import WIRE, Crossing, jsonable, own_tools
from trimtab.integrations.langchain_messages import read, write
from trimtab.integrations.langchain_steps import LangChainSteps
from trimtab.messages import Json, Outcome
from trimtab.wire.aside import Answer, plain_settings
from trimtab.wire.base import field
from trimtab.wire.content import GAP
from trimtab.wire.replies.base import finish, join_reply
from trimtab.wire.server_side import adds_input
from trimtab.wire.thinking_budget import reserve_for

Reply = TypeVar("Reply", AIMessage, ModelResponse[Any])
Request = tuple[list[BaseMessage], list[Any], Json]
"""Messages, tools and settings."""

_LIMIT_KEYS = ("max_completion_tokens", "max_tokens", "max_output_tokens")
_STOP_KEYS = ("finish_reason", "stop_reason", "done_reason")


class Call:
    """Fit, send, record, and once more after an overflow. To serve tools, `begin` again until it `took` a reply."""

    def __init__(
        self,
        context: Context,
        options: CallOptions,
        model: BaseChatModel,
        messages: list[BaseMessage],
        tools: Sequence[Any],
        settings: Mapping[str, Any],
        schema: Any = None,
        *,
        serve_tools: bool = False,
    ) -> None:
        self._context, self._options, self._messages, self._settings = context, options, messages, settings
        self._model = model
        context.attach_client()
        self._tools = [(tool, _definition(tool)) for tool in tools]
        if serve_tools:
            self._tools = [pair for pair in self._tools if pair[1].get("name") not in TOOL_NAMES]
        limits = ((key, field(holder, key)) for holder in (settings, model) for key in _LIMIT_KEYS)
        limit: tuple[str, int | None] = next((pair for pair in limits if pair[1]), ("", None))
        self._limit_key, self._limit = limit
        if reserve := reserve_for(settings.get("thinking") or field(model, "thinking"), self._limit):
            self._options = {**options, "output_reserve": reserve}
        names = (field(model, key) for key in ("model_name", "model", "model_id"))
        self._fields = {
            "model": next((name for name in names if isinstance(name, str)), None),
            "tools": [*(definition for _, definition in self._tools), *(recall_tools(WIRE) if serve_tools else ())],
            "max_tokens": self._limit,
            "output_format": schema,
        }
        self._steps = LangChainSteps(context, options, messages, self._fields) if serve_tools else None
        self._has_retried = False

    def run(self, send: Callable[[list[BaseMessage], list[Any], Json], Reply]) -> Reply:
        request = self.begin()
        try:
            reply = send(*request)
        except Exception as error:
            if self.may_retry(error):
                return self.run(send)
            raise
        self.record(reply)
        return reply

    async def arun(self, send: Callable[[list[BaseMessage], list[Any], Json], Awaitable[Reply]]) -> Reply:
        request = await self.abegin()
        try:
            reply = await send(*request)
        except Exception as error:
            if await asyncio.to_thread(self.may_retry, error):
                return await self.arun(send)
            raise
        await asyncio.to_thread(self.record, reply, asyncio.get_running_loop())
        return reply

    def begin(self) -> Request:
        return self._begun(self._context.fit_request(self._crossed(), **self._options))

    async def abegin(self) -> Request:
        return self._begun(await self._context.afit_request(self._crossed(), **self._options))

    def may_retry(self, error: Exception) -> bool:
        """Record an error, and say whether the call deserves a second attempt."""
        is_mended = self._fitted.record(error).overflow or (self._steps and self._steps.refused_thinking(error))
        retries, self._has_retried = bool(is_mended) and not self._has_retried, True
        return retries

    def record(self, reply: BaseMessage | ModelResponse[Any], loop: asyncio.AbstractEventLoop | None = None) -> Outcome:
        """`loop` is that of an async call, on which a summary is asked for."""
        outcome = _answer(reply if isinstance(reply, BaseMessage) else reply.result[0]).outcome
        self._fitted.record(outcome, latency_ms=(time.perf_counter() - self._started) * 1000)
        self._has_retried, request = False, self._sent
        if job := self._fitted.summary_job:

            async def ask() -> Answer:
                return _answer(await self._asking(job, *request).ainvoke(job.question))

            job.start(ask if loop else lambda: _answer(self._asking(job, *request).invoke(job.question)), loop)
        return outcome

    def took(self, reply: BaseMessage, loop: asyncio.AbstractEventLoop | None = None) -> BaseMessage | None:
        """Record a reply. The result is the one for the caller, or None if it was a hidden step."""
        is_cut = self.record(reply, loop).truncated
        return self._steps.took(reply, self._fitted, is_cut=is_cut) if self._steps else reply

    def _crossed(self) -> Json:
        if self._steps:
            self._messages, self._options = self._steps.messages, {**self._options, "served": self._steps.number}
        self._crossing = Crossing(list(map(read, self._messages)), **self._fields)
        return self._crossing.body

    def _begun(self, fitted: Fitted) -> Request:
        self._fitted, self._sent, self._started = fitted, self._request(fitted), time.perf_counter()
        return self._sent

    def _asking(
        self, job: SummaryJob, messages: list[BaseMessage], tools: list[Any], settings: Json
    ) -> Runnable[str, AIMessage]:
        """The model, set to answer a question after this request, without the hosted tools that would run."""
        own = [tool for tool in tools if not (isinstance(tool, dict) and adds_input({"tools": [tool]}))]
        given = {key: value for key, value in vars(self._model).items() if value}
        kept = plain_settings(given)
        model = self._model.model_copy(update={key: kept.get(key) for key in given})
        limit = {self._limit_key: job.max_tokens} if job.max_tokens else {}
        extended = RunnableLambda[str, list[BaseMessage]](lambda question: [*messages, HumanMessage(question)])
        return extended | bound(model, own, plain_settings(settings) | limit)

    def _request(self, fitted: Fitted) -> Request:
        messages = [write(sent, self._messages) for sent in self._crossing.back(fitted)]
        if prompt := self._crossing.skill_prompt(fitted):
            messages = _instructed(messages, prompt)
        hidden = self._crossing.hidden_tools(fitted)
        tools = [tool for tool, definition in self._tools if definition.get("name") not in hidden]
        for name, ours in own_tools(fitted).items() if self._steps else ():
            # As a bare function, which LangChain makes strict where structured output needs that.
            tools.append({"name": name, "description": ours["description"], "parameters": ours["input_schema"]})
        lowered = {self._limit_key: fitted.max_tokens} if fitted.max_tokens not in (None, self._limit) else {}
        return messages, tools, {**self._settings, **lowered}


def bound(model: BaseChatModel, tools: list[Any], settings: Json) -> Runnable[LanguageModelInput, AIMessage]:
    return model.bind_tools(tools, **settings) if tools else model.bind(**settings)


def _definition(tool: Any) -> Json:
    declared: Json = jsonable(tool) if isinstance(tool, dict) else convert_to_openai_tool(tool)
    return cast(Json, declared.get("function", declared))


def _instructed(messages: list[BaseMessage], prompt: str) -> list[BaseMessage]:
    if not isinstance(messages[0], SystemMessage):
        return [SystemMessage(prompt), *messages]
    old = messages[0].content
    content = old + GAP + prompt if isinstance(old, str) else [*old, {"type": "text", "text": prompt}]
    return [messages[0].model_copy(update={"content": content}), *messages[1:]]


def _answer(message: BaseMessage) -> Answer:
    usage = field(message, "usage_metadata")
    cached = field(field(usage, "input_token_details"), "cache_read")
    calls = [(call["name"], call["args"]) for call in field(message, "tool_calls") or ()]
    outcome = finish(
        Outcome(field(usage, "input_tokens") or None, cached, field(usage, "output_tokens")),
        join_reply(str(message.text), calls),
        next(filter(None, map(message.response_metadata.get, _STOP_KEYS)), None),
    )
    return Answer(outcome, bool(calls))
