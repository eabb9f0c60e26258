"""Choosing what to debug, and printing conversation text safely."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.cells import cell_len

from trimtab.cli.options import existing_store
from trimtab.errors import InputError
from trimtab.jsonio import mend

if TYPE_CHECKING:
    from trimtab.debug import Debugger, Version

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")

Target = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[FILE] [CALL]",
        help="A transcript to replay instead of reading a store, and a call's number; by default the latest.",
        show_default=False,
    ),
]
ConversationName = Annotated[
    str | None,
    typer.Option("--conversation", "--session", "-c", help="A session, the start of an id, or a case in the file."),
]


@dataclass(frozen=True)
class Selection:
    debugger: "Debugger"
    conversation: str | None
    numbers: list[int]

    def call(self) -> "Version":
        """The last call that was named, or else the latest."""
        return self.debugger.call(self.numbers[-1] if self.numbers else None, self.conversation)

    def say_which(self) -> None:
        """An answer about the wrong conversation would mislead, so name the one that was chosen by default."""
        if self.conversation is None and len(found := self.debugger.conversations()) > 1:
            name = found[0].session or found[0].id
            typer.echo(f"In {name!r}, the latest of {len(found)} conversations. --session names another.", err=True)


@contextmanager
def opened(
    target: Sequence[str] | None,
    store: str | None,
    conversation: str | None,
    user: str | None,
    tenant: str | None,
    window: int | None,
    policy: str | None,
    most_calls: int = 1,
) -> Iterator[Selection]:
    from trimtab.debug import Debugger

    numbers = [int(word) for word in target or () if re.fullmatch(r"\d{1,12}", word)]
    files = [word for word in target or () if not re.fullmatch(r"\d{1,12}", word)]
    if len(files) > 1 or len(numbers) > most_calls:
        calls = ("no call's number", "one call's number", "two calls' numbers")[most_calls]
        raise InputError(f"Give at most one file and {calls}, not {' '.join(target or ())!r}.")
    if files and files[0] != "-" and not Path(files[0]).expanduser().exists():
        raise InputError(
            f"Cannot read {files[0]}: there is no such transcript. "
            "A conversation is named with --session, and a text with spaces needs quotes."
        )
    if not files and (window or policy):
        raise InputError("--window and --policy replay a transcript file. A store's calls are read as they were made.")
    if files:
        debugger, conversation = Debugger.replay(files[0], window=window, policy=policy, case=conversation), None
    else:
        debugger = Debugger(existing_store(store), tenant=tenant, user=user)
    with debugger:
        yield Selection(debugger, conversation, numbers)


def say(text: str = "", colour: str | None = None) -> None:
    """Control characters are spelt out, so that a conversation cannot drive the terminal."""
    safe = _CONTROL.sub(lambda found: ascii(found[0])[1:-1], mend(text).replace("\r\n", "\n"))
    typer.secho(safe, fg=colour)


def table(heads: Sequence[str], rows: Sequence[Sequence[str | int | None]]) -> None:
    """Numbers stand to the right. Rich's tables take seconds over thousands of rows."""
    texts = [[f"{c:,}" if isinstance(c, int) else " ".join((c or "").split()) for c in row] for row in (heads, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*texts, strict=True)]
    numeric = [any(isinstance(row[at], int) for row in rows) for at in range(len(heads))]
    for row in texts:
        gaps = [" " * (width - cell_len(text)) for text, width in zip(row, widths, strict=True)]
        cells = (gap + text if right else text + gap for text, gap, right in zip(row, gaps, numeric, strict=True))
        say("  ".join(cells).rstrip())
