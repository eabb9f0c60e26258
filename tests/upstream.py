"""A stand-in provider on loopback. It speaks all three formats, counts tokens, and refuses what is too big."""

import asyncio
import json
import threading
import time
from collections import deque
from dataclasses import dataclass

from aiohttp import web

from tests.validators import check_anthropic, check_chat, check_responses
from trimtab.intake.counting import load_tokenizer
from trimtab.jsonio import strings_in
from trimtab.store.codec import to_stored

count = load_tokenizer(None)
PATIENCE = 30
"""Seconds to wait for what must happen. Only a failing test waits this long."""
CHECKS = {"completions": check_chat, "messages": check_anthropic, "responses": check_responses}


@dataclass
class Received:
    method: str
    path: str
    headers: dict
    raw: bytes

    @property
    def body(self):
        return json.loads(self.raw)

    @property
    def text(self):
        return json.dumps(self.body, ensure_ascii=False)


class Upstream:
    """`calls` has each POST. `script` has handlers for the next ones, and `pages` the JSON that a GET finds.

    `answer`, if given, turns each `Received` into a status and a JSON body instead.
    """

    def __init__(self, window=None, answer=None):
        self.answer = answer
        self.window, self.reply, self.scale, self.usage = window, "Noted.", 1.0, None
        self.calls, self.gets, self.script, self.pages = [], [], deque(), {}
        self.loop = asyncio.new_event_loop()
        app = web.Application(client_max_size=1 << 30)
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, handler_cancellation=True, auto_decompress=False, shutdown_timeout=0.1)
        self.loop.run_until_complete(self._runner.setup())
        self.loop.run_until_complete(web.TCPSite(self._runner, "127.0.0.1", 0).start())
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self._thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self._thread.start()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self.loop).result()
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self.loop.close()

    def answer_next(self, body, status=200, headers=None):
        async def handler(request):
            return web.json_response(body, status=status, headers=headers)

        self.script.append(handler)

    def stream_next(self, *steps):
        """A step is bytes to send, a threading.Event to wait for, or "abort". The result is set at the end."""
        closed = threading.Event()

        async def handler(request):
            response = web.StreamResponse(headers={"content-type": "text/event-stream"})
            await response.prepare(request)
            try:
                for step in steps:
                    if isinstance(step, bytes):
                        await response.write(step)
                        await asyncio.sleep(0)
                    elif step == "abort":
                        request.transport.close()
                    else:
                        while not step.is_set():
                            await asyncio.sleep(0.005)
            finally:
                closed.set()
            return response

        self.script.append(handler)
        return closed

    async def _handle(self, request):
        headers = {name.lower(): value for name, value in request.headers.items()}
        received = Received(request.method, request.raw_path, headers, await request.read())
        if request.method != "POST":
            self.gets.append(received)
            return web.json_response(
                self.pages.get(request.path, {}), status=200 if request.path in self.pages else 404
            )
        self.calls.append(received)
        if self.script:
            return await self.script.popleft()(request)
        if self.answer:
            status, reply = self.answer(received)
            return web.json_response(reply, status=status, headers={"location": f"{self.url}/elsewhere"})
        kind, body = request.path.rpartition("/")[2], received.body
        try:
            CHECKS[kind](body)
        except Exception as problem:
            return web.json_response({"error": {"message": f"invalid: {problem!r}"}}, status=400)
        size = int(size_of(body) * self.scale)
        if self.window and size > self.window:
            if kind == "responses" and body.get("stream"):
                return _events(failed_response_events())
            return web.json_response(overflow(kind, size, self.window), status=400)
        whole, events = REPLIES[kind](self.reply, size if self.usage is None else self.usage)
        return _events(events) if body.get("stream") else web.json_response(whole)


def size_of(body):
    """The tokens of every string in the prompt, and one for each."""

    prompt = [body.get(key) for key in ("system", "instructions", "tools", "messages", "input")]
    return sum(1 + (count(text) if len(text) < 100_000 else 800) for text in strings_in(prompt))


def overflow(kind, size, window):
    if kind == "messages":
        message = f"prompt is too long: {size} tokens > {window} maximum"
        return {"type": "error", "error": {"type": "invalid_request_error", "message": message}}
    message = (
        f"This model's maximum context length is {window} tokens. However, your messages resulted in {size} tokens."
        if kind == "completions"
        else "Your input exceeds the context window of this model."
    )
    return {"error": {"type": "invalid_request_error", "code": "context_length_exceeded", "message": message}}


def sse(event):
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event, ensure_ascii=False)}\n\n".encode()


def _events(events):
    return web.Response(body=b"".join(map(sse, events)), content_type="text/event-stream")


def chat_reply(text, size):
    usage = {"prompt_tokens": size, "completion_tokens": 2, "prompt_tokens_details": {"cached_tokens": size // 2}}
    usage["total_tokens"] = size + 2
    base = {"id": "c1", "created": 1, "model": "m", "object": "chat.completion.chunk"}
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    deltas = [{"role": "assistant", "content": text[:3]}, {"content": text[3:]}]
    events = [{**base, "choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    events += [{**base, "choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]}]
    events += [{**base, "choices": [], "usage": usage}, "[DONE]"]
    return {**base, "object": "chat.completion", "choices": [choice], "usage": usage}, events


def anthropic_reply(text, size):
    usage = {"input_tokens": size - size // 2, "cache_read_input_tokens": size // 2, "output_tokens": 2}
    opened = {"id": "m1", "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage}
    events = [
        {"type": "message_start", "message": opened},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 2}},
        {"type": "message_stop"},
    ]
    return {**opened, "content": [{"type": "text", "text": text}], "stop_reason": "end_turn"}, events


_OPENED_RESPONSE = {"id": "r1", "object": "response", "model": "m", "status": "in_progress", "output": []}


def responses_reply(text, size):
    usage = {"input_tokens": size, "output_tokens": 2, "input_tokens_details": {"cached_tokens": size // 2}}
    item, part = {"id": "i1", "type": "message", "role": "assistant"}, {"type": "output_text", "annotations": []}
    output = [{**item, "content": [{**part, "text": text}]}]
    whole = {**_OPENED_RESPONSE, "status": "completed", "output": output, "usage": usage}
    place = {"item_id": "i1", "output_index": 0, "content_index": 0}
    return whole, [
        {"type": "response.created", "response": _OPENED_RESPONSE},
        {"type": "response.output_item.added", "output_index": 0, "item": {**item, "content": []}},
        {"type": "response.content_part.added", **place, "part": {**part, "text": ""}},
        {"type": "response.output_text.delta", **place, "delta": text, "logprobs": [], "sequence_number": 3},
        {"type": "response.completed", "response": whole, "sequence_number": 4},
    ]


def failed_response_events():
    failed = {**_OPENED_RESPONSE, "status": "failed", **overflow("responses", 0, 0)}
    return [{"type": "response.created", "response": _OPENED_RESPONSE}, {"type": "response.failed", "response": failed}]


REPLIES = {"completions": chat_reply, "messages": anthropic_reply, "responses": responses_reply}
RULE = "Never delete the staging database."


def history(turns, topic="parcel"):
    """A conversation of about 100 tokens a turn that opens with RULE, in a shape that all three formats take."""
    messages = [{"role": "user", "content": f"Help me trace each {topic}. {RULE}"}]
    for turn in range(turns):
        facts = " ".join(f"The {topic} {turn}-{n} left depot {turn * 7 + n} on time." for n in range(6))
        messages += [{"role": "assistant", "content": facts}, {"role": "user", "content": f"And batch {turn + 1}?"}]
    return messages


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.01)
    return found


def outcomes(context):
    """Every outcome in the log."""
    log = context.log
    found = (log.outcomes(row.id, range(1, row.calls + 1)) for row in log.conversations())
    stored = (to_stored(by_call[number]) for by_call in found for number in sorted(by_call))
    return [outcome for outcome in stored if outcome]
