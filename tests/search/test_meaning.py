import sqlite3
import threading
import time
from contextlib import closing

import pytest

from trimtab import Context
from trimtab.engine import vectors
from trimtab.store.eviction import drop_least_recent

FACT = "My daughter was bitten by our neighbour's poodle last spring, and she needed four stitches at the clinic."
QUESTION = "Which dog attacked my child?"


def chat(turns=30):
    messages = []
    for number in range(turns):
        messages.append(
            {"role": "user", "content": f"What does ledger line {number} say about the quarter's accounts?"}
        )
        messages.append({"role": "assistant", "content": f"Line {number} books a payment to a supplier. " * 8})
    messages[turns // 3 * 2 + 1]["content"] = FACT
    return messages


def asking(text):
    return [*chat(), {"role": "user", "content": text}]


class Topics:
    """An embedder that knows one subject, and notes what it is given."""

    def __init__(self):
        self.seen, self.on_caller = [], []

    def __call__(self, texts):
        self.seen += texts
        self.on_caller += texts if threading.current_thread() is threading.main_thread() else []
        about = [float("poodle" in text or "dog" in text) for text in texts]
        return [[1.0, dogs, 1 - dogs] for dogs in about]


def stored(path):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute("SELECT count(*) FROM trimtab_vectors").fetchone()[0]


def until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_question_in_other_words_recalls_its_answer(hub_model):
    def recalled(question, embedder):
        with Context(2000, session="s", embedder=embedder) as context:
            fitted = context.fit(asking(question))
            return fitted.messages[-1]["content"], fitted.conversation.recall("animal injury", 2)

    assert "poodle" not in recalled(QUESTION, None)[0]
    shown, hits = recalled(QUESTION, hub_model)
    assert FACT in shown and [hit.text for hit in hits] == [QUESTION, FACT]
    assert recalled("How tall is the Eiffel Tower?", hub_model)[0] == "How tall is the Eiffel Tower?"


def test_a_tool_is_matched_by_meaning(hub_model):
    described = {f"report_{number}": f"Print ledger report {number}." for number in range(40)}
    described["forecast"] = "Weather for a city."
    tools = [{"type": "function", "function": {"name": name, "description": text}} for name, text in described.items()]
    for embedder in (None, hub_model):
        with Context(8000, policy={"tools_on_demand": True}, embedder=embedder) as context:
            fitted = context.fit([{"role": "user", "content": "Will I need an umbrella?"}], tools)
        assert (tools[-1] in fitted.tools) == bool(embedder)


def test_vectors_are_made_off_the_call_and_another_process_reads_them(store):
    first, second = Topics(), Topics()
    with Context(2000, session="s", store=store, embedder=first) as context:
        context.fit(chat()[:23], window=100_000)
        until(lambda: FACT in first.seen)
        assert not first.on_caller
        request = context.fit(asking(QUESTION)).request
    with Context(2000, session="s", store=store, embedder=second) as context:
        assert context.fit(asking(QUESTION)).request == request
        assert FACT in [hit.text for hit in context.conversation().recall("dogs", 2)]
    assert FACT in request["messages"][-1]["content"] and FACT not in second.seen


@pytest.mark.parametrize("how", ["session", "user", "retention"])
def test_erasure_reaches_vectors(tmp_path, how):
    path, now = tmp_path / "s.db", [0.0]
    with Context(2000, store=path, embedder=Topics(), retention=100, clock=lambda: now[0]) as context:
        context.fit(chat(2)[:-1], session="s", user="ann")
        until(lambda: stored(path))
        now[0] = 1000.0
        assert (
            context.cleanup() if how == "retention" else context.forget("s" if how == "session" else None, user="ann")
        )
    assert stored(path) == 0


def test_vectors_leave_with_a_conversation_that_is_dropped_for_room(tmp_path):
    with Context(2000, session="s", store=tmp_path / "s.db", embedder=Topics()) as context:
        context.fit(chat(2)[:-1])
        until(lambda: stored(tmp_path / "s.db"))
        with context.log.database.write() as connection:
            drop_least_recent(connection, lambda: False)
    assert stored(tmp_path / "s.db") == 0


def test_a_vector_that_is_finished_after_forget_is_not_stored(tmp_path):
    started, forgotten = threading.Event(), threading.Event()

    def slow(texts):
        started.set()
        forgotten.wait(20)
        return Topics()(texts)

    with Context(2000, session="s", store=tmp_path / "s.db", embedder=slow) as context:
        context.fit(chat(2)[:-1])
        assert started.wait(20)
        context.forget("s")
        forgotten.set()
    assert stored(tmp_path / "s.db") == 0


def test_the_embedder_gets_redacted_text():
    embedder = Topics()
    with Context(2000, session="s", embedder=embedder, redact=lambda text: text.replace("daughter", "[x]")) as context:
        context.fit(asking(QUESTION)).conversation.recall("my daughter")
    assert "my [x]" in embedder.seen and "daughter" not in str(embedder.seen)


def test_words_serve_when_vectors_are_late_or_fail(monkeypatch):
    with Context(2000, embedder=lambda texts: 1 / 0) as context:
        fitted = context.fit(asking("Who was bitten by a poodle?"))
    assert FACT in str(fitted.messages) and "by words alone" in str(fitted.report.warnings)
    monkeypatch.setattr(vectors, "WAIT_SECONDS", 0)
    with Context(2000, embedder=Topics()) as context:
        fitted = context.fit(asking("Who was bitten by a poodle?"))
    assert FACT in str(fitted.messages) and "no vector yet" in str(fitted.report.warnings)
