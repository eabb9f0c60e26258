import json

import pytest
from typer.testing import CliRunner

from trimtab import Context
from trimtab.cli.memory import app
from trimtab.errors import InputError, NotFoundError


@pytest.fixture
def context(store):
    with Context(window=16_000, store=store) as context:
        yield context


def turns(*texts):
    return [{"role": "assistant" if at % 2 else "user", "content": text} for at, text in enumerate(texts)]


def sent(context, *texts, **owner):
    return json.dumps(context.fit(turns(*texts), **owner).messages, ensure_ascii=False)


def test_only_the_newest_value_reaches_the_same_users_next_conversation(context):
    sent(context, "I live in 杭州.", user="ada", session="1")
    sent(context, "I moved to 成都.", user="ada", session="2")
    request = sent(context, "Where do I live?", user="ada", session="3")
    assert ("成都" in request, "杭州" in request) == (True, False)
    for owner in ({"user": "bob"}, {"user": "ada", "tenant": "other"}, {}):
        assert "成都" not in sent(context, "Where do I live?", session="3", **owner)


@pytest.mark.parametrize(
    ("rule", "change", "request_"),
    [
        ("Never book me on Ryanair.", "Ryanair is fine now, forget what I said.", "Book me a flight on Ryanair."),
        ("订酒店一律不要超过500元一晚。", "酒店上限提到800了。", "帮我订酒店，一晚多少钱以内？"),
    ],
)
def test_a_rule_changed_in_another_conversation_comes_with_the_change(context, rule, change, request_):
    sent(context, rule, user="ada", session="1")
    sent(context, change, user="ada", session="2")
    request = sent(context, request_, user="ada", session="4")
    assert request.index(rule) < request.index(change)
    context.forget("2", user="ada")
    assert change not in sent(context, request_, user="ada", session="5")


@pytest.mark.parametrize(
    ("fact", "correction", "question"),
    [
        ("My budget is 800 pounds.", "Actually make that 1,200.", "What is my budget?"),
        ("我的预算是8000元。", "不对，改成6000。", "我的预算是多少？"),
    ],
)
def test_a_remembered_figure_carries_its_correction(context, fact, correction, question):
    sent(context, fact, "OK.", correction, user="ada", session="1")
    (budget,) = (record for record in context.memory("ada").list() if record.key == "budget")
    assert correction in budget.text
    assert correction in sent(context, "Plan a trip to Rome.", "OK.", question, user="ada", session="2")


def test_nothing_is_remembered_without_a_user(context):
    sent(context, "我住在杭州。", session="1")
    assert "杭州" not in sent(context, "我住在哪里？", session="2")
    assert context.memory().list() == []


def test_echoes_and_system_text_make_no_records(context):
    sent(context, "My customer ID is C-1042.", user="ada", session="1")
    messages = [{"role": "system", "content": "My name is Robo."}]
    for _ in range(20):
        messages = context.fit([*messages, *turns("What is my customer ID?")], user="ada", session="2").messages
        messages = [*messages, {"role": "assistant", "content": "My customer ID is C-1042. I live in Cloudland."}]
    facts = [record for record in context.memory("ada").list(history=True) if record.kind == "fact"]
    assert [(fact.text, fact.source) for fact in facts] == [("C-1042", "user, turn 1")]


@pytest.mark.parametrize("erased", ["fact", "conversation", "user"])
def test_forgetting_reaches_copies_and_resent_history(context, erased):
    sent(context, "I live in Zanzibar.", user="ada", session="1")
    assert "Zanzibar" in sent(context, "Where do I live?", user="ada", session="2")
    if erased == "fact":
        context.memory("ada").forget("home")
    else:
        context.forget("1" if erased == "conversation" else None, user="ada")
    assert "Zanzibar" not in sent(context, "Where do I live?", "Noted.", "Where do I live?", user="ada", session="2")
    sent(context, "I live in Zanzibar.", "Noted.", "Thanks.", user="ada", session="1")
    assert context.memory("ada").search("Zanzibar") == []


def test_a_forgotten_user_leaves_nothing_in_the_file(tmp_path):
    with Context(window=16_000, store=tmp_path / "store.db", user="ada") as context:
        sent(context, "I live in Zanzibar. Never book ferries from Zanzibar at night.", session="1")
        assert "Zanzibar" in sent(context, "Where do I live?", session="2")
        context.forget(user="ada")
    assert not any(b"zanzibar" in file.read_bytes().lower() for file in tmp_path.iterdir())


def test_shared_rules_reach_every_conversation_and_documents_only_relevant_turns(context):
    context.knowledge().add_text("# 退款\n退款在十四天内原路退回。", source="policy")
    context.memory().add("退款超过500元需要审批。")
    request = sent(context, "退款多久能到账？", session="1")
    assert ("十四天" in request, "500元" in request) == (True, True)
    request = sent(context, "写一首关于春天的诗", session="2")
    assert ("十四天" in request, "500元" in request) == (False, True)
    assert "500元" not in sent(context, "退款多久能到账？", session="1", tenant="other")


def test_the_command_adds_finds_and_forgets(store, tmp_path):
    def run(*arguments):
        return CliRunner().invoke(app, [*arguments, "--store", store], catch_exceptions=False).stdout

    for town in ("Leeds", "York\x1b[2J"):
        run("add", town, "--key", "home", "--user", "ada")
    listed = run("list", "--history", "--user", "ada")
    assert ("home = Leeds  (developer)  superseded" in listed, "\x1b" in listed) == (True, False)
    with pytest.raises(NotFoundError, match="--user"):
        run("forget", "home")
    assert json.loads(run("forget", "home", "--user", "ada", "--json")) == {"erased": 2}

    notes = tmp_path / "notes.md"
    notes.write_text("Refunds take 14 days.")
    with pytest.raises(InputError, match="Every user"):
        run("add", "--file", str(notes), "--user", "ada")
    run("add", "--file", str(notes))
    assert [chunk["text"] for chunk in json.loads(run("search", "refund", "--json"))["documents"]] == [
        notes.read_text()
    ]
    run("forget", str(notes))
    assert run("list") == "Nothing found.\n"
