import re
from pathlib import Path

import pytest

from tests.lifecycle.dialogue import Dialogue
from trimtab import ConfigError, Context, Policy, Scope, Skill, ToolPolicy
from trimtab.policy import PRESETS

TOML = 'preset = "local"\n[lifetimes]\ntool_result_steps = 3\n[tools."查询"]\nread_only = true\n'


@pytest.mark.parametrize("preset", ["chat", "coding", "rag", "analysis", "audit", "local"])
def test_each_preset_suggests_a_temperature_and_fits_a_long_chat(preset):
    dialogue = Dialogue(Context(4000, policy=preset))
    dialogue.chat(30)
    assert 0 <= dialogue.context.policy.temperature <= 1
    assert dialogue.decided("archived")
    assert "temperature" not in dialogue.fitted.request


@pytest.mark.parametrize("saved", [TOML, "\ufeff" + TOML.replace("\n", "\r\n")])
def test_a_file_changes_only_the_keys_that_it_names(tmp_path, saved):
    (tmp_path / "mine.toml").write_bytes(saved.encode())
    policy = Policy.load(tmp_path / "mine.toml")
    assert (policy.name, policy.lifetimes.recent_turns, policy.lifetimes.tool_result_steps) == ("mine", 2, 3)
    assert policy.tool("查询").read_only
    assert Policy.load(policy.model_dump(mode="json")) == policy


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"lifetime": {}}, "unknown key lifetime (did you mean lifetimes?)"),
        ({"tools": {"pay": {"readonly": True}}}, "unknown key tools.pay.readonly (did you mean read_only?)"),
        ({"recent_turns": 2}, "unknown key recent_turns (it belongs in another table)"),
        ({"lifetimes": {"recent_turns": True}}, "lifetimes.recent_turns"),
        ({"summaries": {"deadline": float("inf")}}, "summaries.deadline"),
        ({"tools": {"pay": {"invalidates": "get"}}}, "tools.pay.invalidates: Input should be a list"),
        ({"tools": {"pay": {"fields": "a["}}}, "tools.pay.fields"),
        ({"preset": "fast"}, "'fast'"),
        ("codign", "neither a file nor a preset"),
        (7, "not 7"),
    ],
)
def test_a_mistake_is_named(settings, named):
    with pytest.raises(ConfigError, match=re.escape(named)):
        Context(8000, policy=settings)


@pytest.mark.parametrize("part", [Policy, ToolPolicy, Skill, Scope])
def test_the_parts_raise_the_same_error(part):
    with pytest.raises(ConfigError, match="unknown key colour"):
        part(colour="red")


@pytest.mark.parametrize("content", [b"[caps\n", TOML.encode("utf-16")])
def test_an_unreadable_file_is_named(tmp_path, content):
    (tmp_path / "mine.toml").write_bytes(content)
    with pytest.raises(ConfigError, match=r"mine\.toml"):
        Policy.load(str(tmp_path / "mine.toml"))


def test_every_key_and_preset_is_documented():
    page = (Path(__file__).parents[2] / "docs" / "policies.md").read_text(encoding="utf-8")
    schema = Policy.model_json_schema()
    keys = {key for table in (schema, *schema["$defs"].values()) for key in table["properties"]}
    assert not [key for key in {*keys, *PRESETS} if not re.search(rf"`\[?(\w+\.)?{key}\b", page)]
