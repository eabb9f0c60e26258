"""`trimtab show`."""

import time
from dataclasses import asdict
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from trimtab.cli.debug.target import LogOptions, Selection, Target
from trimtab.cli.options import AsJson, print_json
from trimtab.cli.terminal import say, table
from trimtab.errors import InputError
from trimtab.text.passages import clip

if TYPE_CHECKING:
    from trimtab.debug import Shown, Version

_ORIGIN_CHARS, _PREVIEW_CHARS = 40, 56
"""A row of blocks then fits a terminal of about 130 columns."""
_FLAGS_LISTED = 5


class Zone(StrEnum):
    system = "system"
    state = "state"
    data = "data"
    history = "history"


def show(
    target: Target = None,
    conversations: Annotated[bool, typer.Option("--conversations", help="List the conversations.")] = False,
    calls: Annotated[bool, typer.Option("--calls", help="List the conversation's calls.")] = False,
    request: Annotated[bool, typer.Option("--request", help="Print the exact request, as JSON.")] = False,
    zone: Annotated[Zone | None, typer.Option(help="Print the text of one zone.")] = None,
    half: Annotated[bool, typer.Option("--half", help="List what would go if only half could stay.")] = False,
    original: Annotated[str | None, typer.Option(metavar="HANDLE", help="Print the whole text behind it.")] = None,
    *,
    log: LogOptions,
    as_json: AsJson = False,
) -> None:
    """Show what a call saw, block by block, and flag what may mislead the model."""
    if sum(map(bool, (conversations, calls, request, zone, half, original))) > 1:
        raise InputError("Give only one of --conversations, --calls, --request, --zone, --half and --original.")
    with log.open(target) as chosen:
        if conversations:
            _conversations(chosen, as_json)
        elif calls:
            _calls(chosen, as_json)
        elif request:
            print_json(chosen.call().request())
        elif original:
            _original(chosen.call(), original, as_json)
        elif zone:
            _zone(chosen.call(), zone, as_json)
        else:
            (_half if half else _call)(chosen.call(), as_json)


def _conversations(chosen: Selection, as_json: bool) -> None:
    found = chosen.debugger.conversations()
    if as_json:
        print_json([asdict(each) for each in found])
    else:
        rows = [(c.id, c.session, c.user, c.tenant, c.calls, _stamp(c.updated)) for c in found]
        table(("id", "session", "user", "tenant", "calls", "last used"), rows)


def _calls(chosen: Selection, as_json: bool) -> None:
    found = chosen.debugger.calls(chosen.conversation)
    if as_json:
        print_json([asdict(each) for each in found])
    else:
        states = {c.number: "hidden" if c.hidden else c.status for c in found}
        rows = [
            (c.number, c.parent, _stamp(c.time), c.tokens, c.reused_tokens, c.policy, states[c.number], c.reason)
            for c in found
        ]
        table(("call", "parent", "time", "tokens", "reused", "policy", "status", "rewritten because"), rows)


def _zone(version: "Version", zone: str, as_json: bool) -> None:
    if as_json:
        blocks = [asdict(block) for block in version.blocks if block.zone == zone]
        print_json({"zone": zone, "text": version.zone_text(zone), "blocks": blocks})
    else:
        say(version.zone_text(zone))


def _original(version: "Version", handle: str, as_json: bool) -> None:
    from trimtab.debug import originals

    found = originals(version, handle)
    if as_json:
        print_json([asdict(each) for each in found])
        return
    for each in found:
        say(f"[{each.origin}]\n{each.text}" if len(found) > 1 else each.text)


def _half(version: "Version", as_json: bool) -> None:
    from trimtab.debug import halve

    going = halve(version)
    if as_json:
        print_json([asdict(block) for block in going])
        return
    freed, total = sum(block.tokens for block in going), version.tokens
    say(f"{len(going)} blocks would go: {freed:,} of {total:,} tokens.")
    if freed * 2 < total:
        say("The rest is instructions, the live request and the newest step.")
    print_blocks(going)


def _call(version: "Version", as_json: bool) -> None:
    from trimtab.debug import flags

    call, found = version.summary, flags(version)
    if as_json:
        about = {"conversation": version.conversation, **asdict(call), "settings": version.policy}
        listed = {"blocks": [asdict(block) for block in version.blocks], "flags": [asdict(flag) for flag in found]}
        print_json(about | listed | {"decisions": version.decisions, "outcome": version.outcome})
        return
    name = version.timeline.row.owner.session or version.conversation
    total = version.tokens
    say(f"Call {call.number} of {len(version.timeline.calls)} in {name}, policy {call.policy}")
    if call.status == "observed":
        say(f"{total:,} tokens. Observed only: the caller's own request was sent. Fitted, it takes {call.tokens:,}.")
    else:
        say(
            f"{total:,} of {call.window:,} tokens: {', '.join(f'{zone} {size:,}' for zone, size in call.zones.items())}"
        )
    if call.reason:
        say(f"{'Not sent' if call.status == 'unsent' else 'Rewritten'}: {call.reason}")
    if step := max(version.manifest.served - 1, 0):
        say(f"Trimtab made this call itself, after hidden step {step}.")
    print_blocks(version.blocks)
    for kind in dict.fromkeys(flag.kind for flag in found):
        alike = [flag for flag in found if flag.kind == kind]
        say(f"\n{kind}: {len(alike)}", "yellow")
        for flag in alike[:_FLAGS_LISTED]:
            say(f"  {flag.origin}: {flag.detail}")
        if len(alike) > _FLAGS_LISTED:
            say(f"  and {len(alike) - _FLAGS_LISTED} more; --json lists them")


def print_blocks(blocks: "list[Shown]") -> None:
    if blocks:
        say()
        rows = [
            (
                b.zone,
                b.tokens,
                "hidden" if b.hidden else b.state,
                clip(b.origin, _ORIGIN_CHARS),
                clip(b.text, _PREVIEW_CHARS),
            )
            for b in blocks
        ]
        table(("zone", "tokens", "state", "origin", "text"), rows)


def _stamp(when: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(when)) if when else ""
