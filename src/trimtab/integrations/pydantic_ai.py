"""A history processor for Pydantic AI, as a capability.

`ProcessHistory` would replace the run's history with its result. This changes only the request, so that
`all_messages()` keeps the originals. The framework's conversation id is the session.
"""

import asyncio
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Self, TypeVar, cast

from trimtab.context import CallOptions, Context
from trimtab.engine.agent_tools import TOOL_NAMES, recall_tools
from trimtab.engine.same_model import SummaryJob
from trimtab.errors import needs_extra
from trimtab.integrations.bridge import WIRE, Crossing, own_tools
from trimtab.messages import Json, Outcome
from trimtab.serving import MAX_STEPS
from trimtab.wire.aside import Answer, plain_settings
from trimtab.wire.content import GAP
from trimtab.wire.replies.base import finish, join_reply
from trimtab.wire.thinking_budget import reserve_for

with needs_extra("pydantic-ai"):
    from pydantic_ai import ModelRequest, ModelResponse, ModelSettings, RetryModelRequest, RunContext, ToolDefinition
    from pydantic_ai.capabilities import AbstractCapability
    from pydantic_ai.messages import InstructionPart, ModelMessage
    from pydantic_ai.models import Model, ModelRequestContext, ModelRequestParameters, StreamedResponse
    from pydantic_ai.models.wrapper import WrapperModel

    from trimtab.integrations.pydantic_ai_messages import merged, read, write
    from trimtab.integrations.pydantic_ai_steps import JoinedStream, PydanticSteps

T = TypeVar("T")


@dataclass
class TrimtabHistory(AbstractCapability[Any]):
    """For `Agent(capabilities=[...])`. Put it last, so that it sees each request as the others leave it."""

    context: Context
    _: KW_ONLY
    options: Callable[[RunContext[Any]], CallOptions] | None = None
    serve_tools: bool = False
    _call: "_Call | None" = field(default=None, init=False, repr=False)
    _retried_step: int | None = field(default=None, init=False, repr=False)

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        self.context.attach_client()
        return replace(self)

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        own = self.options(ctx) if self.options else {}
        self._call = _Call(self.context, {"session": ctx.conversation_id, **own, "wire": WIRE}, request_context)
        in_background = (request_context.model_settings or {}).get("openai_background")
        if (self.serve_tools or self.context.policy.tools_on_demand) and not in_background:
            await asyncio.to_thread(self._call.serve)
        return await self._call.fitted_request()

    def get_wrapper_model(self, model: Model) -> Model | None:
        return _ServingModel(model, self._call, self._call.steps) if self._call and self._call.steps else None

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        if self._call:
            await self._call.record(response, request_context)
        return response

    async def on_model_request_error(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, error: Exception
    ) -> ModelResponse:
        outcome = await self._call.record(error, request_context) if self._call else Outcome()
        if outcome.overflow and self._retried_step != ctx.run_step:
            self._retried_step = ctx.run_step
            raise RetryModelRequest() from error
        raise error


class _Call:
    """One request of the framework, which takes several calls to the model if there are hidden steps."""

    def __init__(self, context: Context, options: CallOptions, given: ModelRequestContext) -> None:
        self._context, self._options, self._given = context, options, replace(given)
        parameters, settings = given.model_request_parameters, given.model_settings or {}
        self._fields: Json = {
            "model": given.model.model_name,
            "system": GAP.join(part.content for part in parameters.instruction_parts or []),
            "tools": [
                {"name": tool.name, "description": tool.description, "input_schema": tool.parameters_json_schema}
                for tool in parameters.declared_tool_defs.values()
            ],
            "max_tokens": settings.get("max_tokens"),
            "output_format": parameters.output_object and parameters.output_object.json_schema,
        }
        if reserve := reserve_for(settings.get("anthropic_thinking"), settings.get("max_tokens")):
            options["output_reserve"] = reserve
        self.steps: PydanticSteps | None = None
        self._started: float | None = None

    def serve(self) -> None:
        theirs = [tool for tool in self._fields["tools"] if tool["name"] not in TOOL_NAMES]
        self._fields["tools"] = theirs + recall_tools(WIRE)
        self.steps = PydanticSteps(self._context, self._options, self._given.messages, self._fields)

    async def fitted_request(self) -> ModelRequestContext:
        given, steps = self._given, self.steps
        parameters, settings = given.model_request_parameters, given.model_settings or {}
        messages = steps.messages if steps else given.messages
        pieces = list(read(messages))
        crossing = Crossing([piece.reading for piece in pieces], **self._fields)
        options: CallOptions = {**self._options, "served": steps.number if steps else 0}
        self.fitted = fitted = await self._context.afit_request(crossing.body, **options)
        self._started = time.perf_counter()
        if prompt := crossing.skill_prompt(fitted):
            instructions = [*(parameters.instruction_parts or []), InstructionPart(prompt)]
            parameters = replace(parameters, instruction_parts=instructions)
        ours = own_tools(fitted) if steps else {}
        if hidden := crossing.hidden_tools(fitted) | set(ours):
            shown = [tool for tool in parameters.function_tools if tool.name not in hidden]
            shown += (
                ToolDefinition(name=name, description=tool["description"], parameters_json_schema=tool["input_schema"])
                for name, tool in ours.items()
            )
            parameters = replace(parameters, function_tools=shown)
        return replace(
            given,
            messages=write(crossing.back(fitted), pieces, messages),
            model_request_parameters=parameters,
            model_settings={**settings, "max_tokens": fitted.max_tokens} if fitted.max_tokens else settings or None,
        )

    async def record(self, result: ModelResponse | Exception, sent: ModelRequestContext) -> Outcome:
        """Only the first result of each call counts."""
        started, self._started = self._started, None
        if started is None:
            return Outcome()
        given = result if isinstance(result, Exception) else _answer(result).outcome
        outcome = await asyncio.to_thread(self.fitted.record, given, latency_ms=(time.perf_counter() - started) * 1000)
        if (job := self.fitted.summary_job) and not isinstance(result, Exception):
            request = replace(sent, messages=list(sent.messages))
            job.start(lambda: _ask(job, request), asyncio.get_running_loop())
        return outcome


class _ServingModel(WrapperModel):
    """Answers Trimtab's tools and calls the model again, so that the run sees one request and one response."""

    def __init__(self, wrapped: Model, call: _Call, steps: PydanticSteps) -> None:
        super().__init__(wrapped)
        self._call, self._steps, self._is_over = call, steps, False

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        if self._is_over:  # The framework goes on with a response that its provider suspended.
            return await self.wrapped.request(messages, model_settings, model_request_parameters)
        self._begin(messages, model_settings, model_request_parameters)
        while (shown := await self._took(await self._send(self.wrapped.request))) is None:
            pass
        return shown

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncGenerator[StreamedResponse]:
        async with AsyncExitStack() as opened:

            def stream(messages: Any, settings: Any, parameters: Any) -> Awaitable[StreamedResponse]:
                return opened.enter_async_context(
                    self.wrapped.request_stream(messages, settings, parameters, run_context)
                )

            async def following(reply: ModelResponse) -> StreamedResponse | None:
                if await self._took(reply):
                    return None
                await opened.aclose()
                return await self._send(stream)

            if self._is_over:
                yield await stream(messages, model_settings, model_request_parameters)
                return
            self._begin(messages, model_settings, model_request_parameters)
            async with aclosing(JoinedStream(model_request_parameters, await self._send(stream), following)) as joined:
                yield joined

    def _begin(
        self, messages: list[ModelMessage], settings: ModelSettings | None, parameters: ModelRequestParameters
    ) -> None:
        self._sent = ModelRequestContext(
            model=self.wrapped, messages=messages, model_settings=settings, model_request_parameters=parameters
        )

    async def _send(self, send: Callable[..., Awaitable[T]], may_retry: bool = True) -> T:
        sent = self._sent
        try:
            return await send(sent.messages, sent.model_settings, sent.model_request_parameters)
        except Exception as error:
            overflow = (await self._call.record(error, sent)).overflow
            if not (may_retry and (overflow or self._steps.refused_thinking(error))):
                raise
        await self._refit()
        return await self._send(send, may_retry=False)

    async def _took(self, reply: ModelResponse) -> ModelResponse | None:
        """The response for the run, or None if the model is to be called again."""
        is_cut = (await self._call.record(reply, self._sent)).truncated or reply.state == "incomplete"
        is_paused = reply.state == "suspended" and self.wrapped.continuation_delay(reply) is None
        shown = await asyncio.to_thread(self._steps.took, reply, self._call.fitted, is_cut=is_cut, is_paused=is_paused)
        if shown is None:
            await self._refit()
        self._is_over = shown is not None
        return cast(ModelResponse | None, shown)

    async def _refit(self) -> None:
        """What the framework changed in the first request, after it was fitted, stays."""
        fitted, sent = await self._call.fitted_request(), self._sent
        tools = fitted.model_request_parameters.function_tools
        parameters = replace(sent.model_request_parameters, function_tools=tools)
        settings = ModelSettings(**(sent.model_settings or {}))
        if self._call.fitted.max_tokens:
            settings["max_tokens"] = self._call.fitted.max_tokens
        if self._steps.number > MAX_STEPS + 1:
            settings["tool_choice"] = "none"
        self._begin(merged(self.wrapped.prepare_messages(merged(fitted.messages), parameters)), settings, parameters)


async def _ask(job: SummaryJob, request: ModelRequestContext) -> Answer:
    """Native tools are left out, since they would run. Output tools stay for the cache's sake, but are not forced."""
    given = request.model_request_parameters
    parameters = replace(given, native_tools=[], allow_text_output=True, output_object=None)
    parameters.output_mode = "tool" if given.output_tools and given.output_mode in ("tool", "auto") else "text"
    settings = plain_settings(request.model_settings or {}) | ({"max_tokens": job.max_tokens} if job.max_tokens else {})
    messages = [*request.messages, ModelRequest.user_text_prompt(job.question)]
    return _answer(await request.model.request(messages, cast(ModelSettings, settings), parameters))


def _answer(response: ModelResponse) -> Answer:
    usage = Outcome(response.usage.input_tokens or None, response.usage.cache_read_tokens, response.usage.output_tokens)
    calls = [(call.tool_name, call.args) for call in response.tool_calls]
    return Answer(finish(usage, join_reply(response.text or "", calls), response.finish_reason), bool(calls))
