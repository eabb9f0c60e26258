"""`trimtab bisect`."""

import os
import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from trimtab.cli.debug.show import print_blocks
from trimtab.cli.debug.target import LogOptions, Target
from trimtab.cli.options import AsJson, print_json
from trimtab.cli.terminal import say
from trimtab.errors import ConfigError, InputError
from trimtab.llm.endpoint import Endpoint
from trimtab.messages import Json

_Texts = list[str] | None


def bisect(
    target: Target = None,
    judge: Annotated[
        str | None,
        typer.Option(metavar="COMMAND", help="Gets the request on stdin; exits 0 if it misbehaves, 1 if not."),
    ] = None,
    pattern: Annotated[str | None, typer.Option(help="A regular expression that a bad reply matches.")] = None,
    upstream: Annotated[
        str | None, typer.Option(metavar="URL", help="The model's base URL. Its key is read from TRIMTAB_UPSTREAM_KEY.")
    ] = None,
    model: Annotated[str | None, typer.Option(help="By default, the model that the call named.")] = None,
    repeat: Annotated[int, typer.Option(min=1, help="Replies to try for each trial.")] = 1,
    max_trials: Annotated[int, typer.Option(min=1, help="Stop after this many, with the smallest so far.")] = 200,
    save: Annotated[Path | None, typer.Option(help="Write a regression case for `trimtab eval`.")] = None,
    must_see: Annotated[_Texts, typer.Option(help="Text that the saved case's last call must see.")] = None,
    must_not_see: Annotated[_Texts, typer.Option(help="Text that it must not see; by default the culprits.")] = None,
    *,
    log: LogOptions,
    as_json: AsJson = False,
) -> None:
    """Shrink a call to the smallest valid request that still shows a misbehaviour."""
    from trimtab import debug

    if bool(judge) == bool(pattern) or bool(pattern) != bool(upstream):
        raise InputError("Give either --judge, or --pattern with --upstream.")
    if (must_see or must_not_see) and not save:
        raise InputError("--must-see and --must-not-see go with --save.")
    if save and (save.exists() or not save.parent.is_dir()):
        raise InputError(f"--save needs a new file in a folder that exists, not {save}.")
    with log.open(target) as chosen:
        version, trials = chosen.call(), 0
        verdict: debug.CommandJudge | debug.ModelJudge
        if upstream and pattern:
            if not (name := model or version.manifest.model or version.request().get("model")):
                raise InputError("The call names no model. Give one with --model.")
            endpoint = Endpoint(upstream, name, os.environ.get("TRIMTAB_UPSTREAM_KEY"))
            verdict = debug.ModelJudge(endpoint, pattern, repeat=repeat, wire=version.wire.name)
        else:
            verdict = debug.CommandJudge(_words(judge or ""))
        with Console(stderr=True).status("") as status:

            def counted(request: Json) -> bool:
                nonlocal trials
                trials += 1
                status.update(f"Trial {trials}: {len(version.wire.messages_of(request))} messages")
                return verdict(request)

            found = debug.bisect(version, counted, max_trials=max_trials)
        if as_json:
            figures = {name: getattr(found, name) for name in ("candidates", "kept", "trials", "minimal", "request")}
            print_json({"culprits": [asdict(block) for block in found.culprits], **figures})
        else:
            say(f"{found.kept} of {found.candidates} blocks and steps are enough, found in {found.trials} trials.")
            if not found.minimal:
                say("The trials ran out, so fewer may do.", "yellow")
            elif not found.culprits:
                say("The live request and the newest step show it by themselves. Is something missing? Ask `why`.")
            print_blocks(found.culprits)
        if save:
            found.case(must_see or (), must_not_see or ()).save(save)
            typer.echo(f"Saved the regression case {save}.", err=True)


def _words(command: str) -> list[str]:
    try:
        return shlex.split(command.replace("\\", "\\\\") if os.name == "nt" else command)
    except ValueError as error:
        raise ConfigError(f"Cannot read the judge's command: {error}.") from None
