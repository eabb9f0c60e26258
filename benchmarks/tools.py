"""Tools on demand: a long run's bill, and the cost of a call with very many tools. `python benchmarks/tools.py`."""

import json
import random
import statistics
import time
from itertools import product

from trimtab import BudgetError, Context
from trimtab.messages import Call
from trimtab.wire import wire_named

SERVERS = ["billing", "calendar", "cluster", "forge", "warehouse", "mail", "payroll", "support", "wiki", "fleet"]
THINGS = ["account", "label", "comment", "schedule", "member", "template", "alert", "report", "policy", "attachment"]
VERBS = ["create", "delete", "list", "update", "archive"]
STEPS, TASKS = 100, 6
CACHE_READ, CACHE_WRITE = 0.1, 1.25


def make_tools(many, wire):
    tools = []
    for at, (number, server, thing, verb) in zip(range(many), product(range(10), SERVERS, THINGS, VERBS), strict=False):
        fields = {
            name: {"type": "string", "description": f"The {name} of the {thing}, as the {server} service shows it."}
            for name in ("id", "owner", "title", "status", "note")
        }
        text = f"{verb.title()} one {thing} in the {server} service. Returns the record, with its revision {at}."
        schema = {"type": "object", "properties": fields, "required": ["id"]}
        tools.append(wire.tool_definition(f"{server}{number or ''}__{verb}_{thing}", text, schema))
    return tools


def run(window, on_demand, wire_name="chat", model=None):
    """The agent needs four tools for each task. The request names one, and it searches for any that it lacks."""
    wire, chance = wire_named(wire_name), random.Random(1)
    tools, history, reports = make_tools(500, wire), [], []
    context = Context(window, session="s", output_reserve=2000, policy={"tools_on_demand": on_demand})

    def fit():
        fitted = context.fit(history, tools, wire=wire_name, model=model)
        reports.append(fitted.report)
        declared = [wire.tool_name(tool) for tool in fitted.tools if not tool.get("defer_loading")]
        return fitted, declared + [name for message in fitted.messages for name in wire.read(message).defines]

    def call(name, arguments, result):
        made = Call(f"c{len(history)}", name, json.dumps(arguments))
        history.extend([asked := wire.asking(made), *wire.answers([made], [asked], result)])
        return fit()

    task, searches = -1, 0
    for step in range(STEPS):
        if step * TASKS // STEPS > task:
            task += 1
            needs = chance.sample(list(product(VERBS, THINGS)), 4)
            history.extend([wire.assistant_message("That is done.")] if history else [])
            history.append(wire.user_message(f"Now {needs[0][0]} every old {needs[0][1]} in {SERVERS[task]}."))
            fitted, usable = fit()
        verb, thing = chance.choice(needs)
        if (name := f"{SERVERS[task]}__{verb}_{thing}") not in usable:
            query, searches = {"query": f"{verb} a {thing} in {SERVERS[task]}"}, searches + 1
            fitted, usable = call(
                "trimtab_find_tools", query, fitted.conversation.dispatch("trimtab_find_tools", query)
            )
        assert name in usable
        result = " ".join(f"Record R-{chance.randrange(10**5)} is now at revision {at}." for at in range(25))
        fitted, usable = call(name, {"id": f"R-{step}"}, result)
    bill = sum(r.reused_tokens * CACHE_READ + (r.tokens - r.reused_tokens) * CACHE_WRITE for r in reports)
    lost, largest = sum(report.compacted for report in reports), max(report.tokens for report in reports)
    return f"bill {bill:>11,.0f}  largest {largest:>7,}  searches {searches:>2}  cache lost {lost:>2} times"


def call_seconds(many, turn):
    tools = make_tools(many, wire_named("chat"))
    context = Context(200_000, session="s", policy={"tools_on_demand": True})
    history = [{"role": "user", "content": "Create an account in billing."}]
    for step in range(200):
        started = time.process_time()
        context.fit(history, tools)
        yield time.process_time() - started
        function = {"name": "billing__create_account", "arguments": "{}"}
        said = [
            {"role": "assistant", "content": "Done."},
            {"role": "user", "content": turn.format(step)},
        ]
        called = [
            {"role": "assistant", "tool_calls": [{"id": f"c{step}", "type": "function", "function": function}]},
            {"role": "tool", "tool_call_id": f"c{step}", "content": f"Account {step} was created."},
        ]
        history += said if turn else called


if __name__ == "__main__":
    for window, on_demand, *provider in [
        (16_000, False),
        (16_000, True),
        (200_000, False),
        (200_000, True),
        (200_000, False, "anthropic", "claude-sonnet-4-5"),
        (200_000, True, "anthropic", "claude-sonnet-4-5"),
    ]:
        try:
            outcome = run(window, on_demand, *provider)
        except BudgetError:
            outcome = "BudgetError"
        print(f"{window:>7,} {'on demand' if on_demand else 'all tools'} {'Claude' if provider else '':8} {outcome}")
    for turn in ("", "Create account {} in billing.", "Update template {} in the wiki, then list the fleet's alerts."):
        # In turns, so that the machine's changing load falls on both alike.
        pairs = zip(call_seconds(20, turn), call_seconds(5000, turn), strict=True)
        for many, times in zip((20, 5000), zip(*pairs, strict=True), strict=True):
            median, first = statistics.median(times) * 1000, times[0] * 1000
            print(f"{many:>5,} tools: {median:.2f} ms, first call {first:.0f} ms. {turn or 'A tool step.'}")
