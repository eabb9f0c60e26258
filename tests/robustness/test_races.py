import os
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from functools import partial

import httpx2
import pytest
from sqlalchemy import event

from tests.histories import History, text_of
from tests.robustness.stores import WINDOW, check_whole, forked, hello, turn
from tests.server.serving import in_thread
from tests.upstream import Upstream, eventually
from trimtab import Context, NotFoundError

ROUNDS = int(os.environ.get("TRIMTAB_TEST_ROUNDS", "4"))


def work(store, name):
    """A lasting session, among conversations that open alike and memories that everyone erases."""
    with (
        Context(WINDOW, store=store, user="ana", retention=10**6) as context,
        Context(WINDOW, store=store, user="ana", clock=lambda: 1.0) as long_ago,
    ):
        history = History()
        for number in range(1, ROUNDS + 1):
            fitted = turn(history, number).fit(context, session=name)
            assert fitted.report.call == number and fitted.conversation.recall(f"ORD-{7000 + number}")
            context.knowledge().add_text(f"Tariff {number} is for {name}.", source=name)
            assert context.knowledge().search(name)[0].source == name
            context.memory().search("order")
            with suppress(NotFoundError):
                context.memory().forget(context.memory().add(f"Gate {name} is shut.").id)
            alike = hello().say("Hi.").user(f"I am {name}, and I live in Town{number}.").fit(context)
            with suppress(NotFoundError):
                alike.conversation.forget(copies=True)
            hello().say("Hi.").user(f"My name is {name}{number}.").fit(long_ago)
            hello().fit(context, user="passing")
            context.cleanup()
            context.forget(user="passing")


def test_threads_and_processes_write_search_and_erase_in_one_new_store(store):
    hello().fit(Context(WINDOW))
    names = [f"worker{letter}" for letter in "abcdefghijkl"]
    with ExitStack() as children:
        for name in names[:4]:
            children.enter_context(forked(partial(work, store, name)))
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(partial(work, store), names[4:]))
    assert check_whole(store) == dict.fromkeys(names, ROUNDS)


def test_an_erasure_leaves_the_shared_bodies_of_a_conversation_that_is_being_added(store):
    with Context(WINDOW, store=store, clock=lambda: 1.0) as long_ago:
        hello().say("Hi.").user("I am the first.").fit(long_ago)
    eraser, erasing = Context(WINDOW, store=store, retention=10**6), []
    with eraser, Context(WINDOW, store=store) as writer, ThreadPoolExecutor(1) as pool:

        def erase_before_the_commit(_):
            erasing.append(pool.submit(eraser.cleanup))
            wait(erasing, 0.3)

        event.listen(writer.log.database._engine, "commit", erase_before_the_commit, once=True)
        second = hello().say("Hi.").user("I am the second.").fit(writer).conversation
        assert erasing[0].result() == 1
    assert check_whole(store) == {second.id: 1}


def test_a_late_reply_does_not_reach_a_session_that_was_erased_and_begun_again(store):
    with Context(WINDOW, store=store, session="s") as context:
        erased = History().user("What is my diagnosis?").fit(context)
        context.forget("s")
        fresh = hello().fit(context)
        erased.record({"choices": [{"message": {"content": "It is gout."}}]})
        assert context.log.outcomes(fresh.conversation.id, [1]) == {}


def test_a_summariser_that_hangs_holds_up_neither_the_call_nor_an_erasure(store):
    asked, released = threading.Event(), threading.Event()

    def hang(prompt):
        asked.set()
        released.wait()

    policy, history = {"summaries": {"deadline": 0.5}}, History().chatter(30).user("Go on.")
    with Context(WINDOW, store=store, summarizer=hang, policy=policy) as context, ThreadPoolExecutor(1) as pool:
        hello().fit(context, session="s")
        try:
            call = pool.submit(history.fit, context, session="s")
            assert asked.wait(10) and context.forget("s") == 1
            fitted = call.result(10)
        finally:
            released.set()
    assert "deadline" in fitted.report.warnings[0] and "Go on." in text_of(fitted.messages)
    assert check_whole(store) == {"s": 1}


def test_an_upstream_that_hangs_holds_only_its_own_call_which_is_logged():
    body, never = hello().body(model="m"), threading.Event()
    with Upstream() as upstream, in_thread(f"{upstream.url}/v1") as server:
        closed = upstream.stream_next(never)
        with pytest.raises(httpx2.ReadTimeout):
            server.http.post("/v1/chat/completions", json=body, headers={"x-trimtab-session": "s"}, timeout=1)
        eventually(closed.is_set)
        assert server.http.post("/v1/chat/completions", json=body, headers={"x-trimtab-session": "s"}).is_success
        assert [row.calls for row in server.context.log.conversations()] == [2]
