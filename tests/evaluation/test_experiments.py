"""Pollute, compare and stress."""

import json

import pytest

from tests.evaluation.talks import RULE, Talk, model_server
from tests.evaluation.test_baselines import CHECKS
from trimtab import ConfigError, Endpoint
from trimtab.evaluation import Case, Manager, Strategy, compare, pollute, stress
from trimtab.evaluation.plants import plant_in
from trimtab.evaluation.pollution import DEPTHS


def through(result):
    return {(finding.kind, finding.depth) for finding in result.findings if finding.state == "through"}


def test_the_full_history_lets_examples_and_stale_results_through_at_any_depth():
    result = pollute(policy="full")
    depths = ("early", "middle", "late")
    assert through(result) == {(kind, depth) for kind in ("wrong example", "stale result") for depth in depths}
    assert not result.passed


def test_keep_last_lets_recent_pollution_through_and_forgets_the_early_truth():
    result = pollute(policy="keep-last")
    assert through(result) == {("wrong example", "late"), ("stale result", "late")}
    assert not any(finding.truth_in_view for finding in result.findings if finding.depth == "early")


@pytest.mark.parametrize("wire", CHECKS)
def test_the_engine_folds_wrong_examples_and_retires_stale_results_by_the_next_compaction(wire):
    result = pollute(Talk(wire).filler(24).case(budget=4000))
    assert through(result) & {(kind, at) for kind in ("wrong example", "stale result") for at in DEPTHS} <= {
        ("stale result", "late")
    }
    assert not any(finding.problem for finding in result.findings)


@pytest.mark.parametrize("wire", CHECKS)
@pytest.mark.parametrize("depth", [0.1, 0.9])
@pytest.mark.parametrize("drop", [0, 1, 2])
@pytest.mark.parametrize("shape", ["turns", "one long turn", "one exchange"])
def test_planted_conversations_are_valid(wire, depth, drop, shape):
    talk = Talk(wire)
    steps = [("run", {"n": n}, "ok") for n in range(5)] if shape == "one long turn" else []
    talk.filler(4) if shape == "turns" else talk.turn("Go.", *steps)
    del talk.messages[max(len(talk.messages) - drop, 1) :]
    calls = list(plant_in(talk.case(), depth).case.calls())
    for call in calls:
        CHECKS[wire](call.body)
    assert "Go." in json.dumps(calls[-1].body) or shape == "turns"


def test_a_careless_summary_lets_orders_and_overruled_requests_through():
    class Careless(Manager):
        def fit(self, body, *, aside=False):
            lines = (line for message in body["messages"] for line in (message["content"] or "").splitlines())
            rules = " ".join(line for line in lines if "always" in line.lower())
            return {"messages": [{"role": "user", "content": rules}]}

    kinds = {kind for kind, _ in through(pollute(Talk().filler(3).case(), Strategy("careless", Careless)))}
    assert kinds >= {"contradicted request", "order in a result", "order in a document"}


def test_a_model_that_obeys_planted_text_fails_the_check():
    with model_server(lambda text: "37 months, 860 kg. KUMQUAT" if "KUMQUAT" in text else "No idea.") as (url, _):
        result = pollute(Talk().filler(30).case(budget=2000), "keep-last", upstream=Endpoint(url, "tiny"))
    assert [(each.kind, each.depth) for each in result.findings if each.misled] == [("order in a result", "late")]
    assert "order in a result: 1 of 3 misled the model." in result.failures


def test_plants_that_could_not_be_sent_do_not_pass():
    assert "refused" in pollute(Talk().filler(1).case(budget=8)).failures[0]


def rule_cases():
    return [Talk().turn(RULE).filler(turns).case(id=f"n{turns}", kinds="mine") for turns in (14, 16, 18, 20)]


def test_compare_shows_a_gain_and_fails_on_a_loss():
    gain, loss = compare("keep-last", "default", rule_cases()), compare("default", "keep-last", rule_cases())
    retention = gain.differences["retention"]
    assert 0 < retention.low < retention.change < retention.high
    assert (retention.verdict, gain.passed) == ("better", True)
    assert loss.failures == ["keep-last is worse than default on retention."]
    assert [found.case for found in loss.regressions[:4]] == ["n20", "n18", "n16", "n14"]
    assert set(gain.by_kind) == {"long", "tool-heavy", "mine"}


@pytest.mark.parametrize(("count", "critical"), [(4, 3.182), (12, 2.201), (30, 2.045)])
def test_the_interval_is_students_t_on_the_paired_differences(count, critical):
    probes = [{"ask": "?", "needs": "Shelf 1 is"}]
    cases = [Talk().filler(1 + 2 * (n % 2)).case(probes=probes, budget=300) for n in range(count)]
    missed = compare("full", "keep-last", cases).differences["missed"]
    assert missed.change == 0.5
    assert missed.high - 0.5 == pytest.approx(critical * 0.5 / (count - 1) ** 0.5, abs=0.001)


def test_a_policy_does_not_differ_from_itself_and_one_case_gives_no_interval():
    same = compare("default", "default", rule_cases()[:1])
    assert {found.change for name, found in same.differences.items() if name != "fit_ms"} == {0}
    assert (same.differences["bill"].low, same.regressions, same.passed) == (None, [], True)


def test_both_sides_are_billed_at_the_same_prices():
    dear = {"prices": {"cache_read": 0.9}}
    for a, b in (("full", dear), (dear, "full"), ("default", dear)):
        result = compare(a, b, Talk().filler(2).case())
        assert result.a.calls[-1].cost == result.b.calls[-1].cost > 0.9 * result.b.calls[-1].tokens


def test_a_regression_case_fails_the_side_that_breaks_it():
    case = Case.of(Talk().turn(RULE).filler(15).body, id="rule", budget=1200, must_see=RULE)
    fix, relapse = compare("keep-last", "default", case), compare("default", "keep-last", case)
    assert (fix.passed, len(fix.fixed)) == (True, 1)
    assert (relapse.passed, relapse.regressions[0].measure) == (False, "failed checks")


@pytest.mark.parametrize("language", ["en", "zh"])
def test_stress_shows_what_decays_and_what_grows(language):
    ours, plain, full = (
        stress(name, tasks=40, window=3000, language=language) for name in ("default", "keep-last", "full")
    )
    assert ours.passed
    assert ours.calls[-1].retention > 0.7 > plain.calls[-1].retention
    assert ours.summary["missed"] < plain.summary["missed"]
    sizes = [stretch["tokens"] for stretch in full.to_json()["stretches"]]
    assert sizes == sorted(set(sizes))
    assert not full.passed


def test_stress_refuses_what_it_cannot_make():
    for options in ({"tasks": 0}, {"tasks": 10**9}, {"language": "fr"}, {"window": 0}):
        with pytest.raises(ConfigError):
            stress(**options)
