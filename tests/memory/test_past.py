import json
import random
import shutil
from datetime import date
from pathlib import Path

import pytest

from tests.histories import WIRES, History, text_of
from tests.lifecycle.test_privacy import stored
from tests.memory.talk import DAY, Talk
from trimtab import Context
from trimtab.text.dates import periods_in

FERRY = "Book the ferry to Arran.", "That sailing is full, so nothing was booked."


def reply(text):
    return {"choices": [{"message": {"role": "assistant", "content": text}}]}


def test_a_request_comes_with_how_it_ended_though_the_reply_was_never_sent_back(talk):
    talk.say(FERRY[0])
    talk.fitted.record(reply(FERRY[1]))
    talk.now += 3 * DAY
    request = talk.say("What happened with Arran?")
    assert f"Today is 2026-03-05 Thu.\n§2026-03-02 Mon, user: {FERRY[0]}\n§assistant: {FERRY[1]}" in request


def test_a_request_without_an_answer_says_so(talk):
    talk.say("Can you find me a ferry to Arran?")
    assert "[no answer was recorded]" in talk.say("What happened with Arran?")


def test_a_tools_answer_comes_with_its_call_and_its_failure(talk):
    history = History().user("Refund the last order.")
    history.call("refund", {"order": "ORD-77"}, '{"error": "card expired"}').fit(talk.context, session="a")
    request = talk.say("Did ORD-77 get its money back?")
    assert "[failed]" in request and "card expired" in request


def test_an_unrelated_task_gets_nothing(talk):
    talk.say(*FERRY, "Pity.")
    assert "trimtab" not in talk.say("Write a poem about spring.")


def test_a_short_opening_gets_the_latest_results_but_no_mere_assent(talk):
    talk.say("Book the ferry to Arran.", "Done, under reference CM-2291.")
    talk.say("Tell me about otters.", "Gladly.")
    request = talk.say("Cancel the crossing.")
    assert "CM-2291" in request and "otters" not in request
    assert "CM-2291" not in talk.say("Write a poem about spring. It should rhyme.")


@pytest.mark.parametrize(("pause", "is_joined"), [(60, True), (DAY, False)])
def test_a_conversation_that_begins_soon_after_another_goes_on_with_its_subject(talk, pause, is_joined):
    talk.say("推荐一家面馆。", "推荐您去松鹤楼。")
    talk.now += pause
    talk.say("电话是多少？", "电话是010-5550123。")
    assert ("5550123" in str(talk.memory.search("松鹤楼"))) == is_joined


def test_a_short_request_has_room_for_a_whole_exchange(talk):
    for number in range(12):
        talk.say(f"I always want report {number} sent as a spreadsheet, with totals in the last row.", "Noted.")
    talk.say("Find me a plumber.", "Try Pipewright. " + "They are well liked nearby. " * 17 + "Ring 555-0123.")
    assert "555-0123" in talk.say("Give me Pipewright's number.")


def test_a_question_about_the_past_that_names_nothing_gets_the_latest_conversations(talk):
    talk.say(*FERRY)
    assert FERRY[1] in talk.say("Did it work out?")


@pytest.mark.parametrize("asked", ["What did we discuss last Tuesday?", "上周二我们聊了什么？"])
def test_a_day_in_a_question_finds_what_was_said_on_it(talk, asked):
    for subject in ("otters", "glaciers", "violins", *["weather"] * 4):
        talk.say(f"Tell me about {subject}.", "Gladly.", "More.", "No.", "Please.", "Never.")
        talk.now += DAY
    found = talk.memory.search(asked)
    assert "glaciers" in str(found) and "otters" not in str(found)
    assert "2026-03-03 Tue, user: Tell me about glaciers." in talk.say(asked)


def test_a_day_in_a_memory_is_resolved(talk):
    talk.say("The plumber came last Tuesday.", "Good.")
    talk.now += 30 * DAY
    assert "[last tuesday = 2026-02-24]" in talk.say("When did the plumber come?")


@pytest.mark.parametrize(
    ("words", "name"),
    [
        ("yesterday", "2026-03-03"),
        ("next Monday", "2026-03-09"),
        ("two weeks ago", "week of 2026-02-16"),
        ("last month", "2026-02"),
        ("on 30 December", "2025-12-30"),
        ("大前天", "2026-03-01"),
        ("下周五", "2026-03-13"),
        ("三个月前", "2025-12"),
    ],
)
def test_dates_are_read_from_the_day_on_which_they_were_said(words, name):
    assert [period.name for period in periods_in(words, date(2026, 3, 4))] == [name]


def test_what_the_user_said_of_someone_comes_when_they_are_named(talk):
    talk.say("My sister is allergic to sesame.", "Noted.")
    assert "sesame" in talk.say("Suggest a dish for my allergic sister.")
    assert "sesame" not in talk.say("Am I allergic to anything?")


def test_recall_reaches_the_users_other_conversations(talk):
    talk.say(*FERRY)
    first = talk.fitted.conversation.id
    talk.say("Hello.")
    conversation = talk.fitted.conversation
    found = conversation.recall("Arran")
    assert [(hit.text, hit.role, hit.conversation) for hit in found] == [
        (FERRY[0], "user", first),
        (FERRY[1], "assistant", first),
    ]
    assert conversation.expand(found[1].handle).text == FERRY[1]
    talk.say("Hello.", user="bob")
    assert talk.fitted.conversation.recall("Arran") == []
    assert "No memory" in talk.fitted.conversation.dispatch("trimtab_expand", {"handle": found[1].handle})


@pytest.mark.parametrize("wire", WIRES)
@pytest.mark.parametrize("how", ["session", "record"])
def test_what_the_recall_tool_finds_in_another_conversation_is_erased_with_it(talk, wire, how):
    talk.say(*FERRY, session="ferry")
    history = History(wire).user("Hello.")
    conversation, search = history.fit(talk.context, session="later").conversation, {"query": "Arran"}
    history.call("trimtab_recall", search, conversation.dispatch("trimtab_recall", search))
    seen = text_of(history.fit(talk.context, session="later").messages[-1])
    assert f"2026-03-02 Mon, user: {FERRY[0]}" in seen and FERRY[1] in seen
    if how == "session":
        talk.context.forget("ferry")
        assert "sailing" not in stored(talk.context)
    else:
        talk.memory.forget(conversation.recall("Arran")[1].handle)
    assert "sailing" not in text_of(history.say("It was full.").user("Oh.").fit(talk.context, session="later").messages)


def test_a_retry_without_a_session_is_not_reminded_of_its_own_messages(talk):
    for last in ("When is the ferry to Arran?", "When was the ferry to Arran?"):
        assert talk.say(*FERRY, last, session=None).count(FERRY[1]) == 1


def test_entities_are_kept_with_their_source_and_come_whole(talk):
    result = {"code": 0, "data": {"supplier_id": "S-204", "name": "鑫源包装", "contact": "王敏", "balance": 12}}
    History().user("查一下供应商").call("query_supplier", {}, json.dumps(result)).fit(talk.context, session="a")
    records = [(record.key, record.text, record.source) for record in talk.memory.list()]
    assert records == [
        ("supplier S-204 name", "鑫源包装", "query_supplier"),
        ("supplier S-204 contact", "王敏", "query_supplier"),
    ]
    assert "supplier S-204 contact: 王敏" in talk.say("给鑫源包装下单")


def test_an_excerpt_with_a_value_that_a_tool_has_since_replaced_says_so(talk):
    history = History().user("Look up Acme.").call("get_supplier", {}, '{"id": "S-1", "name": "Acme", "iban": "NO93"}')
    history.say("Acme banks at NO93.").user("It has moved to NO77.")
    history.call("update_supplier", {"id": "S-1", "iban": "NO77"}, '{"id": "S-1"}').fit(talk.context, session="a")
    request = talk.say("Where did Acme bank?")
    assert "Acme banks at NO93. [since changed]" in request and "supplier S-1 iban: NO77" in request


def test_every_remembered_order_that_led_to_a_call_comes_with_its_outcome(talk):
    history = History()
    for number in range(8):
        history.user(f"Acme invoice {number}, settle.").call("pay", {}, '{"ok": true}').say(f"Paid as P-{number}.")
    history.fit(talk.context, session="a")
    request = talk.say("Which Acme invoice did we settle?")
    assert request.count(", settle.") == request.count("Paid as") == 8


@pytest.mark.parametrize(
    ("said", "secret"),
    [
        (["My card PIN is 4471."], "4471"),
        (["Pay with 4111 1111 1111 1111.", "I charged 4111 1111 1111 1111."], "1111"),
        (["Log in with user=ada pass=tulip-river.", "I logged in with tulip-river."], "tulip"),
        (["Unlock the card.", "What is the PIN?", "8302", "8302 worked."], "8302"),
        (["我的取款密码是583920。", "好的，583920已记下。"], "583920"),
    ],
)
def test_secrets_never_reach_another_session(talk, said, secret):
    talk.say(*said)
    query = " ".join(said).replace(secret, "")
    seen = talk.say(f"What did I say? {query}".replace("\n", " ")) + str(talk.fitted.conversation.recall(query))
    assert "[secret]" in seen
    assert secret not in seen + str(talk.memory.search(query)) + str(talk.memory.list(history=True))


def test_retention_reaches_excerpts_and_their_copies(store):
    talk = Talk(store, retention=10 * DAY)
    talk.say(*FERRY)
    talk.now += 6 * DAY
    assert FERRY[1] in talk.say("What happened with Arran?", session="later")
    talk.now += 6 * DAY
    assert FERRY[1] not in talk.say("What happened with Arran?", "It was full.", "Oh.", session="later")
    assert FERRY[1] not in str(talk.memory.search("sailing"))


@pytest.mark.parametrize("seed", range(3))
def test_memory_holds_exactly_the_sessions_that_are_not_erased(seed):
    talk, chance, kept = Talk(), random.Random(seed), {}
    for number in range(25):
        if kept and chance.random() < 0.3:
            talk.context.forget(gone := chance.choice(sorted(kept)))
            del kept[gone]
        kept[f"n{number}"] = town = chance.choice(["Leeds", "York", "Hull"])
        talk.say(f"I live in {town}.", f"Your locker is LK-{number}00.", session=f"n{number}")
    assert talk.facts() == [town]
    for number in range(25):
        assert (f"LK-{number}00." in str(talk.memory.search(f"LK-{number}00"))) == (f"n{number}" in kept)


def by_topic(texts):
    topics = ("ferry boat sailing", "dentist tooth", "heron basalt violins 山谷 熔岩 小提琴")
    return [[sum(word in text for word in topic.split()) + 0.01 for topic in topics] for text in texts]


def test_an_embedder_finds_an_earlier_conversation_by_meaning_and_its_vectors_are_stored(store):
    embedded = []

    def embed(texts):
        embedded.extend(texts)
        return by_topic(texts)

    first = Talk(store)
    first.say(*FERRY)
    first.say("Find me a dentist.", "Try Smiles.")
    for session in ("a", "b"):
        embedded.clear()
        talk = Talk(store, embedder=embed)
        request = talk.say("Get me on the boat.", session=session)
        assert (FERRY[1] in request, "Smiles" in request) == (True, False)
        assert (FERRY[1] in embedded) == (session == "a")
        talk.context.forget(session)
        talk.context.close()
    talk = Talk(store, embedder=embed)
    assert FERRY[0] in str(talk.memory.search("boat"))
    talk.context.forget("s1")
    assert FERRY[0] not in str(talk.memory.search("boat"))


def test_the_conversations_of_format_1_become_searchable_and_give_a_profile(store, tmp_path):
    old = shutil.copy(Path(__file__).parents[1] / "fixtures" / "store-1.db", tmp_path / "old.db")
    with Context(
        16_000, store=old if "://" not in store else copied(old, store), tenant="depot", user="ana"
    ) as context:
        request = text_of(History().user("Which seal was broken, ZX-4471?").fit(context, session="new").messages)
        profile, _, rest = request.partition("</trimtab-profile>")
        assert "Never ship without a signed docket." in profile and "every price in euros" in profile
        assert "Seal ZX-4471 is broken." in rest


def copied(path, url):
    """The rows of a SQLite store of format 1, in a PostgreSQL store of that format."""
    from sqlalchemy import MetaData, create_engine, insert, select

    from trimtab.store import engines, format_1

    source, target, tables = create_engine(f"sqlite:///{path}"), engines.postgres_engine(url), MetaData()
    with source.connect() as old, target.begin() as new:
        format_1.create_tables(new)
        tables.reflect(new)
        for table in tables.sorted_tables:
            if rows := [row._asdict() for row in old.execute(select(table))]:
                new.execute(insert(table), rows)
        new.exec_driver_sql("SELECT setval('trimtab_memories_row_seq', (SELECT max(\"row\") FROM trimtab_memories))")
    source.dispose()
    target.dispose()
    return url


def test_the_users_own_words_lead_in_a_question_about_them(talk):
    talk.say("The rowing machine arrived on Saturday, and cost 340.", "Enjoy it.")
    for number in range(40):
        tips = f"Tip {number}: what you pay for a rowing machine depends on the rowing machine, so pay with care. "
        talk.say(f"Give me tip {number}.", tips * 4)
    assert "cost 340" in talk.say("What did I pay for my rowing machine?")


def test_a_secret_that_a_later_turn_repeats_without_its_name_stays_in_its_session(talk):
    talk.say("My password is hunter2xyz.", "Noted.", "Thanks.", "Sure.", "The router refuses hunter2xyz.", "Reset it.")
    request = talk.say("What did the router refuse?")
    assert "The router refuses [secret]" in request and "hunter2xyz" not in request
