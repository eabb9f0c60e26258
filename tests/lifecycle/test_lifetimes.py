import json

import pytest

from tests.lifecycle.dialogue import Dialogue, in_both_languages, with_and_without_session
from trimtab import BudgetError, Context

BANK = {
    "tools": {
        "get_balance": {"read_only": True, "keys": ["account"]},
        "pay": {"invalidates": ["get_balance"]},
    }
}
ROWS = [{"id": f"R{at}", "city": "Leeds", "total": at * 3} for at in range(500)]


def opened(policy=None, session="s", zh=False, window=3000):
    dialogue = Dialogue(Context(window, policy=policy), session, zh=zh)
    dialogue.user("Please settle this month's accounts.", "请帮我结清这个月的账目。")
    return dialogue


def archived(dialogue, english="What is the state of things?", chinese="现在情况如何？"):
    """The request once all that happened so far has left the view."""
    dialogue.answer()
    dialogue.chat(24)
    dialogue.user(english, chinese)
    assert dialogue.decided("archived")
    assert not dialogue.called
    return dialogue.text


@with_and_without_session
def test_an_expired_result_is_one_line_that_expands_exactly(session):
    dialogue = opened({"tools": {"query": {"expires_after": 2}}}, session, window=128_000)
    dialogue.call("query", {"sql": "select"}, ROWS)
    assert "R499" in dialogue.text
    dialogue.call("think", {}, "ok")
    dialogue.call("plot", {}, "ok")
    (line,) = dialogue.fitted.messages[3]["content"].splitlines()
    (expired,) = dialogue.decided("expired")
    assert "500 rows: id, city, total" in line
    assert expired.handle in line
    assert dialogue.conversation.original(expired.handle) == json.dumps(ROWS)


def test_a_result_in_use_does_not_expire():
    dialogue = opened({"tools": {"query": {"expires_after": 2}}}, window=128_000)
    dialogue.call("query", {"sql": "select"}, ROWS)
    for at in range(100, 105):
        dialogue.call("refund", {"row": f"R{at}"}, "ok")
    assert "R499" in dialogue.text


def test_undeclared_results_expire_at_a_compaction_and_not_before():
    dialogue = opened({"lifetimes": {"tool_result_steps": 2}}, window=128_000)
    dialogue.call("query", {"sql": "select"}, ROWS)
    for _ in range(3):
        assert not dialogue.call("think", {}, "ok").report.compacted
    dialogue.compact()
    assert "500 rows: id, city, total" in dialogue.fitted.messages[3]["content"]
    assert dialogue.decided("expired")


@in_both_languages
def test_the_last_turns_stay_raw(zh):
    dialogue = Dialogue(Context(8000), zh=zh)
    dialogue.chat(20)
    dialogue.user("And in winter?", "冬天呢？")
    kept = dialogue.compact().messages[1:]
    assert len(kept) == 7
    for sent, said in zip(kept, dialogue.messages[-7:], strict=True):
        assert said["content"] in sent["content"]


def test_an_evicted_step_leaves_its_conclusion_and_not_its_reasoning():
    dialogue = opened(window=12_000)
    dialogue.call("search", {}, "ok", "Maybe the blue ledger. " * 20 + "So the invoices belong in the green ledger.")
    dialogue.messages[-2]["reasoning_content"] = "private musing"
    for at in range(12):
        dialogue.call("copy", {"part": at}, "copied a block " * 300)
    assert "search" not in dialogue.called
    assert "musing" not in json.dumps(dialogue.fitted.messages)
    assert "green ledger" in dialogue.text


@in_both_languages
@with_and_without_session
def test_only_the_newer_value_comes_back(zh, session):
    dialogue = opened(BANK, session, zh)
    dialogue.call("get_balance", {"account": "A1", "trace": 1}, {"balance": 8120})
    dialogue.answer("The balance of A1 is 8,120.", "A1 的余额是8120元。")
    dialogue.user("Check again.", "再查一次。")
    dialogue.call("get_balance", {"account": "B2"}, {"balance": 4444})
    dialogue.call("get_balance", {"account": "A1", "trace": 2}, {"balance": 7520})
    text = archived(dialogue, "What is the balance of A1?", "A1 的余额是多少？")
    assert (text.count("7520"), text.count("4444")) == (1, 1)
    assert "8120" not in text.replace(",", "")
    assert all(hit.stale for hit in dialogue.conversation.recall("8120") if "8120" in hit.text)


@pytest.mark.parametrize("reply", ["paid", "Error: timed out"])
def test_a_declared_change_makes_only_its_own_key_stale(reply):
    dialogue = opened(BANK)
    dialogue.call("get_balance", {"account": "A1"}, {"balance": 8120})
    dialogue.call("get_balance", {"account": "B2"}, {"balance": 4444})
    dialogue.call("pay", {"account": "A1", "amount": 50}, reply)
    text = archived(dialogue, "What is the balance of A1?")
    assert ("8120" in text, "4444" in text) == (False, True)


@pytest.mark.parametrize("failing", ["get_balance", "pay"])
def test_an_error_outdates_nothing(failing):
    dialogue = opened(BANK)
    dialogue.call("get_balance", {"account": "A1"}, {"balance": 8120})
    dialogue.call(failing, {"account": "A1"}, "Error: the service is closed")
    text = archived(dialogue)
    assert "8120" in text
    assert "the service is closed" in text


def test_two_identical_payments_both_stay_on_record_in_order():
    dialogue = opened(window=6000)
    for receipt in ("P-1001", "P-1002"):
        dialogue.call("pay", {"to": "Acme", "amount": 50}, {"receipt": receipt})
    dialogue.call("think", {}, "ok")
    dialogue.compact()
    assert dialogue.text.index("P-1001") < dialogue.text.index("P-1002")
    dialogue.chat(24)
    first, second = (line for line in archived(dialogue).splitlines() if "pay(to=Acme, amount=50) →" in line)
    assert "P-1001" in first
    assert "P-1002" in second


@pytest.mark.parametrize("heading", ["# settings", "# 错误处理", "Error codes"])
@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("write_file", {"path": "/app/conf.py", "content": "RETRY_LIMIT = 77"}),
        ("edit_file", {"path": "./conf.py", "old_string": "RETRY_LIMIT = 31", "new_string": "RETRY_LIMIT = 77"}),
        ("bash", {"command": "sed -i s/3./77/ conf.py"}),
    ],
)
def test_a_snapshot_from_before_a_write_never_returns(heading, name, arguments):
    dialogue = opened()
    dialogue.call("read_file", {"path": "conf.py"}, f"{heading}\nRETRY_LIMIT = 31\n")
    dialogue.call(name, arguments, "ok")
    text = archived(dialogue, "What is RETRY_LIMIT in conf.py?")
    assert "files changed: conf.py" in text
    assert not [line for line in text.splitlines() if "RETRY_LIMIT = 31" in line and "edit_file(" not in line]


def test_a_superseded_read_in_the_tail_gives_way_to_the_newer():
    dialogue = opened(window=128_000)
    dialogue.call("read_file", {"path": "a.py"}, "old_line = 1\n" * 50)
    dialogue.call("read_file", {"path": "a.py"}, "new_line = 2\n" * 50)
    dialogue.compact()
    assert "old_line" not in dialogue.text
    assert "new_line = 2\n" * 50 in dialogue.text
    assert dialogue.decided("superseded")[0].reason.startswith("replaced by m")


def test_a_confidence_label_follows_its_result_into_the_note():
    dialogue = opened({"tools": {"web": {"confidence": "unverified"}}})
    dialogue.call("web", {"q": "rate"}, "The rate is EUR_1234.")
    assert dialogue.fitted.messages[-1]["content"].startswith("[confidence: unverified]")
    lines = archived(dialogue, "What was EUR_1234?").splitlines()
    shown = [at for at, line in enumerate(lines[:-1]) if "is EUR_1234" in line]
    assert shown
    assert all("confidence: unverified" in lines[at - 1] + lines[at] for at in shown)


def test_declared_fields_and_unreduced_tools():
    policy = {"tools": {"query": {"fields": "[:2].id"}, "ledger": {"reduce": False}}}
    dialogue = opened(policy, window=128_000)
    assert dialogue.call("query", {}, ROWS).messages[-1]["content"].endswith("[R0,R1]")
    assert dialogue.call("ledger", {}, ROWS).messages[-1]["content"].startswith(json.dumps(ROWS))
    with pytest.raises(BudgetError):
        opened(policy).call("ledger", {}, ROWS)


def test_files_that_had_to_be_read_again_stay_and_a_loop_is_reported():
    """Five files fit under the watermark, and seven under the limit."""
    files = {f"m{at}.py": "".join(f"value_{at}_{line} = {line}\n" for line in range(110)) for at in range(6)}
    dialogue, reads = Dialogue(Context(8000, output_reserve=0)), []
    dialogue.user("Review the six modules.")
    for _ in range(6):
        reads.append(0)
        for path, text in files.items():
            if text not in dialogue.text:
                reads[-1] += 1
                assert text in dialogue.call("read_file", {"path": path}, text).messages[-1]["content"]
            dialogue.call("think", {}, "ok")
    assert reads[-3:] == [0, 0, 0]
    for _ in range(2):
        dialogue.call("read_file", {"path": "m0.py"}, files["m0.py"])
    assert "m0.py" in dialogue.compact().report.warnings[0]
    assert "files read: m0.py" in dialogue.text
