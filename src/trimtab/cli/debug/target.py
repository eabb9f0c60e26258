"""Choosing what to debug: a store or a transcript, a conversation in it, and its calls."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trimtab.cli.options import PolicyName, Store, Tenant, User, Window, existing_store
from trimtab.errors import InputError

if TYPE_CHECKING:
    from trimtab.debug import Debugger, Version

_CALL_NUMBER = re.compile(r"\d{1,12}")

Target = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[FILE] [CALL]",
        help="A transcript to replay instead of reading a store, and a call's number; by default the latest.",
        show_default=False,
    ),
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
        """Print which conversation was chosen, where the user named none and there are several."""
        if self.conversation is None and len(found := self.debugger.conversations()) > 1:
            name = found[0].session or found[0].id
            typer.echo(f"In {name!r}, the latest of {len(found)} conversations. --session names another.", err=True)


@dataclass(frozen=True)
class LogOptions:
    """The options that say which log to read."""

    conversation: Annotated[
        str | None,
        typer.Option("--conversation", "--session", "-c", help="A session, the start of an id, or a case in the file."),
    ] = None
    user: User = None
    tenant: Tenant = None
    store: Store = None
    window: Window = None
    policy: PolicyName = None

    @contextmanager
    def open(self, target: Sequence[str] | None, most_calls: int = 1) -> Iterator[Selection]:
        from trimtab.debug import Debugger

        numbers = [int(word) for word in target or () if _CALL_NUMBER.fullmatch(word)]
        files = [word for word in target or () if not _CALL_NUMBER.fullmatch(word)]
        if len(files) > 1 or len(numbers) > most_calls:
            calls = ("no call's number", "one call's number", "two calls' numbers")[most_calls]
            raise InputError(f"Give at most one file and {calls}, not {' '.join(target or ())!r}.")
        if files and files[0] != "-" and not Path(files[0]).expanduser().exists():
            raise InputError(
                f"Cannot read {files[0]}: there is no such transcript. "
                "A conversation is named with --session, and a text with spaces needs quotes."
            )
        if files:
            debugger = Debugger.replay(files[0], window=self.window, policy=self.policy, case=self.conversation)
        elif self.window or self.policy:
            raise InputError(
                "--window and --policy replay a transcript file. A store's calls are read as they were made."
            )
        else:
            debugger = Debugger(existing_store(self.store), tenant=self.tenant, user=self.user)
        with debugger:
            yield Selection(debugger, None if files else self.conversation, numbers)
