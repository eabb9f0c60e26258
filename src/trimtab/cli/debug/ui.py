"""`trimtab ui`."""

import gc
import os
from typing import Annotated

import typer

from trimtab.cli.debug.target import LogOptions
from trimtab.cli.options import PolicyName, Store, Tenant, User, Window


def ui(
    file: Annotated[str | None, typer.Argument(help="A transcript to replay instead of reading a store.")] = None,
    case: Annotated[str | None, typer.Option(help="The case to replay, from a file of several.")] = None,
    host: Annotated[str, typer.Option(help="Any but a loopback address needs TRIMTAB_TOKEN.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8765,
    user: User = None,
    tenant: Tenant = None,
    store: Store = None,
    window: Window = None,
    policy: PolicyName = None,
) -> None:
    """Serve the inspector: a local page that shows every call's context."""
    from trimtab.server import access
    from trimtab.server.inspector import inspector

    with LogOptions(case, user, tenant, store, window, policy).open([file] if file else [], most_calls=0) as chosen:
        app = inspector(chosen.debugger)
        # Reading thousands of manifests sets off full collections, which need not walk all that is loaded by now.
        gc.freeze()
        access.run(app, host, port, os.environ.get("TRIMTAB_TOKEN") or None)
