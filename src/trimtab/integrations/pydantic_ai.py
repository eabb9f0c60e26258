"""A history processor for Pydantic AI, as a capability.

`ProcessHistory` would replace the run's history with its result. This changes only the request, so that
`all_messages()` keeps the originals. The framework's conversation id is the session.
"""

import asyncio
import time
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from typing import Any, Self, cast

from trimtab.context import CallOptions, Context
from trimtab.engine.agent_tools import recall_tools
from trimtab.engine.conversation import Fitted
from trimtab.engine.same_model import SummaryJob
from trimtab.errors import needs_extra
from trimtab.integrations.bridge import WIRE, Crossing, own_tools
from trimtab.messages import Outcome
from trimtab.routing.finder import FIND_FIELDS, FIND_TOOL
from trimtab.serving import answer
from trimtab.wire.aside import Answer, plain_settings
from trimtab.wire.content import GAP
from trimtab.wire.replies.base import finish, join_reply
from trimtab.wire.thinking_budget import reserve_for

with needs_extra("pydantic-ai"):
    from pydantic_ai import (
        FunctionToolset,
        ModelRequest,
        ModelResponse,
        ModelSettings,
        RetryModelRequest,
        RunContext,
        Tool,
    )
    from pydantic_ai.capabilities import AbstractCapability
    from pydantic_ai.messages import InstructionPart
    from pydantic_ai.models import ModelRequestContext

    from trimtab.integrations.pydantic_ai_messages import read, write


@dataclass
class TrimtabHistory(AbstractCapability[Any]):
    """For `Agent(capabilities=[...])`. Put it last, so that it sees each request as the others leave it."""

    context: Context
    _: KW_ONLY
    options: Callable[[RunContext[Any]], CallOptions] | None = None
    serve_tools: bool = False
    _latest: Fitted | None = field(default=None, init=False, repr=False)
    _pending: tuple[Fitted, float] | None = field(default=None, init=False, repr=False)
    _retried_step: int | None = field(default=None, init=False, repr=False)

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        self.context.attach_client()
        return replace(self)

    def get_toolset(self) -> FunctionToolset[Any] | None:
        """The framework lets a capability make one request a step, so it runs our tools as it does any others."""
        if not (self.serve_tools or self.context.policy.tools_on_demand):
            return None
        declared = [(tool["name"], tool["description"], tool["input_schema"]) for tool in recall_tools(WIRE)]
        if self.context.policy.tools_on_demand:
            declared.append((FIND_TOOL, "", {"type": "object", "properties": FIND_FIELDS, "required": [*FIND_FIELDS]}))
        return FunctionToolset([Tool.from_schema(partial(self._serve, tool[0]), *tool) for tool in declared])

    def _serve(self, name: str, /, **arguments: Any) -> str:
        return answer(self._latest, name, arguments)

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        parameters, settings = request_context.model_request_parameters, request_context.model_settings or {}
        pieces, instructions = list(read(request_context.messages)), parameters.instruction_parts or []
        crossing = Crossing(
            [piece.reading for piece in pieces],
            model=request_context.model.model_name,
            system=GAP.join(part.content for part in instructions),
            tools=[
                {"name": tool.name, "description": tool.description, "input_schema": tool.parameters_json_schema}
                for tool in parameters.declared_tool_defs.values()
                if tool.name != FIND_TOOL
            ],
            max_tokens=settings.get("max_tokens"),
            output_format=parameters.output_object and parameters.output_object.json_schema,
        )
        own = self.options(ctx) if self.options else {}
        options: CallOptions = {"session": ctx.conversation_id, **own, "wire": WIRE}
        if reserve := reserve_for(settings.get("anthropic_thinking"), settings.get("max_tokens")):
            options["output_reserve"] = reserve
        fitted = await self.context.afit_request(crossing.body, **options)
        self._latest, self._pending = fitted, (fitted, time.perf_counter())
        if prompt := crossing.skill_prompt(fitted):
            parameters = replace(parameters, instruction_parts=[*instructions, InstructionPart(prompt)])
        if (hidden := crossing.hidden_tools(fitted)) or self.context.policy.tools_on_demand:
            finder = own_tools(fitted).get(FIND_TOOL)
            shown = [
                replace(tool, description=finder["description"]) if finder and tool.name == FIND_TOOL else tool
                for tool in parameters.function_tools
                if tool.name not in hidden and (finder or tool.name != FIND_TOOL)
            ]
            parameters = replace(parameters, function_tools=shown)
        return replace(
            request_context,
            messages=write(crossing.back(fitted), pieces, request_context.messages),
            model_request_parameters=parameters,
            model_settings={**settings, "max_tokens": fitted.max_tokens} if fitted.max_tokens else settings or None,
        )

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        job = self._pending[0].summary_job if self._pending else None
        await self._record(_answer(response).outcome)
        if job:
            request = replace(request_context, messages=list(request_context.messages))
            job.start(lambda: _ask(job, request), asyncio.get_running_loop())
        return response

    async def on_model_request_error(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, error: Exception
    ) -> ModelResponse:
        if (await self._record(error)).overflow and self._retried_step != ctx.run_step:
            self._retried_step = ctx.run_step
            raise RetryModelRequest() from error
        raise error

    async def _record(self, result: Outcome | Exception) -> Outcome:
        if self._pending is None:
            return Outcome()
        (fitted, started), self._pending = self._pending, None
        return await asyncio.to_thread(fitted.record, result, latency_ms=(time.perf_counter() - started) * 1000)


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
