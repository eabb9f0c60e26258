"""The options and the output that all commands share."""

import json
import re
import sys
from collections.abc import Callable
from enum import StrEnum
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

import typer
from platformdirs import user_data_path

from trimtab.errors import NotFoundError
from trimtab.jsonio import mend

_SIZE = re.compile(r"(\d+(?:\.\d+)?) ?([km]?)", re.IGNORECASE)


class _Summarizer(StrEnum):
    SAME = "same"


def parse_size(text: str) -> int:
    """8000, 8,000, 8k or 1m. A k is a thousand, so a size never overstates a window."""
    found = _SIZE.fullmatch(re.sub(r"[,_](?=\d{3}\b)", "", str(text).strip()))
    size = float(found[1]) * {"": 1, "k": 1000, "m": 1_000_000}[found[2].lower()] if found else 0
    if not found or size < 1 or ("." in found[1] and not found[2]):
        raise typer.BadParameter(f"{text!r} is not a number of tokens, such as 8000, 8k or 1m.")
    return round(size)


def default_store() -> str:
    return str(user_data_path("trimtab") / "trimtab.db")


def existing_store(store: str | None) -> str:
    """The store for a command that only reads, which must not create one for a mistyped path."""
    store = store or default_store()
    if "://" not in store and not Path(store).expanduser().is_file():
        raise NotFoundError(f"There is no store at {store}. Name one with --store.")
    return store


def print_json(value: Any) -> None:
    sys.stdout.buffer.write(mend(json.dumps(value, ensure_ascii=False, indent=2) + "\n").encode())
    sys.stdout.buffer.flush()


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Let commands share options: a parameter whose type is a dataclass becomes one option for each of its fields."""
    own = signature(command).parameters
    kinds = {name: p.annotation for name, p in own.items() if hasattr(p.annotation, "__dataclass_fields__")}
    groups = {name: signature(kind).parameters for name, kind in kinds.items()}
    members = (p for name, one in own.items() for p in groups.get(name, {name: one}).values())
    spread = [p.replace(kind=Parameter.KEYWORD_ONLY) for p in members]

    def run(**given: Any) -> None:
        built = {name: kinds[name](*map(given.pop, keys)) for name, keys in groups.items()}
        command(**built, **given)

    run.__name__, run.__doc__ = command.__name__, command.__doc__
    run.__annotations__ = {p.name: p.annotation for p in spread}
    run.__signature__ = Signature(spread)  # type: ignore[attr-defined]
    return run


Window = Annotated[
    int | None, typer.Option("--window", parser=parse_size, metavar="TOKENS", help="The window, such as 8k.")
]
PolicyName = Annotated[
    str | None, typer.Option("--policy", metavar="PRESET|FILE", help="A preset's name or a TOML file.")
]
Store = Annotated[
    str | None,
    typer.Option("--store", envvar="TRIMTAB_STORE", metavar="PATH|URL", help="A SQLite file or a PostgreSQL URL."),
]
EmbedderName = Annotated[
    str | None,
    typer.Option(
        "--embedder", envvar="TRIMTAB_EMBEDDER", metavar="NAME|FOLDER", help="A model, to search by meaning too."
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Session = Annotated[str | None, typer.Option("--session", help="The conversation's session.")]
User = Annotated[str | None, typer.Option("--user", help="The user, as named in calls.")]
Tenant = Annotated[str | None, typer.Option("--tenant", help="The tenant; the proxy makes one of each API key.")]
Tokenizer = Annotated[str | None, typer.Option(help="A bundled vocabulary's name, or a tokenizer.json.")]
SameModel = Annotated[
    _Summarizer | None, typer.Option(help="Have the agent's own model write summaries. It spends your tokens.")
]
