"""Requests that are not simply the last one with more messages: sliding windows, side requests and changed prompts."""

import json

import pytest

from tests.engine.promises import HANDLE
from tests.engine.test_callers import reply, user
from tests.histories import WIRES, History
from trimtab import Context


@pytest.mark.parametrize("head", [0, 1])
@pytest.mark.parametrize("session", ["s", None])
def test_a_sliding_window_gets_the_requests_of_the_whole_history_across_restarts(store, session, head):
    whole, history = Context(2500, session=session, clock=lambda: 0), History().user("Never use quay Q-977.")
    for _ in range(3):
        with Context(2500, store=store, session=session, clock=lambda: 0) as context:
            for _ in range(6):
                messages = history.say("OK.").chatter(1).user("Go on.").work(1).messages
                fitted = context.fit(messages[:head] + messages[head:][-13:])
                assert fitted.messages == whole.fit(messages).messages
            assert context.fit(messages[:head] + messages[head:][-13:]).messages == fitted.messages
            assert "Q-977" in fitted.conversation.recall("Q-977")[0].text
            assert len(context.log.conversations()) == 1


def test_cache_markers_do_not_pile_up_behind_a_sliding_window():
    context, history = Context(8000, session="s"), []
    for turn in range(9):
        block = {"type": "text", "text": f"Question {turn}", "cache_control": {"type": "ephemeral"}}
        fitted = context.fit([*history[-2:], user([block])], wire="anthropic")
        assert json.dumps(fitted.request).count("cache_control") == 1 and len(fitted.messages) == 2 * turn + 1
        history += [user(block["text"]), reply(f"Answer {turn}")]


def test_a_sliding_window_does_not_bring_a_forgotten_fact_back():
    context, history = Context(16_000, user="ada", session="s"), []
    for text in [*(f"chat {n}" for n in range(5)), "I live in Leeds.", "next", "more"]:
        context.fit([*history[-6:], user(text)])
        history += [user(text), reply(f"OK {len(history)}")]
        if "Leeds" in text:
            context.memory().forget("home")
    assert "Leeds" not in str(context.memory().list(history=True))


@pytest.mark.parametrize("seed", range(3))
def test_sliding_callers_whose_windows_are_equal_never_get_each_others_past(seed):
    context, histories = Context(16_000), {name: [user(f"I am private-{name}.")] for name in ("ada", "bob")}
    for name in ["ada", "bob"] * 12 if not seed else ["ada"] * seed + ["ada", "bob"] * 12:
        history = histories[name]
        shown = str(context.fit(history[-7:]).messages)
        assert shown.count("private-") == shown.count(f"private-{name}")
        history += [reply(f"Step {len(history)}: ready?"), user(f"Yes to {len(history)}")]


def test_small_talk_and_deleted_messages_are_no_sliding_window():
    context, talk = Context(8000), [user("Yes"), reply("Done."), user("Thanks")]
    context.fit([user("My PIN is 4471."), reply("Sure?"), *talk])
    stranger = [*talk, reply("Welcome."), user("Bye")]
    assert context.fit(stranger).messages == stranger
    messages = History().chatter(8).user("Go on.").messages
    context.fit(messages, session="s")
    shorter = [*messages[:4], *messages[6:], reply("Yes."), user("More.")]
    assert context.fit(shorter, session="s").messages == shorter


def test_side_requests_leave_the_conversation_as_it_was(store):
    history, previous = History().user("The gate code is GATE-4471.").work(40), None
    for _ in range(2):
        with Context(4000, store=store, session="s") as context:
            for turn in range(6):
                main = history.say("OK.").user(f"Go on {turn}.").fit(context)
                assert not previous or main.report.reused_tokens == previous.tokens
                side, previous = context.fit([user(f"Write title {len(history.messages)}")]), main
                assert len(side.messages) == 1 and not side.conversation.recall("GATE-4471")
                for conversation in (main.conversation, context.conversation()):
                    assert conversation.recall("GATE-4471")
            handle = HANDLE.search(str(main.messages))[0]
            context.fit(History().chatter(3).user("A sub-agent's errand.").messages)
            assert context.conversation().original(handle) == main.conversation.original(handle)


def test_an_edit_in_place_is_noticed_at_once_in_a_very_long_history():
    context = Context(4000, session="s")
    history = [*(message for n in range(1500) for message in (user(f"q{n}"), reply(f"a{n}"))), user("Go on.")]
    history[1501]["content"] = "code OLDVALUE"
    context.fit(history)
    history[1501]["content"] = "code NEWVALUE"
    conversation = context.fit([*history, reply("OK."), user("More.")]).conversation
    assert conversation.recall("NEWVALUE") and not conversation.recall("OLDVALUE")


@pytest.mark.parametrize("wire", WIRES)
def test_the_report_names_a_changed_system_prompt_also_after_a_restart(wire, tmp_path):
    history, reasons = History(wire, system="Call 555-0199. Now 12:00").user("Hello."), []
    for minutes in ([0, 0, 1], [1], [2]):
        with Context(8000, store=tmp_path / "db", session="s", redact=lambda t: t.replace("555-0199", "#")) as context:
            for minute in minutes:
                history.system = f"Call 555-0199. Now 12:0{minute}"
                body = history.say("Yes?").user("Go on.").body(temperature=len(reasons) / 10)
                report = context.fit_request(body, wire=wire).report
                reasons.append(report.reason)
                assert bool(report.reused_tokens) == (len(reasons) > 1 and not report.reason)
    assert reasons == [None, None, "the system prompt changed", None, "the system prompt changed"]
