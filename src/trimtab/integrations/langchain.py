"""Middleware for LangChain's agents, and a model for hand-built LangGraph graphs.

Both change only what the model is sent, so state and checkpoints keep the originals. The thread is the session.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar, cast

from trimtab.context import CallOptions, Context
from trimtab.engine.agent_tools import TOOL_NAMES, recall_tools
from trimtab.engine.conversation import Fitted
from trimtab.engine.same_model import SummaryJob
from trimtab.errors import needs_extra
from trimtab.integrations.bridge import WIRE, Crossing, jsonable, own_tools
from trimtab.messages import Json, Outcome
from trimtab.wire import wire_named
from trimtab.wire.aside import Answer, plain_settings
from trimtab.wire.base import field
from trimtab.wire.content import GAP
from trimtab.wire.replies.base import finish, join_reply
from trimtab.wire.server_side import adds_input
from trimtab.wire.thinking_budget import reserve_for

with needs_extra("langchain"):
    from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
    from langchain.agents.structured_output import ToolStrategy
    from langchain_core.language_models import BaseChatModel, LanguageModelInput
    from langchain_core.messages import (
        AIMessage,
        AnyMessage,
        BaseMessage,
        HumanMessage,
        SystemMessage,
        convert_to_messages,
    )
    from langchain_core.prompt_values import PromptValue
    from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda, ensure_config
    from langchain_core.utils.function_calling import convert_to_openai_tool

    from trimtab.integrations.langchain_messages import read, write
    from trimtab.integrations.langchain_steps import Steps, restored

Options = Callable[[RunnableConfig], CallOptions]
Reply = TypeVar("Reply", AIMessage, ModelResponse[Any])

_LIMIT_KEYS = ("max_completion_tokens", "max_tokens", "max_output_tokens")
_STOP_KEYS = ("finish_reason", "stop_reason", "done_reason")


class TrimtabMiddleware(AgentMiddleware[Any, Any]):
    """For `create_agent`. Put it last, so that it sees each request as the other middleware leaves it."""

    def __init__(self, context: Context, *, options: Options | None = None, serve_tools: bool = False) -> None:
        self._context, self._options, self._serve_tools = context, options, serve_tools

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        return self._call(request).run(lambda *fitted: handler(_overridden(request, *fitted)))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        return await self._call(request).arun(lambda *fitted: handler(_overridden(request, *fitted)))

    def _call(self, request: ModelRequest[Any]) -> "_Call":
        messages: list[BaseMessage] = [*filter(None, [request.system_message]), *request.messages]
        options = _call_options(self._options, ensure_config())
        schema = _output_schema(request.response_format)
        tools, settings = request.tools, request.model_settings
        return _Call(self._context, options, request.model, messages, tools, settings, self._serve_tools, schema)


def fitted_model(
    context: Context,
    model: BaseChatModel,
    tools: Sequence[Any] = (),
    *,
    options: Options | None = None,
    serve_tools: bool = False,
    **settings: Any,
) -> Runnable[LanguageModelInput, AIMessage]:
    """Stands in for `model.bind_tools(tools, **settings)` in a graph's node. Invoke it with the whole history."""

    def call(given: LanguageModelInput, config: RunnableConfig) -> _Call:
        if isinstance(given, PromptValue):
            given = given.to_messages()
        messages = convert_to_messages([given] if isinstance(given, str) else given)
        return _Call(context, _call_options(options, config), model, messages, tools, settings, serve_tools)

    def invoke(given: LanguageModelInput, config: RunnableConfig) -> AIMessage:
        return call(given, config).run(lambda messages, *rest: _bound(model, *rest).invoke(messages, config))

    async def ainvoke(given: LanguageModelInput, config: RunnableConfig) -> AIMessage:
        return await call(given, config).arun(lambda messages, *rest: _bound(model, *rest).ainvoke(messages, config))

    return RunnableLambda(invoke, ainvoke, name="trimtab")


class _Call:
    """One call to a model: fit, send, record, and once more after an overflow or a hidden step."""

    def __init__(
        self,
        context: Context,
        options: CallOptions,
        model: BaseChatModel,
        messages: list[BaseMessage],
        tools: Sequence[Any],
        settings: Mapping[str, Any],
        serve_tools: bool,
        schema: Any = None,
    ) -> None:
        self._context, self._options, self._history, self._settings = context, options, messages, settings
        self._model = model
        context.attach_client()
        self._tools, self._steps, ours = [(tool, _definition(tool)) for tool in tools], None, []
        if serve_tools or context.policy.tools_on_demand:
            self._tools = [pair for pair in self._tools if pair[1].get("name") not in TOOL_NAMES]
            self._history, self._steps, ours = list(restored(messages)), Steps(), recall_tools(WIRE)
        limits = ((key, field(holder, key)) for holder in (settings, model) for key in _LIMIT_KEYS)
        limit: tuple[str, int | None] = next((pair for pair in limits if pair[1]), ("", None))
        self._limit_key, self._limit = limit
        if reserve := reserve_for(settings.get("thinking") or field(model, "thinking"), self._limit):
            self._options = {**options, "output_reserve": reserve}
        names = (field(model, key) for key in ("model_name", "model", "model_id"))
        self._fields = {
            "model": next((name for name in names if isinstance(name, str)), None),
            "tools": [*(definition for _, definition in self._tools), *ours],
            "max_tokens": self._limit,
            "output_format": schema,
        }
        self._cross()

    def _cross(self) -> None:
        self._messages = self._history + (self._steps.messages if self._steps else [])
        self._crossing = Crossing(list(map(read, self._messages)), **self._fields)

    def run(self, send: Callable[[list[BaseMessage], list[Any], Json], Reply], retry: bool = True) -> Reply:
        fitted = self._context.fit_request(self._crossing.body, **self._options)
        request, started = self._request(fitted), time.perf_counter()
        try:
            reply = send(*request)
        except Exception as error:
            if fitted.record(error).overflow and retry:
                return self.run(send, retry=False)
            raise
        _record(fitted, reply, started)
        if job := fitted.summary_job:
            job.start(lambda: _answer(self._asking(job, *request).invoke(job.question)))
        return self._took(fitted, reply) or self.run(send)

    async def arun(
        self, send: Callable[[list[BaseMessage], list[Any], Json], Awaitable[Reply]], retry: bool = True
    ) -> Reply:
        fitted = await self._context.afit_request(self._crossing.body, **self._options)
        request, started = self._request(fitted), time.perf_counter()
        try:
            reply = await send(*request)
        except Exception as error:
            if (await asyncio.to_thread(fitted.record, error)).overflow and retry:
                return await self.arun(send, retry=False)
            raise
        await asyncio.to_thread(_record, fitted, reply, started)
        if job := fitted.summary_job:

            async def ask() -> Answer:
                return _answer(await self._asking(job, *request).ainvoke(job.question))

            job.start(ask, asyncio.get_running_loop())
        return (await asyncio.to_thread(self._took, fitted, reply) if self._steps else reply) or await self.arun(send)

    def _took(self, fitted: Fitted, reply: Reply) -> Reply | None:
        """The reply for the caller, or None if it was a hidden step."""
        message = reply if isinstance(reply, AIMessage) else reply.result[0]
        if not (self._steps and isinstance(message, AIMessage)):
            return reply
        if (shown := self._steps.took(message, fitted)) is None:
            self._cross()
            return None
        whole: Any = shown if isinstance(reply, AIMessage) else replace(reply, result=[shown, *reply.result[1:]])
        return cast(Reply, whole)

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
        return extended | _bound(model, own, plain_settings(settings) | limit)

    def _request(self, fitted: Fitted) -> tuple[list[BaseMessage], list[Any], Json]:
        messages = [write(sent, self._messages) for sent in self._crossing.back(fitted)]
        if prompt := self._crossing.skill_prompt(fitted):
            messages = _instructed(messages, prompt)
        hidden = self._crossing.hidden_tools(fitted)
        tools = [tool for tool, definition in self._tools if definition.get("name") not in hidden]
        for name, ours in own_tools(fitted).items() if self._steps else ():
            tools.append(wire_named("chat").tool_definition(name, ours["description"], ours["input_schema"]))
        lowered = {self._limit_key: fitted.max_tokens} if fitted.max_tokens not in (None, self._limit) else {}
        return messages, tools, {**self._settings, **lowered}


def _bound(model: BaseChatModel, tools: list[Any], settings: Json) -> Runnable[LanguageModelInput, AIMessage]:
    return model.bind_tools(tools, **settings) if tools else model.bind(**settings)


def _call_options(options: Options | None, config: RunnableConfig) -> CallOptions:
    thread = config.get("configurable", {}).get("thread_id")
    return {"session": None if thread is None else str(thread), **(options(config) if options else {}), "wire": WIRE}


def _definition(tool: Any) -> Json:
    declared: Json = jsonable(tool) if isinstance(tool, dict) else convert_to_openai_tool(tool)
    return cast(Json, declared.get("function", declared))


def _output_schema(strategy: Any) -> Any:
    if strategy is None:
        return None
    specs = (strategy if isinstance(strategy, ToolStrategy) else ToolStrategy(strategy.schema)).schema_specs
    return [spec.json_schema for spec in specs]


def _instructed(messages: list[BaseMessage], prompt: str) -> list[BaseMessage]:
    if not isinstance(messages[0], SystemMessage):
        return [SystemMessage(prompt), *messages]
    old = messages[0].content
    content = old + GAP + prompt if isinstance(old, str) else [*old, {"type": "text", "text": prompt}]
    return [messages[0].model_copy(update={"content": content}), *messages[1:]]


def _overridden(
    request: ModelRequest[Any], messages: list[BaseMessage], tools: list[Any], settings: Json
) -> ModelRequest[Any]:
    system = messages[0] if isinstance(messages[0], SystemMessage) else None
    history = cast(list[AnyMessage], messages[1:] if system else messages)
    return request.override(system_message=system, messages=history, tools=tools, model_settings=settings)


def _record(fitted: Fitted, reply: AIMessage | ModelResponse[Any], started: float) -> None:
    message = reply if isinstance(reply, AIMessage) else reply.result[0]
    fitted.record(_answer(message).outcome, latency_ms=(time.perf_counter() - started) * 1000)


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
