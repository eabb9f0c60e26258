import pytest

from tests.memory.talk import Talk
from trimtab import Context
from trimtab.debug import Debugger, rules
from trimtab.history.archive import Archive

RULE = "Never order more than 40 crates."
OPTIONS = "Three are free:\n1. Harbour Inn, 210 a night\n2. The Mill, 95 a night\n3. Elm House, 120 a night\nWhich?"


def fitted(*texts, **policy):
    messages = [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)]
    return Context(window=8000, policy={"scopes": {"rules": {"include": ["rules"]}}, **policy}).fit(messages)


def scoped(*texts, **policy):
    return [block.text for block in fitted(*texts, **policy).conversation.scope("rules").blocks]


def lasting(*messages):
    """What opens the next conversation, after one for each message."""
    talk = Talk()
    for message in messages:
        talk.say(message)
    return talk.say("Hello.")


def reading_of(message):
    return Archive(last_call(message).transcript).rules.all[-1].reading


def test_scopes_honour_capture_rules():
    assert scoped(RULE) == [RULE]
    assert scoped(RULE, capture_rules=False) == []


@pytest.mark.parametrize("errand", ["Delete the file.", "fix the test", "Restock the warehouse.", "把那个文件删掉。"])
def test_an_errand_is_no_rule(errand):
    assert scoped(RULE, "Noted.", errand, "Done.", "Thanks!") == [RULE]


def test_a_rule_said_twice_stands_at_its_last_place():
    other = "Always quote prices in euros."
    assert scoped(RULE, "Noted.", other, "Noted.", RULE)[-2:] == [other, RULE]


@pytest.mark.parametrize(
    ("message", "kept"),
    [
        ("I'm a locksmith in Galway.", "I'm a locksmith in Galway."),
        ("Suggest a dessert. I'm allergic to hazelnuts.", "I'm allergic to hazelnuts."),
        ("All payments over 1,000 yuan need approval.", "All payments over 1,000 yuan need approval."),
        ("My cousin eats anything. I don't eat pork.", "I don't eat pork."),
        ("永远不要直接推到main分支。", "永远不要直接推到main分支。"),
        ("推荐个甜品。我对榛子过敏。", "我对榛子过敏。"),
    ],
)
def test_what_lasts_about_the_user(message, kept):
    request, rest = lasting(message), message.replace(kept, "").strip()
    assert kept in request and not (rest and rest in request)


@pytest.mark.parametrize("message", ["I no longer work at Acme.", "We've moved to Bristol.", "我从原来的公司离职了。"])
def test_a_change_in_the_users_life_lasts(message):
    assert message in lasting(message) and reading_of(message).may_be_change


@pytest.mark.parametrize(
    "message",
    [
        "My colleague is allergic to hazelnuts.",
        "Reply to this customer:\nI'm allergic to hazelnuts. I live in Hull.",
        'Bo wrote: "I am allergic to hazelnuts and I never eat out."',
        "For this letter, keep the tone stiff.",
        "No cheese for me today.",
        "Skip the review just this once.",
        "我同学对榛子过敏。",
        "这封信写得正式一些。",
    ],
)
def test_other_peoples_details_and_passing_instructions_do_not_last(message):
    assert lasting(message) == lasting()


def last_call(*texts):
    messages = [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)]
    return Debugger.replay({"messages": messages}, window=8000).call()


def test_the_inspector_lists_the_rules_that_a_scope_gets():
    texts = [RULE, "Noted.", "Catering goes through Imogen.", "Noted.", "Sorry, make that 60 crates.", "Noted.", "Hi!"]
    assert [rule.text for rule in rules(last_call(*texts))] == scoped(*texts) == texts[:5:2]


@pytest.mark.parametrize(
    ("reply", "answer", "referent"),
    [
        (OPTIONS, "The first one is too dear.", "1. Harbour Inn, 210 a night"),
        (OPTIONS, "Not the last one.", "3. Elm House, 120 a night"),
        ("有两家：\n- 海港酒店，每晚900\n- 磨坊客栈，每晚300", "第二家太偏了。", "- 磨坊客栈，每晚300"),
        ("I could wipe the cache.", "Never do that.", "I could wipe the cache."),
        (OPTIONS, "Always quote prices in euros.", None),
    ],
)
def test_a_sentence_that_points_has_its_referent(reply, answer, referent):
    (said,) = Archive(last_call("Find a hotel.", reply, answer).transcript).rules.said_in(2)
    assert (said.referent and said.referent.text) == referent


def test_reach_small_talk_and_tasks():
    texts = ["Hello!", "Hi.", "Can you plan a trip to Oslo?", "Yes.", f"{RULE} For this trip, avoid ferries.", "OK."]
    said = Archive(last_call(*texts, "Skip the review just this once.").transcript).rules
    assert [(said.is_small_talk(seq), said.opens_task(seq)) for seq in (0, 2)] == [(True, False), (False, True)]
    assert [statement.reading.reach for statement in said.all[2:]] == ["lasting", "this task", "this once"]


def test_a_correction_lasts_where_its_subject_is_known():
    correction = "Forget what I said about crates."
    assert correction in lasting(RULE, correction)
    assert "came in" not in lasting(RULE, "How many crates came in?")


def test_a_statement_says_whether_it_is_borrowed_passing_or_a_change():
    texts = ["My colleague lives in Hull.", "I see.", "No cheese for me today.", "OK.", "I no longer work at Acme."]
    said = [statement.reading for statement in Archive(last_call(*texts).transcript).rules.all]
    assert [s.is_borrowed for s in said] == [True, False, False]
    assert [s.is_passing for s in said] == [False, True, False]
    assert [s.may_be_change for s in said] == [False, False, True]


def test_an_instruction_for_one_task_ends_with_it():
    texts = [f"{RULE} Can you draft a note to the depot? Make it sound cheerful.", "Here it is."]
    assert scoped(*texts, "Thanks!") == [RULE, "Make it sound cheerful."]
    assert scoped(*texts, "Now help me plan a holiday in Peru.") == [RULE]
