import json
import random

import pytest

from tests.history.calls import Calls
from tests.lifecycle.dialogue import Dialogue
from trimtab import Context
from trimtab.history.outcomes import ending_of, may_change


def ending(result, tool="pay", arguments=None, flagged=False, **policy):
    return ending_of(Calls(**policy).call(tool, arguments or {"invoice": "A-1"}, result, flagged))


@pytest.mark.parametrize(
    ("result", "status", "words"),
    [
        ({"code": 500, "msg": "支付失败：余额不足", "traceId": "9f2"}, "failed", "余额不足"),
        ({"code": 40021, "msg": "库存不足", "data": None}, "failed", "库存不足"),
        ({"errcode": 40001, "errmsg": "bad credential"}, "failed", "bad credential"),
        ({"状态": "支付失败", "原因": "卡已过期"}, "failed", "卡已过期"),
        ({"status": "declined", "reason": "insufficient funds"}, "failed", "insufficient funds"),
        ({"code": 0, "data": {"payment_id": "P-7", "status": "FAILED"}}, "failed", "P-7"),
        ({"error": {"type": "card_error", "message": "The card has expired."}}, "failed", "The card has expired."),
        ({"errors": [{"message": "No such invoice"}], "data": None}, "failed", "No such invoice"),
        ({"success": False, "request_id": "9f2"}, "failed", "success: false"),
        ({"message": "Not Found", "status": "404"}, "failed", "Not Found"),
        ({"code": 504, "message": "Gateway Timeout"}, "unknown", "Gateway Timeout"),
        ({"ok": False, "error": "上游响应超时"}, "unknown", "超时"),
        ({"statusCode": 403, "message": "Ask an owner"}, "refused", "Ask an owner"),
        ({"status": "queued", "job_id": "J-4"}, "pending", "J-4"),
        ({"code": 200, "msg": "成功", "data": {"orderNo": "PO-9"}, "trace_id": "9f2"}, "succeeded", "PO-9"),
        ({"error": None, "errors": [], "id": "P-7"}, "succeeded", "P-7"),
        ({"imported": 40, "errors": 0, "failed": 0}, "succeeded", "imported: 40"),
        ("{'status': 'error', 'message': 'No funds'}", "failed", "No funds"),
        ([{"type": "text", "text": '{"ok": false, "error": "closed"}'}], "failed", "closed"),
        ({"result": "Error: no funds"}, "failed", "no funds"),
        ("超时时间已设为 5 秒", "succeeded", "5 秒"),
        ("504 Gateway Timeout", "unknown", "504 Gateway Timeout"),
        ("HTTP/1.1 500 Internal Server Error\nServer: edge\n\nSorry.", "failed", "500 Internal Server Error"),
        ("HTTP/1.1 202 Accepted", "pending", "202"),
        ("Traceback (most recent call last):\n  File 'a.py', line 1\nKeyError: 'iban'", "failed", "KeyError: 'iban'"),
        ("Could not reach the ledger.", "failed", "Could not reach"),
        ("扣款失败，请更换银行卡", "failed", "扣款失败"),
        ("The user rejected this call. They said:\nPay it on Monday.", "refused", "Pay it on Monday."),
        ("用户拒绝了此操作", "refused", "用户拒绝"),
        ("Paid 500 euros to Acme.", "succeeded", "Paid 500 euros"),
        ("Sent 12 reminders, 0 failed", "succeeded", "12 reminders"),
        ("导入完成：成功 12 条，失败 0 条", "succeeded", "导入完成"),
    ],
)
def test_how_an_action_ended(result, status, words):
    found = ending(result)
    assert found.status == status
    assert words in found.evidence
    assert "9f2" not in found.evidence


@pytest.mark.parametrize(
    ("result", "status", "words"),
    [
        ("Exit code 2\nsrc/a.c:4:1: error: expected ';'\nStopped.", "failed", "error: expected ';'"),
        (
            "<returncode>1</returncode>\n<output>\n...\n=== 2 failed, 9 passed in 1s ===\n</output>",
            "failed",
            "2 failed",
        ),
        ("Chunk ID: 9f2\nWall time: 1 seconds\nProcess exited with code 3\nOutput:\nno luck", "failed", "no luck"),
        ("Exit code 1\n[lint] ERROR task failed\nmain.go:9:2: x is unused", "failed", "main.go:9:2: x is unused"),
        ("no luck\n\nCommand exited with code 1", "failed", "no luck"),
        (
            "Command: make\nDirectory: (root)\nOutput: no luck\nError: (none)\nExit Code: 2\nSignal: 0",
            "failed",
            "no luck",
        ),
        ({"output": "no luck", "metadata": {"exit_code": 1}}, "failed", "no luck"),
        ({"chunk_id": "9f2", "exit_code": 0, "output": "Error: expected\n4 passed in 2s"}, "succeeded", "4 passed"),
        ("Exit code: 0\nWall time: 1 seconds\nOutput:\nValueError: handled\n", "succeeded", "handled"),
        ("Wall time: 9 seconds\nProcess running with session ID 12\nOutput:\n", "pending", "session ID 12"),
        ("Command running in background with ID: b7", "pending", "b7"),
        ("half way\n\nCommand timed out after 60 seconds", "unknown", "timed out"),
        ("Exit code 137\nhalf way", "unknown", "137"),
        ("Tests:       1 failed, 7 passed, 8 total\nTime: 2 s", "failed", "1 failed, 7 passed"),
        ("test_timeout ... ok\nRan 3 tests in 0.1s\n\nOK", "succeeded", "Ran 3 tests"),
    ],
)
def test_how_a_command_ended(result, status, words):
    found = ending(result, "bash", {"command": "make check"})
    assert found.status == status
    assert words in found.evidence
    assert "9f2" not in found.evidence


@pytest.mark.parametrize(
    ("tool", "arguments", "result"),
    [
        ("read_file", {"path": "app.log"}, "Error: disk full\nRetrying\nExit code 1"),
        ("read_file", {"path": "reply.json"}, {"error": "boom", "code": 500}),
        ("grep", {"pattern": "failed"}, "app.log:3:payment failed"),
        ("bash", {"command": "tail -n 2 app.log"}, "ERROR: timed out\n3 failed, 1 passed"),
        ("bash", {"command": "grep -rn TODO src"}, "Exit code 1"),
        ("get_payment", {"id": "P-7"}, {"id": "P-7", "status": "failed", "error": "card expired"}),
        ("list_jobs", {"state": "all"}, [{"status": "failed"}]),
        ("search_docs", {"query": "errors"}, "Error handling in Go\nErrors are values."),
        ("reject_claim", {"id": "C-2"}, {"id": "C-2", "status": "rejected"}),
        ("update_ticket", {"status": "blocked"}, {"id": "T-1", "status": "blocked"}),
    ],
)
def test_a_result_that_is_only_about_a_failure_is_a_success(tool, arguments, result):
    assert ending(result, tool, arguments).status == "succeeded"


@pytest.mark.parametrize("result", [{"error": "unknown order", "order_id": "7"}, {"code": 500, "data": {"retry": 1}}])
def test_a_look_up_can_fail_too(result):
    assert ending(result, "get_order").status == "failed"


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        ("The text occurs 3 times. It must be unique.", "failed"),
        ("Nothing was replaced: the text did not occur.", "failed"),
        ("Checking the patch failed: wrong context\n1\n2\n3\n4\n5", "failed"),
        ("未找到要替换的内容", "failed"),
        ("src/not/no.py was updated, so there is no need to read it.", "succeeded"),
    ],
)
def test_an_editor_that_sets_no_flag(reply, status):
    assert ending(reply, "edit", {"path": "a.py", "old": "a", "new": "b"}).status == status


def test_the_providers_flag_needs_no_words():
    assert ending("Try the other door.", flagged=True)[:2] == ("failed", "Try the other door.")


@pytest.mark.parametrize(
    ("declared", "result", "status"),
    [
        ({"fails_when": "rsp != 'S'"}, {"rsp": "E7"}, "failed"),
        ({"fails_when": "rsp != 'S'"}, {"rsp": "S", "error": "last time"}, "succeeded"),
        ({"fails_when": "rsp != 'S'"}, "502 Bad Gateway", "unknown"),
        ({"fails_when": "length(problems) > `0`"}, {"problems": None}, "succeeded"),
        ({"fails_with": ["NACK"]}, "NACK 17", "failed"),
        ({"fails_with": ["NACK"]}, "504 Gateway Timeout", "unknown"),
    ],
)
def test_a_policy_says_how_a_tool_fails(declared, result, status):
    assert ending(result, "bank_pay", tools={"bank_*": declared}).status == status


@pytest.mark.parametrize(
    ("tool", "arguments", "changes"),
    [
        ("mcp__crm__getCustomer", {"id": 1}, False),
        ("查询订单", {"id": 1}, False),
        ("get_or_create_user", {"id": 1}, True),
        ("frobnicate", {}, True),
        ("query", {"sql": "SELECT 1"}, False),
        ("query", {"sql": "DELETE FROM users"}, True),
        ("query", {"sql": "SELECT 1; DROP TABLE users"}, True),
        ("fetch", {"url": "/orders", "method": "POST"}, True),
        ("bash", {"command": "cd app && git log --oneline | head -5; grep -n 'a > b' x.py 2>/dev/null"}, False),
        ("bash", {"command": "for f in *.py; do wc -l $f; done"}, False),
        ("bash", {"command": "git branch -D old"}, True),
        ("bash", {"command": "echo $(rm -r build)"}, True),
        ("bash", {"command": "ls > files.txt"}, True),
        ("bash", {"command": "find . -name '*.pyc' -delete"}, True),
        ("bash", {"command": "ls | xargs rm"}, True),
        ("bash", {"command": "echo 'unclosed"}, True),
        ("shell", {"command": ["bash", "-lc", "rg -n limit src"]}, False),
        ("shell", {"command": ["ssh", "prod", "systemctl restart api"]}, True),
        ("exec", 'text(await tools.exec_command({cmd: "ls"}));', False),
        ("exec", "text(await tools.exec_command({cmd: chosen}));", True),
    ],
)
def test_whether_a_call_may_change_anything(tool, arguments, changes):
    assert may_change(Calls().call(tool, arguments)) is changes


@pytest.mark.parametrize("error", ["504 Gateway Timeout", {"code": 500, "msg": "系统繁忙"}, {"status": "error"}])
def test_an_error_does_not_replace_a_good_value(error):
    dialogue = Dialogue(Context(32_000, policy={"tools": {"get_*": {"read_only": True}}}))
    dialogue.user("Watch my balance.")
    dialogue.call("get_balance", {"account": "A1"}, "8120 euros")
    dialogue.call("get_balance", {"account": "A1"}, error)
    dialogue.compact()
    assert "8120" in dialogue.text
    assert not dialogue.conversation.recall("8120")[0].stale


@pytest.mark.parametrize(("result", "stale"), [({"status": "declined"}, False), ("504 Gateway Timeout", True)])
def test_only_a_change_that_may_have_happened_makes_a_value_stale(result, stale):
    calls = Calls(tools={"pay": {"invalidates": ["get_*"]}})
    balance = calls.call("get_balance", {"account": "A1"}, "8120 euros")
    calls.call("pay", {"account": "A1"}, result)
    assert (balance in calls.archive.freshness.fates) is stale


@pytest.mark.parametrize("tool", ["book_meeting_room", "arrange_meeting"])
@pytest.mark.parametrize("arguments", [{}, {"time": "明天14:00"}, {"when": "tomorrow", "people": 10}])
def test_a_call_to_a_missing_tool_folds_whatever_its_arguments(tool, arguments):
    dialogue = Dialogue(Context(32_000))
    dialogue.user("Get us a room.")
    dialogue.call(tool, arguments, {"error": f"Tool {tool} not found"})
    dialogue.call("reserve_room", {"room": "5F", "start": "14:00"}, {"booking_id": "BK-1"})
    dialogue.answer()
    dialogue.user("Thanks.")
    assert dialogue.called == ["reserve_room"]
    assert f"`{tool}` does not exist" in dialogue.text


def test_any_call_and_result_can_be_read():
    chance = random.Random(7)
    pieces = [
        *["cat", "sed", "-i", "-n", "-e", "git", "checkout", "mv", "cp", "rm", "cd", "ssh", "find", "-exec"],
        *["-name", "docker", "exec", "python", "-c", "tee", "grep", "bash", "--", "{}"],
        *[
            "a.py",
            "*.py",
            "..",
            "'s/a/b/'",
            "3,1d",
            "0i",
            "|",
            "&&",
            ";",
            "(",
            ")",
            ">",
            ">>",
            "<<EOF\nx\nEOF\n",
            "''",
            "$(",
        ],
        *["\n", "1:x\n", "Exit code 1\n", "*** Update File: a.py\n", "@@\n", "-x\n", "+\n", "tools.bash(", "{", "超时"],
    ]
    keys = [
        "command",
        "path",
        "old_string",
        "new_string",
        "content",
        "patch",
        "offset",
        "edits",
        "status",
        "code",
        "error",
        "output",
        "pattern",
    ]

    def value():
        text = " ".join(chance.choices(pieces, k=chance.randrange(7)))
        return chance.choice([text, text, text, "a.py", text.split(), {chance.choice(keys): text}, None, -1, 1.5, True])

    calls = Calls()
    for _ in range(3000):
        arguments, fields = ({key: value() for key in chance.sample(keys, 5)} for _ in range(2))
        tool = chance.choice(["bash", "bash", "exec", "edit", "write", "read", "grep", "apply_patch"])
        result = calls.call(tool, chance.choice([arguments, arguments, str(value())]), chance.choice([fields, value()]))
        assert len(ending_of(result).evidence) <= 220, json.dumps(arguments)
    for file in calls.archive.files:
        assert all(0 <= span.start < span.end <= len(span.source.text) for span in file.spans())
