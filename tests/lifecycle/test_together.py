"""All the features at once, in seeded random order."""

import random

import pytest

from tests.lifecycle.dialogue import Dialogue, tool
from trimtab import Context, Document

POLICY = {
    "tools": {"get": {"read_only": True, "expires_after": 3}, "put": {"invalidates": ["get"], "keys": ["item"]}},
    "skills": {
        "stock": {"prompt": "Count.", "tools": ["get"], "keywords": ["stock"]},
        "chat": {"keywords": ["autumn"]},
    },
}


@pytest.mark.parametrize("seed", range(6))
def test_requests_fit_extend_and_never_quote_an_outdated_value(seed, tmp_path):
    pick, outdated, current = random.Random(seed), set(), {}
    policy = POLICY | pick.choice([{}, {"preset": "local"}, {"caps": {"data": 900, "history": 400}}])
    policy |= {"lifetimes": {"hide_unrelated": pick.random() < 0.3}}
    settings = {"window": pick.choice([2000, 4000]), "policy": policy, "store": tmp_path / "store.db"}
    dialogue = Dialogue(Context(**settings), pick.choice(["s", None]), zh=seed % 2, tools=[tool("get"), tool("put")])
    dialogue.user("Check the stock.")
    dialogue.call("put", {}, "ok")
    for step in range(70):
        item, roll, before = pick.choice("abc"), pick.random(), dialogue.fitted
        if roll < 0.3:
            outdated.add(current.get(item))
            current[item] = f"VALUE_{step:03}"
            dialogue.call("get", {"item": item}, current[item] + " and more words" * pick.randrange(60))
        elif roll < 0.45:
            outdated.add(current.pop(item, None))
            dialogue.calls([("put", {"item": item}, "ok"), ("fetch", {"item": item}, "Error: unknown tool")])
        elif roll < 0.75:
            dialogue.answer(f"See [d{pick.randrange(9)}].")
            chunks = [Document(f"d{pick.randrange(9)}", f"Stock rule {pick.randrange(20)}. " * 12) for _ in range(4)]
            dialogue.user(pick.choice(["List the stock.", "Write a poem on autumn."]), documents=chunks)
        elif roll < 0.85:
            dialogue.conversation.set_task(pick.choice([None, f"Task {step}"]))
            dialogue.call("think", {}, "so " * pick.randrange(300))
        elif roll < 0.92:
            dialogue.context = Context(**settings)
            assert dialogue.fit().messages == before.messages
        else:
            dialogue.compact()
        fitted = dialogue.fitted
        assert fitted.tokens + fitted.report.output_reserve <= fitted.report.window
        assert all(fitted.report.zones[zone] <= cap for zone, cap in policy.get("caps", {}).items())
        assert fitted.report.compacted or fitted.messages[: len(before.messages)] == before.messages
        assert "get" not in dialogue.called or tool("get") in fitted.tools
        if roll >= 0.92:
            assert not [value for value in outdated - {None} if value in dialogue.text]
