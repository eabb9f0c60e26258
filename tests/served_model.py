"""A scripted model for `Upstream`, and the real SDKs as clients that keep a history, in all three formats."""

import json
from itertools import count, pairwise

import anthropic
import openai
from aiohttp import web

from tests.upstream import CHECKS, sse
from tests.validators import require
from trimtab.jsonio import canonical, digest, plain
from trimtab.wire import wire_named

WIRES = ("chat", "anthropic", "responses")
KINDS = dict(zip(("completions", "messages", "responses"), WIRES, strict=True))
RECALL = ("trimtab_recall", {"query": "customs seal"})
WEATHER = ("weather", {"city": "Oslo"})
THINK = object()
INPUT_TOKENS, OUTPUT_TOKENS = 100, 7


class Model:
    """Each reply is a list of texts, calls and THINK, or a function of the request that gives one."""

    def __init__(self, upstream):
        self.upstream, self._ids = upstream, count()

    def says(self, *replies):
        self.upstream.script.extend(self._handler(parts) for parts in replies)

    def _handler(self, parts):
        async def handler(request):
            received, kind = self.upstream.calls[-1], request.path.rpartition("/")[2]
            try:
                CHECKS[kind](received.body)
                _check_signatures(received.body)
            except AssertionError as problem:
                return web.json_response({"error": {"message": str(problem)}}, status=400)
            whole, events = self.reply(KINDS[kind], parts(received) if callable(parts) else parts, received.body)
            if not received.body.get("stream"):
                return web.json_response(whole)
            return web.Response(body=b"".join(map(sse, events)), content_type="text/event-stream")

        return handler

    def reply(self, wire, parts, body):
        return {"chat": _chat, "anthropic": _anthropic, "responses": _responses}[wire](parts, body, self._ids)


def _signature(body, messages):
    """Like Claude's, it covers the tools and all that came before."""
    return "sig+" + digest(canonical([body.get("tools"), list(map(wire_named("anthropic").identity, messages))]))


def _check_signatures(body):
    for at, message in enumerate(body.get("messages", ())):
        for block in message["content"] if isinstance(message.get("content"), list) else ():
            is_valid = block["type"] != "thinking" or block["signature"] == _signature(body, body["messages"][:at])
            require(is_valid, "Invalid signature: the block is bound to a different conversation")


def _halves(text):
    return text[:4], text[4:]


def _chat(parts, body, ids):
    message, deltas = {"role": "assistant", "content": None}, [{"role": "assistant", "content": ""}]
    for part in parts:
        if isinstance(part, tuple):
            calls, arguments = message.setdefault("tool_calls", []), json.dumps(part[1])
            call = {"id": f"call_{next(ids)}", "type": "function", "function": {"name": part[0], "arguments": ""}}
            pieces = [call, *({"function": {"arguments": half}} for half in _halves(arguments))]
            deltas += [{"tool_calls": [{"index": len(calls), **piece}]} for piece in pieces]
            calls.append({**call, "function": {"name": part[0], "arguments": arguments}})
        else:
            key, text = ("reasoning_content", "Let me think.") if part is THINK else ("content", part)
            message[key] = text
            deltas += [{key: half} for half in _halves(text)]
    stop = "tool_calls" if "tool_calls" in message else "stop"
    usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS, "total_tokens": 107}
    base = {"id": f"c{next(ids)}", "created": 1, "model": "m", "object": "chat.completion.chunk"}
    events = [{**base, "choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    events += [{**base, "choices": [{"index": 0, "delta": {}, "finish_reason": stop}]}]
    choice = {"index": 0, "message": message, "finish_reason": stop}
    whole = {**base, "object": "chat.completion", "choices": [choice], "usage": usage}
    return whole, [*events, {**base, "choices": [], "usage": usage}, "[DONE]"]


def _anthropic(parts, body, ids):
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": 1}
    opened = {
        "id": f"m{next(ids)}",
        "type": "message",
        "role": "assistant",
        "model": "m",
        "content": [],
        "usage": usage,
    }
    content, events = [], [{"type": "message_start", "message": opened}, {"type": "ping"}]
    for index, part in enumerate(parts):
        if part is THINK:
            block = {"type": "thinking", "thinking": "Let me think.", "signature": _signature(body, body["messages"])}
            empty = {"thinking": "", "signature": ""}
            deltas = [{"type": f"{key}_delta", key: block[key]} for key in empty]
        elif isinstance(part, tuple):
            block, empty = {"type": "tool_use", "id": f"t{next(ids)}", "name": part[0], "input": part[1]}, {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": half} for half in _halves(json.dumps(part[1]))]
        else:
            block, empty = {"type": "text", "text": part}, {"text": ""}
            deltas = [{"type": "text_delta", "text": half} for half in _halves(part)]
        content.append(block)
        events.append({"type": "content_block_start", "index": index, "content_block": block | empty})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    stop = {"stop_reason": "tool_use" if any(isinstance(part, tuple) for part in parts) else "end_turn"}
    output = {"output_tokens": OUTPUT_TOKENS}
    events += [{"type": "message_delta", "delta": stop, "usage": output}, {"type": "message_stop"}]
    return {**opened, **stop, "content": content, "usage": usage | output}, events


def _responses(parts, body, ids):
    opened = {"id": f"r{next(ids)}", "object": "response", "model": "m", "output": [], "tools": body.get("tools", [])}
    output, events = [], [{"type": "response.created", "response": opened}]
    for index, part in enumerate(parts):
        name = f"i{next(ids)}"
        place = {"item_id": name, "output_index": index}
        if part is THINK:
            item, empty, inner = {"type": "reasoning", "summary": [], "encrypted_content": "sealed"}, {}, []
        elif isinstance(part, tuple):
            item = {"type": "function_call", "call_id": f"c{name}", "name": part[0], "arguments": json.dumps(part[1])}
            empty, inner = (
                {"arguments": ""},
                [{"type": "response.function_call_arguments.delta", "delta": item["arguments"]}],
            )
        else:
            text = {"type": "output_text", "text": part, "annotations": []}
            item, empty = {"type": "message", "role": "assistant", "content": [text]}, {"content": []}
            inner = [{"type": "response.content_part.added", "content_index": 0, "part": {**text, "text": ""}}]
            delta = {"type": "response.output_text.delta", "content_index": 0, "logprobs": []}
            inner += [{**delta, "delta": half} for half in _halves(part)]
        output.append(item := {"id": name, **item})
        events.append({"type": "response.output_item.added", "output_index": index, "item": item | empty})
        events += [event | place for event in inner]
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    whole = {**opened, "status": "completed", "output": output, "usage": usage}
    events.append({"type": "response.completed", "response": whole})
    return whole, [{**event, "sequence_number": number} for number, event in enumerate(events)]


def sdk(wire, url, is_async=False, **options):
    if wire == "anthropic":
        kind = anthropic.AsyncAnthropic if is_async else anthropic.Anthropic
        return kind(base_url=url, api_key="key", max_retries=0, **options)
    return (openai.AsyncOpenAI if is_async else openai.OpenAI)(
        base_url=f"{url}/v1", api_key="key", max_retries=0, **options
    )


class Agent:
    """Keeps its history as each SDK's own guide does. `seen` is all that the SDK gave it."""

    more_tools = ()

    def __init__(self, wire, client, stream, messages=()):
        self.wire, self.client, self.stream, self.messages, self.seen = wire, client, stream, list(messages), []

    @property
    def resource(self):
        name = {"chat": "chat", "anthropic": "messages", "responses": "responses"}[self.wire]
        return self.client.chat.completions if name == "chat" else getattr(self.client, name)

    @property
    def request(self):
        wire = wire_named(self.wire)
        tools = [wire.tool_definition("weather", "The forecast.", {"type": "object", "properties": {}})]
        return {
            "model": "m",
            wire.history_key: list(self.messages),
            "tools": [*tools, *self.more_tools],
            wire.max_tokens_keys[-1]: 200,
        }

    def ask(self, text=None, **extra):
        self.messages += [{"role": "user", "content": text}] if text else []
        if not self.stream:
            return self.take(self.resource.create(**self.request, **extra))
        if self.wire == "chat":  # Its `stream` helper takes only strict tools.
            state = openai.lib.streaming.chat.ChatCompletionStreamState()
            for chunk in self.resource.create(**self.request, **extra, stream=True):
                self.seen.append(plain(chunk))
                state.handle_chunk(chunk)
            return self.take(state.get_final_completion())
        with self.resource.stream(**self.request, **extra) as events:
            self.seen += map(plain, events)
            return self.take(events.get_final_message() if self.wire == "anthropic" else events.get_final_response())

    def take(self, reply):
        self.seen.append(plain(reply))
        wire, self.reply = wire_named(self.wire), reply
        if self.wire == "anthropic":
            said = [{"role": "assistant", "content": reply.content}]
        else:
            said = reply.output if self.wire == "responses" else [reply.choices[0].message]
        read = [wire.read(plain(message)) for message in said]
        self.text = "\n\n".join(line for message in read for line in message.text.split("\n") if line)
        self.calls = [call for message in read for call in message.calls]
        self.messages += [*said, *wire.answers(self.calls, plain(said), "Sunny.")] if self.calls else said
        usage = plain(reply.usage)
        self.usage = tuple(usage.get(a, usage.get(b)) for a, b in _USAGE_KEYS)
        return self.text


_USAGE_KEYS = (("input_tokens", "prompt_tokens"), ("output_tokens", "completion_tokens"))


def sent(upstream, wire, at=-1):
    """The messages of a request that the model got, without their spelling."""
    reader = wire_named(wire)
    return list(map(reader.identity, upstream.calls[at].body[reader.history_key]))


def extends(upstream, wire):
    """Whether each request began with the one before, so that the provider's cache held."""
    requests = [sent(upstream, wire, at) for at in range(len(upstream.calls))]
    tools = {canonical(call.body["tools"]) for call in upstream.calls}
    return len(tools) == 1 and all(b[: len(a)] == a for a, b in pairwise(requests))
