"""A process that has followed a conversation plans what one that reads it from the log does."""

import gc
import json
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from tests.engine.test_callers import reply, user
from tests.histories import prose
from trimtab import AmbiguousConversationError, Context, InputError
from trimtab.debug import Debugger

SAID = (
    "Never spend more than {} dollars on the {}.",
    "Actually, make that {} dollars for the {}.",
    "Scratch that. Use {} for the {}.",
    "Just this once, go up to {} on the {}.",
    "Book room {} and write a plan for the {}.",
    "My budget is {} dollars. Always ask before you change the {}.",
    "Was it {} that I said for the {}?",
)


def said(rng):
    return user(rng.choice(SAID).format(rng.randrange(2, 90) * 10, rng.choice(["hotel", "flight", "dinner"])))


@pytest.mark.parametrize("session", ["s", None])
def test_nothing_remains_of_messages_that_were_edited_away(tmp_path, session):
    def opened(name):
        return Context(1500, output_reserve=0, store=tmp_path / name, session=session, clock=lambda: 0.0)

    rng, running = random.Random(1), opened("running.db")
    history = [said(rng)]
    for _ in range(70):
        if len(history) > 8 and rng.random() < 0.35:
            history = history[: -rng.choice([1, 1, 3, 5])]
        else:
            history = [*history, reply(prose(rng, 90))]
        history.append(said(rng))
        with opened("reopened.db") as reopened:
            expected = reopened.fit(history).messages
        assert running.fit(history).messages == expected
    assert len(expected) < len(history)


def test_an_identifier_is_recalled_from_anywhere_in_a_long_history_on_the_first_call():
    history = [user("Check the parcels.")]
    for number in range(400):
        history += [reply(f"Parcel BX-{number}0 is in bay Q{number}7Z."), user("Next.")]
    for number in (3, 35, 350):
        sent = Context(2000).fit([*history, reply("Done."), user(f"Fetch BX-{number}0. Be careful.")]).messages
        assert f"Q{number}7Z" in sent[-1]["content"]


def marked(history):
    """With a cache marker on the last message, as a client moves it along."""
    blocks = [{**message, "content": [{"type": "text", "text": message["content"]}]} for message in history]
    blocks[-1]["content"][0]["cache_control"] = {"type": "ephemeral"}
    return blocks


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("session", ["s", None])
def test_edits_among_pins_compactions_and_a_second_worker_are_planned_as_a_new_process_would(tmp_path, session, seed):
    def opened(name):
        return Context(1500, output_reserve=0, store=tmp_path / name, session=session, clock=lambda: float(step))

    def act(context):
        fitted = context.fit(marked(history) if seed else history, documents=documents)
        with suppress(AmbiguousConversationError):
            if action < 0.1:
                fitted.conversation.pin(f"Pin {step}.")
            elif action < 0.2:
                fitted.conversation.compact()
        return fitted.messages

    rng, step = random.Random(seed), 0
    history, workers = [said(rng)], [opened("running.db"), opened("running.db")]
    for step in range(50):
        history = history[:-1] if step > 3 and rng.random() < 0.5 else [*history, reply(prose(rng, 90))]
        history.append(said(rng))
        action, documents = rng.random(), [{"id": f"d{step}", "text": "A chunk."}] if rng.random() < 0.1 else None
        with opened("reopened.db") as reopened:
            assert act(workers[rng.random() < 0.15]) == act(reopened)


def test_an_edit_keeps_its_messages_though_the_conversation_that_it_parts_from_is_erased_meanwhile(store):
    def count(text):
        while "instead" in text and doomed:
            doomed.pop().forget()
        return len(text) // 4

    doomed, history = [], [user("I am Ada."), reply("Hello, Ada."), user("Book a room."), reply("Which one?")]
    with Context(4000, store=store, tokenizer=count) as context:
        context.fit(history[:3])
        doomed.append(context.fit([*history, user("The small one.")]).conversation)
        sent = context.fit([*history, user("The large one instead.")]).messages
    assert not doomed
    with Debugger(store) as debugger:
        assert len(debugger.conversations()) == 1
        assert debugger.call().history() == sent


def called(number, tool, arguments, result):
    call = {"id": f"c{number}", "type": "function", "function": {"name": tool, "arguments": json.dumps(arguments)}}
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": result},
    ]


@pytest.mark.parametrize("seed", range(3))
def test_an_agent_is_recalled_the_same_current_results_whether_or_not_its_process_is_new(tmp_path, seed):
    def opened(name):
        return Context(2000, output_reserve=0, store=tmp_path / name, session="s", clock=lambda: 0.0)

    rng, running, recalled = random.Random(seed), opened("running.db"), 0
    history = [user("Check the parcels.")]
    for number in range(90):
        tool, parcel = rng.choice(["track", "weigh", "read_file", "write_file"]), f"BX-{rng.randrange(25)}0"
        arguments = {"path": f"{parcel}.txt"} if "file" in tool else {"parcel": parcel}
        answers = [f"{parcel} is in bay Q{number}Z. {prose(rng, 40)}"] * 4
        result = rng.choice([*answers, "504 Gateway Timeout", f"Error: unknown tool {tool}"])
        history += called(number, tool, arguments, result)
        if number % 9 == 8:
            history += [reply("Done."), user(f"Put {parcel} in bay {number}. {said(rng)['content']}")]
        with opened("reopened.db") as reopened:
            expected = reopened.fit(history).messages
        assert running.fit(history).messages == expected
        recalled += "trimtab-recall" in expected[-1]["content"]
    assert recalled > 5


@pytest.mark.parametrize(
    ("result", "name"),
    [
        (r'{"log": "logs\/run_17.txt", "bay": "Q77Z", "note": "%s"}', "logs/run_17.txt"),
        ('[{"Q77Z": 1, "box": {"net_kg": 2, "b": 1}}, {"Q77Z": 3, "box": {"net_kg": 4, "b": "%s"}}]', "box.net_kg"),
    ],
)
def test_an_identifier_is_found_though_json_spells_it_otherwise(result, name):
    history = [user("Check the parcels."), *called(0, "track", {}, result % ("slow " * 6))]
    for number in range(200):
        history += called(number + 2, "track", {"parcel": number}, f"The log is logs/p_{number}.txt, in R{number}Z.")
    sent = Context(2000).fit([*history, *called(1, "weigh", {"what": name}, "ok")]).messages
    assert "Q77Z" in sent[-1]["content"]


@pytest.mark.parametrize("collecting", [True, False])
def test_the_garbage_collector_is_left_as_it_was_even_by_a_request_that_fails(collecting):
    (gc.enable if collecting else gc.disable)()
    try:
        Context(2000).fit([user("Hello.")])
        assert gc.isenabled() is collecting
        with pytest.raises(InputError):
            Context(2000, session="s").fit([user("Hello."), {"role": "narrator"}])
        assert gc.isenabled() is collecting
    finally:
        gc.enable()


def test_a_session_that_changes_its_format_is_still_recognised_after_a_restart(tmp_path):
    def fitted(wire, history):
        with Context(4000, store=tmp_path / "store.db", session="s") as context:
            return context.fit(history, wire=wire).report

    history = [user("I am Ada."), reply("Hello, Ada."), user("Book a room.")]
    fitted("chat", history)
    first = fitted("responses", history)
    fitted("chat", [*history, reply("Which one?"), user("The small one.")])
    assert fitted("responses", [*history, reply("When?"), user("Today.")]).reused_tokens >= first.tokens - 10 > 0


def test_a_result_that_repeats_a_corrected_sentence_is_recalled_with_the_correction_on_the_first_call():
    history = [user("Ship the marble crates to dock 14.")]
    history += [*called(0, "book", {"ref": "BX-7710"}, "Will ship the marble crates to dock 14, slip Q77Z.")]
    history += [reply("Booked."), user("Actually, ship the marble crates to dock 19 instead.")]
    for number in range(1, 200):
        history += called(number, "track", {"parcel": number}, f"The log is logs/p_{number}.txt, in R{number}Z.")
    history += [reply("Done."), user("Go on.")]
    sent = Context(2000).fit([*history, *called(200, "weigh", {"ref": "BX-7710"}, "ok")]).messages
    assert "Q77Z" in sent[-1]["content"] and "dock 19" in sent[-1]["content"]


def test_the_garbage_collector_is_resumed_though_another_thread_makes_a_whole_call_as_it_is_paused(monkeypatch):
    def disable_late():
        monkeypatch.undo()
        with ThreadPoolExecutor(1) as other:
            other.submit(Context(2000).fit, [user("Hello.")]).result()
        gc.disable()

    monkeypatch.setattr(gc, "disable", disable_late)
    try:
        Context(2000).fit([user("Hello.")])
        assert gc.isenabled()
    finally:
        gc.enable()


def test_a_text_is_not_counted_as_an_earlier_one_that_has_the_same_bytes_in_memory():
    english = "the cat sat on a mat and ate it all up. " * 50
    chinese, running = english.encode().decode("utf-16-le"), Context(100_000)
    running.fit([user(english)])
    assert running.fit([user(chinese)]).tokens == Context(100_000).fit([user(chinese)]).tokens
