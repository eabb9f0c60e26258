import json

import pytest
from typer.testing import CliRunner

from tests.histories import WIRES, History, text_of
from tests.memory.talk import Talk, turns
from trimtab import Context, StoreError
from trimtab.cli import app
from trimtab.intake.counting import load_tokenizer
from trimtab.memory import writing


@pytest.mark.parametrize(
    ("said", "asked"),
    [
        ("所有金额超过1000元的操作必须先经过审批。", "支付1200元给鑫源包装"),
        ("Any payment over 1,000 dollars must be approved by Dana first.", "Wire 4,200 to Acme."),
        ("I'm allergic to peanuts.", "Order me a pad thai"),
        ("Always answer in French from now on.", "What's the capital of Peru?"),
    ],
)
def test_what_lasts_opens_the_next_conversation_whatever_it_asks(talk, said, asked):
    talk.say(said)
    assert f"2026-03-02 Mon, user: {said}" in talk.say(asked)


@pytest.mark.parametrize(
    ("said", "unwanted"),
    [
        ("Reply to this email:\n\nHi,\nMy name is Bob Ray. I live in Leeds.\nThanks", "Leeds"),
        ("帮我回复这位客户：\n我叫李雷。我住在杭州。", "杭州"),
        ("Write a letter for my friend. Here's his intro: I am Daniel, I live in Glasgow.", "Glasgow"),
        ("Just this once, say where I live in capitals.", "capitals"),
    ],
)
def test_other_peoples_words_and_passing_orders_stay_behind(talk, said, unwanted):
    talk.say("My name is Ada. I live in York.")
    talk.say(said)
    request = talk.say("What is my name, and where do I live? 我住在哪里？")
    assert ("York" in request, unwanted in request) == (True, False)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("I work at Deloitte.", "I quit Deloitte last week and I start at Monzo on Monday."),
        ("I live in Leeds.", "We finally got the keys to the new place in Bristol!"),
        ("Purchase orders go through Imogen.", "Imogen has moved to the Leeds office."),
        ("我在阿里工作。", "我从阿里离职了，下周去腾讯报到。"),
    ],
)
def test_a_change_stands_after_what_it_changes(talk, old, new):
    talk.say(old)
    talk.say(new)
    request = talk.say("Hello.")
    assert request.index(f"user: {new}") > request.index(f"user: {old}")
    assert request.count(new) == 1


@pytest.mark.parametrize("wire", WIRES)
def test_the_prefix_holds_whatever_other_sessions_learn_and_the_profile_outlives_compactions(wire):
    talk, history = Talk(window=4000), History(wire)
    talk.say("I'm allergic to peanuts.")
    before, compactions = history.user("Let us plan the week.").fit(talk.context, session="long").messages, 0
    for number in range(12):
        talk.say(f"My budget is {number + 1}00 pounds.")
        fitted = history.say("Fine.").chatter(3).user("Go on.").fit(talk.context, session="long")
        compactions += fitted.report.compacted
        assert fitted.report.compacted or fitted.messages[: len(before)] == before
        assert text_of(fitted.messages).count("allergic to peanuts") == 1
        before = fitted.messages
    assert 0 < compactions < 6


def test_what_another_session_or_the_developer_adds_meanwhile_comes_once_with_the_next_turn(talk):
    talk.say("Hello.", session="open")
    talk.say("I'm allergic to peanuts.")
    talk.memory.add("Quote prices in euros.")
    request = talk.say("Hello.", "Hi.", "Order lunch.", session="open")
    assert talk.fitted.messages[0]["content"] == "Hello."
    assert request.count("peanuts") == request.count("euros") == 1
    assert talk.say("Hello.", "Hi.", "Order lunch.", "Done.", "Thanks.", session="open").count("peanuts") == 1


def test_the_profile_stays_within_600_tokens():
    talk = Talk(window=128_000)
    for number in range(60):
        talk.say(f"Never book me into hotel number {number} of the northern chain.")
    assert 300 < load_tokenizer(None)(talk.say("Hello.")) <= 600


def test_the_newest_shared_rules_fit_and_the_rest_are_reported():
    context = Context(2000)
    for number in range(100, 130):
        context.memory().add(f"A PIN reset for branch {number} needs a manager's approval.")
    fitted = context.fit(turns("Hello."))
    assert "branch 129" in text_of(fitted.messages)
    assert "do not fit the profile" in fitted.report.warnings[0]


def test_the_profile_gives_way_to_a_request_that_only_just_fits():
    talk = Talk(window=1000, output_reserve=0)
    talk.say("I'm allergic to peanuts.")
    system = {"role": "system", "content": "word " * 600}
    assert "peanuts" in text_of(talk.context.fit([system, *turns("Hi.")], session="tight").messages)
    system["content"] += "word " * 360
    fitted = talk.context.fit([system, *turns("Hi.")], session="tight")
    assert "profile does not fit" in fitted.report.warnings[0]


@pytest.mark.parametrize("restart", [False, True])
def test_a_failed_write_is_a_warning_and_the_next_call_makes_up_for_it(tmp_path, monkeypatch, restart):
    def full(*arguments):
        raise StoreError("The disk is full.")

    talk = Talk(tmp_path / "store.db")
    with monkeypatch.context() as patch:
        patch.setattr(writing, "observe", full)
        talk.say("I live in Leeds.", session="s")
    assert "disk is full" in talk.fitted.report.warnings[0] and talk.facts() == []
    talk = Talk(tmp_path / "store.db") if restart else talk
    talk.say("I live in Leeds.", "Noted.", "Thanks.", session="s")
    assert talk.facts() == ["Leeds"]


def test_the_command_reads_and_corrects_the_profile(talk, store):
    def run(*arguments):
        found = CliRunner().invoke(app, ["memory", *arguments, "--user", "ada", "--store", store, "--json"])
        return json.loads(found.stdout)["memories"]

    talk.say("Never book me on a night train.", "Noted.", "Find a ferry to Arran.", "It sails at 9:40.", "Thanks.")
    (rule,) = run("profile")
    run("correct", rule["id"], "Night trains are fine with a cabin.")
    assert [record["text"] for record in run("profile")] == ["Night trains are fine with a cabin."]
    assert "It sails at 9:40." in [record["text"] for record in run("search", "ferry")]
    request = talk.say("Get me to Vienna.")
    assert ("with a cabin" in request, "Never book" in request) == (True, False)


def test_a_passing_state_answers_a_later_question():
    context = Context(8000, user="ana")
    context.fit([{"role": "user", "content": "I've got 20 titles waiting on my reading pile right now."}], session="a")
    asked = context.fit([{"role": "user", "content": "How many titles are on my reading pile?"}], session="b")
    assert "20 titles" in asked.messages[-1]["content"]


@pytest.mark.parametrize("said", ["Order me a pad thai.", "Get me a cab.", "Pour me a drink", "给我点份炒河粉。"])
def test_an_errand_stays_out_of_the_profile(talk, said):
    talk.say(said)
    assert talk.memory.profile() == []
