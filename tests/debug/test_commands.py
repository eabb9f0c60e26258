import json
import shlex
import sys

import pytest
from typer.testing import CliRunner

from tests.histories import History
from trimtab import Context, TrimtabError
from trimtab.cli import app


def run(*words):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture
def sent(tmp_path, monkeypatch):
    """The requests of a conversation in the store that the commands read."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TRIMTAB_STORE", "log.db")
    history = History().user("Never ship on a Sunday. \x1b]0;title\x07 [red]货物[/red]")
    with Context(2500, store="log.db", session="depot") as context:
        requests = [json.loads(json.dumps(history.work(1).fit(context).request)) for _ in range(12)]
    history.say("Done.").user("Next.").work(12)
    (tmp_path / "run.json").write_text(json.dumps(history.body()), encoding="utf-16")
    return requests


def test_show_lists_and_dumps(sent):
    assert "depot" in run("show", "--conversations")
    assert len(run("show", "--calls").splitlines()) == len(sent) + 1
    assert json.loads(run("show", "--request")) == sent[-1]
    assert json.loads(run("show", 3, "--session", "depot", "--request")) == sent[2]
    assert run("show", "--zone", "system").strip() == sent[0]["messages"][0]["content"]
    assert "would go" in run("show", "--half")
    assert json.loads(run("show", "--json"))["number"] == 12


def test_a_conversation_cannot_drive_the_terminal(sent):
    for command in (("show", 1, "--zone", "data"), ("why", "货物", 1), ("show", 1)):
        printed = run(*command)
        assert "\\x1b]0;title\\x07" in printed and "\x07" not in printed
    assert "[red]货物[/red]" in run("show", 1, "--zone", "data")


def test_the_other_commands_read_the_store(sent):
    assert "The prefix holds" in run("diff", 2)
    assert "The prefix broke" in run("diff", 1, 12)
    assert "Left the view: " in run("diff", 1, 12, "--all")
    found = json.loads(run("why", "Sunday", "--json"))
    assert found["seen"] and "[red]货物[/red]" in run("show", "--original", found["places"][0]["handle"])
    assert run("flow").startswith("flowchart LR")
    assert json.loads(run("rollback", 2)) == sent[1]
    assert json.loads(run("show", "--calls", "--json"))[-1]["parent"] == 2


def test_a_transcript_is_replayed_without_touching_the_store(sent):
    assert "policy full" in run("show", "run.json")
    assert "was dropped at call" in run("why", "Sunday", "run.json", "--window", "2k", "--policy", "keep-last")
    assert "saw it in the state zone" in run("why", "Sunday", "run.json", "--window", "2k")
    assert json.loads(run("rollback", "run.json", 3, "--json"))["messages"] == sent[1]["messages"]
    assert len(json.loads(run("show", "--calls", "--json"))) == len(sent)


def test_bisect_saves_a_case_and_never_overwrites_a_file(sent, tmp_path):
    judge = shlex.join([sys.executable, "-Sc", "import sys; sys.exit(b'Sunday' not in sys.stdin.buffer.read())"])
    command = ("bisect", "run.json", "--judge", judge, "--save", "case.json", "--json")
    assert [block["id"] for block in json.loads(run(*command))["culprits"]] == ["m0.0"]
    assert "Sunday" in json.loads((tmp_path / "case.json").read_bytes())["must_not_see"][0]
    with pytest.raises(TrimtabError, match="new file"):
        run(*command)


@pytest.mark.parametrize(
    ("command", "problem"),
    [
        ("show 13", "no call 13"),
        ("show 0", "no call 0"),
        ("show 1 2", "at most one"),
        ("show --store nowhere.db", "no store"),
        ("show nowhere.json", "Cannot read"),
        ("show -c nobody", "No conversation"),
        ("show --policy coding", "replay a transcript"),
        ("show run.json --policy mask", "window"),
        ("show --calls --half", "only one"),
        ("diff 1", "first on its branch"),
        ("rollback run.json", "number of the call"),
        ("bisect --pattern x", "--upstream"),
        ("bisect --judge ./no-such-judge", "Cannot run"),
    ],
)
def test_a_mistake_is_named(sent, command, problem):
    with pytest.raises(TrimtabError, match=problem):
        run(*command.split())


def test_ui_takes_its_token_from_the_environment(sent, monkeypatch):
    monkeypatch.setenv("TRIMTAB_TOKEN", "short")
    with pytest.raises(TrimtabError, match="16 to 512"):
        run("ui", "--port", 0)
