"""What the tests of failure share: a child process, a conversation to write, and a check of a whole store."""

import os
import signal
import traceback
from contextlib import contextmanager

from sqlalchemy import select

from tests.histories import History
from trimtab import Context
from trimtab.engine.logged_call import LoggedCall
from trimtab.store import schema, search_schema

WINDOW = 2000


@contextmanager
def forked(work, expected=0):
    """Runs `work` in a child, and gives its id. Leaving waits for it, and checks its exit code."""
    if not (pid := os.fork()):
        code = 1
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(60)
            work()
            code = 0
        except BaseException:
            os.write(2, traceback.format_exc().encode())
        finally:
            os._exit(code)
    try:
        yield pid
    finally:
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert code == expected


def turn(history, number):
    """The next turn of a conversation that compacts every few calls, and states a fact each time."""
    if history.messages:
        history.work(1, lines=25).say("Done.")
    return history.user(f"My order number is ORD-{7000 + number}. Where is it?")


def hello():
    return History().user("Hello.")


def check_whole(store):
    """Every call can be read back, and no row is without its owner. Returns the calls of each conversation."""
    with Context(WINDOW, store=store) as context:
        rows = context.log.conversations()
        for row in rows:
            calls = context.log.calls(row.id)
            assert list(calls) == list(range(1, row.calls + 1))
            for number in calls:
                call = LoggedCall(context.log, row, number, calls)
                assert call.history() and call.request()
        with context.log.database.read() as connection:

            def held(column, *conditions):
                return set(connection.scalars(select(column).where(*conditions)))

            assert held(schema.bodies.c.family) == {row.family for row in rows if row.calls}
            assert held(schema.calls.c.conversation) | held(schema.events.c.conversation) <= {row.id for row in rows}
            memories = search_schema.memories.c
            assert held(memories.row, memories.state == "current") == held(search_schema.memory_tokens.c.entry)
            assert held(search_schema.chunks.c.row) == held(search_schema.chunk_tokens.c.entry)
            if context.log.database.is_sqlite:
                assert connection.exec_driver_sql("PRAGMA integrity_check").scalar() == "ok"
    return {row.owner.session or row.id: row.calls for row in rows}
