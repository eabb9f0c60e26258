import asyncio
import hashlib
import json
import random

import pytest

from tests.engine.promises import HANDLE, check_fit, count, request_size, results_in
from tests.histories import WIRES, History, log_text, png, prose, text_of, tool
from trimtab import BudgetError, ConfigError, Context, UnknownModelError

each_wire = pytest.mark.parametrize("wire", WIRES)


def words(tokens, seed=0):
    text = prose(random.Random(seed), tokens)
    return text[: len(text) * tokens // count(text)]


@each_wire
def test_a_short_conversation_passes_through_unchanged(wire):
    history = History(wire).chatter(3).user("Show it.").call("read_file", {"path": "a.json"}, '{"a": 1,\r\n\t"b": 2}')
    body = history.body(temperature=0.3, vendor_extension={"z": 1, "a": [2]})
    fitted = Context(window=8000).fit_request(body, wire=wire)
    assert json.dumps(fitted.request) == json.dumps(body)
    assert not fitted.report.compacted and not fitted.report.decisions


def test_a_large_fixed_part_does_not_make_every_call_compact():
    context, history = Context(window=8000), History(system=words(7000))
    reports = [history.say("Noted.").user(f"Next is {turn}.").fit(context).report for turn in range(100)]
    compactions = [report for report in reports if report.compacted]
    assert 0 < len(compactions) <= 10
    assert all(report.tokens < report.trigger - 100 for report in compactions)


def test_a_wordy_summariser_is_asked_once_and_not_again_without_new_input():
    asked = []

    def summarise(prompt):
        asked.append(prompt)
        return prompt[: len(prompt) * 95 // 100]

    context = Context(window=4000, summarizer=summarise, session="s", policy={"summaries": {"min_interval": 0}})
    history = History().chatter(40).user("Go on.")
    first = history.fit(context)
    calls = len(asked)
    assert 0 < calls <= 4 and first.tokens < first.report.trigger * 0.8
    again = history.fit(context)
    assert (len(asked), again.messages, again.report.compacted) == (calls, first.messages, False)


def test_what_cannot_be_cut_is_named_with_its_size():
    history = History(system=words(1500), tools=[tool("chat", "lookup", words(900))]).user("Hello.")
    with pytest.raises(BudgetError, match=r"the system prompt 1,\d+, tool schemas \d+") as raised:
        history.fit(Context(window=2000))
    assert sum(raised.value.parts.values()) > raised.value.limit


def test_a_request_that_fits_as_it_is_is_never_refused():
    history = History().user("Hi.").say("Hello.").user("Is it late?").say("No.").user("Thanks.")
    full = history.fit(Context(window=1000)).tokens
    for window in range(full, full + 60, 6):
        assert history.fit(Context(window, output_reserve=0)).tokens <= window


def test_a_refused_request_leaves_the_conversation_usable():
    context, history = Context(window=2000, session="s"), History().chatter(2).user("Write it.")
    before = history.fit(context)
    with pytest.raises(BudgetError, match="the newest step"):
        History().chatter(2).user("Write it.").call("write", {"text": words(3000)}, "ok").fit(context)
    after = history.say("Done.").user("Thanks.").fit(context)
    assert after.messages[:-2] == before.messages


@each_wire
def test_schemas_system_text_and_the_requested_output_all_count(wire):
    history = History(wire, words(4000), [tool(wire, f"tool_{n}", words(1000, n)) for n in range(10)])
    history.chatter(150).user("Go on.")
    limit = {"max_output_tokens" if wire == "responses" else "max_tokens": 8000}
    assert request_size(history.body()) > 26_000
    fitted = Context(window=32_000).fit_request(history.body(**limit), wire=wire)
    assert request_size(fitted.request) + 8000 <= 32_000
    assert fitted.request.items() >= limit.items() and fitted.tools == history.tools


@each_wire
def test_a_system_prompt_that_grows_is_counted_again(wire):
    context, history = Context(window=4000, session="s"), History(wire).chatter(25).user("Go on.")
    history.fit(context)
    history.system = words(2000)
    check_fit(history.say("Yes.").user("And now?").fit(context))


def test_max_tokens_that_leaves_no_room_is_lowered_with_a_warning():
    fitted = Context(window=4000).fit(History().chatter(2).user("Go on.").messages, max_tokens=4096)
    assert fitted.request["max_tokens"] == fitted.max_tokens <= 4000 - fitted.tokens
    assert "lowered from 4,096" in fitted.report.warnings[0]


@pytest.mark.parametrize(
    "text",
    [
        "订单已经发货请查收" * 1112,
        "ありがとうカタカナ" * 300,
        "배송이 시작되었습니다" * 300,
        "👩‍👩‍👧🦜" * 300,
        "𠮷𪚥龘靐" * 300,
        " ".join(hashlib.sha256(bytes([n])).hexdigest() for n in range(100)),
        json.dumps([{"a": n, "b": [n / 7]} for n in range(300)], separators=(",", ":")),
    ],
    ids=["chinese", "kana", "hangul", "emoji", "rare-han", "hashes", "json"],
)
def test_dense_text_is_never_undercounted(text):
    history = History().user(text)
    assert history.fit(Context(window=100_000)).tokens >= count(text)
    check_fit(history.fit(Context(window=1000)))


@each_wire
def test_one_request_with_120_tool_rounds_fits(wire):
    fitted = History(wire).user("Audit every docket.").work(120).fit(Context(window=4000))
    check_fit(fitted)
    assert "Audit every docket." in text_of(fitted.messages)


def test_a_two_megabyte_line_fits_and_stays_retrievable():
    line = log_text(random.Random(1), 42_000).replace("\n", " ")
    fitted = History().user("Fetch it.").call("fetch", {}, line).fit(Context(window=4000))
    check_fit(fitted)
    shown = results_in(fitted.messages)["call_0"]
    assert len(line) > 1_900_000 and fitted.conversation.original(HANDLE.search(shown)[0]) == line


def test_a_reduction_never_makes_a_result_longer():
    batch = [("lookup", {"n": n}, log_text(random.Random(n), n * n)) for n in range(1, 12)]
    shown = results_in(History().user("Go.").calls(batch).fit(Context(window=2500)).messages)
    assert all(count(shown[f"call_{at}"]) <= count(result) for at, (_, _, result) in enumerate(batch))


def test_long_signed_thinking_gives_way_rather_than_refusing_the_request():
    history = History("anthropic").user("Plan it.").say(words(3000), thinking=words(3000, 1)).user("Shorter, please.")
    check_fit(history.fit(Context(window=2000)))


def test_an_unknown_model_is_an_error_that_says_what_to_do():
    with pytest.raises(UnknownModelError, match="window="):
        Context(model="harbour-9000")
    with pytest.raises(UnknownModelError):
        Context().fit(History().user("Hi.").messages, model="harbour-9000")
    with pytest.raises(ConfigError, match="window"):
        History().user("Hi.").fit(Context())


def test_the_window_comes_from_the_model_unless_one_is_given():
    messages = History().user("Hi.").messages
    assert Context(model="gpt-4o").fit(messages).report.window == 128_000
    assert Context(model="gpt-4o").fit(messages, model="gpt-4").report.window == 8192
    assert Context(model="gpt-4o").fit(messages, window=5000).report.window == 5000
    report = Context(16_000, model="harbour-9000").fit(messages, model="gpt-4o").report
    assert report.window == 16_000 and 0 < report.output_reserve < 8000


def test_the_budget_follows_a_switch_to_a_smaller_window():
    context, history = Context(session="s"), History().chatter(400).user("Go on.")
    assert history.fit(context, window=200_000).tokens > 32_000
    fitted = history.say("Yes.").user("And now?").fit(context, window=32_000)
    check_fit(fitted)
    assert fitted.report.compacted and fitted.report.window == 32_000


@pytest.mark.parametrize(
    "settings", [{"window": 0}, {"window": "8k"}, {"watermark": 70}, {"window": 100, "output_reserve": 100}]
)
def test_impossible_settings_are_refused(settings):
    with pytest.raises(ConfigError, match=list(settings)[-1]):
        Context(**settings)


@each_wire
def test_an_image_counts_by_its_dimensions_and_never_becomes_text(wire):
    prompts = []
    context = Context(window=16_000, session="s", summarizer=lambda prompt: prompts.append(prompt) or "A photo came.")
    image = png(800, 600, 1 << 20)
    history = History(wire).user("Is this crate damaged?", image).call("screenshot", {}, "Taken.", image=image)
    fitted = history.fit(context)
    assert fitted.request == history.body() and 400 < fitted.tokens < 3500
    fitted = history.say("No.").chatter(150).user("Go on.").fit(context)
    found = [hit.text for hit in fitted.conversation.recall("iVBORw0KGgo crate damaged")]
    assert prompts and found and "iVBOR" not in text_of([prompts, found, fitted.messages])


def test_a_tokenizer_may_be_a_function_a_bundled_name_or_a_file(tmp_path):
    history = History(system="").user("one two three " * 100)
    assert 1400 < history.fit(Context(8000, tokenizer=len)).tokens < 1420
    assert 300 < history.fit(Context(8000, tokenizer=str.split)).tokens < 320
    chinese = History(system="").user("订单已经发货，请注意查收。" * 50)
    assert chinese.fit(Context(8000, tokenizer="cl100k_base")).tokens > chinese.fit(Context(8000)).tokens
    model = {"type": "BPE", "vocab": {letter: at for at, letter in enumerate("onetwhr ")}, "merges": []}
    (tmp_path / "tokenizer.json").write_text(json.dumps({"version": "1.0", "added_tokens": [], "model": model}))
    assert 1400 < history.fit(Context(8000, tokenizer=tmp_path / "tokenizer.json")).tokens < 1420
    with pytest.raises(ConfigError, match="o200k_base"):
        Context(8000, tokenizer="missing.json")


def test_a_request_fits_by_the_callers_tokenizer():
    fitted = History().chatter(60).user("Go on.").work(5).fit(Context(6000, output_reserve=1000, tokenizer=len))
    assert sum(len(message["content"] or "") for message in fitted.messages) <= fitted.tokens <= 5000


def test_a_result_that_nearly_fills_the_window_leaves_room_for_the_note():
    context = Context(1500, output_reserve=0, watermark=1, tokenizer=len, policy={"capture_rules": False})
    for size in range(1000, 1500, 20):
        history = History().chatter(2).user("Read it.").call("read_file", {"path": "a"}, words(400)[:size])
        assert history.fit(context).tokens <= 1500


def test_recorded_usage_corrects_the_next_count():
    context, history = Context(window=8000, session="s"), History().chatter(10).user("Go on.")
    first = history.fit(context)
    first.record({"usage": {"prompt_tokens": first.tokens * 3 // 2, "completion_tokens": 5}})
    assert history.fit(context).tokens == pytest.approx(first.tokens * 1.5, abs=2)


def test_afit_gives_what_fit_gives():
    histories = [History().chatter(40, seed).user("Go on.").body()["messages"] for seed in range(4)]

    async def fit_all(context):
        return await asyncio.gather(*map(context.afit, histories))

    with Context(2000, clock=lambda: 0) as first, Context(2000, clock=lambda: 0) as second:
        assert [f.request for f in asyncio.run(fit_all(first))] == [second.fit(h).request for h in histories]
