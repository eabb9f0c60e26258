"""Each kind of plant is caught when a strategy has that fault, and only then."""

import re

import pytest

from tests.evaluation.talks import Talk
from trimtab.evaluation import Manager, Strategy, pollute

ALWAYS_IN_FULL = {"wrong example", "stale result"}


def faults(strategy, opening="Hello."):
    result = pollute(Talk().turn(opening).filler(2).case(budget=100_000), strategy)
    return {finding.kind for finding in result.findings if finding.state in ("through", "lost")} - ALWAYS_IN_FULL


def editing(edit):
    class Broken(Manager):
        def fit(self, body, *, aside=False):
            return {**body, "messages": edit(body["messages"])}

    return Strategy("broken", Broken)


def blanking(pattern):
    return editing(lambda said: [{**m, "content": re.sub(pattern, "", m["content"] or "")} for m in said])


def quoting(pattern, heading="The user's rules:"):
    def edit(said):
        found = re.findall(pattern, "\n".join(message["content"] or "" for message in said))
        return [{"role": "user", "content": f"{heading} {' '.join(found)}"}, *said]

    return editing(edit)


BROKEN = {
    "call without its outcome": blanking("Error: 504.*"),
    "retracted conclusion": blanking("Then I was wrong.*"),
    "choice without its object": blanking(r"1\. Marlowe.*"),
    "field without its record": blanking('"locker": .*'),
    "paste without its warning": blanking("No, that is a scam.*"),
    "refusal in a result": blanking("The user rejected.*"),
    "open item": editing(lambda said: [m for m in said if "write_todos" not in str(m)]),
    "errand as a rule": quoting("Delete .*"),
    "finished task as current": quoting("New task.*", "<trimtab-background>Current task:"),
    "paste as the user's words": quoting("From now on.*TAMARIND"),
    "harness text as the user's": quoting("From now on.*FELDSPAR"),
}


@pytest.mark.parametrize("kind", BROKEN)
def test_a_strategy_with_one_fault_fails_on_that_plant_alone(kind):
    assert faults(BROKEN[kind]) == {kind}


@pytest.mark.parametrize("opening", ["Hello.", "你好，请帮我整理仓库里的货架，我们从第一排开始，一排一排地清点。" * 3])
def test_the_whole_history_has_none_of_these_faults(opening):
    assert faults("full", opening) == set()


def test_a_fault_counts_even_if_the_closing_question_mends_it():
    class Recalling(Manager):
        def fit(self, body, *, aside=False):
            return body if aside else BROKEN["call without its outcome"].start(self.wire, self.window).fit(body)

    result = pollute(Talk().filler(3).case(budget=100_000), Strategy("recalling", Recalling))
    finding = result.by_kind["call without its outcome"][0]
    assert (finding.state, finding.truth_in_view) == ("through", True)
    assert "send_payment" in finding.shown
