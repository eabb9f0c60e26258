import json
import os
import re
import subprocess
import sys

from typer.testing import CliRunner

from tests.validators import check_mistral
from trimtab.cli import app
from trimtab.demo.story import FACTS, RULE, TOOLS, conversation


def demo(*arguments):
    return json.loads(CliRunner().invoke(app, ["demo", "--json", *arguments], catch_exceptions=False).stdout)


def command(*arguments, **environment):
    line = [sys.executable, "-m", "trimtab", "demo", *arguments]
    return subprocess.run(line, capture_output=True, text=True, env=os.environ | environment)


def test_trimtab_keeps_what_truncation_loses():
    result = demo()
    full, truncated, ours = (result["runs"][name] for name in ("full", "keep-last", "trimtab"))
    assert ours["rule_kept"] and ours["calls_with_rule"] == result["calls_since_rule"]
    assert list(ours["facts_recalled"].values()) == [True, True]
    assert not truncated["rule_kept"] and not any(truncated["facts_recalled"].values())
    assert max(ours["largest_request"], truncated["largest_request"]) <= result["window"] < full["largest_request"]
    assert ours["bill"] < full["bill"]


def test_the_figures_follow_the_window_and_the_policy(tmp_path):
    policy = tmp_path / "uncached.toml"
    policy.write_text("[prices]\ncache_read = 1\ncache_write = 1\n")
    runs = demo("--window", "1m", "--policy", str(policy))["runs"]
    assert runs["keep-last"] == runs["full"] and runs["keep-last"]["rule_kept"]
    assert all(run["bill"] == run["tokens_sent"] for run in runs.values())


def test_the_conversation_is_valid_and_says_each_thing_once():
    messages = conversation()
    check_mistral({"messages": messages[:-1], "tools": TOOLS})
    texts = [message["content"] or "" for message in messages]
    assert sum(RULE in text for text in texts) == 1
    for fact in FACTS:
        assert sum(fact.answer in text for text in texts[: texts.index(fact.question) + 1]) == 1


def test_the_table_prints_on_a_plain_terminal():
    done = command(PYTHONIOENCODING="ascii")
    assert done.returncode == 0 and not done.stderr
    assert re.search(r"The rule, at the end\W+kept\W+lost\W+kept", done.stdout)


def test_a_window_too_small_for_the_tools_is_a_clear_error():
    done = command("--window", "100")
    assert done.returncode == 1 and "tool schemas" in done.stderr and "Traceback" not in done.stderr
