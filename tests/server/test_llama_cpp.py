"""Opt-in: set TRIMTAB_TEST_LLAMA to the URL of a `llama-server -c 2048 -np 1 --jinja`."""

import os
from contextlib import ExitStack

import anthropic
import openai
import pytest

import trimtab
from tests.server.serving import in_thread
from tests.upstream import RULE, history, outcomes, size_of
from trimtab.engine.logged_call import LoggedCall

URL = os.environ.get("TRIMTAB_TEST_LLAMA", "").rstrip("/")
WINDOW, TURNS = 2048, 230
# A slow machine reads about 100 tokens a second, so the conversation grows by long strides and then by single turns.
STOPS = (0, 1, 227, 228, 229, TURNS)
pytestmark = pytest.mark.skipif(not URL, reason="TRIMTAB_TEST_LLAMA is not set")


def client_for(api, url):
    if api == "anthropic":
        return anthropic.Anthropic(base_url=url, api_key="none", max_retries=0)
    return openai.OpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0)


def ask(client, api, messages, stream):
    if api == "anthropic":
        reply = client.messages.create(model="local", max_tokens=8, messages=messages, stream=stream)
    elif api == "responses":
        items = [{"type": "message", **message} for message in messages]
        reply = client.responses.create(model="local", max_output_tokens=8, input=items, stream=stream)
    else:
        streaming = {"stream": True, "stream_options": {"include_usage": True}} if stream else {}
        reply = client.chat.completions.create(model="local", max_tokens=8, messages=messages, **streaming)
    return list(reply) if stream else reply


@pytest.mark.parametrize("api", ["chat", "responses", "anthropic"])
@pytest.mark.parametrize("way", ["proxy", "wrap"])
def test_a_conversation_of_ten_windows_runs(way, api):
    assert size_of({"messages": history(TURNS)}) > 10 * WINDOW
    with pytest.raises((openai.BadRequestError, anthropic.BadRequestError), match="context size"):
        ask(client_for(api, URL), api, history(TURNS), stream=False)
    with ExitStack() as running:
        if way == "proxy":
            server = running.enter_context(in_thread(URL, window=None))
            client, context = client_for(api, server.url), server.context
        else:
            client = trimtab.wrap(client_for(api, URL), window=WINDOW)
            context = trimtab.wrapper_of(client).context
        for at, turns in enumerate(STOPS):
            assert ask(client, api, history(turns), stream=bool(at % 2))
        (row,) = context.log.conversations()
        assert all(RULE in str(LoggedCall(context.log, row, call + 1).request()) for call in range(row.calls))
        recorded = outcomes(context)
    print([(outcome.get("input_tokens"), outcome.get("cached_tokens"), outcome.get("error")) for outcome in recorded])
    answered = [outcome for outcome in recorded if "error" not in outcome]
    assert len(answered) == len(STOPS)
    assert any(outcome["cached_tokens"] > outcome["input_tokens"] / 2 > 250 for outcome in answered)
