import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from sqlalchemy import func, select

from tests.engine.promises import HANDLE, bare, logged
from tests.histories import WIRES, History, text_of
from trimtab import AmbiguousConversationError, Context, NotFoundError, StoreError
from trimtab.store.schema import bodies, calls

each_session = pytest.mark.parametrize("session", ["s", None])


def python(script, *arguments):
    command = [sys.executable, "-c", script, *arguments]
    return subprocess.Popen(command, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE)


def stored_bytes(context):
    with context.log.database.read() as connection:
        columns = (bodies.c.json, calls.c.manifest, calls.c.added)
        return sum(connection.scalar(select(func.sum(func.length(column)))) or 0 for column in columns)


@each_session
def test_each_request_extends_the_last_across_a_restart(store, session):
    history, previous, compactions = History().user("Audit the yard."), None, 0
    for _ in range(2):
        with Context(window=6000, store=store, session=session) as context:
            for step in range(25):
                fitted = history.work(1, lines=8).fit(context)
                if fitted.report.compacted:
                    compactions += 1
                    assert step, "a restart is no reason to compact"
                elif previous:
                    assert fitted.messages[: len(previous.messages)] == previous.messages
                    assert fitted.report.reused_tokens == previous.tokens
                previous = fitted
    assert 0 < compactions <= 4


def test_a_moving_cache_marker_changes_nothing_else():
    history, context, previous = History("anthropic").chatter(60), Context(window=4000), []
    for turn in range(6):
        text = f"Which pallet went to the {turn} harbour?"
        marked = {"role": "user", "content": [{"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}]}
        fitted = context.fit_request(history.body([*history.messages, marked]), wire="anthropic")
        assert json.dumps(fitted.request).count("cache_control") == 1
        assert bare(fitted.messages)[: len(previous)] == previous
        previous = bare(fitted.messages)
        history.user(text).say("That one.")


@each_session
def test_a_resent_history_is_stored_once_and_an_edit_abandons_its_branch(store, session):
    history = History()
    for turn in range(10):
        history.chatter(3).user(f"Never use quay Q-{turn}77.").say("OK.").user("继续").say("好的。")
    with Context(window=3000, store=store, session=session) as context:
        assert "Q-577" in text_of(history.fit(context).messages)
    with Context(window=3000, store=store, session=session) as context:
        fitted = history.user("继续").fit(context)
        assert fitted.report.call == 2 and logged(context, fitted).history() == history.messages
        history.messages[20:] = [{"role": "user", "content": "Start over."}]
        fitted = history.say("OK.").chatter(40).user("Which quay is barred?").fit(context)
        assert "Q-177" in text_of(fitted.messages) and "Q-577" not in text_of(fitted.messages)
        assert not any("Q-577" in hit.text for hit in fitted.conversation.recall("Q-577"))


@pytest.mark.parametrize("wire", WIRES)
@each_session
def test_output_that_is_fed_back_carries_on_from_the_log(wire, session, tmp_path):
    history, messages = History(wire, system="").user("Never use quay Q-977.").say("OK."), []
    plain = Context(2500, session=session, clock=lambda: 0)
    for turn in range(8):
        start = len(history.messages) if turn else 0
        expected = history.chatter(6).user("Go on.").work(1).fit(plain)
        with Context(2500, store=tmp_path / "db", session=session, clock=lambda: 0) as context:
            fitted = context.fit(messages + history.messages[start:], wire=wire)
            messages = fitted.messages
            assert messages == expected.messages
            assert logged(context, fitted).history() == history.messages
            if turn % 3 == 2:
                assert fitted.conversation.compact().messages == expected.conversation.compact().messages


@pytest.mark.parametrize("sessions", [("a", "b"), (None, None)])
def test_two_conversations_that_open_alike_share_nothing(store, sessions):
    histories = {secret: History().user("Hello, I need help.") for secret in ("KEY-ALPHA-1", "KEY-BRAVO-2")}
    with Context(window=2000, store=store) as context:
        for history, session in zip(histories.values(), sessions, strict=True):
            history.fit(context, session=session)
        for turn in range(4):
            latest = []
            for (secret, history), session in zip(histories.items(), sessions, strict=True):
                history.say("Of course.").user(f"Always sign with {secret}.").say("OK.").chatter(10).user("Which key?")
                latest.append(history.fit(context, session=session))
                if not turn:
                    latest[-1].conversation.pin(f"Pinned {secret}")
        for fitted, own, other in zip(latest, histories, reversed(histories), strict=True):
            text, conversation = text_of(fitted.messages), fitted.conversation
            reachable = [text, *map(conversation.original, HANDLE.findall(text)), *map(str, conversation.recall(other))]
            assert f"Pinned {own}" in text and other not in text_of(reachable)


def test_nothing_private_attaches_to_an_opening_without_a_session():
    conversation = History().user("Hello.").fit(Context(window=2000)).conversation
    for action in (lambda: conversation.pin("My card ends in 4242."), conversation.forget):
        with pytest.raises(AmbiguousConversationError, match="session="):
            action()


def test_conversations_that_are_still_alike_after_their_opening_cannot_be_pinned(store):
    workers, alike = [Context(window=2000, store=store) for _ in range(2)], History().user("Hi.")
    for _ in range(2):
        first, _ = map(alike.fit, workers)
        alike.say("Hello.").user("A refund.")
    with pytest.raises(AmbiguousConversationError):
        first.conversation.pin("My card ends in 4242.")


def test_a_hook_may_pin_during_the_call_that_it_watches():
    context = Context(2000, session="s", before_compaction=lambda report: context.conversation().pin("Mind the gap."))
    assert "Mind the gap." in text_of(History().chatter(30).user("Go on.").fit(context).messages)


def test_one_session_name_is_a_different_conversation_for_each_user_and_tenant():
    context, history = Context(window=2000, session="s"), History().user("Hello.")
    context.conversation(user="ann").pin("Ann's pin")
    assert "Ann's pin" in text_of(history.fit(context, user="ann").messages)
    for owner in ({"user": "bo"}, {"user": "ann", "tenant": "other"}, {}):
        assert history.fit(context, **owner).request == history.body()


_WRITER = """
import sys
from tests.engine.test_log import write
write(sys.argv[1], sys.argv[2])
"""


def write(store, name):
    with Context(window=1500, store=store, retention=3600) as context:
        history = History()
        for turn in range(6):
            fitted = history.chatter(2).user(f"Turn {turn} of {name}.").fit(context, session=name)
            assert fitted.conversation.recall(name)
            context.conversation("shared").pin(f"{name} {turn}")
            context.cleanup()
            history.say("OK.")


def test_threads_and_processes_share_a_new_store_without_losing_a_write(store):
    children = [python(_WRITER, store, f"process{n}") for n in range(4)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, [store] * 8, [f"thread{n}" for n in range(8)]))
    assert [child.communicate() and child.returncode for child in children] == [0] * 4
    with Context(store=store) as context:
        assert sorted(row.calls for row in context.log.conversations()) == [0] + [6] * 12
        assert len(context.conversation("shared").pins) == 72


@each_session
def test_racing_calls_on_one_conversation_each_get_their_own_branch(store, session):
    opening = History().chatter(20).user("Go on.")
    with Context(window=2000, store=store, session=session) as context:
        opening.fit(context)

        def branch(n):
            history = History()
            history.messages += opening.messages
            for turn in range(3):
                fitted = history.say(f"Branch-{n}-{turn}").user("Go on.").fit(context)
                assert text_of(fitted.messages).count("Branch-") == text_of(fitted.messages).count(f"Branch-{n}-") > 0
                assert logged(context, fitted).history() == history.messages
                assert logged(context, fitted).request() == fitted.request

        with ThreadPoolExecutor(6) as pool:
            list(pool.map(branch, range(6)))


def test_no_transaction_stays_open_while_the_summariser_runs(store):
    def summarise(prompt):
        with Context(window=2000, store=store) as other:
            History().user("Hello.").fit(other, session="other")
        return "Cargo arrived at the harbour."

    with Context(window=2000, store=store, summarizer=summarise) as context:
        assert "Cargo arrived at the harbour." in text_of(History().chatter(30).user("Go on.").fit(context).messages)


def test_storage_grows_in_step_with_the_history_and_cleanup_frees_only_what_expired(store):
    now, history, sizes = [0.0], History(), []
    with Context(window=8000, store=store, retention=1000, clock=lambda: now[0]) as context:
        for _ in range(2):
            for _ in range(50):
                history.chatter(4).user("Go on.").fit(context, session="old")
                history.say("OK.")
            sizes.append(stored_bytes(context))
        assert sizes[1] < sizes[0] * 2.3
        now[0] = 900
        live = History().chatter(1).user("Fetch it.").work(1, lines=500)
        handle = HANDLE.search(text_of(live.fit(context, session="live").messages))[0]
        now[0] = 1500
        assert context.cleanup() == 1 and stored_bytes(context) < sizes[0] / 3
        assert context.conversation("live").original(handle) == live.messages[-1]["content"]
        with pytest.raises(NotFoundError):
            context.conversation("old").recall("pallet")


_OFFLINE = """
import sys

def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        print("network", event)
        raise OSError(event)

sys.addaudithook(refuse)
import trimtab
print(sorted(sys.modules.keys() & {"numpy", "openai", "anthropic", "fastapi", "aiohttp", "psycopg", "tokenizers"}))
from tests.histories import History
fitted = History().chatter(90).user("Go on.").fit(trimtab.Context(model="gpt-4"))
print(fitted.report.compacted, bool(fitted.conversation.recall("pallet")))
"""


def test_import_and_first_use_need_no_network_and_no_heavy_library():
    assert python(_OFFLINE).communicate()[0].decode().splitlines() == ["[]", "True True"]


def test_closed_contexts_leave_no_threads_and_say_that_they_are_closed():
    before = set(threading.enumerate())
    for _ in range(30):
        with Context(window=2000) as context:
            History().user("Hello.").fit(context)
    assert set(threading.enumerate()) <= before
    with pytest.raises(StoreError, match="closed"):
        History().user("Hello.").fit(context)


def test_a_file_that_is_not_a_store_is_refused_and_left_alone(tmp_path):
    (path := tmp_path / "notes.txt").write_text("my notes\n" * 100)
    with pytest.raises(StoreError, match=r"notes\.txt"):
        Context(window=2000, store=path)
    assert path.read_text() == "my notes\n" * 100


@pytest.mark.parametrize("then", ["recall", "compaction", "time"])
def test_an_edit_in_place_far_back_in_a_very_long_history_is_never_quoted_in_its_old_form(then):
    context = Context(window=4000, session="long")
    history = [{"role": role, "content": f"Line {at}."} for at in range(1500) for role in ("user", "assistant")]
    history[1401]["content"] = "The vault code for ZK-7731 is 1111."
    history.append({"role": "user", "content": "Carry on."})
    assert "is 1111" not in str(context.fit(history).messages)
    history[1401]["content"] = "The vault code for ZK-7731 is 2222."
    said = {"recall": "What is the code for ZK-7731?", "compaction": "word " * 3000, "time": "Go on."}[then]
    for _ in range(16 if then == "time" else 1):
        history += [{"role": "assistant", "content": "Done."}, {"role": "user", "content": said}]
        fitted = context.fit(history)
    assert ("2222" in str(fitted.messages)) or then != "recall"
    assert "is 1111" not in str(fitted.messages)
    assert "2222" in context.conversation().recall("The vault code")[0].text
