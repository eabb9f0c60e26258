import random

import pytest

from tests.histories import History
from trimtab import Context


def request(max_tokens, thinking=None, system=0, turns=0):
    history = History("anthropic", "You code. " * system or None).chatter(turns).user("Go on.")
    manual = {"thinking": {"type": "enabled", "budget_tokens": thinking}} if thinking else {}
    return history.body(**manual) | {"max_tokens": max_tokens}


@pytest.mark.parametrize("seed", range(20))
def test_a_larger_window_never_gives_less_room_and_thinking_stays_within_the_output(seed):
    rng = random.Random(seed)
    max_tokens = rng.choice([2000, 8192, 32_000, 128_000])
    body = request(max_tokens, rng.choice([1024, max_tokens * 2 // 3, max_tokens - 1]), rng.randrange(400), 30)
    windows = sorted(rng.randrange(2500, max_tokens * rng.choice([2, 4])) for _ in range(12))
    context, triggers = Context(watermark=rng.choice([0.3, 0.7, 1])), []
    for window in windows:
        fitted = context.fit_request(body, wire="anthropic", window=window, session=str(len(triggers)))
        sent = fitted.request
        assert fitted.tokens + sent["max_tokens"] <= window and sent["max_tokens"] <= max_tokens
        if sent["max_tokens"] > 1024:
            assert 1024 <= sent["thinking"]["budget_tokens"] < sent["max_tokens"]
        else:
            assert "thinking" not in sent
        if not fitted.report.compacted:  # What a compaction had to keep moves the trigger too.
            triggers.append(fitted.report.trigger)
    assert triggers == sorted(triggers)


def test_a_habitual_max_tokens_is_sent_until_the_history_needs_its_room():
    short = Context(20_000).fit_request(request(16_000), wire="anthropic")
    assert short.request == request(16_000) and not short.report.warnings and short.report.trigger >= 10_000
    long = Context(20_000).fit_request(request(16_000, turns=80), wire="anthropic")
    assert 4000 < long.tokens < 10_000 and not long.report.compacted
    assert 9900 < long.request["max_tokens"] == long.report.output_reserve <= 10_000


def test_an_output_reserve_is_the_least_that_max_tokens_is_lowered_to():
    fitted = Context(20_000).fit_request(request(16_000, turns=80), wire="anthropic", output_reserve=16_000)
    assert fitted.request["max_tokens"] == 16_000 and fitted.tokens <= 4000


def test_a_lowered_thinking_budget_stays_put_as_counts_are_corrected():
    context, budgets = Context(48_000, session="s"), set()
    for turns in range(4):
        fitted = context.fit_request(request(48_000, 47_999, 1000, turns), wire="anthropic")
        fitted.record({"input_tokens": int(fitted.tokens * 1.05)})
        budgets.add(fitted.request["thinking"]["budget_tokens"])
    assert budgets == {16_384}


@pytest.mark.parametrize(
    ("model", "least", "most"),
    [
        ("qwen-plus", 128_000, 1_048_576),
        ("qwen-plus-latest", 128_000, 1_048_576),
        ("dashscope/qwen3-max-2025-09-23", 250_000, 262_144),
        ("qwen3.5-plus", 1_000_000, 1_048_576),
        ("models/gemini-2.5-pro", 1_000_000, 1_048_576),
        ("GLM-4.6", 200_000, 204_800),
        ("global.anthropic.claude-opus-4-5-20251101-v1:0", 200_000, 200_000),
        ("eu.amazon.nova-pro-v1:0", 300_000, 300_000),
    ],
)
def test_hosted_names_have_a_window(model, least, most):
    assert least <= Context(model=model).fit(History().user("Hi.").messages).report.window <= most


def test_a_request_that_passes_through_needs_no_window():
    body = {"model": "my-deployment", "previous_response_id": "resp_1", "input": "Hi.", "max_output_tokens": 50}
    assert Context().fit_request(body, wire="responses").request == body
