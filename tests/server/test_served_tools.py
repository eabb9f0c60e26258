"""Trimtab's own tools, answered by the proxy and by `wrap` without the client seeing them."""

import asyncio
import json
import random
import re
import subprocess
import sys
import threading
from contextlib import ExitStack

import anthropic
import openai
import pytest
from aiohttp import web

import trimtab
from tests.served_model import (
    INPUT_TOKENS,
    OUTPUT_TOKENS,
    RECALL,
    THINK,
    WEATHER,
    WIRES,
    Agent,
    Model,
    extends,
    sdk,
    sent,
)
from tests.upstream import PATIENCE, eventually, history, sse
from trimtab.serving import MAX_STEPS
from trimtab.wire import wire_named

SEAL = "The customs seal on the blue crate reads ZX-48213-Q."
each_wire = pytest.mark.parametrize("wire", WIRES)
streamed_or_not = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


@pytest.fixture
def model(upstream):
    return Model(upstream)


@pytest.fixture(params=["proxy", "wrap"])
def connect(request, serve, upstream):
    """Gives a client with served tools, each time through a new server or Context, which is its `context`."""
    with ExitStack() as opened:

        def client(wire, window=8000, session=None, **settings):
            headers = {"x-trimtab-session": session} if session else {}
            if request.param == "proxy":
                server = serve(window=window, settings=settings, serve_tools=True)
                made, context = sdk(wire, server.url, default_headers=headers), server.context
            else:
                context = opened.enter_context(trimtab.Context(window, **settings))
                made = trimtab.wrap(sdk(wire, upstream.url, default_headers=headers), context=context, serve_tools=True)
            made.context = context
            return opened.enter_context(made)

        yield client


@each_wire
@streamed_or_not
def test_an_archived_line_comes_back_through_tools_that_the_client_never_sees(connect, model, upstream, wire, stream):
    messages = history(50)
    messages[9]["content"] += f" {SEAL} " + messages[11]["content"]
    agent = Agent(wire, connect(wire, 3000, policy={"auto_recall": False}), stream, messages[:-1])
    model.says(
        ["Let me look.", RECALL],
        lambda got: [("trimtab_expand", {"handle": re.findall(r"\bm9-\d{3}", got.text)[-1]})],
        lambda got: [re.findall(r"The customs seal[^.]*\.", got.text)[-1]],
    )
    assert agent.ask("What was written on that box?") == f"Let me look.\n\n{SEAL}"
    assert "ZX-48213" not in upstream.calls[0].text
    assert "trimtab_" not in json.dumps(agent.seen)
    assert agent.usage == (3 * INPUT_TOKENS, 3 * OUTPUT_TOKENS)


@each_wire
@streamed_or_not
@pytest.mark.parametrize("session", [None, "s"])
def test_steps_and_their_thinking_are_put_back_by_any_worker(connect, model, upstream, tmp_path, wire, stream, session):
    workers = [connect(wire, session=session, store=tmp_path / "log.db") for _ in range(2)]
    agent = Agent(wire, workers[0], stream)
    model.says([THINK, "Looking.", RECALL, RECALL], [THINK, RECALL], [THINK, "Nothing."])
    model.says([THINK, RECALL], [THINK, "And the sky?", RECALL, WEATHER], [THINK, "Sunny."], ["Bye."])
    assert agent.ask("Which seal?") == "Looking.\n\nNothing."
    agent.client = workers[1]
    agent.ask("Try again.")
    assert [(call.name, json.loads(call.arguments)) for call in agent.calls] == [WEATHER]
    agent.client = workers[0]
    assert agent.ask() == "Sunny."
    assert agent.ask("Thanks.") == "Bye."
    assert len(upstream.calls) == 7 and extends(upstream, wire)
    last = json.dumps(sent(upstream, wire))
    assert (last.count('"trimtab_recall"'), last.count('"Looking."'), last.count("unknown")) == (5, 1, 0)
    assert "trimtab_" not in json.dumps(agent.seen)
    assert len(workers[0].context.log.conversations()) == 1


@each_wire
@streamed_or_not
def test_a_model_that_loops_is_told_then_forbidden_then_stopped(connect, model, upstream, wire, stream):
    agent = Agent(wire, connect(wire), stream)
    model.says(["Hm.", RECALL], *[[RECALL]] * (MAX_STEPS + 1), ["Sorry."])
    assert (agent.ask("Which seal?"), agent.calls) == ("Hm.", [])
    assert "tool_calls" not in str(getattr(agent.reply, "choices", [agent])[0].__dict__.get("finish_reason"))
    assert getattr(agent.reply, "stop_reason", "end_turn") == "end_turn"
    assert ["tool_choice" in call.body for call in upstream.calls] == [False] * (MAX_STEPS + 1) + [True]
    assert "Go on with what you have" in upstream.calls[-1].text
    assert agent.ask("Well?") == "Sorry." and extends(upstream, wire)


@each_wire
@streamed_or_not
def test_a_refusal_after_a_hidden_step_reaches_the_client(connect, model, upstream, wire, stream):
    model.says(["Looking.", RECALL])
    upstream.answer_next({"type": "error", "error": {"type": "rate_limit_error", "message": "Slow down."}}, 429)
    with pytest.raises((openai.APIError, anthropic.APIError), match="Slow down"):
        Agent(wire, connect(wire), stream).ask("Which seal?")


@each_wire
@pytest.mark.parametrize("seed", range(4))
def test_whatever_the_model_says_each_request_extends_the_last(connect, model, upstream, wire, seed):
    chance = random.Random(seed)
    agent = Agent(wire, connect(wire, 100_000, session=chance.choice([None, "s"])), False)
    for turn in range(8):
        steps = [
            [THINK, *chance.sample(["Hm.", "等一下。"], chance.randint(0, 1)), RECALL]
            for _ in range(chance.randint(0, 2))
        ]
        last = [THINK, "OK.", *chance.choice([[], [WEATHER], [RECALL, WEATHER], [WEATHER, RECALL, WEATHER]])]
        model.says(*steps, last)
        agent.stream = chance.random() < 0.5
        text = agent.ask(None if turn and agent.calls else "Go on.")
        assert text == "\n\n".join(part for reply in [*steps, last] for part in reply if isinstance(part, str))
        assert (len(agent.calls), agent.usage[0]) == (last.count(WEATHER), (len(steps) + 1) * INPUT_TOKENS)
    assert extends(upstream, wire) and "trimtab_" not in json.dumps(agent.seen)


@each_wire
def test_text_arrives_while_the_model_still_speaks_and_a_client_that_leaves_ends_the_steps(
    connect, model, upstream, wire
):
    left = threading.Event()

    async def slow(request):
        events = model.reply(wire, ["Looking.", RECALL], upstream.calls[-1].body)[1]
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        await response.write(b"".join(map(sse, events[:-2])))
        await asyncio.to_thread(left.wait, PATIENCE)
        return response

    agent = Agent(wire, connect(wire, session="s"), True, [{"role": "user", "content": "Which seal?"}])
    model.says([RECALL])
    upstream.script.append(slow)
    with agent.resource.create(**agent.request, stream=True) as events:
        assert any("ing." in event.to_json() for event in events)
    log = agent.client.context.log
    eventually(lambda: len(log.outcomes(next(iter(log.conversations())).id, [1, 2])) == 2)
    left.set()
    model.says(["Nothing."])
    assert agent.ask() == "Nothing." and len(upstream.calls) == 3
    assert sent(upstream, wire) == sent(upstream, wire, 0)


@each_wire
@streamed_or_not
def test_an_async_client_is_served(model, upstream, wire, stream):
    async def ask():
        async with trimtab.wrap(sdk(wire, upstream.url, is_async=True), 8000, serve_tools=True) as client:
            agent = Agent(wire, client, stream, [{"role": "user", "content": SEAL}])
            reply = await agent.resource.create(**agent.request, stream=stream, extra_headers={"Idempotency-Key": "k"})
            return json.dumps([event.to_dict() async for event in reply] if stream else reply.to_dict())

    model.says(["Look", RECALL], ["Seen"])
    assert list(dict.fromkeys(re.findall("Look|Seen|trimtab_", asyncio.run(ask())))) == ["Look", "Seen"]
    assert upstream.calls[1].text.count("ZX-48213") == 2
    assert ["idempotency-key" in map(str.lower, call.headers) for call in upstream.calls] == [True, False]


def test_a_raw_or_parsed_reply_is_the_joined_one(model, upstream):
    class Seal(openai.BaseModel):
        code: str

    model.says(*[[RECALL], ['{"code": "ZX"}']] * 3)
    request = {"model": "m", "messages": [{"role": "user", "content": "Which seal?"}]}
    with trimtab.wrap(sdk("chat", upstream.url), 8000, serve_tools=True) as client:
        chat = client.chat.completions
        assert chat.parse(**request, response_format=Seal).choices[0].message.parsed.code == "ZX"
        assert chat.with_raw_response.create(**request).parse().usage.prompt_tokens == 2 * INPUT_TOKENS
        with chat.with_streaming_response.create(**request) as response:
            assert response.json()["usage"]["prompt_tokens"] == 2 * INPUT_TOKENS


PRIVATE = ("trimtab_recall", {"query": "account AC-77120"})
OPENING = [{"role": "user", "content": "Hello."}, {"role": "assistant", "content": "Welcome."}]


def as_caller(client, system, messages, **extra):
    return client.chat.completions.create(
        model="m", messages=[{"role": "system", "content": system}, *messages], **extra
    )


@pytest.mark.parametrize("other", ["session", "user", "key", "prompt", "prompt, and opening unsent"])
def test_steps_do_not_reach_a_caller_with_the_same_history(connect, model, upstream, other):
    mine = connect("chat", session="mine" if other == "session" else None)
    names = {"session": {"x-trimtab-session": "theirs"}, "user": {"x-trimtab-user": "bo"}}
    theirs = (
        mine.with_options(api_key="other") if other == "key" else mine.with_options(default_headers=names.get(other))
    )
    prompts = "Serve AC-77120.", "Serve anyone." if "prompt" in other else "Serve AC-77120."
    model.says([PRIVATE], ["Welcome."], *[["Welcome."]] * 3)
    as_caller(mine, prompts[0], OPENING[:1])
    as_caller(mine, prompts[0] + " It is noon.", [*OPENING, {"role": "user", "content": "My balance?"}])
    assert "account AC-77120" in upstream.calls[-1].text
    if "unsent" not in other:
        as_caller(theirs, prompts[1], OPENING[:1])
    as_caller(theirs, prompts[1], [*OPENING, {"role": "user", "content": "Who am I?"}])
    assert "account AC-77120" not in upstream.calls[-1].text


def test_a_document_that_a_step_read_stays_with_its_caller(model, upstream):
    document = [{"id": "file", "text": "Hello: the balance of AC-77120 is 9,140."}]
    model.says(["Welcome."], [PRIVATE], ["Welcome."], ["Who?"])
    with trimtab.wrap(sdk("chat", upstream.url), 8000, serve_tools=True) as client:
        as_caller(client, "Serve.", OPENING[:1])
        as_caller(client, "Serve.", OPENING[:1], documents=document)
        assert upstream.calls[-1].text.count("9,140") == 1
        as_caller(client, "Serve.", [*OPENING, {"role": "user", "content": "Who am I?"}])
    assert "AC-77120" not in upstream.calls[-1].text


@pytest.mark.parametrize("how", ["forget", "retention", "redaction"])
def test_steps_are_erased_and_redacted_like_all_else(connect, model, upstream, tmp_path, how):
    now = [0.0]
    settings = {"redact": lambda text: text.replace("AC-77120", "[account]")} if how == "redaction" else {}
    client = connect(
        "anthropic", session="s", store=tmp_path / "log.db", retention=60, clock=lambda: now[0], **settings
    )
    agent = Agent("anthropic", client, False)
    model.says([THINK, PRIVATE], [THINK, "It is AC-77120."], ["Bye."])
    assert agent.ask("Which account?") == "It is AC-77120."

    def is_stored():
        return any(b"AC-77120" in path.read_bytes() for path in tmp_path.glob("log.db*"))

    assert is_stored() == (how != "redaction")
    now[0] += 100 * (how == "retention")
    client.context.cleanup()
    if how == "forget":
        client.context.conversation_by_id(next(iter(client.context.log.conversations())).id).forget()
    assert not is_stored()
    model.says(["Bye."])  # The first attempt is refused where a signature has lost its steps.
    assert agent.ask("Thanks.") == "Bye." and "It is AC-77120." in upstream.calls[-1].text
    assert ("account [account]" in upstream.calls[-1].text) == (how == "redaction")


@pytest.mark.parametrize("session", [None, "s"])
def test_a_history_that_is_edited_in_place_loses_the_steps_that_depended_on_it(model, upstream, session):
    with trimtab.wrap(sdk("chat", upstream.url), 8000, session=session, serve_tools=True) as client:
        agent = Agent("chat", client, False, history(6)[:-1])
        model.says([PRIVATE], ["Found."], *[["Bye."]] * 4)
        for text in ("Which account?", "Thanks.", "Again."):
            agent.ask(text)
        assert "account AC-77120" in upstream.calls[-1].text
        edited = agent.messages[-6 if session else -8]
        was, edited["content"] = edited["content"], "Something else."
        agent.ask("Once more.")
        assert "account AC-77120" not in upstream.calls[-1].text
        edited["content"] = was
        agent.ask("And again.")
        assert "account AC-77120" in upstream.calls[-1].text


def test_a_compressed_reply_is_joined_and_keeps_its_headers(model, upstream):
    async def compressed(request):
        response = web.json_response(model.reply("chat", ["Found."], {})[0], headers={"x-request-id": "last"})
        response.enable_compression(web.ContentCoding.gzip)
        return response

    model.says([RECALL])
    upstream.script.append(compressed)
    with trimtab.wrap(sdk("chat", upstream.url), 8000, serve_tools=True) as client:
        raw = client.chat.completions.with_raw_response.create(model="m", messages=OPENING[:1])
    assert raw.parse().usage.prompt_tokens == 2 * INPUT_TOKENS and raw.request_id == "last"
    assert int(raw.headers["content-length"]) == len(raw.content) and raw.elapsed.total_seconds() > 0


def test_steps_are_put_back_from_postgres(connect, model, upstream, postgres_store):
    agent = Agent("anthropic", connect("anthropic", store=postgres_store), False)
    model.says([THINK, RECALL], [THINK, "Nothing."], ["Bye."])
    agent.ask("Which seal?")
    agent.client = connect("anthropic", store=postgres_store)
    agent.ask("Thanks.")
    assert extends(upstream, "anthropic")


@each_wire
def test_a_client_that_drops_old_messages_keeps_the_steps_of_the_rest(connect, model, upstream, wire):
    agent = Agent(wire, connect(wire, session="s"), False, history(6)[:-1])
    model.says([PRIVATE], ["Found."], ["Bye."])
    agent.ask("Which account?")
    agent.messages = agent.messages[-4:]
    agent.ask("Thanks.")
    assert upstream.calls[-1].text.count("account AC-77120") == 1 and extends(upstream, wire)


@streamed_or_not
def test_the_chat_api_serves_them(serve, model, upstream, stream):
    http = serve(serve_tools=True, model="m").http
    model.says(["Noted."], ["Looking.", RECALL], ["Found."], ["Bye."])
    replies = [
        http.post("/chat/s", json={"user_message": text, "stream": stream}).text for text in (SEAL, "Which?", "Ta.")
    ]
    *deltas, answer = map(json.loads, re.findall(r"\{.*\}", replies[1]))
    assert answer["reply"] == "Looking.\n\nFound." and "trimtab_" not in replies[1]
    assert "".join(event["delta"] for event in deltas) == answer["reply"] * stream
    assert extends(upstream, "chat") and upstream.calls[-1].text.count("Looking.") == 1


@each_wire
@streamed_or_not
def test_tools_on_demand_are_served_unasked(serve, model, upstream, wire, stream):
    agent = Agent(wire, sdk(wire, serve(settings={"policy": {"tools_on_demand": True}}).url), stream)
    agent.more_tools = [
        wire_named(wire).tool_definition(f"ledger_{n}", "Read one.", {"type": "object"}) for n in range(60)
    ]
    model.says([("trimtab_find_tools", {"query": "forecast"})], [WEATHER], ["Dry."])
    agent.ask("Do I need an umbrella?")
    assert (agent.calls[0].name, agent.ask()) == ("weather", "Dry.")
    names = [set(map(wire_named(wire).tool_name, call.body["tools"])) for call in upstream.calls]
    assert ["weather" in some for some in names] == [False, True, True] and max(map(len, names)) < 30
    assert "trimtab_" not in json.dumps(agent.seen)


def test_a_count_of_tokens_includes_the_steps(serve, model, upstream):
    agent = Agent("anthropic", sdk("anthropic", serve(serve_tools=True).url), False)
    model.says([PRIVATE], ["Found."])
    agent.ask("Which account?")
    upstream.answer_next({"input_tokens": 5})
    agent.resource.count_tokens(model="m", messages=[*agent.messages, {"role": "user", "content": "Thanks."}])
    assert "account AC-77120" in upstream.calls[-1].text


@streamed_or_not
def test_a_client_can_go_on_from_the_reply_that_the_provider_holds(connect, model, upstream, stream):
    agent = Agent("responses", connect("responses"), stream)
    model.says([RECALL], [RECALL, WEATHER])
    agent.ask("Which seal?")
    upstream.answer_next(model.reply("responses", ["Fine."], {})[0])
    reply = agent.resource.create(model="m", input=agent.messages[-1:], previous_response_id=agent.reply.id)
    body = upstream.calls[-1].body
    assert (reply.output_text, body["previous_response_id"], "tools" in body) == ("Fine.", "r2", False)
    assert [item["call_id"] for item in body["input"]] == ["ci3", "ci4"]


@pytest.mark.parametrize("ending", ["cut", "no reason"])
def test_a_stream_says_it_is_done_only_if_the_last_call_did(serve, model, upstream, ending):
    async def odd(request):
        *events, _, usage, done = model.reply("chat", ["Found."], {})[1]
        events += [] if ending == "cut" else [usage, done]
        return web.Response(body=b": ping\n\n".join(map(sse, events)), content_type="text/event-stream")

    model.says([RECALL])
    upstream.script.append(odd)
    request = {"model": "m", "messages": OPENING[:1], "stream": True}
    got = serve(serve_tools=True).http.post("/v1/chat/completions", json=request).text
    assert ("Foun" in got, "[DONE]" in got, '"prompt_tokens":200' in got) == (True, *[ending != "cut"] * 2)


def test_show_marks_the_hidden_steps(model, upstream, tmp_path):
    def show(*options):
        command = [sys.executable, "-m", "trimtab", "show", "--store", tmp_path / "log.db", *options]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    model.says([PRIVATE], ["Found."])
    with trimtab.wrap(sdk("chat", upstream.url), 8000, store=tmp_path / "log.db", serve_tools=True) as client:
        as_caller(client, "Serve.", OPENING[:1])
    assert re.findall(r"hidden +message (\d), (\w+)", show()) == [("1", "call"), ("2", "result")]
    assert re.findall("sent|hidden", show("--calls")) == ["sent", "hidden"]


@pytest.mark.parametrize("wire", ["chat", "responses"])
def test_arguments_that_are_no_object_get_an_error_and_do_not_spoil_the_history(connect, model, upstream, wire):
    model.says([("trimtab_recall", "seal")], ["Sorry."])
    assert Agent(wire, connect(wire), False).ask("Which seal?") == "Sorry."
    asking, answer = (wire_named(wire).read(raw) for raw in sent(upstream, wire)[-2:])
    assert asking.calls[0].arguments == "{}" and "needs a string named query" in answer.results[0].text
