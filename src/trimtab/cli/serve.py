"""`trimtab serve`."""

import logging
import sys
from datetime import timedelta
from enum import StrEnum
from typing import Annotated

import typer

from trimtab.cli.options import EmbedderName, PolicyName, SameModel, Store, Tokenizer, Window, default_store
from trimtab.context import Context

# A small request takes the GIL dozens of times, and waits this long each time while a big one runs. Python's is 5 ms.
_SWITCH_SECONDS = 0.0005


class OnError(StrEnum):
    PASS = "pass"
    RAISE = "raise"


def serve(
    upstream: Annotated[
        str, typer.Option(envvar="TRIMTAB_UPSTREAM", metavar="URL", help="The base URL that the client used before.")
    ],
    window: Window = None,
    host: Annotated[str, typer.Option(help="Any address but loopback needs a token.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8787,
    store: Store = None,
    policy: PolicyName = None,
    model: Annotated[str | None, typer.Option(help="The model for POST /chat, where a message names none.")] = None,
    tokenizer: Tokenizer = None,
    embedder: EmbedderName = None,
    summarizer: SameModel = None,
    retention_days: Annotated[
        int | None, typer.Option(min=1, max=36500, help="Erase conversations that are idle for this long.")
    ] = None,
    serve_tools: Annotated[
        bool, typer.Option("--serve-tools", help="Let the model search and read what has left its view.")
    ] = False,
    observe: Annotated[
        bool, typer.Option("--observe", help="Send the originals; log what would have changed.")
    ] = False,
    on_error: Annotated[
        OnError, typer.Option(help="If the store or the engine fails: pass a request that fits, or refuse it.")
    ] = OnError.PASS,
    token: Annotated[
        str | None, typer.Option(envvar="TRIMTAB_TOKEN", help="The access token that every request must bring.")
    ] = None,
    upstream_key: Annotated[
        str | None, typer.Option(envvar="TRIMTAB_UPSTREAM_KEY", help="The API key for requests that bring none.")
    ] = None,
) -> None:
    """Run a proxy that fits every request, and a chat API that keeps the history."""
    from trimtab.server import access
    from trimtab.server.app import OPEN_PATHS, App

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("trimtab").setLevel(logging.INFO)
    sys.setswitchinterval(_SWITCH_SECONDS)
    retention = timedelta(retention_days) if retention_days else None
    with Context(
        window,
        store=store or default_store(),
        policy=policy,
        tokenizer=tokenizer,
        summarizer="same" if summarizer else None,
        embedder=embedder,
        retention=retention,
    ) as context:
        app = App(
            upstream,
            context,
            model=model,
            upstream_key=upstream_key,
            observe=observe,
            on_error=on_error,
            serve_tools=serve_tools,
        )
        access.run(app, host, port, token, OPEN_PATHS)
