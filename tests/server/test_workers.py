"""Real `trimtab serve` processes on one PostgreSQL."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx2
import pytest

from tests.server.serving import as_command
from tests.upstream import chat_reply, eventually, history, sse
from trimtab import Context

# Notes give the minute at which a message arrived, so the runs that are compared must share a clock.
FIXED_CLOCK = "import trimtab; trimtab.Context.__init__.__kwdefaults__['clock'] = lambda: 1_800_000_000.0"
TURNS, KILLED_AT = 24, 15


@pytest.fixture
def workers(upstream, postgres_store):
    arguments = ("--upstream", upstream.url, "--window", 1500, "--model", "m", "--store", postgres_store)
    with ExitStack() as running:
        yield [running.enter_context(as_command(*arguments, code=FIXED_CLOCK)) for _ in range(2)]


def take_turn(http, worker, turn):
    """One turn of each kind of conversation: proxied with a session and without, and kept by the server."""
    for topic, headers in (("parcel", {"x-trimtab-session": "named"}), ("letter", {})):
        body = {"model": "m", "messages": history(turn, topic)}
        http.post(f"{worker.url}/v1/chat/completions", json=body, headers=headers).raise_for_status()
    http.post(f"{worker.url}/chat/kept", json={"user_message": said(turn)}).raise_for_status()


def said(turn):
    return history(turn, "crate")[-2 if turn else 0]["content"]


def test_two_workers_send_what_one_does_though_one_is_killed(upstream, workers, postgres_store):
    upstream.scale, (first, second) = 1.2, workers
    with (
        httpx2.Client(timeout=60, trust_env=False, headers={"x-api-key": "k"}) as http,
        ThreadPoolExecutor() as pool,
    ):
        for turn in range(TURNS):
            take_turn(http, second, turn)
        alone = [call.body for call in upstream.calls]
        assert sum("<trimtab-" in str(body) for body in alone) > TURNS

        # Two workers answer one session at once: only the turn that is kept is acknowledged.
        resume = threading.Event()
        upstream.stream_next(resume, *map(sse, chat_reply("Late.", 9)[1]))
        late = pool.submit(http.post, f"{first.url}/chat/race", json={"user_message": "A"})
        eventually(lambda: not upstream.script)
        assert http.post(f"{second.url}/chat/race", json={"user_message": "B"}).status_code == 200
        resume.set()
        assert late.result().status_code == 409

        upstream.calls.clear()
        with Context(store=postgres_store) as context:
            for row in context.log.conversations():
                context.conversation_by_id(row.id).forget()
        for turn in range(TURNS):
            if turn == KILLED_AT:
                upstream.stream_next(threading.Event())
                doomed = pool.submit(http.post, f"{first.url}/chat/kept", json={"user_message": said(turn)})
                eventually(lambda: not upstream.script)
                first.kill()
                assert isinstance(doomed.exception(), httpx2.TransportError)
                upstream.calls.pop()
            take_turn(http, first if turn < KILLED_AT and turn % 2 == 0 else second, turn)
        assert [call.body for call in upstream.calls] == alone
        kept = http.get(f"{second.url}/chat/kept").json()["messages"]
    assert [message["content"] for message in kept] == [
        text for turn in range(TURNS) for text in (said(turn), "Noted.")
    ]
