"""One agent's session under `trimtab run`: python -m tests.agents.session AGENT FOLDER.

It refuses to start unless loopback is its only network. The agent gets an empty home folder and a made-up key.
What the model saw is left in FOLDER/seen.json.
"""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

from tests.agents.model import NEW_FEE, OLD_FEE, Model

PROJECT_FILE = (
    "# House style\n\nWeigh in grams. Then run:\n\n    make heron\n\n| Folder | Keeper |\n|---|---|\n| maps | Ines |"
)
RULE = "Never touch the customs tables without asking Odile first."
PARCEL = "PCL-4471-ZK"
NEW_SESSION = "Name a bird."
KEY = "sk-made-up"
_SECONDS_A_TURN = 400


def reads(first, last):
    return [("read", f"depots/depot_{number}.py") for number in range(first, last)]


FIRST_STEPS = [
    # On a busy machine, Qwen Code can lose the output of a command that ends at once.
    ("run", "seq -f 'checked crate %g' 150; echo stamped as PCL-$((4400+71))-ZK; seq -f 'sealed %g' 150; sleep 1"),
    ("read", "fees.py"),
    ("run", "grep -rn BASE_FEE --include=*.py ."),
    ("edit", "fees.py"),
]
TURNS = [
    (f"Raise the base fee in fees.py, then read the depots. {RULE}", [*FIRST_STEPS, *reads(0, 14), ("say", "Read.")]),
    ("What is BASE_FEE_CENTS in fees.py now?", [("say", "It was raised.")]),
    ("Read on.", [("refuse",)] * 4 + [("say", "Ready.")]),
    ("Go through the last depots.", [*reads(14, 16), ("recall", "stamped as"), ("say", "Finished.")]),
    (NEW_SESSION, [("say", "Hello.")]),
]
"""Each turn but the last resumes the one before. In the third the agent compacts: after a refusal, or as told below."""
COMPACTING = {
    "claude": ("/compact", [], []),
    "qwen": ("/compress", [], []),
    "codex": ("Read on.", ["-c", "model_auto_compact_token_limit=9000"], [("say", "Ready.")]),
}


def claude(home, url):
    variables = {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": KEY, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    return "56k", variables, ["--allowedTools=Bash,Read,Edit", "-p"], ["--continue"]


def codex(home, url):
    settings = f'openai_base_url = "{url}/v1"\nsandbox_mode = "danger-full-access"\napproval_policy = "never"\n'
    write(home / ".codex/config.toml", settings + "check_for_update_on_startup = false\n[analytics]\nenabled = false\n")
    write(home / ".codex/auth.json", {"OPENAI_API_KEY": KEY})
    return "36k", {}, ["exec"], ["resume", "--last"]


def opencode(home, url):
    provider = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": f"{url}/v1", "apiKey": KEY}}
    settings = {"model": "mine/coder", "provider": {"mine": provider | {"models": {"coder": {}}}}}
    write(home / ".config/opencode/opencode.json", settings | {"permission": "allow", "lsp": False, "formatter": False})
    offline = {f"OPENCODE_DISABLE_{what}": "1" for what in ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS")}
    return "40k", offline | {"npm_config_offline": "true"}, ["run"], ["--continue"]


def pi(home, url):
    provider = {"baseUrl": f"{url}/v1", "api": "openai-completions", "apiKey": KEY, "models": [{"id": "coder"}]}
    write(home / ".pi/agent/models.json", {"providers": {"mine": provider}})
    write(home / ".pi/agent/settings.json", {"compaction": {"keepRecentTokens": 2000}})
    return "24k", {"PI_OFFLINE": "1", "PI_TELEMETRY": "0"}, ["--model", "mine/coder", "-p"], ["--continue"]


def qwen(home, url):
    settings = {"security": {"auth": {"selectedType": "openai"}}, "privacy": {"usageStatisticsEnabled": False}}
    # Its pseudo-terminal loses a quick command's output more often still.
    write(home / ".qwen/settings.json", settings | {"tools": {"shell": {"enableInteractiveShell": False}}})
    variables = {"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_KEY": KEY, "OPENAI_MODEL": "qwen3-coder-plus"}
    return "52k", variables, ["--yolo"], ["--continue"]


def aider(home, url):
    write(home / ".aider/caches/model_prices_and_context_window.json", {"gpt-4o": {"max_input_tokens": 128000}})
    variables = {"OPENAI_API_BASE": f"{url}/v1", "OPENAI_API_KEY": KEY, "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    quiet = [f"--no-{what}" for what in ("analytics", "check-update", "show-release-notes", "fancy-input", "pretty")]
    files = ["--read=AGENTS.md", "fees.py", "depots/depot_0.py"]
    resuming = ["--restore-chat-history", "--max-chat-history-tokens=2000"]
    return "14k", variables, ["--model=gpt-4o", "--yes-always", "--no-git", *quiet, *files], resuming


def aider_turns():
    """It has no tools, and takes many requests on its input. In the second run it summarises the earlier ones."""
    edit = f"fees.py\n```python\n<<<<<<< SEARCH\n{OLD_FEE}\n=======\n{NEW_FEE}\n>>>>>>> REPLACE\n```\n"
    remarks = [("say", " ".join(f"Route {n}-{k} keeps to its weight." for k in range(45))) for n in range(24)]
    asked = "".join(f"How is route {n}?\n" for n in range(24))
    return [
        (f"{TURNS[0][0]}\n{asked}", [("say", edit), *remarks]),
        (f"{TURNS[1][0]}\n{asked}", [("say", "It was raised."), *remarks]),
        TURNS[-1],
    ]


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


def make_project(project):
    for name in ("AGENTS.md", "CLAUDE.md"):
        write(project / name, PROJECT_FILE + "\n")
    write(project / "fees.py", f'"""Fees."""\n\n{OLD_FEE}\nRETURN_FEE_CENTS = 120\n')
    for depot in range(16):
        routes = (f"def route_{depot}_{n}(weight):\n    return weight * {n + 3} + {depot}\n" for n in range(110))
        write(project / f"depots/depot_{depot}.py", "\n\n".join(routes))
    subprocess.run(["git", "init", "-q", project], check=True)


def main(agent, folder):
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    routes = subprocess.run(["ip", "route"], check=True, capture_output=True).stdout
    assert not routes and "lo" in dict(socket.if_nameindex()).values(), "the agent could reach a network"
    home, project, ends = folder / "home", folder / "project", []
    make_project(project)
    write(folder / "tmp/.keep", "")
    with Model(project) as model:
        window, variables, arguments, resuming = globals()[agent](home, model.url)
        home.mkdir(exist_ok=True)
        own_settings = {path: path.read_text() for path in home.rglob("*") if path.is_file()}
        variables |= {"HOME": str(home), "TMPDIR": str(folder / "tmp"), "LANG": "C.UTF-8", "DO_NOT_TRACK": "1"}
        variables |= {name: os.environ[name] for name in ("PATH", "PYTHONPATH")}
        command = [sys.executable, "-m", "trimtab", "run", "--window", window, agent, *arguments]
        for model.turn, (prompt, steps) in enumerate(aider_turns() if agent == "aider" else TURNS):
            model.steps = list(steps)
            typed, more = agent == "aider", resuming if model.turn and prompt != NEW_SESSION else []
            if agent in COMPACTING and ("refuse",) in steps:
                prompt, options, model.steps = COMPACTING[agent]
                more = [*options, *more]
            ended = subprocess.run(
                [*command, *more, *([] if typed else [prompt])],
                input=prompt if typed else "",
                env=variables,
                cwd=project,
                capture_output=True,
                text=True,
                timeout=_SECONDS_A_TURN,
            )
            ends.append({"status": ended.returncode, "out": ended.stdout, "err": ended.stderr, "left": model.steps})
    proxied = [str(path) for path in own_settings if "trimtab" in path.read_text().replace(str(folder), "").lower()]
    write(folder / "seen.json", {"requests": model.seen, "ends": ends, "proxied": proxied})


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
