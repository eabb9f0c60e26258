"""A chat model that answers Trimtab's tools on the way to each reply. Callbacks and streams see it make one call."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import aclosing, closing, contextmanager
from contextvars import copy_context
from typing import Any, Self

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessageChunk, BaseMessage, message_chunk_to_message
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables.config import var_child_runnable_config
from pydantic import SkipValidation

from trimtab.context import CallOptions, Context
from trimtab.integrations.langchain_call import Call, Request, bound
from trimtab.integrations.langchain_steps import JoinedChunks, as_chunk
from trimtab.messages import Json
from trimtab.wire.base import field


def serving_model(context: Context, options: CallOptions, model: BaseChatModel) -> BaseChatModel:
    names = (field(model, key) for key in ("model_name", "model", "model_id"))
    return _ServingModel(
        context=context,
        options=options,
        wrapped=model,
        name=model.get_name(),
        model_name=next((name for name in names if isinstance(name, str)), ""),
        profile=model.profile,
        tags=model.tags,
        metadata=model.metadata,
        disable_streaming=model.disable_streaming is True,
        cache=False,
    )


class _ServingModel(BaseChatModel):
    context: Context
    options: SkipValidation[Any]
    wrapped: SkipValidation[BaseChatModel]
    model_name: str
    tools: SkipValidation[Sequence[Any]] = ()
    settings: SkipValidation[Json] = {}  # noqa: RUF012

    @property
    def _llm_type(self) -> str:
        return "trimtab"

    def bind_tools(self, tools: Sequence[Any], **settings: Any) -> Self:
        return self.model_copy(update={"tools": tools, "settings": settings})

    def _generate(self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **more: Any) -> Any:
        call, shown = self._call(messages, stop, more), None
        while shown is None:
            model, sent = self._bound(call.begin())
            try:
                with _unwatched():
                    reply = model.invoke(sent)
            except Exception as error:
                if call.may_retry(error):
                    continue
                raise
            shown = call.took(reply)
        return ChatResult(generations=[ChatGeneration(message=shown)])

    async def _agenerate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **more: Any
    ) -> ChatResult:
        call, shown = await asyncio.to_thread(self._call, messages, stop, more), None
        while shown is None:
            model, sent = self._bound(await call.abegin())
            try:
                with _unwatched():
                    reply = await model.ainvoke(sent)
            except Exception as error:
                if await asyncio.to_thread(call.may_retry, error):
                    continue
                raise
            shown = await asyncio.to_thread(call.took, reply, asyncio.get_running_loop())
        return ChatResult(generations=[ChatGeneration(message=shown)])

    def _stream(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **more: Any
    ) -> Iterator[ChatGenerationChunk]:
        call, joined, shown = self._call(messages, stop, more), JoinedChunks(), None
        while shown is None:
            (model, sent), chunks = self._bound(call.begin()), []
            try:
                with _unwatched(), closing(model.stream(sent)) as stream:
                    for chunk in stream:
                        chunks.append(as_chunk(chunk))
                        if passed := joined.passed(chunks[-1]):
                            yield ChatGenerationChunk(message=passed)
            except Exception as error:
                if call.may_retry(error) and not chunks:
                    continue
                raise
            joined.ended(reply := _whole(chunks))
            shown = call.took(reply)
        yield ChatGenerationChunk(message=joined.closing())

    async def _astream(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **more: Any
    ) -> AsyncIterator[ChatGenerationChunk]:
        call, joined, shown = await asyncio.to_thread(self._call, messages, stop, more), JoinedChunks(), None
        while shown is None:
            (model, sent), chunks = self._bound(await call.abegin()), []
            try:
                with _unwatched():
                    async with aclosing(model.astream(sent)) as stream:
                        async for chunk in stream:
                            chunks.append(as_chunk(chunk))
                            if passed := joined.passed(chunks[-1]):
                                yield ChatGenerationChunk(message=passed)
            except Exception as error:
                if await asyncio.to_thread(call.may_retry, error) and not chunks:
                    continue
                raise
            joined.ended(reply := _whole(chunks))
            shown = await asyncio.to_thread(call.took, reply, asyncio.get_running_loop())
        yield ChatGenerationChunk(message=joined.closing())

    def _call(self, messages: list[BaseMessage], stop: Any, more: Json) -> Call:
        settings = self.settings | more | ({"stop": stop} if stop else {})
        schema = settings.get("response_format")
        schema = schema if isinstance(schema, dict) else None
        return Call(self.context, self.options, self.wrapped, messages, self.tools, settings, schema, serve_tools=True)

    def _bound(self, request: Request) -> tuple[Any, list[BaseMessage]]:
        return bound(self.wrapped, *request[1:]), request[0]


def _whole(chunks: list[AIMessageChunk]) -> BaseMessage:
    return message_chunk_to_message(chunks[0] + chunks[1:])


@contextmanager
def _unwatched() -> Iterator[None]:
    """Without the run's callbacks, and those that a context manager installs, which would count each call twice."""
    watched: list[tuple[Any, Any]]
    watched = [(variable, held) for variable, held in copy_context().items() if isinstance(held, BaseCallbackHandler)]
    for variable, _ in watched:
        variable.set(None)
    watched.append((var_child_runnable_config, config := var_child_runnable_config.get()))
    var_child_runnable_config.set({**(config or {}), "callbacks": None})
    try:
        yield
    finally:
        for variable, held in watched:
            variable.set(held)
