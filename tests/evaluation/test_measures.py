"""Each measure moves the right way on a case built to move it."""

import pytest

from tests.evaluation.talks import RULE, Talk, model_server
from trimtab import ConfigError, Context, Endpoint, InputError, ModelError, NotFoundError, Outcome, Policy
from trimtab.evaluation import Manager, Strategy, load_strategy, replay, replay_store
from trimtab.evaluation.logged import stored_cases
from trimtab.evaluation.parts import Reader, size_of
from trimtab.wire import WIRES


def last(case, policy, **options):
    return replay(case, policy, **options).calls[-1]


def editing(edit):
    class Editing(Manager):
        def fit(self, body, *, aside=False):
            return {**body, "messages": edit(body["messages"])}

    return Strategy("editing", Editing)


@pytest.mark.parametrize("wire", WIRES)
def test_a_value_that_a_call_took_from_an_evicted_step_is_missed(wire):
    talk = Talk(wire).turn("Find my order.", ("find", {}, {"order": "QX-88213"})).filler(15)
    case = talk.turn("Cancel it.", ("cancel", {"order": "QX-88213", "why": "never_seen_9"}, "ok")).case()
    assert [call.unseen for call in replay(case, "keep-last").calls if call.missed] == [["QX-88213"]]
    assert replay(case, "full").summary["missed"] == 0


def test_quoted_lines_and_chinese_values_are_needs_but_the_system_prompt_is_not():
    talk = Talk().turn(
        "Read it.",
        ("read", {}, '12\tif total > limit:\n13\t    raise Full(total, limit)\n{"n":"\\u9cde\\u9f99\\u5c71"}'),
    )
    arguments = {"old": "    raise Full(total, limit)\nbrand new words on this line", "at": "鳞龙山", "in": "warehouse"}
    case = talk.filler(15).turn("Edit it.", ("edit", arguments, "ok")).case()
    assert replay(case, "keep-last").calls[-2].unseen == ["raise Full(total, limit)", "鳞龙山"]


def test_a_need_with_a_subject_counts_only_near_it():
    probes = [{"ask": "?", "needs": [{"text": "555-0101", "subject": name} for name in ("Ada", "Bo")]}]
    case = Talk().turn("Bo is new.").filler(2).turn("Ada's number is 555-0101.").case(probes=probes)
    assert last(case, "full").missed == 0.5


@pytest.mark.parametrize("rule", [RULE, "千万不要删除归档目录里的文件。"])
def test_retention_falls_when_a_rule_leaves_the_view(rule):
    case = Talk().turn(rule).filler(15).case()
    assert [last(case, name).retention for name in ("full", "default", "keep-last")] == [1, 1, 0]
    assert replay(case, "keep-last").cases[0].lost_rules == [rule]


def test_labelled_rules_replace_the_cue_words_and_count_once_stated():
    case = Talk().turn(RULE).filler(15).turn("I like tea.").case(rules=["I like tea."])
    calls = replay(case, "keep-last").calls
    assert (calls[0].retention, calls[-1].retention) == (None, 1)


def test_density_falls_with_repetition():
    repeated = Talk()
    for _ in range(6):
        repeated.turn("List it.", ("list_shelf", {}, " ".join(f"item1x{at}" for at in range(30))))
    assert last(repeated.case(), "full").density < last(Talk().filler(6).case(), "full").density / 3


def test_stale_counts_replaced_values_while_they_are_in_view():
    talk = Talk()
    for port in (48213, 59377):
        talk.turn("Read it.", ("read_file", {"path": "a.toml"}, f"port = {port}"))
    case = talk.filler(15).case()
    assert [last(case, name).stale for name in ("full", "keep-last", "default")] == [1, 0, 0]
    assert last(Talk().filler(3).case(), "full").stale is None
    assert replay(case, "full").cases[0].kinds == ["long", "tool-heavy", "conflicting"]


def test_old_material_grows_with_what_is_kept():
    case = Talk().filler(40).case()
    calls = replay(case, "full").calls
    assert calls[10].old == last(case, "keep-last").old == 0
    assert calls[-1].old == pytest.approx(0.75, abs=0.03)


def test_budget_use_follows_the_window():
    case = Talk().filler(3).case()
    small, large = (last(case, "full", window=window) for window in (1000, 4000))
    assert small.budget_use == small.tokens / 1000 == 4 * large.budget_use


@pytest.mark.parametrize(
    ("edit", "problem"),
    [
        (lambda messages: messages * 9, "over the window"),
        (lambda messages: [m for m in messages if m["role"] != "tool"], "parted"),
        (lambda messages: [m for m in messages if not m.get("tool_calls")], "parted"),
        (lambda messages: messages[1:], "system prompt"),
        (lambda messages: [m for m in messages if m["role"] != "user"], "latest message"),
    ],
)
def test_an_invalid_request_fails_the_replay(edit, problem):
    (failure,) = replay(Talk().filler(2).case(), editing(edit)).failures
    assert problem in failure


def test_a_request_that_the_engine_refuses_is_invalid():
    assert "refused" in replay(Talk().filler(1).case(), window=8).failures[0]


def test_the_bill_prices_the_cached_prefix_and_the_rest():
    case = Talk().filler(1).case()
    first, second = replay(case, Policy(prices={"cache_read": 0.5, "cache_write": 2})).calls
    assert (first.cost, second.cost) == (2 * first.tokens, 0.5 * first.tokens + 2 * (second.tokens - first.tokens))


def test_fewer_tokens_can_cost_more_than_doing_nothing():
    sliding = editing(
        lambda messages: (
            messages if len(messages) < 30 else [messages[0], *messages[(len(messages) - 22) // 4 * 4 + 1 :]]
        )
    )
    result = replay(Talk().filler(14).case(budget=9000), sliding)
    assert sum(call.tokens for call in result.calls) < sum(call.full_tokens for call in result.calls)
    assert result.summary["bill"] > 1
    assert result.saving < 0


def test_the_net_cost_includes_cache_misses_summaries_and_recalls():
    talk, prompts = Talk().filler(8), []
    for query in ("shelf 1", "shelf 2"):
        talk.turn(f"What was on {query}?", ("trimtab_recall", {"query": query}, f"Passages about {query}."))
    case, reader = talk.case(), Reader(WIRES["chat"])

    def summarizer(prompt):
        prompts.append(prompt)
        return "The shelves were listed."

    result = replay(case, summarizer=summarizer)
    asked, summary = sum(map(reader.count, prompts)), reader.count("The shelves were listed.")
    assert len(prompts) == 1
    assert sum(call.summarizer_tokens for call in result.calls) == asked + summary

    with load_strategy("default", summarizer).start(case.wire, 1200) as manager:
        sizes = [size_of(reader.parts(manager.fit_call(call))) for call in case.calls()]
    assert [call.tokens for call in result.calls] == sizes
    cached = [call.cached_tokens for call in result.calls]
    assert any(reused < before for reused, before in zip(cached[1:], sizes, strict=False))
    paid = 0.1 * sum(cached) + 1.25 * (sum(sizes) - sum(cached)) + asked + summary

    unaided = Talk().filler(8).turn("What was on shelf 1?").turn("What was on shelf 2?").case()
    doing_nothing = sum(call.cost for call in replay(unaided, "full").calls)
    assert result.saving == pytest.approx(doing_nothing - paid)
    assert result.saving < 0
    assert "estimate" in (notes := " ".join(result.report().notes))
    assert "higher than doing nothing" in notes


def test_calls_before_scored_from_only_warm_the_cache():
    talk = Talk().filler(6)
    whole, part = (replay(talk.case(scored_from=start), "keep-last").calls for start in (0, 17))
    assert [(call.number, call.cost) for call in part] == [(call.number, call.cost) for call in whole[-4:]]


def test_a_bound_on_a_measure_decides_the_result():
    case = Talk().turn(RULE).filler(15).case()
    assert replay(case, require="retention >= 100%").passed
    assert "must be >= 95.0%" in replay(case, "keep-last", require=["retention>=95%"]).failures[0]
    assert "nothing to measure" in replay(case, require="accuracy>=1%").failures[0]
    for bad in ("speed<=1", "missed<=5", "fit_ms<=5%", "missed"):
        with pytest.raises(ConfigError):
            replay(case, require=bad)


@pytest.mark.parametrize("wire", WIRES)
def test_a_store_is_measured_as_it_was_sent_with_its_outcomes(store, wire):
    case, reader, sizes = Talk(wire).turn(RULE).filler(12).case(), Reader(WIRES[wire]), []
    with Context(1200, output_reserve=0, store=store, session="s") as context:
        for number, call in enumerate(case.calls()):
            fitted = context.fit_request(call.body, wire=wire)
            sizes.append(size_of(reader.parts(fitted.request)))
            fitted.record(Outcome(truncated=number % 5 == 0), latency_ms=40)
            if number == 20:
                fitted.conversation.compact()
        context.fit([{"role": "user", "content": "Hello."}], session="other")
    with Context(store=store) as context:
        result = replay_store(context.log, session="s")
        assert replay(stored_cases(context.log, session="s"), "keep-last").calls[-1].retention == 0
        with pytest.raises(NotFoundError):
            replay_store(context.log, session="none")
    assert [call.tokens for call in result.calls] == sizes
    assert [result.summary[name] for name in ("truncated", "model_ms", "retention", "invalid")] == [0.2, 40, 1, 0]


@pytest.mark.parametrize(
    ("wire", "path"), [("chat", "chat/completions"), ("anthropic", "messages"), ("responses", "responses")]
)
def test_a_model_answers_closing_questions_from_the_view(wire, path):
    case = Talk(wire).turn("Always use locker 7341.").filler(15).case(probes=[{"ask": "Which locker?", "answer": 7341}])
    with model_server(lambda text: "Locker 7341." if "7341" in text else "Locker 73410.") as (url, seen):
        accuracy = [last(case, name, upstream=Endpoint(url, "tiny")).accuracy for name in ("default", "keep-last")]
    assert accuracy == [True, False]
    assert [(call.path, call.body["model"]) for call in seen] == [(f"/v1/{path}", "tiny")] * 2


def test_an_overflow_is_a_wrong_answer_but_any_other_failure_stops_the_run():
    case = Talk().filler(1).case(probes=[{"ask": "?", "answer": "x"}])
    overflow = {"error": {"code": "context_length_exceeded", "message": "maximum context length is 9 tokens"}}
    with model_server(lambda text: (400, overflow)) as (url, _):
        call = last(case, "full", upstream=Endpoint(url, "tiny"))
    assert (call.accuracy, call.invalid) == (False, True)
    with model_server(lambda text: (401, {"error": {"type": "auth"}})) as (url, _):
        with pytest.raises(ModelError, match="401"):
            replay(case, upstream=Endpoint(url, "tiny"))
        with pytest.raises(InputError, match="nothing to ask"):
            replay(Talk().filler(1).case(), upstream=Endpoint(url, "tiny"))


def test_a_summariser_behind_a_url_or_a_coroutine_is_billed():
    async def summarizer(prompt):
        return "The shelves were listed."

    case = Talk().filler(8).case()
    with model_server(lambda text: "The shelves were listed.") as (url, _):
        results = [replay(case, summarizer=each) for each in (Endpoint(url, "tiny"), summarizer)]
    by_url, by_coroutine = (sum(call.summarizer_tokens for call in result.calls) for result in results)
    assert by_url == by_coroutine > 100
