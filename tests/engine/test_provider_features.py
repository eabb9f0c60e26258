"""Message shapes whose provider limits what may be edited, counted or archived."""

import json
import random

import pytest

from tests.engine.promises import check_system_messages, check_valid, dicts, logged, results_in
from tests.histories import VALIDATORS, WIRES, History, grow_with_features, log_text, png, prose, text_of, tool
from trimtab import BudgetError, Context
from trimtab.recovery import Exchange, Recovery

ROWS = json.dumps([{"customer": f"C{n}", "revenue": n * 7, "region": "West"} for n in range(900)])
SIGNATURE = "EqQBCkYIBxgCKkD/+" * 8


def system(text, **fields):
    return {"role": "system", "content": text, **fields}


def systems_in(fitted):
    return [message["content"] for message in fitted.messages if message.get("role") == "system"]


def until_compacted(history, context, step=lambda history: history.work(1), **options):
    for _ in range(200):
        if (fitted := step(history).fit(context, **options)).report.compacted:
            return fitted
    raise AssertionError("nothing was compacted")


@pytest.mark.parametrize("wire", ["anthropic", "responses"])
@pytest.mark.parametrize("window", [2000, 200_000])
def test_a_result_that_code_parses_is_neither_edited_nor_counted(wire, window, store):
    history = History(wire).user("Sum the revenue.").program("query", ROWS)
    with Context(window, store=store, session="s") as context:
        fitted = history.fit(context, documents=[{"id": "d", "text": "Revenue is in euros."}])
        assert ROWS in results_in(fitted.messages).values() and "in euros" in text_of(fitted.messages)
        assert fitted.tokens < 400
    with Context(window, store=store, session="s") as restarted:
        again = history.say("It is 2,831,850.").user("Thanks.").fit(restarted)
        assert ROWS in results_in(again.messages).values() and not again.report.compacted


def test_async_results_arrive_turns_later_and_nothing_is_made_up():
    context, history = Context(8000, session="s"), History("responses").user("Start both jobs.")
    first, second = history.start("survey"), history.start("audit")
    assert history.say("Both started.").user("What is 2+2?").fit(context).messages == history.messages
    history.say("4.").results([(first, "22 degrees"), (second, "9 faults")])
    assert history.fit(context).messages == history.messages


def test_a_pending_async_call_outlasts_compactions_and_leaves_with_its_result():
    context, history = Context(3000, session="s"), History("responses").user("Start the survey.")
    job = history.start("survey")
    for _ in range(2):
        assert job in text_of(until_compacted(history, context).messages)
    assert results_in(history.results([(job, "22 degrees")]).fit(context).messages)[job].startswith("22 degrees")
    until_compacted(history.work(1), context)
    assert not any(item.get("call_id") == job for item in until_compacted(history, context).messages)


def test_every_result_of_async_calls_that_had_to_leave_is_quoted():
    context, history = Context(4000, session="s"), History("responses").user("Start both.")
    jobs = [history.start(name, {"plan": log_text(random.Random(0), 40)}) for name in ("survey", "audit")]
    until_compacted(history.say("Started.").user("Go on."), context)
    sent = text_of(history.results(list(zip(jobs, ["22 degrees", "9 faults"], strict=True))).fit(context).messages)
    assert "22 degrees" in sent and "9 faults" in sent


@pytest.mark.parametrize(
    "between",
    [
        [{"type": "configuration_update", "reasoning": {"effort": "high"}}],
        [
            {"type": "multi_agent_call", "call_id": "m", "action": "wait_agent", "arguments": "{}"},
            {"type": "multi_agent_call_output", "call_id": "m", "action": "wait_agent", "output": []},
            {"type": "function_call", "call_id": "b", "name": "lookup", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "b", "output": "Done."},
        ],
    ],
)
def test_items_between_a_call_and_its_output_do_not_part_them(between):
    history = History("responses").user("Go.").call("lookup", {}, None)
    history.messages += between
    assert history.results([("call_0", "Found.")]).fit(Context(8000)).messages == history.messages


def test_system_messages_keep_legal_places_and_the_environment_stays():
    context, history = Context(3000, session="s"), History("anthropic").user("Audit the dockets.")
    history.messages.append(system("Working directory: /srv/freight"))
    compactions = 0
    for step in range(60):
        history.say("Done.").user(f"Now batch {step}.") if step % 7 == 6 else history.work(1)
        if step % 2:
            history.messages.append(system("Keep the user posted."))
        fitted = history.fit(context)
        compactions += fitted.report.compacted
        assert systems_in(fitted)[0] == "Working directory: /srv/freight"
        assert not fitted.report.compacted or systems_in(fitted)[1:] == ["Keep the user posted."]
    assert compactions > 3


def test_a_passing_copy_does_not_replace_a_lasting_system_message():
    history = History("anthropic").user("Audit the dockets.").work(1)
    history.messages.append(system("Quote in euros."))
    history.work(30).messages.append(system("Quote in euros.", clear_at="next_user_message"))
    assert system("Quote in euros.") in history.fit(Context(3000)).messages


def test_a_system_message_moves_when_the_stray_result_before_it_becomes_a_quotation():
    history = History("anthropic").user("Audit.").say("Done.").results([("lost", "Late news.")])
    history.messages.append(system("Be brief."))
    assert [message["role"] for message in history.fit(Context(3000)).messages] == ["user", "system", "assistant"]


def test_cleared_and_empty_system_messages_leave_first():
    history = History("anthropic").user("Audit the dockets.")
    for message in (system("Be quick.", clear_at="next_user_message"), system("Quote in euros."), system(" ")):
        history.work(1).messages.append(message)
    history.work(30).messages.append(system("Hurry.", clear_at="next_user_message"))
    fitted = Context(3000).fit_request(history.body(), wire="anthropic")
    assert systems_in(fitted) == ["Quote in euros.", "Hurry."] and not fitted.report.warnings


@pytest.mark.parametrize("wire", WIRES)
def test_the_oldest_system_messages_are_archived_when_they_outgrow_their_room(wire):
    context, history, rng = Context(3000, session="s"), History(wire).user("Audit the dockets."), random.Random(0)
    reports = []
    for step in range(80):
        history.work(1, lines=3).messages.append(system(f"Notice {step}: {prose(rng, 30)}"))
        fitted = history.fit(context)
        assert fitted.messages[-1] == history.messages[-1] and history.system in text_of(fitted.request)
        reports.append(fitted.report)
    assert "Notice 78" in text_of(systems_in(fitted)) and "Notice 0" not in text_of(systems_in(fitted))
    first = next(d for report in reports for d in report.decisions if "outgrew" in d.reason)
    assert fitted.conversation.original(first.handle).startswith("Notice ")
    assert any("system messages outgrew" in warning for report in reports for warning in report.warnings)
    assert sum(report.compacted for report in reports) < 20


@pytest.mark.parametrize("wire", ["anthropic", "responses"])
def test_the_search_that_defined_a_tool_stays_while_the_tool_is_used(wire):
    context, history = Context(3000, session="s"), History(wire).user("Audit the dockets.").discover("lookup")
    definition = history.messages[-1]
    for _ in range(3):
        assert definition in until_compacted(history, context).messages
    for _ in range(3):
        fitted = until_compacted(history, context, lambda history: history.chatter(1).user("And?"))
    assert definition not in fitted.messages


@pytest.mark.parametrize("wire", ["anthropic", "responses"])
def test_what_precedes_a_providers_compaction_is_sent_but_not_counted(wire, store):
    history = History(wire).user("Audit the dockets.")
    for _ in range(6):
        with Context(4000, store=store, session="s") as context:
            history.fit(context)
            fitted = history.work(8).provider_compaction().work(1).fit(context)
            assert fitted.messages == history.messages and fitted.tokens < 700 and not fitted.report.compacted
            assert logged(context, fitted).request() == fitted.request


@pytest.mark.parametrize("wire", ["anthropic", "responses"])
def test_pins_and_the_note_stand_after_the_providers_latest_compaction(wire):
    context, history = Context(3000, session="s"), History(wire).user("Never ship to Leeds.").say("Noted.")
    history.user("Audit the dockets.").fit(context).conversation.pin("The gate code is 4471.")
    history.work(1).fit(context)

    def read(fitted):
        kinds = [[item.get("type") for item in dicts(message)] for message in fitted.messages]
        return text_of(fitted.messages[max(at for at, kind in enumerate(kinds) if "compaction" in kind) :])

    assert "4471" in read(history.provider_compaction().work(1).fit(context))
    after_ours = read(until_compacted(history, context))
    assert "4471" in after_ours and "Never ship to Leeds." in after_ours


@pytest.mark.parametrize(("signature", "stays"), [("6f1c2a9e-0000-4000-8000-00000000002a", True), (SIGNATURE, False)])
def test_thinking_stays_after_an_edit_unless_its_signature_binds_it(signature, stays):
    history = History("anthropic").user("Audit.").work(30).call("lookup", {}, "Found.", thinking="Look it up.")
    history.messages[-2]["content"][0]["signature"] = signature
    assert ("Look it up." in text_of(history.fit(Context(3000)).messages)) == stays


@pytest.mark.parametrize(
    ("fields", "stays"),
    [
        (
            {
                "reasoning_details": [
                    {"type": "reasoning.text", "signature": SIGNATURE, "format": "anthropic-claude-v1"}
                ]
            },
            0,
        ),
        ({"thinking_blocks": [{"type": "thinking", "thinking": "Hm.", "signature": SIGNATURE}]}, 0),
        ({"reasoning_details": [{"type": "reasoning.encrypted", "data": SIGNATURE, "format": "google-gemini-v1"}]}, 1),
    ],
)
def test_a_gateway_gets_no_voided_signature_of_claudes(fields, stays):
    history = History().user("Audit.").work(30)
    history.messages[-2] |= fields
    assert SIGNATURE in text_of(history.fit(Context(100_000)).messages)
    assert text_of(history.fit(Context(3000)).messages).count(SIGNATURE) == stays


def test_a_gateway_that_misses_the_removed_thinking_is_asked_again_without_it():
    history = History().user("Audit.").work(30)
    history.messages[-2]["thinking_blocks"] = [{"type": "thinking", "thinking": "Hm.", "signature": SIGNATURE}]
    with Context(3000) as context:
        exchange = Exchange(Recovery(context), history.body(reasoning_effort="high"), {"wire": "chat"})
        first = exchange.begin()
        second = exchange.answered(b'{"error": {"message": "a final turn must start with a thinking block"}}', 400)
    assert first == second | {"reasoning_effort": "high"} and "reasoning_effort" not in second


@pytest.mark.parametrize("signed", [True, False])
def test_a_bad_call_is_not_folded_if_it_signs_for_the_others(signed):
    context, history = Context(8000, session="s"), History().user("Find order 42.")
    history.calls([("order", {"oid": "42"}, "Error: missing required argument 'order_id'"), ("stock", {}, "7 left")])
    if signed:
        history.messages[1]["tool_calls"][0]["extra_content"] = {"google": {"thought_signature": SIGNATURE}}
    fitted = history.call("order", {"order_id": "42"}, "Shipped.").say("It has shipped.").user("Good.").fit(context)
    assert (history.messages[1] in fitted.messages) == signed


def test_toolset_results_keep_their_shape():
    history = History("anthropic").user("Open the shop.").call("list_tabs", {}, None)
    history.messages[-1]["content"][0]["toolset_name"] = "browser"
    assert history.fit(Context(8000)).messages[-1]["content"][0]["toolset_name"] == "browser"
    history.results([("call_0", [{"type": "browser_state", "tabs": []}])])
    history.messages[-1]["content"][0]["toolset_name"] = "browser"
    fitted = history.fit(Context(8000), documents=[{"id": "d", "text": "It opens at nine."}])
    assert fitted.messages[-1] == history.messages[-1] and "opens at nine" in text_of(fitted.messages)


@pytest.mark.parametrize(
    ("wire", "width", "limit"), [("anthropic", 64, 100), ("anthropic", 2400, 20), ("chat", 64, 500)]
)
def test_images_stay_within_the_providers_count(wire, width, limit):
    context, history = Context(200_000, session="s", watermark=1, output_reserve=0), History(wire)
    for number in range(limit - 1):
        history.user(f"Photo {number}.", png(width, 64)).say("Seen.")
    counts = []
    for _ in range(3):
        sent = history.user("One more.", png(width, 64)).fit(context).messages
        counts.append(sum(item.get("type") in ("image", "image_url") for item in dicts(sent)))
        history.say("Seen.")
    assert counts == [limit, limit // 2, limit // 2 + 1]


@pytest.mark.parametrize("wire", WIRES)
@pytest.mark.parametrize("content", [{}, {"content": "Hello."}])
def test_fields_that_the_format_lacks_are_counted(wire, content):
    message = {"role": "user", "parts": [{"type": "text", "text": "word " * 20_000}], **content}
    assert Context(100_000).fit([message], wire=wire).tokens > 20_000
    with pytest.raises(BudgetError, match="the live request"):
        Context(4000).fit([message], wire=wire)


@pytest.mark.parametrize("wire", ["anthropic", "responses"])
def test_deferred_tools_count_only_once_found(wire):
    tools = [tool(wire, f"tool_{n}") | {"defer_loading": True} for n in range(60)]
    for declared in tools:
        schema = declared.get("input_schema") or declared["parameters"]
        schema["description"] = prose(random.Random(0), 400)
    context, history = Context(6000, session="s"), History(wire, tools=tools).user("Hello.")
    before = history.fit(context)
    assert before.request["tools"] == tools and before.tokens < 1500
    after = history.discover("tool_7", tools[7]).fit(context)
    assert 400 < after.tokens - before.tokens < 800
    VALIDATORS[wire](after.request)


@pytest.mark.parametrize("seed", range(9))
def test_random_conversations_with_these_shapes_keep_the_promises(seed, tmp_path):
    rng, history, jobs, sent = random.Random(seed), History(WIRES[seed % 3]), [], []
    settings = {"window": rng.choice([2000, 4000]), "session": "s", "clock": lambda: 1_800_000_000.0}
    plain, worker = Context(**settings), Context(store=tmp_path / "log.db", **settings)
    for _ in range(50):
        for _ in range(rng.choice([1] * 9 + [6])):
            grow_with_features(history, rng, jobs)
        if rng.random() < 0.15:
            worker.close()
            worker = Context(store=tmp_path / "log.db", **settings)
        try:
            fitted = plain.fit_request(history.body(), wire=history.wire)
        except BudgetError as error:
            assert not {"later system messages", "earlier steps in use"} & error.parts.keys()
            continue
        twin = worker.fit_request(history.body(), wire=history.wire)
        assert (twin.request, twin.tokens) == (fitted.request, fitted.tokens), "a restart changed the request"
        assert fitted.tokens <= fitted.report.window - fitted.report.output_reserve
        check_valid(history, fitted)
        check_system_messages(history, fitted)
        assert "outcome is unknown" not in text_of(list(results_in(fitted.messages).values()))
        assert fitted.report.compacted or fitted.messages[: len(sent)] == sent, "the prefix changed unannounced"
        sent = fitted.messages
    worker.close()
