"""Middleware for LangChain's agents, and a model for hand-built LangGraph graphs.

Both change only what the model is sent, so state and checkpoints keep the originals. The thread is the session.
"""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, cast

from trimtab.context import CallOptions, Context
from trimtab.errors import needs_extra
from trimtab.integrations.bridge import WIRE
from trimtab.messages import Json

with needs_extra("langchain"):
    from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
    from langchain.agents.structured_output import ToolStrategy
    from langchain_core.language_models import BaseChatModel, LanguageModelInput
    from langchain_core.messages import AIMessage, AnyMessage, BaseMessage, SystemMessage, convert_to_messages
    from langchain_core.prompt_values import PromptValue
    from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda, ensure_config

    from trimtab.integrations.langchain_call import Call, bound
    from trimtab.integrations.langchain_serving import serving_model

Options = Callable[[RunnableConfig], CallOptions]


class TrimtabMiddleware(AgentMiddleware[Any, Any]):
    """For `create_agent`. Put it last, so that it sees each request as the other middleware leaves it."""

    def __init__(self, context: Context, *, options: Options | None = None, serve_tools: bool = False) -> None:
        self._context, self._options, self._serve_tools = (
            context,
            options,
            serve_tools or context.policy.tools_on_demand,
        )

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        if self._serve_tools:
            return handler(self._served(request))
        return self._call(request).run(lambda *fitted: handler(_overridden(request, *fitted)))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        if self._serve_tools:
            return await handler(self._served(request))
        return await self._call(request).arun(lambda *fitted: handler(_overridden(request, *fitted)))

    def _served(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        options = _call_options(self._options, ensure_config())
        return request.override(model=serving_model(self._context, options, request.model))

    def _call(self, request: ModelRequest[Any]) -> Call:
        messages: list[BaseMessage] = [*filter(None, [request.system_message]), *request.messages]
        options = _call_options(self._options, ensure_config())
        schema = _output_schema(request.response_format)
        tools, settings = request.tools, request.model_settings
        return Call(self._context, options, request.model, messages, tools, settings, schema)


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

    def call(given: LanguageModelInput, config: RunnableConfig) -> Call:
        if isinstance(given, PromptValue):
            given = given.to_messages()
        messages = convert_to_messages([given] if isinstance(given, str) else given)
        return Call(context, _call_options(options, config), model, messages, tools, settings)

    def served(given: LanguageModelInput, config: RunnableConfig) -> Runnable[LanguageModelInput, AIMessage]:
        return bound(serving_model(context, _call_options(options, config), model), list(tools), settings)

    def invoke(given: LanguageModelInput, config: RunnableConfig) -> AIMessage:
        return call(given, config).run(lambda messages, *rest: bound(model, *rest).invoke(messages, config))

    async def ainvoke(given: LanguageModelInput, config: RunnableConfig) -> AIMessage:
        return await call(given, config).arun(lambda messages, *rest: bound(model, *rest).ainvoke(messages, config))

    if serve_tools or context.policy.tools_on_demand:  # A lambda runs the runnable that it returns.
        return cast(Runnable[LanguageModelInput, AIMessage], RunnableLambda(served, name="trimtab"))
    return RunnableLambda(invoke, ainvoke, name="trimtab")


def _call_options(options: Options | None, config: RunnableConfig) -> CallOptions:
    thread = config.get("configurable", {}).get("thread_id")
    return {"session": None if thread is None else str(thread), **(options(config) if options else {}), "wire": WIRE}


def _output_schema(strategy: Any) -> Any:
    if strategy is None:
        return None
    specs = (strategy if isinstance(strategy, ToolStrategy) else ToolStrategy(strategy.schema)).schema_specs
    return [spec.json_schema for spec in specs]


def _overridden(
    request: ModelRequest[Any], messages: list[BaseMessage], tools: list[Any], settings: Json
) -> ModelRequest[Any]:
    system = messages[0] if isinstance(messages[0], SystemMessage) else None
    history = cast(list[AnyMessage], messages[1:] if system else messages)
    return request.override(system_message=system, messages=history, tools=tools, model_settings=settings)
