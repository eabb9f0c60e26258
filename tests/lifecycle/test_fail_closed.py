"""Keys in any header or field, redaction behind escapes, visitors, and the store in memory."""

import json
import random
import re

import pytest

from trimtab import Context, InputError
from trimtab.store import engines


def user(content):
    return {"role": "user", "content": content}


def stored(folder):
    return b"".join(file.read_bytes() for file in folder.iterdir()).decode(errors="replace")


def redact(text):
    return re.sub(r"\b\d{3}-\d\d-\d{4}|张三|5550100123", "[x]", text)


@pytest.mark.parametrize("nestings", [1, 2, 3])
def test_redaction_reads_escaped_json_and_leaves_it_json(tmp_path, nestings):
    result = {"name": "张三", "note": "ssn:\n078-05-1120", "city": "Zürich"}
    for _ in range(nestings):
        result = json.dumps(result)
    call = {"id": "c", "type": "function", "function": {"name": "crm", "arguments": json.dumps({"id": "张三"})}}
    history = [user("Look up"), {"role": "assistant", "tool_calls": [call]}]
    history.append({"role": "tool", "tool_call_id": "c", "content": result})
    with Context(8000, store=tmp_path / "s.db", redact=redact, session="s") as context:
        fitted = context.fit(history)
        assert fitted.messages == history
        fitted.record({"choices": [{"message": history[1]}]})
    assert not re.search("u5f20|张三|078-05", stored(tmp_path))
    with Context(8000, store=tmp_path / "s.db", session="s") as context:
        kept = context.conversation().recall("city")[0].handle
        kept = context.conversation().message(kept)["content"]
    for _ in range(nestings):
        kept = json.loads(kept)
    assert kept == {"name": "[x]", "note": "ssn:\n[x]", "city": "Zürich"}


@pytest.mark.parametrize("name", ["id", "type", "signature", "role", "call_id", "078-05-1120"])
def test_redaction_reaches_any_argument(tmp_path, name):
    arguments = {name: "078-05-1120", "who": [{"type": "person", name: "张三", "phone": 5550100123}]}
    use = {"type": "tool_use", "id": "t", "name": "get_person", "input": arguments}
    result = {"type": "tool_result", "tool_use_id": "t", "content": "ok"}
    with Context(8000, store=tmp_path / "s.db", redact=redact) as context:
        context.fit([user("x"), {"role": "assistant", "content": [use]}, user([result])], wire="anthropic")
    assert "get_person" in stored(tmp_path) and not re.search("张三|078-05|5550100123", stored(tmp_path))


@pytest.mark.parametrize(
    "fields",
    [
        {"tools": [{"type": "mcp", "server_label": "z", "server_url": "https://mcp.example/mcp?api_key=canary"}]},
        {"tools": [{"type": "mcp", "server_url": "https://me:canary@mcp.example/s/canary/mcp"}]},
        {"tools": [{"type": "mcp", "headers": {"X-Any": "canary", "properties": "canary"}}]},
        {"tools": [{"type": "search", "parameters": {"key": "canary"}}]},
        {"mcp_servers": [{"type": "url", "url": "https://mcp.example/canary"}]},
        {"apiKey": "canary", "data_sources": [{"parameters": {"connection_string": "canary"}}]},
    ],
)
def test_keys_in_any_field_are_sent_and_not_stored(tmp_path, fields):
    body = {"input": "hi", "instructions": "Be brief.", "reasoning": {"effort": "minimal"}, **fields}
    with Context(8000, store=tmp_path / "s.db") as context:
        assert context.fit_request(body, wire="responses").request == body
    assert "canary" not in stored(tmp_path) and "Be brief." in stored(tmp_path) and "minimal" in stored(tmp_path)


def test_a_visitor_cannot_write_the_shared_rules():
    context = Context(8000)
    with pytest.raises(InputError, match=r"call memory\(\)"):
        context.memory(None)
    context.memory().add("Quote every price in euros.")
    assert "euros" in str(context.fit([user("Quote the price.")], user="bo").messages)


def test_the_store_in_memory_keeps_serving_and_keeps_what_cannot_be_resent(monkeypatch):
    monkeypatch.setattr(engines, "MEMORY_BOUND_BYTES", 2 << 20)
    context, chance = Context(128_000), random.Random(0)
    pinned = [user("I live in Leeds.")]
    unnamed = [user("Hi"), {"role": "assistant", "content": "Hello"}, user("Plan the trip.")]
    context.fit(pinned, session="pinned", user="ana")
    context.conversation("pinned", user="ana").pin("Use metric units.")
    context.conversation("pinned", user="ana").set_task("Move house")
    context.fit(unnamed).conversation.pin("No flights.")
    context.fit([user("The gate code is 4471.")], session="chat")
    context.conversation("chat").update_own_state("chat", lambda _: {"call": 1, "reply": "Noted."})
    context.knowledge().add_text("Refunds take 14 days.", source="refunds")
    for number in range(100):
        image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + chance.randbytes(30_000).hex()}}
        context.fit([user([image])], session=f"s{number}" if number % 2 else None)
        assert context.fit([user("Still here.")], session="busy").report.call == number + 1

    sessions = {row.owner.session for row in context.log.conversations()}
    assert "s99" in sessions and "s1" not in sessions
    resumed = context.fit(pinned, session="pinned", user="ana")
    assert resumed.report.call == 1 and "metric" in str(resumed.messages) and "Move house" in str(resumed.messages)
    assert "No flights." in str(context.fit([*unnamed, {"role": "assistant", "content": "Ok"}, user("Go")]).messages)
    assert context.conversation("chat").recall("gate code")
    assert context.memory("ana").search("Where do I live?") and context.knowledge().search("refunds")
