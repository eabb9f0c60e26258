import copy
import json
import random

import pytest

from tests import validators
from trimtab import BudgetError, Context, recall_tools
from trimtab.messages import Call
from trimtab.wire import wire_named

FIND = "trimtab_find_tools"
SUBJECTS = {
    "billing": ["invoice", "refund", "subscription", "coupon", "payout"],
    "calendar": ["meeting", "reminder", "holiday", "room", "attendee"],
    "cluster": ["pod", "volume", "secret", "ingress", "node"],
    "forge": ["issue", "branch", "release", "webhook", "milestone"],
    "warehouse": ["pallet", "shipment", "supplier", "barcode", "shelf"],
}
VERBS = ["create", "delete", "list", "update", "archive", "export"]
CLAUDE = "claude-sonnet-4-5"
in_each_format = pytest.mark.parametrize("wire", ["chat", "anthropic", "responses"])


def catalogue(wire="chat"):
    define = wire_named(wire).tool_definition
    schema = {"type": "object", "properties": {"id": {"type": "string", "description": "Which one is meant. " * 15}}}
    tools = [
        define(f"mcp__{server}__{verb}_{thing}", f"{verb.title()} one {thing}.", copy.deepcopy(schema))
        for server, things in SUBJECTS.items()
        for thing in things
        for verb in VERBS
    ]
    return [*tools, define("tianqi", "查询一个城市的天气预报", {"type": "object"})]


class Agent:
    def __init__(self, wire="chat", window=16_000, store=None, policy=None, **fields):
        self.wire, self.history, self.tools, self.fields = wire_named(wire), [], catalogue(wire), fields
        self.settings = {"window": window, "store": store, "policy": {"tools_on_demand": True, **(policy or {})}}
        self.restart()

    def restart(self):
        self.context = Context(session="s", clock=lambda: 1e9, **self.settings)  # The note gives the minute.

    def fit(self, **fields):
        body = {self.wire.history_key: self.history, "tools": self.tools, **self.fields, **fields}
        self.fitted = self.context.fit_request(body, wire=self.wire.name)
        return self.fitted.report

    def user(self, text, **fields):
        self.history += [self.wire.assistant_message("Done.")] if self.history else []
        self.history.append(self.wire.user_message(text))
        return self.fit(**fields)

    def call(self, name, result=None, **arguments):
        call = Call(f"c{len(self.history)}", name, json.dumps(arguments))
        result = result or self.fitted.conversation.dispatch(name, arguments)
        self.history += [asked := self.wire.asking(call), *self.wire.answers([call], [asked], result)]
        return self.fit()

    @property
    def declared(self):
        return [self.wire.tool_name(tool) for tool in self.fitted.tools if not tool.get("defer_loading")]

    @property
    def referred_to(self):
        return [name for message in self.fitted.messages for name in self.wire.read(message).defines]


def test_schemas_that_do_not_fit_name_the_setting():
    with pytest.raises(BudgetError, match="tools_on_demand"):
        Context(8000).fit([{"role": "user", "content": "Hello."}], catalogue())
    with pytest.raises(BudgetError) as raised:
        Context(2000).fit([{"role": "system", "content": "word " * 3000}, {"role": "user", "content": "Hello."}])
    assert "tools_on_demand" not in str(raised.value)


@in_each_format
def test_what_matches_is_declared_and_the_rest_is_found(wire):
    agent = Agent(wire)
    before = copy.deepcopy(agent.tools)
    agent.user("Delete the coupon SAVE10.")
    assert "mcp__billing__delete_coupon" in agent.declared and len(agent.declared) <= 21
    assert agent.declared[-1] == FIND and "warehouse (30)" in str(agent.fitted.tools[-1])
    assert not agent.call("mcp__billing__delete_coupon", "deleted").compacted
    assert not agent.user("Thanks, that was quick.").compacted
    assert agent.call(FIND, query="export shipments").reason == "other tools are declared"
    assert {"mcp__warehouse__export_shipment", "mcp__billing__delete_coupon"} <= set(agent.declared)
    agent.user("明天北京的天气怎么样？")
    assert "tianqi" in agent.declared and agent.tools == before


def test_the_finder_answers_mistakes_in_words():
    agent = Agent()
    agent.user("Hello.")
    dispatch = agent.fitted.conversation.dispatch
    assert "No tool matches" in dispatch(FIND, '{"query": "zzz"}') and "needs a string" in dispatch(FIND, "{")
    assert json.loads(dispatch(FIND, {"query": "tianqi, mcp__forge__list_issue"}))["found"][:2] == [
        "tianqi",
        "mcp__forge__list_issue",
    ]
    for junk in ("[]", '{"found": 3}', '{"found": [{}, "absent"]}', "Error"):
        assert not agent.call(FIND, junk).compacted


def test_a_hidden_tool_is_loaded_by_a_call_by_tool_choice_or_by_the_policy():
    agent = Agent(policy={"tools": {"*_node": {"always_declared": True}}})
    agent.tools += recall_tools()
    agent.user("Hello.")
    assert agent.declared == [
        *(f"mcp__cluster__{verb}_node" for verb in VERBS),
        "trimtab_recall",
        "trimtab_expand",
        FIND,
    ]
    agent.call("tianqi", "晴")
    agent.user("Go on.", tool_choice={"type": "function", "function": {"name": "mcp__forge__list_issue"}})
    assert {"tianqi", "mcp__forge__list_issue"} <= set(agent.declared)
    assert not agent.user("And again.").compacted


def test_a_short_list_and_one_that_the_caller_defers_pass_unchanged():
    for change in (
        lambda tools: tools[:12],
        lambda tools: [tools[0], *({**t, "defer_loading": True} for t in tools[1:])],
    ):
        agent = Agent("anthropic")
        agent.tools = change(agent.tools)
        agent.user("Delete the coupon.")
        assert agent.fitted.tools == agent.tools


def test_hosted_tools_and_the_cache_marker_stay():
    agent, hosted = Agent("anthropic"), {"type": "web_search_20250305", "name": "web_search"}
    agent.tools = [hosted, *agent.tools[:-1], {**agent.tools[-1], "cache_control": {"type": "ephemeral"}}]
    agent.user("Delete the coupon.")
    assert agent.fitted.tools[0] == hosted
    assert [tool["name"] for tool in agent.fitted.tools if "cache_control" in tool] == [FIND]


def test_a_skill_brings_its_tools_and_others_wait_to_be_found():
    skills = {"money": {"tools": ["mcp__billing__*_refund"], "keywords": ["chargeback"], "prompt": "Use euros."}}
    agent = Agent(policy={"skills": skills})
    agent.user("Update one refund.")
    assert not any("refund" in name for name in agent.declared)
    agent.call(FIND, query="mcp__billing__update_refund")
    assert "mcp__billing__update_refund" in agent.declared
    assert agent.user("We have a chargeback.").reason == "the skills changed"
    assert {f"mcp__billing__{verb}_refund" for verb in VERBS} <= set(agent.declared)


def test_edits_made_in_place_are_counted_before_they_are_sent():
    agent = Agent()
    agent.user("Delete the coupon.")
    agent.fitted.tools[0]["function"]["description"] += " Mind the currency."
    assert agent.user("Thanks.").reason == "the tools changed"
    agent.tools[-1]["function"]["description"] += " word" * 900
    size = agent.fitted.report.zones["system"]
    assert agent.call("tianqi", "晴").zones["system"] > size + 500


def test_claude_loads_by_reference_and_keeps_its_cache(tmp_path):
    agent = Agent("anthropic", 200_000, tmp_path / "s.db", model=CLAUDE)
    size = agent.user("Delete the coupon.").zones["system"]
    sent = agent.fitted.tools
    assert len(sent) == len(agent.tools) + 1 and len(agent.declared) <= 21
    report = agent.call(FIND, query="mcp__warehouse__export_shipment")
    assert agent.referred_to[0] == "mcp__warehouse__export_shipment" and report.zones["system"] > size
    assert {block["type"] for block in agent.fitted.messages[-1]["content"][0]["content"]} == {"tool_reference"}
    agent.restart()
    assert not report.compacted and not agent.call("mcp__warehouse__export_shipment", "exported").compacted
    assert agent.fitted.tools == sent
    agent.tools = [tool for tool in agent.tools if tool["name"] != "mcp__warehouse__export_shipment"]
    agent.user("Thanks.")
    assert agent.referred_to and "mcp__warehouse__export_shipment" not in agent.referred_to
    agent.user("Thanks again.", model="another-model")
    assert not agent.referred_to and len(agent.declared) == len(agent.fitted.tools)


@pytest.mark.parametrize(("wire", "model"), [("chat", "m"), ("responses", "m"), ("anthropic", CLAUDE)])
def test_a_long_run_fits_has_its_tools_and_survives_restarts(wire, model, tmp_path):
    steady, restarted = Agent(wire, 8000, model=model), Agent(wire, 8000, tmp_path / "s.db", model=model)
    chance = random.Random(7)
    for step in range(40):
        server = list(SUBJECTS)[step // 8]
        name = f"mcp__{server}__{chance.choice(VERBS)}_{chance.choice(SUBJECTS[server])}"
        if chance.random() < 0.2:
            restarted.restart()
        for agent in (steady, restarted):
            if step % 8 == 0:
                agent.user(f"Tidy up every {SUBJECTS[server][0]}.")
            if name not in agent.declared + agent.referred_to:
                agent.call(FIND, query=name)
            assert name in agent.declared + agent.referred_to
            report = agent.call(name, f"Record {step} was changed. " * 25, id=str(step))
            assert report.tokens + report.output_reserve <= 8000
        getattr(validators, f"check_{wire}")({"max_tokens": 500, **steady.fitted.request})
        assert steady.fitted.request == restarted.fitted.request


def test_a_tool_is_found_wherever_it_stands_among_thousands():
    names = [f"{verb}_thing{number}" for number in range(600) for verb in ("delete", "create")]
    tools = [{"type": "function", "function": {"name": name}} for name in names]
    fitted = Context(16_000, policy={"tools_on_demand": True}).fit([{"role": "user", "content": "Hello."}], tools)
    for number in (7, 590):
        answer = fitted.conversation.dispatch(FIND, {"query": f"create a thing{number}"})
        assert json.loads(answer)["found"][0] == f"create_thing{number}"


def test_a_tool_added_to_the_same_list_is_seen():
    agent = Agent()
    agent.user("Delete the coupon.")
    agent.tools.append(agent.wire.tool_definition("water_plants", "Water the plants.", {"type": "object"}))
    agent.user("Water the plants.")
    assert "water_plants" in agent.declared


def test_a_tool_that_is_loaded_later_brings_the_rest_of_its_server_where_there_is_room():
    context, tools = Context(200_000, session="s", policy={"tools_on_demand": True}), catalogue()
    history = [{"role": "user", "content": "Create an invoice."}]
    context.fit(history, tools)
    history += [{"role": "assistant", "content": "Done."}, {"role": "user", "content": "Now delete the webhook."}]
    declared = {tool["function"]["name"] for tool in context.fit(history, tools).tools}
    assert {f"mcp__forge__{verb}_{thing}" for verb in VERBS for thing in SUBJECTS["forge"]} <= declared
