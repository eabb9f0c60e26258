"""A model for the OpenAI Agents SDK that fits each request for another, and can answer Trimtab's tools unseen."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Sequence
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any, cast

from agents import AgentOutputSchemaBase, FunctionTool, Handoff, ModelSettings, Tool, Usage
from agents.items import ModelResponse, TResponseInputItem, TResponseStreamEvent
from agents.models.fake_id import FAKE_RESPONSES_ID
from agents.models.interface import Model, ModelTracing

from trimtab.context import CallOptions, Context
from trimtab.engine.agent_tools import TOOL_NAMES
from trimtab.engine.envelope import RELAYED
from trimtab.integrations.wrap_calls import failure_of
from trimtab.jsonio import compact, encode
from trimtab.messages import Json
from trimtab.recovery import Exchange, Recovery
from trimtab.serving import Serving, is_served
from trimtab.wire.aside import Answer, plain_settings, read_answer
from trimtab.wire.base import field
from trimtab.wire.splicing.base import summed


class TrimtabModel(Model):
    """For `Agent(model=...)` or `RunConfig(model=...)`, in place of the filter."""

    def __init__(
        self,
        context: Context,
        model: Model,
        *,
        options: Callable[[], CallOptions] | None = None,
        serve_tools: bool = False,
    ) -> None:
        if not isinstance(model, Model):
            raise TypeError(f"TrimtabModel wraps a Model, such as MultiProvider().get_model(name), not {model!r}.")
        self._wrapped, self._options = model, options
        self._recovery = Recovery(context, on_error="raise", serve_tools=serve_tools)

    def __getattr__(self, name: str) -> Any:
        """The SDK looks for optional attributes, such as the model's name."""
        return getattr(object.__getattribute__(self, "_wrapped"), name)

    def get_default_model_settings(self) -> ModelSettings | None:
        return self._wrapped.get_default_model_settings()

    def get_live_input_mode(self) -> Any:
        return self._wrapped.get_live_input_mode()

    def get_retry_advice(self, request: Any) -> Any:
        return self._wrapped.get_retry_advice(request)

    async def close(self) -> None:
        await self._wrapped.close()

    async def get_response(self, *args: Any, **kwargs: Any) -> ModelResponse:
        call, replies = await self._call(*args, **kwargs), list[ModelResponse]()
        body = await call.begin()
        while body is not None:
            try:
                replies.append(reply := await self._wrapped.get_response(**call.arguments(body)))
            except Exception as error:
                if (body := await call.refused(error)) is None:
                    raise
            else:
                body = await call.took(reply, reply.response_id)
        if not (call.is_served and (len(replies) > 1 or any(map(_is_ours, reply.output)))):
            return reply
        usage, raw_usage = Usage(), summed([one.raw_usage for one in replies])
        for one in replies:
            usage.add(one.usage)
        return replace(reply, output=_shown(replies), usage=usage, raw_usage=raw_usage)

    async def stream_response(self, *args: Any, **kwargs: Any) -> AsyncIterator[TResponseStreamEvent]:
        call = await self._call(*args, **kwargs)
        body, joined = await call.begin(), _JoinedEvents(call.is_served)
        while body is not None:
            stream = cast(AsyncGenerator[Any], self._wrapped.stream_response(**call.arguments(body)))
            try:
                async with aclosing(stream):
                    async for event in stream:
                        if passed := joined.passed(event):
                            yield passed
            except Exception as error:
                if (body := await call.refused(error)) is None or joined.has_output:
                    raise
            else:
                reply = joined.ended()
                body = await call.took(reply, reply.id) if reply else None
                if reply and body is None:
                    yield joined.closing()

    async def _call(self, *args: Any, **kwargs: Any) -> "_Call":
        call = _Call(self._recovery, self._wrapped, *args, **kwargs)
        await call.open({**(self._options() if self._options else {}), "wire": "responses"})
        return call


class _Call:
    """One request of the SDK as a Responses body, and each body to send as a model's arguments."""

    def __init__(
        self,
        recovery: Recovery,
        model: Model,
        system_instructions: str | None,
        input: str | list[TResponseInputItem],
        model_settings: ModelSettings,
        tools: list[Tool],
        output_schema: AgentOutputSchemaBase | None,
        handoffs: list[Handoff],
        tracing: ModelTracing,
        **remote: Any,
    ) -> None:
        self._recovery, self._model, self._settings = recovery, model, model_settings
        self._tools, self._handoffs = tools, handoffs
        self._unchanged = {"output_schema": output_schema, "tracing": tracing, **remote}
        choice = model_settings.tool_choice
        fields = {
            "model": name if isinstance(name := field(model, "model"), str) else None,
            "instructions": system_instructions,
            "input": [{"role": "user", "content": input}] if isinstance(input, str) else input,
            "tools": definitions(tools, handoffs) or None,
            "tool_choice": choice if isinstance(choice, str) else None,
            "text": output_format(output_schema),
            "max_output_tokens": model_settings.max_tokens,
            "store": model_settings.store,
            "previous_response_id": remote.get("previous_response_id"),
            "conversation": remote.get("conversation_id"),
            RELAYED: True,
        }
        self._body: Json = {key: value for key, value in fields.items() if value is not None}
        self._serving: Serving | None = None

    async def open(self, options: CallOptions) -> None:
        recovery, loop = self._recovery, asyncio.get_running_loop()
        if is_served(recovery, self._body, "responses"):
            self._serving = await recovery.off_loop(Serving, recovery, self._body, options, loop)
        self._exchange = self._serving.exchange if self._serving else Exchange(recovery, self._body, options, loop)

    @property
    def is_served(self) -> bool:
        return bool(self._serving)

    async def begin(self) -> Json | None:
        self._exchange.summarise_through(self._ask, asyncio.get_running_loop())
        return await self._recovery.off_loop(self._exchange.begin)

    async def refused(self, error: Exception) -> Json | None:
        return await self._recovery.off_loop(self._exchange.answered, *failure_of(error))

    async def took(self, reply: Any, reply_id: str | None) -> Json | None:
        """The body to send next, if the reply was a hidden step."""
        await self._recovery.off_loop(self._exchange.answered, read_answer(reply).outcome)
        if not self._serving:
            return None
        items = ModelResponse(reply.output, Usage(), None).to_input_items()
        usage = {"output_tokens": field(reply.usage, "output_tokens")}
        whole = {"id": None if reply_id == FAKE_RESPONSES_ID else reply_id, "output": items, "usage": usage}
        await self._recovery.off_loop(self._serving.answered, encode(compact(whole)))
        self._exchange = self._serving.exchange
        return None if self._serving.is_over else await self.begin()

    def arguments(self, body: Json) -> Json:
        declared = {tool.get("name"): tool for tool in body.get("tools", ())}
        theirs = [tool for tool in self._tools if not isinstance(tool, FunctionTool) or tool.name in declared]
        ours = [name for name in declared if name in TOOL_NAMES and all(name != tool.name for tool in theirs)]
        choice = "none" if body.get("tool_choice") == "none" else self._settings.tool_choice
        return {
            **self._unchanged,
            "system_instructions": body.get("instructions"),
            "input": body["input"],
            "model_settings": replace(self._settings, max_tokens=body.get("max_output_tokens"), tool_choice=choice),
            "tools": [*theirs, *(_declared(declared[name]) for name in ours)],
            "handoffs": [target for target in self._handoffs if target.tool_name in declared],
            "previous_response_id": body.get("previous_response_id"),
        }

    async def _ask(self, body: Json) -> Answer:
        """Only function tools are declared, since hosted ones would run."""
        given = self.arguments(body)
        given["tools"] = [tool for tool in given["tools"] if isinstance(tool, FunctionTool)]
        given |= {"model_settings": aside(given["model_settings"]), "output_schema": None, "prompt": None}
        given["tracing"] = ModelTracing.DISABLED
        return read_answer(await self._model.get_response(**given))


class _JoinedEvents:
    """Makes the events of several replies into those of one, without our calls."""

    def __init__(self, hides: bool) -> None:
        self._hides, self._numbers, self._shown = hides, count(), count()
        self._places: dict[int, int | None] = {}
        self._items: list[Any] = []
        self._replies: list[Any] = []
        self._last: Any = None

    @property
    def has_output(self) -> bool:
        return bool(self._places)

    def passed(self, event: Any) -> Any:
        """The event to send now for this one, if any."""
        changes: Json = {}
        if event.type == "response.completed":
            self._last = event
            return None
        if event.type == "response.output_item.done":
            self._items.append(event.item)
        if (at := field(event, "output_index")) is not None:
            if at not in self._places:
                self._places[at] = None if self._hides and _is_ours(field(event, "item")) else next(self._shown)
            if (place := self._places[at]) is None:
                return None
            changes["output_index"] = place
        elif response := field(event, "response"):
            if self._replies and event.type in ("response.created", "response.in_progress", "response.queued"):
                return None
            changes["response"] = self._own(response, [response])
        return self._changed(event, changes)

    def ended(self) -> Any:
        """The whole reply, unless it failed or was cut off."""
        self._closing, self._last, items, self._items, self._places = self._last, None, self._items, [], {}
        if self._closing is None:
            return None
        # Some servers leave the last event's output empty.
        response = self._closing.response
        self._replies.append(response if response.output else response.model_copy(update={"output": items}))
        return self._replies[-1]

    def closing(self) -> Any:
        response = self._own(self._replies[-1], self._replies)
        if len(self._replies) > 1 and (usages := [reply.usage for reply in self._replies if reply.usage]):
            response.usage = type(usages[0]).construct(**summed([usage.to_dict(warnings=False) for usage in usages]))
        return self._changed(self._closing, {"response": response})

    def _own(self, response: Any, replies: list[Any]) -> Any:
        """A response repeats the request's tools, and here only the agent's."""
        tools = [tool for tool in field(response, "tools") or () if field(tool, "name") not in TOOL_NAMES]
        return response.model_copy(update={"output": _shown(replies), "tools": tools}) if self._hides else response

    def _changed(self, event: Any, changes: Json) -> Any:
        return event.model_copy(update={**changes, "sequence_number": next(self._numbers)}) if self._hides else event


def definitions(tools: Sequence[Tool], handoffs: Sequence[Handoff[Any, Any]]) -> list[Json]:
    function: Callable[..., Json] = partial(dict, type="function")
    declared: list[Json] = [
        function(name=tool.name, description=tool.description, parameters=tool.params_json_schema)
        | ({"defer_loading": True} if field(tool, "defer_loading") else {})
        if isinstance(tool, FunctionTool)
        else {"type": tool.name}
        for tool in tools
    ]
    return declared + [
        function(name=target.tool_name, description=target.tool_description, parameters=target.input_json_schema)
        for target in handoffs
    ]


def output_format(schema: AgentOutputSchemaBase | None) -> Json | None:
    return None if schema is None or schema.is_plain_text() else {"format": schema.json_schema()}


def aside(settings: ModelSettings) -> ModelSettings:
    """For a question of our own, whose answer is plain text."""
    extras = plain_settings({"extra_body": settings.extra_body, "extra_args": settings.extra_args})
    choice = settings.tool_choice if settings.tool_choice in ("auto", "none") else None
    return replace(settings, tool_choice=choice, **extras)


def _declared(tool: Json) -> FunctionTool:
    """The runner never sees its calls, so it has nothing to run."""
    return FunctionTool(
        tool["name"], tool["description"], tool["parameters"], cast(Any, None), strict_json_schema=False
    )


def _is_ours(item: Any) -> bool:
    return field(item, "type") == "function_call" and item.name in TOOL_NAMES


def _shown(replies: Sequence[Any]) -> list[Any]:
    return [item for reply in replies for item in field(reply, "output") or () if not _is_ours(item)]
