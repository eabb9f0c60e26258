import base64
import json
import struct
import zlib

import anthropic
import httpx2
import pytest

from tests.served_model import RECALL, Model
from trimtab import wrap, wrapper_of
from trimtab.messages import Outcome
from trimtab.wire.stream import StreamReader

EVENTS = [
    {"type": "message_start", "message": {"content": [], "usage": {"input_tokens": 2600}}},
    {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
    *({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}} for text in "订单"),
    {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 2}},
    {"type": "message_stop"},
]


def frame(payload):
    pairs = (b":event-type", b"chunk"), (b":message-type", b"event")
    headers = b"".join(struct.pack(f">B{len(k)}sBH{len(v)}s", len(k), k, 7, len(v), v) for k, v in pairs)
    data = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(data), len(headers))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + data
    return message + struct.pack(">I", zlib.crc32(message))


FRAMES = [frame({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}) for event in EVENTS]


def test_each_event_reaches_the_caller_before_the_next_is_sent():
    unsent = list(FRAMES)

    def answer(request):
        frames = (unsent.pop(0) for _ in FRAMES)
        return httpx2.Response(200, headers={"content-type": "application/vnd.amazon.eventstream"}, content=frames)

    http = httpx2.Client(transport=httpx2.MockTransport(answer))
    keys = {"aws_access_key": "a", "aws_secret_key": "b", "aws_region": "us-east-1"}
    client = wrap(anthropic.AnthropicBedrock(**keys, base_url="http://127.0.0.1", http_client=http))
    messages = [{"role": "user", "content": "word " * 2000}]
    stream = client.messages.create(
        model="us.anthropic.claude-sonnet-4-6", max_tokens=9, messages=messages, stream=True
    )
    assert [len(unsent) for _ in stream] == [5, 4, 3, 2, 1, 0]
    counts = wrapper_of(client).counts
    assert (counts["input_tokens"], counts["output_tokens"], counts["provider_errors"]) == (2600, 2, 0)


def test_served_steps_make_one_stream_of_frames():
    model, replies = Model(None), [["Looking.", RECALL], ["订单"]]

    def answer(request):
        events = model.reply("anthropic", replies.pop(0), {})[1]
        frames = (frame({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}) for event in events)
        return httpx2.Response(200, headers={"content-type": "application/vnd.amazon.eventstream"}, content=frames)

    http = httpx2.Client(transport=httpx2.MockTransport(answer))
    keys = {"aws_access_key": "a", "aws_secret_key": "b", "aws_region": "us-east-1"}
    client = wrap(anthropic.AnthropicBedrock(**keys, base_url="http://127.0.0.1", http_client=http), serve_tools=True)
    messages = [{"role": "user", "content": "Which seal?"}]
    with client.messages.stream(model="us.anthropic.claude-sonnet-4-6", max_tokens=9, messages=messages) as stream:
        assert [block.text for block in stream.get_final_message().content] == ["Looking.\n\n订单"]


def read(data, size):
    reader = StreamReader()
    for at in range(0, len(data), size):
        reader.feed_for_text(data[at : at + size])
    return reader.outcome()


@pytest.mark.parametrize("size", [1, 13, 5000])
def test_frames_read_the_same_wherever_they_are_split(size):
    assert read(b"".join(FRAMES), size) == Outcome(2600, None, 2, "订单")
    assert read(b"".join(FRAMES[:3]) + FRAMES[3][:20], size).error == "incomplete_stream"
    assert read(frame({"message": "Input is too long for requested model."}), size).overflow
