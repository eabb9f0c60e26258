"""A 500-row result becomes a one-line state, and expands back exactly."""

import json

from trimtab import Context

WORDS = {"en": ("Chart the orders.", "city", "Leeds"), "zh": ("把订单画成图表。", "城市", "杭州")}


def step(name, result):
    call = {"id": name, "type": "function", "function": {"name": name, "arguments": "{}"}}
    return [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": name, "content": result}]


for request, column, city in WORDS.values():
    ctx = Context(window=128_000, session="orders", policy={"tools": {"query": {"expires_after": 1}}})
    rows = json.dumps([{"id": n, column: city, "total": n * 1.5} for n in range(500)], ensure_ascii=False)
    messages = [{"role": "user", "content": request}, *step("query", rows)]
    whole = ctx.fit(messages)

    fitted = ctx.fit([*messages, *step("plot", "ok")])
    (line,) = fitted.messages[2]["content"].splitlines()
    (expired,) = (decision for decision in fitted.report.decisions if decision.action == "expired")
    assert "500 rows" in line
    assert fitted.conversation.original(expired.handle) == rows
    print(f"{whole.tokens:,} tokens, then {fitted.tokens}: {line}")
