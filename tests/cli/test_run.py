"""`trimtab run`, with a script in the agent's place."""

import json
import os
import select
import signal
import subprocess
import sys

import pytest

from tests.upstream import PATIENCE, RULE, Upstream, history
from trimtab import Context

pytestmark = pytest.mark.skipif(os.name == "nt", reason="the agent is a script with a #! line")

PRELUDE = f"""#!{sys.executable}
import json, os, signal, sys, time, urllib.error, urllib.request

def post(url, messages=({{"role": "user", "content": "Hello."}},), **headers):
    body = json.dumps({{"model": "m", "max_tokens": 200, "messages": messages}}).encode()
    try:
        return urllib.request.urlopen(urllib.request.Request(url, body, headers)).status
    except urllib.error.HTTPError as error:
        return error.code
"""


@pytest.fixture
def upstream():
    with Upstream() as upstream:
        yield upstream


@pytest.fixture
def start(tmp_path):
    def start(agent, code, *arguments, options=(), terminal=None, **variables):
        (tmp_path / agent).write_text(PRELUDE + code)
        (tmp_path / agent).chmod(0o700)
        variables |= {"PATH": str(tmp_path), "HOME": str(tmp_path), "PYTHONPATH": os.pathsep.join(sys.path)}
        command = [sys.executable, "-m", "trimtab", "run", "--window=3000", "--store=log.db", *options, agent]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        if terminal:
            pipes |= {"stdin": terminal, "preexec_fn": lambda: os.login_tty(os.dup(terminal))}
        return subprocess.Popen([*command, *arguments], cwd=tmp_path, env=variables, text=True, **pipes)

    return start


def test_calls_are_fitted_and_the_arguments_and_status_are_the_agents(start, upstream, tmp_path):
    code = f"""
talk, url = {history(40)!r}, os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
for end in range(1, len(talk) + 1, 2):
    post(url, talk[:end], **{{"x-api-key": f"rotating-{{end}}"}})
print(sys.argv[1:], input())
sys.exit(7)"""
    running = start("claude", code, "--window", "x", "-h", ANTHROPIC_BASE_URL=upstream.url + "/gateway")
    out, err = running.communicate("typed\n", PATIENCE)
    assert (running.returncode, out) == (7, "['--window', 'x', '-h'] typed\n")
    last = upstream.calls[-1]
    assert (last.path, last.headers["x-api-key"]) == ("/gateway/v1/messages", "rotating-81")
    assert RULE in last.text and "trimtab-background" in last.text
    assert str(tmp_path) in err and "Calls: 41. Compactions: " in err and "for sending everything" in err
    with Context(store=tmp_path / "log.db") as context:
        assert [row.owner[:2] for row in context.log.conversations()] == [("", str(tmp_path))]


def test_there_is_no_user_without_memory(start, upstream, tmp_path):
    code = "post(os.environ['OPENAI_API_BASE'] + '/chat/completions')"
    start("aider", code, options=["--no-memory"], OPENAI_API_BASE=upstream.url + "/v1").communicate(timeout=PATIENCE)
    with Context(store=tmp_path / "log.db") as context:
        assert [row.owner.user for row in context.log.conversations()] == [""]


def test_a_sub_agent_leaves_no_memory_and_is_erased_with_the_project(start, upstream, tmp_path):
    code = f"post(os.environ['OPENAI_API_BASE'] + '/chat/completions', {history(0)}, **{{'x-parent-session-id': 'p'}})"
    start("aider", code, OPENAI_API_BASE=upstream.url + "/v1").communicate(timeout=PATIENCE)
    with Context(store=tmp_path / "log.db") as context:
        assert context.memory(str(tmp_path)).search(RULE) == []
        assert context.forget(user=str(tmp_path)) == 1 and not context.log.conversations()


def test_an_agent_that_names_no_session_gets_a_new_one_unless_it_resumes(start, upstream, tmp_path):
    code = "post(os.environ['OPENAI_API_BASE'] + '/chat/completions')"
    for arguments in ([], [], ["--restore-chat-history"]):
        start("aider", code, *arguments, OPENAI_API_BASE=upstream.url + "/v1").communicate(timeout=PATIENCE)
    with Context(store=tmp_path / "log.db") as context:
        assert [row.calls for row in sorted(context.log.conversations(), key=lambda row: row.created)] == [1, 2]


def test_codex_keeps_its_own_provider_and_the_token_is_in_no_argument(start, upstream, tmp_path):
    (tmp_path / ".codex").mkdir()
    config = f'model_provider = "mine"\n[model_providers.mine]\nbase_url = "{upstream.url}/v1"\n'
    (tmp_path / ".codex/config.toml").write_text(config, "utf-8-sig")
    code = """
url = json.loads(next(word for word in sys.argv if word.startswith("model_providers.mine.base_url")).partition("=")[2])
token = os.environ["TRIMTAB_RUN_TOKEN"]
url += "/chat/completions"
print(json.dumps([token in str(sys.argv), post(url), post(url, **{"x-trimtab-token": token})]))"""
    assert json.loads(start("codex", code).communicate(timeout=PATIENCE)[0]) == [False, 401, 200]
    assert [call.path for call in upstream.calls] == ["/v1/chat/completions"]


def test_a_gateway_in_claudes_settings_stays_the_upstream(start, upstream, tmp_path):
    (tmp_path / ".claude").mkdir()
    (tmp_path / ".claude/settings.json").write_text(json.dumps({"env": {"ANTHROPIC_BASE_URL": upstream.url}}))
    code = "post(json.load(open(sys.argv[2]))['env']['ANTHROPIC_BASE_URL'] + '/v1/messages')"
    start("claude", code).communicate(timeout=PATIENCE)
    assert [call.path for call in upstream.calls] == ["/v1/messages"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_reaches_the_agent(start, number):
    running = start("pi", "signal.signal(signal.SIGINT, signal.SIG_DFL)\nprint('up', flush=True)\ntime.sleep(30)")
    running.stdout.readline()
    running.send_signal(number)
    assert "No call was fitted" in running.communicate(timeout=PATIENCE)[1]
    assert running.returncode == 128 + number


def test_the_agent_has_the_terminal_and_gets_each_ctrl_c_once(start):
    code = """
presses = []
signal.signal(signal.SIGINT, lambda *_: presses.append(os.write(1, b"pressed")))
os.write(1, b"up\\n")
while not presses:
    time.sleep(0.05)
input()
sys.exit(10 * os.isatty(1) + len(presses))"""
    keyboard, terminal = os.openpty()
    running, shown = start("pi", code, terminal=terminal), b""
    for awaited, typed in ((b"up\r", b"\x03"), (b"pressed", b"done\n")):
        while awaited not in shown:
            assert select.select([keyboard], [], [], PATIENCE)[0]
            shown += os.read(keyboard, 4096)
        os.write(keyboard, typed)
    running.communicate(timeout=PATIENCE)
    os.close(keyboard)
    os.close(terminal)
    assert running.returncode == 11


@pytest.mark.parametrize(("agent", "cause"), [("vim", "use trimtab serve"), ("qwen", "Set OPENAI_BASE_URL")])
def test_what_cannot_be_set_up_is_not_started(start, agent, cause):
    running = start(agent, "print('started')")
    out, err = running.communicate(timeout=PATIENCE)
    assert (running.returncode, out) == (1, "") and cause in err
