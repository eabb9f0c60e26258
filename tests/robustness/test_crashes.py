import asyncio
import itertools
import os
import random
import resource
import signal
import socket
import subprocess
import tempfile
import threading
import time
from functools import partial
from pathlib import Path

import pytest

from tests.histories import History
from tests.robustness.stores import WINDOW, check_whole, forked, hello, turn
from trimtab import Context, StoreError
from trimtab.engine.logged_call import LoggedCall
from trimtab.store import engines

KILLS = int(os.environ.get("TRIMTAB_TEST_KILLS", "12"))


def test_a_process_killed_while_it_writes_loses_nothing_that_it_acknowledged(store):
    rng, acknowledged = random.Random(1), {}

    def write(session, pipe):
        os.write(pipe, b"?")
        with Context(WINDOW, store=store, session=session, user="ana") as context:
            history = History()
            for number in itertools.count(1):
                fitted = turn(history, number).fit(context)
                fitted.record({"usage": {"prompt_tokens": fitted.tokens, "completion_tokens": number}})
                fitted.conversation.pin(f"Pin {number}.")
                context.knowledge().add_text(f"Tariff {number} applies.", source=session)
                os.write(pipe, b".")
                hello().fit(context, session="passing").conversation.forget()

    hello().fit(Context(WINDOW))
    for attempt in range(KILLS):
        session, (reading, writing) = f"s{attempt}", os.pipe()
        with forked(partial(write, session, writing), -signal.SIGKILL) as pid, os.fdopen(reading, "rb", 0) as marks:
            os.close(writing)
            # The first few die while the tables are being made.
            seen = marks.read(1) + (marks.read(1) if attempt > 2 else b"")
            time.sleep(rng.uniform(0, 0.12 if attempt > 2 else 0.015))
            os.kill(pid, signal.SIGKILL)
            acknowledged[session] = (seen + marks.readall()).count(b".")

    stored = check_whole(store)
    with Context(WINDOW, store=store, user="ana") as context:
        versions = {source.source: int(source.version) for source in context.knowledge().list()}
        for session, count in acknowledged.items():
            conversation, history = context.conversation(session), History()
            assert count <= stored.get(session, 0) <= count + 1 and versions.get(session, 0) >= count
            assert len(conversation.pins) >= count
            assert len(context.log.outcomes(conversation.id, range(1, count + 1))) == count
            for number in range(1, count + 1):
                logged = LoggedCall(context.log, context.log.conversation(conversation.id), number)
                assert logged.history() == turn(history, number).messages
            assert turn(history, count + 1).fit(context, session=session).report.call == stored.get(session, 0) + 1


@pytest.mark.parametrize("room", [150_000, 400_000, 900_000])
def test_a_full_disk_refuses_the_call_and_the_conversation_goes_on_once_there_is_room(tmp_path, room):
    store = tmp_path / "store.db"

    def fill():
        with Context(WINDOW, store=store, session="s", user="ana") as context:
            history, limits = History(), resource.getrlimit(resource.RLIMIT_FSIZE)
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
            with pytest.raises(StoreError, match=r"store\.db.*full"):
                for number in range(1, 200):
                    turn(history, number).fit(context)
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
            assert history.fit(context).report.call == number
            assert check_whole(store) == {"s": number}

    with forked(fill):
        pass


def test_a_store_in_memory_full_of_what_must_stay_says_so_and_erasing_makes_room(monkeypatch):
    monkeypatch.setattr(engines, "MEMORY_BOUND_BYTES", 1 << 20)
    with Context(WINDOW, user="ana") as context:
        with pytest.raises(StoreError, match="limit of 1 MiB; pass store="):
            for number in range(100):
                history = turn(History(), number).work(1, seed=number, lines=900)
                context.knowledge().add_text(str(history.messages), source=f"d{number}")
        assert len(context.knowledge().list()) == number > 1
        context.knowledge().remove("d0")
        context.knowledge().remove("d1")
        assert history.fit(context, session=f"s{number}").report.call == 1


def test_a_forked_child_writes_safely_after_its_parent_has_closed_the_store(store):
    context, history = Context(WINDOW, store=store, session="s"), turn(History(), 1)
    asyncio.run(context.afit(history.messages))
    (began, begin), (closed, close) = os.pipe(), os.pipe()

    def child():
        try:
            asyncio.run(asyncio.wait_for(context.afit(turn(history, 2).messages), 10))
        finally:
            os.write(begin, b".")
        os.read(closed, 1)
        turn(history, 3).fit(context)

    with forked(child):
        os.read(began, 1)
        hello().fit(context, session="parent")
        context.close()
        os.write(close, b".")
    assert check_whole(store) == {"s": 3, "parent": 1}


def test_forking_while_other_threads_are_in_calls_leaves_both_sides_working(store):
    with Context(WINDOW, store=store) as context:
        stop, made = threading.Event(), []

        def keep_calling():
            while not stop.is_set():
                made.append(hello().fit(context, session=f"parent{len(made)}"))

        hello().fit(context, session="first")
        (thread := threading.Thread(target=keep_calling)).start()
        try:
            for _ in range(6):
                with forked(lambda: hello().fit(context, session="child")):
                    time.sleep(0.005)
        finally:
            stop.set()
            thread.join()
        stored = check_whole(store)
        assert stored["child"] == 6 and len(stored) == len(made) + 2


def test_a_postgres_restart_fails_only_the_calls_made_while_it_is_down(postgres_store):
    """It runs a server of its own; the fixture only skips it where PostgreSQL is not wanted."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)

        def server(action, *arguments):
            script = Path(__file__).parents[2] / ".ci/postgres"
            subprocess.run([script, action, f"{folder}/data", *map(str, arguments)], check=True)

        store, history = f"postgresql://postgres:hunter2@127.0.0.1:{port}/postgres", History()
        server("start", port)
        try:
            with Context(WINDOW, store=store, session="s") as context:
                turn(history, 1).fit(context)
                server("restart")
                assert not turn(history, 2).fit(context).report.compacted
                server("stop")
                try:
                    with pytest.raises(StoreError, match=r"PostgreSQL.*refused") as failure:
                        turn(history, 3).fit(context)
                finally:
                    server("start", port)
                assert "hunter2" not in str(failure.value)
                assert history.fit(context).report.call == 3
            assert check_whole(store) == {"s": 3}
        finally:
            server("stop")
