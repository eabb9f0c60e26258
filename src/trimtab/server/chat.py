"""`POST /chat/{session_id}`: the server keeps the history, and the client sends one message at a time."""

import asyncio
from collections.abc import AsyncIterator
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from pydantic import BaseModel, ConfigDict, Field
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from trimtab.engine.conversation import Conversation
from trimtab.errors import InputError, TrimtabError
from trimtab.jsonio import to_bytes
from trimtab.messages import Json
from trimtab.recovery import Exchange
from trimtab.server.caller import Caller
from trimtab.server.dialogue import Dialogue
from trimtab.server.gateway import Gateway
from trimtab.server.responses import HttpError, json_response, refusal
from trimtab.server.upstream_serving import served
from trimtab.serving import Serving
from trimtab.wire.content import GAP
from trimtab.wire.stream import StreamReader

_turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()


class Message(BaseModel):
    model_config = ConfigDict(extra="forbid")

    user_message: str
    system: str | None = Field(None, description="The system prompt, for this message and those after it.")
    model: str | None = Field(None, description="The model, for this message and those after it.")
    max_tokens: int | None = Field(None, ge=1)
    temperature: float | None = Field(None, allow_inf_nan=False)
    documents: list[dict[str, Any]] | None = Field(None, description="Retrieved chunks, each with an id and a text.")
    stream: bool = Field(False, description="Send `delta` events, and then the answer as the last event.")


class Answer(BaseModel):
    reply: str
    call: int = Field(description="The call's number in the conversation's log.")
    tokens: int = Field(description="The size of the input that was sent.")
    truncated: bool = Field(description="The reply stopped at a length limit.")


class Turn(Response):
    """A response that calls the upstream while it is being sent, so that both end together."""

    def __init__(self, gateway: Gateway, caller: Caller, conversation: Conversation, message: Message) -> None:
        if not message.user_message.strip():
            raise InputError("user_message is empty.")
        super().__init__()
        self._gateway, self._caller, self._conversation, self._message = gateway, caller, conversation, message

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._send, self._started = send, False
        try:
            # Turns that reach one worker together are taken in order. Between workers, the store decides.
            async with _turns.setdefault(self._conversation.id, asyncio.Lock()):
                answer = await self._take()
        except TrimtabError as error:
            answer = refusal(error)
        if self._started or (self._message.stream and answer.status_code == 200):
            await self._event(bytes(answer.body), last=True)
        else:
            await answer(scope, receive, send)

    async def _take(self) -> Response:
        gateway, caller, message = self._gateway, self._caller, self._message
        recovery = gateway.recovery
        dialogue = await recovery.off_loop(Dialogue.load, recovery.context, self._conversation)
        system = dialogue.system if message.system is None else message.system
        chosen = message.model or dialogue.model
        body = _request(message, dialogue, system, chosen or gateway.model or await gateway.models.only_model(caller))
        options = await gateway.options(caller, self._conversation.session, "chat", body)
        options["documents"] = message.documents
        url, headers = (
            gateway.upstream.url("/v1/chat/completions"),
            [*caller.credentials, ("content-type", "application/json")],
        )
        # The log is this client's only history, so nothing may be sent without it.
        exchange, serving = Exchange(recovery, body, options, must_fit=True), None
        if recovery.serve_tools:
            serving = await recovery.off_loop(partial(Serving, recovery, body, options, must_fit=True, from_log=True))
        call = (
            served(gateway, serving, caller, url, headers) if serving else gateway.call(exchange, caller, url, headers)
        )
        async with call as reply:
            if not isinstance(reply.content, bytes):
                await self._relay_text(reply.content)
            elif reply.response.status >= 400:
                waits = {name: value for name, value in reply.response.headers.items() if "retry-after" in name.lower()}
                return Response(reply.content, reply.response.status, waits, reply.response.content_type)
            elif reply.response.status >= 300:
                raise HttpError(502, f"The upstream answered {reply.response.status}, a redirect. Check --upstream.")
        exchange = serving.exchange if serving else exchange
        outcome, fitted = exchange.outcome, exchange.fitted
        if not (outcome and fitted):
            raise HttpError(502, "The call after a hidden step could not be made. The server's log has the cause.")
        texts = serving.texts if serving else [outcome.reply]
        if outcome.error or not (texts and texts[-1]):
            raise HttpError(502, f"The upstream gave no whole reply: {outcome.error or 'it was empty'}.")
        await recovery.off_loop(dialogue.extend, fitted.report.call, texts[-1], system, chosen)
        told = {"call": fitted.report.call, "tokens": fitted.tokens, "truncated": outcome.truncated}
        return json_response({"reply": GAP.join(filter(None, texts)), **told})

    async def _relay_text(self, chunks: AsyncIterator[bytes]) -> None:
        reader = StreamReader()
        async for chunk in chunks:
            if self._message.stream and (text := reader.feed_for_text(chunk)):
                await self._event(to_bytes({"delta": text}))

    async def _event(self, data: bytes, last: bool = False) -> None:
        if not self._started:
            self._started = True
            headers = [(b"content-type", b"text/event-stream; charset=utf-8"), (b"cache-control", b"no-cache")]
            await self._send({"type": "http.response.start", "status": 200, "headers": headers})
        await self._send({"type": "http.response.body", "body": b"data: %b\n\n" % data, "more_body": not last})


def _request(message: Message, dialogue: Dialogue, system: str | None, model: str | None) -> Json:
    lead = [{"role": "system", "content": system}] if system else []
    body = {
        "model": model,
        "messages": [*lead, *dialogue.messages, {"role": "user", "content": message.user_message}],
        "max_tokens": message.max_tokens,
        "temperature": message.temperature,
        **({"stream": True, "stream_options": {"include_usage": True}} if message.stream else {}),
    }
    return {key: value for key, value in body.items() if value is not None}
