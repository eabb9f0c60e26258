"""Counting tokens, the provider's own compaction, and the wording of a refusal."""

import json

import pytest

from tests.server.serving import in_thread
from tests.upstream import RULE, Upstream, history

SESSION = {"x-trimtab-session": "s"}


@pytest.fixture
def served():
    echo = Upstream(answer=lambda call: (200, {"output": call.body.get("input", [])[:1]}))
    with echo as upstream, in_thread(upstream.url + "/v1", window=3000) as server:
        yield upstream, server


@pytest.mark.parametrize(
    ("path", "count", "key"), [("messages", "count_tokens", "messages"), ("responses", "input_tokens", "input")]
)
def test_a_count_is_of_the_request_that_would_be_sent_and_changes_nothing(served, path, count, key):
    upstream, server = served
    for url, turns in ((path, 40), (f"{path}/{count}", 45), (path, 41), (f"{path}/{count}", 42), (path, 42)):
        assert server.http.post(f"/v1/{url}", json={"model": "m", key: history(turns)}, headers=SESSION).is_success
    first, _, second, counted, sent = (call.body[key] for call in upstream.calls)
    assert counted == sent and len(counted) < 40 and RULE in json.dumps(counted)
    assert second[: len(first)] == first and upstream.calls[1].path == f"/v1/{path}/{count}"
    assert [row.calls for row in server.context.log.conversations()] == [3]


def test_a_single_text_is_counted_whole(served):
    upstream, server = served
    body = {"model": "m", "messages": [{"role": "user", "content": "One more line.\n" * 3000}]}
    server.http.post("/v1/messages/count_tokens", json=body)
    assert upstream.calls[0].body == body


def test_the_providers_compaction_reads_the_fitted_request_and_returns_no_note(served):
    upstream, server = served
    kept = server.http.post("/v1/responses/compact", json={"model": "m", "input": history(40)}, headers=SESSION).json()
    assert "<trimtab-background>" in upstream.calls[0].text
    assert kept["output"][0] in history(40)
    after = [*kept["output"], {"type": "compaction", "encrypted_content": "c2VhbGVk"}, history(41)[-1]]
    server.http.post("/v1/responses", json={"model": "m", "input": after}, headers=SESSION)
    assert RULE in upstream.calls[1].text


def test_a_refusal_has_the_words_on_which_clients_compact(served):
    body = {"model": "m", "system": "Be exact. " * 2000, "messages": history(1), "max_tokens": 100}
    error = served[1].http.post("/v1/messages", json=body).json()["error"]
    assert "prompt is too long: " in error["message"] and "the system prompt" in error["message"]
    assert error["code"] == "context_length_exceeded"
