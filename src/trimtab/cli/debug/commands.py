"""`trimtab diff`, `why`, `rollback` and `flow`."""

from dataclasses import asdict
from itertools import groupby
from typing import TYPE_CHECKING, Annotated

import typer

from trimtab.cli.debug.target import LogOptions, Target
from trimtab.cli.options import AsJson, print_json
from trimtab.cli.terminal import say
from trimtab.errors import InputError
from trimtab.text.passages import clip

if TYPE_CHECKING:
    from trimtab.debug.changes import Change

_LISTED = 8
"""Places, losses and changes of one kind that are printed, so that the answer fits a screen. --json has more."""
_SIGNS = {"added": ("+", "green"), "removed": ("-", "red"), "changed": ("~", "yellow"), "moved": ("=", None)}


def diff(
    target: Annotated[
        list[str] | None,
        typer.Argument(metavar="[FILE] [[OLD] NEW]", help="By default, the latest call and its parent."),
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="List every block, and not a few of each kind.")] = False,
    *,
    log: LogOptions,
    as_json: AsJson = False,
) -> None:
    """Compare two calls, and show where the cached prefix broke."""
    from trimtab import debug

    with log.open(target, most_calls=2) as chosen:
        chosen.say_which()
        new = chosen.call()
        old = chosen.numbers[0] if len(chosen.numbers) == 2 else new.summary.parent
        if old is None:
            raise InputError(f"Call {new.number} is the first on its branch. Name two calls.")
        found = debug.diff(debug.Version(new.timeline, old), new)
    if as_json:
        print_json(asdict(found))
        return
    say(f"Call {found.old} ({found.old_tokens:,} tokens) to call {found.new} ({found.new_tokens:,} tokens)")
    if broken := found.prefix_break:
        say(f"The prefix broke after {found.shared_tokens:,} tokens, at {broken.where} ({broken.reason}).", "yellow")
        say(f"  was: {broken.old}\n  now: {broken.new}")
    else:
        say(f"The prefix holds: {found.shared_tokens:,} tokens can come from the cache.")
    for name, (was, now) in found.settings.items():
        say(f"Setting {name}: {was} to {now}")
    _print_changes(found.changes, None if everything else _LISTED)


def _print_changes(changes: "list[Change]", most: int | None) -> None:
    from trimtab.debug.changes import GROUPS

    for group, run in groupby(changes, lambda change: change.group):
        members = list(run)
        say(f"\n{GROUPS[group]}: {len(members):,} ({sum(change.block.tokens for change in members):,} tokens)")
        for reason in dict.fromkeys(change.reason for change in members):
            alike = [change for change in members if change.reason == reason]
            say(f"  {len(alike):,} × {reason}")
            for change in alike[:most]:
                sign, colour = _SIGNS[change.change]
                say(f"    {sign} {change.block.origin}: {clip(change.block.text, 60)}", colour)
                for line in change.lines:
                    say(f"        {line}")
            if most and len(alike) > most:
                say(f"    and {len(alike) - most:,} more; --all lists them")


def why(
    text: Annotated[str, typer.Argument(help="The text to look for, or a rejected document's id.")],
    target: Target = None,
    *,
    log: LogOptions,
    as_json: AsJson = False,
) -> None:
    """Say whether a call saw this text and where, or else what became of it."""
    from trimtab import debug

    with log.open(target) as chosen:
        chosen.say_which()
        found = debug.why(chosen.call(), text)
    if as_json:
        print_json({**asdict(found), "seen": found.seen})
        return
    say(found.explanation, "green" if found.seen else "yellow")
    places, losses = found.places[:_LISTED], found.losses[:_LISTED]
    for place in places:
        say(f"  in view, {place.state}: {place.origin}{place.handle and f' [{place.handle}]'}\n    {place.excerpt}")
    for loss in losses:
        what = f"a quotation ({loss.quoted_in}) of {loss.origin}" if loss.quoted_in else loss.origin
        say(f"  {loss.action} at call {loss.call}: {what}{loss.handle and f' [{loss.handle}]'}")
        say(f"    {loss.excerpt or loss.reason}")
    if handle := next(filter(None, [*(place.handle for place in places), *(loss.handle for loss in losses)]), ""):
        say(f"`trimtab show --original {handle}` prints a whole original.")


def rollback(
    target: Annotated[list[str], typer.Argument(metavar="[FILE] CALL", help="The call to go back to.")],
    *,
    log: LogOptions,
    as_json: AsJson = False,
) -> None:
    """Start a new branch at an earlier call, and print its request with the whole history. Nothing is erased."""
    from trimtab import debug

    with log.open(target) as chosen:
        if not chosen.numbers:
            raise InputError("Give the number of the call to go back to. `trimtab show --calls` lists them.")
        chosen.say_which()
        done = debug.rollback(chosen.call())
    print_json(asdict(done) if as_json else done.request)
    typer.echo(f"Call {done.call} starts a new branch from call {done.parent}.", err=True)


def flow(target: Target = None, *, log: LogOptions, as_json: AsJson = False) -> None:
    """Print the data-flow graph up to a call, in Mermaid."""
    from trimtab import debug

    with log.open(target) as chosen:
        chosen.say_which()
        graph = debug.flow(chosen.call())
    if as_json:
        print_json(asdict(graph))
    else:
        say(graph.mermaid().rstrip())
