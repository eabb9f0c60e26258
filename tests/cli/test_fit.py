import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from tests.engine.promises import request_size
from tests.histories import VALIDATORS, WIRES, History
from trimtab import Context, InputError
from trimtab.cli import app

MESSAGES = History().user("订单到了吗？").call("lookup", {"q": "a"}, "已发货").body()["messages"]


@pytest.fixture
def fit(tmp_path):
    def run(text, *options, encoding="utf-8"):
        (path := tmp_path / "input.json").write_bytes(text.encode(encoding))
        return CliRunner().invoke(
            app, ["fit", str(path), *options], env={"TRIMTAB_STORE": None}, catch_exceptions=False
        )

    return run


@pytest.mark.parametrize("wire", WIRES)
def test_a_request_is_fitted_on_stdout_with_its_zones_on_stderr(fit, wire):
    result = fit(json.dumps(History(wire).user("Audit the yard.").work(60).body(temperature=0)), "--window", "4k")
    request = json.loads(result.stdout)
    VALIDATORS[wire](request)
    assert request_size(request) < 4000 and request["temperature"] == 0
    assert all(word in result.stderr for word in ("system", "state", "data", "history", "output", "Compacted"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        json.dumps(MESSAGES, ensure_ascii=False, indent=2),
        json.dumps({"messages": MESSAGES}),
        "\r\n".join(map(json.dumps, MESSAGES)) + "\r\n\r\n",
    ],
    ids=["array", "body", "lines"],
)
def test_each_form_of_file_gives_the_same_request(fit, text, encoding):
    result = fit(text, "--window", "8k", encoding=encoding)
    assert json.loads(result.stdout) == {"messages": MESSAGES} and "订单" in result.stdout


def test_the_window_may_come_from_a_model_and_the_report_may_be_json(fit):
    body = {"model": "gpt-4o", "messages": MESSAGES}
    assert json.loads(fit(json.dumps(body), "--json").stderr)["window"] == 128_000
    assert json.loads(fit(json.dumps(body), "--json", "--model", "gpt-4").stderr)["window"] == 8192
    assert (
        json.loads(fit(json.dumps(body), "--json", "--window", "8k", "--output-reserve", "0").stderr)["window"] == 8000
    )


def test_a_call_is_logged_in_the_store_that_is_named(fit, store):
    fit(json.dumps(MESSAGES), "--window", "8k", "--store", store, "--session", "s")
    with Context(store=store) as context:
        assert context.conversation("s").recall("已发货")[0].tool == "lookup"


@pytest.mark.parametrize(
    ("text", "cause"),
    [("", "must hold"), ('[{"role": "user",\n}]', "line 2"), ("[1]", "must hold"), ("[] []", "2 requests")],
)
def test_a_bad_file_is_an_error_that_names_the_cause(fit, text, cause):
    with pytest.raises(InputError, match=cause):
        fit(text, "--window", "8k")


def test_an_error_is_one_line_and_a_failing_status():
    command = [sys.executable, "-m", "trimtab", "fit", "-"]
    done = subprocess.run(command, input=json.dumps(MESSAGES), capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1) and "--window" in done.stderr


def test_a_rule_that_left_cannot_drive_the_terminal(fit):
    history = History()
    for number in range(150):
        history.user(f"From now on, never ship crate \x1b[2J{number} through gate {number * 7}.").say("OK.")
    result = fit(json.dumps(history.user("Go on.").body()), "--window", "1500")
    assert "Left the view" in result.stderr and "\\x1b[2J" in result.stderr and "\x1b[2J" not in result.stderr
