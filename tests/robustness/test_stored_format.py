import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import inspect

from tests.fixtures.make_store import OWNER, START, WINDOW, read_calls, read_rest
from tests.histories import WIRES, History, text_of, tool
from tests.robustness.stores import check_whole
from trimtab import Context
from trimtab.debug import Debugger
from trimtab.engine.logged_call import LoggedCall
from trimtab.evaluation import replay_store
from trimtab.store import search_schema

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture(params=sorted(path.stem for path in FIXTURES.glob("store-*.db")))
def old(request, tmp_path):
    """A context on a copy of a store that each released format's own code wrote, and what that code read from it."""
    saved = FIXTURES / f"{request.param}.db"
    with Context(WINDOW, store=shutil.copy(saved, tmp_path), clock=lambda: START + 600, **OWNER) as context:
        yield context, json.loads(saved.with_suffix(".json").read_text(encoding="utf-8"))


def test_a_store_of_each_format_reads_back_as_it_was_written(old):
    context, expected = old
    assert json.loads(json.dumps(read_calls(context))) == expected["calls"]
    rest, stored = read_rest(context), {record["id"] for record in expected["rest"]["memory"]}
    # Reading the old conversations again may find more in them.
    rest["memory"] = [record for record in rest["memory"] if record["id"] in stored]
    assert rest == expected["rest"]
    assert len(replay_store(context.log).cases) == len(expected["calls"])


@pytest.mark.parametrize("wire", WIRES)
def test_a_stored_conversation_goes_on_without_a_compaction(old, wire):
    context, _ = old
    row = context.log.conversation(context.conversation(wire).id)
    last, history = LoggedCall(context.log, row, row.calls), History(wire, tools=[tool(wire, "lookup")])
    history.messages += last.history()
    fitted = history.say("York.").user("Thanks.").fit(context, session=wire)
    before = last.wire.messages_of(last.request())
    assert fitted.messages[: len(before)] == before and not fitted.report.compacted
    assert context.log.calls(row.id)[fitted.report.call].parent == row.calls
    assert "ZX-4471 is broken" in text_of([found.text for found in fitted.conversation.recall("seal ZX-4471")])


def test_a_stored_conversation_without_a_session_is_still_known_by_its_history(old):
    context, _ = old
    (fork,) = (row for row in context.log.conversations() if row.forked_at)
    history = History()
    history.messages += LoggedCall(context.log, fork, fork.calls).history()
    assert history.say("Booked.").user("Thanks.").fit(context).conversation.id == fork.id
    assert context.forget(user="ana") == 5 and check_whole(context.log.database.name) == {}


def test_migrations_make_the_same_tables_as_they_always_did(old, tmp_path):
    def definitions(path):
        with closing(sqlite3.connect(path)) as connection:
            return set(connection.execute("SELECT name, sql FROM sqlite_master"))

    Context(store=tmp_path / "new.db").close()
    assert definitions(tmp_path / "new.db") == definitions(old[0].log.database.name)


def test_the_table_definitions_describe_what_the_migrations_make(store):
    with Context(store=store) as context, context.log.database.read() as connection:
        actual, dialect = inspect(connection), connection.dialect
        for name, table in search_schema.metadata.tables.items():
            made = [(c["name"], c["type"].compile(dialect), c["nullable"]) for c in actual.get_columns(name)]
            assert made == [(c.name, c.type.compile(dialect), c.nullable) for c in table.columns]
            assert actual.get_pk_constraint(name)["constrained_columns"] == table.primary_key.columns.keys()
            indexes = {i["name"]: i["column_names"] for i in actual.get_indexes(name) if all(i["column_names"])}
            assert indexes == {index.name: index.columns.keys() for index in table.indexes}


def test_the_summarisers_tokens_are_logged_and_billed():
    asked = []

    def summarise(prompt):
        asked.extend([prompt, "Cargo arrived at the harbour."])
        return asked[-1]

    def count(text):
        return len(text) // 4

    settings = {"summarizer": summarise, "tokenizer": count, "policy": {"summaries": {"min_interval": 0}}}
    with Context(WINDOW, session="s", **settings) as context:
        history = History().chatter(30).user("Go on.")
        first = history.fit(context)
        assert first.report.summarizer_tokens == sum(map(count, asked)) > 0
        assert history.say("OK.").chatter(5).user("Go on.").fit(context).report.summarizer_tokens == 0
        assert first.conversation.compact().report.summarizer_tokens > 0
        history.say("OK.").user("Go on.").fit(context)
        assert sum(call.summarizer_tokens for call in replay_store(context.log).calls) == sum(map(count, asked))


@pytest.mark.parametrize("archived", [0, 30])
def test_an_observed_call_is_logged_with_its_cache_markers_where_they_were(archived):
    def marked(text):
        return [{"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}]

    history = History("anthropic").chatter(1).user(marked("First.")).say("OK.").chatter(archived).user("Go on.")
    with Context(WINDOW, session="s") as context:
        history.fit(context, observe=True)
        history.messages[2] = {"role": "user", "content": [{"type": "text", "text": "First."}]}
        for _ in range(2):
            history.say("OK.").chatter(30).user(marked("Last.")).fit(context, observe=True)
            assert Debugger(context).call().request() == history.body()
