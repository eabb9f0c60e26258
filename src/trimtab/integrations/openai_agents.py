"""An input filter and a model for the OpenAI Agents SDK, whose items are already in the Responses format."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from trimtab.context import CallOptions, Context
from trimtab.engine.conversation import Fitted
from trimtab.engine.same_model import SummaryJob
from trimtab.errors import ConfigError, needs_extra
from trimtab.messages import Json
from trimtab.wire.aside import Answer, read_answer
from trimtab.wire.base import field

with needs_extra("openai-agents"):
    from agents import Agent, AgentOutputSchema, AgentOutputSchemaBase, FunctionTool, Handoff, RunHooks, handoff
    from agents.items import ModelResponse
    from agents.model_settings import ModelSettings
    from agents.models import get_default_model_settings
    from agents.models.interface import Model, ModelTracing
    from agents.run import CallModelData, ModelInputData, RunConfig
    from agents.run_context import RunContextWrapper

    from trimtab.integrations.openai_agents_model import TrimtabModel, aside, definitions, output_format

__all__ = ["TrimtabFilter", "TrimtabModel"]

# The SDK runs a turn's hooks in tasks that it starts after the filter, so concurrent runs each see their own.
_pending: ContextVar[tuple[Fitted, float] | None] = ContextVar("trimtab_pending", default=None)


class TrimtabFilter(RunHooks[Any]):
    """For `RunConfig(call_model_input_filter=...)`. Pass it as the run's `hooks` too, and it records usage.

    Given a `run_config`, it makes itself that one's filter, and knows which model `summarizer="same"` means.
    """

    def __init__(
        self,
        context: Context,
        *,
        options: Callable[[CallModelData[Any]], CallOptions] | None = None,
        run_config: RunConfig | None = None,
    ) -> None:
        if context.policy.tools_on_demand or any(skill.tools for skill in context.policy.skills.values()):
            raise ConfigError(
                "An input filter cannot hide tools. For tools_on_demand, or skills with `tools`, "
                "use TrimtabModel(context, model) in its place."
            )
        if run_config:
            run_config.call_model_input_filter = self
            context.attach_client()
        elif context.summarises_with_same_model:
            # A guess at the model could send the conversation to a provider that the run does not use.
            raise ConfigError('summarizer="same" needs the run\'s model: use TrimtabFilter(context, run_config=...).')
        self._context, self._options, self._run_config = context, options, run_config

    async def __call__(self, data: CallModelData[Any]) -> ModelInputData:
        agent, given = data.agent, data.model_data
        _pending.set(None)
        if _continues_remotely(given.input):
            return given
        fields = {
            "model": agent.model if isinstance(agent.model, str) else field(agent.model, "model"),
            "instructions": given.instructions,
            "tools": definitions(await agent.get_all_tools(RunContextWrapper(data.context)), _handoffs(agent)),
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
            if (job := fitted.summary_job) and (config := self._run_config):
                job.start(lambda: _ask(job, fitted, agent, context, config), asyncio.get_running_loop())


async def _ask(
    job: SummaryJob, fitted: Fitted, agent: Agent[Any], context: RunContextWrapper[Any], config: RunConfig
) -> Answer:
    """Only function tools are declared, since hosted ones would run."""
    chosen = config.model or agent.model
    model = chosen if isinstance(chosen, Model) else config.model_provider.get_model(chosen)
    given = agent.model_settings
    if given == _default_settings(agent.model):  # The SDK replaces these with the defaults of the model that runs.
        given = _default_settings(chosen)
    given = aside(given.resolve(config.model_settings))
    response = await model.get_response(
        system_instructions=fitted.request.get("instructions"),
        input=[*fitted.messages, {"role": "user", "content": job.question}],
        model_settings=replace(given, max_tokens=job.max_tokens or given.max_tokens),
        tools=[tool for tool in await agent.get_all_tools(context) if isinstance(tool, FunctionTool)],
        output_schema=None,
        handoffs=[target for target in _handoffs(agent) if target.is_enabled],
        tracing=ModelTracing.DISABLED,
        previous_response_id=None,
        conversation_id=None,
        prompt=None,
    )
    return read_answer(response)


def _default_settings(model: Model | str | None) -> ModelSettings:
    return ModelSettings() if isinstance(model, Model) else get_default_model_settings(model)


def _handoffs(agent: Agent[Any]) -> list[Handoff[Any, Any]]:
    return [target if isinstance(target, Handoff) else handoff(target) for target in agent.handoffs]


def _continues_remotely(items: Sequence[Any]) -> bool:
    """Where the provider holds the history, the filter sees only what is new: a result without its call."""
    return bool(items) and str(field(items[0], "type")).endswith(("_output", "_approval_response"))


def _output_format(output_type: Any) -> Json | None:
    if output_type in (None, str):
        return None
    return output_format(
        output_type if isinstance(output_type, AgentOutputSchemaBase) else AgentOutputSchema(output_type)
    )
