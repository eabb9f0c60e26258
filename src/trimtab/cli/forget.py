"""`trimtab forget`."""

from typing import Annotated

import typer

from trimtab.cli.options import AsJson, Session, Store, Tenant, User, existing_store, print_json
from trimtab.context import Context
from trimtab.errors import InputError


def forget(
    conversation: Annotated[str | None, typer.Argument(help="A conversation's id, as `trimtab show` lists it.")] = None,
    session: Session = None,
    user: User = None,
    tenant: Tenant = None,
    store: Store = None,
    as_json: AsJson = False,
) -> None:
    """Erase a conversation, or with --user alone all that is stored of a user, everywhere."""
    if conversation and (session or user or tenant):
        raise InputError("Give a conversation's id, or --session and --user, but not both.")
    with Context(store=existing_store(store)) as context:
        if conversation:
            context.conversation_by_id(conversation).forget()
        erased = 1 if conversation else context.forget(session, user=user, tenant=tenant)
    if as_json:
        print_json({"erased": erased})
    else:
        typer.echo(f"Erased {erased} conversation{'' if erased == 1 else 's'}.")
