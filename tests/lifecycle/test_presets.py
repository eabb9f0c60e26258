"""Each preset beats `default` at its own job. benchmarks/presets.py measures that on real logs."""

import json

import pytest

from tests.lifecycle.dialogue import Dialogue
from trimtab import Context

RULE = "Never book a flight before nine in the morning."


class Billed(Dialogue):
    def __init__(self, window, policy):
        super().__init__(Context(window, policy=policy))
        self.bill = self.uncached = 0

    def fit(self, **options):
        report = super().fit(**options).report
        self.bill += self.context.policy.prices.cost(report.tokens, report.reused_tokens)
        self.uncached += report.tokens - report.reused_tokens
        return self.fitted


def module(number, functions):
    return "\n".join(f"def step_{number}_{n}(load):\n    return load * {n} + {number}\n" for n in range(functions))


def reading(window, policy, modules, functions):
    agent = Billed(window, policy)
    agent.user("Review the modules in app/.")
    for number in range(modules):
        agent.call("read_file", {"path": f"app/m{number}.py"}, module(number, functions))
    return agent


def test_chat_costs_less_and_still_knows_what_was_said():
    def run(policy):
        chat = Billed(64_000, policy)
        chat.user(f"My locker at the pool is number 4471. {RULE}")
        for day in range(200):
            chat.answer(" ".join(f"Walk {n} of day {day} passes pier P{day}-{n}." for n in range(40)))
            chat.user(f"On day {day} " + " ".join(f"I saw boat B{day}-{n} by the quay." for n in range(12)))
        chat.answer()
        chat.user("Which locker is mine at the pool?")
        return chat

    chat = run("chat")
    assert chat.bill < 0.95 * run("default").bill
    assert RULE in chat.text and "4471" in chat.text


@pytest.mark.parametrize(("window", "functions", "share"), [(32_000, 100, 0.99), (128_000, 400, 0.95)])
def test_coding_costs_less_where_files_are_read_once(window, functions, share):
    coding, default = (reading(window, policy, 30, functions) for policy in ("coding", "default"))
    assert coding.bill < share * default.bill


@pytest.mark.parametrize("preset", ["coding", "local"])
def test_the_files_being_edited_need_not_be_read_again(preset):
    def reads(policy):
        agent, count = Billed(12_000, policy), 0
        files = {
            f"m{f}.py": [f"limit_{f}_{n} = clamp(10, {n})  # checks the range" for n in range(48)] for f in range(6)
        }
        agent.user("Raise the limits in all six modules.")
        for at in (5, 20, 35):
            for path, lines in files.items():
                if not all(line in agent.text for line in lines):
                    count += 1
                    agent.call("read_file", {"path": path}, "\n".join(lines))
                old, lines[at] = lines[at], lines[at].replace("(10", "(99")
                agent.call("edit_file", {"path": path, "old_string": old, "new_string": lines[at]}, "ok")
                agent.call("run_tests", {}, "\n".join(f"tests/test_{n}.py passed" for n in range(30)))
        return count

    assert reads(preset) == 6 < reads("default")


def test_local_leaves_the_server_less_to_compute():
    assert reading(16_000, "local", 50, 40).uncached < 0.9 * reading(16_000, "default", 50, 40).uncached


def test_rag_shows_an_answer_that_ranks_low():
    def shown(policy):
        chat = Billed(32_000, policy)
        for plan in ("Basic", "Family", "Student", "Business", "Trial", "Senior"):
            chat.context.knowledge().add_text(f"Refund policy: refund requests on {plan} take a week.", source=plan)
        answer = "A refund request is paid to the card that was used, as our policy has been since the shop opened."
        chat.context.knowledge().add_text(answer, source="cards")
        chat.user("What is the policy on refund requests?")
        return answer in chat.text

    assert shown("rag") and not shown("default")


def test_analysis_costs_less_over_many_queries():
    def bill(policy):
        agent = Billed(32_000, policy)
        agent.user("Compare the sales of all the shops.")
        for shop in range(80):
            rows = [{"order": f"S{shop}-{n}", "units": n * shop % 17, "cents": 977 * n + shop} for n in range(80)]
            agent.call("query", {"sql": f"select * from sales where shop = {shop}"}, rows)
        return agent.bill

    assert bill("analysis") < 0.95 * bill("default")


def test_audit_shows_results_as_they_came_and_keeps_a_failed_call():
    def results(policy):
        agent = Billed(32_000, policy)
        agent.user("Book a room.")
        agent.call("book_room", {"room": 4}, given[0])
        agent.call("reserve_room", {"room": 4}, given[1])
        agent.answer()
        return [message["content"] for message in agent.user("Thanks.").messages if message["role"] == "tool"]

    given = ["Error: unknown tool book_room", json.dumps([{"night": n, "state": "held"} for n in range(20)])]
    assert results("audit") == given
    assert set(results("default")).isdisjoint(given)
