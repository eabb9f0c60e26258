import pytest

from tests.histories import WIRES, History
from trimtab import Context
from trimtab.debug import Debugger
from trimtab.debug.spending import spending
from trimtab.evaluation.bill import Bill
from trimtab.evaluation.parts import Reader
from trimtab.wire import wire_named


@pytest.mark.parametrize("window", [3000, 100_000])
@pytest.mark.parametrize("wire", WIRES)
def test_the_logs_bill_is_that_of_the_requests_themselves(wire, window):
    context, history, reader = Context(window, session="s"), History(wire).user("Go."), Reader(wire_named(wire))
    fitted, whole = Bill(), Bill()
    for _ in range(30):
        fitted.charge(reader.parts(history.work(1).fit(context).request))
        whole.charge(reader.parts(history.body()))
    found = spending(Debugger(context).call())
    assert (found.fitted.cost, found.whole.cost) == pytest.approx((fitted.total, whole.total), rel=0.02)
    assert (found.fitted.calls, found.fitted.dollars) == (30, None)
    assert (found.fitted == found.whole) == (window == 100_000)


def test_dollars_are_at_the_models_own_cache_prices():
    context, history = Context(100_000, session="s"), History("anthropic").user("Go.")
    for _ in range(5):
        context.fit_request(history.work(1).body(model="claude-sonnet-4-5"), wire="anthropic")
    spent = spending(Debugger(context).call()).fitted
    assert spent.dollars == pytest.approx((spent.cached * 0.3 + (spent.tokens - spent.cached) * 3.75) / 1e6)
