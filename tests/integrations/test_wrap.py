import asyncio
import inspect
import threading
from concurrent.futures import ThreadPoolExecutor
from operator import attrgetter

import anthropic
import openai
import pydantic
import pytest

import trimtab
from tests.upstream import PATIENCE, RULE, Upstream, chat_reply, eventually, history, outcomes, size_of, sse
from trimtab import BudgetError, ConfigError, Context, StoreError, wrap, wrapper_of


@pytest.fixture
def upstream():
    with Upstream() as running:
        yield running


def client_of(upstream, kind=openai.OpenAI, key="k"):
    return kind(base_url=upstream.url + ("/v1" if "OpenAI" in kind.__name__ else ""), api_key=key, max_retries=0)


def chat(client, messages, **fields):
    return client.chat.completions.create(model="m", messages=messages, **fields)


async def read_all(result):
    """Use any SDK result to its end, sync or async, and give all that it held."""
    if inspect.isawaitable(result):
        result = await result
    if isinstance(result, pydantic.BaseModel):
        return repr(result)
    if hasattr(result, "parse"):
        return await read_all(result.parse())
    if hasattr(result, "__aiter__"):
        return repr([event async for event in result])
    if hasattr(result, "__iter__"):
        return repr(list(result))
    if hasattr(result, "__aenter__"):
        async with result as inner:
            return await read_all(inner)
    with result as inner:
        return await read_all(inner)


class Word(pydantic.BaseModel):
    word: str


OPENAI_SURFACES = {
    "create": lambda c, m: c.chat.completions.create(model="m", messages=iter(m), top_p=openai.omit),
    "stream=True": lambda c, m: c.chat.completions.create(model="m", messages=m, stream=True),
    "stream": lambda c, m: c.chat.completions.stream(model="m", messages=m),
    "parse": lambda c, m: c.chat.completions.parse(model="m", messages=m, response_format=Word),
    "raw": lambda c, m: c.with_raw_response.chat.completions.create(model="m", messages=m),
    "raw stream": lambda c, m: c.chat.completions.with_raw_response.create(model="m", messages=m, stream=True),
    "streaming response": lambda c, m: c.chat.completions.with_streaming_response.create(model="m", messages=m),
    "with_options": lambda c, m: c.with_options(timeout=9).copy().chat.completions.create(model="m", messages=m),
    "extra_body": lambda c, m: c.chat.completions.create(model="m", messages=[], extra_body={"messages": m}),
    "responses": lambda c, m: c.responses.create(model="m", input=m),
    "responses stream": lambda c, m: c.responses.stream(model="m", input=m),
}
ANTHROPIC = {"model": "m", "max_tokens": 200}
ANTHROPIC_SURFACES = {
    "create": lambda c, m: c.messages.create(messages=iter(m), system=anthropic.omit, **ANTHROPIC),
    "stream": lambda c, m: c.messages.stream(messages=m, **ANTHROPIC),
    "parse": lambda c, m: c.messages.parse(messages=m, output_format=Word, **ANTHROPIC),
    "beta": lambda c, m: c.beta.messages.create(messages=m, betas=["b"], stream=True, **ANTHROPIC),
    "raw": lambda c, m: c.with_options(timeout=9).messages.with_raw_response.create(messages=m, **ANTHROPIC),
    "streaming response": lambda c, m: c.messages.with_streaming_response.create(messages=m, stream=True, **ANTHROPIC),
}
CASES = [
    pytest.param(kind, surface, id=f"{kind.__name__} {name}")
    for kinds, surfaces in (
        ((openai.OpenAI, openai.AsyncOpenAI), OPENAI_SURFACES),
        ((anthropic.Anthropic, anthropic.AsyncAnthropic), ANTHROPIC_SURFACES),
    )
    for kind in kinds
    for name, surface in surfaces.items()
]


@pytest.mark.parametrize(("kind", "surface"), CASES)
def test_every_surface_is_fitted_retried_and_recorded(upstream, kind, surface):
    upstream.window, upstream.reply = 4000, '{"word": "ok"}'
    client = wrap(client_of(upstream, kind), window=100_000)

    async def use():
        text = await read_all(surface(client, history(50)))
        if inspect.isawaitable(closing := client.close()):
            await closing
        return text

    assert type(client) is kind
    assert '"ok"' in asyncio.run(use())
    first, second = upstream.calls
    assert size_of(second.body) <= 4000 < size_of(first.body) and RULE in second.text
    refused, answered = outcomes(wrapper_of(client).context)
    assert "overflow" in refused
    assert (answered["reply"], answered["input_tokens"]) == (upstream.reply, size_of(second.body))


@pytest.mark.parametrize("kind", [openai.OpenAI, anthropic.Anthropic])
def test_a_short_call_is_sent_as_the_plain_client_sends_it(upstream, kind):
    plain = client_of(upstream, kind)
    wrapped = wrap(plain, window=2000)
    named = {"X-Trimtab-Session": "会话", "x-trimtab-user": "u"}
    for client, turns, headers in ((plain, 2, {}), (wrapped, 2, named), (plain, 50, {})):
        create = client.messages.create if kind is anthropic.Anthropic else client.chat.completions.create
        create(messages=history(turns), extra_body={"novel": [1.5]}, extra_headers=headers, **ANTHROPIC)
    assert (upstream.calls[0].raw, upstream.calls[0].headers) == (upstream.calls[1].raw, upstream.calls[1].headers)
    assert upstream.calls[2].body["messages"] == history(50)
    (row,) = wrapper_of(wrapped).context.log.conversations()
    assert tuple(row.owner) == ("", "u", "会话")


KEYWORD_SURFACES = [
    *(
        (kind, path, {"input" if "responses" in path else "messages": history(1), "model": "m"})
        for kind in (openai.OpenAI, openai.AsyncOpenAI)
        for path in (
            "chat.completions.create",
            "chat.completions.parse",
            "chat.completions.stream",
            "with_raw_response.chat.completions.create",
            "responses.create",
            "responses.stream",
        )
    ),
    *(
        (kind, path, {"messages": history(1), **ANTHROPIC})
        for kind in (anthropic.Anthropic, anthropic.AsyncAnthropic)
        for path in (
            "messages.create",
            "messages.stream",
            "beta.messages.create",
            "messages.with_streaming_response.create",
        )
    ),
]


@pytest.mark.parametrize(("kind", "path", "fields"), KEYWORD_SURFACES)
def test_a_call_names_its_session_user_and_documents(upstream, kind, path, fields):
    client = wrap(client_of(upstream, kind), window=8000, session="other", user="other").with_options(timeout=9)
    ours = {"session": "票-81", "user": "mei", "documents": iter([{"id": "faq-3", "text": "Refunds take 14 days."}])}

    async def use():
        await read_all(attrgetter(path)(client)(**fields, **ours, extra_headers={"a": "b"}, extra_body={"novel": 1}))
        if inspect.isawaitable(closing := client.close()):
            await closing

    asyncio.run(use())
    (row,), (sent,) = wrapper_of(client).context.log.conversations(), upstream.calls
    assert tuple(row.owner) == ("", "mei", "票-81")
    assert sent.body.keys() - {"stream"} == {*fields, "novel"} and sent.text.count("Refunds take 14 days.") == 1
    assert sent.headers["a"] == "b" and not any("trimtab" in name for name in sent.headers)


def test_openais_own_user_field_pools_nobodys_memory(upstream):
    client = wrap(client_of(upstream), window=8000)
    for names, remembered in (({"user": "my-app"}, False), ({"user": "mei", "session": None}, True)):
        for text in ("I live in Cork.", "Where do I live?"):
            chat(client, [{"role": "user", "content": text}], **names)
        assert ("Cork" in upstream.calls[-1].text, "user" not in upstream.calls[-1].body) == (remembered, remembered)
    with pytest.raises(trimtab.InputError, match="session="):
        chat(wrap(client_of(upstream), window=8000, user="mei"), history(0), user="bob")


def test_an_azure_client_keeps_its_routing(upstream):
    plain = openai.AzureOpenAI(azure_endpoint=upstream.url, api_key="k", api_version="1", max_retries=0)
    chat(wrap(plain, window=2000), history(50))
    (sent,) = upstream.calls
    assert sent.path == "/openai/deployments/m/chat/completions?api-version=1" and size_of(sent.body) < 2000


def test_the_sdks_own_reply_objects_can_be_sent_back(upstream):
    client, messages = wrap(client_of(upstream, anthropic.Anthropic), window=2000), history(0)
    for _ in range(3):
        reply = client.messages.create(messages=messages, **ANTHROPIC)
        messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": "More."}]
    (row,) = wrapper_of(client).context.log.conversations()
    assert row.calls == 3 and not wrapper_of(client).counts["failures"]


def test_one_client_serves_many_conversations_at_once(upstream):
    client, topics = wrap(client_of(upstream), window=1500), ["zebra", "walrus", "heron", "gecko"]

    def converse(topic):
        own = client.with_options(default_headers={"X-Trimtab-Session": topic}) if topic < "i" else client
        for turns in range(0, 30, 5):
            chat(own, history(turns, topic))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(converse, topics))
    assert len(upstream.calls) == 24
    assert all(sum(topic in call.text for topic in topics) == 1 for call in upstream.calls)
    assert not any("x-trimtab-session" in call.headers for call in upstream.calls)


def test_each_credential_is_a_tenant(upstream):
    context, own = Context(8000), wrap(client_of(upstream), window=8000, session="s")
    shared = [wrap(client_of(upstream, key=key), context=context, session="s") for key in "ab"]
    for pinned, other in (shared, (own, own.with_options(api_key="another"))):
        wrapper_of(pinned).conversation().pin("The canary.")
        chat(pinned, history(1))
        chat(other, history(1))
        chat(pinned, history(1), extra_headers={"Authorization": "Bearer third"})
        assert ["canary" in call.text for call in upstream.calls[-3:]] == [True, False, False]
    with pytest.raises(ConfigError, match="tenant="):
        wrap(client_of(upstream, key=lambda: "rotating"), context=context)


def fitted_sizes(upstream, usages, turns=10, **fields):
    """What the engine takes one same request to measure, after each of these figures is reported for it."""
    client = wrap(client_of(upstream), window=30_000, session="s")
    context, sizes = wrapper_of(client).context, []
    for upstream.usage in usages:
        chat(client, history(turns), **fields)
        sizes.append(context.fit_request({"model": "m", "messages": history(turns), **fields}, session="s").tokens)
    return sizes


def test_only_the_latest_believable_usage_corrects_the_count(upstream):
    sizes = fitted_sizes(upstream, [1200, 1400, 0, 90_000])
    assert sizes == pytest.approx([1200, 1400, 1400, 1400], abs=2)


def test_usage_that_server_tools_inflate_corrects_nothing(upstream):
    plain, inflated = fitted_sizes(upstream, [0, 3000], web_search_options={})
    assert plain == inflated


@pytest.mark.parametrize(("keep", "is_believed"), [("all", True), ({"type": "thinking_turns", "value": 1}, False)])
def test_a_lower_count_is_believed_unless_the_server_may_have_cleared_something(keep, is_believed):
    context, edit = Context(30_000, session="s"), {"type": "clear_thinking_20251015", "keep": keep}
    body = {"model": "claude-x", "max_tokens": 100, "messages": history(10), "context_management": {"edits": [edit]}}
    first = context.fit_request(body, wire="anthropic")
    first.record({"usage": {"input_tokens": int(first.tokens * 0.8), "output_tokens": 1}})
    assert (context.fit_request(body, wire="anthropic").tokens < first.tokens) == is_believed


def test_a_server_that_cuts_silently_is_warned_of_and_not_believed(upstream, caplog):
    before, after = fitted_sizes(upstream, [0, 2051], turns=200)
    assert before == after > 15_000
    assert "probably cut the prompt" in caplog.text


def test_a_learned_limit_spares_the_next_conversation_its_overflow(upstream):
    client, upstream.window = wrap(client_of(upstream), window=100_000), 3000
    chat(client, history(50))
    chat(client, history(50, "letter"))
    assert len(upstream.calls) == 3


def test_a_rate_limit_is_raised_and_not_retried(upstream):
    upstream.answer_next({"error": {"message": "Request too large on tokens per min (TPM)"}}, 429)
    with pytest.raises(openai.RateLimitError):
        chat(wrap(client_of(upstream), window=100_000), history(50))
    assert len(upstream.calls) == 1


def test_a_stream_is_lazy_and_closing_it_closes_the_call(upstream):
    client = wrap(client_of(upstream), window=8000)
    closed = upstream.stream_next(sse(chat_reply("Hello", 5)[1][0]), threading.Event())
    with chat(client, history(20), stream=True) as stream:
        assert type(stream) is openai.Stream
        assert next(stream).choices[0].delta.content == "Hel"
    assert closed.wait(PATIENCE)
    (outcome,) = eventually(lambda: outcomes(wrapper_of(client).context))
    assert (outcome["reply"], outcome["error"]) == ("Hel", "incomplete_stream")


def test_a_stream_that_breaks_at_once_raises_the_sdks_error(upstream):
    upstream.stream_next(b"data: {", "abort")
    with pytest.raises(openai.APIConnectionError):
        list(chat(wrap(client_of(upstream), window=8000), history(20), stream=True))


@pytest.mark.parametrize(("kind", "sdk"), [(openai.OpenAI, openai), (anthropic.Anthropic, anthropic)])
def test_what_cannot_fit_is_both_a_budget_error_and_a_bad_request(upstream, kind, sdk):
    client = wrap(client_of(upstream, kind), window=300)
    create = client.messages.create if sdk is anthropic else client.chat.completions.create
    tool = {"name": "find", "description": "Finds a thing. " * 300}
    with pytest.raises(sdk.BadRequestError, match="tool schemas") as caught:
        create(messages=history(0), tools=[tool], **ANTHROPIC)
    assert isinstance(caught.value, BudgetError) and caught.value.status_code == 400
    assert caught.value.parts["tool schemas"] > 300 and not upstream.calls


def test_a_failing_engine_lets_through_only_what_fits(upstream, caplog):
    def fail(text):
        raise StoreError("The disk is full.")

    client = wrap(client_of(upstream), window=2000, redact=fail)
    assert chat(client, history(2)).choices[0].message.content == "Noted."
    assert "The disk is full." in caplog.text and wrapper_of(client).counts["failures"] == 1
    with pytest.raises(StoreError):
        chat(client, history(50))
    with pytest.raises(StoreError):
        chat(client, history(2), documents=[{"id": "faq-3", "text": "Refunds take 14 days."}])
    with pytest.raises(StoreError):
        chat(wrap(client_of(upstream), window=2000, redact=fail, on_error="raise"), history(2))
    assert len(upstream.calls) == 1


def test_observing_changes_and_retries_nothing(upstream):
    client, upstream.window = wrap(client_of(upstream), window=2000, observe=True), 2000
    with pytest.raises(openai.BadRequestError):
        chat(client, history(50))
    assert [call.body["messages"] for call in upstream.calls] == [history(50)]
    assert wrapper_of(client).counts["changed"] == 1


def test_an_async_summariser_runs_on_the_callers_loop(upstream):
    loops = []

    async def summarise(prompt):
        loops.append(asyncio.get_running_loop())
        return "Parcels were traced."

    async def use():
        async with wrap(client_of(upstream, openai.AsyncOpenAI), window=2000, summarizer=summarise) as client:
            await chat(client, history(50))
        assert set(loops) == {asyncio.get_running_loop()}

    asyncio.run(use())


def test_mistakes_in_the_set_up_are_named(upstream):
    with pytest.raises(ConfigError, match="not dict"):
        wrap({})
    with pytest.raises(ConfigError, match="store="):
        wrap(client_of(upstream), context=Context(100), store="x.db")
    with pytest.raises(trimtab.UnknownModelError):
        chat(wrap(client_of(upstream)), history(0))
