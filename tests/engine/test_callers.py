"""Callers who cannot be told apart, erasure without a session, and what a refused call leaves."""

import random
from contextlib import suppress

import pytest

from trimtab import AmbiguousConversationError, BudgetError, Context


def user(text):
    return {"role": "user", "content": text}


def reply(text):
    return {"role": "assistant", "content": text}


def interleave(seed, send):
    """Callers who mostly say the same, each with private things. `send` gives back all that the call exposed."""
    rng = random.Random(seed)
    histories = {name: [] for name in ("ada", "bob", "cyd")}
    windows = {name: rng.choice([0, 0, 3, 7]) for name in histories}
    for step in range(36):
        name = rng.choice(list(histories))
        history, action = histories[name], rng.random()
        if len(history) > 2 and action < 0.1:
            history[-1] = user(f"What is my balance, number {rng.randrange(2)}?")
        elif not history or action > 0.2:
            history += [reply(f"Answer {len(history)}: see [acct].")] if history else []
            history.append(user(f"What is my balance, question {len(history) + (rng.random() < 0.1)}?"))
        documents = [{"id": "acct", "text": f"The balance is private-{name}-{step}."}] if rng.random() < 0.4 else None
        seen = send(history[-windows[name] :], documents, f"private-{name}-{step}" if rng.random() < 0.3 else None)
        assert [other for other in histories if other != name and f"private-{other}" in seen] == [], (seed, step)
        assert not documents or documents[0]["text"] in seen


@pytest.mark.parametrize("seed", range(12))
def test_nothing_private_passes_between_interleaved_callers(seed, tmp_path):
    rng = random.Random(seed)
    with Context(4000, store=tmp_path / "db") as first, Context(4000, store=tmp_path / "db") as second:

        def send(messages, documents, private):
            fitted = rng.choice([first, first, second]).fit(messages, documents=documents)
            conversation = fitted.conversation
            with suppress(AmbiguousConversationError):
                if private:
                    rng.choice([conversation.pin, conversation.set_task])(private)
            chunk = conversation.dispatch("trimtab_expand", {"handle": "doc:acct"})
            return f"{fitted.messages} {conversation.pins} {conversation.task} {chunk}"

        interleave(seed, send)


def test_a_caller_who_is_alone_keeps_pins_through_a_retry_and_an_edit():
    context, history = Context(4000), [user("Hi"), reply("Hello"), user("Help me")]
    context.fit(history).conversation.pin("The card ends 4471.")
    for turn in range(5):
        history += [reply("Yes?"), user(f"Question {turn}")]
        assert "4471" in str(context.fit(history).messages)
    for again in (history, [*history[:-1], user("Another question")]):
        assert "4471" in str(context.fit(again).messages)


def test_a_repeat_that_may_be_another_callers_is_told_what_it_loses():
    context, history = Context(4000), [user("Hi"), reply("Hello"), user("Help me")]
    context.fit(history).conversation.pin("The card ends 4471.")
    again = context.fit(history)
    assert again.messages == history and "session=" in again.report.reason and "session=" in again.report.warnings[0]


@pytest.mark.parametrize(("length", "repeated"), [(1, 3), (3, 3), (1, 1)])
def test_a_window_that_happens_to_begin_as_another_conversation_gets_none_of_its_documents(length, repeated):
    context, talk = Context(4000), [user("What is my balance?"), reply("Which account?"), user("Savings")]
    context.fit([user("I am Bob."), reply("Hello."), *talk[:repeated]])
    context.fit(talk[:length], documents=[{"id": "acct", "text": "The savings balance is private-ada."}])
    assert "private-ada" not in str(context.fit([*talk[:repeated], reply("See [acct]."), user("Thanks")]).messages)


SECRET = user("My diagnosis is QUUXITIS")


def retried(context):
    context.fit([SECRET])
    context.fit([SECRET])
    return context.fit([SECRET, reply("Sorry."), user("What now?")])


def edited(context):
    history = [user("Hello"), reply("Hi"), SECRET]
    context.fit(history)
    context.fit([*history, reply("Sorry."), user("What now?")])
    return context.fit([*history, reply("Sorry."), user("What next?")])


def reopened(context):
    rest = [reply("Hi"), SECRET, reply("Sorry."), user("What now?")]
    context.fit([user("Hello"), *rest])
    return context.fit([user("Good day"), *rest])


def slid(context, keep=11):
    history = []
    for turn in range(20):
        history.append(SECRET if turn == 15 else user(f"q{turn}"))
        fitted = context.fit(history[-keep:])
        history.append(reply(f"a{turn}"))
    return fitted


def slid_unrecognised(context):
    return slid(context, keep=3)


@pytest.mark.parametrize(
    ("case", "refuses"), [(retried, False), (slid, False), (edited, True), (reopened, True), (slid_unrecognised, True)]
)
def test_forgetting_without_a_session_erases_every_copy_or_refuses(store, case, refuses):
    with Context(8000, store=store) as context:
        other = context.fit([user("Something else"), reply("Sorry."), user("Never mind")]).conversation
        conversation = case(context).conversation
        if refuses:
            before = len(context.log.conversations())
            with pytest.raises(AmbiguousConversationError, match="copies=True"):
                conversation.forget()
            assert len(context.log.conversations()) == before
        conversation.forget(copies=refuses)
        assert [row.id for row in context.log.conversations()] == [other.id]


def test_a_refused_call_leaves_nothing_in_memory():
    context = Context(2000, user="ada", session="s")
    with pytest.raises(BudgetError):
        context.fit([{"role": "system", "content": "word " * 5000}, user("I live in Leeds. Never book a hostel.")])
    assert context.memory().list(history=True) == []


def test_a_fact_is_not_offered_to_the_turn_that_corrects_it():
    context = Context(8000, user="ada")
    context.fit([user("I live in Leeds.")], session="a")
    assert "Leeds" not in str(context.fit([user("I moved to York. Where do I live?")], session="b").messages)
    resent = [user("I live in Leeds."), reply("Noted."), user("Where do I live?")]
    assert "York" in str(context.fit(resent, session="a").messages)
