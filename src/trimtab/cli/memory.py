"""`trimtab memory`: long-term memory and the knowledge base."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from trimtab.blocks import Document
from trimtab.cli.options import AsJson, EmbedderName, Store, Tenant, User, default_store, existing_store, print_json
from trimtab.cli.owners import namesakes
from trimtab.cli.progress import shown_progress
from trimtab.cli.terminal import one_line
from trimtab.context import Context
from trimtab.errors import InputError, NotFoundError
from trimtab.memory.knowledge import StoredDocument
from trimtab.memory.records import DEVELOPER, Record
from trimtab.text.dates import day_of

app = typer.Typer(
    help="Inspect, correct and delete a user's memory, or without --user, the rules and documents that all share.",
    no_args_is_help=True,
)


@app.command()
def add(
    text: Annotated[str | None, typer.Argument(help="A fact or a rule.")] = None,
    key: Annotated[str | None, typer.Option(help="The fact's key. One that is in use corrects its fact.")] = None,
    file: Annotated[list[Path] | None, typer.Option(help="A document or a folder, for the knowledge base.")] = None,
    collection: Annotated[str, typer.Option(help="The documents' collection.")] = "",
    date: Annotated[str | None, typer.Option(help="The documents' date; by default today.")] = None,
    embedder: EmbedderName = None,
    user: User = None,
    tenant: Tenant = None,
    store: Store = None,
    as_json: AsJson = False,
) -> None:
    """Remember a fact or a rule, or add documents to the knowledge base."""
    if (text is None) == (not file):
        raise InputError("Give either some text or --file.")
    if file and (user or key):
        raise InputError("Every user of a tenant sees its documents, so --file takes neither --user nor --key.")
    if not file and (collection or date):
        raise InputError("--collection and --date go with --file.")
    with _opened(store or default_store(), user, tenant, embedder) as context:
        records = [] if text is None else [context.memory().add(text, key=key)]
        added = []
        for path in file or ():
            with shown_progress() as progress:
                added += context.knowledge().add(path, collection=collection, date=date, progress=progress)
    _show(records, added, as_json)


@app.command()
def profile(user: User = None, tenant: Tenant = None, store: Store = None, as_json: AsJson = False) -> None:
    """Show what opens each of a user's conversations."""
    with _opened(existing_store(store), user, tenant) as context:
        _show(context.memory().profile(), [], as_json)


@app.command()
def correct(
    name: Annotated[str, typer.Argument(help="A memory's id or key.")],
    text: Annotated[str, typer.Argument(help="What it should say.")],
    user: User = None,
    tenant: Tenant = None,
    store: Store = None,
    as_json: AsJson = False,
) -> None:
    """Replace a memory, which becomes history."""
    with _opened(existing_store(store), user, tenant) as context:
        _show([context.memory().correct(name, text)], [], as_json)


@app.command()
def search(
    query: str,
    limit: Annotated[int, typer.Option(min=1, help="The most memories, and the most chunks.")] = 10,
    embedder: EmbedderName = None,
    user: User = None,
    tenant: Tenant = None,
    store: Store = None,
    as_json: AsJson = False,
) -> None:
    """Find the memories, and without --user the chunks of documents, that bear on a query."""
    with _opened(existing_store(store), user, tenant, embedder) as context:
        chunks = [] if user else context.knowledge().search(query, limit=limit)
        _show(context.memory().search(query, limit), chunks, as_json)


@app.command("list")
def list_all(
    history: Annotated[bool, typer.Option("--history", help="Include superseded values.")] = False,
    user: User = None,
    tenant: Tenant = None,
    store: Store = None,
    as_json: AsJson = False,
) -> None:
    """List the memories, and without --user the documents."""
    with _opened(existing_store(store), user, tenant) as context:
        _show(context.memory().list(history), [] if user else context.knowledge().list(), as_json)


@app.command()
def forget(
    name: Annotated[str, typer.Argument(help="A memory's id or key, a document's source or name, or a folder.")],
    user: User = None,
    tenant: Tenant = None,
    store: Store = None,
    as_json: AsJson = False,
) -> None:
    """Erase a memory with its history and copies, or a document."""
    with _opened(existing_store(store), user, tenant) as context:
        try:
            erased = context.memory().forget(name)
        except NotFoundError:
            if user:
                raise
            try:
                erased = context.knowledge().remove(name)
            except NotFoundError:
                raise NotFoundError(f"{name!r} is no shared memory or document. A user's own needs --user.") from None
    if as_json:
        print_json({"erased": erased})
    else:
        typer.echo(f"Erased {erased} record{'' if erased == 1 else 's'}.")


@contextmanager
def _opened(store: str, user: str | None, tenant: str | None, embedder: str | None = None) -> Iterator[Context]:
    with Context(store=store, user=user, tenant=tenant, embedder=embedder) as context:
        if elsewhere := namesakes(context, None, user, tenant):
            typer.echo(elsewhere, err=True)
        yield context


def _show(records: Sequence[Record], documents: Sequence[StoredDocument | Document], as_json: bool) -> None:
    if as_json:
        print_json({"memories": list(map(asdict, records)), "documents": list(map(asdict, documents))})
        return
    for columns in [_columns(item) for item in (*records, *documents)] or [["Nothing found."]]:
        typer.echo("  ".join(one_line(column) for column in columns if column))


def _columns(item: Record | StoredDocument | Document) -> list[str]:
    if isinstance(item, Record):
        text = f"{item.key} = {item.text}" if item.kind == "fact" else item.text
        origin = item.source if item.source == DEVELOPER else f"{item.source}, {day_of(item.time)}"
        return [item.id, item.kind, text, f"({origin})", "" if item.state == "current" else item.state]
    if isinstance(item, StoredDocument):
        return [item.source, item.collection, f"version {item.version}", item.date, f"chunks: {item.chunks}"]
    return [item.id, item.text, f"({item.source}, {item.date})"]
