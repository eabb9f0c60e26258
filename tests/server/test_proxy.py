import base64
import gzip
import json
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import anthropic
import httpx2
import openai
import pytest
import zstandard
from aiohttp import web

from tests.server.serving import in_thread, metric
from tests.upstream import (
    PATIENCE,
    RULE,
    chat_reply,
    eventually,
    history,
    outcomes,
    overflow,
    responses_reply,
    size_of,
    sse,
)
from trimtab.server import app

CHAT = "/v1/chat/completions"


def chat(server, messages, headers=None, **fields):
    return server.http.post(CHAT, json={"model": "m", "messages": messages, **fields}, headers=headers)


def ask_with_sdk(url, api, messages, stream):
    if api == "anthropic":
        client = anthropic.Anthropic(base_url=url, api_key="k", max_retries=0)
        if not stream:
            return client.messages.create(model="m", max_tokens=200, messages=messages).content[0].text
        with client.messages.stream(model="m", max_tokens=200, messages=messages) as events:
            return events.get_final_text()
    client = openai.OpenAI(base_url=f"{url}/v1", api_key="k", max_retries=0)
    if api == "responses":
        reply = client.responses.create(model="m", input=messages, stream=stream)
        return (list(reply)[-1].response if stream else reply).output_text
    reply = client.chat.completions.create(model="m", messages=messages, stream=stream)
    if stream:
        return "".join(choice.delta.content or "" for chunk in reply for choice in chunk.choices)
    return reply.choices[0].message.content


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", ["chat", "responses", "anthropic"])
def test_an_overflow_is_retried_once_smaller_and_the_reply_recorded(serve, upstream, api, stream):
    server, upstream.window = serve(window=100_000), 4000
    assert ask_with_sdk(server.url, api, history(50), stream) == "Noted."
    first, second = upstream.calls
    assert size_of(second.body) <= 4000 < size_of(first.body)
    assert RULE in second.text
    eventually(lambda: len(outcomes(server.context)) == 2)
    last = outcomes(server.context)[-1]
    assert (last["reply"], last["input_tokens"]) == ("Noted.", size_of(second.body))
    assert last["cached_tokens"] and last["latency_ms"]
    assert metric(server, "retries_total") == 1


@pytest.mark.parametrize(
    ("status", "error", "attempts"),
    [
        (401, overflow("completions", 9000, 3000), 2),
        (429, {"error": {"message": "Too many tokens per day. Please reduce the prompt length."}}, 1),
        (413, {"error": {"message": "Request too large on tokens per minute (TPM): Limit 6000"}}, 1),
        (401, {"error": {"message": "Incorrect API key provided"}}, 1),
        (500, {"error": {"message": "The server had an error"}}, 1),
    ],
)
def test_errors_stay_errors_and_only_an_overflow_is_retried(serve, upstream, status, error, attempts):
    server = serve(window=100_000)
    for _ in range(attempts):
        upstream.answer_next(error, status, {"retry-after": "7", "x-request-id": "r9"})
    response = chat(server, history(40))
    assert (response.status_code, response.json()) == (status, error)
    assert (response.headers["retry-after"], response.headers["x-request-id"]) == ("7", "r9")
    assert len(upstream.calls) == attempts
    chat(server, history(40))
    assert (upstream.calls[-1].body["messages"] == history(40)) == (attempts == 1)


def test_an_output_limit_that_overflows_is_lowered(serve, upstream):
    message = (
        "maximum context length is 4096 tokens. You requested 8020 tokens (20 in the messages, 8000 in the completion)"
    )
    upstream.answer_next({"error": {"message": message}}, 400)
    assert chat(serve(window=100_000), history(0), max_tokens=8000).status_code == 200
    assert upstream.calls[1].body["max_tokens"] < 4096


@pytest.mark.parametrize(
    ("encoding", "pack"),
    [("identity", bytes), ("gzip", gzip.compress), ("deflate", zlib.compress), ("zstd", zstandard.compress)],
)
def test_an_untouched_body_goes_byte_for_byte_and_a_changed_one_plain(serve, upstream, encoding, pack):
    server, headers = serve(window=2000), {"content-encoding": encoding}
    content = pack(b'{ "top_p":1.50e-1,\n"messages": [{"content":"\\u4f60\xe5\xa5\xbd", "role":"user"}], "n":1}')
    upstream.answer_next({})
    server.http.post(CHAT, content=content, headers=headers)
    assert (upstream.calls[0].raw, upstream.calls[0].headers["content-encoding"]) == (content, encoding)
    long = pack(json.dumps({"messages": history(50)}).encode())
    assert server.http.post(CHAT, content=long, headers=headers).status_code == 200
    assert "content-encoding" not in upstream.calls[1].headers


@pytest.mark.parametrize(
    "body", [{"input": "Hi"}, {"input": "More", "previous_response_id": "r1"}, {"prompt": {"id": "p"}}]
)
def test_short_forms_of_responses_go_untouched(serve, upstream, body):
    upstream.answer_next({})
    serve().http.post("/v1/responses", content=json.dumps(body, indent=1))
    assert upstream.calls[0].raw == json.dumps(body, indent=1).encode()


@pytest.mark.parametrize(
    ("base", "path", "expected"),
    [
        ("/v1", CHAT, CHAT),
        ("/v1/", "/chat/completions", CHAT),
        ("", CHAT, CHAT),
        ("/api/paas/v4", CHAT, "/api/paas/v4/chat/completions"),
        ("/anthropic", "/v1/messages?beta=true", "/anthropic/v1/messages?beta=true"),
        ("/v1", "/v1/messages/count_tokens", "/v1/messages/count_tokens"),
        ("/v1", "/v1/files/a%2Fb?x=%20", "/v1/files/a%2Fb?x=%20"),
    ],
)
def test_a_request_goes_where_the_old_base_url_sent_it(serve, upstream, base, path, expected):
    upstream.answer_next({"ok": True})
    assert serve(base).http.post(path, json={"messages": history(0)}).json() == {"ok": True}
    assert upstream.calls[0].path == expected


def test_a_stream_arrives_as_it_is_sent_and_one_cut_short_stays_broken(serve, upstream):
    server, resume = serve(), threading.Event()
    call = {"index": 0, "id": "c", "function": {"name": "find", "arguments": '{"城'}}
    first, second = (sse({"choices": [{"delta": delta}]}) for delta in ({"content": "你好"}, {"tool_calls": [call]}))
    upstream.stream_next(*(bytes([byte]) for byte in first), resume, *(bytes([byte]) for byte in second), "abort")
    received = b""
    with (
        server.http.stream("POST", CHAT, json={"messages": history(20), "stream": True}) as response,
        pytest.raises(httpx2.RemoteProtocolError),
    ):
        for chunk in response.iter_raw():
            received += chunk
            if received == first:
                resume.set()
    assert received == first + second
    (outcome,) = eventually(lambda: outcomes(server.context))
    assert (outcome["error"], outcome["reply"]) == ("incomplete_stream", '你好\nfind({"城)')


def test_a_slow_response_is_not_held_for_long(serve, upstream):
    resume, events = threading.Event(), responses_reply("Hi", 5)[1]
    upstream.stream_next(sse(events[0]), resume, *map(sse, events[1:]))
    with serve().http.stream("POST", "/v1/responses", json={"input": history(20), "stream": True}) as response:
        chunks = response.iter_raw()
        assert next(chunks) == sse(events[0])
        resume.set()
        assert b"".join(chunks) == b"".join(map(sse, events[1:]))


def test_a_client_that_leaves_closes_the_upstream_call(serve, upstream):
    server, never = serve(), threading.Event()
    closed = upstream.stream_next(sse(chat_reply("Hello", 5)[1][0]), never)
    with server.http.stream("POST", CHAT, json={"messages": history(0), "stream": True}) as response:
        next(response.iter_raw())
    assert closed.wait(PATIENCE)
    closed = upstream.stream_next(never)
    with closing(HTTPConnection(server.url.removeprefix("http://"))) as unanswered:
        unanswered.request("POST", CHAT, json.dumps({"messages": history(1)}))
        eventually(lambda: not upstream.script)
    assert closed.wait(PATIENCE)
    eventually(lambda: metric(server, "open_calls") == 0)


def test_an_upstream_that_drops_the_call_is_a_502(serve, upstream):
    async def drop(request):
        request.transport.close()
        return web.Response()

    upstream.script.append(drop)
    response = chat(serve(), history(0))
    assert response.status_code == 502
    assert upstream.url in response.json()["error"]["message"]


def test_what_cannot_fit_is_a_400_that_names_its_parts(serve, upstream):
    client = anthropic.Anthropic(base_url=serve(window=500).url, api_key="k")
    with pytest.raises(anthropic.BadRequestError, match="the system prompt"):
        client.messages.create(model="m", max_tokens=50, system="Be very brief. " * 400, messages=history(0))
    assert not upstream.calls


def test_credentials_keep_alike_conversations_apart(serve, upstream):
    server, canaries = serve(window=2000), {"key-a": "zebra", "key-b": "walrus"}
    for turns in (2, 20, 40):
        for key, canary in canaries.items():
            headers = {"authorization": f"Bearer {key}", "x-trimtab-session": "s", "x-trimtab-user": "u"}
            messages = history(turns)
            messages[2] = {"role": "user", "content": f"My name is {canary}. Always call me {canary}."}
            chat(server, [*messages[:-1], {"role": "user", "content": "What is my name?"}], headers)
            server.http.post("/chat/s/pins", json={"text": f"pinned {canary}"}, headers=headers)
    for call in upstream.calls:
        own = canaries[call.headers["authorization"].split()[1]]
        assert [canary for canary in canaries.values() if canary in call.text] == [own]
        assert not any(name.startswith("x-trimtab") for name in call.headers)
    as_a = {"x-api-key": "key-a", "x-trimtab-user": "u"}
    assert "zebra" in server.http.get("/chat/s/recall?query=zebra+walrus", headers=as_a).text
    assert "walrus" not in server.http.get("/chat/s/recall?query=zebra+walrus", headers=as_a).text
    assert server.http.get("/chat/s", headers={"x-trimtab-user": "u"}).status_code == 404


def test_an_agent_and_its_subagent_have_sessions_of_their_own(serve):
    server, session = serve(), {"x-claude-code-session-id": "s"}
    for headers in (session, session | {"x-claude-code-agent-id": "a"}, {"thread-id": "t"}):
        chat(server, history(1), headers)
    assert sorted(row.owner.session for row in server.context.log.conversations()) == ["s", "s:a", "t"]


def test_fields_and_headers_that_are_not_ours_survive_a_compaction(serve, upstream):
    def marked(text, ttl):
        return [{"type": "text", "text": text, "cache_control": {"type": "ephemeral", "ttl": ttl}}]

    search = [
        {"type": "server_tool_use", "id": "srv_1", "name": "web_search", "input": {"query": "depots"}},
        {"type": "web_search_tool_result", "tool_use_id": "srv_1", "content": [], "novel": [1]},
        *marked("Nothing found.", "5m"),
    ]
    tools = [{"type": "web_search_20250305", "name": "web_search", "cache_control": {"type": "ephemeral", "ttl": "1h"}}]
    rest = {"model": "m", "max_tokens": 99, "system": marked("Be brief.", "1h"), "tools": tools, "novel": {"a": None}}
    messages = [
        *history(50),
        {"role": "assistant", "content": search},
        {"role": "user", "content": marked("Go.", "5m")},
    ]
    headers = {"anthropic-beta": "one,two", "x-novel": "kept", "x-api-key": "k"}
    response = serve(window=3000).http.post("/v1/messages", json={**rest, "messages": messages}, headers=headers)
    (sent,) = upstream.calls
    assert response.status_code == 200 and len(sent.body["messages"]) < len(messages)
    assert sent.body == {**rest, "messages": sent.body["messages"]}
    assert sent.body["messages"][-2]["content"] == search
    assert sent.text.count("cache_control") == 4
    assert headers.items() <= sent.headers.items()


def test_manual_thinking_is_switched_off_where_its_removal_is_refused(serve, upstream):
    thought = {"type": "thinking", "thinking": "Look it up.", "signature": "c2ln"}
    messages = [
        *history(50),
        {"role": "assistant", "content": [thought, {"type": "tool_use", "id": "t1", "name": "find", "input": {}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t1", "content": "Found."}]},
    ]
    body = {"max_tokens": 1100, "thinking": {"type": "enabled", "budget_tokens": 1024}, "messages": messages}
    body["context_management"] = {"edits": [{"type": "clear_thinking_20251015"}]}
    upstream.answer_next({"error": {"message": "a final `assistant` message must start with a thinking block"}}, 400)
    assert serve(window=4000).http.post("/v1/messages", json=body).status_code == 200
    first, second = (call.body for call in upstream.calls)
    assert "thinking" in first and "thinking" not in second
    assert second["messages"] == first["messages"] and second["context_management"] == {"edits": []}


def test_screenshots_have_a_budget_of_bytes_that_a_413_lowers(serve, upstream):
    messages = history(0)
    for shot in range(40):
        data = base64.b64encode(bytes([shot]) * 750_000).decode()
        image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}
        messages += [{"role": "assistant", "content": f"Step {shot}."}, {"role": "user", "content": [image]}]
    upstream.answer_next({"error": {"type": "request_too_large", "message": "Request exceeds the maximum size"}}, 413)
    response = serve(window=1_000_000).http.post("/v1/messages", json={"max_tokens": 99, "messages": messages})
    first, second = upstream.calls
    assert response.status_code == 200
    assert len(second.raw) < len(first.raw) < 32_000_000
    assert data.encode() in second.raw


def test_a_conversation_that_hangs_stalls_no_other(serve):
    entered, release = threading.Event(), threading.Event()

    def summarise(prompt):
        entered.set()
        release.wait(PATIENCE)
        return "Parcels were traced."

    server = serve(window=2000, settings={"summarizer": summarise, "policy": {"summaries": {"deadline": PATIENCE}}})
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(chat, server, history(50))
        assert entered.wait(PATIENCE)
        assert chat(server, history(0, "letter")).status_code == 200
        assert not slow.done()
        release.set()
        assert slow.result().status_code == 200


def break_store(server):
    with server.context.log.database.write() as connection:
        connection.exec_driver_sql("ALTER TABLE trimtab_conversations RENAME TO elsewhere")


def test_with_a_broken_store_only_what_fits_passes(serve, upstream, caplog):
    server = serve(window=2000)
    break_store(server)
    assert chat(server, history(3)).status_code == 200
    assert upstream.calls[0].body["messages"] == history(3)
    assert "passes through unfitted" in caplog.text and metric(server, "failures_total") == 1
    assert chat(server, history(50)).status_code == 503
    assert server.http.post("/chat/s", json={"user_message": "Hi"}).status_code == 503
    assert server.http.get("/health").status_code == 503
    strict = serve(on_error="raise")
    break_store(strict)
    assert chat(strict, history(3)).status_code == 503
    assert len(upstream.calls) == 1


def test_a_timeout_inside_is_not_taken_for_a_client_that_left(serve, caplog):
    def redact(text):
        raise TimeoutError("The filter is slow.")

    response = chat(serve(on_error="raise", settings={"redact": redact}), history(0))
    assert response.status_code == 500 and "TimeoutError" in response.json()["error"]["message"]
    assert "The filter is slow." in caplog.text


def test_observing_sends_the_original_and_logs_the_fit(serve, upstream):
    server = serve(window=3000, observe=True)
    fitted = int(chat(server, history(35)).headers["x-trimtab-tokens"])
    assert upstream.calls[0].body["messages"] == history(35)
    assert fitted < 2100 and metric(server, "changed_total") == 1
    (row,) = server.context.log.conversations()
    assert "calibration" not in row.state
    assert chat(server, [{"role": "system", "content": "Be brief. " * 2000}, *history(0)]).status_code == 200


@pytest.mark.parametrize(
    ("pages", "model", "window"),
    [
        ({"/v1/models": {"data": [{"id": "x"}, {"id": "m", "max_model_len": 3000}]}}, "m", 3000),
        ({"/props": {"default_generation_settings": {"n_ctx": 2048}}}, "gpt-4o", 2048),
        ({"/api/ps": {"models": [{"name": "m:latest", "context_length": 32768}]}}, "m", 32768),
        ({"/api/ps": {"models": [{"name": "gpt-4o"}]}}, "gpt-4o", 4096),
        ({}, "gpt-4o", 128_000),
    ],
)
def test_without_a_window_the_upstream_is_asked_and_then_the_table(serve, upstream, pages, model, window):
    server, upstream.pages = serve(window=None), pages
    response = server.http.post("/fit", json={"request": {"model": model, "messages": history(0)}})
    assert response.json()["report"]["window"] == window


def test_ollama_is_made_to_load_a_model_so_that_it_tells_its_window(serve, upstream):
    async def load(request):
        upstream.pages["/api/ps"]["models"].append({"name": (await request.json())["model"], "context_length": 9000})
        return web.json_response({"done": True})

    upstream.pages["/api/ps"] = {"models": []}
    upstream.script.append(load)
    response = serve(window=None).http.post("/fit", json={"request": {"model": "m:8b", "messages": history(0)}})
    assert (upstream.calls[0].path, response.json()["report"]["window"]) == ("/api/generate", 9000)


def test_a_window_that_nobody_knows_is_a_clear_error_and_asked_for_once(serve, upstream):
    server = serve(window=None)
    for _ in range(2):
        response = chat(server, history(0), {"authorization": "Bearer k"})
        assert response.status_code == 400 and "--window" in response.text
    assert [get.headers["authorization"] for get in upstream.gets] == ["Bearer k"] * 3


def test_idle_conversations_are_cleaned_up_without_any_request(upstream, monkeypatch):
    monkeypatch.setattr(app, "CLEANUP_SECONDS", 0.02)
    now = [time.time()]
    with in_thread(upstream.url, settings={"retention": 60, "clock": lambda: now[0]}) as server:
        chat(server, history(1))
        assert server.context.log.conversations()
        now[0] += 100
        eventually(lambda: not server.context.log.conversations())
