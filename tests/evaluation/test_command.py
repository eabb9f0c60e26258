import json
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from typer.testing import CliRunner

from tests.evaluation.talks import RULE, Talk, model_server
from trimtab import Context, TrimtabError
from trimtab.cli import app

HOSTILE = "<script>alert(1)</script>[bold]\x1b[2J\ud83d"


def run(*arguments, **environment):
    return CliRunner().invoke(app, ["eval", *map(str, arguments)], env=environment, catch_exceptions=False)


@pytest.fixture
def case(tmp_path):
    probes = [{"ask": "Which folder?", "answer": "/srv/archive"}]
    Talk().turn(RULE).filler(15).case(must_see=RULE, probes=probes).save(tmp_path / "case.json")
    return tmp_path / "case.json"


def test_a_regression_case_decides_the_exit_status(case):
    broken, fixed = run("replay", case, "--policy", "keep-last"), run("compare", "keep-last", "default", case)
    assert (broken.exit_code, fixed.exit_code) == (1, 0)
    assert f"{RULE!r} is not in view" in broken.stdout
    assert "Fixed" in fixed.stdout
    assert run("replay", case, "--require", "tokens<=10").exit_code == 1


@pytest.mark.parametrize(
    ("arguments", "passed"),
    [
        (["replay", "CASE"], True),
        (["compare", "default", "keep-last", "CASE", "CASE"], False),
        (["pollute", "CASE", "--policy", "full"], False),
        (["stress", "--tasks", "200", "--policy", "mask", "--language", "zh"], True),
    ],
)
def test_each_command_gives_json_and_a_page_with_plots(case, tmp_path, arguments, passed):
    done = run(*(case if word == "CASE" else word for word in arguments), "--json", "--html", tmp_path / "page.html")
    assert (json.loads(done.stdout)["passed"], done.exit_code) == (passed, 0 if passed else 1)
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    plots = [ElementTree.fromstring(svg) for svg in re.findall(r"<svg.*?</svg>", page)]
    assert len(plots) >= 2
    assert not re.search(r"src=|href=|url\(|<script", page)


def test_a_transcripts_text_stays_text(tmp_path):
    path, page = tmp_path / "case.json", tmp_path / "page.html"
    talk = Talk().turn(f"Never run {HOSTILE} here.").filler(15)
    body = talk.body | {"id": HOSTILE[:-1], "kinds": HOSTILE[:-1], "budget": 1200, "must_see": "<img src=x>"}
    path.write_text(json.dumps(body))
    for command in (["replay", "--policy", "keep-last"], ["compare", "full", "keep-last"]):
        done = run(*command, path, "--html", page)
        assert "</script>[bold]" in done.stdout
        assert "\x1b" not in done.stdout
        assert "&lt;script&gt;" in page.read_text(encoding="utf-8")
        assert not re.search("<script|<img", page.read_text(encoding="utf-8"))


def test_a_store_is_measured_as_sent_or_run_through_another_policy(tmp_path):
    store = tmp_path / "store.db"
    with Context(1200, store=store, session="s") as context:
        for call in Talk().turn(RULE).filler(12).case().calls():
            context.fit_request(call.body)
    sent, again = (
        json.loads(run("replay", "--store", store, *more, "--json").stdout) for more in ([], ["--policy", "keep-last"])
    )
    assert (sent["strategy"], sent["summary"]["retention"]) == ("as sent", 1)
    assert again["summary"]["retention"] < 1


def test_compare_asks_the_upstream_with_the_key_from_the_environment(case):
    with model_server(lambda text: "/srv/archive" if "/srv/archive" in text else "None.") as (url, seen):
        options = ["--upstream", url, "--model", "tiny", "--json"]
        done = run("compare", "keep-last", "default", case, *options, TRIMTAB_UPSTREAM_KEY="sk-test")
    assert json.loads(done.stdout)["differences"]["accuracy"]["change"] == 1
    assert {call.headers["authorization"] for call in seen} == {"Bearer sk-test"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["replay", "CASE", "--model", "x"], "go together"),
        (["replay", "CASE", "--store", "x.db"], "either files or a store"),
        (["replay", "--store", "missing.db"], "no store"),
        (["replay", "missing.json"], "Cannot read missing.json"),
        (["stress", "--html", "missing/page.html"], "no folder"),
        (["compare", "ful", "default", "CASE"], "ful is not"),
    ],
)
def test_a_mistake_is_explained(case, arguments, cause):
    with pytest.raises(TrimtabError, match=cause):
        run(*(case if word == "CASE" else word for word in arguments))


def test_the_benchmark_runs_on_each_format_and_writes_its_plot(tmp_path):
    paths = [tmp_path / f"{wire}.json" for wire in ("chat", "anthropic", "responses")]
    for path in paths:
        Talk(path.stem).turn(RULE).filler(12).case(probes=[{"ask": "?", "needs": RULE}]).save(path)
    script = Path(__file__).parents[2] / "benchmarks" / "peers.py"
    command = [sys.executable, script, *paths, "--only", "trimtab,keep-last", "--json", "out.json"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    for rows in json.loads((tmp_path / "out.json").read_text())["sets"].values():
        assert [(row["missed"], row["invalid"]) for row in rows.values()] == [(0, 0), (1, 0)]
    assert len(ElementTree.parse(tmp_path / "peers.svg").findall(".//{*}g")) == 9


def test_the_tables_print_where_the_output_is_not_utf8(case):
    done = CliRunner(charset="ascii").invoke(app, ["eval", "compare", "full", "default", str(case)])
    assert (done.exit_code, done.stdout.split()[-1]) == (0, "Passed")


def test_a_case_that_bisect_saves_fails_under_truncation_and_passes_under_the_engine(case, tmp_path):
    judge = tmp_path / "judge.py"
    judge.write_text("import sys; sys.exit('Never delete' in sys.stdin.read())")
    options = ["--policy", "keep-last", "--judge", f"{sys.executable} {judge}", "--must-see", RULE]
    saved = tmp_path / "saved.json"
    CliRunner().invoke(app, ["bisect", str(case), *options, "--save", str(saved)], catch_exceptions=False)
    assert run("replay", saved, "--policy", "keep-last").exit_code == 1
    assert run("compare", "keep-last", "default", saved).exit_code == 0
