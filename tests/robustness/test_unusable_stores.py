import asyncio
import os
import sqlite3
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from sqlalchemy import event, insert, update

from tests.histories import History
from tests.robustness.stores import WINDOW, check_whole, forked, hello, turn
from trimtab import ConfigError, Context, StoreError
from trimtab.store import engines, schema
from trimtab.store.migrations import FORMAT_VERSION


@contextmanager
def locked(store):
    with Context(store=store) as other, other.log.database.write() as connection:
        connection.execute(update(schema.conversations).values(updated=0))
        yield


def test_a_lock_that_is_held_too_long_is_an_error_and_a_short_one_a_wait(store, monkeypatch):
    monkeypatch.setattr(engines, "LOCK_WAIT_SECONDS", 1)
    history = History()
    with Context(WINDOW, store=store, session="s") as context, ThreadPoolExecutor(1) as pool:
        turn(history, 1).fit(context)
        with locked(store), pytest.raises(StoreError, match="lock"):
            pool.submit(turn(history, 2).fit, context).result(10)
        with locked(store):
            waiting = pool.submit(history.fit, context)
            with pytest.raises(TimeoutError):
                waiting.result(0.1)
        assert waiting.result().report.call == 2
    assert check_whole(store) == {"s": 2}


def test_threads_behind_a_locked_file_do_not_each_wait_their_turn(tmp_path, monkeypatch):
    monkeypatch.setattr(engines, "LOCK_WAIT_SECONDS", 0.5)
    store, timeouts, ready = tmp_path / "store.db", [], threading.Barrier(8)
    with Context(WINDOW, store=store) as context, ThreadPoolExecutor(8) as pool:
        hello().fit(context)
        event.listen(context.log.database._engine, "handle_error", timeouts.append)

        def call(number):
            ready.wait()
            with pytest.raises(StoreError, match="locked"):
                hello().fit(context, session=f"s{number}")

        with locked(store):
            list(pool.map(call, range(8)))
    assert 0 < len(timeouts) < 4


def test_erasing_while_another_program_reads_the_file_warns_and_succeeds(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr("trimtab.store.database._SCRUB_ATTEMPTS", 2)
    store = tmp_path / "store.db"
    with Context(WINDOW, store=store) as context, closing(sqlite3.connect(store)) as backup:
        History().user("The code word is zugzwang.").fit(context, session="s")
        backup.execute("BEGIN").execute("SELECT * FROM trimtab_calls").fetchall()
        assert context.forget("s") == 1 and "hold the erased text" in caplog.text
    assert not any(b"zugzwang" in file.read_bytes() for file in tmp_path.iterdir())


def test_a_store_of_a_newer_format_is_refused_and_left_alone(store):
    with Context(WINDOW, store=store) as context:
        hello().fit(context, session="s")
        with context.log.database.write() as connection:
            connection.execute(insert(schema.migrations).values(version=FORMAT_VERSION + 1))
        with pytest.raises(StoreError, match=rf"format {FORMAT_VERSION + 1}.*Upgrade"):
            Context(WINDOW, store=store)
        assert len(context.log.conversations()) == 1


def test_a_read_only_store_is_named_as_such():
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, "store.db")
        with Context(WINDOW, store=store) as context:
            hello().fit(context, session="s")
        before = store.read_bytes()
        store.chmod(0o444)

        def use():
            if os.getuid() == 0:  # Permissions do not bind root.
                os.setuid(65534)
            with pytest.raises(StoreError, match=r"store\.db.*readonly"):
                hello().fit(Context(WINDOW, store=store), session="s")

        for mode in (0o555, 0o777):
            Path(folder).chmod(mode)
            with forked(use):
                pass
        assert store.read_bytes() == before


@pytest.mark.parametrize("damage", ["cut short", "overwritten", "a record"])
def test_a_damaged_file_is_a_store_error(tmp_path, damage):
    store, history = tmp_path / "store.db", History().chatter(30).user("Go on.")
    with Context(WINDOW, store=store) as context:
        history.fit(context, session="s")
    data = store.read_bytes()
    damaged = {
        "cut short": data[: len(data) // 2],
        "overwritten": data[:8192] + b"\xff" * (len(data) - 8192),
        "a record": data.replace(b'{"wire":', b"\0" * 8),
    }
    store.write_bytes(damaged[damage])
    with pytest.raises(StoreError, match=r"store\.db.*(malformed|damaged)"):
        history.fit(Context(WINDOW, store=store), session="s")


@pytest.mark.parametrize("location", ["", ".", 5, "sqlite:///a.db", "postgresql://me:hunter2/db"])
def test_what_cannot_be_a_store_is_a_config_error(location):
    with pytest.raises(ConfigError, match="store") as failure:
        Context(WINDOW, store=location)
    assert "hunter2" not in str(failure.value)


def test_everything_that_a_closed_context_gave_out_says_that_it_is_closed(store):
    with Context(WINDOW, store=store, session="s", user="ana") as context:
        fitted, memory, knowledge = hello().fit(context), context.memory(), context.knowledge()
    context.close()
    for use in (
        lambda: hello().fit(context),
        lambda: asyncio.run(context.afit(hello().messages)),
        lambda: fitted.record({"usage": {"prompt_tokens": 30}}),
        lambda: fitted.conversation.pin("Be brief."),
        lambda: fitted.conversation.recall("hello"),
        lambda: context.forget("s"),
        memory.list,
        knowledge.list,
    ):
        with pytest.raises(StoreError, match="closed"):
            use()
    assert check_whole(store) == {"s": 1}


def test_a_memory_outlives_a_context_that_was_merely_dropped():
    memory = Context().memory("ana")
    memory.add("Quote in euros.")
    assert [record.text for record in memory.list()] == ["Quote in euros."]
