"""`trimtab mcp`: the MCP server, on stdio."""

from trimtab.cli.options import Session, Store, Tenant, User, default_store
from trimtab.errors import ConfigError


def mcp(store: Store = None, session: Session = None, user: User = None, tenant: Tenant = None) -> None:
    """Offer recall, expand, pins and memory to an IDE agent, over MCP on stdio."""
    from trimtab.context import Context
    from trimtab.integrations.mcp import mcp_server

    if (store or "").startswith("postgres") and "://" in (store or "") and session is None and tenant is None:
        raise ConfigError(
            "A database server holds other people's conversations. Name yours with --tenant or --session."
        )
    with Context(store=store or default_store()) as context:
        mcp_server(context, session=session, user=user, tenant=tenant).run()
