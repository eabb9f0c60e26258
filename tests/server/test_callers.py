"""Interleaved callers without a session, through the proxy and the SDK wrapper."""

from contextlib import suppress

import openai
import pytest

from tests.engine.test_callers import interleave
from trimtab import AmbiguousConversationError, wrap


@pytest.mark.parametrize("seed", range(3))
def test_no_document_passes_between_the_callers_of_one_wrapped_client(upstream, seed):
    client = wrap(openai.OpenAI(base_url=f"{upstream.url}/v1", api_key="k"), window=4000)

    def send(messages, documents, private):
        client.chat.completions.create(model="m", messages=messages, documents=documents)
        return str(upstream.calls[-1].body)

    interleave(seed, send)


@pytest.mark.parametrize("seed", range(3))
def test_nothing_private_passes_between_callers_of_the_proxy(serve, upstream, seed):
    server = serve()

    def send(messages, documents, private):
        # The proxy takes no documents, so those calls come from a program that shares its context.
        if documents:
            fitted = server.context.fit(messages, documents=documents, tenant=tenant)
            with suppress(AmbiguousConversationError):
                fitted.conversation.pin(private or "Be brief.")
            return str(fitted.messages)
        server.http.post("/v1/chat/completions", json={"model": "m", "messages": messages}).raise_for_status()
        return str(upstream.calls[-1].body)

    send([{"role": "user", "content": "Hello."}], None, None)
    tenant = server.context.log.conversations()[0].owner.tenant or None
    interleave(seed, send)
