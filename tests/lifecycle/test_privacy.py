import re
from datetime import timedelta

import pytest
from sqlalchemy import select
from typer.testing import CliRunner

from tests.lifecycle.dialogue import Dialogue, in_both_languages
from trimtab import Context, Document, NotFoundError
from trimtab.cli import app
from trimtab.store.schema import metadata

KEY = "sk-canary0123456789abcdefABCDEF"


def stored(context):
    """Every row of every table."""
    with context.log.database.read() as connection:
        cells = [
            cell for table in metadata.tables.values() for row in connection.execute(select(table)) for cell in row
        ]
    return " ".join(cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell) for cell in cells).lower()


def say(context, text, session, **owner):
    dialogue = Dialogue(context, session, **owner)
    dialogue.user(text)
    dialogue.answer()
    return dialogue


@pytest.mark.parametrize("differing", ["tenant", "user"])
@pytest.mark.parametrize("session", ["s", None])
def test_owners_who_look_alike_share_nothing(store, differing, session):
    context = Context(2000, store=store, summarizer=lambda prompt: " ".join(set(re.findall(r"canary_\w+", prompt))))
    dialogues = {name: say(context, "Hello.", session, **{differing: name}) for name in ("ada", "bob")}
    for name, dialogue in dialogues.items():
        dialogue.user(f"My name is canary_{name}.")
        dialogue.answer()
    for _ in range(14):
        for dialogue in dialogues.values():
            dialogue.chat(1)
    for name, other in (("ada", "bob"), ("bob", "ada")):
        dialogue = dialogues[name]
        dialogue.user("What is my name?")
        seen = dialogue.text + str(dialogue.conversation.recall("name")) + str(dialogue.conversation.summaries)
        assert f"canary_{name}" in seen
        assert f"canary_{other}" not in seen
    with pytest.raises(NotFoundError):
        dialogues["bob"].conversation.original(dialogues["ada"].conversation.summaries[0].handle)
    assert "canary" not in say(context, "What is my name?", "new").text


def test_a_fact_that_is_injected_and_echoed_is_stored_once(store):
    context = Context(128_000, store=store, user="ada")
    say(context, "I live in Leeds.", "first")
    dialogue = Dialogue(context, "second", system="I live in Systemville.")
    for _ in range(10):
        dialogue.user("Where do I live?")
        dialogue.answer("I live in Leeds, you said.")
        dialogue.messages = [*dialogue.fitted.messages, dialogue.messages[-1]]
    assert dialogue.text.count("user: I live in Leeds.") == 1
    assert [(r.text, r.source) for r in context.memory().list() if r.kind == "fact"] == [("Leeds", "user, turn 1")]


@in_both_languages
def test_a_correction_wins_across_conversations_and_can_be_undone(store, zh):
    context = Context(8000, store=store, user="ada")
    old, new = ("杭州", "成都") if zh else ("Leeds", "York")
    lives, moved, question = (
        ("我住在{}。", "我搬到{}了。", "我住在哪里？")
        if zh
        else ("I live in {}.", "I moved to {}.", "Where do I live?")
    )
    for at, (said, current, past) in enumerate([(lives, old, new), (moved, new, old), (lives, old, new)]):
        say(context, said.format(current), f"said{at}")
        text = say(context, question, f"asked{at}").text
        assert (current in text, past in text) == (True, False)


def test_a_correction_is_never_parted_from_the_old_value_in_one_conversation():
    dialogue = say(Context(3000), "I live in 杭州.", "s")
    dialogue.user("I moved to 成都.")
    dialogue.answer()
    dialogue.chat(25)
    dialogue.user("Where do I live?")
    assert "成都" in dialogue.text
    assert all("superseded" in line for line in dialogue.text.splitlines() if "live in 杭州" in line)


def test_memories_and_the_clock_leave_the_prefix_alone(store):
    now = [0]
    context = Context(8000, store=store, user="ada", clock=lambda: now[0])
    say(context, "I live in Leeds. I am allergic to peanuts.", "first")
    dialogue = say(context, "Where do I live?", "second")
    before, now[0] = dialogue.fitted.messages, 60
    after = dialogue.user("What should I cook for dinner?").messages
    assert after[: len(before)] == before
    assert "peanuts" in after[1]["content"]


@pytest.mark.parametrize("how", ["session", "user", "fact", "retention", "command"])
def test_erasure_reaches_every_table_and_every_copy(store, how):
    now = [0]
    context = Context(8000, store=store, user="ada", clock=lambda: now[0], retention=timedelta(days=1))
    first = say(context, "I live in Canaryville.", "first")
    first.chat(6)
    first.compact()
    first.conversation.scope("helper", turns=9)
    now[0] = 80_000
    second = say(context, "Where do I live?", "second")
    say(context, "I live in Leeds.", "first", user="bob")
    assert "Canaryville" in second.text
    if how == "fact":
        context.memory().forget(next(r.key for r in context.memory().list() if r.kind == "fact"))
    elif how == "retention":
        now[0] = 90_000
        assert context.cleanup() == 1
    elif how == "command":
        result = CliRunner().invoke(app, ["forget", "--store", store, "--session", "first", "--user", "ada"])
        assert result.output == "Erased 1 conversation.\n"
    else:
        context.forget("first" if how == "session" else None, user="ada")
    assert ("canaryvil" in stored(context)) == (how == "fact")
    assert "leeds" in stored(context)
    second.user("Are you sure where I live?")
    assert "Canaryville" not in second.text
    if how != "user":
        first.fit()
        assert "Canaryville" not in str(context.memory().list(history=True))


def test_retention_runs_by_itself_and_spares_what_a_developer_added(store):
    now = [0]
    context = Context(8000, store=store, user="ada", clock=lambda: now[0], retention=100)
    context.memory().add("Answer briefly.")
    say(context, "I live in Canaryville.", "old")
    now[0] = 101
    say(context, "Hello.", "new")
    assert "canaryvil" not in stored(context)
    assert [record.text for record in context.memory().list()] == ["Answer briefly."]


def test_a_key_reaches_neither_the_summariser_nor_memory(store):
    prompts = []
    context = Context(8000, store=store, user="ada", summarizer=lambda p: prompts.append(p) or "- Deployed.")
    dialogue = say(context, f"Always deploy with the key {KEY}.", "s")
    dialogue.user("Deploy it.")
    dialogue.call("get_account", {}, {"id": "A1", "name": KEY})
    dialogue.answer()
    dialogue.chat(8)
    dialogue.compact()
    assert prompts
    assert KEY not in f"{prompts} {context.memory().list()} {dialogue.conversation.summaries}"
    context.forget("s")
    assert KEY.lower() not in stored(Context(8000, store=store))


def test_the_redaction_hook_runs_before_anything_is_stored(store):
    phone = "415-555-0199"
    context = Context(
        8000, store=store, user="ada", redact=lambda text: text.replace(phone, "[phone]"), summarizer=lambda _: phone
    )
    dialogue = Dialogue(context, system=f"The office is on {phone}.")
    chunks = [Document("d", f"Our phone number, day or night: {phone}. " * 4, f"card {phone}")]
    assert phone in str(dialogue.user(f"My phone number is {phone}.", documents=chunks).messages[-1])
    dialogue.fitted.record({"choices": [{"message": {"content": phone}}]})
    dialogue.conversation.pin(f"Call {phone}.")
    dialogue.conversation.set_task(f"Call {phone}.")
    dialogue.conversation.scope("helper", include=["documents", "request", "pins"])
    dialogue.call("dial", {"number": phone}, [{"id": at, "phone": phone} for at in range(9)])
    dialogue.answer()
    dialogue.chat(8)
    dialogue.compact()
    assert "415-555" not in stored(context)
    assert "[phone]" in stored(context)


@in_both_languages
def test_a_rejected_option_comes_back_when_a_like_task_starts(zh):
    context = Context(8000, user="ada")
    say(
        context,
        "以后别再给我订海景酒店了，太吵。" if zh else "Never book the Seaview hotel again, it was too noisy.",
        "first",
    )
    text = say(context, "帮我订一家杭州的酒店。" if zh else "Book me a hotel in Lisbon.", "second").text
    assert ("海景酒店" if zh else "Seaview") in text
