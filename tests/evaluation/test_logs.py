"""Agents' logs and frameworks' exports, read as they are saved."""

import json
from datetime import UTC, datetime

import pytest
from typer.testing import CliRunner

from trimtab import InputError
from trimtab.cli import app
from trimtab.debug import Debugger
from trimtab.evaluation import read_cases, replay

START = 1_790_000_000
MODEL = "claude-sonnet-4-5"  # $3 for a million tokens, $0.30 from the cache, $3.75 or $6 into it.


def stamp(seconds):
    return datetime.fromtimestamp(START + seconds, UTC).isoformat().replace("+00:00", "Z")


def saved(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(line) + "\n" for line in lines), encoding="utf-8")
    return path


def outline(case):
    return [
        (m.role, m.text, *(f"{c.name}{c.arguments}" for c in m.calls), *(r.text for r in m.results)) for m in case.said
    ]


class Session:
    """Writes lines as Claude Code does."""

    def __init__(self):
        self.lines, self.last, self.now = [{"type": "file-history-snapshot", "snapshot": {}}], None, 0

    def line(self, kind, **fields):
        own = f"u{len(self.lines)}"
        self.lines.append({"parentUuid": self.last, "uuid": own, "type": kind, "timestamp": stamp(self.now), **fields})
        self.last = own
        return own

    def user(self, content, **fields):
        return self.line("user", message={"role": "user", "content": content}, **fields)

    def reply(self, block, reply=None, usage=None, model=MODEL, **fields):
        reply, block = (
            reply or f"msg{len(self.lines)}",
            {"type": "text", "text": block} if type(block) is str else block,
        )
        message = {"id": reply, "role": "assistant", "model": model, "content": [block], "usage": usage}
        return self.line("assistant", message=message, requestId=f"req_{reply}", **fields)

    def ask(self, call, reply=None, usage=None):
        return self.reply({"type": "tool_use", "id": call, "name": "Read", "input": {"path": call}}, reply, usage)

    def answer(self, call, text, **fields):
        return self.user([{"type": "tool_result", "tool_use_id": call, "content": text}], **fields)


def usage(cached, written, hour=0):
    counts = {"input_tokens": 0, "cache_read_input_tokens": cached, "cache_creation_input_tokens": written}
    return counts | {"cache_creation": {"ephemeral_1h_input_tokens": hour}}


def test_a_reply_on_several_lines_is_one_message_and_parallel_results_follow_it(tmp_path):
    log = Session()
    log.user("Compare them.")
    log.line("attachment", rendered=[{"content": "<system-reminder>Use tabs.</system-reminder>"}])
    log.reply("Reading both.", "m1")
    first, second = log.ask("a", "m1"), log.ask("b", "m1")
    log.line("progress", parentUuid=first)
    log.answer("b", "beta", parentUuid=second)
    log.answer("a", "alpha", parentUuid=first)
    log.reply("API Error: overloaded", model="<synthetic>")
    log.reply("They differ.")
    (case,) = read_cases(saved(tmp_path / "s.jsonl", log.lines))
    assert outline(case) == [
        ("user", "Compare them.\n<system-reminder>Use tabs.</system-reminder>"),
        ("assistant", "Reading both.", 'Read{"path":"a"}', 'Read{"path":"b"}'),
        ("tool", "", "alpha", "beta"),
        ("assistant", "They differ."),
    ]


def test_rewinds_sub_agents_and_compactions(tmp_path):
    log = Session()
    log.user("One.")
    fork = log.reply("1")
    log.user("Abandoned.")
    log.reply("x")
    log.user("Two.", parentUuid=fork)
    main = log.reply("2")
    log.user("Search.", parentUuid=None, isSidechain=True)
    log.reply("Found.", isSidechain=True)
    log.user("Three.", parentUuid="never saved")
    kept = log.reply("3")
    preserved = {"preservedMessages": {"anchorUuid": f"u{len(log.lines) + 1}", "uuids": [kept]}}
    log.line("system", subtype="compact_boundary", parentUuid=None, logicalParentUuid=main, compactMetadata=preserved)
    log.user("Summary.", isCompactSummary=True)
    log.user("Four.")
    log.reply("4")
    path = saved(tmp_path / "s.jsonl", log.lines)
    cases = read_cases(path)
    assert [[message.text for message in case.said] for case in cases] == [
        ["Search.", "Found."],
        ["One.", "1", "Two.", "2", "Three.", "3"],
        ["Summary.", "3", "Four.", "4"],
    ]
    assert cases[-1].cuts == [3]
    fitted = json.loads(CliRunner().invoke(app, ["fit", str(path)]).stdout)
    assert (list(fitted), len(fitted["messages"])) == (["model", "messages"], 4)


def long_session(steps=30, pause_at=20):
    log, size = Session(), 10_000
    log.user("Read every file.")
    for n in range(steps):
        log.ask(f"f{n}", usage=usage(0, size) if n in (0, pause_at) else usage(size - 600, 600))
        log.now += 4000 if n + 1 == pause_at else 10
        log.answer(f"f{n}", " ".join(f"word{n}x{at}" for at in range(140)))
        size += 600
    return log


def test_a_folder_is_priced_from_its_own_usage(tmp_path):
    lines = long_session().lines
    saved(tmp_path / "project" / "s.jsonl", lines)
    saved(tmp_path / "project" / "forked.jsonl", lines)
    saved(tmp_path / "project" / "empty.jsonl", lines[:1])
    saved(tmp_path / "project" / "s" / "meta.json", [{"agentType": "Explore"}])
    saved(tmp_path / "project" / "s" / "result.json", [[{"type": "text", "text": "42"}]])
    warm = [n for n in range(30) if n not in (0, 20)]
    paid = (sum(9400 + 600 * n for n in warm) * 0.3 + (600 * len(warm) + 10_000 + 22_000) * 3.75) / 1e6
    (whole,), (fitted,) = replay(tmp_path, "full").spend, replay(tmp_path, window=6000).spend
    assert (whole.model, whole.calls) == (MODEL, 30)
    assert whole.paid == whole.estimated == fitted.paid == pytest.approx(paid)
    # The 10,000 tokens that the log does not hold are read on every call, and written again after the pause.
    assert (28 * 0.3 + 2 * 3.75) / 100 < fitted.estimated != paid
    assert f"${paid:.2f}" in CliRunner().invoke(app, ["eval", "replay", str(tmp_path)]).stdout


def test_an_hours_cache_has_its_own_price_and_an_unknown_model_has_none(tmp_path):
    log = Session()
    log.user("Hello.")
    log.reply("Hi.", usage=usage(0, 100_000, hour=100_000))
    log.user("Again.")
    log.reply("Hi.", usage=usage(0, 100_000), model="home-made")
    result = replay(saved(tmp_path / "s.jsonl", log.lines), window=1000)
    assert [(spend.model, spend.paid) for spend in result.spend] == [(MODEL, pytest.approx(0.6)), ("home-made", None)]
    assert "no price" in result.to_html()


@pytest.mark.parametrize("window", [None, 6000])
def test_the_debugger_has_the_logs_own_times(tmp_path, window):
    with Debugger.replay(saved(tmp_path / "s.jsonl", long_session(4, pause_at=2).lines), window=window) as debugger:
        assert [call.time - START for call in debugger.calls()][:4] == [0, 10, 4010, 4020]


def test_a_running_session_may_end_in_half_a_line_but_other_damage_is_named(tmp_path):
    path = saved(tmp_path / "s.jsonl", long_session(2).lines)
    whole = path.read_text()
    path.write_text(whole + '{"parentUuid": "u5", "mess')
    assert len(read_cases(path)[0].messages) == 5
    path.write_text(whole + '{"parentUuid": \n' + whole)
    with pytest.raises(InputError, match=r"s\.jsonl.*line"):
        read_cases(tmp_path)
    path.write_text(whole + '{"parentUuid": "u5", "uuid": "z", "type": "user"}\n')
    with pytest.raises(InputError, match="looks like a Claude Code session, but an entry lacks 'message'"):
        read_cases(path)


def test_a_codex_session(tmp_path):
    def said(role, text):
        content = [{"type": "output_text" if role == "assistant" else "input_text", "text": text}]
        return {"type": "message", "role": role, "content": content}

    def counted(tokens, cached):
        last = {"input_tokens": tokens, "cached_input_tokens": cached}
        return "event_msg", {"type": "token_count", "info": {"last_token_usage": last}}

    item = "response_item"
    events = [
        ("session_meta", {"id": "s", "base_instructions": {"text": "You code."}}),
        ("turn_context", {"model": "gpt-5"}),
        (item, said("user", "List it.")),
        ("event_msg", {"type": "token_count", "info": None}),
        (item, {"type": "ghost_snapshot"}),
        (item, {"type": "function_call", "call_id": "c", "name": "shell", "arguments": "{}"}),
        (item, {"type": "function_call_output", "call_id": "c", "output": "a.py"}),
        counted(900, 0),
        counted(900, 0),
        (item, said("assistant", "One file.")),
        counted(950, 896),
        (item, said("user", "Undone.")),
        (item, said("assistant", "x")),
        ("event_msg", {"type": "thread_rolled_back", "num_turns": 1}),
        ("compacted", {"message": "Summary.", "replacement_history": [said("user", "Summary.")]}),
        (item, said("assistant", "Going on.")),
    ]
    lines = [{"timestamp": stamp(at), "type": kind, "payload": payload} for at, (kind, payload) in enumerate(events)]
    before, after = read_cases(saved(tmp_path / "rollout.jsonl", lines))
    assert outline(before) == [
        ("user", "List it."),
        ("assistant", "", "shell{}"),
        ("tool", "", "a.py"),
        ("assistant", "One file."),
    ]
    assert [(c.time - START, c.tokens, c.cached) for c in before.labels.recorded] == [(2, 900, 0), (6, 950, 896)]
    assert outline(after) == [("user", "Summary."), ("assistant", "Going on.")]
    assert (after.body["instructions"], after.body["model"]) == ("You code.", "gpt-5")


PAYMENT = [
    ("user", "Pay it."),
    ("assistant", "Paying.", 'pay{"sum":5}'),
    ("tool", "", "No funds"),
    ("assistant", "No."),
]


def check_payment(path, export):
    (case,) = read_cases(saved(path / "export.json", [export]))
    assert outline(case) == PAYMENT
    assert case.messages[2]["content"][0]["is_error"]
    assert case.wire.prompt_texts(case.body) == ["Be brief."]
    return case


@pytest.mark.parametrize("form", ["messages_to_dict", "dumpd", "model_dump", "state"])
def test_langchain_exports(tmp_path, form):
    lc, load = pytest.importorskip("langchain_core.messages"), pytest.importorskip("langchain_core.load")
    counts = {"input_tokens": 40, "output_tokens": 1, "total_tokens": 41}
    messages = [
        lc.SystemMessage("Be brief."),
        lc.HumanMessage("Pay it."),
        lc.AIMessage("Paying.", tool_calls=[{"id": "c", "name": "pay", "args": {"sum": 5}}]),
        lc.ToolMessage("No funds", tool_call_id="c", status="error"),
        lc.AIMessage("No.", usage_metadata=counts, response_metadata={"model_name": "gpt-4o"}),
    ]
    export = {
        "messages_to_dict": lc.messages_to_dict(messages),
        "dumpd": load.dumpd(messages),
        "model_dump": [message.model_dump() for message in messages],
        "state": load.dumpd({"messages": messages}),
    }[form]
    assert replay(check_payment(tmp_path, export)).spend[0].paid == pytest.approx(40 * 2.5 / 1e6)


@pytest.mark.parametrize("form", ["model", "model 4", "ui"])
def test_ai_sdk_exports(tmp_path, form):
    paying, no = ({"type": "text", "text": text} for text in ("Paying.", "No."))
    named, step = {"toolCallId": "c", "toolName": "pay"}, {"type": "step-start"}
    export = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Pay it."}]
    if form == "ui":
        tool = {"type": "tool-pay", "toolCallId": "c", "state": "output-error", "input": {"sum": 5}}
        parts = [step, {"type": "reasoning", "text": "Hm."}, paying, tool | {"errorText": "No funds"}, step, no]
        export.append({"id": "m", "role": "assistant", "parts": parts})
    else:
        new = {"input": {"sum": 5}}, {"output": {"type": "error-text", "value": "No funds"}}
        asked, answered = new if form == "model" else ({"args": {"sum": 5}}, {"result": "No funds", "isError": True})
        export += [
            {"role": "assistant", "content": [paying, {"type": "tool-call", **named, **asked}]},
            {"role": "tool", "content": [{"type": "tool-result", **named, **answered}]},
            {"role": "assistant", "content": [no]},
        ]
    check_payment(tmp_path, export)
