import pytest

from tests.lifecycle.dialogue import Dialogue, in_both_languages, tool, with_and_without_session
from trimtab import ConfigError, Context, Document

SKILLS = {
    "billing": {"prompt": "Quote amounts in euros.", "tools": ["refund"], "keywords": ["invoice", "发票"]},
    "travel": {
        "prompt": "Prefer trains.",
        "tools": ["book_trip"],
        "knowledge": ["trips"],
        "examples": ["book a flight to Paris", "find a hotel for next week", "帮我订去巴黎的机票"],
    },
    "general": {"prompt": "Be brief.", "default": True},
}


def routed(session="s", zh=False, **settings):
    context = Context(128_000, policy={"skills": SKILLS}, **settings)
    return Dialogue(context, session, zh=zh, tools=[tool("refund"), tool("book_trip"), tool("clock")])


def loaded(dialogue):
    dialogue.answer()
    prompt = dialogue.fitted.messages[0]["content"]
    assert prompt.startswith("You are a careful assistant.")
    names = [name for name, skill in SKILLS.items() if skill["prompt"] in prompt]
    return names, [declared["function"]["name"] for declared in dialogue.fitted.tools]


@in_both_languages
@with_and_without_session
def test_skills_follow_the_intent_and_stay_put_between(zh, session):
    dialogue = routed(session, zh)
    dialogue.user("Good morning.", "早上好。")
    assert loaded(dialogue) == (["general"], ["clock"])
    assert dialogue.user("Two invoices are wrong.", "有两张发票不对。").report.reason == "the skills changed"
    assert loaded(dialogue) == (["billing"], ["refund", "clock"])
    assert not dialogue.user("Yes, the second one.", "对，第二张。").report.compacted
    assert loaded(dialogue) == (["billing"], ["refund", "clock"])
    dialogue.user("Please book a flight to Rome.", "帮我订去罗马的机票。")
    assert loaded(dialogue) == (["travel"], ["book_trip", "clock"])
    assert [decision.text for decision in dialogue.decided("routed")] == ["general", "billing", "travel"]


def test_a_tool_stays_declared_while_a_kept_step_calls_it():
    dialogue = routed()
    dialogue.user("Refund this invoice.")
    dialogue.call("refund", {}, "ok")
    dialogue.answer()
    dialogue.user("Please book a flight to Rome.")
    assert loaded(dialogue) == (["travel"], ["refund", "book_trip", "clock"])


def test_tool_output_never_changes_the_route():
    dialogue = routed()
    dialogue.user("Good morning.")
    dialogue.call("clock", {}, "invoice invoice")
    assert loaded(dialogue)[0] == ["general"]


def test_a_route_survives_a_restart(store):
    dialogue = routed(store=store)
    dialogue.user("This invoice is wrong.")
    dialogue.answer()
    dialogue.context = routed(store=store).context
    assert not dialogue.user("Yes.").report.compacted
    assert loaded(dialogue)[0] == ["billing"]


def test_a_callable_routes_and_its_mistakes_are_named():
    dialogue = routed(router={"both": ["billing", "travel"], "typo": "biling"}.get)
    dialogue.user("unsure")
    assert loaded(dialogue)[0] == ["general"]
    dialogue.user("both")
    assert loaded(dialogue)[0] == ["billing", "travel"]
    with pytest.raises(ConfigError, match="biling"):
        dialogue.user("typo")


def test_a_skills_knowledge_is_searched_only_while_it_is_loaded():
    dialogue = routed()
    dialogue.context.knowledge().add_text("The luggage allowance is 23 kg.", source="rules", collection="trips")
    assert "23 kg" not in str(dialogue.user("What is the luggage allowance?").messages)
    dialogue.answer()
    assert "23 kg" in str(dialogue.user("Book a flight to Rome. What is the luggage allowance?").messages)


@pytest.fixture
def busy(store):
    policy = {"tools": {"stock": {"read_only": True}}, "scopes": {"buyer": {"include": ["rules"], "tools": ["stock"]}}}
    dialogue = Dialogue(Context(128_000, policy=policy, store=store))
    dialogue.user("Restock the warehouse. Never order more than 40 crates.")
    dialogue.conversation.pin("Use metric units.")
    dialogue.call("payroll", {}, "salaries")
    dialogue.call("stock", {"item": "tea"}, "old count")
    dialogue.call("stock", {"item": "tea"}, "new count")
    dialogue.answer("Tea is low.")
    dialogue.user("Which supplier?", documents=[Document("s", "The supplier is Acme.")])
    return dialogue.conversation


def test_a_scope_holds_only_its_slices_and_is_logged(busy):
    scoped = busy.scope("buyer")
    assert [block.text for block in scoped.blocks] == ["Never order more than 40 crates.", "new count"]
    assert "stock(tea): new count" in scoped.text
    for declared, expected in [
        ({"include": ["system"]}, "You are a careful assistant."),
        ({"include": ["pins"]}, "Use metric units."),
        ({"include": ["goal"]}, "Restock the warehouse."),
        ({"include": ["documents"]}, "The supplier is Acme."),
        ({"include": ["request"]}, "Which supplier?"),
        ({"turns": 2}, "Tea is low."),
    ]:
        text = busy.scope("other", **declared).text
        assert expected in text
        assert "salaries" not in text
    busy.set_task("Count the tea")
    assert "Count the tea" in busy.scope("other", include=["goal"]).text


def test_what_a_scope_saw_is_in_the_log():
    dialogue = routed()
    dialogue.user("Good morning.")
    dialogue.conversation.scope("greeter", include=["request"])
    (event,) = dialogue.context.log.events(dialogue.conversation.id)
    assert (event["name"], [block["text"] for block in event["blocks"]]) == ("greeter", ["Good morning."])
    with pytest.raises(ConfigError, match="nobody"):
        dialogue.conversation.scope("nobody")
    with pytest.raises(ConfigError, match="include"):
        dialogue.conversation.scope("greeter", include=["everything"])
