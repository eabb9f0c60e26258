"""Real coding agents under `trimtab run`, each in a network namespace that has only loopback.

TRIMTAB_TEST_AGENTS names the folder that holds their programs. `.ci/agents` installs them.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest

import trimtab
from tests.agents.model import GIST, NEW_FEE, OLD_FEE
from tests.agents.session import KEY, PARCEL, PROJECT_FILE, RULE
from trimtab.jsonio import strings_in

ROOT = Path(__file__).parents[2]
SYSTEM = "/usr/sbin:/usr/bin:/sbin:/bin"


def isolation():
    for command in (["unshare", "--net"], ["unshare", "--net", "--map-root-user"]):
        trial = [*command, "ip", "link", "set", "lo", "up"]
        if shutil.which("unshare", path=SYSTEM) and not subprocess.run(trial, env={"PATH": SYSTEM}).returncode:
            return command
    pytest.skip("no network namespace can be made here: it takes unshare, ip and the right to use them")


@pytest.fixture(scope="module", params=["claude", "codex", "opencode", "pi", "qwen", "aider"])
def session(request, tmp_path_factory):
    agent, programs = request.param, os.environ.get("TRIMTAB_TEST_AGENTS")
    if not (programs and shutil.which(agent, path=programs)):
        pytest.skip(f"TRIMTAB_TEST_AGENTS names no folder with {agent} in it")
    folder = tmp_path_factory.mktemp(agent)
    variables = {"PATH": f"{programs}:{SYSTEM}", "PYTHONPATH": Path(trimtab.__file__).parents[1]}
    command = [*isolation(), sys.executable, "-m", "tests.agents.session", agent, folder]
    subprocess.run(command, env=variables, cwd=ROOT, check=True)
    seen = json.loads((folder / "seen.json").read_text())
    for sent in seen["requests"]:
        sent["text"] = "\n".join(strings_in(sent["body"]))
    return seen | {"agent": agent, "folder": folder, "work": [s for s in seen["requests"] if s["kind"] == "work"]}


def test_it_finishes_every_turn_with_valid_requests(session):
    assert [sent["problem"] for sent in session["requests"] if "problem" in sent] == []
    for turn, end in enumerate(session["ends"]):
        # opencode carries on after the refusal, and still reports it in its status.
        assert end["status"] == ((session["agent"], turn) == ("opencode", 2)) and not end["left"], end
        assert re.search(r"Calls: [1-9].*\n.*for sending everything", end["err"])
    assert NEW_FEE in (session["folder"] / "project/fees.py").read_text()
    assert int(re.search(r"Compactions: (\d+)", session["ends"][0]["err"])[1]) >= 2


def test_its_key_reaches_the_provider_and_its_settings_stay_as_they_were(session):
    assert all(
        KEY in str(sent["headers"]) and "trimtab" not in str(sent["headers"]).lower() for sent in session["work"]
    )
    assert session["proxied"] == []


def test_the_project_file_is_whole_and_single_in_every_request(session):
    assert {sent["text"].count(PROJECT_FILE) for sent in session["work"]} == {1}


def test_the_users_rule_outlasts_both_kinds_of_compaction_and_the_session(session):
    assert GIST in session["work"][-2]["text"] and GIST not in session["work"][-1]["text"]
    assert all(RULE in sent["text"] for sent in session["work"])


def test_the_model_recalls_what_both_compactions_dropped(session):
    if session["agent"] == "aider":
        assert not any("tools" in sent["body"] for sent in session["requests"])
    else:
        asking, answered = session["work"][-3:-1]
        assert PARCEL not in asking["text"] and PARCEL in answered["text"]


def test_no_outdated_line_is_shown_as_current(session):
    notes = [
        note for sent in session["work"] for _, note in re.findall(r"(?s)<(trimtab-\S+?)>(.*?)</\1>", sent["text"])
    ]
    lines = [pair for note in notes for pair in pairwise(note.split("\n"))]
    assert notes and not [line for before, line in lines if OLD_FEE in line and "<<<<<<< SEARCH" not in before]
    assert NEW_FEE in next(sent["text"] for sent in session["work"] if sent["turn"] == 1)
