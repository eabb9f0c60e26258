import asyncio
import contextvars
import itertools
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.lifecycle.dialogue import Dialogue, in_both_languages, text_of, with_and_without_session
from tests.upstream import PATIENCE, Upstream
from trimtab import Context, Endpoint
from trimtab.intake.counting import load_tokenizer

count = load_tokenizer(None)


class Model:
    def __init__(self, reply="- The user likes autumn travel."):
        self.reply, self.prompts = reply, []

    def __call__(self, prompt):
        self.prompts.append(prompt)
        return self.reply(prompt) if callable(self.reply) else self.reply


def long_chat(summarizer=None, session="s", zh=False, turns=12, **settings):
    dialogue = Dialogue(Context(**{"window": 8000, "summarizer": summarizer, **settings}), session, zh=zh)
    dialogue.user("Hello!", "你好！")
    dialogue.answer("Hello!", "你好！")
    dialogue.user(
        "Plan the team trip. Any booking over 1,000 needs approval.", "帮我规划团队旅行。超过1000元的预订需要审批。"
    )
    dialogue.answer()
    dialogue.chat(turns)
    dialogue.user("And in winter?", "冬天呢？")
    return dialogue


@in_both_languages
@with_and_without_session
def test_segments_cover_all_that_left_and_stay_under_their_cap(zh, session):
    clock = itertools.count(0, 60).__next__
    dialogue = long_chat(None, session, zh, 150, window=3000, clock=clock, policy={"caps": {"history": 300}})
    conversation = dialogue.conversation
    summaries = conversation.summaries
    assert dialogue.fitted.report.zones["history"] <= 300
    assert max(summary.level for summary in summaries) > 0
    assert ("秋天" if zh else "autumn") in summaries[-1].topics
    assert all(s.start < s.end and "Hello" not in s.text for s in summaries)
    expanded = "\n".join(conversation.original(summary.handle) for summary in summaries)
    covered = [int(seq) for seq in re.findall(r"(?m)^\[m(\d+)-", expanded)]
    assert covered == list(range(len(dialogue.messages) - len(dialogue.fitted.messages)))
    assert all(message["content"] in expanded for message in dialogue.messages[1 : len(covered) + 1])


def test_segments_can_be_made_every_few_turns():
    dialogue = long_chat(window=128_000, turns=20, policy={"summaries": {"every_turns": 5}})
    assert len(dialogue.conversation.summaries) == 4


@in_both_languages
@pytest.mark.parametrize("reply", ["- Mind approvals.", "- Any booking over 10,000 needs approval."])
def test_a_bad_summary_changes_nothing_about_a_rule(zh, reply):
    model = Model(reply)
    dialogue = long_chat(model, zh=zh)
    dialogue.compact()
    assert ("超过1000元的预订需要审批。" if zh else "Any booking over 1,000 needs approval.") in dialogue.text
    assert "10,000" not in dialogue.text
    assert ("Mind approvals" in dialogue.text) == ("Mind" in reply)
    (prompt,) = model.prompts
    assert ("走不通的路" if zh else "Dead ends") in prompt


def test_a_history_far_too_big_for_the_summariser_is_covered_in_parts():
    model = Model("- Part noted.")
    model.window = 2000
    turns = [f"Tell me about site{at}." for at in range(150)]
    messages = [
        {"role": role, "content": text}
        for turn in turns
        for role, text in (("user", turn), ("assistant", "It is a calm place to visit. " * 30))
    ]
    fitted = Context(4000, summarizer=model).fit([*messages, {"role": "user", "content": "More?"}])
    assert max(map(count, model.prompts)) < 2000 * 2 / 3
    assert all(turn in "".join(model.prompts) or turn in text_of(fitted) for turn in turns)
    assert "Part noted." in text_of(fitted)


def raising(prompt):
    raise RuntimeError("429 slow down")


@pytest.mark.parametrize(
    "reply",
    [
        raising,
        None,
        "",
        "<think>slow down</think>",
        "Please provide the conversation that you want me to summarize.",
        lambda prompt: prompt * 2,
    ],
)
def test_a_failed_or_junk_summary_gives_the_extractive_form_and_a_warning(reply):
    model = Model(reply)
    failed, plain = (long_chat(source, clock=lambda: 0) for source in (model, None))
    assert failed.compact().messages == plain.compact().messages
    assert "extractive form" in failed.fitted.report.warnings[0]
    assert 1 <= len(model.prompts) <= 2


@pytest.mark.parametrize(
    ("message", "finish", "used"),
    [
        ({"content": "<think>hm</think>- Autumn suits."}, "stop", True),
        ({"content": None}, "length", False),
        ({"content": "- Autumn su"}, "length", False),
        ({"content": "- Autumn suits.", "tool_calls": [{"id": "1", "function": {"name": "f"}}]}, "tool_calls", False),
    ],
)
def test_only_a_whole_reply_of_an_endpoint_is_used(message, finish, used):
    with Upstream(answer=lambda call: (200, {"choices": [{"message": message, "finish_reason": finish}]})) as server:
        dialogue = long_chat(Endpoint(f"{server.url}/v1", "small"))
        dialogue.compact()
    assert ("Autumn su" in dialogue.text, "<think>" in dialogue.text) == (used, False)
    assert [set(call.body) for call in server.calls] == [{"model", "messages", "max_tokens"}] * (1 if used else 2)


def test_a_hanging_summariser_is_left_at_the_deadline(store):
    release = threading.Event()
    dialogue = long_chat(lambda _: release.wait(), store=store, policy={"summaries": {"deadline": 0.05}})
    assert dialogue.compact().report.warnings
    release.set()
    (summary,) = dialogue.conversation.summaries
    assert not summary.by_model
    assert "Plan the team trip." in dialogue.conversation.original(summary.handle)


def test_a_crash_between_summary_and_commit_loses_nothing(store):
    def stop_at_the_summary(text):
        if "autumn travel" in text:
            raise KeyboardInterrupt
        return text

    dialogue = long_chat(Model(), store=store, redact=stop_at_the_summary)
    before = dialogue.fitted.messages
    with pytest.raises(KeyboardInterrupt):
        dialogue.compact()
    assert Context(8000, store=store).fit(dialogue.messages, session="s").messages == before


def test_the_summariser_rests_for_its_interval_and_never_gets_an_empty_span():
    model, now = Model(), [0]
    dialogue = long_chat(model, clock=lambda: now[0])
    for now[0], turns, calls in [(0, 0, 1), (59, 6, 1), (61, 6, 2), (500, 0, 2)]:
        if turns:
            dialogue.answer()
            dialogue.chat(turns)
            dialogue.user("And then?")
        dialogue.compact()
        assert len(model.prompts) == calls
    assert "summary so far:\n- The user likes autumn travel." in model.prompts[1]
    assert "Hello!" not in model.prompts[1]
    assert [summary.by_model for summary in dialogue.conversation.summaries] == [True]


def test_a_message_that_arrives_during_a_compaction_appears_once_and_in_order(store):
    started, release = threading.Event(), threading.Event()

    def slow_at_first(prompt):
        if not started.is_set():
            started.set()
            release.wait(PATIENCE)
        return "- The user likes autumn travel."

    dialogue = long_chat(slow_at_first, store=store)
    with ThreadPoolExecutor(1) as pool:
        pending = pool.submit(dialogue.conversation.compact)
        assert started.wait(PATIENCE)
        dialogue.answer("Winter is cold.")
        dialogue.user("A late question?")
        dialogue.compact()
        release.set()
        assert text_of(pending.result()).count("A late question?") == 1
    dialogue.answer("A late answer.")
    dialogue.user("The last one?")
    late = ["Winter is cold.", "A late question?", "A late answer.", "The last one?"]
    assert re.findall("|".join(map(re.escape, late)), dialogue.text) == late


def test_an_async_summariser_streams_nothing_to_the_caller():
    stream, streamed, compactions = contextvars.ContextVar("stream", default=None), [], []

    async def summarizer(prompt):
        if (callback := stream.get()) is not None:
            callback("canary")
        return "- canary"

    async def turn():
        stream.set(streamed.append)
        context = Context(3000, summarizer=summarizer, after_compaction=compactions.append)
        return await context.afit(long_chat(turns=30).messages)

    fitted = asyncio.run(turn())
    assert "canary" in text_of(fitted)
    assert (streamed, compactions) == ([], [fitted.report])


def test_the_summariser_can_describe_big_results_and_extract_facts():
    model = Model(lambda prompt: "locker: K-42" if "lasting facts" in prompt else "The disk filled up.")
    policy = {"summaries": {"reduce_tool_output": True, "extract_facts": True}}
    dialogue = Dialogue(Context(4000, summarizer=model, policy=policy), user="ada")
    dialogue.user("Check the logs kept in locker K-42.")
    dialogue.call("logs", {}, "\n".join(f"line {at} of the log" for at in range(700)))
    assert "The disk filled up." in dialogue.fitted.messages[-1]["content"]
    assert ("locker", "K-42") in [(record.key, record.text) for record in dialogue.context.memory("ada").list()]


@with_and_without_session
def test_a_preview_changes_nothing_and_the_next_call_extends_a_compaction(session):
    model, events = Model(), []
    hooks = {f"{when}_compaction": lambda _, when=when: events.append(when) for when in ("before", "after")}
    dialogue = long_chat(model, session, **hooks)
    before = dialogue.fitted
    assert dialogue.conversation.compact(preview=True).tokens < before.tokens
    assert (model.prompts, events, dialogue.fit().messages) == ([], [], before.messages)
    compacted = dialogue.compact().messages
    assert events == ["before", "after"]
    dialogue.answer()
    assert dialogue.user("Go on.").messages[: len(compacted)] == compacted


def test_a_hook_may_pin_what_is_about_to_leave(store):
    reports = []

    def keep(report):
        reports.append(report)
        dialogue.conversation.pin("The trip is in May.")

    dialogue = long_chat(store=store, before_compaction=keep)
    dialogue.compact()
    assert len(reports) == 1
    assert "The trip is in May." in dialogue.text


@in_both_languages
def test_a_figure_that_the_assistant_repeated_later_is_recalled_with_its_correction(zh):
    dialogue = Dialogue(Context(4000), zh=zh)
    dialogue.user("The offsite budget is $8,000.", "团建预算是8000元。")
    dialogue.answer()
    dialogue.chat(5)
    dialogue.user("Which venue can we afford?", "哪个场地合适？")
    dialogue.answer(
        "With an offsite budget of $8,000, Lakeside Lodge is the best venue.", "团建预算是8000元，湖畔山庄最合适。"
    )
    dialogue.chat(5)
    dialogue.user("Correction: the offsite budget is $6,000.", "更正一下，团建预算改成6000元。")
    dialogue.answer()
    dialogue.chat(30)
    found = " ".join(map(str, dialogue.conversation.recall("湖畔山庄" if zh else "Lakeside Lodge", limit=1)))
    assert all(figure in found.replace(",", "") for figure in ("8000", "6000"))


def test_a_date_that_moved_is_recalled_with_the_new_one():
    dialogue = Dialogue(Context(4000))
    for said in ("The launch is on March 3.", "The launch slipped to April 9."):
        dialogue.user(said)
        dialogue.answer()
        dialogue.chat(20)
    assert "April 9" in " ".join(map(str, dialogue.conversation.recall("March 3", limit=1)))
