from tests.lifecycle.dialogue import Dialogue, tool
from trimtab import Context, Policy

TOOLS = [tool(name) for name in ("bank_balance", "bank_pay", "weather")]


def test_a_tools_own_name_wins_and_then_the_longest_glob():
    policy = Policy(tools={name: {"confidence": name} for name in ("*", "bank_*", "bank_pay")})
    assert [policy.tool(name).confidence for name in ("bank_pay", "bank_balance", "weather")] == [
        "bank_pay",
        "bank_*",
        "*",
    ]


def test_names_that_match_nothing_are_reported_once():
    policy = {"tools": {"bank_*": {"invalidates": ["bnak_balance"]}, "crm_*": {"read_only": True}}}
    dialogue = Dialogue(Context(32_000, policy=policy), tools=TOOLS)
    (warning,) = dialogue.user("Hello.").report.warnings
    assert warning.endswith("crm_*, bnak_balance.")
    dialogue.answer()
    assert not dialogue.user("Again.").report.warnings


def test_a_skill_takes_globs():
    policy = {"skills": {"bank": {"tools": ["bank_*"], "keywords": ["invoice"]}}}
    dialogue = Dialogue(Context(32_000, policy=policy), tools=TOOLS)
    assert dialogue.user("Is it raining?").request["tools"] == TOOLS[2:]
    dialogue.answer()
    assert dialogue.user("Pay the invoice.").request["tools"] == TOOLS
