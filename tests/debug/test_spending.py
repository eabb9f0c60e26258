import pytest

from tests.histories import WIRES, History
from trimtab import Context
from trimtab.debug import Debugger
from trimtab.debug.spending import spending
from trimtab.evaluation.bill import Bill
from trimtab.evaluation.parts import Reader
from trimtab.messages import Outcome
from trimtab.wire import wire_named


def spent_by(context, first=1):
    version = Debugger(context).call()
    return spending(version.timeline, range(first, version.number + 1))


@pytest.mark.parametrize("window", [3000, 100_000])
@pytest.mark.parametrize("wire", WIRES)
def test_the_logs_bill_is_that_of_the_requests_themselves(wire, window):
    context, history, reader = Context(window, session="s"), History(wire).user("Go."), Reader(wire_named(wire))
    fitted, whole = Bill(), Bill()
    for _ in range(30):
        fitted.charge(reader.parts(history.work(1).fit(context).request))
        whole.charge(reader.parts(history.body()))
    found = spent_by(context)
    assert (found.fitted.cost, found.whole.cost) == pytest.approx((fitted.total, whole.total), rel=0.02)
    assert (found.fitted.calls, found.fitted.dollars) == (30, None)
    assert (found.fitted == found.whole) == (window == 100_000)


@pytest.mark.parametrize("event", ["reminders", "edit", "own compaction"])
def test_the_bill_of_a_later_run_follows_what_the_client_does_to_its_history(event):
    context, history, reader = Context(3000, session="s"), History("chat").user("Go."), Reader(wire_named("chat"))
    fitted, whole = Bill(), Bill()
    for call in range(1, 61):
        if call == 11:
            fitted.total = whole.total = 0
        if (call, event) == (30, "edit"):
            del history.messages[-8:]
            history.say("Stopped.").user("Go another way.")
        if (call, event) == (30, "own compaction"):
            history.messages.clear()
            history.user("This session is being continued from a previous conversation. Summary: crates were weighed.")
        body = history.work(1).body()
        if event == "reminders":
            body["messages"] = [*body["messages"], {"role": "system", "content": f"{call} steps so far."}]
        fitted.charge(reader.parts(context.fit_request(body).request))
        whole.charge(reader.parts(body))
    found = spent_by(context, first=11)
    assert found.fitted.calls == 50
    assert (found.fitted.cost, found.whole.cost) == pytest.approx((fitted.total, whole.total), rel=0.03)


def test_dollars_are_at_the_models_own_cache_prices():
    context, history = Context(100_000, session="s"), History("anthropic").user("Go.")
    for _ in range(5):
        context.fit_request(history.work(1).body(model="claude-sonnet-4-5"), wire="anthropic")
    spent = spent_by(context).fitted
    assert spent.dollars == pytest.approx((spent.cached * 0.3 + (spent.tokens - spent.cached) * 3.75) / 1e6)


@pytest.mark.parametrize("reported", [None, 1.6])
def test_both_bills_are_in_the_providers_tokens(reported):
    """Claude's count starts above ours, and a reply's usage then corrects it."""

    def spent(window):
        context, history = Context(window, session="s"), History("anthropic").user("Go.")
        for call in range(30):
            fitted = context.fit_request(history.work(1).body(model="claude-sonnet-4-5"), wire="anthropic")
            if reported and call == 20:
                fitted.record(Outcome(input_tokens=int(fitted.tokens * reported / 1.3)))
        return spent_by(context)

    small, roomy = spent(4000), spent(100_000)
    assert small.fitted.tokens < 0.8 * roomy.fitted.tokens
    assert small.whole.tokens == pytest.approx(roomy.fitted.tokens, rel=0.01)
