import copy
import json
import random
from contextlib import suppress

import pytest
from anthropic.types import TextBlock, ToolUseBlock
from openai.types.chat import ChatCompletionMessage

from tests.engine.promises import calls_in, check_fit, dicts, logged, results_in
from tests.histories import WIRES, History, log_text, prose, text_of
from tests.validators import check_anthropic, check_chat, check_mistral
from trimtab import BudgetError, Context, InputError

each_wire = pytest.mark.parametrize("wire", WIRES)


def at_every_budget(history, step=25):
    context = Context(output_reserve=0)
    full, fitted = history.fit(context, window=1_000_000).tokens, []
    for window in range(1, full * 2, step):
        with suppress(BudgetError):
            fitted.append(history.fit(context, window=window, session=str(window)))
    assert fitted[0].report.compacted and fitted[0].tokens < full * 0.7 and not fitted[-1].report.compacted
    return fitted


@each_wire
def test_a_parallel_batch_stays_or_goes_whole_at_every_budget(wire):
    batch = [(name, {"depot": name}, log_text(random.Random(name), 20)) for name in "ab"]
    history = History(wire).user("Check both depots.").calls(batch).say("Both are open.")
    for fitted in at_every_budget(history):
        check_fit(fitted)
        assert (len(calls_in(fitted.messages)), len(results_in(fitted.messages))) in ((0, 0), (2, 2))


@pytest.mark.parametrize("ending", ["user", "tool"])
def test_roles_alternate_for_strict_templates_at_every_budget(ending):
    history = History().chatter(3).user("Check.").work(2, lines=4).say("Done.").chatter(1).user("Again.")
    for fitted in at_every_budget(history.work(3 * (ending == "tool"), lines=4)):
        check_mistral(fitted.request)
        assert all(message["content"] or message["tool_calls"] for message in fitted.messages)


@each_wire
def test_reasoning_is_kept_exactly_with_its_step_or_removed_whole(wire):
    context, history, rng = Context(window=2500), History(wire).user("Audit the yard."), random.Random(0)
    for step in range(25):
        history.call("lookup", {"step": step}, log_text(rng, 10), thinking=prose(rng, 20))
        fitted = history.fit(context)
        thoughts = [
            [item for item in dicts(messages) if item.keys() & {"reasoning_content", "signature", "encrypted_content"}]
            for messages in (fitted.messages, history.messages)
        ]
        kept = len(thoughts[0])
        assert thoughts[0] == thoughts[1][len(thoughts[1]) - kept :]
        if wire == "anthropic":
            assert (kept == 0) == fitted.report.compacted
        else:
            assert kept == len(calls_in(fitted.messages))


@each_wire
def test_an_unanswered_call_is_marked_unknown_and_the_repair_is_idempotent(wire):
    history = History(wire).user("Pay it.").call("pay", {"amount": 5}, None).user("Did it work?")
    fitted = history.fit(Context(window=4000))
    assert "outcome is unknown" in results_in(fitted.messages)["call_0"]
    assert [decision.action for decision in fitted.report.decisions] == ["repaired"]
    again = Context(window=4000).fit_request(fitted.request, wire=wire)
    assert again.request == fitted.request and not again.report.decisions


@each_wire
def test_call_ids_are_matched_within_a_step(wire):
    history = History(wire).user("Look up both.")
    history.call("lookup", {"q": "a"}, "first", ids=["call_0"]).call("lookup", {"q": "b"}, "second", ids=["call_0"])
    assert history.fit(Context(window=4000)).request == history.body()


@each_wire
def test_a_result_without_a_call_becomes_quoted_data(wire):
    fitted = History(wire).results([("lost", "Berth 12 is free.")]).user("Which berth?").fit(Context(window=4000))
    assert not results_in(fitted.messages) and "Berth 12 is free." in text_of(fitted.messages)


@each_wire
def test_any_order_of_calls_and_results_is_repaired(wire):
    for seed in range(25):
        rng, context = random.Random(seed), Context(window=900, session="s")
        history = History(wire).user("Go.") if seed % 4 else History(wire).results([("lost", "ok")])
        for turn in range(10):
            kind, text = rng.randrange(5), log_text(rng, rng.choice([1, 12]))
            if kind == 0:
                history.user(prose(rng, 30))
            elif kind < 3:
                history.calls([("lookup", {"turn": turn}, rng.choice([text, None])) for _ in range(kind)])
            else:
                history.results([(f"call_{history.ids - rng.choice([1, 2])}", text)])
            if kind == 4 and wire == "anthropic":
                history.messages[-1]["content"].append({"type": "text", "text": "Also check the seals."})
            if rng.random() < 0.5:
                with suppress(BudgetError):
                    check_fit(history.fit(context))


@each_wire
def test_a_pending_call_survives_compaction_and_takes_its_answer(wire):
    context = Context(window=2000, session="s")
    history = History(wire).chatter(30).user("Pay it.").call("request_approval", {"amount": 1200}, None)
    fitted = history.fit(context)
    assert fitted.report.compacted and calls_in(fitted.conversation.compact().messages) == calls_in(history.messages)
    answered = history.results([("call_0", "Approved by Lin.")]).fit(context)
    assert results_in(answered.messages)["call_0"].startswith("Approved by Lin.")


@each_wire
def test_call_arguments_are_never_shortened(wire):
    context, history = Context(window=8000), History(wire).user("Write the manifest.")
    history.call("write_file", {"path": "manifest.txt", "content": log_text(random.Random(0), 220)}, "ok")
    (write,), kept = calls_in(history.messages), set()
    for _ in range(30):
        sent = history.work(1).fit(context).messages
        writes = [call for call in calls_in(sent) if "write_file" in text_of(call)]
        assert writes in ([write], [])
        kept.add(bool(writes))
    assert kept == {True, False}


@pytest.mark.parametrize("text", ["half \ud83d an emoji ", "🦜", "<|endoftext|> ", "nul \0 "])
def test_unusual_text_is_counted_stored_and_sent_as_strict_utf8(text, store):
    history = History().user(text).call("fetch", {"q": text}, text * 3000).say(text).user(text * 2000)
    before = copy.deepcopy(history.messages)
    with Context(window=1500, store=store, session="s") as context:
        fitted = history.fit(context)
        assert json.loads(json.dumps(fitted.request, ensure_ascii=False).encode()) == logged(context, fitted).request()
    check_fit(fitted)
    with Context(window=1500, store=store, session="s") as context:
        assert history.fit(context).messages == fitted.messages
    assert history.messages == before


def test_list_content_is_cut_like_any_other():
    parts = [{"type": "text", "text": log_text(random.Random(n), 200)} for n in range(2)]
    fitted = History().user("Fetch it.").call("fetch", {}, parts).fit(Context(window=1500))
    check_fit(fitted)


def test_sdk_objects_are_read_as_their_dicts_and_left_unchanged():
    history = History().user("Look it up.").call("lookup", {"q": "a"}, "found")
    given = [history.messages[0], ChatCompletionMessage(**history.messages[1]), history.messages[2]]
    before = copy.deepcopy(given)
    fitted = Context(window=4000).fit(given)
    check_chat(fitted.request)
    assert fitted.messages == history.messages and given == before

    history = History("anthropic").user("Look it up.").call("lookup", {"q": "a"}, "found", text="One moment.")
    text, use = history.messages[1]["content"]
    reply = {"role": "assistant", "content": [TextBlock(**text), ToolUseBlock(**use)]}
    fitted = Context(window=4000).fit([history.messages[0], reply, history.messages[2]], wire="anthropic")
    check_anthropic(fitted.request)
    assert fitted.messages == history.messages


def test_changing_a_result_or_a_sent_message_does_not_change_what_is_remembered():
    context, history = Context(window=2000, session="s"), History().chatter(30).user("The berth is 12.")
    first = history.fit(context)
    expected = copy.deepcopy(first.messages)
    first.messages[1]["content"] = "scribbled over"
    assert history.fit(context).messages == expected
    history.messages[-1]["content"] = "The berth is 14."
    assert "The berth is 14." in history.fit(context).messages[-1]["content"]


@pytest.mark.parametrize(
    ("messages", "cause"),
    [
        ("hello", "must be a list"),
        ([], "no messages"),
        (["hello"], "message 0.*dict"),
        ([{"role": "user", "content": "a"}, {"content": "b"}], "message 1.*role"),
        ([{"role": "human", "content": "a"}], "human"),
        ([{"role": "user", "content": 5}], "content"),
        ([{"role": "user", "content": b"a"}], "bytes"),
        ([{"role": "tool", "content": "a"}], "tool_call_id"),
        ([{"role": "system", "content": 5}, {"role": "user", "content": "a"}], "system prompt"),
    ],
)
def test_an_unsupported_shape_is_an_error_that_names_it(messages, cause):
    with pytest.raises(InputError, match=cause):
        Context(window=4000).fit(messages)
