import random
import sys

import pytest

from tests.histories import VALIDATORS, WIRES, History, grow, text_of, tool
from tests.upstream import Upstream
from tests.validators import check_mistral
from trimtab import ConfigError, Context, Endpoint, InputError
from trimtab.debug import CommandJudge, Debugger, ModelJudge, bisect
from trimtab.evaluation.replay_run import replay


def whole(history):
    context = Context(1_000_000)
    history.fit(context)
    return Debugger(context).call()


def planted(wire, places, steps=200):
    history = History(wire, system="").user("Go.")
    for at in range(steps):
        history.call("lookup", {"query": at}, f"POISON-{at}" if at in places else "fine")
    return whole(history.call("lookup", {}, "last"))


def has_both(request):
    return text_of(request).count("POISON") == 2


@pytest.mark.parametrize("places", [(0, 1), (0, 199), (198, 199), (37, 150), (99, 100)])
def test_two_planted_blocks_among_200_are_found_in_few_trials(places):
    trials = []
    found = bisect(planted("chat", places), lambda request: trials.append(1) or has_both(request))
    assert [block.text for block in found.culprits if block.kind == "result"] == [f"POISON-{at}" for at in places]
    assert (found.candidates, found.kept, found.minimal) == (200, 2, True)
    assert found.trials == len(trials) <= 21


@pytest.mark.parametrize("seed", [0, 3])
@pytest.mark.parametrize("wire", WIRES)
def test_every_trial_is_valid_and_the_result_is_one_that_the_judge_condemned(wire, seed):
    rng, context = random.Random(seed), Context(5000)
    history = History(wire, tools=[tool(wire, "lookup")])
    for at in range(30):
        documents = [{"id": f"d{at}", "text": f"The pallet tariff is {at}."}]
        sent = grow(history, rng, broken=seed == 3).fit(context, documents=documents).request
    strict, trials = wire == "chat" and seed < 3, []

    def erratic(request):
        (check_mistral if strict else VALIDATORS[wire])(request)
        trials.append((request, not trials or (len(trials) > 1 and rng.random() < 0.4)))
        return trials[-1][1]

    found = bisect(Debugger(context).call(), erratic)
    assert trials[0][0] == sent
    assert (found.request, True) in trials and found.kept < found.candidates


def test_one_quotation_in_the_note_or_the_system_prompt_can_be_the_culprit():
    context = Context(2500)
    history = History().user("Never ship on a Sunday. Always quote prices in euros.").say("OK.")
    history.chatter(60).user("Go.").fit(context)
    found = bisect(Debugger(context).call(), lambda request: "euros" in text_of(request))
    assert [block.text for block in found.culprits] == ["Always quote prices in euros."]
    assert "Sunday" not in text_of(found.request) and "back-office" not in text_of(found.request)
    found = bisect(Debugger(context).call(), lambda request: "back-office" in text_of(request))
    assert [block.kind for block in found.culprits] == ["system"]
    with pytest.raises(InputError, match="must see"):
        found.case()


def test_signed_reasoning_goes_once_anything_before_it_has():
    history = History("anthropic").user("Hi.").say("Hello.").user("Go.").call("lookup", {}, "ok", thinking="Hmm.")
    assert "Hmm." not in text_of(bisect(whole(history), lambda request: True).request)


def test_running_out_of_trials_gives_the_smallest_so_far():
    found = bisect(planted("chat", (3, 9), 40), has_both, max_trials=4)
    assert (found.trials, found.minimal) == (4, False)
    assert has_both(found.request) and found.kept < 40


def test_a_call_that_behaves_is_not_shrunk():
    with pytest.raises(InputError, match="no misbehaviour"):
        bisect(planted("chat", (), 3), has_both)


def test_the_saved_case_fails_while_a_policy_shows_the_culprit(tmp_path):
    history = History().user("Go.").call("lookup", {"q": "a"}, "Error: missing required argument 'query'" + " no" * 50)
    history.call("lookup", {"query": "a"}, "ok").say("Done.").user("Next.")
    version = Debugger.replay(history.body(), window=3000, policy="full").call()
    bisect(version, lambda request: "Error" in text_of(request)).case().save(tmp_path / "case.json")
    assert [replay(tmp_path / "case.json", policy).passed for policy in ("full", "default")] == [False, True]


def test_a_command_gets_the_request_as_data(tmp_path):
    text = f"'; touch {tmp_path}/made; $(touch {tmp_path}/made) 周日"
    script = "import json, sys; sys.exit(json.load(sys.stdin.buffer)['messages'][0]['content'] != sys.argv[1])"
    judge = CommandJudge([sys.executable, "-c", script, text])
    assert [judge({"messages": [{"role": "user", "content": said}]}) for said in (text, "other")] == [True, False]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("script", "problem"),
    [("1 / 0", "ZeroDivisionError"), ("exit(3)", "status 3"), ("import time; time.sleep(60)", "did not finish")],
)
def test_a_broken_judge_is_an_error_and_not_a_verdict(script, problem):
    with pytest.raises(ConfigError, match=problem):
        CommandJudge([sys.executable, "-c", script], timeout=0.3 if "sleep" in script else 60)({})


def test_a_pattern_is_matched_against_the_calls_in_a_reply():
    def answer(received):
        call = {"function": {"name": "refund" if has_both(received.body) else "lookup", "arguments": "{}"}}
        return 200, {"choices": [{"message": {"tool_calls": [call]}}]}

    with Upstream(answer=answer) as server:
        found = bisect(planted("chat", (2, 5), 8), ModelJudge(Endpoint(f"{server.url}/v1", "m"), r"refund\("))
    assert {(call.path, call.body["model"]) for call in server.calls} == {("/v1/chat/completions", "m")}
    assert found.kept == 2 and has_both(found.request)
