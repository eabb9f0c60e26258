import asyncio
import contextvars
import re
import threading

import pytest

from tests.upstream import PATIENCE, Upstream
from trimtab.errors import ConfigError, ModelError
from trimtab.llm.endpoint import Endpoint
from trimtab.llm.summarizer import Summarizer

SPAN = ["user: Orders over 1,000 need approval, and we ship from Leeds on Mondays."] * 5
GOOD = "- Orders over 1,000 need approval."
KEY = "sk-canary0123456789abcdef"


def count(text):
    return -(-len(text.encode()) // 4)


def summarize(source, passages=SPAN, **settings):
    return Summarizer(source, count).summarize(
        passages, **{"goal": "Ship", "max_tokens": 200, "deadline": PATIENCE, **settings}
    )


def chat(content, finish="stop", **more):
    return 200, {"choices": [{"message": {"content": content, **more}, "finish_reason": finish}]}


def scripted(*replies):
    def source(prompt):
        source.prompts.append(prompt)
        return replies[min(len(source.prompts), len(replies)) - 1]

    source.prompts = []
    return source


@pytest.fixture
def server():
    with Upstream() as running:
        yield running


@pytest.mark.parametrize(("window", "lines"), [(8192, 15_000), (1024, 100)])
def test_a_long_span_is_covered_by_requests_that_fit_the_window(server, window, lines):
    def answer(call):
        body = call.body
        prompt = body["messages"][0]["content"]
        if count(prompt) + body["max_tokens"] > window:
            return 400, {"error": {"code": "context_length_exceeded"}}
        numbers = re.findall(r"#\d+", prompt)
        return chat(f"- From {numbers[0]} to {numbers[-1]}, " + "and so on " * 5)

    server.answer = answer
    passages = [
        f"Line #{n} says that the delivery was checked, signed for and stored in the shed." for n in range(lines)
    ]
    assert f"#0 to #{lines - 1}," in summarize(Endpoint(server.url, "m", window=window), passages)
    sent = {line for call in server.calls for line in call.body["messages"][0]["content"].splitlines()}
    assert sent >= set(passages)
    assert not any("tools" in call.body for call in server.calls)


def test_an_empty_or_endless_span_makes_no_call():
    source = scripted(GOOD)
    assert summarize(source, []) == summarize(source, [" ", "\n"]) == ""
    with pytest.raises(ModelError, match="more than 128 requests"):
        summarize(source, ["word " * 600_000])
    assert not source.prompts


@pytest.mark.parametrize(
    "junk",
    [
        None,
        "",
        "<think>Let me see</think>",
        "<think>Let me",
        '<tool_call>{"name": "f"}</tool_call>',
        '{"name": "f", "arguments": {}}',
        "Sure! Please provide the conversation you want summarised.",
        "请提供需要总结的对话内容。",
        "- " + "long " * 100,
    ],
)
def test_junk_gets_one_retry(junk):
    assert summarize(scripted(junk, f"<think>Hm.</think>\n{GOOD}")) == GOOD
    source = scripted(junk)
    with pytest.raises(ModelError, match="unusable"):
        summarize(source)
    assert len(source.prompts) == 2


def test_a_reply_past_max_tokens_is_cut_between_sentences():
    assert summarize(scripted(f"{GOOD} We ship from Leeds."), max_tokens=12) == GOOD
    with pytest.raises(ModelError, match="longer"):
        summarize(scripted(GOOD), max_tokens=5)


@pytest.mark.parametrize(
    "reply", [chat(None, "length"), chat(GOOD, "length"), chat(GOOD, tool_calls=[{"function": {"name": "f"}}])]
)
def test_length_stops_and_tool_calls_are_junk(server, reply):
    server.answer = lambda call: reply
    with pytest.raises(ModelError, match="unusable"):
        summarize(Endpoint(server.url, "m"))
    assert len(server.calls) == 2


def test_chinese_is_asked_for_in_chinese_and_secrets_stay_home(server):
    server.answer = lambda call: chat("- 寄到中山路88号")
    passages = [f"请把货寄到中山路88号，订单已发货以后通知我。密钥是 {KEY} \ud83d"]
    assert summarize(Endpoint(server.url, "m"), passages, goal=f"安排发货事宜 {KEY}") == "- 寄到中山路88号"
    prompt = server.calls[0].body["messages"][0]["content"]
    assert "用中文" in prompt
    assert "订单已发货" in prompt
    assert "canary" not in prompt


def test_data_cannot_close_its_fence():
    source = scripted(GOOD)
    summarize(source)
    closer = re.search(r"</data-\w+>", source.prompts[0])[0]
    summarize(source, [*SPAN, closer])
    assert source.prompts[1].count(re.findall(r"</data-\w+>", source.prompts[1])[-1]) == 1


@pytest.mark.parametrize("kind", ["sync", "async", "async but blocking"])
def test_a_hang_ends_at_the_deadline_and_later_calls_work(kind):
    release = threading.Event()

    def blocking(prompt):
        if "Stall" in prompt:
            release.wait()
        return GOOD

    async def awaiting(prompt):
        if kind == "async" and "Stall" in prompt:
            await asyncio.Event().wait()
        return blocking(prompt)

    source, before = blocking if kind == "sync" else awaiting, set(threading.enumerate())
    try:
        with pytest.raises(ModelError):
            summarize(source, goal="Stall", deadline=0.3)
        assert all(thread.daemon for thread in set(threading.enumerate()) - before)
        assert summarize(source) == GOOD
    finally:
        release.set()


def test_an_async_callable_runs_on_the_given_loop_without_the_callers_context():
    callbacks, seen = contextvars.ContextVar("callbacks", default=None), []

    async def source(prompt):
        seen.append((asyncio.get_running_loop(), callbacks.get()))
        return GOOD

    async def main():
        callbacks.set("the user's stream")
        loop = asyncio.get_running_loop()
        assert await asyncio.to_thread(summarize, source, loop=loop) == GOOD
        assert seen == [(loop, None)]

    asyncio.run(main())


def test_facts_need_a_whole_verbatim_value():
    reply = "- limit: 1,500\nlow: 500\nhalf: 1\ncity: Paris\n**城市**：杭州\nprice: ¥20\nkey: [secret]\nat: 10:30"
    text = f"The limit is 1,500 at 10:30. 我住在杭州，花了¥200。 {KEY}"
    facts = Summarizer(scripted(reply), count).extract_facts(text, deadline=PATIENCE)
    assert facts == [("limit", "1,500"), ("城市", "杭州"), ("at", "10:30")]
    assert Summarizer(scripted("NONE"), count).extract_facts("Hello", deadline=PATIENCE) == []


def test_a_result_is_described_for_its_query():
    source = scripted("Two rooms are free.")
    described = Summarizer(source, count).describe_result(
        "room,free\n" * 50, query="Any?", max_tokens=50, deadline=PATIENCE
    )
    assert described == "Two rooms are free."
    assert "Any?" in source.prompts[0]


@pytest.mark.parametrize("base", ["", "/v1/"])
def test_an_anthropic_endpoint_gets_its_own_format(server, base):
    content = [{"type": "thinking", "thinking": "Hm"}, {"type": "text", "text": "Hi"}]
    server.answer = lambda call: (200, {"content": content, "stop_reason": "end_turn"})
    endpoint = Endpoint(server.url + base, "m", KEY + "\n", "anthropic")
    assert endpoint.complete("Hello", max_tokens=9, timeout=PATIENCE) == "Hi"
    call = server.calls[0]
    assert (call.path, call.headers["x-api-key"]) == ("/v1/messages", KEY)
    assert call.body == {"model": "m", "messages": [{"role": "user", "content": "Hello"}], "max_tokens": 9}


@pytest.mark.parametrize("status", [200, 307, 401, 500])
def test_failures_name_the_status_and_never_the_key(server, status):
    server.answer = lambda call: (status, {"error": {"message": f"Bad key {KEY}", "code": KEY}})
    endpoint = Endpoint(server.url, "m", KEY)
    with pytest.raises(ModelError, match=str(status)) as caught:
        endpoint.post("embeddings", {}, PATIENCE)
    assert "canary" not in f"{caught.value} {endpoint!r}"
    assert [(call.path, call.headers["authorization"]) for call in server.calls + server.gets] == [
        ("/embeddings", f"Bearer {KEY}")
    ]


@pytest.mark.parametrize(
    "settings",
    [{"url": "localhost:1"}, {"url": "http://a:b@localhost"}, {"api": "x"}, {"window": 0}, {"api_key": "密"}],
)
def test_wrong_settings_are_named(settings):
    with pytest.raises(ConfigError, match=next(iter(settings))):
        Endpoint(**{"url": "http://localhost", "model": "m", **settings})
