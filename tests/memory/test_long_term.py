import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.histories import History
from tests.memory.talk import Talk, turns
from trimtab.errors import InputError, NotFoundError
from trimtab.store.memories import owner_id
from trimtab.store.search import token


def texts(records):
    return [record.text for record in records]


def test_a_correction_supersedes(talk):
    talk.say("I live in 杭州")
    talk.say("I moved to 成都")
    assert [(r.text, r.state) for r in talk.memory.list(history=True)] == [("杭州", "superseded"), ("成都", "current")]
    request = talk.say("我住在哪里？")
    assert ("成都" in request, "杭州" in request) == (True, False)


def test_repeats_make_no_copies(talk):
    for _ in range(3):
        talk.say("My name is Ada", "Hello.", "My name is Ada")
    assert talk.facts(history=True) == ["Ada"]
    assert talk.say("Who am I?").count("Ada") == 1


@pytest.mark.parametrize("erased", ["s1", "s2"])
@pytest.mark.parametrize("sentence", ["My name is Ada.", "Never book me on a night train."])
def test_erasing_one_session_keeps_what_another_also_said(talk, sentence, erased):
    talk.say(sentence)
    talk.say(sentence)
    talk.context.forget(erased)
    assert sentence in talk.say("Hello.")


def test_erasing_a_change_restores_what_it_replaced(talk):
    talk.say("I live in Leeds.")
    talk.say("I moved to York.")
    talk.context.forget("s2")
    assert talk.facts(history=True) == ["Leeds"]


def test_resent_history_does_not_revive_an_old_value(talk):
    talk.say("I live in Leeds.", session="a")
    talk.say("I live in York.")
    talk.say("I live in Leeds.", session="a")
    talk.say("I live in Leeds.", "Noted.", "Thanks.", session="a")
    assert talk.facts() == ["York"]
    talk.say("I live in Leeds.")
    assert talk.facts() == ["Leeds"]


@pytest.mark.parametrize("before", [(), ("Hello.", "Hi.")])
def test_an_edited_out_fact_goes(talk, before):
    talk.say(*before, "I am allergic to sesame. Suggest a quick lunch for work.", session="a")
    talk.say(*before, "Suggest a quick lunch for work.", session="a")
    assert talk.facts() == []
    assert "sesame" not in talk.say("Am I allergic to anything at lunch?")


def test_a_side_request_withdraws_nothing(talk):
    talk.say("I am allergic to sesame.", session="a")
    talk.say("Write a title for this chat.", session="a")
    assert talk.facts() == ["allergic to sesame"]


def test_a_forgotten_fact_returns_only_when_said_anew(talk):
    history = "I live in Leeds.", "Noted.", "Find a dentist in Leeds.", "Try Smiles.", "Plan a trip to Rome."
    talk.say(*history, session="a")
    assert talk.memory.forget("home") == 1
    talk.say(*history, "Fly on Friday.", "Thanks.", session="a")
    assert talk.memory.search("Leeds") == []
    assert "Plan a trip to Rome." in texts(talk.memory.search("Rome"))
    talk.say("I live in Leeds.")
    assert talk.facts() == ["Leeds"]
    with pytest.raises(NotFoundError):
        talk.memory.forget("nothing")


def test_a_tool_overrides_only_a_tool(talk):
    talk.memory.add("gold", key="customer 7 tier")
    for name in ("First", "Second"):
        history = History().user("Look me up.")
        history.call("get_customer", {}, f'{{"id": 7, "tier": "basic", "name": "{name}"}}')
        history.fit(talk.context, session=name)
    assert talk.facts() == ["gold", "Second"]


def test_a_model_updates_an_older_fact_under_its_own_name():
    policy = {"summaries": {"extract_facts": True, "min_interval": 0}}
    talk = Talk(summarizer=lambda prompt: "home: Bath" if "Bath" in prompt else "NONE", policy=policy)
    talk.say("I live in Leeds.")
    talk.say("The van took the last boxes to Bath.")
    request = talk.say("Where do I live?")
    assert ("summariser: home: Bath" in request, "Leeds" in request) == (True, False)


def test_a_developer_corrects_by_key(talk):
    talk.say("I live in Leeds")
    record = talk.memory.add("York", key="home")
    assert talk.memory.list() == talk.memory.profile() == [record]
    assert talk.memory.forget(record.id) == 2


def test_nothing_crosses_tenants_or_users(talk):
    owners = [{"tenant": t, "user": u} for t, u in [(None, "ada"), (None, "bob"), ("t", "ada"), ("ta", "da")]]
    for number, owner in enumerate(owners, 1):
        talk.say(f"My budget is {number}000.", f"Then {number}001 is too much for the budget.", "Yes.", **owner)
    for number, owner in enumerate(owners, 1):
        request = talk.say("What is too much for my budget?", **owner)
        assert set(re.findall(r"\d00\d", request)) == {f"{number}000", f"{number}001"}
    with pytest.raises(NotFoundError):
        talk.context.memory("bob").forget(talk.memory.list()[0].id)


def test_credentials_and_redacted_text_are_not_stored(store):
    talk = Talk(store, redact=lambda text: re.sub(r"ORD-\d+", "[order]", text))
    leak = "Use ghp_" + "a1B2c3" * 6
    talk.say(f"{leak} for my order ORD-4711.")
    talk.fitted.record({"choices": [{"message": {"role": "assistant", "content": "The order ORD-4711 has left."}}]})
    found = " ".join(texts(talk.memory.search("order")))
    assert ("[order] has left" in found, "4711" in found, "a1B2" in found) == (True, False, False)
    with pytest.raises(InputError, match="credential"):
        talk.memory.add(leak)


def test_odd_characters_are_stored_and_found(talk):
    talk.memory.add("a\0b \ud83d walrus", key="k\0\ud83d")
    assert texts(talk.memory.search("walrus \0 \ud83d")) == ["a\ufffdb \ufffd walrus"]
    assert talk.memory.forget("k\0\ud83d") == 1
    talk.say("A\0 narwhal \ud83d swam by.")
    assert "swam" in talk.say("What did the narwhal do?")


def test_concurrent_writers_leave_one_current_value(talk):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda n: talk.context.fit(turns(f"My budget is {n}00"), session=f"c{n}"), range(1, 25)))
    assert (len(talk.facts()), len(talk.facts(history=True))) == (1, 24)


@pytest.mark.parametrize("session", ["s1", None])
def test_erased_text_leaves_the_file_and_other_users_stay(tmp_path, session):
    talk = Talk(tmp_path / "store.db")
    talk.say("I live in Zanzibar", "Ferries from Zanzibar run daily.", "Good.")
    for number in range(20):
        talk.say(f"Task number {number}", user="bob")
    # The full-text index stores each token without the prefix that it shares with the one before.
    traces = [b"zanzibar", token(owner_id("", "ada"), "zanzibar")[4:].encode()]

    def found():
        talk.context.log.database.scrub()
        return [trace for trace in traces if any(trace in file.read_bytes().lower() for file in tmp_path.iterdir())]

    assert found() == traces
    talk.context.forget(session, user="ada")
    assert found() == []
    assert texts(talk.context.memory("bob").search("number 17"))[0] == "Task number 17"
