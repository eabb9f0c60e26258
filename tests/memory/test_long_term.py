import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from trimtab.errors import InputError, NotFoundError
from trimtab.history.facts import facts_in_sentence
from trimtab.memory.long_term import Memory, Observation
from trimtab.store.database import Database
from trimtab.store.memories import erase_conversation, erase_user, owner_id
from trimtab.store.search import token

NOW = 1_800_000_000.0


@pytest.fixture
def database(store):
    database = Database(store)
    yield database
    database.close()


def memory_of(database, user="ada", tenant="", **options):
    return Memory(database, tenant, user, lambda: NOW, **options)


def said(sentence, message=None):
    facts = facts_in_sentence(sentence)
    assert facts
    return [Observation("fact", key, value, "user, turn 1", sure, message or sentence) for key, value, sure in facts]


def episode(text):
    return [Observation("episode", "", text, "user, turn 1", 1.0, text)]


def offered(memory, query, conversation="now", new_task=True):
    return [block.text for block in memory.offer(query, conversation=conversation, new_task=new_task, limit=6)]


def texts(records):
    return [record.text for record in records]


def test_a_correction_supersedes_and_keeps_its_block_key(database):
    memory = memory_of(database)
    memory.observe("a", said("I live in 杭州"), NOW)
    (before,) = memory.offer("Where do I live?", conversation="c", new_task=False, limit=6)
    memory.observe("b", said("I moved to 成都"), NOW + 1)
    (after,) = memory.offer("我住在哪里？", conversation="c", new_task=False, limit=6)
    assert (after.text, after.origin, after.key) == ("home: 成都", "b", before.key)
    assert after.source == "user, turn 1, 2027-01-15"
    assert [(r.text, r.state) for r in memory.list(history=True)] == [("杭州", "superseded"), ("成都", "current")]
    assert memory.search("杭州") == []


def test_repeats_make_no_copies(database):
    memory = memory_of(database)
    for turn in range(10):
        memory.observe("a", said("My name is Ada", f"message {turn // 2}") * 2, NOW + turn)
    assert texts(memory.list(history=True)) == ["Ada"]


def test_a_repeated_fact_outlives_the_conversation_that_first_stated_it(database):
    memory = memory_of(database)
    for conversation in "ab":
        memory.observe(conversation, said("My name is Ada", conversation), NOW)
    with database.write() as connection:
        erase_conversation(connection, "a")
    assert texts(memory.list()) == ["Ada"]


def test_resent_history_does_not_revive_an_old_value(database):
    memory = memory_of(database)
    memory.observe("a", said("I live in Leeds"), NOW)
    memory.observe("b", said("I live in York"), NOW + 1)
    memory.observe("c", said("I live in Leeds"), NOW + 2)
    memory.observe("c", said("I live in Hull") + said("I live in York"), NOW + 3)
    assert texts(memory.list()) == ["York"]


def test_the_same_words_count_again_when_just_said_in_another_conversation(database):
    memory = memory_of(database)
    for conversation, town, current in ("a", "Leeds", "Leeds"), ("b", "York", "York"), ("a", "Leeds", "York"):
        memory.observe(conversation, said(f"I live in {town}", town), NOW, live=town)
        assert texts(memory.list()) == [current]
    memory.observe("c", said("I live in Leeds", "Leeds"), NOW, live="Leeds")
    assert texts(memory.list()) == ["Leeds"]


def test_a_forgotten_fact_returns_only_when_said_anew(database):
    memory = memory_of(database)
    history = said("I live in Leeds") + episode("Find a dentist in Leeds") + episode("Plan a trip to Rome")
    memory.observe("a", history, NOW)
    assert memory.forget("home") == 2
    memory.observe("a", history, NOW + 1)
    assert texts(memory.list(history=True)) == ["Plan a trip to Rome"]
    memory.observe("a", said("I live in Leeds", "a new message"), NOW + 2)
    assert offered(memory, "Where do I live?") == ["home: Leeds"]
    with pytest.raises(NotFoundError):
        memory.forget("nothing")


def test_a_tool_overrides_only_a_tool(database):
    memory = memory_of(database)
    memory.add("gold", key="tier")
    memory.observe("a", said("My name is Ada"), NOW)
    for value in ("first", "second"):
        memory.observe("a", [Observation("fact", key, value, "crm", 0.7, value) for key in ("tier", "name", "x")], NOW)
    assert texts(memory.list()) == ["gold", "Ada", "second"]


def test_a_developer_corrects_by_key(database):
    memory = memory_of(database)
    memory.observe("a", said("I live in Leeds"), NOW + 60)
    record = memory.add("York", key="home")
    assert memory.list() == [record]
    assert memory.forget(record.id) == 2


def test_only_relevant_facts_are_offered(database):
    memory = memory_of(database)
    for sentence in ("I'm allergic to peanuts", "我的工号是A1024", "My customer ID is C-17", "我喜欢好天气"):
        memory.observe("a", said(sentence), NOW)
    assert offered(memory, "Book a restaurant for Friday") == ["allergy: allergic to peanuts"]
    assert offered(memory, "我的工号是多少？") == ["工号: A1024"]
    for query in ("Please fix the failing test", "你好", "解释一下快速排序", "thanks", ""):
        assert offered(memory, query) == []


def test_episodes_come_from_other_conversations_when_a_task_starts(database):
    memory = memory_of(database)
    memory.observe("a", episode("Not the Hilton in Lisbon, it was too noisy"), NOW)
    assert offered(memory, "Find a hotel in Lisbon") == ["Not the Hilton in Lisbon, it was too noisy"]
    assert offered(memory, "Find a hotel in Lisbon", new_task=False) == []
    assert offered(memory, "Find a hotel in Lisbon", conversation="a") == []


def test_nothing_crosses_tenants_or_users(database):
    owners = [("", "ada"), ("", "bob"), ("t", "ada"), ("ta", "da"), ("t\0", "\ud83d")]
    for number, (tenant, user) in enumerate(owners):
        memory_of(database, user, tenant).observe("a", said(f"My budget is {number}00", "same"), NOW)
    for number, (tenant, user) in enumerate(owners):
        assert offered(memory_of(database, user, tenant), "my budget") == [f"budget: {number}00"]
    with pytest.raises(NotFoundError):
        memory_of(database, "bob").forget(memory_of(database).list()[0].id)


def test_without_a_user_only_the_developer_writes(database):
    shared = memory_of(database, "")
    shared.observe("a", said("My name is Ada"), NOW)
    rule = shared.add("Refunds over 500 need approval.")
    assert shared.list() == [rule]
    for user in ("", "bob"):
        assert offered(memory_of(database, user), "Refund the damaged parcel for Eve") == [rule.text]
    assert offered(memory_of(database, "bob", "other"), "refund") == []


def test_credentials_and_redacted_text_are_not_stored(database):
    memory = memory_of(database, redact=lambda text: re.sub(r"ORD-\d+", "[order]", text))
    leak = "Use ghp_" + "a1B2c3" * 6
    memory.observe("a", episode(leak) + said("My order number is ORD-4711"), NOW)
    assert [(record.key, record.text) for record in memory.list()] == [("order:[order]", "[order]")]
    with pytest.raises(InputError, match="credential"):
        memory.add(leak)


def test_odd_characters_are_stored_and_found(database):
    memory = memory_of(database)
    memory.add("a\0b \ud83d walrus", key="k\0\ud83d")
    assert texts(memory.search("walrus \0 \ud83d")) == ["a\ufffdb \ufffd walrus"]
    assert memory.forget("k\0\ud83d") == 1


def test_concurrent_writers_leave_one_current_value(database):
    def state(number):
        memory_of(database).observe(f"c{number}", said(f"My budget is {number}00"), NOW)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(state, range(1, 25)))
    memory = memory_of(database)
    assert (len(memory.search("budget")), len(memory.list()), len(memory.list(history=True))) == (1, 1, 24)


ERASERS = {
    "conversation": lambda connection: erase_conversation(connection, "a"),
    "user": lambda connection: erase_user(connection, "", "ada"),
}


@pytest.mark.parametrize("eraser", ERASERS)
def test_erasing_spares_other_records(database, eraser):
    memory, other = memory_of(database), memory_of(database, "bob")
    memory.observe("a", said("I live in Leeds") + episode("Find a dentist"), NOW)
    other.observe("b", said("I live in Leeds"), NOW + 5)
    with database.write() as connection:
        ERASERS[eraser](connection)
    assert memory.list(history=True) == memory.search("Leeds dentist") == []
    assert texts(other.search("Leeds")) == ["Leeds"]


@pytest.mark.parametrize("eraser", ERASERS)
def test_erased_text_leaves_the_file(tmp_path, eraser):
    database = Database(tmp_path / "store.db")
    memory_of(database).observe("a", said("I live in Zanzibar") + episode("Ferries from Zanzibar"), NOW)
    for number in range(40):
        memory_of(database, "bob").observe("b", episode(f"Task number {number}"), NOW + 5)
    # The full-text index stores each token without the prefix that it shares with the one before.
    traces = [b"zanzibar", token(owner_id("", "ada"), "zanzibar")[4:].encode()]

    def found():
        database.scrub()
        return [trace for trace in traces if any(trace in file.read_bytes().lower() for file in tmp_path.iterdir())]

    assert found() == traces
    with database.write() as connection:
        ERASERS[eraser](connection)
    assert found() == []
