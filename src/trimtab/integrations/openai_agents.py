"""An input filter for the OpenAI Agents SDK, whose items are already in the Responses format."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any

from trimtab.context import CallOptions, Context
from trimtab.engine.conversation import Fitted
from trimtab.errors import ConfigError, needs_extra
from trimtab.messages import Json
from trimtab.wire.base import field

with needs_extra("openai-agents"):
    from agents import Agent, AgentOutputSchema, AgentOutputSchemaBase, FunctionTool, Handoff, RunHooks, handoff
    from agents.items import ModelResponse
    from agents.run import CallModelData, ModelInputData
    from agents.run_context import RunContextWrapper

# The SDK runs a turn's hooks in tasks that it starts after the filter, so concurrent runs each see their own.
_pending: ContextVar[tuple[Fitted, float] | None] = ContextVar("trimtab_pending", default=None)


class TrimtabFilter(RunHooks[Any]):
    """For `RunConfig(call_model_input_filter=...)`. Pass it as the run's `hooks` too, and it records usage."""

    def __init__(self, context: Context, *, options: Callable[[CallModelData[Any]], CallOptions] | None = None) -> None:
        if any(skill.tools for skill in context.policy.skills.values()):
            raise ConfigError("An input filter cannot hide tools. Take `tools` out of the policy's skills.")
        self._context, self._options = context, options

    async def __call__(self, data: CallModelData[Any]) -> ModelInputData:
        agent, given = data.agent, data.model_data
        _pending.set(None)
        if _continues_remotely(given.input):
            return given
        fields = {
            "model": agent.model if isinstance(agent.model, str) else field(agent.model, "model"),
            "instructions": given.instructions,
            "tools": await _definitions(agent, data.context),
            "text": _output_format(agent.output_type),
            "max_output_tokens": agent.model_settings.max_tokens,
        }
        body = {"input": given.input, **{key: value for key, value in fields.items() if value}}
        options: CallOptions = {**(self._options(data) if self._options else {}), "wire": "responses"}
        if agent.model_settings.max_tokens:  # A filter cannot lower it.
            options["output_reserve"] = agent.model_settings.max_tokens
        fitted = await self._context.afit_request(body, **options)
        _pending.set((fitted, time.perf_counter()))
        return ModelInputData(fitted.messages, fitted.request.get("instructions"))

    async def on_llm_end(self, context: RunContextWrapper[Any], agent: Agent[Any], response: ModelResponse) -> None:
        if pending := _pending.get():
            fitted, started = pending
            await asyncio.to_thread(fitted.record, response, latency_ms=(time.perf_counter() - started) * 1000)


def _continues_remotely(items: Sequence[Any]) -> bool:
    """Where the provider holds the history, the filter sees only what is new: a result without its call."""
    return bool(items) and str(field(items[0], "type")).endswith(("_output", "_approval_response"))


async def _definitions(agent: Agent[Any], context: Any) -> list[Json]:
    declared = [
        (tool.name, tool.description, tool.params_json_schema)
        if isinstance(tool, FunctionTool)
        else (tool.name, "", {})
        for tool in await agent.get_all_tools(RunContextWrapper(context))
    ]
    handoffs = (target if isinstance(target, Handoff) else handoff(target) for target in agent.handoffs)
    declared += ((target.tool_name, target.tool_description, target.input_json_schema) for target in handoffs)
    return [
        {"type": "function", "name": name, "description": description, "parameters": parameters}
        for name, description, parameters in declared
    ]


def _output_format(output_type: Any) -> Json | None:
    if output_type in (None, str):
        return None
    schema = output_type if isinstance(output_type, AgentOutputSchemaBase) else AgentOutputSchema(output_type)
    return None if schema.is_plain_text() else {"format": schema.json_schema()}
