import json
import random
import re

import pytest

from tests.histories import WIRES, History, grow, log_text, text_of, tool
from trimtab import Context, InputError, NotFoundError
from trimtab.debug import Debugger, originals, why

ROWS = [{"order": f"OR-{n}", "city": "成都", "weight": 40 + n} for n in range(12)]


def asked(history, text, window=3000, policy="default", call=None):
    with Debugger.replay(history.body(), window=window, policy=policy) as debugger:
        return why(debugger.call(call), text)


@pytest.mark.parametrize(
    "typed", ["never ship on a sunday", "Never  ship\non a Sunday.", "ＮＥＶＥＲ ship on a Sunday"]
)
def test_a_rule_is_found_in_the_note_however_it_is_typed(typed):
    found = asked(History().user("Never ship on a Sunday.").say("OK.").chatter(60).user("Go."), typed)
    assert (found.verdict, found.places[0].zone, found.places[0].state) == ("in view", "state", "quoted")
    assert [loss.action for loss in found.losses] == ["archived"]


@pytest.mark.parametrize("wire", WIRES)
def test_truncation_is_named_with_the_call_at_which_it_struck(wire):
    history = History(wire).user("Hello.").say("Hi.").user("不要在周日发货。").say("OK.").chatter(60).user("Go.")
    found = asked(history, "周日发货", policy="keep-last")
    (loss,) = found.losses
    assert (found.verdict, found.seen, loss.arrived) == ("dropped", False, 2)
    assert "keep-last" in found.explanation
    assert asked(history, "周日发货", policy="keep-last", call=loss.call - 1).seen
    assert not asked(history, "周日发货", policy="keep-last", call=loss.call).seen
    assert asked(history, "周日发货", policy="keep-last", call=1).verdict == "not on this branch"
    assert asked(history, "周一发货", policy="keep-last").verdict == "never arrived"


def test_a_masked_result():
    history = History().user("Go.").call("lookup", {}, "The seal is violet.").work(24)
    assert asked(history, "seal is violet", policy="mask").verdict == "masked"


def test_a_line_cut_from_a_big_result():
    history = History().user("Go.").call("lookup", {}, log_text(random.Random(0), 900))
    found = asked(history, history.messages[-1]["content"].splitlines()[450])
    assert (found.verdict, found.losses[0].call) == ("reduced", 2)
    assert "too big" in found.explanation


def test_a_densified_result_counts_as_seen_and_escapes_do_not_hide_text():
    history = History().user("Go.").call("orders", {}, json.dumps(ROWS))
    found = asked(history, '"weight": 47')
    assert (found.verdict, found.seen) == ("densified", True)
    assert asked(history, "成都", policy="full").verdict == "in view"
    assert not asked(history.say("OK.").chatter(80).user("Go."), '"weight": 47').seen


@pytest.mark.parametrize(
    ("verdict", "declared"), [("expired", {"expires_after": 1}), ("superseded", {"read_only": True})]
)
def test_a_result_whose_life_ended(verdict, declared):
    history = History().user("Go.").call("stock", {}, "plain words here\n" * 60 + "violet crate\n" + "more\n" * 60)
    history.call("stock", {}, "none").call("ping", {}, "ok")
    assert asked(history, "violet crate", policy={"tools": {"stock": declared}}).verdict == verdict


@pytest.mark.parametrize("text", ["wrong_key", "Try the manual"])
def test_a_folded_call(text):
    history = History().user("Go.")
    history.call(
        "lookup", {"wrong_key": "a"}, "Error: missing required argument 'query'." + " no" * 40 + " Try the manual"
    )
    found = asked(history.call("lookup", {"query": "a"}, "ok").say("Done.").user("Next."), text)
    assert found.verdict == "folded" and "corrected by" in found.explanation


def test_additions_and_prompts_that_left():
    context, history = Context(3000, session="s"), History(system="Speak like a pirate.").user("What is the tariff?")
    context.conversation().pin("Reply in French.")
    documents = [
        {"id": "a", "text": "The tariff is 12 euros. " * 9 + "Ask Ingrid."},
        {"id": "cats", "text": "Cats purr."},
    ]
    history.fit(context, documents=documents)
    context.conversation().unpin("Reply in French.")
    history.system = "Be plain."
    history.say("No idea.").user("Thanks.").fit(context)
    first, second = Debugger(context).call(1), Debugger(context).call(2)
    verdicts = {"Reply in French": "removed", "pirate": "removed", "Ask Ingrid": "reduced"}
    assert all(why(first, text).seen for text in verdicts)
    assert {text: why(second, text).verdict for text in verdicts} == verdicts
    assert why(second, "pirate").losses[0].original.count("Speak like a pirate.") == 1
    assert why(second, "Ask Ingrid").losses[0].original == documents[0]["text"]
    assert why(first, "cats").verdict == "rejected"


def test_reasoning_that_left():
    history = History("anthropic").user("Go.").call("lookup", {}, "ok", thinking="An early thought.")
    context = Context(3000)
    while not history.fit(context).report.compacted:
        history.call("lookup", {}, log_text(random.Random(history.ids), 9), thinking=f"Thought {history.ids}.")
    version = Debugger(context).call()
    assert why(version, "early thought").verdict == "archived"
    assert why(version, f"Thought {history.ids - 1}.").verdict == "removed"


def test_a_tool_of_a_skill_that_is_not_loaded():
    policy = {"skills": {"refunds": {"tools": ["refund"], "keywords": ["refund"]}}}
    history = History(tools=[tool("chat", "lookup"), tool("chat", "refund", "Pays money back.")]).user("Hello.")
    assert asked(history, "Pays money back", policy=policy).verdict == "routed away"


def test_a_deferred_tool_is_not_seen_until_a_search_loads_it():
    deferred = tool("anthropic", "refund", "Pays money back.") | {"defer_loading": True}
    history = History("anthropic", tools=[tool("anthropic", "find_tools"), deferred]).user("Hello.")
    (loss,) = asked(history, "Pays money back").losses
    assert (loss.action, json.loads(loss.original)) == ("routed away", deferred)
    assert asked(history.discover("refund"), "Pays money back").seen


@pytest.mark.parametrize("policy", ["default", "keep-last", "mask"])
@pytest.mark.parametrize("wire", WIRES)
def test_the_verdict_agrees_with_the_request_and_each_loss_has_a_logged_cause(wire, policy):
    rng, history = random.Random(wire), History(wire)
    for _ in range(40):
        grow(history, rng, "ZQ")
    with Debugger.replay(history.body(), window=3000, policy=policy) as debugger:
        version, verdicts = debugger.call(), set()
        for mark in re.findall(r"ZQ\d{6}", text_of(history.messages))[::5]:
            found = why(version, mark)
            verdicts.add(found.verdict)
            assert found.seen == (mark in text_of(version.request()))
            if not found.seen:
                assert mark not in text_of(debugger.call(found.losses[0].call).request())
                assert "no reason" not in found.explanation
    assert "in view" in verdicts and len(verdicts) > 1


@pytest.mark.parametrize("redact", [None, lambda text: text.replace("pallet", "[x]")])
@pytest.mark.parametrize("wire", WIRES)
def test_each_loss_has_its_messages_arrival_and_a_handle_that_the_conversation_expands(wire, redact):
    context, history, arrivals = Context(3000, session="s", redact=redact), History(wire).user("Go."), {}
    for call in range(1, 41):
        arrivals[f"Berth {call} is closed for ZQ{call:03}x."] = call
        history.work(1).say(list(arrivals)[-1]).user(f"And after berth {call}?").fit(context)
    version, conversation, quotations = Debugger(context).call(), context.conversation(), 0
    for text, call in arrivals.items():
        found = why(version, text)
        assert found.seen or f"arrived at call {call} " in found.explanation
        assert {loss.arrived for loss in found.losses} <= {call}
        quotations += sum(bool(loss.quoted_in) for loss in found.losses)
        for each in (*found.places, *found.losses):
            assert conversation.expand(each.handle).text == originals(version, each.handle)[0].text == text
    assert quotations
    handle = found.places[0].handle
    with pytest.raises(NotFoundError):
        originals(version, f"{handle[:-1]}{(int(handle[-1]) + 1) % 10}")


@pytest.mark.parametrize(
    ("said", "typed", "match"),
    [
        ("好的，周日不发货！谢谢", "，周日不发货!", "，周日不发货！"),
        ("İİİ ﬁnal   ANSWER\nhere, then", "final answer here", "ﬁnal ANSWER here"),
        ("Wait… ORD-42 or ORD-4 now", "ord-4", "ORD-4"),
        (r'{"a": "say \"hi\"\nthen go"}', 'say "hi" then', r"say \"hi\"\nthen"),
        (json.dumps({"city": "成都市"}), "成都", "成都"),
    ],
)
def test_an_excerpt_marks_the_texts_own_characters(said, typed, match):
    (place,) = asked(History().user(f"{'Filler  words. ' * 30}{said}" if said[0] != "{" else said), typed).places
    assert place.excerpt[slice(*place.mark)] == match


@pytest.mark.parametrize("text", ["", " \n", "x" * 100_001])
def test_a_text_that_cannot_be_looked_for_is_refused(text):
    with pytest.raises(InputError):
        asked(History().user("Hello."), text)
