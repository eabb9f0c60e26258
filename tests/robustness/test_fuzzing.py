"""Seeded and quick. For a long run with fresh seeds: TRIMTAB_TEST_EXAMPLES=5000 pytest tests/robustness -k fuzzing"""

import gzip
import json
import os
import random
from contextlib import suppress
from itertools import pairwise

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests import upstream
from tests.histories import WIRES, History, grow, png, tool
from trimtab import Context, InputError, TrimtabError
from trimtab.engine.logged_call import LoggedCall
from trimtab.history.authors import own_sentences
from trimtab.intake.counting import load_tokenizer
from trimtab.intake.documents import chunk
from trimtab.intake.files import read_requests
from trimtab.intake.reducers import densify, describe, excerpt, html_text, restore
from trimtab.text.passages import passage_spans
from trimtab.text.sentences import sentence_spans
from trimtab.wire.outcome import read_outcome
from trimtab.wire.stored_fields import NOT_STORED
from trimtab.wire.stream import StreamReader

_LONG_RUN = int(os.environ.get("TRIMTAB_TEST_EXAMPLES", "0"))
fuzz = settings(
    max_examples=_LONG_RUN or 60,
    derandomize=not _LONG_RUN,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
count = load_tokenizer(None)

PIECES = [
    *"\n\n\n\r\t  \"'`{}[]()<>:;,.|§#*-=_\\/@0123。：“”中😀\0\x1b\ufeff\u2028\x85²",
    *("\r\n", "```", "> ", "<html>", "<div>", "</div>", "<script>", "<!--", "<trimtab-data>", "</trimtab-data>"),
    *(
        "Never ",
        "do this. ",
        "My name is ",
        "不要",
        "Error: ",
        "From: a\nTo: b\n",
        "3 rows",
        "m1-22",
        "src/a.py",
        "1e999",
    ),
    *('{"a":1}', '[{"a":1,"b":2},{"a":3,"b":4}]', "a,b,c\n", "@@ -1 +1 @@\n", "def f():\n", "Traceback ", "null"),
]
texts = st.lists(
    st.builds(str.__mul__, st.sampled_from(PIECES) | st.text(max_size=6), st.sampled_from([1, 1, 1, 1, 2, 9, 150])),
    max_size=25,
).map("".join)
ODD = [
    None,
    True,
    0,
    -1,
    1.5,
    10**400,
    float("inf"),
    "",
    "x",
    "\ud800",
    "\0",
    [],
    {},
    [None],
    [[]],
    [{}],
    ["x"],
    {"type": []},
]
ODD += [
    "user",
    "assistant",
    "tool",
    "system",
    "text",
    "tool_use",
    "tool_result",
    "function_call",
    "message",
    "reasoning",
]
randoms = st.integers(0, 2**32).map(random.Random)


def spoiled(value, rng, extra=()):
    """A copy with a few of its parts removed, repeated, swapped for another part or replaced by something odd."""
    root = [json.loads(json.dumps(value))]
    for _ in range(rng.choice([1, 1, 2, 5])):
        places, waiting = [], [root[0]]
        while waiting:
            if isinstance(held := waiting.pop(), dict | list):
                keys = list(held) if isinstance(held, dict) else range(len(held))
                places += [(held, key) for key in keys]
                waiting += [held[key] for key in keys]
        if places:
            (held, key), (other, its_key), how = rng.choice(places), rng.choice(places), rng.random()
            new = json.loads(json.dumps(other[its_key] if how < 0.35 else rng.choice([*ODD, *extra])))
            if how < 0.15:
                del held[key]
            elif how > 0.9 and isinstance(held, list):
                held.insert(rng.randrange(len(held)), held[key])
            else:
                held[key] = new
    return root[0]


def garbled(data, rng):
    for _ in range(rng.choice([0, 1, 3])):
        start, source = rng.randrange(len(data) + 1), rng.randrange(len(data) + 1)
        data = data[:start] + data[source : source + rng.choice([0, 1, 8])] + data[start + rng.choice([0, 1, 9, 999]) :]
    return data


@fuzz
@given(texts, randoms)
def test_the_dense_form_restores_or_is_not_made_and_a_garbled_one_is_refused(text, rng):
    rows = [{"id": n, "note": text[n::3], "at": {"x": text[:n], text[:4]: [n]}} for n in range(3)]
    source = json.dumps(spoiled(rows, rng, [text[:40]]))
    for candidate in (source, garbled(source, rng), text):
        if dense := densify(candidate):
            assert json.loads(restore(dense)) == json.loads(candidate.removeprefix("\ufeff"))
            with suppress(InputError):
                restore(garbled(dense, rng))


@fuzz
@given(texts, texts, st.integers(24, 300), st.booleans(), st.sampled_from(["", "json", "page"]))
def test_an_excerpt_of_anything_keeps_to_its_budget(text, query, budget, verbatim, kind):
    text = {"json": json.dumps([{"a": part} for part in text.split(" ")]), "page": f"<html>{text}"}.get(kind, text)
    shown = excerpt(text, budget=budget, count=count, handle="m1-22", query=query, verbatim=verbatim)
    assert count(shown) <= budget and (
        shown == text or "m1-22" in shown or json.loads(restore(shown)) == json.loads(text)
    )
    assert "\n" not in describe(text)
    with suppress(InputError):
        html_text(text)


@fuzz
@given(texts)
def test_passages_tile_any_text_and_sentences_lie_within_it_in_order(text):
    assert "".join(text[start:end] for start, end in passage_spans(text)) == text
    for spans in (sentence_spans(text), own_sentences(text)):
        assert all(0 <= start < end <= len(text) for start, end in spans)
        assert all(first[1] <= second[0] for first, second in pairwise(spans))
    assert all(piece.strip() for piece in chunk(text))


USAGE = {"input_tokens": 9, "output_tokens": 2, "cache_read_input_tokens": 1, "iterations": [{"input_tokens": 3}]}
CHAT_USAGE = {"prompt_tokens": 9, "completion_tokens": 2, "prompt_tokens_details": {"cached_tokens": 1}}
CALL = {"index": 0, "id": "a", "function": {"name": "f", "arguments": "{}"}}
OUTPUT = [
    {"type": "message", "content": [{"type": "output_text", "text": "Hi"}]},
    {"type": "function_call", "name": "f"},
]
REPLIES = [
    {"choices": [{"message": {"content": "Hi", "tool_calls": [CALL]}, "finish_reason": "length"}], "usage": CHAT_USAGE},
    {"type": "message", "content": [{"type": "text", "text": "Hi"}], "stop_reason": "end_turn", "usage": USAGE},
    {
        "object": "response",
        "status": "incomplete",
        "incomplete_details": {"reason": "x"},
        "output": OUTPUT,
        "usage": USAGE,
    },
    {"error": {"type": "exceed_context_size_error", "n_prompt_tokens": 900, "n_ctx": 800, "code": 400}},
    *(upstream.overflow(kind, 900, 800) for kind in upstream.CHECKS),
]
EVENTS = [
    {"choices": [{"index": 0, "delta": {"content": "你好", "tool_calls": [CALL]}}], "usage": CHAT_USAGE},
    {"type": "message_start", "message": {"usage": USAGE}},
    {"type": "content_block_start", "index": 1, "content_block": {"type": "tool_use", "name": "f", "input": {}}},
    {"type": "content_block_delta", "index": 1, "delta": {"text": "Hi", "partial_json": "{"}},
    {"type": "message_delta", "delta": {"stop_reason": "max_tokens"}, "usage": USAGE},
    {"type": "response.output_item.added", "output_index": 0, "item": {"call_id": "a", "name": "f"}},
    {"type": "response.completed", "response": REPLIES[2]},
    {"type": "error", **REPLIES[3]},
]


@fuzz
@given(randoms)
def test_a_spoiled_stream_reads_the_same_however_it_is_split(rng):
    events = spoiled(rng.sample(EVENTS, rng.randint(1, 4)), rng)
    data = garbled(b"".join(b"data: %b\r\n\r\n" % json.dumps(event).encode() for event in events), rng)
    whole, split, size = StreamReader(), StreamReader(), rng.randint(1, 40)
    whole.feed_bytes(data)
    for start in range(0, len(data), size):
        split.feed_bytes(data[start : start + size])
    assert whole.outcome() == split.outcome()


@fuzz
@given(randoms, st.sampled_from([None, 200, 400, 413, 500]))
def test_any_reply_can_be_recorded_and_the_conversation_goes_on(rng, status):
    odd_sizes = [
        f"prompt is too long: {size} tokens > {limit} maximum" for size in (0, "9" * 5000) for limit in (0, 900)
    ]
    reply, history = spoiled(rng.choice(REPLIES), rng, odd_sizes), History().user("Hello.")
    with Context(2000, session="s") as context:
        fitted = history.fit(context)
        assert fitted.record(reply, status=status) == read_outcome(reply, status)
        fitted.record(garbled(json.dumps(reply).encode(), rng), status=status)
        assert history.say("Hi.").user("Go on.").fit(context).report.call == 2


def test_an_overflow_caused_by_what_the_server_added_refuses_no_later_call():
    history = History().user("Search the web for it.")
    with Context(200_000) as context:
        history.fit(context, session="s").record(upstream.overflow("messages", 230_000, 200_000), status=400)
        assert History().user("Hello.").fit(context, session="other").tokens < 100
        assert history.say("That failed.").user("Never mind.").fit(context, session="s").tokens < 100


@fuzz
@given(randoms, st.sampled_from(WIRES), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_a_spoiled_transcript_file_is_read_or_refused(tmp_path, rng, wire, encoding):
    history = History(wire).user("你好").work(1, lines=1)
    value = spoiled(rng.choice([history.body(), history.messages, [history.body()] * 2]), rng)
    text = "\r\n".join(map(json.dumps, value)) if isinstance(value, list) and rng.random() < 0.5 else json.dumps(value)
    data = rng.choice([bytes, lambda data: gzip.compress(data, mtime=0)])(text.encode(encoding))
    (path := tmp_path / "saved.json").write_bytes(garbled(data, rng))
    try:
        assert all("messages" in body or "input" in body for body in read_requests(path))
    except InputError as error:
        assert "saved.json" in str(error)


def fit_and_read_back(context, body, wire):
    fitted = context.fit_request(body, wire=wire)
    if fitted.report.call:
        assert fitted.tokens <= fitted.report.window
        call = LoggedCall(context.log, context.log.conversation(fitted.conversation.id), fitted.report.call)
        logged = call.request()
    assert logged.keys() == fitted.request.keys()
    assert all(value == fitted.request[key] or NOT_STORED in str(value) for key, value in logged.items())
    return fitted


@pytest.mark.parametrize("wire", WIRES)
@fuzz
@given(randoms)
def test_a_spoiled_request_is_fitted_or_refused_and_the_conversation_goes_on(wire, rng):
    history = History(wire, tools=[tool(wire, "lookup")]).user("Look.", png(8, 8))
    for _ in range(rng.choice([1, 3, 10])):
        grow(history, rng, broken=True)
    with Context(rng.choice([1500, 8000]), session=rng.choice(["s", None]), user="ana") as context:
        for _ in range(3):
            with suppress(TrimtabError):
                fit_and_read_back(context, spoiled(history.body(model="m", max_tokens=200), rng), wire)
        assert History(wire).user("Hello.").fit(context).report.call


@fuzz
@given(st.sampled_from(WIRES), texts, texts, texts)
def test_any_text_survives_being_said_called_with_returned_and_archived(wire, said, argument, result):
    history = History(wire).user(f"See {said}").call("read_file", {"path": argument[:300]}, result)
    with Context(2500, session="s", user="ana") as context:
        fit_and_read_back(context, history.body(), wire)
        history.say("Seen.").chatter(25).user(f"And {result[:200]}")
        conversation = fit_and_read_back(context, history.body(), wire).conversation
        for found in conversation.recall(said + result):
            assert conversation.original(found.handle)
