"""`trimtab mcp`: the MCP server, on stdio."""

import os
from typing import Annotated

import typer

from trimtab.cli.options import EmbedderName, Session, Store, Tenant, User, default_store
from trimtab.errors import ConfigError


def mcp(
    store: Store = None,
    session: Session = None,
    user: User = None,
    tenant: Tenant = None,
    embedder: EmbedderName = None,
    key_env: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The variable with the agent's API key, which tells the proxy's tenant."),
    ] = None,
) -> None:
    """Offer recall, expand, pins and memory to an IDE agent, over MCP on stdio."""
    from trimtab.context import Context
    from trimtab.integrations.mcp import mcp_server
    from trimtab.wire.credentials import tenant_of

    if key_env is not None:
        if tenant is not None:
            raise ConfigError("Give either --tenant or --key-env.")
        # The message leaves the name out, in case it is the key itself.
        if (tenant := tenant_of([os.environ.get(key_env, "")])) is None:
            raise ConfigError("--key-env takes the name of an environment variable, and that one is empty or not set.")
    store = store or default_store()
    if store.startswith("postgres") and "://" in store and session is None and tenant is None:
        raise ConfigError("A database server holds others' conversations too. Give --key-env, --tenant or --session.")
    with Context(store=store, embedder=embedder) as context:
        mcp_server(context, session=session, user=user, tenant=tenant).run()
