import pytest

from trimtab import Context
from trimtab.history.rules import lasting_statements

RULE = "Never order more than 40 crates."
OPTIONS = "Three are free:\n1. Harbour Inn, 210 a night\n2. The Mill, 95 a night\n3. Elm House, 120 a night\nWhich?"


def fitted(*texts, **policy):
    messages = [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)]
    return Context(window=8000, policy={"scopes": {"rules": {"include": ["rules"]}}, **policy}).fit(messages)


def scoped(*texts, **policy):
    return [block.text for block in fitted(*texts, **policy).conversation.scope("rules").blocks]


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
        ("推荐个甜品。我对榛子过敏。", "我对榛子过敏。"),
    ],
)
def test_what_lasts_about_the_user(message, kept):
    assert [(found.text, found.is_change) for found in lasting_statements(message)] == [(kept, False)]


@pytest.mark.parametrize("message", ["I no longer work at Acme.", "We've moved to Bristol.", "我从原来的公司离职了。"])
def test_a_change_in_the_users_life_lasts(message):
    assert [found.is_change for found in lasting_statements(message)] == [True]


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
    assert lasting_statements(message) == []
