"""`trimtab fit`."""

from typing import Annotated

import typer
from rich.console import Console
from rich.table import Table

from trimtab.cli.options import AsJson, EmbedderName, PolicyName, Session, Store, User, Window, parse_size, print_json
from trimtab.cli.terminal import escaped
from trimtab.context import Context
from trimtab.engine.report import Report
from trimtab.errors import InputError
from trimtab.intake.files import read_requests
from trimtab.intake.logs import RECORDED
from trimtab.wire import detect


def fit(
    file: Annotated[str, typer.Argument(help="Messages, a request body or an agent's session log; - reads stdin.")],
    window: Window = None,
    model: Annotated[str | None, typer.Option(help="Take the window from this model's name.")] = None,
    output_reserve: Annotated[
        int | None,
        typer.Option(
            parser=lambda text: 0 if text == "0" else parse_size(text), metavar="TOKENS", help="Room for the reply."
        ),
    ] = None,
    policy: PolicyName = None,
    embedder: EmbedderName = None,
    store: Store = None,
    session: Session = None,
    user: User = None,
    as_json: AsJson = False,
) -> None:
    """Print the fitted request as JSON, and its zones on stderr (with --json, the whole report)."""
    *others, body = read_requests(file)
    # Of a log's conversations, the last is the one that would go on.
    if body.pop(RECORDED, None) is None and others:
        raise InputError(f"{file} holds {len(others) + 1} requests, and fit takes one.")
    if model and not window:
        body = {**body, "model": model}
    with Context(
        window, model=model, output_reserve=output_reserve, policy=policy, embedder=embedder, store=store
    ) as context:
        fitted = context.fit_request(body, wire=detect(body).name, session=session, user=user)
    print_json(fitted.request)
    console = Console(stderr=True, markup=False, highlight=False)
    if as_json:
        console.print_json(data=fitted.report.to_json())
        return
    console.print(zone_table(fitted.report))
    for line in [*fitted.report.warnings, *(f"Left the view: {rule}" for rule in fitted.report.rules_left)]:
        console.print(escaped(line))


def zone_table(report: Report) -> Table:
    table = Table("zone", "tokens", "of window", caption=report.reason and f"Compacted: {report.reason}")
    sizes: dict[str, int] = {**report.zones, "output": report.output_reserve}  # type: ignore[dict-item]
    for name, size in {**sizes, "free": report.window - sum(sizes.values())}.items():
        table.add_row(name, f"{size:,}", f"{size / report.window:.0%}")
    for column in table.columns[1:]:
        column.justify = "right"
    return table
