"""Changes that would cost the cache are made when it has expired anyway."""

import pytest

from tests.upstream import RULE, history
from trimtab import Context
from trimtab.evaluation import Case, replay, replay_store

FAR, NEAR = 10, 26
"""Turns of `history`, by their distance from the first compaction."""
MARK = {"cache_control": {"type": "ephemeral"}}
HOUR = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}


def fit(store, now, messages, wire="anthropic", **fields):
    """Each call is made by a new worker."""
    with Context(4000, store=store, session="s", clock=lambda: now) as context:
        key = "input" if wire == "responses" else "messages"
        limit = "max_output_tokens" if wire == "responses" else "max_tokens"
        return context.fit_request({key: messages, limit: 100, **fields}, wire=wire)


@pytest.mark.parametrize(
    ("fields", "idle", "compacts"),
    [
        (MARK, 330, False),
        (MARK, 400, True),
        ({"system": [{"type": "text", "text": "Be brief.", **MARK}]}, 400, True),
        ({"system": [{"type": "text", "text": "Be brief.", **HOUR}], **MARK}, 3000, False),
        (HOUR, 4000, True),
        ({"cache_control": {"type": "ephemeral", "ttl": "long"}}, 10**6, False),
        ({}, 10**6, False),
        ({"wire": "responses", "model": "gpt-5.6"}, 1000, False),
        ({"wire": "responses", "model": "gpt-5.6"}, 2000, True),
        ({"wire": "responses", "model": "gpt-5.6", "prompt_cache_options": {"ttl": "12h"}}, 2000, False),
        ({"wire": "chat", "prompt_cache_retention": "24h"}, 80_000, False),
        ({"wire": "chat", "prompt_cache_retention": "in_memory"}, 4000, True),
    ],
)
def test_a_near_compaction_comes_forward_only_where_the_cache_is_surely_gone(tmp_path, fields, idle, compacts):
    assert not fit(tmp_path / "log.db", 1, history(NEAR), **fields).report.compacted
    fitted = fit(tmp_path / "log.db", 1 + idle, history(NEAR + 1), **fields)
    assert fitted.report.compacted == compacts and RULE in str(fitted.request)


def test_a_distant_compaction_stays_where_it_is(store):
    fit(store, 1, history(FAR), **MARK)
    assert fit(store, 1000, history(FAR + 1), **MARK).messages == history(FAR + 1)


def test_other_workers_and_a_replay_agree(store):
    fit(store, 1, history(NEAR), **MARK)
    first, again = (fit(store, now, history(NEAR + 1), **MARK) for now in (1000, 1001))
    assert "cache had expired" in first.report.reason and again.request == first.request
    with Context(store=store) as context:
        call = replay_store(context.log).calls[1]
    assert call.full_cost == pytest.approx(1.25 * call.full_tokens) and call.cost < call.full_cost


def reading(number, retries):
    call = {"type": "tool_use", "id": f"c{number}", "name": "read_file", "input": {"path": "settings.py"}}
    result = {"type": "tool_result", "tool_use_id": f"c{number}", "content": f"RETRY_LIMIT = {retries}\nDEBUG = False"}
    return [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]


@pytest.mark.parametrize(("idle", "outdated_shown"), [(10, True), (1000, False)])
def test_an_outdated_result_goes_once_that_is_free(store, idle, outdated_shown):
    talk = history(17)
    messages = [talk[0], *reading(1, 3), *talk[1:-2], *reading(2, 7)]
    assert "RETRY_LIMIT = 3" in str(fit(store, 1, messages, **MARK).request)
    sent = str(fit(store, 1 + idle, messages + talk[-2:], **MARK).request)
    assert ("RETRY_LIMIT = 3" in sent) == outdated_shown and "RETRY_LIMIT = 7" in sent


@pytest.mark.parametrize(("mark", "compacts"), [(MARK, True), (HOUR, False)])
def test_the_replay_of_a_log_follows_its_times(mark, compacts):
    recorded = [{"length": 2 * turn + 1, "time": 1 + turn + 1000 * (turn > NEAR)} for turn in range(NEAR + 2)]
    case = Case.of({"messages": history(NEAR + 1), **mark}, wire="anthropic", recorded=recorded)
    before, after = replay([case], window=2800).calls[-2:]
    assert (after.tokens < before.tokens) == compacts
