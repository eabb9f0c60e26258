import json
import random

import anthropic
import httpx2
import openai
import pytest

from trimtab.messages import Outcome, Overflow
from trimtab.wire.framing import MAX_EVENT_BYTES
from trimtab.wire.outcome import read_outcome
from trimtab.wire.stream import StreamReader

MAXIMUM = "This model's maximum context length is 8192 tokens."
OVERFLOWS = [
    ("prompt is too long: 9000 tokens > 8192 maximum", 8192, 9000),
    ("input length and `max_tokens` exceed context limit: 7000 + 2000 > 8192", 8192, 7000),
    (f"{MAXIMUM} However, your messages resulted in 9000 tokens.", 8192, 9000),
    ("Input tokens exceed the configured limit of 8,192 tokens. Your messages resulted in 9,000 tokens.", 8192, 9000),
    ("Your input exceeds the context window of this model.", None, None),
    (f"{MAXIMUM} However, you requested 9500 tokens (9000 in the messages, 500 in the completion).", 8192, 9000),
    ("Range of input length should be [1, 8192]", 8192, None),
    ("Your request exceeded model token limit: 8192 (requested: 9500)", 8192, None),
    ("Prompt exceeds max length", None, None),
    ("The input token count (9000) exceeds the maximum number of tokens allowed (8192).", 8192, 9000),
    ("The input token count exceeds the maximum number of tokens allowed.", None, None),
    (
        "Prompt contains 9000 tokens and 0 draft tokens, too large for model with 8192 maximum context length",
        8192,
        9000,
    ),
    (f"{MAXIMUM} However, you requested about 9500 tokens (9000 of text input, 500 in the output).", 8192, 9000),
    (f"{MAXIMUM} However, you requested 50 output tokens and your prompt contains 9000 input tokens", 8192, 9000),
    (f"{MAXIMUM} Your prompt contains at least 8193 input tokens, for a total of at least 8193 tokens.", 8192, None),
    (f"{MAXIMUM} However, your prompt contains 900000 characters", 8192, None),
    ("The decoder prompt (length 9000) is longer than the maximum model length of 8192.", 8192, 9000),
    ("request (9000 tokens) exceeds the available context size (8192 tokens), try increasing it", 8192, 9000),
    ("the prompt is longer than the context length", None, None),
    ("the input length exceeds the context length", None, None),
    ("This model's maximum prompt length is 8192 but the request contains 9000 tokens.", 8192, 9000),
    ("Please reduce the length of the messages or completion.", None, None),
    ("The number of tokens to keep from the initial prompt is greater than the context length.", None, None),
    ("prompt token count of 9000 exceeds the limit of 8192", 8192, 9000),
    ("invalid params, context window exceeds limit (2013)", None, None),
    ("The input (9000 tokens) is longer than the model's context length (8192 tokens).", 8192, 9000),
    ("capability_rejected: prompt_too_long", None, None),
    ("input length (9000 tokens) exceeds the model's maximum context length (8192 tokens)", 8192, 9000),
]


@pytest.mark.parametrize(("message", "limit", "size"), OVERFLOWS)
def test_overflow_is_read_in_every_wording_and_wrapping(message, limit, size):
    inner = {"error": {"message": message}}
    routed = {"error": {"message": "Provider returned error", "code": 400, "metadata": {"raw": json.dumps(inner)}}}
    for body, status in (inner, 400), (inner, 401), (routed, 200), ([inner], 400), ({"error": message}, 500):
        assert read_outcome(body, status).overflow == Overflow(limit, size)
        assert read_outcome(json.dumps(body).encode(), status).overflow == Overflow(limit, size)


def test_overflow_is_read_from_fields_and_stop_reasons():
    error = {"type": "exceed_context_size_error", "n_prompt_tokens": 9000, "n_ctx": 2048}
    assert read_outcome({"error": error}, 400).overflow == Overflow(2048, 9000)
    assert read_outcome({"error": {"type": "request_too_large"}}, 413).overflow == Overflow(of_bytes=True)
    assert read_outcome({"choices": [{"finish_reason": "model_context_window_exceeded"}]}).overflow
    partial = read_outcome(
        {"content": [{"type": "text", "text": "So"}], "stop_reason": "model_context_window_exceeded"}
    )
    assert partial == Outcome(reply="So", truncated=True)


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (413, "Request too large for model on tokens per minute (TPM): Limit 6000, Requested 9000"),
        (429, "Please reduce the prompt length; the prompt is too long for now"),
        (400, f"max_tokens=9000 cannot be greater than max_model_len. {MAXIMUM}"),
        (400, "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]"),
        (401, "Incorrect API key provided: sk-canary123"),
    ],
)
def test_look_alikes_are_plain_errors_whose_text_is_not_kept(status, message):
    body = {"error": {"message": message, "type": "some_error", "code": "sk-canary123"}}
    assert read_outcome(body, status) == Outcome(error=f"{status} some_error")


@pytest.mark.parametrize("sdk", [openai.OpenAI, anthropic.Anthropic])
def test_sdk_exceptions_are_read(sdk):
    body = {"type": "error", "error": {"type": "invalid_request_error", "message": OVERFLOWS[0][0]}}
    transport = httpx2.MockTransport(lambda request: httpx2.Response(400, json=body))
    client = sdk(api_key="k", base_url="http://127.0.0.1", http_client=httpx2.Client(transport=transport))
    with pytest.raises((openai.APIError, anthropic.APIError)) as caught:
        client.post("/x", cast_to=object)
    assert read_outcome(caught.value) == Outcome(overflow=Overflow(8192, 9000), error="400 invalid_request_error")
    assert read_outcome(TimeoutError("slow")) == Outcome(error="TimeoutError")


@pytest.mark.parametrize(
    "usage",
    [
        {"prompt_tokens": 100, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 60}},
        {"prompt_tokens": 100, "completion_tokens": 5, "prompt_cache_hit_tokens": 60},
        {"prompt_tokens": 100, "completion_tokens": 5, "cache_read_input_tokens": 60},
        {"input_tokens": 100, "output_tokens": 5, "input_tokens_details": {"cached_tokens": 60}},
        {"input_tokens": 10, "output_tokens": 5, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 30},
        anthropic.types.Usage(input_tokens=40, output_tokens=5, cache_read_input_tokens=60),
        {
            "input_tokens": 900,
            "output_tokens": 5,
            "iterations": [
                {"type": "message", "input_tokens": 860},
                {"type": "message", "input_tokens": 40, "cache_read_input_tokens": 60},
                {"type": "compaction", "input_tokens": 7},
            ],
        },
    ],
)
def test_cached_tokens_count_once(usage):
    assert read_outcome(usage) == read_outcome({"usage": usage}) == Outcome(100, 60, 5)


@pytest.mark.parametrize("given", [None, 3, "", {}, {"usage": {"prompt_tokens": 0}}, {"usage": {"input_tokens": "9"}}])
def test_missing_or_zero_usage_is_unknown(given):
    assert read_outcome(given) == Outcome()


def delta(**fields):
    return {"choices": [{"index": 0, "delta": fields}]}


CALL = {"type": "function_call", "call_id": "c", "name": "look", "arguments": '{"q":1}'}
STREAMS = {
    "chat": [
        delta(content="订单"),
        delta(content="已发货"),
        delta(tool_calls=[{"index": 0, "id": "c", "function": {"name": "look", "arguments": '{"q"'}}]),
        delta(tool_calls=[{"index": 0, "function": {"arguments": ":1}"}}]),
        {"choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls"}]},
        {"choices": [], "usage": {"prompt_tokens": 100, "completion_tokens": 5, "prompt_cache_hit_tokens": 60}},
    ],
    "anthropic": [
        {"type": "message_start", "message": {"usage": {"input_tokens": 40, "cache_read_input_tokens": 60}}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "thinking_delta", "thinking": "Hm"}},
        {"type": "content_block_delta", "index": 1, "delta": {"type": "text_delta", "text": "订单已发货"}},
        {"type": "content_block_start", "index": 2, "content_block": {"type": "tool_use", "name": "look", "input": {}}},
        {"type": "content_block_delta", "index": 2, "delta": {"type": "input_json_delta", "partial_json": '{"q":1}'}},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 5}},
        {"type": "message_stop"},
    ],
    "responses": [
        {"type": "response.created", "response": {"error": None}},
        {"type": "response.output_item.added", "output_index": 0, "item": {"type": "message"}},
        {"type": "response.output_text.delta", "delta": "订单已发货"},
        {
            "type": "response.completed",
            "response": {
                "output": [{"type": "message", "content": [{"type": "output_text", "text": "订单已发货"}]}, CALL],
                "usage": {"input_tokens": 100, "output_tokens": 5, "input_tokens_details": {"cached_tokens": 60}},
            },
        },
    ],
}
WHOLE = Outcome(100, 60, 5, '订单已发货\nlook({"q":1})')


def sse(events, newline="\n"):
    lines = (f": ping\n\nevent: e\ndata: {json.dumps(event, ensure_ascii=False)}\n\n" for event in events)
    return "".join(lines).replace("\n", newline).encode()


def read_bytes(data, most):
    reader, rng, at = StreamReader(), random.Random(most), 0
    while at < len(data):
        size = rng.randint(1, most)
        reader.feed_bytes(data[at : at + size])
        at += size
    return reader.outcome()


@pytest.mark.parametrize("name", STREAMS)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("most", [1, 7, 5000])
def test_a_stream_reads_the_same_wherever_it_is_split(name, newline, most):
    assert read_bytes(sse(STREAMS[name], newline), most) == WHOLE


@pytest.mark.parametrize("name", STREAMS)
def test_sdk_events_read_like_bytes(name):
    headers = {"content-type": "text/event-stream"}
    data = "".join(f"event: {event.get('type', '')}\ndata: {json.dumps(event)}\n\n" for event in STREAMS[name])
    http = httpx2.Client(transport=httpx2.MockTransport(lambda _: httpx2.Response(200, text=data, headers=headers)))
    sdk = anthropic.Anthropic if name == "anthropic" else openai.OpenAI
    client, reader = sdk(api_key="k", base_url="http://127.0.0.1", http_client=http), StreamReader()
    if name == "responses":
        events = client.responses.create(model="m", input="x", stream=True)
    else:
        create = client.messages.create if name == "anthropic" else client.chat.completions.create
        events = create(model="m", messages=[], max_tokens=9, stream=True)
    for event in events:
        reader.feed_event(event)
    assert reader.outcome() == WHOLE


@pytest.mark.parametrize("name", STREAMS)
def test_a_stream_that_stops_early_is_an_error_with_its_text_so_far(name):
    outcome = read_bytes(sse(STREAMS[name][:3]) + b'data: {"cho', 9)
    assert outcome.error == "incomplete_stream"
    assert outcome.reply.startswith("订单已发货")


@pytest.mark.parametrize(
    "data",
    [
        sse([{"type": "response.failed", "response": {"error": {"code": "context_length_exceeded"}}}]),
        sse([{"type": "error", "code": "context_length_exceeded"}]),
        sse([{"error": {"code": "context_length_exceeded"}}]),
        b'error: {"type":"exceed_context_size_error"}\n\n',
        b'{"error": {"code": "context_length_exceeded"}}',
    ],
)
def test_overflow_under_status_200_is_found(data):
    outcome = read_bytes(data, 3)
    assert outcome.overflow == Overflow()
    assert outcome.error


def test_long_streams_are_read_whole_and_oversized_events_are_skipped():
    huge = b"data: " + b"x" * (MAX_EVENT_BYTES + 1) + b"\n\n"
    data = sse([delta(content="订")] * 3000) + huge + sse(STREAMS["chat"])
    assert read_bytes(data, 20_000).reply == "订" * 3000 + WHOLE.reply
