"""`trimtab run`."""

import logging
import os
import secrets
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from trimtab.cli.options import PolicyName, SameModel, Store, Tokenizer, Window, default_store
from trimtab.context import Context
from trimtab.errors import ConfigError, NotFoundError
from trimtab.jsonio import mend

SETTINGS = {"allow_interspersed_args": False}
"""All that follows the agent's name is the agent's."""
_PROBLEMS_SHOWN = 3


class _Problems(logging.Handler):
    """Holds warnings until the agent gives the terminal back."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.seen: dict[str, None] = {}

    def emit(self, record: logging.LogRecord) -> None:
        self.seen[record.getMessage()] = None


def run(
    agent: Annotated[str, typer.Argument(help="claude, codex, opencode, pi, qwen or aider.")],
    arguments: Annotated[list[str] | None, typer.Argument(help="The agent's own arguments.")] = None,
    window: Window = None,
    store: Store = None,
    policy: PolicyName = "coding",
    tokenizer: Tokenizer = None,
    summarizer: SameModel = None,
    recall: Annotated[bool, typer.Option(help="Let the model search and read what has left its view.")] = True,
    memory: Annotated[bool, typer.Option(help="Carry this project's lasting rules over to later sessions.")] = True,
) -> None:
    """Start a coding agent with the proxy in front of its provider. Options go before the agent's name."""
    from trimtab.launcher.agents import AGENTS, Launch
    from trimtab.launcher.process import run_to_its_end
    from trimtab.launcher.router import Router, running
    from trimtab.launcher.tally import closing_lines
    from trimtab.server.app import App

    if agent not in AGENTS:
        raise ConfigError(f"trimtab run knows {', '.join(AGENTS)}. For {agent!r}, use trimtab serve.")
    if not (program := shutil.which(agent)):
        raise NotFoundError(f"There is no {agent} on the PATH. Install it first.")
    project, token, problems = _project(), secrets.token_hex(16), _Problems()
    logging.getLogger().addHandler(problems)
    same: Literal["same"] | None = "same" if summarizer else None
    with Context(
        window, store=store or default_store(), policy=policy, tokenizer=tokenizer, summarizer=same
    ) as context:
        make_app = partial(App, context=context, serve_tools=recall, for_agent=True)
        user, resumes = project if memory else None, "--restore-chat-history" in (arguments or ())
        router = Router(make_app, user, _session(context, f"{agent}:{project}:", resumes))
        with tempfile.TemporaryDirectory(prefix="trimtab-") as scratch, running(router, token) as address:
            launch = Launch(list(arguments or ()), _environment(), address, token, Path(scratch))
            AGENTS[agent](launch)
            if memory:
                _say(f"Lasting rules are remembered for {project}, for every agent. --no-memory switches that off.")
            status = run_to_its_end([program, *launch.arguments], launch.environment)
        closing = closing_lines(context.log, router.first_calls)
    unfitted = f"No call was fitted. If {agent} did reach a provider, its own settings took it past the proxy."
    for line in (*list(problems.seen)[-_PROBLEMS_SHOWN:], *(closing or [unfitted])):
        _say(line)
    raise typer.Exit(status)


def _project() -> str:
    """The repository that the working folder is in, or else that folder."""
    here = Path.cwd()
    return mend(str(next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), here)))


def _session(context: Context, prefix: str, resumes: bool) -> str:
    """For aider, which names none: a new one, or the latest if it restores its history."""
    sessions = [row.owner.session for row in context.log.conversations()] if resumes else []
    return next((session for session in sessions if session.startswith(prefix)), prefix + secrets.token_hex(4))


def _environment() -> dict[str, str]:
    """Ours, except that a web proxy is not asked for this machine's own address."""
    exempt = ",".join(filter(None, (os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), "127.0.0.1")))
    return {**os.environ, **({} if exempt.startswith("*") else dict.fromkeys(("no_proxy", "NO_PROXY"), exempt))}


def _say(line: str) -> None:
    print(f"trimtab: {line}", file=sys.stderr, flush=True)
