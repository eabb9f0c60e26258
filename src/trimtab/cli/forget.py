"""`trimtab forget`."""

from typing import Annotated

import typer

from trimtab.cli.options import AsJson, Session, Store, Tenant, User, existing_store, print_json
from trimtab.cli.owners import namesakes
from trimtab.context import Context
from trimtab.errors import InputError, NotFoundError


def forget(
    conversation: Annotated[
        str | None, typer.Argument(help="A conversation's id, from `show --conversations`.")
    ] = None,
    session: Session = None,
    user: User = None,
    tenant: Tenant = None,
    store: Store = None,
    as_json: AsJson = False,
) -> None:
    """Erase a conversation, or with --user alone all that is stored of a user, everywhere."""
    if conversation and (session or user or tenant):
        raise InputError("Give a conversation's id, or --session and --user, but not both.")
    if not conversation and session is None and user is None:
        raise InputError("Say what to erase: a conversation's id, --session, or --user.")
    with Context(store=existing_store(store)) as context:
        elsewhere = namesakes(context, conversation or session, user, tenant)
        try:
            if conversation:
                context.conversation_by_id(conversation).forget()
            erased = 1 if conversation else context.forget(session, user=user, tenant=tenant)
        except NotFoundError:
            missing = f"id {conversation!r}" if conversation else f"session {session!r} under that tenant and user"
            advice = elsewhere or "`trimtab show --conversations` lists them."
            raise NotFoundError(f"Nothing was erased: no conversation has the {missing}. {advice}") from None
    if elsewhere and not erased:
        raise NotFoundError(f"No conversation was erased. {elsewhere}")
    if elsewhere:
        typer.echo(elsewhere, err=True)
    if as_json:
        print_json({"erased": erased})
    else:
        typer.echo(f"Erased {erased} conversation{'' if erased == 1 else 's'}.")
