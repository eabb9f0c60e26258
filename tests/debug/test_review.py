import json
import random

from tests.histories import History, log_text
from trimtab import Context
from trimtab.debug import Debugger, flags, flow, halve, rules

RULE = "Never ship anything on a Sunday."


def last_call(history, **options):
    return Debugger.replay(history.body(), **options).call()


def flagged(history):
    return [(flag.kind, flag.detail) for flag in flags(last_call(history))]


def test_a_clean_request_has_no_flags():
    assert flagged(History().user(RULE).work(3).say("Done.").user("Thanks.")) == []


def test_a_rule_under_much_tool_output_is_flagged_until_it_is_said_again():
    history = History().user(RULE).work(20)
    ((kind, detail),) = flagged(history)
    assert kind == "drowned instruction" and RULE in detail
    assert flagged(history.say("Done.").user(RULE)) == []


def test_a_failed_call_is_flagged_once_the_model_has_moved_on():
    history = History().user("Go.").call("lookup", {"q": "a"}, "Error: missing required argument 'query'")
    assert flagged(history) == []
    ((kind, detail),) = flagged(history.call("lookup", {"query": "a"}, "ok"))
    assert kind == "failed example" and "it worked with" in detail


def test_the_older_of_two_copies_and_an_outdated_read_are_redundant():
    text = log_text(random.Random(0), 20)
    history = History().user("Go.").call("a", {}, text).call("b", {}, f"{text}\nend")
    history.call("read_file", {"path": "x.py"}, "old").call("read_file", {"path": "x.py"}, "new")
    assert {(flag.kind, flag.block) for flag in flags(last_call(history))} == {
        ("redundant", "m2.0"),
        ("redundant", "m6.0"),
    }


def test_fields_that_nobody_used_are_named():
    rows = [{"code": f"OR{n}77", "price": n, "audit": {"trace": f"tr{n}" * 20}} for n in range(9)]
    history = History().user("What is the price?").call("orders", {}, json.dumps(rows)).say("OR377.").user("Thanks.")
    ((kind, detail),) = flagged(history)
    assert kind == "unused fields" and "audit.trace" in detail and "code" not in detail and "price" not in detail


def test_halving_spares_instructions_and_what_the_request_is_about():
    history = History().user(RULE).call("lookup", {}, "Zebra permit ZP-1 expires in May.").work(10).say("Done.")
    version = last_call(history.user("When does the zebra permit ZP-1 expire?"))
    going = halve(version)
    assert 0.5 <= sum(block.tokens for block in going) / version.summary.tokens < 0.65
    assert not any(word in block.text for block in going for word in ("Sunday", "ZP-1", "back-office"))
    assert sum(block.kind == "call" for block in going) == sum(block.kind == "result" for block in going)


def test_rules_say_whether_they_are_in_view():
    history = History().user(RULE).say("OK.").chatter(60).user("Go.")
    for policy, shown in (("default", True), ("keep-last", False)):
        rule = rules(last_call(history, window=2500, policy=policy))[0]
        assert (rule.text, rule.block is not None) == (RULE, shown)


def paths(graph):
    labels = {node.id: node.label for node in graph.nodes}
    return {(labels[edge.start], labels[edge.end]) for edge in graph.edges}


def test_the_flow_follows_each_source_through_what_was_done_to_it():
    rows = json.dumps([{"order": n, "state": "open"} for n in range(20)])
    graph = flow(last_call(History().user(RULE).say("OK.").user("Go.").call("orders", {}, rows).work(21), window=3000))
    assert {("tool: orders", "densified"), ("user", "quoted"), ("densified", "calls 1–4")} <= paths(graph)
    assert [mark.split(": pile-up")[0] for mark in graph.marks] == ["tool: lookup"]
    assert flow(last_call(History().user("Go.").work(2))).marks == []


def test_data_that_reaches_a_scope_by_a_side_road_is_marked():
    context = Context(3000, session="s", policy={"scopes": {"mailer": {"turns": 2}, "clerk": {"tools": ["billing"]}}})
    history = History().user("Find order OR-1234.").call("billing", {}, "OR-1234 was paid from IBAN-DE4450.")
    history.say("OR-1234 came from IBAN-DE4450.").user("Write to them.").fit(context)
    for name in ("mailer", "clerk"):
        context.conversation().scope(name)
    graph = flow(Debugger(context).call())
    assert graph.marks == ["scope: mailer: saw data of billing outside its scope: IBAN-DE4450, in its turns"]
    assert ("verbatim", "scope: clerk") in paths(graph)
    assert graph.mermaid().count("-.->") == 2


def test_names_stay_text_in_mermaid():
    name = 'x"]\nclick n0 <b>`%%'
    text = flow(last_call(History().user("Go.").call(name, {}, "ok"))).mermaid()
    assert '["tool: x#34;#93;#10;click n0 #60;b#62;#96;#37;#37;"]' in text
